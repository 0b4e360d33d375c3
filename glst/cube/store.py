"""Write a cube to Zarr, region by region, so that a killed write resumes.

Until the last region is in, `complete` is false and `lst` is called `unfinished_lst`: code that
ignores attributes cannot take half a cube for a whole one.
"""

import json
import logging
import shutil
import uuid
from os import PathLike
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
import zarr
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from glst.cluster import compute
from glst.cube.reconstruction import Recipe
from glst.cube.storage import (
    FORMAT,
    MARKER,
    MISSING,
    UNFINISHED,
    beside,
    local_path,
    pack,
    packed_encoding,
    publish,
    quiet_zarr,
    recorded,
    replacement,
)
from glst.errors import GlstError
from glst.fingerprint import fingerprint
from glst.folders import exclusive, refuse_foreign
from glst.models.forcing import BLOCK_NODES, as_task
from glst.progress import gather

log = logging.getLogger(__name__)
_CHUNK_DAYS = 366


def write(cube: xr.Dataset | xr.DataArray, path: str | PathLike[str]) -> xr.Dataset:
    """Compute a cube into a Zarr store on the current Dask cluster, and open the result lazily.

    A cube straight from `reconstruct` keeps whatever regions of the store are already right.
    One that has been altered since is written whole, and replaces the store only when it is done.
    """
    path = local_path(path)
    refuse_foreign(path, MARKER)
    cube = cube.to_dataset(name=cube.name or "lst") if isinstance(cube, xr.DataArray) else cube
    if cube.attrs.get("complete") is False:
        raise GlstError("This cube comes from an unfinished store. Finish that one first.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with exclusive(beside(path, "lock"), path), quiet_zarr():
        if _is_unaltered(cube):
            _write_regions(cube, cube.encoding["recipe"], path)
        else:
            _write_whole(cube, path)
    return open_cube(path)


def open_cube(path: str | PathLike[str]) -> xr.Dataset:
    """`xarray.open_zarr`, but refusing a cube that is unfinished or of an unknown format."""
    path = local_path(path)
    if not (path / MARKER).is_dir():
        raise GlstError(f"{path} is not a cube that glst wrote.")
    attributes = zarr.open_group(path, mode="r").attrs
    if attributes.get("glst_format") != FORMAT:
        raise GlstError(f"{path} has format {attributes.get('glst_format')}, not {FORMAT}. Upgrade glst.")
    if not attributes.get("complete"):
        raise GlstError(f"{path} is unfinished. Repeat the run that wrote it; it will resume.")
    cube = xr.open_zarr(path)
    cube = cube.set_coords([name for name in ("mesh",) if name in cube])
    cube = _with_loaded_coordinates(cube)
    for array in cube.values():
        if array.chunks:
            array.data = array.data.map_blocks(
                _unless_rewritten, path, cube.attrs["glst_edition"], meta=array.data
            )
    return cube.assign_coords(lake=cube.lake.astype(object).variable) if "lake" in cube.coords else cube


def _unless_rewritten(block: np.ndarray, path: Path, edition: str) -> np.ndarray:
    """An open cube keeps its old coordinates, which must not label a later cube's values."""
    if json.loads((path / "zarr.json").read_bytes())["attributes"].get("glst_edition") != edition:
        raise GlstError(f"{path} has been rewritten since it was opened. Open it again.")
    return block


def _with_loaded_coordinates(cube: xr.Dataset) -> xr.Dataset:
    return cube.assign_coords(
        {name: coordinate.variable.compute() for name, coordinate in cube.coords.items()}
    )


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
            name: array.variable.chunk({dim: chunks.get(str(dim), -1) for dim in array.dims})
            for name, array in cube.items()
        }
    )
    cube = _with_loaded_coordinates(cube)
    with replacement(path) as new:
        gather([compute(cube.to_zarr(new, compute=False, zarr_format=3))], "Writing")


def _write_regions(cube: xr.Dataset, recipe: Recipe, path: Path) -> None:
    names = list(recipe.array_names)
    frame = cube.drop_vars(names)
    details = {name: (variable.dims, variable.attrs) for name, variable in cube.variables.items()}
    layout = fingerprint(FORMAT, frame, details, recipe.region_nodes)
    if recorded(path / MARKER).get("fingerprint") != layout:
        with replacement(path, fingerprint=layout) as new:
            _write_frame(cube, recipe, new)
    done = [
        recorded(path / MARKER / str(index)) == _record(path, names, index, region.fingerprint)
        for index, region in enumerate(recipe.regions)
    ]
    todo = [index for index, finished in enumerate(done) if not finished]
    if any(done):
        log.info("%d of %d regions of %s are already written.", sum(done), len(done), path.name)
    if todo:
        publish(path, names, cube.attrs, complete=False)
        _compute_regions(recipe, path, todo)
    publish(
        path,
        names,
        {
            **cube.attrs,
            "glst_edition": fingerprint(layout, [region.fingerprint for region in recipe.regions]),
        },
        complete=True,
    )


def _record(path: Path, names: list[str], index: int, made_from: str) -> dict[str, Any]:
    """What a region was made from, and its files' size, so that one lost or cut short is written again."""
    folders = [path / (prefix + name) for name in names for prefix in ("", UNFINISHED)]
    size = sum(chunk.stat().st_size for folder in folders for chunk in folder.glob(f"c/*/{index}"))
    return {"fingerprint": made_from, "bytes": size}


def _write_frame(cube: xr.Dataset, recipe: Recipe, path: Path) -> None:
    """The coordinates, and empty arrays for the temperatures."""
    names = list(recipe.array_names)
    empty = {
        UNFINISHED + name: (cube[name].dims, da.empty_like(cube[name].data), cube[name].attrs)
        for name in names
    }
    frame = cube.drop_vars(names).drop_encoding().assign(empty)
    frame.attrs = {"glst_format": FORMAT, "complete": False}
    chunks = min(_CHUNK_DAYS, cube.sizes["time"]), min(recipe.region_nodes, cube.sizes["node"])
    encoding = dict.fromkeys(empty, packed_encoding(chunks))
    _ugrid_layout(frame).to_zarr(path, encoding=encoding, compute=False, zarr_format=3, safe_chunks=False)


def _compute_regions(recipe: Recipe, path: Path, todo: list[int]) -> None:
    names, tasks = list(recipe.array_names), []
    for index in todo:
        nodes = slice(index * recipe.region_nodes, (index + 1) * recipe.region_nodes)
        if (path / MARKER / str(index)).exists():  # from other inputs: clear it before anything new comes
            shutil.rmtree(path / MARKER / str(index))
            for name in names:
                zarr.open_array(path / (UNFINISHED + name), mode="r+")[:, nodes] = MISSING
        pieces, made_from = recipe.regions[index]
        tasks.append(dask.delayed(_write_region)(path, names, index, nodes, made_from, *map(as_task, pieces)))
    # Fused with its inference: at each step between the two, a worker would start on another block.
    keys = [task.key for task in tasks]
    graph = da.optimize(HighLevelGraph.merge(*(task.dask for task in tasks)), keys)
    gather(compute([Delayed(key, graph) for key in keys]), "Reconstructing")


def _write_region(
    path: Path, names: list[str], index: int, nodes: slice, made_from: str, *pieces: np.ndarray
) -> None:
    for output, name in enumerate(names):
        packed = np.concatenate([pack(piece[:, output].T) for piece in pieces], axis=1)
        zarr.open_array(path / (UNFINISHED + name), mode="r+")[:, nodes] = packed
    record = _record(path, names, index, made_from)
    zarr.create_group(path / MARKER / str(index), attributes=record, overwrite=True)
