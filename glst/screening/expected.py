"""What a series of water temperature is expected to read, from a fit that faulty values hardly move."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from glst.period import YEAR_DAYS, calendar_day
from glst.statistics.seasons import evaluate_cycles, projection, roughness, seasonal_basis, whole_year

_CYCLE_KNOTS = 16
_RESPONSE_KNOTS = 6
_SPREAD_KNOTS = 12
_AIR_MEMORY_DAYS = (7, 45)  # of shallow and of deep water
_MOST_FITTED_VALUES = 1500
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_ROUNDS = 5
_HUBER = 1.345  # in standard deviations: the usual constant, which costs 5% of efficiency on normal errors
_PRIOR_VALUES = 5  # the weight of the whole year's spread in a season's
_LEAST_SPREAD = 0.1  # degC


class Expected(NamedTuple):
    """The temperatures that are expected, and their spread. Each array is (place, day), in degC."""

    value: np.ndarray
    spread: np.ndarray  # the standard deviation of the observations about `value`
    step: np.ndarray  # the standard deviation of their change from one day to the next


def expected_water(observed: np.ndarray, days: pd.DatetimeIndex, air: np.ndarray | None = None) -> Expected:
    """Fit each place's seasonal cycle, and its response to warm and cold spells if `air` is given.

    Parameters
    ----------
    observed : numpy.ndarray
        Water temperature (place, day) in degC, NaN where there is none.
    days : pandas.DatetimeIndex
        Consecutive days.
    air : numpy.ndarray, optional
        The air temperature over the lake on each of the days, without gaps.

    Returns
    -------
    Expected
    """
    design, penalty = _design(days, air)
    is_known = np.isfinite(observed)
    # Neighbouring days say nearly the same, so a long series is thinned: by halves, to fit many at once.
    halvings = np.ceil(np.log2(np.maximum(is_known.sum(axis=1) / _MOST_FITTED_VALUES, 1)))
    evenly_spread = np.arange(len(days)) * _GOLDEN_RATIO % 1  # no regular sampling keeps in step with this
    coefficients = np.empty((len(observed), design.shape[1]), np.float32)
    spread, step = np.empty((2, len(observed), YEAR_DAYS), np.float32)
    for count in np.unique(halvings):
        places = np.flatnonzero(halvings == count)
        fitted = np.flatnonzero(is_known[places].any(axis=0) & (evenly_spread < 0.5**count))
        values, calendar = observed[np.ix_(places, fitted)], calendar_day(days[fitted])
        coefficients[places], spread[places] = _robust_fit(values, design[fitted], penalty, calendar)
        day_before = np.where(fitted > 0, observed[np.ix_(places, fitted - 1)], np.nan)
        step[places] = _usual_change(np.abs(values - day_before), calendar)
    # Few years understate how much one year can differ from another.
    new_years = np.flatnonzero(np.diff(days.year, prepend=0))
    spread *= 1 + 2 / np.maximum(np.logical_or.reduceat(is_known, new_years, axis=1).sum(axis=1), 1)[:, None]
    return Expected(
        coefficients @ design.T, *(each.take(calendar_day(days), axis=1) for each in (spread, step))
    )


def _robust_fit(
    values: np.ndarray, design: np.ndarray, penalty: np.ndarray, calendar: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each place's coefficients, by reweighted least squares, and the seasonal spread of its errors."""
    weights = known = np.isfinite(values).astype(np.float32)
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), penalty.size)
    # The fit is of departures from the mean, so that float32 is precise enough.
    level = (np.nansum(values, axis=1) / np.maximum(known.sum(axis=1), 1))[:, None]
    departures, spread = np.nan_to_num(values - level), None
    for _ in range(_ROUNDS):
        normal = (weights @ products).reshape(-1, *penalty.shape) + penalty
        right = (weights * departures) @ design
        coefficients = np.linalg.solve(normal, right[..., None])[..., 0].astype(np.float32)
        misses = np.abs(departures - coefficients @ design.T)
        spread = _seasonal_spread(misses, known, calendar, spread)
        weights = known / np.maximum(1, misses / (_HUBER * spread.take(calendar, axis=1)))
    assert spread is not None
    coefficients[:, :_CYCLE_KNOTS] += level  # the cycle's splines sum to 1
    return coefficients, spread


def _design(days: pd.DatetimeIndex, air: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The regressors (day, term), and the penalty that steadies a fit to few observations."""
    calendar = calendar_day(days)
    columns = [seasonal_basis(_CYCLE_KNOTS)[calendar]]
    if air is not None:
        normal = evaluate_cycles(air @ projection(days, _RESPONSE_KNOTS, np.ones(len(days))), days)
        for memory in _AIR_MEMORY_DAYS:
            spell = pd.Series(air - normal).ewm(span=2 * memory, adjust=False).mean().to_numpy()
            columns.append(seasonal_basis(_RESPONSE_KNOTS)[calendar] * spell[:, None])
    design = np.hstack(columns).astype(np.float32)
    penalty = 3 * np.eye(design.shape[1])
    penalty[:_CYCLE_KNOTS, :_CYCLE_KNOTS] = 0.1 * roughness(2, _CYCLE_KNOTS) + 1e-3 * np.eye(_CYCLE_KNOTS)
    return design, penalty


def _seasonal_spread(
    sizes: np.ndarray, known: np.ndarray, calendar: np.ndarray, earlier: np.ndarray | None
) -> np.ndarray:
    """The standard deviation (place, calendar day) of errors of these sizes. Each round trims wild ones."""
    if earlier is not None:
        sizes = np.minimum(sizes, 2 * earlier.take(calendar, axis=1))
    basis = seasonal_basis(_SPREAD_KNOTS)[calendar].astype(np.float32)
    sums, counts = (sizes * known) @ basis, known @ basis
    overall = (sums.sum(axis=1, keepdims=True) + 1) / (counts.sum(axis=1, keepdims=True) + 1)
    mean_size = whole_year((sums + _PRIOR_VALUES * overall) / (counts + _PRIOR_VALUES))
    return np.maximum(np.float32(1.28) * mean_size, _LEAST_SPREAD)  # the ratio for trimmed normal errors


def _usual_change(changes: np.ndarray, calendar: np.ndarray) -> np.ndarray:
    terms = np.nan_to_num(changes), np.isfinite(changes).astype(np.float32), calendar
    spread = _seasonal_spread(*terms, None)
    for _ in range(2):
        spread = _seasonal_spread(*terms, spread)
    return spread
