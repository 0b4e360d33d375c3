"""A synthetic MODIS subset, as AppEEARS serves it."""

import numpy as np
import xarray as xr
from fields import save


def appeears(path, days=2):
    """Water at 12 C by day and 8 C by night in the northern pond, land at 40 C round it."""
    lat, lon = np.arange(45.3, 44.9, -1 / 120), np.arange(-84.4, -83.9, 1 / 120)
    wet = np.outer((lat > 45) & (lat < 45.2), (lon > -84.3) & (lon < -84))
    time = ("time", np.arange(days), {"units": "days since 2020-07-01", "calendar": "julian"})
    data, dims = xr.Dataset(coords={"time": time, "lat": lat, "lon": lon}), ("time", "lat", "lon")
    for when, celsius in {"Day": 12, "Night": 8}.items():
        stored = np.tile((np.where(wet, celsius, 40) + 273.16) / 0.02, (days, 1, 1)).round().astype("u2")
        quality = np.zeros(stored.shape, "u1")
        quality[1] = 0b1000_0001 * (when == "Night")
        data[f"LST_{when}_1km"] = (
            dims,
            stored,
            {"scale_factor": 0.02, "_FillValue": np.uint16(0), "units": "K"},
        )
        data[f"QC_{when}"] = dims, quality, {"_FillValue": np.uint8(0)}
    return save(data, path)
