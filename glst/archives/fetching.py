"""Download, ahead of a computation, the pieces that it will read."""

import logging
from collections.abc import Iterator
from multiprocessing.pool import ThreadPool
from typing import Any

import xarray as xr
from dask.base import unpack_collections
from dask.core import flatten
from dask.optimization import cull
from dask.task_spec import DataNode, Task
from dask.utils import format_bytes

from glst.archives.pieces import Piece
from glst.archives.web import connections
from glst.progress import Progress

log = logging.getLogger(__name__)


def pieces_of(*lazy: Any) -> list[Piece]:
    """The pieces of archives that these xarray or Dask objects, or containers of them, depend on."""
    found: dict[Piece, None] = {}
    for collection in unpack_collections(*lazy)[0]:
        tasks, _ = cull(dict(collection.__dask_graph__()), list(flatten(collection.__dask_keys__())))
        found |= dict.fromkeys(_pieces_within(tasks))
    return sorted(found, key=lambda piece: (piece.archive.name, piece.step, piece.name))


def is_remote(source: xr.Dataset) -> bool:
    """Whether a daily source reads an archive, to judge by its first day."""
    return bool(pieces_of(source.isel(time=slice(1))))


def _pieces_within(task: Any) -> Iterator[Piece]:
    """Dask nests tasks when it fuses them."""
    if isinstance(task, Piece):
        yield task
    elif isinstance(task, Task | DataNode):
        yield from _pieces_within(task.args if isinstance(task, Task) else task.value)
    elif isinstance(task, dict | list | tuple):
        for part in task.values() if isinstance(task, dict) else task:
            yield from _pieces_within(part)


def fetch(*lazy: Any) -> int:
    """Download what these lazy objects need and the cache lacks, in this process; and count those pieces.

    Objects that read no archive are passed over. Afterwards they can be computed with no network.
    """
    missing = [piece for piece in pieces_of(*lazy) if not piece.is_cached()]
    if not missing:
        return 0
    _announce(missing)
    errors: list[Exception] = []

    def fetch_one(piece: Piece) -> float:
        try:
            if not errors:  # after a failure, pieces under way are finished and no more are begun
                piece.fetch()
        except Exception as error:
            errors.append(error)
        return 0 if errors else _size([piece])

    # Unlike an executor's, these threads do not hold up an interrupt.
    with Progress("Fetching", _size(missing)) as progress, ThreadPool(connections()) as pool:
        for size in pool.imap_unordered(fetch_one, missing):
            progress.advance(size)
    if errors:
        raise errors[0]
    return len(missing)


def _size(pieces: list[Piece]) -> float:
    return sum(piece.archive.bytes_to_download(piece) for piece in pieces)


def _announce(pieces: list[Piece]) -> None:
    for archive in dict.fromkeys(piece.archive for piece in pieces):
        own = [piece for piece in pieces if piece.archive == archive]
        # A warning, so that a notebook shows it too.
        log.warning(
            "Fetching about %s of %s (%s to %s, %d pieces) into %s.",
            *(
                format_bytes(int(_size(own))),
                archive.name,
                own[0].step,
                own[-1].step,
                len(own),
                archive.cache,
            ),
        )
