"""How long a model's errors last: their correlation in time, as a weighted sum of a few fixed curves."""

import numpy as np
from scipy import fft, signal
from scipy.optimize import nnls

_FADING_DAYS = (2, 8, 30, 120, 1500)
_SEASONAL_YEARS, _SEASON_SHARPNESS = 6, 2.0  # an error that comes back in the same season, as a sensor's may
TERMS = (*(f"fades in {days} days" for days in _FADING_DAYS), "returns each year")
USUAL_WEIGHTS = np.array([0.2, 0.35, 0.25, 0.05, 0.05, 0.1])  # assumed, where no errors were held out
_LONGEST_LAG = 6 * 365
_PRIOR_DAYS = 300  # the weight of the usual correlation


def correlations(lags: np.ndarray) -> np.ndarray:
    """Each term's correlation (term, lag) between errors that are so many days apart."""
    years = np.abs(lags) / 365.25
    seasonal = np.exp(-years / _SEASONAL_YEARS - _SEASON_SHARPNESS * (1 - np.cos(2 * np.pi * years)))
    return np.array([*(np.exp(-np.abs(lags) / days) for days in _FADING_DAYS), seasonal])


def fit_weights(errors: np.ndarray) -> np.ndarray:
    """The terms' weights, which sum to 1, for a daily series of errors of one size. It may have gaps."""
    known, lags = np.isfinite(errors), np.arange(_LONGEST_LAG)
    values = np.pad(np.nan_to_num(errors), (0, _LONGEST_LAG))
    sums, pairs = (
        signal.correlate(each, each, method="fft")[len(each) - 1 :][:_LONGEST_LAG]
        for each in (values, np.pad(known * 1.0, (0, _LONGEST_LAG)))
    )
    if not sums[0]:
        return USUAL_WEIGHTS
    curves = correlations(lags)
    seen = (sums * pairs[0] / sums[0] + _PRIOR_DAYS * USUAL_WEIGHTS @ curves) / (pairs + _PRIOR_DAYS)
    root = np.sqrt((pairs + _PRIOR_DAYS) / (lags + 10))  # long lags are many, and much alike
    weights = nnls((curves * root).T, seen * root)[0]
    return weights / weights.sum()


def draw_series(weights: np.ndarray, days: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Normal series (count, day) of variance 1 with this correlation, by circulant embedding."""
    size = fft.next_fast_len(2 * days + 4 * _LONGEST_LAG, real=True)
    lags = np.minimum(np.arange(size), size - np.arange(size))
    spectrum = fft.rfft(weights @ correlations(lags)).real.clip(0)
    noise = fft.rfft(rng.standard_normal((count, size)))
    return fft.irfft(noise * np.sqrt(spectrum), size)[:, :days].astype(np.float32)


def monthly_covariances(months: int) -> np.ndarray:
    """Each term's covariance (term, lag in months) between the monthly means of errors of variance 1."""
    within = np.arange(-29, 30)
    weights = (30 - np.abs(within)) / 900
    return correlations(np.arange(months)[:, None] * 365.25 / 12 + within) @ weights
