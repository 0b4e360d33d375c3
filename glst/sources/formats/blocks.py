"""One variable's pieces as a lazy array of daily means. A task reads a run of records and reduces it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, prod
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from glst.cluster.worker_files import chunked
from glst.errors import GlstError
from glst.sources.cf.axes import Space
from glst.sources.cf.daily import Days, Share
from glst.sources.cf.quality import is_poor
from glst.sources.cf.times import Times
from glst.sources.cf.units import Converter
from glst.sources.formats.chunk_cache import small_chunk_cache

CHUNK_BYTES = 64 * 2**20
VERSIONS = "expver"  # ERA5's dimension of final and preliminary data; at each time one of them is missing


class FilePart(NamedTuple):
    """One file's part of a variable, with all that is needed to turn it into daily means."""

    origin: str
    stored: xr.Variable  # with no dimensions but those of `times`, `space` and VERSIONS
    space: Space
    times: Times
    convert: Converter
    false_cells: tuple[int, ...] = ()  # numbered in the canonical grid
    levels: xr.Variable | None = None  # of quality, with the dimensions of `stored`
    least_quality: int = 0
    is_of_satellite: bool = False

    @property
    def is_costly(self) -> bool:
        """Whether it has several records a day."""
        return len(self.times.stamps) > len(np.unique(self.times.stamps.astype("datetime64[D]")))


@dataclass(frozen=True)
class _Reduction:
    """Turns a block of a piece into its part of some days' means."""

    origin: str
    axes: tuple[int, ...]  # the block's, in canonical order; VERSIONS first
    has_versions: bool
    orders: tuple[np.ndarray, ...]
    false_cells: tuple[int, ...]
    convert: Converter
    least_quality: int
    share: Share

    def __call__(self, block: Any, levels: Any = None) -> np.ndarray:
        stored = loaded(block, self.origin)
        if levels is not None:
            stored = self.convert.blanked(stored, is_poor(loaded(levels, self.origin), self.least_quality))
        stored = stored.transpose(self.axes)
        if self.has_versions:
            absent = np.isnan(stored[0]) | np.isin(stored[0], self.convert.fills)
            stored = np.where(absent, stored[-1], stored[0])
        shape = stored.shape[stored.ndim - len(self.orders) :]
        stored = stored.reshape(-1, prod(shape))
        cells = np.arange(prod(shape)).reshape(shape)[np.ix_(*self.orders)].ravel()
        if self.false_cells:
            stored = self.convert.blanked(
                stored, np.isin(np.arange(stored.shape[1]), cells[[*self.false_cells]])
            )
        if len(cells) < stored.shape[1]:  # cells that are not wanted must not be checked
            stored, cells = stored.take(cells, axis=1), np.arange(len(cells))
        sums = self.convert.day_sums(stored, self.share)
        sums = sums if _is_identity(cells) else sums.take(cells, axis=1)
        return sums.reshape(-1, *map(len, self.orders))


def loaded(block: Any, origin: str) -> np.ndarray:
    """The values of part of a variable, which may have to be read from its file."""
    if isinstance(block, np.ndarray):
        return block
    try:
        with small_chunk_cache():
            return np.asarray(block)
    except (OSError, RuntimeError, ValueError) as error:
        raise GlstError(
            f"{origin} cannot be read ({error}). If it is damaged, copy or download it again."
        ) from None


class _Read(NamedTuple):
    reduction: _Reduction
    blocks: list[Any]  # of the values and any quality levels: lazy variables, or keys of Dask chunks
    days: np.ndarray  # that it adds to, numbered in the whole array


def daily_array(name: str, pieces: list[FilePart], days: Days) -> da.Array:
    """Whole grids, in runs of days. Files' runs are merged, but a Dask array's stay apart."""
    reads: list[_Read] = []
    sources: list[Any] = []
    edges = np.cumsum([0, *(len(piece.times.records) for piece in pieces)])
    day, weight = days.by_sample()
    for piece, per_day, (first, last) in zip(pieces, days.per_day, pairwise(edges), strict=True):
        blocks, source = _blocks(piece)
        sources += source
        reads += _reads(
            piece, blocks, Share(piece.times.records, day[first:last], weight[first:last], per_day)
        )
    shape = pieces[0].space.shape
    sizes = np.diff([*sorted({0, *(read.days[0] for read in reads)}), len(days.dates)]).tolist()
    chunks = time_chunks(sizes, prod(shape), merge=not sources)
    array = (
        f"{name}-{tokenize([_identity(piece) for piece in pieces], [each.name for each in sources], chunks)}"
    )
    graph = HighLevelGraph.from_collections(array, _tasks(array, reads, chunks, shape), sources)
    return da.Array(graph, array, (chunks, *((size,) for size in shape)), np.float32)


def time_chunks(sizes: Iterable[int], cells: int, merge: bool) -> tuple[int, ...]:
    """Chunk lengths that fit `CHUNK_BYTES`, made by splitting, and perhaps merging, those given."""
    most = max(1, CHUNK_BYTES // (4 * cells))
    chunks: list[int] = []
    for size in sizes:
        parts = ceil(size / most)
        for part in range(parts):
            length = (size + part) // parts
            if merge and chunks and chunks[-1] + length <= most:
                chunks[-1] += length
            else:
                chunks.append(length)
    return tuple(chunks)


def _is_identity(order: np.ndarray) -> bool:
    return np.array_equal(order, np.arange(order.size))


def _identity(piece: FilePart) -> Any:
    """A file is known by its version: hashing it would differ at every opening."""
    times, orders = piece.times, list(piece.space.orders.values())
    version = piece.stored.encoding.get("version")
    return version, repr(piece.convert), piece.least_quality, times.records, times.stamps, orders


def _blocks(piece: FilePart) -> tuple[list[tuple[np.ndarray, Any]], list[da.Array]]:
    """Each block with the numbers of its records; and the Dask arrays, if the blocks are their chunks."""
    spans = {
        piece.space.dims[dim]: slice(order.min(), order.max() + 1)
        for dim, order in piece.space.orders.items()
    }
    variables = [each.isel(spans) for each in (piece.stored, piece.levels) if each is not None]
    stored = variables[0]
    along = piece.times.dims[0]
    count, inner = stored.sizes[along], prod(stored.sizes[dim] for dim in piece.times.dims[1:])
    cells = stored.size // count
    if "version" not in stored.encoding or stored.chunks:
        sizes = time_chunks(stored.chunksizes.get(along, [count]), cells, merge=False)
        arrays = [chunked(each, dict.fromkeys(stored.dims, -1) | {along: sizes}).data for each in variables]
        spans_of = pairwise(inner * np.cumsum([0, *sizes]))
        keys = (
            [TaskRef((each.name, *index)) for each in arrays] for index in np.ndindex(arrays[0].numblocks)
        )
        return [(np.arange(*span), key) for span, key in zip(spans_of, keys, strict=True)], arrays
    wanted = np.unique(piece.times.records // inner)
    native = stored.encoding.get("preferred_chunks", {}).get(along, count)
    sizes = time_chunks(np.unique(wanted // native, return_counts=True)[1].tolist(), cells, merge=True)
    blocks = []
    for rows in np.split(wanted, np.cumsum(sizes)[:-1]):
        indexer = slice(rows[0], rows[-1] + 1) if _is_identity(rows - rows[0]) else rows
        records = (inner * rows[:, None] + np.arange(inner)).ravel()
        blocks.append((records, [DataNode(None, each.isel({along: indexer})) for each in variables]))
    return blocks, []


def _reads(piece: FilePart, blocks: list[tuple[np.ndarray, Any]], whole: Share) -> Iterator[_Read]:
    has_versions = VERSIONS in piece.stored.dims
    dims = [*piece.times.dims, *piece.space.dims.values()]
    if has_versions:
        dims.insert(0, VERSIONS)
    axes = tuple(piece.stored.dims.index(dim) for dim in dims)
    orders = tuple(order - order.min() for order in piece.space.orders.values())
    for held, block in blocks:
        own = slice(*np.searchsorted(whole.records, [held[0], held[-1] + 1]))
        if own.stop > own.start:
            days, day = np.unique(whole.days[own], return_inverse=True)
            share = Share(np.searchsorted(held, whole.records[own]), day, whole.weights[own], whole.per_day)
            reduction = _Reduction(
                piece.origin,
                axes,
                has_versions,
                orders,
                piece.false_cells,
                piece.convert,
                piece.least_quality,
                share,
            )
            yield _Read(reduction, block, days)


def _tasks(
    array: str, reads: list[_Read], chunks: tuple[int, ...], shape: tuple[int, ...]
) -> dict[Any, Task]:
    edges = np.cumsum([0, *chunks])
    tasks: dict[Any, Task] = {}
    parts = defaultdict(list)
    for index, read in enumerate(reads):
        key = (f"read-{array}", index)
        tasks[key] = Task(key, read.reduction, *read.blocks)
        for chunk in np.unique(np.searchsorted(edges, read.days, "right") - 1):
            parts[chunk].append(List(read.days - edges[chunk], TaskRef(key)))
    for chunk, length in enumerate(chunks):
        place = (array, chunk, *(0 for _ in shape))
        tasks[place] = Task(place, _add_parts, (length, *shape), List(*parts[chunk]))
    return tasks


def _add_parts(shape: tuple[int, ...], parts: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    if len(parts) == 1 and np.array_equal(parts[0][0], np.arange(shape[0])):
        return parts[0][1]
    total = np.zeros(shape, np.float32)
    for days, sums in parts:
        for row in np.flatnonzero((days >= 0) & (days < shape[0])):
            total[days[row]] += sums[row]
    return total
