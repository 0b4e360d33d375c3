"""Training data, held on the cluster in shards of nodes. A model sees it a sample at a time."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
import xarray as xr
from distributed import Future
from scipy.ndimage import maximum_filter1d

from glst.archives import fetch
from glst.cluster import Tasks, compute, current_client
from glst.errors import GlstError
from glst.fingerprint import fingerprint
from glst.mesh import MEAN_DEPTH_M
from glst.mesh.sampling import lake_nodes, observations_on_nodes
from glst.models.checkpoints import Checkpoints
from glst.models.forcing import Patch, as_task, describe_filled, prepare_forcing
from glst.parcels import shipped
from glst.period import YEAR_DAYS, Period, calendar_day
from glst.progress import gather
from glst.sources.canonical import synthetic_label

log = logging.getLogger(__name__)
SEASON_MARGIN_DAYS = 7
_STRAY_SHARE = 0.01  # of a lake's nodes


class Sample(NamedTuple):
    """Whole series at some nodes of a lake."""

    nodes: np.ndarray  # numbered within the lake
    forcing: np.ndarray  # (node, day, variable), without gaps
    target: np.ndarray  # (node, day), NaN where unobserved


@dataclass(frozen=True)
class Shard:
    """A run of a lake's nodes over the whole training period."""

    first_node: int
    patch: Patch
    target: np.ndarray

    def sample(self, nodes: np.ndarray) -> Sample:
        own = nodes - self.first_node
        return Sample(nodes, self.patch.at(own), self.target[own])

    def samples(self) -> Iterator[Sample]:
        """Every node, a few at a time."""
        return (self.sample(nodes + self.first_node) for nodes in self.patch.tiles())

    def __sizeof__(self) -> int:  # Dask spills by this
        return self.patch.cells.nbytes + self.target.nbytes


class _Tally(NamedTuple):
    fingerprint: str
    per_node: np.ndarray
    per_day: np.ndarray
    sum_per_day: np.ndarray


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
    hidden_years: tuple[int, ...] = ()
    checkpoints: Checkpoints = Checkpoints()  # noqa: RUF009 (it never changes)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        return self.tasks.submit(function, *arguments)

    def submit_network(self, function: Callable[..., Any], *arguments: Any) -> Future:
        """For a task that runs Keras. It goes to a GPU worker if there is any."""
        return self.tasks.submit(function, *arguments, resources=self.tasks.gpu)

    def map(self, function: Callable[..., Any], *arguments: Any) -> list[Future]:
        """`function(shard, *arguments)` for every shard, across the cluster."""
        return [self.submit(function, shard, *arguments) for _, shard in self.shards]

    def fit_shards(self, function: Callable[..., xr.Dataset], *arguments: Any) -> list[Future]:
        """As `map`, for a costly fit that each shard has once, and so can keep."""
        names = (f"shard-{fingerprint(self.name)}-{nodes.start}" for nodes, _ in self.shards)
        return [
            self.submit(self.checkpoints.kept(name, function), shard, *arguments)
            for name, (_, shard) in zip(names, self.shards, strict=True)
        ]

    def without(self, years: Iterable[int]) -> "LakeData":
        """The same lake with these years' observations hidden. Shards still hold them: see `hidden_days`."""
        lake = replace(self, hidden_years=tuple(sorted({*self.hidden_years, *map(int, years)})))
        return replace(
            lake,
            count_per_day=self.count_per_day * ~lake.hidden_days,
            sum_per_day=self.sum_per_day * ~lake.hidden_days,
            fingerprint=fingerprint(self.fingerprint, lake.hidden_years),
        )

    @property
    def hidden_days(self) -> np.ndarray:
        return self.days_of(self.hidden_years)

    def days_of(self, years: Iterable[int]) -> np.ndarray:
        return np.isin(self.days.year, list(years))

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
        counts = np.bincount(calendar_day(self.days), self.without(held_out).count_per_day, YEAR_DAYS)
        seen = counts > _STRAY_SHARE * np.count_nonzero(self.count_per_node)
        return maximum_filter1d(seen, 2 * SEASON_MARGIN_DAYS + 1, mode="wrap")

    def draw(self, nodes: np.ndarray) -> Future:
        """The Sample of these nodes, in rising order, on the cluster."""
        nodes = np.sort(nodes)
        wanted = [(shard, nodes[(nodes >= own.start) & (nodes < own.stop)]) for own, shard in self.shards]
        parts = [self.submit(Shard.sample, shard, mine) for shard, mine in wanted if len(mine)]
        return self.submit(joined, *parts)

    def spare_years(self, loss: float) -> list[int]:
        """Well-observed years that can each be held out, latest first."""
        counts = pd.Series(self.count_per_day).groupby(self.days.year).sum()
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


@contextmanager
def load_training_data(
    forcing: xr.Dataset, target: xr.Dataset, mesh: xr.Dataset, period: Period
) -> Iterator[TrainingData]:
    """Check canonical forcing and target and put them on the cluster. No day outside `period` is read."""
    observed = _observations(target, mesh, period)
    prepared = prepare_forcing(forcing, mesh, period, for_training=True)
    filled = describe_filled(prepared.filled)
    if filled:
        log.warning("Filled short gaps in the training forcing (%s).", filled)
    where = lake_nodes(mesh)
    positions = dask.delayed(period.days.get_indexer(observed.indexes["time"]))
    tasks = [
        dask.delayed(_make_shard)(
            block.nodes.start - where[block.lake].start,
            shipped(block.weights, "weights"),
            as_task(block.cells),
            block.has_gaps,
            as_task(observed.data[block.nodes].rechunk(-1, method="tasks")),
            positions,
        )
        for block in prepared.blocks
    ]
    client, shards = current_client(), compute(tasks)
    tallies = gather(client.map(_tally, shards), "Reading the target")
    lakes, submitter = [], Tasks(client)
    for name, nodes in where.items():
        mine = [index for index, block in enumerate(prepared.blocks) if block.lake == name]
        parts = [(shards[index], tallies[index]) for index in mine]
        lakes.append(_lake_data(name, _node_table(mesh, nodes), prepared.lake_means[name], parts, submitter))
    provenance = {
        "training_forcing": forcing.attrs.get("source", ""),
        "training_target": target.attrs.get("source", ""),
        "training_gaps_filled": filled,
        **synthetic_label(forcing, target),
    }
    units = {str(name): variable.units for name, variable in forcing.items()}
    try:
        yield TrainingData(mesh, period, units, lakes, provenance)
    finally:
        for shard in shards:
            shard.release()


def _observations(target: xr.Dataset, mesh: xr.Dataset, period: Period) -> xr.DataArray:
    inside = target.sel(time=slice(period.first, period.last))
    if not inside.sizes["time"]:
        raise GlstError(
            f"The target covers {Period.spanning(target.indexes['time'])} and has no day in the "
            f"training period {period}. Train on days that it has."
        )
    observed = observations_on_nodes(inside, mesh)
    fetch(inside)
    return observed


def _node_table(mesh: xr.Dataset, nodes: slice) -> xr.Dataset:
    names = [name for name in ("lon", "lat", "area", "shore_distance", "depth") if name in mesh.variables]
    return xr.Dataset({name: ("node", mesh[name].values[nodes]) for name in names})


def _make_shard(
    first_node: int, weights: Any, cells: np.ndarray, has_gaps: bool, observed: np.ndarray, days: np.ndarray
) -> Shard:
    target = np.full((len(observed), cells.shape[1]), np.nan, np.float32)
    target[:, days] = observed
    return Shard(first_node, Patch(weights, cells, has_gaps), target)


def _tally(shard: Shard) -> _Tally:
    known = np.isfinite(shard.target)
    digest = fingerprint(shard.patch, np.where(known, shard.target, np.float32(np.inf)))
    return _Tally(digest, known.sum(axis=1), known.sum(axis=0), np.nansum(shard.target, axis=0, dtype=float))


def _lake_data(
    name: str,
    nodes: xr.Dataset,
    forcing: pd.DataFrame,
    parts: list[tuple[Future, _Tally]],
    tasks: Tasks,
) -> LakeData:
    shards, tallies = zip(*parts, strict=True)
    per_node = np.concatenate([tally.per_node for tally in tallies])
    if not per_node.any():
        raise GlstError(
            f"The target has no observation of {name} in the training period. "
            "Give a target that covers the lake, or leave the lake out with `lakes`."
        )
    if (unseen := (per_node == 0).mean()) > 0.05:
        log.warning("The target never observes %.0f%% of the nodes of %s.", 100 * unseen, name)
    edges = np.cumsum([0, *(len(tally.per_node) for tally in tallies)])
    return LakeData(
        name=name,
        nodes=nodes,
        days=pd.DatetimeIndex(forcing.index),
        variables=list(forcing),
        mean_forcing=forcing.to_numpy(),
        count_per_node=per_node,
        count_per_day=np.sum([tally.per_day for tally in tallies], axis=0),
        sum_per_day=np.sum([tally.sum_per_day for tally in tallies], axis=0),
        fingerprint=fingerprint(
            name, nodes, str(forcing.index[0]), list(forcing), [t.fingerprint for t in tallies]
        ),
        tasks=tasks,
        shards=[(slice(edges[index], edges[index + 1]), shard) for index, shard in enumerate(shards)],
    )


def joined(*parts: Any) -> Any:
    """Named tuples of arrays, as one."""
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))
