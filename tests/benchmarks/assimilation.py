"""What assimilating daily maps adds to a cube's time and memory, and how that grows with the mesh."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import shapely
from common import CORES, peak_memory, quick_model

import glst
from glst.cluster import connect
from glst.demo import synthetic_target
from glst.sources.synthetic import synthetic_weather

MAP_STEP = 0.04  # degrees
PACKED = {"lst": {"dtype": "int16", "scale_factor": np.float32(0.01), "_FillValue": -32768}}


def prepare(folder, mesh, period, observed):
    with connect(workers=CORES):
        synthetic_weather(period).to_netcdf(folder / "weather.nc")
        model = quick_model({"name": "hybrid", "steps": 50}, mesh)
    for year in observed:
        maps = synthetic_target(mesh, str(year), MAP_STEP).compute()
        maps.to_netcdf(folder / f"maps{year}.nc", encoding=PACKED)
    return model


def timed(mesh, period, observed):
    """The seconds of the model's cube, and of the best estimate after it. A cold start is counted."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = prepare(folder, mesh, period, observed)
        start = time.perf_counter()
        with connect(workers=CORES), peak_memory() as peak:
            cube = glst.reconstruct(model, folder / "weather.nc", same_product=True)
            cube = glst.write(cube, folder / "background.zarr")
            alone = time.perf_counter() - start
            best = glst.assimilate(cube, model, {"maps": folder / "maps*.nc"})
            read = time.perf_counter() - start - alone
            best = glst.write(best, folder / "lst.zarr")
            whole = time.perf_counter() - start
        assert best.observed_share.sel(time=str(observed[-1])).mean() > 0.5
    print(
        f"{cube.lst.shape}, {len(observed)} years of maps: the model {alone:.0f} s; "
        f"with the maps {whole:.0f} s ({whole / alone:.2f}x), "
        f"{read:.0f} s of it reading them; {peak[0] / 1e9:.1f} GB",
        flush=True,
    )
    return whole


def full_cube():
    timed(glst.great_lakes_mesh(), "1979/2020", range(1995, 2021))


def finer_mesh():
    outline = {"oval": shapely.affinity.scale(shapely.Point(-87, 44).buffer(1), 0.9, 1.2)}
    meshes = [glst.mesh_from_outlines(outline, coast_km=size, offshore_km=size) for size in (2.5, 0.79)]
    small, large = (timed(mesh, "2017/2020", range(2018, 2021)) for mesh in meshes)
    print(f"{meshes[1].sizes['node'] / meshes[0].sizes['node']:.1f} times the nodes: {large / small:.1f}x")


if __name__ == "__main__":
    for part in (full_cube, finer_mesh):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
