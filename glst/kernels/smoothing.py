"""Kalman smoothers for states that each fade as a first-order autoregression.

In information form such a chain has a tridiagonal precision, so one pass forward and one back give the exact
mean and variance of every day, given all days. A precision of 0 means that there is no observation.
"""

import numpy as np

from glst.kernels.compiling import kernel


@kernel()
def smooth_modes(
    persistence: np.ndarray, seen: np.ndarray, values: np.ndarray, precisions: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate independent states of variance 1 from observations of their weighted sums.

    Parameters
    ----------
    persistence : numpy.ndarray
        Each state's correlation with its value on the next day.
    seen : numpy.ndarray
        (place, state): the weights of each observed sum.
    values, precisions : numpy.ndarray
        (day, place): the observations, and the inverse of their variance.
    wanted : numpy.ndarray
        (output, state): the weights of the sums whose variance is wanted.

    Returns
    -------
    means : numpy.ndarray
        (day, state).
    variances : numpy.ndarray
        (day, output).
    """
    days, states = len(values), len(persistence)
    link = persistence / (1 - persistence**2)
    inverses, means = np.empty((days, states, states)), np.empty((days, states))
    for day in range(days):
        observed = np.flatnonzero(precisions[day] > 0)
        root = np.sqrt(precisions[day][observed])
        scaled = seen[observed] * root.reshape(-1, 1)
        precision, right = scaled.T @ scaled, (values[day][observed] * root) @ scaled
        for row in range(states):
            precision[row, row] += 1 + link[row] * persistence[row] * ((day > 0) + (day < days - 1))
            if day:
                right[row] += link[row] * means[day - 1, row]
                for column in range(states):
                    precision[row, column] -= link[row] * inverses[day - 1, row, column] * link[column]
        inverses[day] = np.linalg.inv(precision)
        means[day] = inverses[day] @ right

    variances, covariance = np.empty((days, len(wanted)), np.float32), inverses[-1]
    for day in range(days - 1, -1, -1):
        if day < days - 1:
            gain = inverses[day] * link
            means[day] += gain @ means[day + 1]
            covariance = inverses[day] + gain @ covariance @ gain.T
        variances[day] = ((wanted @ covariance.astype(np.float32)) * wanted).sum(axis=1)
    return means, variances


@kernel(error_model="numpy", fastmath={"contract"})
def smooth_places(
    persistence: float, variances: np.ndarray, weighted: np.ndarray, precisions: np.ndarray
) -> None:
    """Estimate one state at each place, whose prior `variances` are given, from observations of it.

    `precisions` (day, place) and `weighted`, which is the observations times those, are overwritten. The
    first then holds the variances and the second the means.
    """
    days, places = weighted.shape
    link = np.float32(persistence / (1 - persistence**2))
    each_side = np.float32(link * persistence)
    for day in range(days):
        own = np.float32(1 + each_side * ((day > 0) + (day < days - 1)))
        before = link if day else np.float32(0)
        for place in range(places):
            earlier = precisions[max(day - 1, 0), place]
            inverse = 1 / (own + precisions[day, place] * variances[place] - before * before * earlier)
            right = weighted[day, place] * variances[place] + before * weighted[max(day - 1, 0), place]
            precisions[day, place], weighted[day, place] = inverse, inverse * right
    for day in range(days - 2, -1, -1):
        for place in range(places):
            gain = precisions[day, place] * link
            weighted[day, place] += gain * weighted[day + 1, place]
            precisions[day, place] += gain * gain * precisions[day + 1, place]
    for day in range(days):
        for place in range(places):
            precisions[day, place] *= variances[place]
