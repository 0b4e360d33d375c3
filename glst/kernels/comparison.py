"""Weighted sums over pairs of modelled and observed values, from which every score follows."""

import numpy as np

from glst.kernels.compiling import kernel

# w is the weight; o, p and b are the observed, predicted and baseline values.
SUMS = (
    "n",
    "w",
    "o",
    "p",
    "b",
    "oo",
    "pp",
    "bb",
    "op",
    "ob",
    "pb",
    "absolute",
    "bounded",
    "inside",
    "interval",
)
BIN_WIDTH = 0.005  # degC, of the histogram of absolute errors
BINS = 4000
_MISS_PENALTY = 20  # of a 90% interval: 2 / 0.1


@kernel()
def add_pairs(
    observed: np.ndarray,
    predicted: np.ndarray,
    baseline: np.ndarray,
    bounds: tuple[np.ndarray, np.ndarray],
    ice: np.ndarray,
    area: np.ndarray,
    groups: np.ndarray,
    histograms: np.ndarray,
) -> np.ndarray:
    """Sums (day, ice, sum) over the nodes that have all three values, each given as (day, node).

    Absolute errors are added to the `histograms` (group, ice, bin) of the days' `groups`.
    """
    sums = np.zeros((len(observed), 2, len(SUMS)))
    for day in range(len(observed)):
        for node in range(len(area)):
            o, p, b = (
                np.float64(observed[day, node]),
                np.float64(predicted[day, node]),
                np.float64(baseline[day, node]),
            )
            if np.isnan(o + p + b):
                continue
            w, frozen, error = area[node], int(ice[day, node]), abs(p - o)
            lower, upper = bounds[0][day, node], bounds[1][day, node]
            bounded = 0.0 if np.isnan(lower) else w
            miss, width = (max(lower - o, o - upper, 0.0), float(upper - lower)) if bounded else (0.0, 0.0)
            terms = (
                1.0, w, w * o, w * p, w * b, w * o * o, w * p * p, w * b * b, w * o * p, w * o * b, w * p * b,
                w * error, bounded, bounded * (miss < 1e-5), bounded * (width + _MISS_PENALTY * miss),
            )  # fmt: skip
            for index in range(len(terms)):
                sums[day, frozen, index] += terms[index]
            histograms[groups[day], frozen, min(int(error * (1 / BIN_WIDTH) + 0.5), BINS - 1)] += w
    return sums


@kernel()
def paired_means(series: tuple[np.ndarray, ...], groups: np.ndarray, count: int) -> np.ndarray:
    """Average each of `series` (day, node) by group, over the days that all have. Then count those days."""
    result = np.zeros((len(series) + 1, count, series[0].shape[1]), np.float32)
    shared = np.empty(series[0].shape[1], np.bool_)
    for day, group in enumerate(groups):
        shared[:] = True
        for values in series:
            for node in range(len(shared)):
                shared[node] &= values[day, node] == values[day, node]
        for index, values in enumerate(series):
            for node in range(len(shared)):
                result[index, group, node] += values[day, node] if shared[node] else np.float32(0)
        for node in range(len(shared)):
            result[-1, group, node] += shared[node]
    result[:-1] /= result[-1]
    return result
