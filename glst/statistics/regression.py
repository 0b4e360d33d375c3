"""Least squares on yearly values, with errors that allow for autocorrelation (after Santer et al. 2000)."""

from typing import NamedTuple

import numpy as np
from scipy import stats

_ROUNDING = 1e-4
_LEAST_FREEDOM = 1.0
_MOST_CORRELATION = 0.95


class Estimate(NamedTuple):
    """A fitted coefficient and its uncertainty."""

    value: np.ndarray
    error: np.ndarray  # the standard error
    freedom: np.ndarray  # the degrees of freedom

    @property
    def p_value(self) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * stats.t.sf(np.abs(np.where(self.value == 0, 0, self.value / self.error)), self.freedom)

    @property
    def margin(self) -> np.ndarray:
        """Half the width of the 95% interval."""
        return stats.t.isf(0.025, self.freedom) * self.error


def first_weights(regressor: np.ndarray) -> np.ndarray:
    """The weight of each year's value in the slope on `regressor`. A year in which that is NaN has none."""
    centred = np.nan_to_num(regressor - np.nanmean(regressor))
    return centred / (centred @ centred)


def first_coefficient(values: np.ndarray, regressors: np.ndarray, least_years: int) -> Estimate:
    """The coefficient of the first of `regressors` (year, term), fitted with a constant to `values`.

    The last axis of `values` is the year.
    """
    known = np.isfinite(values)
    count = known.sum(axis=-1)
    design = np.column_stack([regressors - regressors.mean(axis=0), np.ones(len(regressors))])
    terms = design.shape[1]
    filled = np.where(known, values, 0).astype(float)
    normal = np.tensordot(known, design[:, :, None] * design[:, None, :], 1)
    inverse = np.linalg.inv(normal + 1e-9 * np.eye(terms))
    coefficients = np.einsum("...ij,...j->...i", inverse, filled @ design)
    residuals = known * (filled - coefficients @ design.T)
    # The second term keeps rounding errors in a constant series from passing for a trend.
    squares = (residuals**2 + (_ROUNDING * filled) ** 2).sum(axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        lagged = (residuals[..., 1:] * residuals[..., :-1]).sum(axis=-1) / squares
        # Residuals of a short fit look less correlated than the noise is, by about (terms + 4 r) / n.
        correlation = np.clip(
            np.nan_to_num((count * lagged + terms) / np.maximum(count - 4, 1)), 0, _MOST_CORRELATION
        )
        freedom = np.maximum(count * (1 - correlation) / (1 + correlation) - terms, _LEAST_FREEDOM)
        error = np.sqrt(squares / freedom * inverse[..., 0, 0])
    usable = (count >= max(least_years, terms + 1)) & (inverse[..., 0, 0] < 1e6)
    return Estimate(*(np.where(usable, each, np.nan) for each in (coefficients[..., 0], error, freedom)))
