"""Writing to disk without harming what is there."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import filelock

from glst.errors import GlstError

_DISK_CURES = {
    **dict.fromkeys(
        [errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "Free some space and run again: finished work is kept."
    ),
    **dict.fromkeys([errno.EROFS, errno.EACCES, errno.EPERM], "Choose a folder that you may write to."),
}


@contextmanager
def disk_errors(where: Path) -> Iterator[None]:
    """A full or read-only disk, met here or on a worker, is the user's to mend."""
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
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "glst"
    return Path(os.environ.get("GLST_CACHE") or default).expanduser().absolute()


def refuse_foreign(folder: Path, marker: str) -> None:
    """Allow only a new folder, an empty one, or one in which glst has left `marker`."""
    if not folder.exists() or (folder / marker).exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    raise GlstError(f"{folder} exists and glst did not make it. Move it, or choose another output.")


def claim(folder: str | PathLike[str], marker: str) -> Path:
    """Make the folder glst's own, if `refuse_foreign` allows."""
    folder = Path(folder).expanduser()
    refuse_foreign(folder, marker)
    with disk_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / marker).touch()
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to; `path` then changes from its old content to the new in one step."""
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
