"""The part of a model's error that follows from its own neighbouring days.

A model sees no later weather, and a daily product may blend several days. So the model's quick changes come a
little too early or too late, and are too sharp or too smooth. This hardly matters beside its slow errors, but
it is much of what is left once observations have removed those.
"""

import numpy as np
from scipy.ndimage import convolve1d, uniform_filter1d

_DAYS = np.arange(-6, 7)
_BELL = np.exp(-0.5 * (_DAYS / 2.2) ** 2)
# As convolution kernels: the smoothed series less the series, and its smoothed rate of change per day.
_FILTERS = np.array([_BELL / _BELL.sum() - (_DAYS == 0), -_DAYS * _BELL / (_DAYS**2 @ _BELL)])
_SLOW_DAYS = 15
_RIDGE = 0.5  # degC squared, for each node; with few observations the weights stay near 0


def fit_timing(predicted: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The weights of the two filters that best remove the quick part of `error` (node, consecutive day)."""
    is_known = np.isfinite(error)
    counts = np.maximum(uniform_filter1d(is_known.astype(np.float32), _SLOW_DAYS), 1e-6)

    def quick(series: np.ndarray) -> np.ndarray:
        known = np.where(is_known, series, 0).astype(np.float32)
        return (known - uniform_filter1d(known, _SLOW_DAYS) / counts)[is_known]

    terms = np.array([quick(timing_correction(predicted, each)) for each in np.eye(2)], float)
    return np.linalg.solve(terms @ terms.T + _RIDGE * len(error) * np.eye(2), -terms @ quick(error))


def timing_correction(predicted: np.ndarray, weights: np.ndarray, axis: int = -1) -> np.ndarray:
    """What to add to a model's values, whose days lie along `axis`. It is 0 beside a day that has none."""
    return np.nan_to_num(convolve1d(predicted, weights @ _FILTERS, axis, mode="nearest"), copy=False)
