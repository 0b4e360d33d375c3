"""Local hourly files to daily Zarr: `glst.open_forcing`, against plain `open_mfdataset` and `resample`.

The files are synthetic, and cover the lakes at the resolution of each product. Both sides run on the same
warm cluster, from opening the files to the last write. The plain side is not asked to get the values right.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from common import CORES, peak_memory

import glst
from glst.cluster import connect

sys.path.append(str(Path(__file__).parents[1] / "helpers"))
import gribs

SHAPE = (41, 84)
ERA5 = {"t2m": (280, "K"), "u10": (1, "m s**-1"), "v10": (1, "m s**-1")}
ERA5 |= {
    name: (mean, "J m**-2") for name, mean in {"ssrd": 5e5, "strd": 1e6, "slhf": -2e5, "sshf": -1e5}.items()
}
RNG = np.random.default_rng(0)


def field(mean, hours):
    """Smooth in space, so that it compresses about as weather does."""
    noise = RNG.standard_normal((hours, *SHAPE), np.float32).cumsum(axis=1).cumsum(axis=2)
    return np.float32(mean) * (1 + noise / 4000)


def era5_files(folder, months, new_layout):
    for month in pd.period_range("2001-01", periods=months, freq="M"):
        stamps = pd.date_range(month.start_time, month.end_time, freq="h")
        coords = {
            "time": stamps,
            "latitude": 50 - np.arange(SHAPE[0]) / 4,
            "longitude": np.arange(SHAPE[1]) / 4,
        }
        data = xr.Dataset(
            {k: (tuple(coords), field(m, len(stamps)), {"units": u}) for k, (m, u) in ERA5.items()}, coords
        )
        if new_layout:
            options = {"encoding": {name: {"zlib": True, "complevel": 1, "shuffle": True} for name in ERA5}}
        else:
            packing = {k: {"add_offset": m, "scale_factor": abs(m) / 1e5} for k, (m, _) in ERA5.items()}
            packed = {name: {"dtype": "int16", "_FillValue": -32767, **packing[name]} for name in ERA5}
            options = {"encoding": packed, "format": "NETCDF3_64BIT"}
        data.to_netcdf(folder / f"{month}.nc", **options)
    return [folder / "*.nc"]


def cfsr_files(folder, months):
    """One variable of instants and one of running means."""
    for name, mean in {"tmp2m": 280, "dswsfc": 150}.items():
        for month in pd.period_range("2001-01", periods=months, freq="M"):
            with (folder / f"{name}.{month}.grb2").open("wb") as file:
                for cycle in gribs.cycles(month.days_in_month, month.start_time):
                    for step, values in enumerate(field(mean, 6), 1):
                        file.write(
                            gribs.message(name, cycle, step, values, name != "tmp2m", SHAPE, "grid_jpeg")
                        )
    return [folder / "tmp2m*.grb2", folder / "dswsfc*.grb2"]


def plain(patterns, store):
    parts = []
    for pattern in map(str, patterns):
        if pattern.endswith("grb2"):
            data = xr.open_mfdataset(
                pattern, engine="cfgrib", indexpath="", decode_timedelta=True, parallel=True
            )
            parts.append(data.reset_coords(drop=True).mean("step").resample(time="1D").mean())
        else:
            parts.append(xr.open_mfdataset(pattern).resample(time="1D").mean())
    xr.merge(parts).drop_encoding().chunk(time=366).to_zarr(store, mode="w")


def ours(patterns, store):
    glst.open_forcing(patterns).chunk(time=366).to_zarr(store, mode="w")


def measure(work, patterns, store):
    seconds = []
    with peak_memory() as peak:
        for _ in range(2):
            start = time.perf_counter()
            work(patterns, store)
            seconds.append(time.perf_counter() - start)
    return min(seconds), peak[0] / 1e9


CASES = {
    "ERA5, old layout, 24 months": lambda folder: era5_files(folder, 24, False),
    "ERA5, new layout, 24 months": lambda folder: era5_files(folder, 24, True),
    "CFSR GRIB2, 4 months": lambda folder: cfsr_files(folder, 4),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for case, make in CASES.items():
        with tempfile.TemporaryDirectory() as name, connect(workers=CORES):
            patterns, store = make(Path(name)), Path(name) / "daily.zarr"
            (quick, memory), (slow, _) = measure(ours, patterns, store), measure(plain, patterns, store)
            print(f"{case}: glst {quick:.1f} s in {memory:.1f} GB, plain {slow:.1f} s, {slow / quick:.1f}x")
    for months in (12, 120):
        with tempfile.TemporaryDirectory() as name, connect(workers=CORES):
            seconds, memory = measure(ours, era5_files(Path(name), months, True), Path(name) / "daily.zarr")
            print(f"ERA5, new layout, {months} months: {seconds:.1f} s in {memory:.2f} GB")
