"""The 42-year cube on the full mesh, from netCDF files on a CFSR-sized grid to Zarr on disk.

The plain pipeline (xarray `interp`, Keras `predict`, `to_zarr`) is timed on a slice and scaled up.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from common import CORES, peak_memory, quick_model
from inference import keras_network, kernel_rate

import glst
from glst.cluster import connect
from glst.models.ice.fitting import with_ice
from glst.sources import open_ice
from glst.sources.synthetic import synthetic_weather
from glst.training import batches

PERIOD = "1979/2020"
SLICE_DAYS = 120
WITH_ICE = "hybrid-with-ice"
MODELS = {"kayastha2023": {"max_steps": 400}, "hybrid": {"steps": 50}}


def prepare(folder):
    weather = synthetic_weather(PERIOD)
    rng = np.random.default_rng(0)
    for year in np.unique(weather.time.dt.year):
        fields = weather.sel(time=str(year)).load()
        for field in fields.values():  # smooth fields would compress far better than real ones
            field += 0.1 * field.values.std() * rng.uniform(-0.5, 1.5, field.shape).astype("f4")
        fields.to_netcdf(folder / f"weather{year}.nc")
    with connect(workers=CORES):
        for name, settings in MODELS.items():
            glst.save_model(quick_model({"name": name, **settings}), folder / name)
        glst.save_model(with_charts(glst.load_model(folder / "hybrid")), folder / WITH_ICE)


def with_charts(model):
    """Every lake is up to 80% frozen for four months of each year."""
    days = model.period.days
    cover = 80 * np.clip(2 * np.cos(2 * np.pi * (days.day_of_year - 45) / 365) - 1, 0, 1)
    charts = open_ice(
        pd.concat(pd.DataFrame({"date": days, "lake": lake, "ice cover (%)": cover}) for lake in model.lakes)
    )
    return with_ice(model, [charts], glst.open_forcing(synthetic_weather(str(model.period))), model.period, 3)


def ours(folder, name):
    """Everything from a cold start is counted: the cluster, the check of the forcing, and the writing."""
    start = time.perf_counter()
    with connect(workers=CORES), peak_memory() as peak:
        cube = glst.reconstruct(
            glst.load_model(folder / name), folder / "weather*.nc", PERIOD, same_product=True
        )
        cube = glst.write(cube, folder / f"{name}.zarr")
        seconds = time.perf_counter() - start
    disk = sum(path.stat().st_size for path in (folder / f"{name}.zarr").rglob("*"))
    print(
        f"{name}: {cube.lst.shape} in {seconds:.1f} s; "
        f"{peak[0] / 1e9:.2f} GB of memory; {disk / 1e9:.2f} GB on disk"
    )
    for what, where in {"one day's map": {"time": 9000}, "one node's series": {"node": 20000}}.items():
        start = time.perf_counter()
        assert np.isfinite(cube.lst.isel(where).values).all()
        print(f"  {what}: {time.perf_counter() - start:.2f} s")
    (folder / f"{name}.seconds").write_text(str(seconds))


def plain(folder):
    model = glst.load_model(folder / "kayastha2023")
    networks = {lake: keras_network(parameters, unroll=False) for lake, parameters in model.lakes.items()}
    for network in networks.values():
        network.predict(np.zeros((8193, 5, 7), "f4"), batch_size=8192, verbose=0)
    start = time.perf_counter()
    weather = xr.open_dataset(folder / "weather1979.nc").isel(time=slice(SLICE_DAYS))
    lon, lat = (xr.DataArray(model.mesh[axis].values, dims="node") for axis in ("lon", "lat"))
    on_nodes = weather.interp(lon=lon, lat=lat).to_dataarray().transpose("node", "time", ...).values
    lst = np.empty(on_nodes.shape[:2], "f4")
    for lake, parameters in model.lakes.items():
        mine = model.mesh.lake.values == lake
        scaler = batches.Scaler(parameters["mean"].values, parameters["spread"].values)
        x = batches.windows(scaler.inputs(on_nodes[mine].astype("f4")), 5).reshape(-1, 5, 7)
        y = networks[lake].predict(x, batch_size=8192, verbose=0).reshape(-1, SLICE_DAYS)
        lst[mine] = np.maximum(y * scaler.spread[-1] + scaler.mean[-1], 0)
    xr.Dataset({"lst": (("time", "node"), lst.T)}).to_zarr(folder / "plain.zarr", consolidated=False)
    plain_rate = lst.size / (time.perf_counter() - start)

    cube = glst.open_cube(folder / "kayastha2023.zarr").lst
    assert np.abs(cube[:SLICE_DAYS].values - lst.T).max() < 0.01
    rate = cube.size / float((folder / "kayastha2023.seconds").read_text())
    print(
        f"plain, from {SLICE_DAYS} days: {cube.size / plain_rate:.0f} s; "
        f"glst is {rate / plain_rate:.1f}x faster"
    )
    default = float((folder / "hybrid.seconds").read_text())
    print(f"the default model takes {default * rate / cube.size:.2f} of the time of the paper's")
    print(f"ice adds {float((folder / f'{WITH_ICE}.seconds').read_text()) / default - 1:.0%} to its time")
    print(f"glst runs at {rate / kernel_rate(model):.0%} of the kernel's own rate")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        {"prepare": prepare, "ours": ours, "plain": plain}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for stage, *more in [["prepare"], *(["ours", name] for name in [*MODELS, WITH_ICE]), ["plain"]]:
                subprocess.run([sys.executable, __file__, stage, scratch, *more], check=True)
