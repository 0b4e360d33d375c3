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
