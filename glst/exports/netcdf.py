"""netCDF, on the mesh or on a grid. This process alone writes, a run of days at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numpy as np
import xarray as xr
from isal import isal_zlib
from numcodecs import Shuffle

from glst.cluster import machine
from glst.cube.storage import UNFINISHED
from glst.cube.variables import VARIABLES
from glst.exports.raster import Raster, RasterTile, on_raster
from glst.exports.selection import FORMAT, FORMAT_KEY, block_days, provenance, slabs
from glst.io.folders import replacing
from glst.mesh.locate import triangles

_CHUNK_NODES = 4096
_MOST_THREADS = 8
_TIME = {"units": "days since 1970-01-01 00:00:00", "calendar": "proleptic_gregorian", "dtype": "float64"}
_UNITS_METADATA = {"degC": "temperature: on_scale", "K": "temperature: difference"}


def is_export(path: Path) -> bool:
    try:
        with netCDF4.Dataset(path) as file:
            return FORMAT_KEY in file.ncattrs()
    except OSError:
        return False


def write_ugrid(cube: xr.Dataset, path: Path) -> None:
    layout = cube.copy()
    layout.attrs = provenance(cube)
    if "face_nodes" in cube.coords:
        triangles(cube)
        # UGRID readers look for the topology among the data variables.
        layout = layout.reset_coords(["mesh", "face_nodes"])
    else:
        layout = layout.drop_vars("mesh", errors="ignore").drop_dims("footprint", errors="ignore")
        layout.attrs["Conventions"] = "CF-1.11"
        for array in layout.values():
            array.attrs = {
                key: value for key, value in array.attrs.items() if key not in ("mesh", "location")
            }
    chunks = block_days(cube), _CHUNK_NODES
    with _writing(layout, list(map(str, cube)), path, chunks) as variables:
        for first, slab in slabs(cube, "Exporting"):
            for name, variable in variables.items():
                variable[first : first + slab.sizes["time"]] = slab[name].values


def write_raster(cube: xr.Dataset, raster: Raster, path: Path) -> None:
    """Write a cube on a raster as netCDF. Tiles of land are never written, and take no room."""
    layout, days = on_raster(cube, raster), block_days(cube)
    with (
        _writing(layout, list(map(str, cube)), path, raster.chunks(days)) as variables,
        ThreadPoolExecutor(min(machine.cores(), _MOST_THREADS)) as threads,
    ):
        for first, slab in slabs(cube, "Exporting"):
            for (name, variable), day in product(variables.items(), range(0, slab.sizes["time"], days)):
                compress = partial(_compressed, slab[name].values[day : day + days], name, variable.chunks)
                for tile, chunk in zip(
                    raster.wet_tiles, threads.map(compress, raster.wet_tiles), strict=True
                ):
                    variable.id.write_direct_chunk((first + day, tile.rows.start, tile.columns.start), chunk)


def _compressed(block: np.ndarray, name: str, shape: tuple[int, ...], tile: RasterTile) -> bytes:
    """One chunk as HDF5 stores it: shuffled and deflated. HDF5's own zlib is slower, and uses one core."""
    # Steps of a power of two, finer than the cube's own, compress to a third.
    steps = np.float32(2 ** np.ceil(np.log2(2 / VARIABLES[name].step)))
    maps = tile.maps(np.rint(tile.interpolate(block) * steps) / steps)
    if maps.shape != shape:
        missing = [(0, whole - size) for whole, size in zip(shape, maps.shape, strict=True)]
        maps = np.pad(maps, missing, constant_values=np.nan)
    return isal_zlib.compress(Shuffle(maps.itemsize).encode(maps), 1)


@contextmanager
def _writing(
    layout: xr.Dataset, names: list[str], path: Path, chunks: tuple[int, ...]
) -> Iterator[dict[str, Any]]:
    """Yield empty HDF5 datasets to fill. They, and then the file, get their names only once that is done."""
    with replacing(path) as unfinished:
        _write_frame(layout.drop_vars(names), unfinished)
        with netCDF4.Dataset(unfinished, "a") as file:
            for name in names:
                _create(file, layout[name], chunks)
        with h5py.File(unfinished, "r+") as file:
            for name in names:
                file[UNFINISHED + name].resize(layout[name].shape)
            yield {name: file[UNFINISHED + name] for name in names}
        with netCDF4.Dataset(unfinished, "a") as file:
            for name in names:
                file.renameVariable(UNFINISHED + name, name)


def _write_frame(frame: xr.Dataset, path: Path) -> None:
    frame = frame.drop_encoding().assign_attrs({FORMAT_KEY: np.int32(FORMAT)})
    encoding: dict[Any, dict[str, Any]] = {}
    for name, variable in list(frame.variables.items()):
        if variable.dtype.kind in "OUT":
            frame[name] = variable.dims, np.array(variable.values.tolist(), object), variable.attrs
        elif variable.ndim:
            encoding[name] = {"_FillValue": None, "zlib": True, "complevel": 1, "chunksizes": variable.shape}
        frame[name].attrs = _described(variable.attrs)
    frame["time"].attrs |= {"standard_name": "time", "axis": "T", "units_metadata": "leap_seconds: none"}
    encoding["time"] |= _TIME
    frame.to_netcdf(path, engine="netcdf4", encoding=encoding, unlimited_dims=["time"])


def _described(attributes: dict[Any, Any]) -> dict[Any, Any]:
    """Add what CF asks of temperatures, and restore the type of the integers that Zarr keeps as JSON."""
    described = {key: np.int32(value) if type(value) is int else value for key, value in attributes.items()}
    if meaning := _UNITS_METADATA.get(attributes.get("units", "")):
        described.setdefault("units_metadata", meaning)
    return described


def _create(file: netCDF4.Dataset, array: xr.DataArray, chunks: tuple[int, ...]) -> None:
    variable = file.createVariable(
        UNFINISHED + str(array.name),
        "f4",
        tuple(map(str, array.dims)),
        compression="zlib",
        complevel=1,
        shuffle=True,
        chunksizes=np.minimum(chunks, array.shape).tolist(),
        fill_value=np.float32(np.nan),
    )
    coordinates = sorted(str(name) for name in array.coords if name not in array.dims)
    variable.setncatts(_described(array.attrs) | {"coordinates": " ".join(coordinates)})
