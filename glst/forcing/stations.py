"""Weather stations come and go, and each has its own climate. That must not pass for a change in the weather.

So a station that does not report is given its own normal, plus its neighbours' departures from theirs.
"""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.ndimage import uniform_filter1d

from glst.kernels.interpolation import Weights
from glst.mesh.sampling import interpolate_cells
from glst.mesh.weights import weights_between_stations
from glst.period import YEAR_DAYS, calendar_day
from glst.statistics.seasons import evaluate_cycles, fit_cycles, fit_node_cycles

_REGION_KM = 400  # about the reach of a warm or a cold season
_ROUNDS = 4
_SEASON_DAYS = 31
_LEAST_SEASON_VALUES = 12  # within that many calendar days, for a station to have a normal on the middle one


def completed(
    cells: np.ndarray, stations: xr.Dataset, days: pd.DatetimeIndex, base: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    """The stations' values (station, day, variable), with the same network of stations on every day.

    Parameters
    ----------
    cells : numpy.ndarray
        The values, NaN where a station does not report.
    stations : xarray.Dataset
        Their `lon` and `lat`.
    days : pandas.DatetimeIndex
    base : numpy.ndarray
        True on the days that set the normals. A station that is absent from them adds only its departures,
        so the climate at the lake stays the one that the model was trained in.
    limits : numpy.ndarray
        The lowest and the highest possible value of each variable.
    """
    weights = weights_between_stations(stations), weights_between_stations(stations, _REGION_KM)
    result = cells.copy()
    for column in np.flatnonzero(np.isnan(cells).any(axis=(0, 1))):
        whole = _completed(cells[:, :, column], days, base, *weights)
        result[:, :, column] = whole.clip(*limits[:, column])
    return result


def _completed(
    values: np.ndarray, days: pd.DatetimeIndex, base: np.ndarray, near: Weights, region: Weights
) -> np.ndarray:
    in_base = values[:, base]
    common = fit_cycles(pd.DataFrame(in_base).mean().to_numpy()[None], days[base])[0]
    # A station's own years may be warm or cold ones, so the region's departures are taken out of its normal.
    regional = np.zeros_like(in_base)
    for _ in range(_ROUNDS):
        cycles = fit_node_cycles(in_base - regional, days[base], common)
        regional = np.nan_to_num(interpolate_cells(region, in_base - evaluate_cycles(cycles, days[base])))
    has_normal = _seasons_seen(in_base, days[base])[:, calendar_day(days)]
    normal = np.where(has_normal, evaluate_cycles(cycles, days), np.float32(np.nan))
    departure = values - normal
    if (newcomer := np.isfinite(values) & ~has_normal).any():
        regional = np.nan_to_num(interpolate_cells(region, departure))
        own_normal = evaluate_cycles(fit_node_cycles(values - regional, days, common), days)
        departure = np.where(newcomer, values - own_normal, departure)
        moved = departure + interpolate_cells(near, normal)
        values = np.where(newcomer & np.isfinite(moved), moved, values)
    return np.where(np.isnan(values), normal + interpolate_cells(near, departure), values)


def _seasons_seen(values: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    """The times of year at which each station has values, as (station, calendar day)."""
    counts = np.stack([np.bincount(calendar_day(days), np.isfinite(each), YEAR_DAYS) for each in values])
    return _SEASON_DAYS * uniform_filter1d(counts, _SEASON_DAYS, mode="wrap") >= _LEAST_SEASON_VALUES
