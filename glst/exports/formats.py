"""`export`: the format, the options that suit it, and what it may overwrite."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

from glst.cluster.machine import SMALL_JOB_VALUES
from glst.cube.reading import open_cube
from glst.cube.resumable import is_grid_store
from glst.cube.storage import MARKER, local_path
from glst.cube.store import write
from glst.errors import GlstError
from glst.exports import netcdf, tables
from glst.exports.grid_store import refuse_other_than_grid, write_store
from glst.exports.locks import sole_writer
from glst.exports.points import Points
from glst.exports.raster import Raster, plan_raster
from glst.exports.selection import as_cube, provenance, within_period
from glst.exports.wps import write_wps
from glst.io.folders import refuse_foreign
from glst.mesh.subsets import within_lakes
from glst.period import Period
from glst.sources.opening import SourceLike

_SUFFIXES = {".nc": "netcdf", ".nc4": "netcdf", ".zarr": "zarr", ".csv": "csv"}
_OPTIONS = {
    "netcdf": {"grid"},
    "zarr": {"grid"},
    "csv": {"points"},
    "wps": {"grid", "interval_hours", "prefix", "ice", "open_water"},
}
_LONG_CHUNK_DAYS = 1100


def export(
    cube: xr.Dataset | xr.DataArray | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    period: str | int | Period | None = None,
    lakes: Sequence[str] | None = None,
    grid: Any = None,
    format: str | None = None,
    points: Points | None = None,
    interval_hours: int | None = None,
    prefix: str | None = None,
    ice: SourceLike | None = None,
    open_water: bool = False,
    overwrite: bool = False,
) -> Path:
    """Write some days and lakes of a cube for another tool, in bounded memory.

    Parameters
    ----------
    cube : xarray.Dataset, xarray.DataArray or path
        A cube, its store, or a run's output folder.
    out : str or path
        `*.nc` or `*.zarr` for the mesh or a grid; `*.csv` for lake means or points; a folder for WPS.
    period : str or int, optional
        Such as "2015/2020". By default, all days.
    lakes : sequence of str, optional
        By default, all.
    grid : str, xarray object or catalog entry, optional
        As for `to_grid`. Without it, netCDF and Zarr are on the mesh.
    format : {"netcdf", "zarr", "csv", "wps"}, optional
        By default, as the suffix of `out` says.
    points : path, pandas.DataFrame, mapping or "buoys", optional
        For CSV: places with a name, and `lon` and `lat` in degrees. Without them, lake means are written.
    interval_hours : int, optional
        For WPS: the hours between files. By default 6.
    prefix : str, optional
        For WPS: the start of the files' names. By default "GLST".
    ice : xarray object, path or catalog entry, optional
        For WPS: charts, which replace the cube's own ice. In a cube with no ice, days near freezing need
        them, or `open_water`.
    open_water : bool
        For WPS: assume no ice where none is known.
    overwrite : bool
        Replace an existing output. Without it, only glst's own exports are replaced.

    Returns
    -------
    pathlib.Path
        The output.
    """
    out = local_path(out)
    cube = store_in(cube) if isinstance(cube, str | os.PathLike) else cube
    given = {"grid": grid, "points": points, "interval_hours": interval_hours, "prefix": prefix, "ice": ice}
    options: dict[str, Any] = {
        key: value for key, value in (given | {"open_water": open_water or None}).items() if value is not None
    }
    format = _format(out, format, options)
    _refuse_inputs(out, [cube, grid, points, ice])
    _refuse_existing(out, format, grid is not None, overwrite)
    stored = not isinstance(cube, xr.Dataset | xr.DataArray)
    whole = as_cube(cube if isinstance(cube, xr.Dataset | xr.DataArray) else open_cube(cube))
    chosen = within_lakes(within_period(whole, period), lakes)
    raster = None if grid is None or format == "wps" else plan_raster(chosen, grid, whole)
    out.parent.mkdir(parents=True, exist_ok=True)
    if format == "zarr" and raster is None:
        write(chosen.assign_attrs(provenance(chosen)), out)
        return out
    with _readable_by_days(chosen, out.parent, stored) as chosen:
        if format == "wps":
            write_wps(chosen, out, overwrite, **options)
        elif format == "zarr" and raster:
            # Arithmetic keeps a cube's attributes, so only one opened here is known by its edition.
            write_store(chosen, raster, out, whole.attrs["glst_edition"] if stored else None)
        else:
            _write_file(chosen, out, format, raster, points)
    return out


def is_small_export(path: Path, period: str | None) -> bool:
    """Whether so little of a stored cube is read that workers would take longer to start than to help."""
    return within_period(open_cube(store_in(path)), period).lst.size < SMALL_JOB_VALUES / 4


def store_in(path: str | os.PathLike[str]) -> Path:
    """The path of a cube, given that or a run's output folder."""
    of_a_run = local_path(path) / "lst.zarr"
    return of_a_run if of_a_run.is_dir() else Path(path)


def _write_file(
    cube: xr.Dataset, out: Path, format: str, raster: Raster | None, points: Points | None
) -> None:
    with sole_writer(out):
        if raster is not None:
            netcdf.write_raster(cube, raster, out)
        elif format == "netcdf":
            netcdf.write_ugrid(cube, out)
        elif points is not None:
            tables.write_points(cube, points, out)
        else:
            tables.write_means(cube, out)


def _format(out: Path, stated: str | None, options: dict[str, Any]) -> str:
    format = stated.lower() if stated else _SUFFIXES.get(out.suffix.lower(), "")
    if format not in _OPTIONS:
        raise GlstError(
            f"{stated or out.name!r} names no format. End the output in .nc, .zarr or .csv, "
            f"or give `format` as one of {', '.join(_OPTIONS)}."
        )
    if extra := options.keys() - _OPTIONS[format]:
        raise GlstError(f"`{min(extra)}` does not apply to {format}. Leave it out.")
    return format


def _refuse_inputs(out: Path, inputs: list[Any]) -> None:
    for path in filter(Path.exists, _paths(inputs)):
        if out.is_relative_to(path) or (out.suffix == ".zarr" and path.is_relative_to(out)):
            raise GlstError(f"Writing {out} would change the input {path}. Choose another output.")


def _paths(given: Any) -> Iterator[Path]:
    if isinstance(given, xr.Dataset | xr.DataArray):
        yield from _paths(given.encoding.get("source"))
    elif isinstance(given, str | os.PathLike):
        yield Path(given).expanduser().resolve()
    elif isinstance(given, Mapping):
        yield from _paths(given.get("path"))
    elif isinstance(given, list | tuple):
        for each in given:
            yield from _paths(each)


def _refuse_existing(out: Path, format: str, gridded: bool, overwrite: bool) -> None:
    if not out.exists():
        return
    if out.is_dir() != (format in ("zarr", "wps")):
        raise GlstError(
            f"{out} is a {'folder' if out.is_dir() else 'file'}, unlike {format}. Choose another output."
        )
    if format == "zarr" and any((out / name).exists() for name in ("zarr.json", ".zgroup")):
        if not gridded:
            refuse_foreign(out, MARKER)  # as `write` would, whatever `overwrite` says
        replaceable = gridded and is_grid_store(out)
    elif format == "zarr":
        return refuse_other_than_grid(out)  # a folder of other things is never removed
    else:
        replaceable = format == "wps" or (format == "netcdf" and netcdf.is_export(out))
    if not (replaceable or overwrite):
        raise GlstError(f"{out} exists. Choose another output, or ask to `overwrite` it (--overwrite).")


@contextmanager
def _readable_by_days(cube: xr.Dataset, folder: Path, stored: bool) -> Iterator[xr.Dataset]:
    """Store a lazy reconstruction first. Otherwise the model would run over all years for each year read."""
    if stored or max(cube.lst.chunksizes.get("time", [0])) <= _LONG_CHUNK_DAYS:
        yield cube
        return
    with tempfile.TemporaryDirectory(prefix=".glst-", dir=folder) as scratch:
        copy = write(cube, Path(scratch) / "lst.zarr")
        yield cube.copy(data={name: copy[name].data for name in cube})
