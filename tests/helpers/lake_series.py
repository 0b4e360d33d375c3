"""One synthetic lake as two series: air, and water that follows it with a lag."""

import numpy as np
import pandas as pd
import xarray as xr
import yaml
from scipy.signal import lfilter

DAYS = pd.date_range("2000", "2011-12-31", unit="ns", name="date")
MESH_NAME = "pond"


def weather(mean=9.0, swing=14.0, noise=2.5, seed=0, warmest_day=200):
    season = swing * np.cos(2 * np.pi * (DAYS.day_of_year.to_numpy() - warmest_day) / 365.25)
    spells = lfilter([noise], [1, -0.7], np.random.default_rng(seed).standard_normal(len(DAYS)))
    return pd.Series(mean + season + spells, DAYS).round(2)


def water(air, freezing_point=0.0, lag_days=25, seed=0):
    start = air[:365].mean() * (1 - 1 / lag_days)
    lagged = lfilter([1 / lag_days], [1, 1 / lag_days - 1], np.r_[air[:365], air], zi=[start])[0][365:]
    noise = 0.1 * np.random.default_rng(seed + 1000).standard_normal(len(air))
    return pd.Series(lagged + 1 + noise, air.index).clip(freezing_point).round(2)


def held(values, first, last, at=None):
    """As a stuck sensor gives them."""
    inside = (values.index >= first) & (values.index <= last)
    return values.mask(inside, values[first] if at is None else at)


def as_source(values, name):
    array = xr.DataArray(values.rename_axis("time"), name=name, attrs={"units": "degC"})
    return array.to_dataset().assign_attrs(synthetic="made from sines and random numbers")


def write_run(folder, air, lst, **settings):
    folder.mkdir(exist_ok=True)
    for file, heading, values in [("air.csv", "air_temperature", air), ("obs.csv", "lst", lst)]:
        values.round(2).to_frame(f"{heading} (degC)").assign(lake=MESH_NAME).to_csv(folder / file)
    run = {
        "output": "out",
        "mesh": "lake-means",
        "forcing": "air.csv",
        "target": "obs.csv",
        "model": "air2water",
        "train": "2002/2009",
        "test": "2010/2011",
    }
    (folder / "run.yaml").write_text(yaml.safe_dump(run | settings))
    return folder / "run.yaml"
