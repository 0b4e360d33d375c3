"""WPS intermediate files, format 5, from which metgrid gives WRF its lakes."""

import re
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from dask.utils import format_bytes
from scipy import ndimage

from glst.cube.storage import beside
from glst.errors import GlstError
from glst.exports.grids import ExportGrid, degree_grid, spacing_of
from glst.exports.ice import ice_cover, refuse_unknown_surface, with_ice
from glst.exports.locks import sole_writer
from glst.exports.selection import slabs
from glst.kernels.interpolation import Weights
from glst.mesh.locate import located_weights, triangles
from glst.mesh.sampling import interpolate_cells
from glst.sources.cf.cells import DEGREE_KM
from glst.sources.opening import SourceLike
from glst.version import __version__

_MISSING = -1e30
_SURFACE = 200100.0
_EARTH_RADIUS_KM = 6370.0
_KELVIN = 273.15
_SHORE_KM, _SHORE_CELLS = 5.0, 3  # WRF's shore is not ours, and its sixteen-point stencil reaches two cells
_SOURCE_AT = 44  # bytes into a file
_FIELDS = {
    "SST": ("K", "Lake surface temperature, daily mean"),
    "SEAICE": ("fraction", "Lake ice cover"),
    "LANDSEA": ("proprtn", "0 where SST and SEAICE have values, else 1"),
}


def write_wps(
    cube: xr.Dataset,
    folder: Path,
    overwrite: bool,
    grid: Any = "0.01deg",
    interval_hours: int = 6,
    prefix: str = "GLST",
    ice: SourceLike | None = None,
    open_water: bool = False,
) -> None:
    """A file for each step of each day. Other files in the folder are left alone."""
    hours, step = _hours(interval_hours), _step(grid)
    if not re.fullmatch(r"\w[\w.-]{0,63}", prefix, re.ASCII):
        raise GlstError(f"The prefix {prefix!r} cannot start a file's name. Use letters, digits and `_`.")
    names = {day: {f"{day:%Y-%m-%d}_{hour:02}" for hour in hours} for day in cube.indexes["time"]}
    files = [f"{prefix}:{stamp}" for stamps in names.values() for stamp in stamps]
    if not overwrite:
        _refuse_foreign([folder / name for name in files])
    made, weights, sources = _plan(cube, step)
    # metgrid masks SEAICE with the last LANDSEA that it read, which must therefore be on our grid.
    fields = list(_FIELDS) if ice is not None or open_water or "ice_concentration" in cube else ["SST"]
    land = (sources < 0).astype(">f4").tobytes()
    _require_room(folder, len(files) * len(fields) * sources.size * 4)
    cube = cube.drop_vars(cube.keys() - {"lst", "ice_concentration"})
    cube = cube if ice is None else with_ice(cube, ice)
    refuse_unknown_surface(cube, open_water)
    source = f"glst {__version__}{' SYNTHETIC' * ('synthetic' in cube.attrs)}"
    folder.mkdir(parents=True, exist_ok=True)
    staging = beside(folder / prefix, "new")
    with sole_writer(folder / prefix):
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            for day, values in _days(cube):
                maps = {
                    name: land if name == "LANDSEA" else _map(values[name], weights, sources)
                    for name in fields
                }
                for stamp in names[day]:
                    records = (_field(name, stamp, source, made, step, maps[name]) for name in fields)
                    (staging / f"{prefix}:{stamp}").write_bytes(b"".join(records))
            for name in files:
                (staging / name).replace(folder / name)
        finally:
            shutil.rmtree(staging)


def _hours(interval: int) -> range:
    if interval not in (1, 2, 3, 4, 6, 8, 12, 24):
        raise GlstError(
            f"The interval must be a number of hours that divides a day, such as 6, not {interval}."
        )
    return range(0, 24, int(interval))


def _step(grid: Any) -> float:
    if (spacing := spacing_of(grid)) is None:
        raise GlstError("For WPS, give a spacing such as 0.01deg: metgrid interpolates to the model's grid.")
    return spacing.degrees


def _refuse_foreign(paths: list[Path]) -> None:
    for path in filter(Path.exists, paths):
        with path.open("rb") as file:
            if not file.read(_SOURCE_AT + 5).endswith(b"glst "):
                raise GlstError(
                    f"{path} exists and glst did not make it. Choose another prefix, or ask to `overwrite`."
                )


def _require_room(folder: Path, size: int) -> None:
    free = shutil.disk_usage(next(filter(Path.exists, [folder, *folder.parents]))).free
    if size > free:
        raise GlstError(
            f"The files would take {format_bytes(size)}, and {format_bytes(free)} is free. "
            "Choose a shorter period, fewer lakes or a wider spacing."
        )


def _plan(mesh: xr.Dataset, step: float) -> tuple[ExportGrid, Weights, np.ndarray]:
    """The grid; its water cells' weights; and which of those each cell takes its value from, or -1."""
    triangles(mesh)
    narrowing = np.cos(np.radians(min(np.abs(mesh.lat.values).max(), 85)))
    reach = max(_SHORE_CELLS, _SHORE_KM / DEGREE_KM / step)
    grid = degree_grid(mesh, step, int(np.ceil(reach / narrowing)))
    weights, water = located_weights(mesh, grid.lon, grid.lat)
    if dry := {*mesh.lake.values.tolist()} - {*mesh.lake.values[np.unique(weights.cells)].tolist()}:
        raise GlstError(f"No cell of the grid has its centre in {min(dry)}. Use a finer spacing.")
    number = np.full(grid.lon.shape, -1)
    number.flat[water] = np.arange(len(water))
    distance, nearest = ndimage.distance_transform_edt(number < 0, (1, narrowing), return_indices=True)
    return grid, weights, np.where(distance <= reach, number[*nearest], -1)


def _days(cube: xr.Dataset) -> Iterator[tuple[pd.Timestamp, dict[str, np.ndarray]]]:
    for _, slab in slabs(cube, "Exporting"):
        cover = np.nan_to_num(ice_cover(slab))
        for day, lst, ice in zip(slab.indexes["time"], slab.lst.values, cover, strict=True):
            yield day, {"SST": lst + _KELVIN, "SEAICE": ice}


def _map(nodes: np.ndarray, weights: Weights, sources: np.ndarray) -> bytes:
    return np.append(interpolate_cells(weights, nodes), _MISSING).astype(">f4")[sources].tobytes()


def _field(name: str, stamp: str, source: str, grid: ExportGrid, step: float, values: bytes) -> bytes:
    """Five Fortran records: the version, the field, the grid, whether winds follow the grid, the values."""
    units, meaning = _FIELDS[name]
    text = f"{source:32.32}{name:9}{units:25}{meaning:46}".encode()
    rows, columns = grid.lon.shape
    west = (grid.lon[0, 0] + 180) % 360 - 180
    records = [
        struct.pack(">i", 5),
        struct.pack(">24sf112sfiii", f"{stamp + ':00:00':24}".encode(), 0, text, _SURFACE, columns, rows, 0),
        struct.pack(">8s5f", b"SWCORNER", grid.lat[0, 0], west, step, step, _EARTH_RADIUS_KM),
        struct.pack(">i", 0),
        values,
    ]
    return b"".join(
        part
        for each in records
        for part in (struct.pack(">i", len(each)), each, struct.pack(">i", len(each)))
    )
