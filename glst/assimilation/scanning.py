"""Turn each source into departures from the model, a year at a time, and hold them on the cluster."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed

from glst.assimilation import sensors
from glst.assimilation.analysis import REACH_DAYS, Evidence
from glst.assimilation.departures import Departures, departures_of
from glst.assimilation.error_model import ErrorModel
from glst.assimilation.operators import Operator, operators_of
from glst.assimilation.reading import group_means, read_chunk, screen_groups
from glst.assimilation.sensors import SensorErrors
from glst.cluster.worker_files import chunked, to_worker_file
from glst.cube.rows import ROW_DAYS, row_task
from glst.forcing.blocks import as_task
from glst.io.fingerprint import fingerprint
from glst.kernels.interpolation import weights_of
from glst.mesh.sampling import interpolate_cells, lake_nodes, observations_on_nodes
from glst.mesh.weights import open_water_cells
from glst.period import DAY, Period
from glst.screening.freezing import freezing_points
from glst.screening.listing import Rejected
from glst.sources.cf.cells import is_grid
from glst.sources.cf.quantities import SEES_LAND

_EARLIER_YEARS = 4  # whose departures, with a year's own, show a source's bias and noise
_MOST_OVERLAP_YEARS = 8  # of maps, which are slow to read


class SourceYear(NamedTuple):
    """What is known of one source in one row of the cube's chunks, by lake."""

    first_day: pd.Timestamp
    departures: dict[str, Departures]
    sensors: dict[str, SensorErrors]


class YearSummary(NamedTuple):
    """What the driver needs of a `SourceYear`. A fingerprint is empty where nothing was observed."""

    start: str  # the fingerprint of the days that the year before can see
    whole: str
    end: str
    rejected: Rejected
    statistics: list[dict[str, Any]]


@dataclass(frozen=True)
class ScanPlan:
    """The lazy work for one source. Years are numbered as the rows of the cube's chunks."""

    operators: Delayed
    years: dict[int, Delayed]  # of `SourceYear`
    summaries: dict[int, Delayed]


def overlap_days(source: xr.Dataset, target: xr.Dataset | None, training: Period | None) -> pd.DatetimeIndex:
    """The days on which a source is compared with the target. No day outside training is among them."""
    days = source.indexes["time"]
    if target is None or target is source or training is None:
        return days[:0]
    days = days[training.holds(days) & days.isin(target.indexes["time"])]
    if is_grid(source) or is_grid(target):
        return days[days.year.isin(days.year.unique()[-_MOST_OVERLAP_YEARS:])]
    return days


def plan_scan(
    source: xr.Dataset, cube: xr.Dataset, errors: Any, target: xr.Dataset | None, training: Period | None
) -> ScanPlan:
    """Plan the reading, screening and comparing of a source. `errors` gives each lake's `ErrorModel`."""
    mesh, cube_days = cube.drop_dims(["time", "basin"], errors="ignore"), cube.indexes["time"]
    lakes = lake_nodes(mesh)
    grid = source.coords.to_dataset().drop_vars("time")
    frame = to_worker_file(grid, "grid"), to_worker_file(mesh, "mesh")
    operators = dask.delayed(operators_of)(*frame, SEES_LAND in source.lst.attrs, errors)
    open_water = dask.delayed(open_water_cells)(*frame) if is_grid(source) else None
    freezing = to_worker_file(
        {lake: freezing_points(mesh)[own.start] for lake, own in lakes.items()}, "freezing"
    )
    nodes_of_lakes = to_worker_file(lakes, "lakes")
    field = chunked(source.lst.variable, source.lst.chunksizes).data
    days, overlap = source.indexes["time"], overlap_days(source, target, training)
    is_in_cube = Period.spanning(cube_days).holds(days)
    year_of_day = np.asarray((days - cube_days[0]).days // ROW_DAYS)

    def days_of(year: int) -> pd.DatetimeIndex:
        return pd.date_range(cube_days[0] + year * ROW_DAYS * DAY, periods=ROW_DAYS, unit="ns")

    @cache
    def read(year: int) -> Delayed:
        used = np.flatnonzero((year_of_day == year) & (is_in_cube | days.isin(overlap)))
        maps = field[used[0] : used[-1] + 1].rechunk(dict.fromkeys(range(1, field.ndim), -1))
        chunks = [dask.delayed(read_chunk)(each, operators, open_water) for each in maps.to_delayed().ravel()]
        positions = days_of(year).get_indexer(days[used[0] : used[-1] + 1])
        return dask.delayed(_screened)(chunks, positions, _packed(days_of(year)), operators, freezing)

    pairs = []
    for year in np.unique(year_of_day[days.isin(overlap)]).tolist():
        assert target is not None
        shared = overlap[overlap.isin(days_of(year))]
        at_nodes = as_task(
            observations_on_nodes(target.sel(time=shared), mesh, extend=False).data.rechunk(-1)
        )
        positions = days_of(year).get_indexer(shared)
        pairs.append(dask.delayed(_paired_means)(read(year), positions, at_nodes, operators, nodes_of_lakes))
    calibrations = dask.delayed(_calibrations)(pairs, _packed(overlap), operators)

    compared, years, summaries = {}, {}, {}
    for year in np.unique(year_of_day[is_in_cube]).tolist():
        terms = cube_days[year * ROW_DAYS], operators, errors, calibrations
        compared[year] = dask.delayed(_compared, nout=3)(
            read(year), row_task(cube.lst, year), nodes_of_lakes, *terms
        )
        history = [own[1] for each, own in compared.items() if each >= year - _EARLIER_YEARS]
        years[year] = dask.delayed(_with_sensors)(compared[year][0], history, source is target, *terms)
        summaries[year] = dask.delayed(_summary)(years[year], compared[year][2], operators, calibrations)
    return ScanPlan(operators, years, summaries)


def evidence_in(
    lake: str, years: list[SourceYear], operator: Operator, days: pd.DatetimeIndex
) -> Evidence | None:
    """One source's evidence on these consecutive days, or None if it has none."""
    groups, places = operator.grouping.shape
    departures = Departures(
        np.full((places, len(days)), np.nan, np.float16), *np.full((2, groups, len(days)), np.nan, np.float32)
    )
    sensor = SensorErrors(*np.ones((len(SensorErrors._fields), groups, len(days)), np.float32))
    for year in years:
        if lake not in year.departures:
            continue
        offset, length = (year.first_day - days[0]).days, year.departures[lake].of_groups.shape[1]
        span = slice(max(offset, 0), max(min(offset + length, len(days)), 0))
        own = year.departures[lake].during(slice(span.start - offset, span.stop - offset))
        for whole, part in zip(
            (*departures, *sensor), (*own, *year.sensors[lake].on(days[span])), strict=True
        ):
            whole[:, span] = part
    return Evidence(operator, departures, sensor) if np.isfinite(departures.of_groups).any() else None


def _packed(days: pd.DatetimeIndex) -> Delayed:
    return to_worker_file(days, "days")


type _Values = tuple[dict[str, np.ndarray], Rejected]  # (place, day) by lake, and what screening rejected


def _screened(
    chunks: list[_Values],
    positions: np.ndarray,
    days: pd.DatetimeIndex,
    operators: dict[str, Operator],
    freezing: dict[str, float],
) -> _Values:
    """Join a year's chunks, whose days are at these `positions` of it, and screen them."""
    values, rejected, first = {}, [], 0
    for read, of_cells in chunks if operators else []:
        rejected.append(of_cells._replace(days=positions[first + of_cells.days]))
        first += next(iter(read.values())).shape[1]
    for lake, operator in operators.items():
        own = np.full((operator.seen.shape[0], len(days)), np.nan, np.float32)
        own[:, positions] = np.hstack([read[lake] for read, _ in chunks])
        if np.isfinite(own).any():
            rejected.append(screen_groups(operator, own, days, freezing[lake]))
            values[lake] = own
    return values, Rejected.joined(rejected)


def _paired_means(
    read: _Values,
    positions: np.ndarray,
    target: np.ndarray,
    operators: dict[str, Operator],
    lakes: dict[str, slice],
) -> dict[str, np.ndarray]:
    """By lake, the means (source or target, group, day) over the places that both have."""
    paired = {}
    for lake, operator in operators.items():
        seen = interpolate_cells(weights_of(operator.seen)._replace(least_share=0.5), target[lakes[lake]])
        own = read[0][lake][:, positions] if lake in read[0] else np.nan * seen
        paired[lake] = np.array([group_means(operator, each) for each in (own + 0 * seen, seen + 0 * own)])
    return paired


def _calibrations(
    pairs: list[dict[str, np.ndarray]], days: pd.DatetimeIndex, operators: dict[str, Operator]
) -> dict[str, SensorErrors]:
    calibrations = {}
    for lake, operator in operators.items():
        none = np.empty((2, operator.grouping.shape[0], 0), np.float32)
        values, target = np.concatenate([none, *(each[lake] for each in pairs)], axis=2)
        calibrations[lake] = sensors.against_target(values, target, days, operator)
    return calibrations


def _compared(
    read: _Values,
    background: np.ndarray,
    lakes: dict[str, slice],
    first_day: pd.Timestamp,
    operators: dict[str, Operator],
    errors: dict[str, ErrorModel],
    calibrations: dict[str, SensorErrors],
) -> tuple[dict[str, Departures], dict[str, pd.DataFrame], Rejected]:
    """A year's departures; those of the groups as (day, group), for later years; and what is rejected."""
    days = pd.date_range(first_day, periods=len(background), unit="ns")
    departures, rejected = {}, [read[1]]
    for lake, values in read[0].items():
        terms = days, operators[lake], errors[lake], calibrations[lake]
        departures[lake], far = departures_of(values[:, : len(days)], background[:, lakes[lake]].T, *terms)
        rejected.append(far)
    of_groups = {lake: pd.DataFrame(each.of_groups.T, days) for lake, each in departures.items()}
    return departures, of_groups, Rejected.joined(rejected)


def _with_sensors(
    departures: dict[str, Departures],
    history: list[dict[str, pd.DataFrame]],
    is_target: bool,
    first_day: pd.Timestamp,
    operators: dict[str, Operator],
    errors: dict[str, ErrorModel],
    calibrations: dict[str, SensorErrors],
) -> SourceYear:
    found = {}
    for lake in departures:
        # The departures are already on the target's scale.
        _, gain, _, daily, lasting = calibrations[lake]
        found[lake] = SensorErrors.unknown(len(gain))._replace(
            daily_variance=daily / gain**2, lasting_variance=lasting / gain**2
        )
        if np.isnan(lasting).any():
            past = pd.concat([each[lake] for each in history if lake in each])
            days = pd.DatetimeIndex(past.index)
            own = sensors.from_departures(past.to_numpy().T, days, operators[lake], errors[lake], is_target)
            found[lake] = SensorErrors(*np.where(np.isnan(lasting), own, found[lake]))
    return SourceYear(first_day, departures, found)


def _summary(
    year: SourceYear,
    rejected: Rejected,
    operators: dict[str, Operator],
    calibrations: dict[str, SensorErrors],
) -> YearSummary:
    spans = slice(REACH_DAYS), slice(None), slice(ROW_DAYS - REACH_DAYS, None)
    start, whole, end = (_fingerprint_during(span, year, operators) for span in spans)
    statistics = []
    for lake, departures in year.departures.items():
        days = pd.date_range(year.first_day, periods=departures.of_groups.shape[1])
        is_known = np.isfinite(departures.of_groups)
        sensor, calibration = year.sensors[lake].on(days), calibrations[lake].on(days)
        statistics.append(
            {
                "lake": lake,
                "count": int(is_known.sum()),
                "bias": float((sensor.bias + calibration.bias)[is_known].sum()),
                "variance": float((sensor.daily_variance + sensor.lasting_variance)[is_known].sum()),
                "from_target": int(np.isfinite(calibration.lasting_variance)[is_known].sum()),
            }
        )
    return YearSummary(start, whole, end, rejected, statistics)


def _fingerprint_during(span: slice, year: SourceYear, operators: dict[str, Operator]) -> str:
    """Only what was observed counts, so that a new station changes nothing in the years that it lacks."""
    parts = []
    for lake, whole_year in year.departures.items():
        departures, operator = whole_year.during(span), operators[lake]
        groups = np.isfinite(departures.of_groups).any(axis=1)
        if groups.any():
            places = groups[operator.group_of_place]
            values = np.nan_to_num(departures.of_places[places].astype(np.float32), nan=np.inf)
            sensor = [each[groups] for each in year.sensors[lake]]
            parts.append(
                fingerprint(lake, values, operator.patterns[groups], operator.sharing[groups], sensor)
            )
    return fingerprint(parts) if parts else ""
