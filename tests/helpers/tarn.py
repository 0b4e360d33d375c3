"""A synthetic lake for the forecast tests. Tomorrow's change is a known function of today, plus noise."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

NOISE = 0.05
PERIODS = {"train": "2001/2002", "validation": "2003", "test": "2004"}
UNITS = {"lst": "degC", "air_temperature": "degC", "wind_speed": "m s-1"}


def table(missing=0.0):
    days, random = pd.date_range("2001", "2004-12-31", unit="ns", name="date"), np.random.default_rng(1)
    weather = lfilter([2], [1, -0.6], random.standard_normal(len(days)))
    air = 12 - 6 * np.cos(2 * np.pi * days.day_of_year.to_numpy() / 365) + weather
    wind = random.uniform(0, 8, len(days))
    push = 0.15 * np.roll(air, 1) - 0.04 * np.roll(wind, 1) + random.normal(0, NOISE, len(days))
    water = lfilter([1], [1, -0.85], push, zi=[5])[0]
    water[random.random(len(days)) < missing] = np.nan
    frame = pd.DataFrame({"lst": water, "air_temperature": air, "wind_speed": wind}, days).round(3)
    frame.attrs["units"] = UNITS
    return frame


def write(frame, path):
    frame.rename(columns={name: f"{name} ({unit})" for name, unit in UNITS.items()}).to_csv(path)
    return path
