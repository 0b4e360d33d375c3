"""Air2water (Piccolroaz, Toffolon and Majone 2013; Toffolon et al. 2014), for many columns at once.

    dT/dt = (a1 + a2 Ta - a3 T + a5 cos(2 pi (tau - a6))) / delta(T)

    delta = exp(-(T - Th) / a4)                      where T >= Th
          = 1, or exp((T - Th) / a7) + exp(-T / a8)  below it, in the 8-parameter version

A column is a node, or one of many trial parameter sets. Columns are the inner loop, so they fill the vector
lanes; a single series would wait on each day's exponential and division.
"""

from typing import Any

import numpy as np
from numba import njit

CRANK_NICOLSON, EULER, RK2, RK4 = range(4)
DENSEST = 4.0
_COURANT = 0.9
_MOST_SUBSTEPS = 100
_DAY_ANGLE = 2 * np.pi / 365
_FAST: dict[str, Any] = {"fastmath": {"contract", "nsz"}, "error_model": "numpy"}
_UNCOUNTED: dict[str, Any] = {"_nrt": False, **_FAST}


@njit(forceinline=True, **_FAST)
def _exp(x: float) -> float:
    """exp(x / 64) by its series, to the 64th power. It vectorises, and is within 1e-12 for |x| < 20."""
    r = max(-64.0, min(x, 64.0)) * (1 / 64)
    r2 = r * r
    r4 = r2 * r2
    low = (1 + r) + r2 * (1 / 2 + r * (1 / 6))
    middle = (1 / 24 + r * (1 / 120)) + r2 * (1 / 720 + r * (1 / 5040))
    high = (1 / 40320 + r * (1 / 362880)) + r2 * (1 / 3628800 + r * (1 / 39916800))
    y = low + r4 * (middle + r4 * high)
    y = (y * y) * (y * y)
    y = (y * y) * (y * y)
    return (y * y) * (y * y)


@njit(forceinline=True, **_FAST)
def _delta(p: np.ndarray, k: int, water: float, deep: float, winter_terms: bool) -> float:
    # Both sides of each choice are computed, so that it is a blend of lanes and not a branch.
    above = (deep - water) * p[3, k]
    if not winter_terms:
        return _exp(min(above, 0.0))
    below, frozen = (water - deep) * p[6, k], _exp(-water * p[7, k])
    return _exp(min(above, below)) + frozen * (water < deep)


@njit(forceinline=True, **_FAST)
def _gain(p: np.ndarray, k: int, air: float, season: tuple[float, float]) -> float:
    return p[0, k] + p[1, k] * air + p[4, k] * season[0] + p[5, k] * season[1]


@njit(forceinline=True, **_FAST)
def _season(angle: float) -> tuple[float, float]:
    return np.cos(angle), np.sin(angle)


@njit(**_UNCOUNTED)
def _crank_nicolson_day(
    p: np.ndarray, air: np.ndarray, water: np.ndarray, deep: np.ndarray, day: int, season: tuple, winter: bool
) -> None:
    """Short, simple loops, without reference counting: otherwise LLVM leaves them scalar."""
    today, tomorrow, air_today, air_tomorrow = water[day], water[day + 1], air[day], air[day + 1]
    if winter:
        for k in range(len(deep)):
            tomorrow[k] = _delta(p, k, today[k], deep[k], True)
    else:
        for k in range(len(deep)):
            tomorrow[k] = _delta(p, k, today[k], deep[k], False)
    for k in range(len(deep)):
        half_loss, gain = 0.5 * p[2, k], _gain(p, k, 0.5 * (air_today[k] + air_tomorrow[k]), season)
        tomorrow[k] = ((tomorrow[k] - half_loss) * today[k] + gain) / (tomorrow[k] + half_loss)


@njit(**_UNCOUNTED)
def _end_day(today: np.ndarray, deep: np.ndarray, ice: float) -> None:
    for k in range(len(deep)):
        water = ice if today[k] < ice else today[k]
        lowest = water if water < deep[k] else deep[k]
        today[k], deep[k] = water, lowest if lowest > DENSEST else DENSEST


@njit(**_FAST)
def _explicit_day(
    p: np.ndarray,
    k: int,
    air: tuple,
    water: float,
    deep: float,
    angle: float,
    scheme: int,
    ice: float,
    winter: bool,
) -> float:
    def slope(air_at: float, water_at: float, season_at: float) -> float:
        gain = _gain(p, k, air[0] + air_at * (air[1] - air[0]), _season(angle + season_at * _DAY_ANGLE))
        return (gain - p[2, k] * water_at) / _delta(p, k, water_at, deep, winter)

    flux = _gain(p, k, air[0], _season(angle)) - p[2, k] * water
    stiffness = (p[2, k] - flux * p[3, k]) / max(_delta(p, k, water, deep, winter), 0.01)
    limit = _COURANT * (2.785 if scheme == RK4 else 2.0)
    steps = int(min(_MOST_SUBSTEPS, np.ceil(stiffness / limit))) if stiffness > limit else 1
    h = 1 / steps
    for step in range(steps):
        start, middle, end = step * h, (step + 0.5) * h, (step + 1) * h
        k1 = slope(middle if scheme == EULER else start, water, start)
        if scheme == RK2:
            k1 = (k1 + slope(end, water + h * k1, end)) / 2
        elif scheme == RK4:
            k2 = slope(middle, water + h * k1 / 2, middle)
            k3 = slope(middle, water + h * k2 / 2, middle)
            k1 = (k1 + 2 * k2 + 2 * k3 + slope(end, water + h * k3, end)) / 6
        water = max(water + h * k1, ice)
    return water


@njit(nogil=True, cache=True, **_FAST)
def integrate(
    a: np.ndarray, air: np.ndarray, tau: np.ndarray, water: np.ndarray, deep: float, scheme: int, ice: float
) -> None:
    """Fill `water` (day, column) from its first row, for parameters `a` (8, column) and `air` (day, column).

    `tau` is each day's share of its year. `deep` is Th at the start. a7 = 0 selects delta = 1 below Th.
    """
    p = a.copy()
    p[3], p[6], p[7] = 1 / a[3], 1 / a[6], 1 / a[7]
    p[4], p[5] = a[4] * np.cos(2 * np.pi * a[5]), a[4] * np.sin(2 * np.pi * a[5])
    winter, deeps = a[6].any(), np.full(a.shape[1], deep)
    for day in range(len(air) - 1):
        angle = 2 * np.pi * tau[day]
        if scheme == CRANK_NICOLSON:
            # The mean of the seasonal term at the day's two ends.
            cosine, sine = _season(angle + _DAY_ANGLE / 2)
            season = cosine * np.cos(_DAY_ANGLE / 2), sine * np.cos(_DAY_ANGLE / 2)
            _crank_nicolson_day(p, air, water, deeps, day, season, winter)
        else:
            for k in range(len(deeps)):
                ends = air[day, k], air[day + 1, k]
                water[day + 1, k] = _explicit_day(
                    p, k, ends, water[day, k], deeps[k], angle, scheme, ice, winter
                )
        _end_day(water[day + 1], deeps, ice)


@njit(nogil=True, cache=True, **_FAST)
def products(series: np.ndarray) -> np.ndarray:
    """For `series` (term, row, column), each pair's product summed over rows, as (column, term, term)."""
    terms, rows, columns = series.shape
    sums = np.zeros((terms, terms, columns))
    for row in range(rows):
        for i in range(terms):
            for j in range(i + 1):
                total, left, right = sums[i, j], series[i, row], series[j, row]
                for k in range(columns):
                    total[k] += left[k] * right[k]
    for i in range(terms):
        for j in range(i):
            sums[j, i] = sums[i, j]
    return sums.transpose(2, 0, 1)
