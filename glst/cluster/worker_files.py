"""Large arguments reach workers as files, so that task graphs stay small.

Unlike scattered data, a file outlives the worker that read it, so any task can run again.
"""

import atexit
import hashlib
import pickle
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize
from dask.delayed import Delayed
from distributed import LocalCluster, get_client
from distributed.protocol.pickle import dumps

from glst.errors import GlstError
from glst.io.folders import cache_folder, disk_errors, replacing

_INLINE_BYTES = 2**14
_INLINE_ARRAY_BYTES = 2**21
_use_files = ContextVar("use_files", default=False)


def to_worker_file(value: Any, kind: str) -> Delayed:
    """A task that returns the value on a worker. `kind` is its name on the dashboard."""
    content = dumps(value)  # unlike pickle's, it can send classes that the user's script defines
    name = f"{kind}-{hashlib.sha256(content).hexdigest()[:32]}"
    if len(content) <= _INLINE_BYTES:
        return dask.delayed(pickle.loads)(content, dask_key_name=name)
    path = _folder() / name
    if not path.exists():
        with disk_errors(path), replacing(path) as partial:
            partial.write_bytes(content)
    return dask.delayed(_unpack)(str(path), dask_key_name=f"{name}-{path.parent.name.encode().hex()[-16:]}")


def chunked(variable: xr.Variable, chunks: Mapping[Any, Any]) -> xr.Variable:
    """Like `variable.chunk`. Within `arrays_as_files`, large values in memory reach workers as a file."""
    # xarray has no public way to tell values in memory from those that are still in an unread file.
    if not variable._in_memory or variable.nbytes <= _INLINE_ARRAY_BYTES or variable.dtype.hasobject:
        return variable.chunk(chunks)
    source, sizes = _ArrayToSend(variable.values.copy()), tuple(chunks.get(dim, -1) for dim in variable.dims)
    meta = np.empty((0,) * variable.ndim, variable.dtype)
    name = f"array-{tokenize(variable.values, sizes)}"  # equal values are known as the same source
    return variable.copy(data=da.from_array(source, sizes, name=name, meta=meta))


@contextmanager
def arrays_as_files() -> Iterator[None]:
    """Send large arrays as files. A file is deleted with its array, so keep that until the work is done."""
    token = _use_files.set(True)
    try:
        yield
    finally:
        _use_files.reset(token)


class _ArrayToSend:
    """An array in memory. Within `arrays_as_files`, pickling it writes a file and gives only the path."""

    def __init__(self, values: np.ndarray) -> None:
        self._values, self.name = values, f"array-{uuid.uuid4().hex}"
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._values[index]

    def __dask_tokenize__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        if not _use_files.get():
            return np.asarray, (self._values,)
        path = _folder() / f"{self.name}.npy"
        if not path.exists():
            weakref.finalize(self, path.unlink, missing_ok=True)
            with disk_errors(path), replacing(path) as partial:
                np.save(partial, self._values)
        return _ArrayInFile, (str(path),)


class _ArrayInFile:
    def __init__(self, path: str) -> None:
        self._path = path

    def __getitem__(self, index: Any) -> np.ndarray:
        with _readable(self._path):
            return np.array(np.load(self._path, mmap_mode="r")[index])


def _folder() -> Path:
    with disk_errors(cache_folder()):
        return _private_folder(None if _workers_are_local() else cache_folder() / "worker-files")


def _workers_are_local() -> bool:
    try:
        return isinstance(get_client().cluster, LocalCluster)
    except ValueError:
        return True


@cache
def _private_folder(parent: Path | None) -> Path:
    """A folder that only this user can open. It is deleted when this process ends."""
    if parent:
        parent.mkdir(parents=True, exist_ok=True)
    folder = tempfile.mkdtemp(prefix="glst-", dir=parent)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _unpack(path: str) -> Any:
    with _readable(path):
        return pickle.loads(Path(path).read_bytes())


@contextmanager
def _readable(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GlstError(
            f"A worker cannot read {path} ({error.strerror}). "
            "Set GLST_CACHE to a folder that every worker sees, "
            "and start the cluster before the work is set up."
        ) from None
