"""Mesh to raster beside SciPy, and the whole 1 km cube written. Takes the path of a full-size cube."""

import sys
import tempfile
import time
from pathlib import Path

import dask
import numpy as np
import pyproj
import xarray as xr
from common import CORES, best_rate, full_cube, peak_memory
from scipy.interpolate import LinearNDInterpolator

import glst
from glst.cluster import connect

DAYS = 122
SCIPY_DAYS = 8


def beside_scipy(path):
    """One core each, with weights and triangulation made beforehand. SciPy is asked for the water alone."""
    cube = glst.open_cube(path)
    cube = cube.drop_vars(cube.keys() - {"lst"}).isel(time=slice(150, 150 + DAYS)).load()
    start = time.perf_counter()
    gridded = glst.to_grid(cube).lst
    print(f"Grid {gridded.shape[1:]} and its weights: {time.perf_counter() - start:.1f} s")
    water = gridded.lake_index.values > 0
    cells = np.column_stack([each[water] for each in np.meshgrid(gridded.x, gridded.y)])
    nodes = np.column_stack(pyproj.Proj(pyproj.CRS.from_cf(gridded.crs.attrs))(cube.lon, cube.lat))
    triangulation, lst = LinearNDInterpolator(nodes, np.zeros(len(nodes))).tri, cube.lst.values

    def scipy_maps(days):
        maps = np.full((len(days), *water.shape), np.nan, np.float32)
        maps[:, water] = LinearNDInterpolator(triangulation, days.T)(cells).T
        return maps

    ours = best_rate(lambda: gridded.compute(scheduler="synchronous"), DAYS)
    daily = best_rate(lambda: [scipy_maps(day[None]) for day in lst[:SCIPY_DAYS]], SCIPY_DAYS, 3)
    stacked = best_rate(lambda: scipy_maps(lst), DAYS, 3)
    blank = best_rate(lambda: np.full(gridded.shape, np.nan, np.float32), DAYS)
    difference = np.abs(gridded[:1].values - scipy_maps(lst[:1]))
    print(f"{water.sum():,} cells of water; median difference from SciPy {np.nanmedian(difference):.0e} C")
    print(f"Maps a second: glst {ours:.0f}")
    print(f"  SciPy, a day a call: {daily:.1f} ({ours / daily:.1f}x)")
    print(f"  SciPy, {DAYS} days a call: {stacked:.1f} ({ours / stacked:.1f}x)")
    print(f"  only filling the maps with NaN: {blank:.0f}")


def write_whole(path, out):
    """From a cold start: the cluster, the weights, reading and writing."""
    start = time.perf_counter()
    with connect(workers=CORES), peak_memory() as peak:
        glst.export(path, out, grid="1km")
    seconds, disk = time.perf_counter() - start, sum(file.stat().st_size for file in out.rglob("*"))
    gridded = xr.open_zarr(out)
    water = int((gridded.lake_index > 0).sum())
    assert gridded.lst[-1].count().compute() == water
    print(
        f"{list(gridded)}, {water * gridded.sizes['time']:,} values each: {seconds:.0f} s; "
        f"{peak[0] / 1e9:.2f} GB of memory; {disk / 1e9:.2f} GB on disk"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with connect(workers=CORES):
            path = Path(sys.argv[1]) if sys.argv[1:] else full_cube(folder)
        with dask.config.set(scheduler="synchronous"):
            beside_scipy(path)
        write_whole(path, Path(folder) / "lst_grid.zarr")
