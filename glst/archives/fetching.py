"""Download, ahead of a computation, the pieces that it will read."""

import logging
from collections.abc import Iterator
from typing import Any

from dask.base import unpack_collections
from dask.core import flatten
from dask.optimization import cull
from dask.task_spec import DataNode, Task
from dask.utils import format_bytes

from glst.archives.pieces import Piece
from glst.archives.rounds import fetch_in_rounds
from glst.cluster.progress import Progress

log = logging.getLogger(__name__)


def pieces_of(*lazy: Any) -> list[Piece]:
    """The pieces of archives that these xarray or Dask objects, or containers of them, depend on."""
    found: dict[Piece, None] = {}
    for collection in unpack_collections(*lazy)[0]:
        tasks, _ = cull(dict(collection.__dask_graph__()), list(flatten(collection.__dask_keys__())))
        found |= dict.fromkeys(_pieces_within(tasks))
    return sorted(found, key=lambda piece: (piece.archive.name, piece.step, piece.name))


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
    """Download, in this process, what lazy objects need of the archives and the cache lacks.

    Afterwards they can be computed with no network. If a host is down, this waits for up to six hours.

    Parameters
    ----------
    *lazy
        Objects of xarray or Dask, or containers of them. Those that read no archive are passed over.

    Returns
    -------
    int
        The number of pieces that were downloaded.
    """
    missing = [piece for piece in pieces_of(*lazy) if not piece.is_cached()]
    if not missing:
        return 0
    _announce(missing)
    with Progress("Fetching", _size(missing)) as progress:
        fetch_in_rounds(missing, lambda piece: progress.advance(_size([piece])))
    return len(missing)


def _size(pieces: list[Piece]) -> float:
    return sum(piece.archive.bytes_to_download(piece) for piece in pieces)


def _announce(pieces: list[Piece]) -> None:
    for archive in dict.fromkeys(piece.archive for piece in pieces):
        own = [piece for piece in pieces if piece.archive == archive]
        if archive.terms:
            log.warning("%s", archive.terms)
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
