"""Synthetic ice for the ponds: a known rule of the air's temperature, which is not glst's own."""

import numpy as np
import pandas as pd
import ponds
import xarray as xr
from scipy.special import expit


def weather(period="2000/2006"):
    """The ponds' weather, cold enough for long winters."""
    found = ponds.weather(period)
    return found.assign(air_temperature=found.air_temperature.copy(data=found.air_temperature.values - 3))


def cover():
    """Each pond's cover in %, as (time, lake). It is charted from November to May."""
    air = weather().air_temperature
    places = {"north": (45.1, -84.15), "south": (44.1, -83.4)}
    lagged = pd.DataFrame(
        {lake: air.interp(lat=lat, lon=lon).to_series().ewm(30).mean() for lake, (lat, lon) in places.items()}
    )
    percent = (100 * expit(-0.7 * (lagged + 3))).round(0).rename_axis(columns="lake")
    percent = percent[~percent.index.month.isin([6, 7, 8, 9, 10])]["2000-11":]
    return xr.DataArray(percent, name="ice_concentration", attrs={"units": "%"})


def maps():
    """The northern pond's cover on a grid, on which the east freezes first."""
    lat, lon = np.arange(43.9, 45.35, 0.05), np.arange(-84.4, -83.05, 0.03)
    share = cover().sel(lake="north", drop=True).clip(0.01, 99.99) / 100
    east = xr.DataArray(20 * (lon + 84.15), {"lon": lon}) + xr.DataArray(0 * lat, {"lat": lat})
    percent = 100 * expit(np.log(share / (1 - share)) + east.clip(-4, 4))
    return percent.transpose("time", "lat", "lon").rename("ice_concentration").assign_attrs(units="%")
