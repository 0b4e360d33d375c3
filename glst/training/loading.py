"""Screen the training data, and put it on the cluster."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import dask
import numpy as np
import pandas as pd
import xarray as xr
from distributed import Future
from scipy import sparse

from glst.cluster import Tasks, compute, current_client
from glst.cluster.progress import gather
from glst.cluster.worker_files import to_worker_file
from glst.errors import GlstError
from glst.forcing.blocks import NodeForcing, Patch, as_task
from glst.forcing.gaps import SHORT_GAP, describe_filled
from glst.forcing.preparation import prepare_forcing
from glst.io.fingerprint import fingerprint
from glst.mesh.sampling import (
    BATCH,
    clear_maps_on_nodes,
    lake_nodes,
    node_groups,
    node_table,
    observations_on_nodes,
)
from glst.mesh.subsets import within_lakes
from glst.mesh.weights import lakes_of_stations
from glst.period import DAY, YEAR_DAYS, Period
from glst.screening.freezing import FRESH, infer_freezing_point
from glst.screening.listing import TARGET, Rejected, cell_names, combined, describe_rejected, node_names
from glst.screening.observations import screen_water
from glst.sources.cf.cells import is_grid
from glst.sources.provenance import provenance_of, synthetic_label
from glst.training.data import AIR, LakeData, Shard, TrainingData

log = logging.getLogger(__name__)
_FREEZING_STRIDE = 32  # nodes; one in so many tells a lake's freezing point


class _ShardSummary(NamedTuple):
    fingerprint: str
    per_node: np.ndarray
    per_day: np.ndarray
    sum_per_day: np.ndarray
    rejected: Rejected
    ice_surface_count: int


@contextmanager
def load_training_data(
    forcing: xr.Dataset,
    target: xr.Dataset,
    mesh: xr.Dataset,
    period: Period,
    freezing_point: float | None = None,
    longest_gap: int = SHORT_GAP,
    keep_unobserved: bool = False,
    needs_a_year: bool = False,
    is_quiet: bool = False,
) -> Iterator[TrainingData]:
    """Screen canonical forcing and target, and put them on the cluster.

    No observation outside `period` is read, and no weather outside its `weather_days`.
    """
    target, rejected = _training_target(target, mesh, period, freezing_point)
    if is_grid(target):
        observed, lazy_edges = clear_maps_on_nodes(target, mesh)
    else:
        observed, lazy_edges = observations_on_nodes(target, mesh).data, dask.delayed(Rejected.joined)([])
    span, is_batched = weather_days(forcing, period, needs_a_year), BATCH in mesh.variables
    prepared = prepare_forcing(forcing, mesh, span, for_training=True, longest_gap=longest_gap)
    client, days = current_client(), dask.delayed(span.days.get_indexer(target.indexes["time"]))
    by_block = [as_task(observed[block.nodes].rechunk(-1, method="tasks")) for block in prepared.blocks]
    edges, *unscreened = compute(
        [lazy_edges, *(dask.delayed(_on_every_day)(each, days, len(span.days)) for each in by_block)]
    )
    # The lakes of a batch share one freezing point, so it cannot be taken from any one of them.
    freezing = _freezing_points(
        prepared, unscreened, freezing_point or FRESH if is_batched else freezing_point
    )
    where = node_groups(mesh)
    air = {
        lake: to_worker_file(None if is_batched else means.get(AIR), "air")
        for lake, means in prepared.lake_means.items()
    }
    shards = compute(
        [
            dask.delayed(_make_shard)(
                block.nodes.start - where[block.lake].start,
                to_worker_file((block.patch, span, not is_batched), "weights"),
                as_task(block.cells),
                values,
                freezing[block.lake],
                air[block.lake],
            )
            for block, values in zip(prepared.blocks, unscreened, strict=True)
        ]
    )
    del unscreened
    summaries = gather(client.map(_summarise, shards), "Screening the target")
    parts = defaultdict(list)
    for block, shard, summary in zip(prepared.blocks, shards, summaries, strict=True):
        parts[block.lake].append((shard, summary))
    kept, left_out = (list(parts), []) if keep_unobserved else _observed_lakes(parts)
    mesh, submitter = within_lakes(mesh, kept if left_out else None), Tasks(client)
    lakes, places, lists = [], node_names(mesh), [rejected, prepared.rejected]
    if len((found := edges.result()).values):
        lists.append(found.listed_by_cell(TARGET, target, target.indexes["time"]))
    for name, nodes in node_groups(mesh).items():
        terms = node_table(mesh, nodes), prepared.lake_means[name], freezing[name], parts[name], submitter
        lakes.append(_lake_data(name, *terms))
        for (own, _), (_, summary) in zip(lakes[-1].shards, parts[name], strict=True):
            lists.append(summary.rejected.listed(TARGET, places[nodes][own], span.days))
    rejected, filled = combined(lists), describe_filled(prepared.filled)
    if len(rejected) and not is_quiet:
        log.warning("Screening for training rejected %s.", describe_rejected(rejected))
    if filled and not is_quiet:
        log.warning("Filled gaps in the training forcing (%s).", filled)
    provenance = {
        "training_forcing": provenance_of(forcing).label,
        "training_target": provenance_of(target).label,
        "training_gaps_filled": filled,
        "training_screened": describe_rejected(rejected),
        **({"lakes_left_out": json.dumps(left_out, ensure_ascii=False)} if left_out else {}),
        **synthetic_label(forcing, target),
    }
    units = {str(name): variable.units for name, variable in forcing.items()}
    try:
        yield TrainingData(mesh, period, units, lakes, provenance, rejected)
    finally:
        for shard in shards:
            shard.release()


def weather_days(forcing: xr.Dataset, period: Period, needs_a_year: bool) -> Period:
    """The days of weather that training reads: the period's, or a year that holds it."""
    if not needs_a_year:
        return period
    record, year = Period.spanning(forcing.indexes["time"]), (YEAR_DAYS - 1) * DAY
    first = min(period.first, max(record.first, period.last - year))
    return Period(first, max(period.last, min(record.last, first + year)))


def refuse_unusable_target(target: xr.Dataset, mesh: xr.Dataset, period: Period) -> None:
    """Refuse, without reading it, a target that has no day of the period, or is a point of a large lake."""
    if not period.holds(target.indexes["time"]).any():
        raise GlstError(
            f"The target covers {Period.spanning(target.indexes['time'])} and has no day in the "
            f"training period {period}. Train on days that it has."
        )
    if "station" not in target.dims or mesh.sizes["node"] > len(lake_nodes(mesh)):
        return
    for station, lake in lakes_of_stations(target, mesh).query("large").lake.items():
        raise GlstError(
            f"Station {station} is one point of {lake}, and can differ from so large a lake's mean by "
            "several degrees. Train on lake-wide means or on a grid, and give the station under `validate`. "
            "To model the water at the station, make it a lake of its own: `mesh: lake-means` and "
            f'`lakes: ["{station}"]`.'
        )


def _training_target(
    target: xr.Dataset, mesh: xr.Dataset, period: Period, freezing_point: float | None
) -> tuple[xr.Dataset, pd.DataFrame]:
    """The target's training days. Stations are screened now, before a lake's are averaged."""
    inside = target.sel(time=slice(period.first, period.last))
    if "station" not in target.dims or mesh.sizes["node"] > len(lake_nodes(mesh)):
        return inside, combined()
    afloat = lakes_of_stations(inside, mesh).index
    values, days = inside.lst.values.T, inside.indexes["time"]
    reasons = np.zeros(values.shape, np.uint8)
    for row in inside.indexes["station"].get_indexer(afloat):
        floor = infer_freezing_point(values[[row]]) if freezing_point is None else freezing_point
        reasons[row] = screen_water(values[[row]], days, floor).reasons[0]
    rejected = Rejected.among(values, reasons).listed(
        TARGET, cell_names(inside, np.arange(len(values))), days
    )
    return inside.assign(lst=inside.lst.where(reasons.T == 0)), rejected


def _freezing_points(prepared: NodeForcing, observed: list[Future], stated: float | None) -> dict[str, float]:
    """Each lake's freezing point. `observed` has the observations of each block."""
    samples = defaultdict(list)
    thinned = gather(current_client().map(_below_zero, observed), "Reading the target")
    for block, sample in zip(prepared.blocks, thinned, strict=True):
        samples[block.lake].append(sample)
    if stated is not None:
        return dict.fromkeys(samples, stated)
    found = {lake: infer_freezing_point(np.concatenate(own)) for lake, own in samples.items()}
    if saline := [f"{lake} {point:g} C" for lake, point in found.items() if point != FRESH]:
        log.warning(
            "The target shows liquid water below 0 C, so these are taken for freezing points: %s. "
            "State `freezing_point` if you know better.",
            ", ".join(saline),
        )
    return found


def _below_zero(observed: np.ndarray) -> np.ndarray:
    some = observed[::_FREEZING_STRIDE]
    return some[(some < 0).any(axis=1)]


def _observed_lakes(parts: dict[str, list[tuple[Future, _ShardSummary]]]) -> tuple[list[str], list[str]]:
    """The lakes that have observations, and those that have none."""
    kept = [lake for lake, own in parts.items() if any(summary.per_node.any() for _, summary in own)]
    left_out = [lake for lake in parts if lake not in kept]
    words = f"The target has no observation of {', '.join(left_out)} in the training period"
    if not kept:
        raise GlstError(f"{words}. Give a target that covers the lakes, or choose others with `lakes`.")
    if left_out:
        log.warning("%s, so the model and its cubes leave %s out.", words, "them" if left_out[1:] else "it")
    return kept, left_out


def _on_every_day(observed: np.ndarray, days: np.ndarray, count: int) -> np.ndarray:
    values = np.full((len(observed), count), np.nan, np.float32)
    values[:, days] = observed
    return values


def _make_shard(
    first_node: int,
    frame: tuple[Patch, Period, bool],
    cells: np.ndarray,
    observed: np.ndarray,
    freezing_point: float,
    air: pd.Series | None,
) -> Shard:
    patch, period, is_one_lake = frame
    air_values = None if air is None else air.to_numpy()
    water, reasons, target = screen_water(
        observed, period.days, freezing_point, air_values, on_mesh=is_one_lake
    )
    return Shard(
        first_node,
        patch._replace(cells=cells),
        target - np.float32(freezing_point),
        sparse.csr_array(np.nan_to_num(water - target)),
        Rejected.among(observed, reasons),
        int(np.count_nonzero(water - observed > 1)),
    )


def _summarise(shard: Shard) -> _ShardSummary:
    known = np.isfinite(shard.target)
    digest = fingerprint(shard.patch, np.where(known, shard.target, np.float32(np.inf)), shard.drawn_in.data)
    sums = np.nansum(shard.target, axis=0, dtype=float)
    return _ShardSummary(
        digest, known.sum(axis=1), known.sum(axis=0), sums, shard.rejected, shard.ice_surface_count
    )


def _lake_data(
    name: str,
    nodes: xr.Dataset,
    forcing: pd.DataFrame,
    freezing_point: float,
    parts: list[tuple[Future, _ShardSummary]],
    tasks: Tasks,
) -> LakeData:
    shards, summaries = zip(*parts, strict=True)
    per_node = np.concatenate([summary.per_node for summary in summaries])
    if (unseen := (per_node == 0).mean()) > 0.05 and "lake_area" not in nodes and per_node.any():
        log.warning("The target never observes %.0f%% of the nodes of %s.", 100 * unseen, name)
    if frozen := sum(summary.ice_surface_count for summary in summaries):
        log.warning(
            "%d values of %s are taken for the top of the ice, and count as water at %g C. "
            "If the lake freezes lower, state `freezing_point`.",
            *(frozen, name, freezing_point),
        )
    edges = np.cumsum([0, *(len(summary.per_node) for summary in summaries)])
    return LakeData(
        name=name,
        nodes=nodes,
        days=pd.DatetimeIndex(forcing.index),
        variables=list(forcing),
        mean_forcing=forcing.to_numpy(),
        count_per_node=per_node,
        count_per_day=np.sum([summary.per_day for summary in summaries], axis=0),
        sum_per_day=np.sum([summary.sum_per_day for summary in summaries], axis=0),
        fingerprint=fingerprint(
            name,
            nodes,
            str(forcing.index[0]),
            list(forcing),
            freezing_point,
            [each.fingerprint for each in summaries],
        ),
        tasks=tasks,
        shards=[(slice(edges[index], edges[index + 1]), shard) for index, shard in enumerate(shards)],
        freezing_point=freezing_point,
        rejected_count=sum(len(summary.rejected.values) for summary in summaries),
        hidden_days=np.zeros(len(forcing), bool),
    )
