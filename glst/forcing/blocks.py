"""Forcing in blocks of nodes. It stays on its own cells until a task interpolates it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from glst.forcing.gaps import Normals
from glst.kernels.interpolation import Weights, fill_gaps
from glst.mesh.sampling import interpolate_cells
from glst.mesh.weights import select

BLOCK_NODES = 1024
TILE_BYTES = 16e6
_MEAN_NODES = 256  # about this many nodes stand for a lake in its mean forcing
_WHOLE_TILE = 32  # a multiple of every kernel's vector width


class Rescaling(NamedTuple):
    """A gain and an offset for each month and variable, interpolated from anchor nodes."""

    weights: Weights
    table: np.ndarray  # (anchor, gain or offset, month, variable)
    limits: np.ndarray  # (low or high, variable)
    months: np.ndarray  # of each day, from 0
    warming: np.ndarray  # (day, variable): the product's own change of climate, which the gain must not scale

    def of(self, nodes: slice) -> "Rescaling":
        weights, used = select(self.weights, nodes)
        return self._replace(weights=weights, table=self.table[used])

    def during(self, days: slice) -> "Rescaling":
        return self._replace(months=self.months[days], warming=self.warming[days])

    def apply(self, series: np.ndarray, nodes: np.ndarray) -> None:
        gain, offset = interpolate_cells(self.weights, self.table, nodes).swapaxes(0, 1)
        series -= self.warming
        series *= gain[:, self.months]
        series += offset[:, self.months] + self.warming
        series.clip(*self.limits, out=series)


class Patch(NamedTuple):
    """One block's forcing, in memory."""

    weights: Weights
    cells: np.ndarray  # (cell, day, variable)
    longest_gap: int  # at any node, in days
    normals: Normals | None = None  # if that is too long to be filled linearly
    rescaling: Rescaling | None = None
    shown: tuple[int, int | None] = (0, None)  # the days that `at` gives; the others help to fill gaps

    def during(self, days: slice) -> "Patch":
        """The patch for some of its days. It keeps enough others to fill their gaps as before."""
        margin = 2 * self.longest_gap
        kept = slice(max(0, days.start - margin), days.stop + margin)
        rescaling = self.rescaling and self.rescaling.during(kept)
        shown = days.start - kept.start, days.stop - kept.start
        normals = self.normals and self.normals._replace(calendar_days=self.normals.calendar_days[kept])
        cells = np.ascontiguousarray(self.cells[:, kept])
        return Patch(self.weights, cells, self.longest_gap, normals, rescaling, shown)

    def at(self, nodes: np.ndarray) -> np.ndarray:
        """The forcing (node, day, variable) at nodes numbered within the block, with gaps filled."""
        series = interpolate_cells(self.weights, self.cells, nodes)
        if self.normals:
            self.normals.fill(series, self.weights, nodes)
        if self.longest_gap:
            fill_gaps(series)
        if self.rescaling:
            self.rescaling.apply(series, nodes)
        return np.ascontiguousarray(series[:, slice(*self.shown)])

    def tiles(self, size_bytes: float = TILE_BYTES) -> Iterator[np.ndarray]:
        """All of the block's nodes, a few at a time, so that little is interpolated at once."""
        nodes = len(self.weights.spares)
        size = _WHOLE_TILE * max(1, int(size_bytes / (_WHOLE_TILE * self.cells[0].nbytes)))
        return (np.arange(start, min(start + size, nodes)) for start in range(0, nodes, size))


@dataclass(frozen=True)
class Block:
    """A run of one lake's nodes, and the lazy forcing that they read."""

    lake: str
    nodes: slice
    weights: Weights
    cells: da.Array
    cell_numbers: np.ndarray  # among the cells that any block reads
    fingerprint: str = ""
    longest_gap: int = 0
    normals: Normals | None = None
    rescaling: Rescaling | None = None

    @property
    def patch(self) -> Patch:
        """The block as a `Patch` with no values yet. A task adds them, so that they stay out of the graph."""
        return Patch(self.weights, np.empty(0), self.longest_gap, self.normals, self.rescaling)


@dataclass(frozen=True)
class NodeForcing:
    """The forcing of a whole mesh, screened and checked."""

    days: pd.DatetimeIndex
    blocks: list[Block]
    filled: pd.DataFrame  # by day and variable: whether a gap was filled at any node
    lake_means: dict[str, pd.DataFrame]  # by day and variable
    rejected: pd.DataFrame  # what screening took out, as in screened.csv


def anchor_nodes(count: int) -> np.ndarray:
    """The few hundred of a lake's nodes that stand for it."""
    return np.arange(0, count, max(1, count // _MEAN_NODES))


def regional_mean(lake_means: Iterable[np.ndarray | pd.DataFrame]) -> np.ndarray:
    """The mean over the lakes, rounded so that the order of the sums behind it does not show."""
    return np.mean(list(lake_means), axis=0).astype(np.float32)


def as_task(array: da.Array) -> Delayed:
    """An array of one chunk as a task. Unoptimised, it shares its inputs with those of other blocks."""
    return array.to_delayed(optimize_graph=False).item()
