"""A lake's freezing point. Below 0 C, a sensor reads either saline water or the top of the ice."""

import numpy as np
import xarray as xr

from glst.errors import GlstError

FRESH = 0.0
_COLDEST, _WARMEST = -30.0, 0.0  # degC; the freezing points that may be stated
_SENSOR_ERROR = 0.35  # degC; this far below 0, water may still be fresh
_LEAST_VALUES = 5
_STEADY = 0.5  # degC in a day
_LEAST_STEADY_SHARE = 0.6
_LEAST_PLATEAU_SHARE = 0.25
_COLDEST_WITHOUT_PLATEAU = -3.5  # degC
_SUMMER_DAYS = 120  # with no cold water, which part one winter from the next


def check_freezing_point(stated: object) -> float | None:
    if stated is None:
        return None
    if (
        isinstance(stated, bool)
        or not isinstance(stated, int | float | np.number)
        or not _COLDEST <= stated <= _WARMEST
    ):
        raise GlstError(
            f"`freezing_point` must be a number from {_COLDEST:g} to {_WARMEST:g}, in degC, not {stated!r}."
        )
    return float(stated)


def freezing_points(cube: xr.Dataset) -> np.ndarray:
    """The freezing point at each of a cube's nodes, in degC. A cube that states none is of fresh water."""
    return (
        cube.freezing_point.values
        if "freezing_point" in cube.variables
        else np.full(cube.sizes["node"], FRESH)
    )


def infer_freezing_point(observed: np.ndarray) -> float:
    """The freezing point that observations show, in degC: 0 unless they are of liquid water below that.

    Water changes little from one day to the next, passes through every temperature on its way down, and
    does so in most winters. The top of the ice follows the air, by degrees a day, and has no floor.

    Parameters
    ----------
    observed : numpy.ndarray
        Temperatures (place, day) in degC on consecutive days, NaN where there are none.

    Returns
    -------
    float
    """
    observed = observed[(observed < -_SENSOR_ERROR).any(axis=1)]
    water = _liquid_below_zero(observed)
    if len(water) < max(_LEAST_VALUES, _LEAST_STEADY_SHARE * np.count_nonzero(observed < -_SENSOR_ERROR)):
        return FRESH
    noise = _noise(observed)
    floor = float(np.quantile(water, 0.005))
    if noise > 0.1:
        floor += 2.6 * noise  # how far that quantile of the noise lies below its mean
    has_plateau = np.mean(np.abs(water - floor) <= max(0.15, 2 * noise)) >= _LEAST_PLATEAU_SHARE
    # A saline lake may never get as far as freezing. But composites of an ice surface look the same.
    is_daily_and_mild = np.isfinite(noise) and floor >= _COLDEST_WITHOUT_PLATEAU
    if (
        floor < -_SENSOR_ERROR
        and (has_plateau or is_daily_and_mild)
        and _in_most_winters(observed, floor / 2)
    ):
        return round(floor, 1)
    return FRESH


def _liquid_below_zero(observed: np.ndarray) -> np.ndarray:
    """The values below 0 C that are near the one before or after, as far down as they go without a break."""
    steady = [np.empty(0)]
    for series in observed:
        days = np.flatnonzero(np.isfinite(series))
        values = series[days]
        small_step = np.abs(np.diff(values)) <= _STEADY * np.sqrt(np.minimum(np.diff(days), 4))
        is_steady = np.append(small_step, False) | np.append(False, small_step)
        steady.append(values[is_steady & (values < -_SENSOR_ERROR)])
    falling = np.sort(np.concatenate(steady))[::-1]
    return falling[np.logical_and.accumulate(-np.diff(falling, prepend=-_SENSOR_ERROR) < _STEADY)]


def _noise(observed: np.ndarray) -> float:
    """The standard deviation of the sensor's error in cold water. NaN unless it is read daily."""
    bends = np.abs(np.diff(observed, 2, axis=1))[observed[:, 1:-1] < _SENSOR_ERROR]
    bends = bends[np.isfinite(bends)]
    return 1.48 * float(np.median(bends)) / 6**0.5 if len(bends) >= _LEAST_VALUES else np.nan


def _in_most_winters(observed: np.ndarray, temperature: float) -> bool:
    """Whether over half of the winters that reach 0 C get as cold as this."""
    coldest = np.fmin.reduce(observed, axis=0)
    cold_days = np.flatnonzero(coldest < _SENSOR_ERROR)
    winters = np.split(coldest[cold_days], np.flatnonzero(np.diff(cold_days) > _SUMMER_DAYS) + 1)
    return bool(np.mean([winter.min() <= temperature for winter in winters]) > 0.5)
