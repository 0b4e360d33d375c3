"""The general model's daily weather and its networks' inputs, each assembled in one pass."""

import numpy as np

from glst.kernels.compiling import kernel

WEATHER_INPUTS = 3  # the first of the networks' inputs
_DIM = 30.0  # W m-2; under less sunshine than this, the clearness says little
_LARGEST = 4.0  # of an input; the networks have seen none beyond it


@kernel(error_model="numpy")
def complete_weather(
    given: tuple[np.ndarray, np.ndarray, np.ndarray],
    sunshine: np.ndarray,
    calendar: np.ndarray,
    usual: tuple[np.ndarray, float],
) -> np.ndarray:
    """Air temperature, shortwave, clearness and wind, as (node, day, variable).

    `given` has the air temperature, shortwave and wind (node, day). Where one of the last two is NaN, it is
    made from the `usual` clearness (node) or wind. `sunshine` is by node and calendar day.
    """
    (air, shortwave, wind), (usual_clearness, usual_wind) = given, usual
    weather = np.empty((*air.shape, 4), np.float32)
    for node in range(air.shape[0]):
        clearness = usual_clearness[node]
        for day in range(air.shape[1]):
            above, light = sunshine[node, calendar[day]], shortwave[node, day]
            light = light if light == light else clearness * above
            weather[node, day, 0] = air[node, day]
            weather[node, day, 1] = light
            weather[node, day, 2] = (light + _DIM * clearness) / (above + _DIM)
            weather[node, day, 3] = wind[node, day] if wind[node, day] == wind[node, day] else usual_wind
    return weather


@kernel(error_model="numpy")
def network_inputs(
    weather: np.ndarray,
    water: tuple[np.ndarray, np.ndarray, np.ndarray],
    sunshine: np.ndarray,
    calendar: np.ndarray,
) -> np.ndarray:
    """Inputs (node, day, input), each scaled to about 1. None is a date, so both hemispheres are alike."""
    surface, bottom, ice = water
    series, year = np.empty((*surface.shape, 8), np.float32), sunshine.shape[1]
    for node in range(len(series)):
        for day in range(series.shape[1]):
            date, here = calendar[day], series[node, day]
            here[0] = (weather[node, day, 0] - surface[node, day] + 2) * (1 / 4)
            here[1] = (weather[node, day, 2] - 0.5) * (1 / 0.17)
            here[2] = (weather[node, day, 3] - 4.5) * (1 / 1.8)
            here[3] = (sunshine[node, date] - 330) * (1 / 120)
            here[4] = (sunshine[node, date] - sunshine[node, date - 1 if date else year - 1]) * (1 / 2.2)
            here[5] = (surface[node, day] - 15) * (1 / 7)
            here[6] = (surface[node, day] - bottom[node, day] - 6) * (1 / 7)
            here[7] = min(ice[node, day] * (1 / 8), 2)
            for column in range(8):
                here[column] = min(max(here[column], -_LARGEST), _LARGEST)
    return series
