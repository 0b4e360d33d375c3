"""A lake's freezing point. Below 0 C, a sensor reads either saline water or the top of the ice."""

import numpy as np
import xarray as xr

from glst.errors import GlstError

FRESH = 0.0
_COLDEST, _WARMEST = -30.0, 0.0  # degC; the freezing points that may be stated
_SENSOR_ERROR = 0.25  # degC; this far below 0, water may still be fresh
_LEAST_VALUES = 5
_LEAST_STEADY_SHARE = 0.6
_STEADY = 0.5  # degC in a day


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
    """At each of a cube's nodes, in degC. A cube that states none is of fresh water."""
    return (
        cube.freezing_point.values
        if "freezing_point" in cube.variables
        else np.full(cube.sizes["node"], FRESH)
    )


def infer_freezing_point(observed: np.ndarray) -> float:
    """The freezing point that observations show, in degC: 0 unless they are of liquid water below that.

    Water changes little from one observation to the next, and passes through every temperature on its way
    down. The top of the ice follows the air, by degrees a day, and a missing code stands apart.

    Parameters
    ----------
    observed : numpy.ndarray
        Temperatures (place, day) in degC, NaN where there are none.
    """
    cold_count, steady = 0, [np.empty(0)]
    for series in observed[(observed < -_SENSOR_ERROR).any(axis=1)]:
        days = np.flatnonzero(np.isfinite(series))
        values = series[days]
        small_step = np.abs(np.diff(values)) <= _STEADY * np.sqrt(np.diff(days))
        cold = values < -_SENSOR_ERROR
        cold_count += cold.sum()
        steady.append(values[cold & (np.append(small_step, False) | np.append(False, small_step))])
    falling = np.sort(np.concatenate(steady))[::-1]
    unbroken = np.logical_and.accumulate(-np.diff(falling, prepend=-_SENSOR_ERROR) < _STEADY)
    water = falling[unbroken]
    if len(water) < max(_LEAST_VALUES, _LEAST_STEADY_SHARE * cold_count):
        return FRESH
    return round(float(np.quantile(water, 0.005)), 1)
