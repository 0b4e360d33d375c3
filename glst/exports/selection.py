"""The days and lakes of a cube that are exported, and what the export says of itself."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from glst.cluster.progress import Progress
from glst.cube.variables import VARIABLES, variables_in
from glst.errors import GlstError
from glst.mesh.subsets import as_index
from glst.period import Period
from glst.version import __version__

FORMAT_KEY, FORMAT = "glst_export_format", 1
MOST_BLOCK_DAYS = 122
_BLOCK_VALUES = 5_000_000
_OF_THE_STORE = ("complete", "glst_format", "glst_edition", "coordinates")


def as_cube(cube: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """The cube's variables as (time, node), with all else as loaded coordinates, however it was opened."""
    cube = cube.to_dataset(name=cube.name or "lst") if isinstance(cube, xr.DataArray) else cube
    refuse_unfinished(cube)
    if "lst" in cube and "time" in cube.coords and not cube.time.ndim:
        cube = cube.assign({name: cube[name].expand_dims("time") for name in variables_in(cube)})
    fields = [name for name, array in cube.items() if {"time", "node"} == set(array.dims)]
    others = {name for name, array in cube.items() if array.ndim > 1 and "node" in array.dims}
    if "lst" not in fields or others - VARIABLES.keys() or not cube.lst.size or cube.time.dtype.kind != "M":
        raise GlstError(
            "A cube holds `lst`, and perhaps glst's other variables, along `time` and `node`. "
            "Write other fields with xarray, after `glst.to_grid` if they are wanted on a grid."
        )
    cube = cube.set_coords(cube.keys() - {*fields}).transpose("time", "node", ...)
    cube = cube.assign_coords({name: each.variable.compute() for name, each in cube.coords.items()})
    return cube[fields].assign_coords(cube.coords)


def refuse_unfinished(cube: xr.Dataset) -> None:
    if cube.attrs.get("complete") is False:
        raise GlstError("This cube is unfinished. Repeat the run that wrote it; it will resume.")


def within_period(cube: xr.Dataset, period: str | int | Period | None) -> xr.Dataset:
    """Select a period. The cube may hold only part of a year or a month that is named at either end."""
    if period is None:
        return cube
    days = cube.indexes["time"]
    asked, held = Period.parse(period).holds(days), Period(days.min(), days.max())
    ends = [Period.parse(end) for end in str(period).split("/")]
    if not asked.any() or ends[0].last < held.first or ends[-1].first > held.last:
        raise GlstError(f"The cube does not hold the period {period}. Choose one within {held}.")
    return cube.isel(time=as_index(asked))


def block_days(cube: xr.Dataset) -> int:
    return int(np.clip(_BLOCK_VALUES // cube.sizes["node"], 1, MOST_BLOCK_DAYS))


def slab_days(cube: xr.Dataset) -> int:
    """How many days are read at once: on most meshes a year, as the cube's chunks are."""
    return 3 * block_days(cube)


def slabs(cube: xr.Dataset, title: str, years_at_once: bool = False) -> Iterator[tuple[int, xr.Dataset]]:
    """Runs of days in this process's memory, each with the index of its first."""
    days, step = cube.sizes["time"], slab_days(cube)
    if years_at_once:  # as many as a small mesh allows
        step *= max(1, _BLOCK_VALUES // (step * cube.sizes["node"]))
    with Progress(title, days) as progress:
        for first in range(0, days, step):
            yield first, cube.isel(time=slice(first, first + step)).compute()
            progress.advance(step)


def provenance(cube: xr.Dataset) -> dict[str, Any]:
    """The cube's attributes, in types that netCDF holds."""
    kept = {str(key): _plain(value) for key, value in cube.attrs.items() if key not in _OF_THE_STORE}
    if "glst_edition" in cube.attrs:
        kept["cube_edition"] = cube.attrs["glst_edition"]
    history = filter(None, [kept.get("history"), f"exported by glst {__version__}"])
    return {"title": "Daily lake surface temperature", **kept, "history": "\n".join(history)}


def _plain(value: Any) -> Any:
    return json.dumps(value) if value is None or isinstance(value, bool | dict | list) else value
