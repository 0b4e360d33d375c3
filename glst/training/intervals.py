"""90% intervals that follow place and season, from the errors on years that a fit did not see."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from distributed import Future

from glst.mesh.sampling import interpolate_cells
from glst.mesh.weights import nearest_among, neighbour_weights
from glst.period import calendar_day
from glst.sources.cf.cells import on_sphere
from glst.statistics.seasons import evaluate_cycles, seasonal_basis, whole_year
from glst.training.data import LakeData, Sample
from glst.training.held_out import HeldOutErrors

COVERAGE = 0.9
FOLDS = 6
_KNOTS = 16
_PRIOR_DAYS = 60  # the weight of the lake's seasonal pattern in a node's
_LEAST_ERROR = 0.03
_MOST_NODES = 512
_MOST_SAMPLE_BYTES = 300e6  # of all lakes
_SEASON_LOSS = 0.3  # a fold may lack this share of the season; the final fit has all of it
LEAST_HELD_OUT_DAYS = 30
_REACH_KM = 10  # farther from observations than this, errors are unknown
_LEAST_REACHED_AREA = 0.8


def year_folds(lakes: list[LakeData], most: int = FOLDS) -> list[list[list[int]]]:
    """For each lake and fold, the years that it holds out. Lakes share folds, since they share weather."""
    spare = [lake.spare_years(_SEASON_LOSS) for lake in lakes]
    years = sorted(set().union(*spare))
    folds = [years[first::most] for first in range(min(most, len(years)))]
    return [
        [lake.spared([year for year in fold if year in own], _SEASON_LOSS) for fold in folds]
        for lake, own in zip(lakes, spare, strict=True)
    ]


def can_calibrate(lake: LakeData, folds: list[list[int]]) -> bool:
    years = [year for fold in folds for year in fold]
    return (
        len(years) > 1
        and int(np.count_nonzero(lake.count_per_day[lake.days_of(years)])) >= LEAST_HELD_OUT_DAYS
    )


def held_out_mse(parameters: xr.Dataset) -> float:
    """A fit's mean squared error on the years that it held out. It is infinite if there were none."""
    _, area, _, _, squared = parameters.get("held_out_sums", [0, 1, 0, 0, np.inf])
    return float(squared / area)


def margins(parameters: xr.Dataset, coefficients: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    """The interval's half-widths (..., day). They are NaN in a season for which no errors were held out."""
    year = np.where(parameters.margin_days.values, whole_year(coefficients), np.float32(np.nan))
    return year.take(calendar_day(days), axis=-1)


def calibration_nodes(lake: LakeData, lakes: int) -> np.ndarray:
    """Choose well-observed nodes, spread over the lake as the mesh's nodes are."""
    usable = np.flatnonzero(lake.well_observed)
    affordable = int(_MOST_SAMPLE_BYTES / max(lakes, 3) / (4 * len(lake.days) * (len(lake.variables) + 1)))
    count = max(1, min(len(usable), _MOST_NODES, affordable))
    return usable[((np.arange(count) + 0.5) * len(usable) / count).astype(int)]


def calibrate(
    lake: LakeData, sample: Sample | Future, folds: list[list[int]], held_out: list[Future] | Future
) -> Future:
    """Half-widths for every node and for the lake's mean, and the errors behind them.

    `held_out` has, for each fold, the sample's predictions (node, day) on the days of that fold's years.
    """
    held = [lake.days_of(years) for years in folds]
    never_held = set(lake.years).difference(*folds)
    return lake.submit(
        _calibrate,
        lake.nodes,
        lake.days,
        lake.years,
        lake.well_observed,
        lake.known_days(never_held),
        sample,
        held,
        held_out,
    )


class YearErrors(NamedTuple):
    days: pd.DatetimeIndex
    error: np.ndarray  # (node, day)


def _calibrate(
    nodes: xr.Dataset,
    days: pd.DatetimeIndex,
    year_of_day: np.ndarray,
    observed: np.ndarray,
    season: np.ndarray,
    sample: Sample,
    held: list[np.ndarray],
    predicted: list[np.ndarray],
) -> xr.Dataset:
    area = nodes.area.values[sample.nodes]
    years = []
    for mine, values in zip(held, predicted, strict=True):
        error, own = np.maximum(values, 0) - sample.observed[:, mine], year_of_day[mine]
        years += [YearErrors(days[mine][own == year], error[:, own == year]) for year in np.unique(own)]
    widths = interpolate_cells(neighbour_weights(nodes, sample.nodes), half_widths(years, area))
    points = on_sphere(nodes.lon.values, nodes.lat.values)
    reached = np.linalg.norm(points - points[nearest_among(nodes, observed)], axis=1) <= _REACH_KM
    widths[~reached] = np.nan
    whole_lake = np.average(reached, weights=nodes.area) >= _LEAST_REACHED_AREA
    # Errors at nodes partly cancel, so the lake's mean is calibrated on its own errors.
    lake_years = [year._replace(error=_area_mean(year.error, area)[None]) for year in years]
    error = np.concatenate([year.error for year in years], axis=1).astype(float)
    known = np.isfinite(error)
    sums = [
        known.sum(),
        *(np.nansum(area @ np.nan_to_num(each)) for each in (known, error, abs(error), error**2)),
    ]
    held_days = np.concatenate([np.flatnonzero(mine) for mine in held])
    kept = HeldOutErrors.between(
        sample.nodes, days[held_days], np.hstack(predicted), sample.observed[:, held_days]
    )
    return kept.as_parameters().assign(
        {
            "margin": (("node", "margin_knot"), widths),
            "margin_days": ("calendar_day", season),
            "lake_margin": (
                "margin_knot",
                half_widths(lake_years, np.ones(1))[0] * (1 if whole_lake else np.nan),
            ),
            "held_out_sums": ("error_sum", sums),  # count, area, error, its size and its square
        }
    )


def _area_mean(error: np.ndarray, area: np.ndarray) -> np.ndarray:
    """The mean by area, on well-observed days only. A mean of a few nodes would carry their local errors."""
    seen = area @ np.isfinite(error)
    return area @ np.nan_to_num(error) / np.where(seen > seen.max() / 2, seen, np.nan)


def half_widths(years: list[YearErrors], area: np.ndarray) -> np.ndarray:
    """Spline coefficients (node, knot): the typical error there and then, times the factor that covers 90%.

    The factor comes from each year's errors over the typical errors of the other years.
    """
    yearly_sums = np.array([error_sums(*year) for year in years])
    total = yearly_sums.sum(axis=0)
    ratios = np.concatenate(
        [
            abs(year.error) / evaluate_cycles(typical_error(total - own, area), year.days)
            for year, own in zip(years, yearly_sums, strict=True)
        ],
        axis=1,
    )
    node, day = np.nonzero(np.isfinite(ratios))
    factor = np.quantile(ratios[node, day], COVERAGE, weights=area[node], method="inverted_cdf")
    return (factor * typical_error(total, area)).astype(np.float32)


def error_sums(days: pd.DatetimeIndex, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sizes and the count of the errors (node, day), summed by (node, seasonal knot)."""
    basis = seasonal_basis(_KNOTS)[calendar_day(days)]
    return np.nan_to_num(abs(error)) @ basis, np.isfinite(error) @ basis


def typical_error(totals: np.ndarray, area: np.ndarray) -> np.ndarray:
    """Mean absolute error (node, knot), drawn towards the lake's seasonal pattern at the node's level."""
    (sums, counts), share = totals, area / area.sum()
    overall = max(_LEAST_ERROR, (share @ sums).sum() / max((share @ counts).sum(), 1e-9))
    season = (share @ sums + overall) / (share @ counts + 1)
    level = (sums.sum(axis=1) + overall) / (counts @ season + overall)
    return np.maximum((sums + _PRIOR_DAYS * np.outer(level, season)) / (counts + _PRIOR_DAYS), _LEAST_ERROR)
