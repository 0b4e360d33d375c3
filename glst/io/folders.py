"""Writing to disk without harming what is there."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import filelock
from platformdirs.unix import Unix

from glst.errors import GlstError

_DISK_CURES = {
    **dict.fromkeys(
        [errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "Free some space and run again: finished work is kept."
    ),
    **dict.fromkeys([errno.EROFS, errno.EACCES, errno.EPERM], "Choose a folder that you may write to."),
}


@contextmanager
def disk_errors(where: Path) -> Iterator[None]:
    """Turn a full or read-only disk, here or on a worker, into an error that says what to do."""
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_CURES:
            raise
        raise GlstError(
            f"Cannot write {error.filename or where}: {error.strerror}. {_DISK_CURES[error.errno]}"
        ) from None


def cache_folder() -> Path:
    """Where downloads and unpacked files are kept. Every worker must see it."""
    # Unix's rule on every system, because the docs promise ~/.cache/glst and users' downloads are there.
    return Path(os.environ.get("GLST_CACHE") or Unix("glst").user_cache_dir).expanduser().absolute()


def refuse_foreign(folder: Path, marker: str) -> None:
    """Allow only a new folder, an empty one, or one in which glst has left `marker`."""
    if not folder.exists() or (folder / marker).exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    raise GlstError(f"{folder} exists and glst did not make it. Move it, or choose another output.")


def claim(folder: str | PathLike[str], marker: str) -> Path:
    """Create the folder and leave `marker` in it. A folder that holds someone else's files is refused."""
    folder = Path(folder).expanduser()
    refuse_foreign(folder, marker)
    with disk_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / marker).touch()
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` in one step when the block succeeds."""
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def exclusive(lock_file: Path, what: Path) -> Iterator[None]:
    """Keep other processes out of `what`. The system drops the lock if this process is killed."""
    lock = filelock.FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise GlstError(f"Another run is writing {what}. Wait for it, or choose another output.") from None
    try:
        yield
    finally:
        lock.release()
