"""SYNTHETIC weather and a synthetic lake response, for the demo, tests and benchmarks.

They look like the Great Lakes' but are made from sines and random numbers, and support no claim of accuracy.
"""

import dask.array as da
import numpy as np
import xarray as xr
from scipy.signal import lfilter

from glst.period import Period

LABEL = "made from sines and random numbers; not observations"
CFSR_STEP = 0.3125
_SPIN_UP = 400

# name: (units, annual mean, seasonal amplitude, day of the maximum, change per degree north, noise, least)
_WEATHER = {
    "air_temperature": ("degC", 7, 14, 202, -1.0, 4, -60),
    "eastward_wind": ("m s-1", 1.5, 1, 350, 0, 3.5, -40),
    "northward_wind": ("m s-1", 0, 1, 200, 0, 3.5, -40),
    "surface_downwelling_longwave_flux_in_air": ("W m-2", 295, 60, 205, -4, 20, 100),
    "surface_downwelling_shortwave_flux_in_air": ("W m-2", 160, 110, 172, -3, 30, 5),
    "surface_upward_latent_heat_flux": ("W m-2", 50, 45, 320, 0, 25, -200),
    "surface_upward_sensible_heat_flux": ("W m-2", 20, 45, 5, 1, 25, -200),
}


def synthetic_weather(period: str | int, step: float = CFSR_STEP) -> xr.Dataset:
    """The paper's seven variables on a grid over the lakes, lazily."""
    span = Period.parse(period)
    lat, lon = np.arange(41, 49.3 + step, step), np.arange(-92.5, -75.5 + step, step)
    wanted = slice(_SPIN_UP, None)
    variables = {}
    for name, (units, *_, least) in _WEATHER.items():
        series = da.from_array(_amplitudes(name, span)[wanted], chunks=(366, -1))
        field = da.maximum(da.tensordot(series, _patterns(lat, lon), 1), least)
        variables[name] = (("time", "lat", "lon"), field.astype(np.float32), {"units": units})
    return _labelled(variables, span, lat, lon)


def synthetic_lst(period: str | int, lat: np.ndarray, lon: np.ndarray, shore_km: np.ndarray) -> xr.Dataset:
    """Water that lags the synthetic air: by days at the shore, by weeks offshore. NaN `shore_km` is land."""
    span = Period.parse(period)
    air = _amplitudes("air_temperature", span)
    offshore = (1 - np.exp(-shore_km / 15)).astype(np.float32)
    field = 0
    for days, share in [(8, 1 - offshore), (35, 0.85 * offshore)]:
        lagged = lfilter([1 / days], [1, 1 / days - 1], air, axis=0)[_SPIN_UP:].astype(np.float32)
        field = field + da.tensordot(da.from_array(lagged, chunks=(92, -1)), _patterns(lat, lon) * share, 1)
    lst = da.maximum(field + 1.5, 0.2).astype(np.float32)
    return _labelled({"lst": (("time", "lat", "lon"), lst, {"units": "degC"})}, span, lat, lon)


def _patterns(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Uniform, a northward slope, and three broad waves."""
    north, east = np.meshgrid(lat - 45, lon + 84, indexing="ij")
    waves = [np.sin(east / 4), np.sin(north / 2.5), np.cos(east / 3 + north / 3)]
    return np.stack([np.ones_like(north), north, *waves]).astype(np.float32)


def _amplitudes(name: str, span: Period) -> np.ndarray:
    """Each pattern's strength (day, pattern), from `_SPIN_UP` days before the span."""
    _, mean, amplitude, peak, slope, noise, _ = _WEATHER[name]
    # Counted from a fixed day, so that a date has the same weather in any period.
    days = (span.last - Period.parse(1900).first).days + 1
    rng = np.random.default_rng(list(_WEATHER).index(name))
    weather = noise * 0.6 * lfilter([1], [1, -0.8], rng.standard_normal((days, 4)), axis=0)
    season = mean + amplitude * np.cos(2 * np.pi * (np.arange(days) - peak) / 365.2425)
    series = np.column_stack([season + weather[:, 0], np.full(days, slope), 0.3 * weather[:, 1:]])
    return series[-len(span.days) - _SPIN_UP :].astype(np.float32)


def _labelled(variables: dict, span: Period, lat: np.ndarray, lon: np.ndarray) -> xr.Dataset:
    return xr.Dataset(variables, {"time": span.days, "lat": lat, "lon": lon}, {"synthetic": LABEL})
