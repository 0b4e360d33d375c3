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

from glst.kernels.compiling import kernel

CRANK_NICOLSON, EULER, RK2, RK4 = range(4)
DENSEST = 4.0
_COURANT = 0.9
_MOST_SUBSTEPS = 100
_DAY_ANGLE = 2 * np.pi / 365

# A tile is one flat array with a row of _WIDTH columns at each of these offsets. With constant offsets and a
# constant width, LLVM vectorises a day with no overlap checks and no scalar remainder.
_WIDTH = 32
(
    _A1,
    _A2,
    _A3,
    _INVERSE_A4,
    _COSINE,
    _SINE,
    _INVERSE_A7,
    _INVERSE_A8,
    _AIR,
    _NEXT_AIR,
    _WATER,
    _DEEP,
    _TILE,
) = range(0, 13 * _WIDTH, _WIDTH)

_FAST: dict[str, Any] = {"fastmath": {"contract", "nsz"}, "error_model": "numpy"}
_NO_REFCOUNT: dict[str, Any] = {"_nrt": False, **_FAST}  # reference counts cost more than a day's step
_INLINE: dict[str, Any] = {"forceinline": True, **_NO_REFCOUNT}


@njit(**_INLINE)
def _at_most(x: float, limit: float) -> float:
    """Like `min`, but it is a single instruction and keeps a NaN in `x`."""
    return limit if x > limit else x


@njit(**_INLINE)
def _at_least(x: float, limit: float) -> float:
    return limit if x < limit else x


@njit(**_INLINE)
def _exp(x: float) -> float:
    """exp(x / 64) by its series, to the 64th power. It vectorises, and is within 1e-12 for |x| < 20."""
    r = _at_least(_at_most(x, 64.0), -64.0) * (1 / 64)
    r2 = r * r
    r4 = r2 * r2
    low = (1 + r) + r2 * (1 / 2 + r * (1 / 6))
    middle = (1 / 24 + r * (1 / 120)) + r2 * (1 / 720 + r * (1 / 5040))
    high = (1 / 40320 + r * (1 / 362880)) + r2 * (1 / 3628800 + r * (1 / 39916800))
    y = low + r4 * (middle + r4 * high)
    y = (y * y) * (y * y)
    y = (y * y) * (y * y)
    return (y * y) * (y * y)


@njit(**_INLINE)
def _delta(tile: np.ndarray, k: int, water: float, winter_terms: bool) -> float:
    # Both sides of each choice are computed, so that it is a blend of lanes and not a branch.
    excess = water - tile[_DEEP + k]
    above = -excess * tile[_INVERSE_A4 + k]
    if not winter_terms:
        return _exp(_at_most(above, 0.0))
    inverse_a7 = tile[_INVERSE_A7 + k]
    frozen = _exp(-water * tile[_INVERSE_A8 + k])
    return _exp(_at_most(above, excess * inverse_a7)) + (frozen if excess * inverse_a7 < 0 else 0.0)


@njit(**_INLINE)
def _gain(tile: np.ndarray, k: int, share: float, season: tuple[float, float]) -> float:
    """a1 + a2 Ta + the seasonal term, with the air as it is a `share` of the way through the day."""
    air = tile[_AIR + k] + share * (tile[_NEXT_AIR + k] - tile[_AIR + k])
    return tile[_A1 + k] + tile[_A2 + k] * air + tile[_COSINE + k] * season[0] + tile[_SINE + k] * season[1]


@njit(**_INLINE)
def _later(season: tuple[float, float], days: float) -> tuple[float, float]:
    """The season's cosine and sine up to a day later. For so small an angle, three terms are exact."""
    x = days * _DAY_ANGLE
    cosine, sine = 1 - x**2 * (1 / 2 - x**2 * (1 / 24)), x - x**3 * (1 / 6 - x**2 * (1 / 120))
    return season[0] * cosine - season[1] * sine, season[1] * cosine + season[0] * sine


@njit(**_INLINE)
def _end_day(tile: np.ndarray, k: int, water: float) -> None:
    tile[_WATER + k] = water
    tile[_DEEP + k] = _at_least(_at_most(tile[_DEEP + k], water), DENSEST)
    tile[_AIR + k] = tile[_NEXT_AIR + k]


@njit(**_INLINE)
def _crank_nicolson_day(tile: np.ndarray, season: tuple[float, float], ice: float, winter: bool) -> None:
    end = _later(season, 1.0)
    mean_season = (season[0] + end[0]) / 2, (season[1] + end[1]) / 2
    for k in range(_WIDTH):
        water, half_loss, gain = tile[_WATER + k], 0.5 * tile[_A3 + k], _gain(tile, k, 0.5, mean_season)
        delta = _delta(tile, k, water, winter)
        _end_day(tile, k, _at_least(((delta - half_loss) * water + gain) / (delta + half_loss), ice))


@njit(**_NO_REFCOUNT)
def _explicit_day(
    tile: np.ndarray, k: int, season: tuple[float, float], scheme: int, ice: float, winter: bool
) -> float:
    def slope(air_at: float, water_at: float, season_at: float) -> float:
        gain = _gain(tile, k, air_at, _later(season, season_at))
        return (gain - tile[_A3 + k] * water_at) / _delta(tile, k, water_at, winter)

    water = tile[_WATER + k]
    flux = _gain(tile, k, 0.0, season) - tile[_A3 + k] * water
    stiffness = (tile[_A3 + k] - flux * tile[_INVERSE_A4 + k]) / max(_delta(tile, k, water, winter), 0.01)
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
        water = _at_least(water + h * k1, ice)
    return water


@njit(**_INLINE)
def _copy(source: np.ndarray, target: np.ndarray, count: int) -> None:
    if count == _WIDTH:  # a known length becomes a few whole-vector moves
        for k in range(_WIDTH):
            target[k] = source[k]
    else:
        for k in range(count):
            target[k] = source[k]


@njit(**_NO_REFCOUNT)
def _run_tile(
    tile: np.ndarray,
    first: int,
    air: np.ndarray,
    seasons: np.ndarray,
    water: np.ndarray,
    scheme: int,
    ice: float,
) -> None:
    count, winter = min(_WIDTH, air.shape[1] - first), tile[_INVERSE_A7:_INVERSE_A8].any()
    _copy(air[0, first:], tile[_AIR:], count)
    _copy(water[0, first:], tile[_WATER:], count)
    for day in range(len(air) - 1):
        _copy(air[day + 1, first:], tile[_NEXT_AIR:], count)
        season = seasons[0, day], seasons[1, day]
        if scheme != CRANK_NICOLSON:
            for k in range(count):
                _end_day(tile, k, _explicit_day(tile, k, season, scheme, ice, winter))
        elif winter:  # a constant in each call, so that each loop is free of branches
            _crank_nicolson_day(tile, season, ice, True)
        else:
            _crank_nicolson_day(tile, season, ice, False)
        _copy(tile[_WATER:], water[day + 1, first:], count)


@njit(**_FAST)
def _new_tile(a: np.ndarray, deep: float) -> np.ndarray:
    """For up to _WIDTH sets of parameters. It starts on a cache line; unused columns stay at zero."""
    buffer = np.zeros(_TILE + 8)
    tile = buffer[(-np.int64(buffer.ctypes.data) % 64) // 8 :]
    for k in range(len(a)):
        a1, a2, a3, a4, a5, a6, a7, a8 = a[k]
        tile[_A1 + k], tile[_A2 + k], tile[_A3 + k], tile[_INVERSE_A4 + k] = a1, a2, a3, 1 / a4
        tile[_COSINE + k], tile[_SINE + k] = a5 * np.cos(2 * np.pi * a6), a5 * np.sin(2 * np.pi * a6)
        tile[_DEEP + k] = deep
        if a7:
            tile[_INVERSE_A7 + k], tile[_INVERSE_A8 + k] = 1 / a7, 1 / a8
    return tile


@kernel(**_FAST)
def integrate(
    a: np.ndarray,
    air: np.ndarray,
    seasons: np.ndarray,
    water: np.ndarray,
    deep: float,
    scheme: int,
    ice: float,
) -> None:
    """Fill `water` (day, column) from its first row, for parameters `a` (column, 8) and `air` (day, column).

    `seasons` (2, day) is the cosine and sine of 2 pi tau. `deep` is Th at the start. a7 = 0 selects
    delta = 1 below Th.
    """
    for first in range(0, len(a), _WIDTH):
        _run_tile(_new_tile(a[first : first + _WIDTH], deep), first, air, seasons, water, scheme, ice)


@kernel(**_NO_REFCOUNT)
def misfits(
    water: np.ndarray, rows: np.ndarray, observed: np.ndarray, coldest: float, out: np.ndarray
) -> None:
    """Fill `out` with `water[rows]`, limited to `coldest`, minus `observed`. Missing observations give 0."""
    for row in range(len(rows)):
        simulated, seen, misfit = water[rows[row]], observed[row], out[row]
        for k in range(len(seen)):
            difference = _at_least(simulated[k], coldest) - seen[k]
            misfit[k] = difference if seen[k] == seen[k] else 0.0


@kernel(**_NO_REFCOUNT)
def add_products(series: np.ndarray, sums: np.ndarray) -> None:
    """Add the product of each pair of terms to the lower triangle of `sums` (term, term, column).

    First the last term of `series` (term, row, column) is subtracted from the others, in place.
    """
    terms, rows, columns = series.shape
    for row in range(rows):
        for i in range(terms):
            left, last = series[i, row], series[terms - 1, row]
            if i < terms - 1:
                for k in range(columns):
                    left[k] -= last[k]
            for j in range(i + 1):
                total, right = sums[i, j], series[j, row]
                for k in range(columns):
                    total[k] += left[k] * right[k]
