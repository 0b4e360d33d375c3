"""Training data, held on the cluster in shards of nodes. A model sees it a sample at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from distributed import Future
from scipy import sparse
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from glst.cluster import Tasks
from glst.forcing.blocks import Patch
from glst.io.fingerprint import fingerprint
from glst.mesh import MEAN_DEPTH_M
from glst.period import YEAR_DAYS, Period, calendar_day
from glst.screening.listing import Rejected
from glst.training.checkpoints import Checkpoints

_SEASON_MARGIN_DAYS = 7, 16  # beyond the observed season: half the time between visits, within these bounds
_LONGEST_BRIDGED_DAYS = 62  # between visits
AIR = "air_temperature"
_STRAY_SHARE = 0.01  # of a lake's nodes


class Sample(NamedTuple):
    """Whole series at some nodes of a lake. Water is in degC above the lake's freezing point."""

    nodes: np.ndarray  # numbered within the lake
    forcing: np.ndarray  # (node, day, variable), without gaps
    target: (
        np.ndarray
    )  # (node, day), NaN where unobserved. Far values are drawn in, which makes any fit robust.
    observed: np.ndarray  # the same with no value drawn in, for measuring errors
    visited: np.ndarray  # true where there was an observation, even one that screening rejected


@dataclass(frozen=True)
class Shard:
    """A run of a lake's nodes over the whole training period."""

    first_node: int
    patch: Patch
    target: np.ndarray
    drawn_in: sparse.csr_array  # the observations less `target`
    rejected: Rejected
    ice_surface_count: int  # of values well below the freezing point

    def sample(self, nodes: np.ndarray) -> Sample:
        own = nodes - self.first_node
        target, visited = self.target[own], np.zeros(self.target.shape, bool)
        visited[self.rejected.places, self.rejected.days] = True
        observed = target + self.drawn_in[own].toarray()
        return Sample(nodes, self.patch.at(own), target, observed, visited[own] | np.isfinite(target))

    def samples(self) -> Iterator[Sample]:
        """The samples of all the shard's nodes, a few nodes at a time."""
        return (self.sample(nodes + self.first_node) for nodes in self.patch.tiles())

    def __sizeof__(self) -> int:  # Dask spills by this
        return self.patch.cells.nbytes + self.target.nbytes


@dataclass(frozen=True)
class LakeData:
    """What a method fits to. It lives on the driver, and sends the work to the shards."""

    name: str
    nodes: xr.Dataset
    days: pd.DatetimeIndex
    variables: list[str]
    mean_forcing: np.ndarray  # (day, variable), over the lake
    count_per_node: np.ndarray
    count_per_day: np.ndarray
    sum_per_day: np.ndarray
    fingerprint: str
    tasks: Tasks
    shards: list[tuple[slice, Future]]
    freezing_point: float  # degC
    rejected_count: int  # of observations that screening left out
    hidden_days: np.ndarray
    hidden_years: tuple[int, ...] = ()
    years_end_in_june: bool = False
    checkpoints: Checkpoints = Checkpoints()  # noqa: RUF009 (it never changes)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        return self.tasks.submit(function, *arguments)

    def submit_network(self, function: Callable[..., Any], *arguments: Any) -> Future:
        """Submit a task that runs Keras. It goes to a GPU worker if there is one."""
        return self.tasks.submit(function, *arguments, resources=self.tasks.gpu)

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Future]:
        """`function(shard, *arguments)` for every shard, across the cluster."""
        return [self.submit(function, shard, *arguments) for _, shard in self.shards]

    def fit_shards(self, function: Callable[..., xr.Dataset], *arguments: Any) -> list[Future]:
        """Like `map`, but each shard's result is kept as a checkpoint, since the fit is costly."""
        names = (f"shard-{fingerprint(self.name)}-{nodes.start}" for nodes, _ in self.shards)
        return [
            self.submit(self.checkpoints.kept(name, function), shard, *arguments)
            for name, (_, shard) in zip(names, self.shards, strict=True)
        ]

    def without(self, years: Iterable[int]) -> "LakeData":
        """The same lake with these years' observations hidden. Shards still hold them: see `hidden_days`."""
        all_years = tuple(sorted({*self.hidden_years, *map(int, years)}))
        hidden = self.hidden_days | self.days_of(years)
        return replace(
            self,
            hidden_days=hidden,
            hidden_years=all_years,
            count_per_day=self.count_per_day * ~hidden,
            sum_per_day=self.sum_per_day * ~hidden,
            fingerprint=fingerprint(self.fingerprint, all_years),
        )

    def with_whole_seasons(self) -> "LakeData":
        """The same lake, in years from July to June if New Year would cut its observed, warm season in two.

        One half of a summer says much of the other, so errors on a held-out calendar year would be too small.
        """
        warmth = np.nan_to_num(self.mean_per_day - np.nanmin(self.mean_per_day)) + (self.count_per_day > 0)
        towards_new_year = np.cos(2 * np.pi * calendar_day(self.days) / YEAR_DAYS)
        return replace(self, years_end_in_june=bool(warmth @ towards_new_year > 0.1 * warmth.sum()))

    @cached_property
    def years(self) -> np.ndarray:
        """The year that each day belongs to."""
        return self.days.year.to_numpy() + (self.days.month > 6 if self.years_end_in_june else 0)

    def days_of(self, years: Iterable[int]) -> np.ndarray:
        return np.isin(self.years, list(years))

    @property
    def depths(self) -> np.ndarray | None:
        return self.nodes.depth.values if "depth" in self.nodes else None

    @property
    def mean_depth(self) -> float | None:
        if self.depths is None:
            return MEAN_DEPTH_M.get(self.name)
        return float(np.average(self.depths, weights=self.nodes.area))

    @property
    def mean_per_day(self) -> np.ndarray:
        return np.where(self.count_per_day > 0, self.sum_per_day / np.maximum(self.count_per_day, 1), np.nan)

    @property
    def well_observed(self) -> np.ndarray:
        return self.count_per_node >= np.median(self.count_per_node[self.count_per_node > 0]) / 4

    def known_days(self, held_out: Iterable[int] = ()) -> np.ndarray:
        """Calendar days near one observed outside the `held_out` years. A stray pixel does not count."""
        counts = np.bincount(calendar_day(self.days), self.count_per_day * ~self.days_of(held_out), YEAR_DAYS)
        seen = counts > _STRAY_SHARE * np.count_nonzero(self.count_per_node)
        visits = np.flatnonzero(self.count_per_day)
        spacing = int(np.median(np.diff(visits))) if len(visits) > 1 else 1
        # Between two visits the season goes on, even where the visit between them was never made.
        bridge = min(2 * spacing, _LONGEST_BRIDGED_DAYS) | 1
        seen = minimum_filter1d(maximum_filter1d(seen, bridge, mode="wrap"), bridge, mode="wrap")
        return maximum_filter1d(
            seen, 2 * int(np.clip(spacing // 2 + 1, *_SEASON_MARGIN_DAYS)) + 1, mode="wrap"
        )

    def draw(self, nodes: np.ndarray) -> Future:
        """The Sample of these nodes, in rising order, on the cluster."""
        return self.submit(joined, *self.map_nodes(Shard.sample, nodes))

    def map_nodes(self, function: Callable[..., Any], nodes: np.ndarray, *arguments: Any) -> list[Future]:
        """`function(shard, its nodes, *arguments)` for every shard that has any of these nodes."""
        nodes = np.sort(nodes)
        wanted = [(shard, nodes[(nodes >= own.start) & (nodes < own.stop)]) for own, shard in self.shards]
        return [self.submit(function, shard, mine, *arguments) for shard, mine in wanted if len(mine)]

    def spare_years(self, loss: float) -> list[int]:
        """Well-observed years that can each be held out, latest first."""
        counts = pd.Series(self.count_per_day).groupby(self.years).sum()
        whole = counts.index[counts >= counts[counts > 0].median() / 2]
        return [int(year) for year in whole[::-1] if self.spared([year], loss)]

    def spared(self, years: Iterable[int], loss: float) -> list[int]:
        """As many of these years as can be held out together, at a `loss` of that share of the season."""
        chosen: list[int] = []
        least = max(1, (1 - loss) * self.known_days().sum())
        for year in years:
            if self.known_days([*chosen, year]).sum() >= least:
                chosen.append(year)
        return sorted(chosen)


@dataclass(frozen=True)
class TrainingData:
    mesh: xr.Dataset
    period: Period
    variables: dict[str, str]  # name and units, in the order of the forcing's last axis
    lakes: list[LakeData]
    provenance: dict[str, str]
    rejected: pd.DataFrame  # what screening took out of the forcing and the target


def joined(*parts: Any) -> Any:
    """Concatenate named tuples of arrays, field by field."""
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
