"""Smooth functions of the day of the year: periodic cubic splines."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

from glst.period import YEAR_DAYS, calendar_day

KNOTS = 24
# Penalties on the curvature of a lake's cycle, and on the slope of a node's departure from it.
# Each weighs as much as this many observations, so they matter most where observations are few.
_CURVATURE_PENALTY = 20
_SLOPE_PENALTY = 20


@cache
def seasonal_basis(knots: int = KNOTS) -> np.ndarray:
    """B-splines, as (calendar day, knot). They sum to 1 on every day."""
    offset = (np.arange(YEAR_DAYS)[:, None] * knots / YEAR_DAYS - np.arange(knots) + 2) % knots
    return np.nan_to_num(BSpline.basis_element(np.arange(5), extrapolate=False)(offset))


def whole_year(cycles: np.ndarray) -> np.ndarray:
    """Turn spline coefficients (..., knot) into values (..., calendar day)."""
    return (cycles @ seasonal_basis(cycles.shape[-1]).T).astype(np.float32)


def evaluate_cycles(cycles: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    """Turn spline coefficients (..., knot) into values on the given days, (..., day)."""
    return whole_year(cycles).take(calendar_day(days), axis=-1)


def projection(days: pd.DatetimeIndex, knots: int, weights: np.ndarray) -> np.ndarray:
    """The matrix that turns a series without gaps into spline coefficients, as `series @ matrix`."""
    root = np.sqrt(weights)[:, None]
    return (np.linalg.pinv(seasonal_basis(knots)[calendar_day(days)] * root).T * root).astype(np.float32)


def fit_cycles(series: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    """Coefficients (row, knot) for each row of `series` (row, day), which may have gaps."""
    return _fit_splines(series, days, _CURVATURE_PENALTY * roughness(2))


def fit_lake_cycle(mean_per_day: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    """Spline coefficients (1, knot) for a lake's daily means."""
    return fit_cycles(mean_per_day[None], days)


def fit_node_cycles(observed: np.ndarray, days: pd.DatetimeIndex, lake_cycle: np.ndarray) -> np.ndarray:
    """Coefficients (node, knot) for `observed` (node, day), which may have gaps."""
    departure = observed - evaluate_cycles(lake_cycle, days)
    return (lake_cycle + _fit_splines(departure, days, _SLOPE_PENALTY * roughness(1))).astype(np.float32)


def roughness(order: int, knots: int = KNOTS) -> np.ndarray:
    """The penalty matrix on a cycle's slopes (order 1) or curvature (order 2)."""
    difference = np.linalg.matrix_power(np.roll(np.eye(knots), 1, axis=1) - np.eye(knots), order)
    return difference.T @ difference


def _fit_splines(series: np.ndarray, days: pd.DatetimeIndex, penalty: np.ndarray) -> np.ndarray:
    """Penalised least squares for each of `series` (node, day), skipping NaN."""
    by_day = pd.DataFrame(series.T).groupby(calendar_day(days))
    counts, sums = by_day.count(), by_day.sum()
    basis = seasonal_basis()[counts.index]
    normal = np.tensordot(counts.to_numpy().T, basis[:, :, None] * basis[:, None, :], 1)
    right = sums.to_numpy().T @ basis
    return np.linalg.solve(normal + penalty + 1e-9 * np.eye(KNOTS), right[..., None])[..., 0]
