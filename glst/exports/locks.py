"""One writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from glst.cube.storage import beside
from glst.io.folders import exclusive


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Lock an export against other writers. The lock file is then removed from the user's folder."""
    lock = beside(path, "lock")
    with exclusive(lock, path):
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
