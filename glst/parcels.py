"""Large arguments reach workers as files, so that task graphs stay small.

Unlike scattered data, a file outlives the worker that read it, so any task can run again.
"""

import atexit
import hashlib
import pickle
import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import dask
from dask.delayed import Delayed
from distributed import LocalCluster, get_client

from glst.errors import GlstError
from glst.folders import cache_folder, disk_errors, replacing

_INLINE_BYTES = 2**14


def shipped(value: Any, kind: str) -> Delayed:
    """A task that gives the value. `kind` names it on the dashboard."""
    content = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    name = f"{kind}-{hashlib.sha256(content).hexdigest()[:32]}"
    if len(content) <= _INLINE_BYTES:
        return dask.delayed(pickle.loads)(content, dask_key_name=name)
    with disk_errors(cache_folder()):
        path = _own_folder(None if _workers_are_here() else cache_folder() / "parcels") / name
        if not path.exists():
            with replacing(path) as partial:
                partial.write_bytes(content)
    return dask.delayed(_unpack)(str(path), dask_key_name=f"{name}-{path.parent.name.encode().hex()[-16:]}")


def _workers_are_here() -> bool:
    try:
        return isinstance(get_client().cluster, LocalCluster)
    except ValueError:
        return True


@cache
def _own_folder(parent: Path | None) -> Path:
    """Only this user can open it, and it lasts as long as this process."""
    if parent:
        parent.mkdir(parents=True, exist_ok=True)
    folder = tempfile.mkdtemp(prefix="glst-", dir=parent)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _unpack(path: str) -> Any:
    try:
        return pickle.loads(Path(path).read_bytes())
    except OSError as error:
        raise GlstError(
            f"A worker cannot read {path} ({error.strerror}). "
            "Set GLST_CACHE to a folder that every worker sees, "
            "and start the cluster before the work is set up."
        ) from None
