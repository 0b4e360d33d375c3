"""Read the forcing once: to screen it, to find its gaps, and to cut it into blocks of nodes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from glst.cluster import compute
from glst.cluster.progress import gather
from glst.cluster.worker_files import to_worker_file
from glst.errors import GlstError, listed
from glst.forcing import stations
from glst.forcing.blocks import BLOCK_NODES, Block, NodeForcing, Patch, Rescaling, anchor_nodes, as_task
from glst.forcing.gaps import LONGEST_ALLOWED, SHORT_GAP, Normals, refuse_long_gaps
from glst.io.fingerprint import fingerprint
from glst.kernels.interpolation import Weights, fill_gaps
from glst.mesh.sampling import BATCH, at_cells, lake_nodes, node_blocks, node_groups
from glst.mesh.subsets import as_index
from glst.mesh.weights import STATION_REACH_KM, node_weights, select
from glst.period import DAY, YEAR_DAYS, Period, describe_days
from glst.screening.listing import FORCING, Rejected, cell_names, combined
from glst.screening.weather import screen_weather, without_rejected
from glst.sources.cf.cells import is_grid
from glst.sources.cf.quantities import physical_limits
from glst.sources.provenance import provenance_of

_ARCHIVE_HISTORY_YEARS = 2


def prepare_forcing(
    forcing: xr.Dataset,
    mesh: xr.Dataset,
    period: Period,
    history: int | None = 0,
    block_nodes: int = BLOCK_NODES,
    for_training: bool = False,
    *,
    longest_gap: int = SHORT_GAP,
    training: Period | None = None,
) -> NodeForcing:
    """Read the forcing once to screen it, and to check that it serves every node on every day of the period.

    The result starts as `days_read` says, or after the last long gap before the period.
    `for_training`, it depends on no day outside the period, and no lake's blocks depend on another lake.
    The normals of weather stations are those of the `training` period, by default `period`.
    """
    record, read = Period.spanning(forcing.indexes["time"]), days_read(forcing, period, history)
    weights = node_weights(forcing, mesh)
    _require_lakes(forcing, mesh, weights)
    weights, used = select(weights, slice(0, len(weights.spares)))
    shares = _mean_shares(mesh)

    def scan(first: pd.Timestamp, last: pd.Timestamp) -> _Scan:
        days = Period(max(first, record.first), min(last, record.last)).days
        read_cells: Callable[[np.ndarray], da.Array]
        if len(used) > 1 and "station" in forcing.dims:
            cells, of_stations = _read_stations(forcing, used, days, training or period)
            read_cells = partial(_taken, cells)
        else:
            read_cells, of_stations = _cell_reader(forcing, used, days, BATCH in mesh.variables), None
        blocks = []
        for lake, nodes in node_blocks(mesh, block_nodes, not for_training):
            own_weights, own = select(weights, nodes)
            blocks.append(Block(lake, nodes, own_weights, read_cells(own).rechunk(-1, method="tasks"), own))
        found = _scan(forcing, used, blocks, shares, days, of_stations is None, BATCH in mesh.variables)
        return found if of_stations is None else found._replace(rejected=of_stations)

    first, last = read.first, read.last
    found = scan(first, last)
    # A gap at either end is measured and filled as it would be in a longer run.
    before, after = (longest_gap + 1 if found.gaps.iloc[end].any() else 0 for end in (0, -1))
    wider = scan(first - before * DAY, last + after * DAY) if before or after else found
    refuse_long_gaps(wider.gaps, period, longest_gap, wider.rejected)
    found = found if for_training else wider
    days, rejected = found.gaps.index, found.rejected
    broken = days[(found.gaps > longest_gap).any(axis=1) & (days < period.first)]
    if len(broken):
        found = scan(broken[-1] + DAY, days[-1])
    return NodeForcing(
        pd.DatetimeIndex(found.gaps.index),
        found.blocks,
        found.gaps > 0,
        found.lake_means,
        combined([rejected, found.rejected]),
    )


def rescaled(prepared: NodeForcing, mesh: xr.Dataset, rescalings: Mapping[str, Rescaling]) -> NodeForcing:
    """The same forcing, with each lake's rescaling applied."""
    where, shares, blocks, tasks = node_groups(mesh), _mean_shares(mesh), [], []
    for block in prepared.blocks:
        first = where[block.lake].start
        own = rescalings[block.lake].of(slice(block.nodes.start - first, block.nodes.stop - first))
        blocks.append(replace(block, rescaling=own))
        weighted = to_worker_file((blocks[-1].patch, shares[block.nodes]), "weights")
        tasks.append(dask.delayed(_rescale_block)(weighted, as_task(block.cells)))
    means = {lake: 0 * table for lake, table in prepared.lake_means.items()}
    for index, (digest, mean) in enumerate(gather(compute(tasks), "Adjusting the forcing")):
        blocks[index] = replace(blocks[index], fingerprint=digest)
        means[blocks[index].lake] += mean
    return replace(prepared, blocks=blocks, lake_means=means)


def _rescale_block(weighted: tuple[Patch, np.ndarray], cells: np.ndarray) -> tuple[str, np.ndarray]:
    patch = weighted[0]._replace(cells=cells)
    return fingerprint(patch), _share_of_mean(patch, weighted[1])


def _share_of_mean(patch: Patch, shares: np.ndarray) -> np.ndarray:
    mean = np.zeros(patch.cells.shape[1:])
    for node in np.flatnonzero(shares):
        mean += shares[node] * patch.at(np.array([node]))[0]
    return mean


def days_read(forcing: xr.Dataset, period: Period, history: int | None) -> Period:
    """The period and `history` days before it. A history of None is all days, or two years of an archive."""
    record = Period.spanning(forcing.indexes["time"])
    _require_period(forcing, record, period)
    if history is not None:
        first = period.first - history * DAY
    elif provenance_of(forcing).is_remote:
        first = Period.parse(period.first.year - _ARCHIVE_HISTORY_YEARS).first
    else:
        first = record.first
    return Period(max(first, record.first), period.last)


def station_base(forcing: xr.Dataset, training: Period) -> Period | None:
    """The days of training that set the stations' normals; None if the forcing has too few of them."""
    days = training.days[Period.spanning(forcing.indexes["time"]).holds(training.days)]
    return Period.spanning(days) if len(days) >= min(YEAR_DAYS, len(training.days)) else None


def limits_of(units: Mapping[str, str]) -> np.ndarray:
    """The lowest and highest possible values, as (low or high, variable)."""
    return np.array([physical_limits(*each) for each in units.items()], np.float32).T


def _units(forcing: xr.Dataset) -> dict[str, str]:
    return {str(name): field.attrs.get("units", "") for name, field in forcing.items()}


def _require_period(forcing: xr.Dataset, record: Period, period: Period) -> None:
    outside = ~record.holds(period.days)
    if outside.any():
        raise GlstError(
            f"The forcing ({', '.join(map(str, forcing))}) covers {record} and lacks "
            f"{describe_days(period.days, outside)}. Shorten the period, or add forcing."
        )


def _require_lakes(forcing: xr.Dataset, mesh: xr.Dataset, weights: Weights) -> None:
    rows = np.repeat(np.arange(len(weights.spares)), np.diff(weights.starts))
    covered = np.bincount(rows, weights.shares, len(weights.spares)) > 0.99
    if covered.all():
        return
    lakes = [lake for lake, nodes in lake_nodes(mesh).items() if not covered[nodes].all()]
    if "station" in forcing.dims:
        extent = f"no station within {STATION_REACH_KM:.0f} km"
    elif "lat" in forcing.coords:
        lon, lat = forcing.lon.values, forcing.lat.values
        extent = (
            f"longitudes {lon.min():.2f} to {lon.max():.2f} and latitudes {lat.min():.2f} to {lat.max():.2f}"
        )
    else:
        extent = listed(forcing.lake.values)
    raise GlstError(
        f"The forcing ({', '.join(map(str, forcing))}) does not cover {listed(lakes)}: it has {extent}. "
        "Give forcing that covers every lake, or choose others with `lakes`."
    )


def _read_cells(forcing: xr.Dataset, cells: np.ndarray, days: pd.DatetimeIndex) -> da.Array:
    """Read the forcing's cells lazily, as (cell, day, variable)."""
    forcing = forcing.sel(time=slice(days[0], days[-1]))
    if forcing.sizes["time"] < len(days):
        forcing = forcing.reindex(time=days).chunk()
    return at_cells(forcing, cells).rechunk((-1, "auto", -1), block_size_limit=64e6, method="tasks")


def _read_stations(
    forcing: xr.Dataset, used: np.ndarray, days: pd.DatetimeIndex, training: Period
) -> tuple[da.Array, pd.DataFrame]:
    """Read stations as `_read_cells` does, and screen and complete them. Each needs the others for that."""
    base = (station_base(forcing, training) or Period.spanning(days)).days
    span = Period.spanning(days.union(base)).days
    wanted = forcing.isel(time=forcing.indexes["time"].isin(days.union(base)))
    places = forcing.coords.to_dataset().drop_vars("time").isel(station=used).compute()
    cells = as_task(_read_cells(wanted, used, span).rechunk(-1))
    task = dask.delayed(_prepare_stations)(
        cells, to_worker_file((places, span, span.isin(base)), "stations"), _units(forcing)
    )
    [(whole, found)] = gather(compute([task]), "Checking the stations")
    whole = np.ascontiguousarray(whole[:, span.isin(days)])
    rejected = _listed(found, cell_names(forcing, used), span)
    return da.from_delayed(to_worker_file(whole, "stations"), whole.shape, whole.dtype), rejected[
        rejected.date.isin(days)
    ]


def _prepare_stations(
    cells: np.ndarray, layout: tuple[xr.Dataset, pd.DatetimeIndex, np.ndarray], units: dict[str, str]
) -> tuple[np.ndarray, dict[str, Rejected]]:
    found = screen_weather(cells, list(units))
    return stations.completed(without_rejected(cells, list(units), found), *layout, limits_of(units)), found


def _listed(found: dict[str, Rejected], places: list[str], days: pd.DatetimeIndex) -> pd.DataFrame:
    return combined(rejected.listed(FORCING, places, days, name) for name, rejected in found.items())


def _cell_reader(
    forcing: xr.Dataset, used: np.ndarray, days: pd.DatetimeIndex, is_batched: bool
) -> Callable[[np.ndarray], da.Array]:
    """A function that reads some of the `used` cells as `_read_cells` does. They are numbered among those."""
    if len(forcing.chunksizes.get("lake", ())) > 1:

        def read_lakes(own: np.ndarray) -> da.Array:
            lakes = as_index(np.isin(np.arange(forcing.sizes["lake"]), used[own]))
            return _read_cells(forcing.isel(lake=lakes), np.arange(len(own)), days)

        return read_lakes
    cells = _read_cells(forcing, used, days)
    # Each batch reads cells all over a grid. Cut up by time, their copies would all be held at once.
    return partial(_taken, cells.rechunk(-1, method="tasks") if is_batched and is_grid(forcing) else cells)


def _taken(cells: da.Array, own: np.ndarray) -> da.Array:
    return cells.map_blocks(np.take, own, axis=0, chunks=((len(own),), *cells.chunks[1:]), meta=cells)


class _Scan(NamedTuple):
    blocks: list[Block]  # with their fingerprints
    gaps: pd.DataFrame  # the longest that each day of each variable lies in
    lake_means: dict[str, pd.DataFrame]
    rejected: pd.DataFrame


class _BlockCheck(NamedTuple):
    fingerprint: str
    gaps: np.ndarray | None  # as in `_Scan`, if there are any
    normals: Normals | None
    mean: np.ndarray  # the block's part of its lake's mean
    rejected: dict[str, Rejected]


def _mean_shares(mesh: xr.Dataset) -> np.ndarray:
    shares = np.zeros(mesh.sizes["node"])
    for nodes in node_groups(mesh).values():
        some = nodes.start + anchor_nodes(nodes.stop - nodes.start)
        shares[some] = mesh.area.values[some] / mesh.area.values[some].sum()
    return shares


def _scan(
    forcing: xr.Dataset,
    used: np.ndarray,
    blocks: list[Block],
    shares: np.ndarray,
    days: pd.DatetimeIndex,
    screen: bool,
    is_batched: bool,
) -> _Scan:
    check, units = dask.delayed(_check_block, name="check-forcing"), _units(forcing)
    variables, span = list(units), Period.spanning(days)
    tasks = [
        check(
            to_worker_file((block.patch, shares[block.nodes], span), "weights"),
            as_task(block.cells),
            units,
            screen,
            is_batched,
        )
        for block in blocks
    ]
    longest = np.zeros((len(days), len(variables)), np.int32)
    means = {block.lake: np.zeros(longest.shape) for block in blocks}
    checked, rejected = [], []
    for block, found in zip(blocks, gather(compute(tasks), "Checking the forcing"), strict=True):
        block = replace(block, fingerprint=found.fingerprint, normals=found.normals)
        if found.gaps is not None:
            longest = np.maximum(longest, found.gaps)
            block = replace(block, longest_gap=int(found.gaps.max()))
        if found.rejected:
            places = cell_names(forcing, used[block.cell_numbers])
            rejected.append(_listed(found.rejected, [each or block.lake for each in places], days))
            kept = block.cells.map_blocks(
                without_rejected, variables, to_worker_file(found.rejected, "rejected"), meta=block.cells
            )
            block = replace(block, cells=kept)
        means[block.lake] += found.mean
        checked.append(block)
    tables = {lake: pd.DataFrame(mean, days, variables) for lake, mean in means.items()}
    return _Scan(checked, pd.DataFrame(longest, days, variables), tables, combined(rejected))


def _check_block(
    terms: tuple[Patch, np.ndarray, Period],
    cells: np.ndarray,
    units: dict[str, str],
    screen: bool,
    is_batched: bool,
) -> _BlockCheck:
    patch, shares, span = terms
    rejected = screen_weather(cells, list(units), is_batched) if screen else {}
    patch = patch._replace(cells=without_rejected(cells, list(units), rejected))
    longest = np.zeros(cells.shape[1:], np.int32)
    if np.isnan(patch.cells).any():
        for nodes in patch.tiles():
            longest = np.maximum(longest, fill_gaps(patch.at(nodes)))
    # A variable with no value at all cannot be filled, however short the record.
    longest[:, (longest == len(longest)).all(axis=0)] = LONGEST_ALLOWED + 1
    patch = patch._replace(longest_gap=int(longest.max()))
    if patch.longest_gap > SHORT_GAP:
        patch = patch._replace(normals=Normals.of(patch.cells, span.days, limits_of(units)))
    mean = _share_of_mean(patch, shares)
    return _BlockCheck(
        fingerprint(patch), longest if patch.longest_gap else None, patch.normals, mean, rejected
    )
