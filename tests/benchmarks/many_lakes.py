"""`glst run` with the general model on thousands of lakes for 42 years, and `glst lake` on one."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
from common import peak_memory

DAYS = pd.date_range("1979", "2020-12-31")
# Each variable's units, mean, seasonal amplitude and noise.
WEATHER = {
    "air_temperature": ("degC", 7, 15, 3),
    "surface_downwelling_shortwave_flux_in_air": ("W m-2", 170, 90, 15),
    "wind_speed_max": ("m s-1", 6, -0.7, 0.8),
}


def prepare(folder, count):
    """The weather is packed and compressed, with a chunk for each lake."""
    rng, names = np.random.default_rng(0), [f"lake {number}" for number in range(count)]
    places = {"lat": rng.uniform(38, 60, count), "lon": rng.uniform(-120, 30, count)}
    sizes = {"depth (m)": rng.lognormal(1.7, 0.7, count), "area (km2)": rng.lognormal(0, 1.5, count)}
    pd.DataFrame({"lake": names, **places, **sizes}).to_csv(folder / "lakes.csv", index=False)
    season = -np.cos(2 * np.pi * (DAYS.day_of_year.to_numpy() - 10) / 365.25)[:, None].astype("f4")
    with netCDF4.Dataset(folder / "weather.nc", "w") as file:
        file.createDimension("time", len(DAYS))
        file.createDimension("lake", count)
        file.createVariable("lake", str, "lake")[:] = np.array(names, object)
        file.createVariable("time", "i4", "time")[:] = np.arange(len(DAYS))
        file["time"].units = "days since 1979-01-01"
        for name, (units, mean, amplitude, noise) in WEATHER.items():
            field = file.createVariable(
                name, "i2", ("time", "lake"), "zlib", complevel=1, chunksizes=(len(DAYS), 1)
            )
            field.setncatts({"units": units, "scale_factor": np.float32(0.1)})
            for first in range(0, count, 500):
                spells = rng.standard_normal((len(DAYS), min(500, count - first)), "f4")
                field[:, first : first + 500] = mean + amplitude * season + noise * spells
    (folder / "run.yaml").write_text("mesh: lakes.csv\nforcing: weather.nc\nmodel: general\n")


def timed(folder, *arguments):
    start = time.perf_counter()
    with peak_memory() as peak:
        subprocess.run(
            [sys.executable, "-m", "glst", *arguments], cwd=folder, check=True, stdout=subprocess.PIPE
        )
    return f"{time.perf_counter() - start:.1f} s, {peak[0] / 1e9:.1f} GB"


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or [1, 1000, 10_000]):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            prepare(folder, count)
            if count == 1:
                line = ["lake", "--at", "45,-84", "--depth", "6", "--forcing", "weather.nc"]
                timed(folder, *line, "--output", "first")  # compiles the kernels
                print(f"glst lake: {timed(folder, *line)}", flush=True)
            else:
                print(f"glst run, {count:,} lakes: {timed(folder, 'run', 'run.yaml')}", flush=True)
