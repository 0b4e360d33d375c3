"""Compare a cube and its baseline with one reference: the scores, and the paired series."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.climatology import SEASONS
from glst.cluster import compute
from glst.cluster.progress import gather
from glst.kernels.screening import ICE_BAND
from glst.mesh.sampling import lake_nodes
from glst.period import Period
from glst.screening.freezing import freezing_points
from glst.screening.listing import Rejected, combined, node_names
from glst.sources.cf.cells import is_grid
from glst.validation import pairing
from glst.validation.error_sums import PERIODS, Calendar, score_rows, sum_errors
from glst.validation.pairing import SCORED, Cubes

BASELINE = "climatology"


def is_in_training(cube: xr.Dataset, days: pd.DatetimeIndex) -> np.ndarray:
    if not cube.training_period:
        return np.zeros(len(days), bool)
    return np.array(Period.parse(cube.training_period).holds(days))


def periods_of(cube: xr.Dataset, lake: str, test: Period | None) -> np.ndarray:
    """Each day's position in PERIODS."""
    days = cube.indexes["time"]
    trained = is_in_training(cube, days)
    held_out = np.isin(days.year, json.loads(cube.validation_years).get(lake, []))
    conditions = [trained & ~held_out, trained, test.holds(days) if test else np.zeros(len(days), bool)]
    return np.select(conditions, range(len(conditions)), len(PERIODS) - 1)


@dataclass(frozen=True)
class Comparison:
    rows: list[dict[str, Any]]
    series: dict[str, xr.Dataset]
    seasons: xr.Dataset | None
    rejected: pd.DataFrame


def compare(
    cubes: Cubes, reference: xr.Dataset, ice: xr.Dataset | None, stations: pd.DataFrame, test: Period | None
) -> Comparison:
    cube, days = cubes.model, reference.indexes["time"]
    calendars = {lake: Calendar.of(days, periods_of(cube, lake, test)) for lake in lake_nodes(cube)}
    at_nodes, lazy = _paired(cubes, reference, ice, stations, calendars)
    [((error_sums, maps, of_blocks), series)] = gather(compute([_together(at_nodes, lazy)]), "Validating")
    freezing = pd.Series(freezing_points(cube), cube.lake.values).groupby(level=0).first()
    if error_sums:
        rejected, places, lakes = (
            Rejected.joined(of_blocks),
            node_names(cube),
            cube.lake.values,
        )
        series = {"lake_mean": pairing.means_over_shared_area(error_sums, cubes)} | series
    elif series:
        [(level, paired)] = series.items()
        places, lakes = paired.place.values.tolist(), paired.lake.values
        paired, rejected = pairing.screen_series(paired, freezing[lakes].to_numpy())
        if "large" in stations:
            level, paired = _of_lake_means(paired, stations)
        floor = xr.DataArray(freezing[paired.lake.values].to_numpy(), dims="place")
        series = {level: paired.assign(ice=paired.ice | (paired.observed < floor + ICE_BAND))}
    else:
        return Comparison([], {}, None, combined())
    models = list(dict.fromkeys([json.loads(cube.model)["name"], BASELINE]))
    rows = [
        {"level": "node", "lake": lake, "place": lake, **row}
        for lake, total in error_sums.items()
        for row in score_rows(total, calendars[lake], models)
    ]
    periods = {
        lake: np.take(np.array(PERIODS, object), each.periods[each.groups])
        for lake, each in calendars.items()
    }
    for level, paired in series.items():
        rows += ({"level": level, **row} for row in _series_rows(paired, calendars, models))
        paired.coords["period"] = ("place", "time"), [periods[lake] for lake in paired.lake.values]
    listed = rejected.listed("", places, days)
    by_station = "point" in series and not error_sums
    owners = pd.Series(rejected.days).groupby(
        np.asarray(places if by_station else lakes, object)[rejected.places]
    )
    days_left_out = {owner: own.to_numpy() for owner, own in owners}
    for row in rows:
        own = days_left_out.get(row["place" if by_station else "lake"], [])
        row["left_out"] = np.count_nonzero(periods[row["lake"]][own] == row["period"])
    return Comparison(rows, series, _seasonal_means(maps, days) if maps else None, listed)


def _paired(
    cubes: Cubes,
    reference: xr.Dataset,
    ice: xr.Dataset | None,
    stations: pd.DataFrame,
    calendars: dict[str, Calendar],
) -> tuple[tuple[Any, ...], dict[str, xr.Dataset]]:
    """The lazy error sums, seasonal means and rejected values at nodes, and the series at other levels."""
    no_nodes: tuple[Any, ...] = {}, [], []
    is_means = cubes.model.sizes["node"] == len(calendars)
    if "station" in reference.dims:
        if not len(stations):
            return no_nodes, {}
        if is_means:
            return no_nodes, {"point": pairing.at_stations_of_means(cubes, reference, ice, stations)}
        return no_nodes, {"point": pairing.at_points(cubes, reference, ice, stations, None)}
    if is_means or not is_grid(reference):
        return no_nodes, {"lake_mean": pairing.as_lakes(cubes, reference, ice)}
    nodes = pairing.at_nodes(cubes, reference, ice, calendars)
    points = (
        {"point": pairing.at_points(cubes, reference, ice, stations, nodes.packed)} if len(stations) else {}
    )
    return (nodes.error_sums, nodes.seasonal_means, nodes.rejected), points


def _of_lake_means(paired: xr.Dataset, stations: pd.DataFrame) -> tuple[str, xr.Dataset]:
    """Stations stand for the mean of a small lake. In a large one they stay points, with no interval."""
    if stations.large.any():
        return "point", paired.drop_vars(
            [name for name in map(str, paired) if name.endswith(("_lower", "_upper"))]
        )
    lakes, first = np.unique(paired.lake.values, return_index=True)
    observed = paired.observed.groupby("lake").mean().transpose("time", "lake")
    means = paired.isel(place=first).drop_vars(["lon", "lat"]).assign_coords(place=lakes)
    return "lake_mean", means.assign(observed=(("time", "place"), observed.values))


def _together(at_nodes: Any, series: dict[str, xr.Dataset]) -> Any:
    """Compute as one graph, left unoptimised so that all its parts share one reading of the reference."""
    arrays = {
        level: {
            name: array.data.rechunk(-1).to_delayed(optimize_graph=False).item()
            for name, array in each.items()
        }
        for level, each in series.items()
    }
    frames = {level: each.drop_vars(list(each)) for level, each in series.items()}
    return dask.delayed(_assembled)(at_nodes, arrays, dask.delayed(frames, traverse=False))


def _assembled(at_nodes: Any, arrays: dict[str, Any], frames: dict[str, xr.Dataset]) -> tuple[Any, ...]:
    series = {
        level: frames[level].assign({name: (("time", "place"), array) for name, array in each.items()})
        for level, each in arrays.items()
    }
    return at_nodes, series


def _series_rows(
    paired: xr.Dataset, calendars: dict[str, Calendar], models: list[str]
) -> Iterator[dict[str, Any]]:
    for index, (place, lake) in enumerate(zip(paired.place.values, paired.lake.values, strict=True)):
        own = {name: np.ascontiguousarray(array.values[:, [index]]) for name, array in paired.items()}
        values = [[own[key] for name in SCORED if (key := f"{role}_{name}") in own] for role in Cubes._fields]
        total = sum_errors(calendars[lake], np.ones(1), own["observed"], own["ice"], *values)
        yield from (
            {"lake": lake, "place": place, **row} for row in score_rows(total, calendars[lake], models)
        )


def _seasonal_means(blocks: list[np.ndarray], days: pd.DatetimeIndex) -> xr.Dataset:
    means = np.concatenate(blocks, axis=2)
    means = means.reshape(len(means), -1, len(SEASONS), means.shape[2])
    dims = "year", "season", "node"
    return xr.Dataset(
        {name: (dims, each) for name, each in zip(("observed", "model", "days"), means, strict=True)},
        {"year": days.year[0] + np.arange(means.shape[1]), "season": list(SEASONS)},
    )
