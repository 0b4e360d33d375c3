"""Small fields with known values."""

import numpy as np
import pandas as pd
import xarray as xr

AIR = "air_temperature"
LATENT = "surface_upward_latent_heat_flux"
SHORTWAVE = "surface_downwelling_shortwave_flux_in_air"


def grid(values=10.0, name=AIR, units="degC", time=None, lat=(41, 42), lon=(-83, -82, -81), **attrs):
    time = pd.date_range("2020-01-01", periods=4) if time is None else pd.DatetimeIndex(time)
    values = np.asarray(values, float)
    values = np.broadcast_to(
        values.reshape(-1, 1, 1) if values.ndim < 3 else values, (len(time), len(lat), len(lon))
    )
    coords = {"time": time, "lat": np.array(lat, float), "lon": np.array(lon, float)}
    return xr.Dataset({name: (tuple(coords), values.copy(), {"units": units, **attrs})}, coords)


def hours(count, start="2020-01-01", step="1h"):
    return pd.date_range(start, periods=count, freq=step)


def series(dataset, name=AIR):
    return dataset[name].values[:, 0, 0]


def save(dataset, path, **options):
    dataset.to_netcdf(path, **options)
    return path
