"""Write a cube to Zarr, region by region, so that a killed write resumes.

Until the last region is in, `complete` is false and `lst` is called `unfinished_lst`: code that ignores
attributes cannot take half a cube for a whole one. A finished cube stays until its successor is whole.
"""

import logging
import shutil
import uuid
from functools import partial
from os import PathLike
from pathlib import Path

import dask
import dask.array as da
import xarray as xr

from glst.cluster import compute, current_client, gpu_request
from glst.cluster.progress import gather
from glst.cluster.worker_files import chunked
from glst.cube.reading import open_cube, with_loaded_coordinates
from glst.cube.reconstruction import Recipe
from glst.cube.regions import StoredRegion
from glst.cube.storage import (
    FORMAT,
    MARKER,
    UNFINISHED,
    beside,
    local_path,
    packed_encoding,
    publish,
    quiet_zarr,
    recorded,
    replacement,
    seal,
    share_regions,
    take_place,
)
from glst.errors import GlstError
from glst.forcing.preparation import BLOCK_NODES, as_task
from glst.io.fingerprint import fingerprint
from glst.io.folders import disk_errors, exclusive, refuse_foreign

log = logging.getLogger(__name__)
_CHUNK_DAYS = 366


def write(cube: xr.Dataset | xr.DataArray, path: str | PathLike[str]) -> xr.Dataset:
    """Compute a cube into a Zarr store on the current Dask cluster, and open the result lazily.

    A cube straight from `reconstruct` keeps whatever regions and days of the store are already right.
    One that has been altered since is written whole.
    """
    path = local_path(path)
    refuse_foreign(path, MARKER)
    cube = cube.to_dataset(name=cube.name or "lst") if isinstance(cube, xr.DataArray) else cube
    if cube.attrs.get("complete") is False:
        raise GlstError("This cube comes from an unfinished store. Finish that one first.")
    with disk_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with exclusive(beside(path, "lock"), path), quiet_zarr():
            if _is_unaltered(cube):
                _write_regions(cube, cube.encoding["recipe"], path)
            else:
                _write_whole(cube, path)
            shutil.rmtree(beside(path, "next"), ignore_errors=True)
    return open_cube(path)


def _is_unaltered(cube: xr.Dataset) -> bool:
    names = {name: getattr(array.data, "name", None) for name, array in cube.items()}
    same_axes = all(array.dims == ("time", "node") for array in cube.values())
    return same_axes and "recipe" in cube.encoding and names == cube.encoding["recipe"].array_names


def _ugrid_layout(cube: xr.Dataset) -> xr.Dataset:
    """UGRID readers look for the topology among the data variables."""
    return cube.reset_coords("mesh") if {"mesh", "face_nodes"} <= set(cube.coords) else cube


def _write_whole(cube: xr.Dataset, path: Path) -> None:
    chunks = {"time": _CHUNK_DAYS, "node": BLOCK_NODES}
    cube = _ugrid_layout(cube.drop_encoding())
    cube.attrs = {
        **cube.attrs,
        "glst_format": FORMAT,
        "complete": True,
        "altered": "after reconstruction",
        "glst_edition": uuid.uuid4().hex,
    }
    cube = cube.assign(
        {
            name: chunked(array.variable, {dim: chunks.get(str(dim), -1) for dim in array.dims})
            for name, array in cube.items()
        }
    )
    with replacement(path) as new:
        gather(compute([with_loaded_coordinates(cube).to_zarr(new, compute=False, zarr_format=3)]), "Writing")
        seal(new)


def _write_regions(cube: xr.Dataset, recipe: Recipe, path: Path) -> None:
    names, layout = list(recipe.array_names), _layout(cube, recipe)
    edition = fingerprint(layout, [region.fingerprint for region in recipe.regions])
    successor = beside(path, "next")
    if successor.exists() and not path.exists():
        successor.rename(path)
    work = path
    if not _has_frame(path, cube, layout) or _unwritten(path, recipe):
        work = successor if recorded(path).get("complete") else path
        if not _has_frame(work, cube, layout):
            _start(cube, recipe, layout, work, donors=[work, path])
    todo = _unwritten(work, recipe)
    if len(todo) < len(recipe.regions):
        log.info(
            "%d of %d regions of %s are already written.",
            len(recipe.regions) - len(todo),
            len(recipe.regions),
            path.name,
        )
    if todo:
        publish(work, names, cube.attrs, complete=False)
        _compute_regions(recipe, todo)
    publish(work, names, {**cube.attrs, "glst_edition": edition}, complete=True)
    if work != path:
        take_place(work, path)


def _layout(cube: xr.Dataset, recipe: Recipe) -> dict[str, str | int]:
    """Stores of one `origin` hold the same nodes from the same first day, in the same chunks."""
    frame = cube.drop_vars(list(recipe.array_names))
    details = {name: (variable.dims, variable.attrs) for name, variable in cube.variables.items()}
    origin = (
        FORMAT,
        frame.drop_dims("time"),
        str(recipe.inference.period.first),
        list(recipe.array_names),
        recipe.region_nodes,
    )
    return {
        "origin": fingerprint(origin),
        "frame": fingerprint(origin, frame, details),
        "days": cube.sizes["time"],
        "regions": len(recipe.regions),
    }


def _has_frame(path: Path, cube: xr.Dataset, layout: dict[str, str | int]) -> bool:
    if recorded(path / MARKER) != layout:
        return False
    try:
        stored = xr.open_zarr(path, chunks=None, consolidated=False)
        return all(stored[name].variable.equals(each.variable) for name, each in cube.coords.items())
    except (OSError, RuntimeError, ValueError, KeyError):
        return False


def _unwritten(path: Path, recipe: Recipe) -> list[StoredRegion]:
    stored = [StoredRegion(path, list(recipe.array_names), index) for index in range(len(recipe.regions))]
    return [
        each
        for each, region in zip(stored, recipe.regions, strict=True)
        if each.record.get("fingerprint") != region.fingerprint or not each.is_whole()
    ]


def _start(
    cube: xr.Dataset, recipe: Recipe, layout: dict[str, str | int], path: Path, donors: list[Path]
) -> None:
    """A store with the cube's coordinates, and the regions of the first donor that the cube may build on."""
    names = list(recipe.array_names)
    empty = {
        UNFINISHED + name: (
            cube[name].dims,
            da.empty(cube[name].shape, dtype="f4", chunks=-1),
            cube[name].attrs,
        )
        for name in names
    }
    frame = cube.drop_vars(names).drop_encoding().assign(empty)
    frame.attrs = {"glst_format": FORMAT, "complete": False}
    encoding = dict.fromkeys(
        empty, packed_encoding((_CHUNK_DAYS, min(recipe.region_nodes, cube.sizes["node"])))
    )
    records = {donor: recorded(donor / MARKER) for donor in donors}
    usable = [
        donor
        for donor, own in records.items()
        if own.get("origin") == layout["origin"] and own["days"] <= layout["days"]
    ]
    with replacement(path, **layout) as new:
        _ugrid_layout(frame).to_zarr(new, encoding=encoding, compute=False, zarr_format=3, safe_chunks=False)
        for donor in usable[:1]:
            share_regions(donor, new, names)


def _compute_regions(recipe: Recipe, todo: list[StoredRegion]) -> None:
    gpu = gpu_request(current_client()) if recipe.has_network and recipe.inference.engine != "numba" else None
    tasks = []
    for stored in todo:
        blocks, made_from = recipe.regions[stored.index]
        chunks = [[as_task(array) for array in block] for block in blocks]
        write = partial(
            stored.write, stored.index * recipe.region_nodes, made_from, recipe.inference, recipe.resumable
        )
        with dask.annotate(**({"resources": gpu} if gpu else {})):
            tasks.append(dask.delayed(write)(*chunks, dask_key_name=f"reconstruct-{uuid.uuid4().hex}"))
    gather(compute(tasks), "Reconstructing")
