"""The hybrid model's daily inputs, assembled in one pass."""

import numpy as np
from numba import njit

OTHER_INPUTS = 4  # after the weather: the season's cosine and sine, Air2water, and its anomaly


@njit(nogil=True, cache=True)
def assemble(
    forcing: np.ndarray,
    normal: np.ndarray,
    spread: np.ndarray,
    calendar: np.ndarray,
    water: np.ndarray,
    normal_water: np.ndarray,
) -> np.ndarray:
    """Inputs (node, day, input), each scaled to about 1.

    `normal` (node, calendar day, variable) and `normal_water` (node, calendar day) are read at `calendar`.
    Days before the first of `forcing` have normal weather.
    """
    nodes, days = water.shape
    variables, lead = forcing.shape[2], days - forcing.shape[1]
    angle = 2 * np.pi * np.arange(normal.shape[1]) / normal.shape[1]
    cosine, sine, scale = 1.4 * np.cos(angle), 1.4 * np.sin(angle), 1 / spread
    series = np.empty((nodes, days, variables + OTHER_INPUTS), np.float32)
    series[:, :lead] = 0
    for node in range(nodes):
        for day in range(days):
            date = calendar[day]
            for k in range(variables if day >= lead else 0):
                series[node, day, k] = (forcing[node, day - lead, k] - normal[node, date, k]) * scale[k]
            series[node, day, variables] = cosine[date]
            series[node, day, variables + 1] = sine[date]
            series[node, day, variables + 2] = (water[node, day] - 10) * (1 / 6)
            series[node, day, variables + 3] = (water[node, day] - normal_water[node, date]) * (1 / 1.5)
    return series
