"""The hybrid model's daily inputs, assembled in one pass."""

import numpy as np

from glst.kernels.compiling import kernel

# After the weather's anomalies, in this order.
OTHER_INPUTS = ("cosine", "sine", "air2water", "air2water_anomaly", "air_over_water", "regional_over_local")


@kernel()
def assemble(
    calendar: np.ndarray,
    scaling: tuple[int, np.ndarray],
    weather: tuple[np.ndarray, np.ndarray],
    regional_air: tuple[np.ndarray, np.ndarray],
    air2water: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """Inputs (node, day, input), each scaled to about 1.

    `weather`, `regional_air` and `air2water` each hold daily values, and their normals by node and calendar
    day. Days before the weather starts have no anomaly. `scaling` holds the column of air temperature (or
    -1 if there is none), and the standard deviation of each variable's anomalies.
    """
    (air, spread), (forcing, normal), (water, normal_water) = scaling, weather, air2water
    (nodes, days), (regional, normal_regional) = water.shape, regional_air
    count, lead = forcing.shape[2], days - forcing.shape[1]
    angle = 2 * np.pi * np.arange(normal.shape[1]) / normal.shape[1]
    cosine, sine, scale = 1.4 * np.cos(angle), 1.4 * np.sin(angle), 1 / spread
    series = np.empty((nodes, days, count + len(OTHER_INPUTS)), np.float32)
    series[:, :lead] = 0
    for node in range(nodes):
        for day in range(days):
            date, over_water, over_local = calendar[day], 0.0, 0.0
            for k in range(count if day >= lead else 0):
                series[node, day, k] = (forcing[node, day - lead, k] - normal[node, date, k]) * scale[k]
            if air >= 0:
                over_water = normal[node, date, air] + series[node, day, air] * spread[air] - water[node, day]
            if air >= 0 and day >= lead:
                regional_anomaly = (regional[day - lead] - normal_regional[node, date]) * scale[air]
                over_local = regional_anomaly - series[node, day, air]
            series[node, day, count] = cosine[date]
            series[node, day, count + 1] = sine[date]
            series[node, day, count + 2] = (water[node, day] - 10) * (1 / 6)
            series[node, day, count + 3] = (water[node, day] - normal_water[node, date]) * (1 / 1.5)
            series[node, day, count + 4] = over_water * (1 / 5)
            series[node, day, count + 5] = over_local * 2
    return series


@kernel()
def fill_windows(
    batches: np.ndarray,
    rows: np.ndarray,
    windows: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    noise: tuple[np.ndarray, np.ndarray],
    seen: np.ndarray,
) -> None:
    """Fill these `rows` of `batches` (row, day, input) with constants, then daily inputs times `seen`.

    `windows` is a lake's inputs from `assemble`, then each window's constants, node and first day.
    The `noise` for the weather is by row, day and variable, and by row and variable.
    """
    (series, constants, nodes, starts), (daily_noise, window_noise) = windows, noise
    fixed, variables = constants.shape[1], window_noise.shape[1]
    for index, row in enumerate(rows):
        for day in range(batches.shape[1]):
            given, result = series[nodes[index], starts[index] + day], batches[row, day]
            for k in range(fixed):
                result[k] = constants[index, k]
            for k in range(variables):
                result[fixed + k] = given[k] + daily_noise[row, day, k] + window_noise[row, k]
            for k in range(variables, len(given)):
                result[fixed + k] = given[k] * seen[fixed + k]
