"""Write a cube to Zarr, region by region, so that a killed write resumes.

Until the last region is in, `complete` is false and `lst` is called `unfinished_lst`: code that
ignores attributes cannot take half a cube for a whole one.
"""

import json
import logging
import shutil
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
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
from zarr.codecs import BloscCodec, Crc32cCodec

from glst.cluster import compute
from glst.cube.reconstruction import Recipe
from glst.errors import GlstError
from glst.fingerprint import fingerprint
from glst.folders import exclusive, refuse_foreign
from glst.models.forcing import BLOCK_NODES, as_task
from glst.progress import gather

log = logging.getLogger(__name__)
FORMAT = 1
MARKER = _PROGRESS = "glst_progress"  # a group in the store, with a group for each finished region
_UNFINISHED = "unfinished_"
_CHUNK_DAYS = 366
_STEP = 0.01
_MISSING = np.iinfo(np.int16).min
_CODECS = (BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"), Crc32cCodec())


def write(cube: xr.Dataset | xr.DataArray, path: str | PathLike[str]) -> xr.Dataset:
    """Compute a cube into a Zarr store on the current Dask cluster, and open the result lazily.

    A cube straight from `reconstruct` keeps whatever regions of the store are already right.
    One that has been altered since is written whole, and replaces the store only when it is done.
    """
    path = _local(path)
    refuse_foreign(path, MARKER)
    cube = cube.to_dataset(name=cube.name or "lst") if isinstance(cube, xr.DataArray) else cube
    if cube.attrs.get("complete") is False:
        raise GlstError("This cube comes from an unfinished store. Finish that one first.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with exclusive(_beside(path, "lock"), path), _quiet_zarr():
        if _is_unaltered(cube):
            _write_regions(cube, cube.encoding["recipe"], path)
        else:
            _write_whole(cube, path)
    return open_cube(path)


def open_cube(path: str | PathLike[str]) -> xr.Dataset:
    """`xarray.open_zarr`, but refusing a cube that is unfinished or of an unknown format."""
    path = _local(path)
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


def _local(path: str | PathLike[str]) -> Path:
    if "://" in str(path):
        raise GlstError(f"A cube is a folder on a file system that all workers share, not {path}.")
    return Path(path).expanduser().resolve()


def _beside(path: Path, role: str) -> Path:
    return path.with_name(f".{path.name}.glst-{role}")


@contextmanager
def _quiet_zarr() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        yield


def _is_unaltered(cube: xr.Dataset) -> bool:
    names = {name: getattr(array.data, "name", None) for name, array in cube.items()}
    same_axes = all(array.dims == ("time", "node") for array in cube.values())
    return same_axes and "recipe" in cube.encoding and names == cube.encoding["recipe"].array_names


@contextmanager
def _replacement(path: Path, **marker: str) -> Iterator[Path]:
    """Yield a place to build a store in; it then takes the place of `path`."""
    new, old = _beside(path, "new"), _beside(path, "old")
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        yield new
        zarr.create_group(new / MARKER, attributes=dict(marker))
        if path.exists():
            path.rename(old)
        new.rename(path)
    finally:
        shutil.rmtree(new, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)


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
    with _replacement(path) as new:
        gather([compute(cube.to_zarr(new, compute=False, zarr_format=3))], "Writing")


def _write_regions(cube: xr.Dataset, recipe: Recipe, path: Path) -> None:
    names = list(recipe.array_names)
    frame = cube.drop_vars(names)
    details = {name: (variable.dims, variable.attrs) for name, variable in cube.variables.items()}
    layout = fingerprint(FORMAT, frame, details, recipe.region_nodes)
    if _recorded(path / _PROGRESS).get("fingerprint") != layout:
        with _replacement(path, fingerprint=layout) as new:
            _write_frame(cube, recipe, new)
    done = [
        _recorded(path / _PROGRESS / str(index)) == _record(path, names, index, region.fingerprint)
        for index, region in enumerate(recipe.regions)
    ]
    todo = [index for index, finished in enumerate(done) if not finished]
    if any(done):
        log.info("%d of %d regions of %s are already written.", sum(done), len(done), path.name)
    if todo:
        _publish(path, names, cube.attrs, complete=False)
        _compute_regions(recipe, path, todo)
    _publish(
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
    folders = [path / (prefix + name) for name in names for prefix in ("", _UNFINISHED)]
    size = sum(chunk.stat().st_size for folder in folders for chunk in folder.glob(f"c/*/{index}"))
    return {"fingerprint": made_from, "bytes": size}


def _recorded(group: Path) -> dict[str, Any]:
    try:
        return dict(zarr.open_group(group, mode="r").attrs)
    except (FileNotFoundError, ValueError):
        return {}


def _write_frame(cube: xr.Dataset, recipe: Recipe, path: Path) -> None:
    """The coordinates, and empty arrays for the temperatures."""
    names = list(recipe.array_names)
    empty = {
        _UNFINISHED + name: (cube[name].dims, da.empty_like(cube[name].data), cube[name].attrs)
        for name in names
    }
    frame = cube.drop_vars(names).drop_encoding().assign(empty)
    frame.attrs = {"glst_format": FORMAT, "complete": False}
    packed = {
        "dtype": "int16",
        "scale_factor": _STEP,
        "_FillValue": _MISSING,
        "fill_value": _MISSING,  # without this, unwritten chunks would read as 0 C
        "chunks": (min(_CHUNK_DAYS, cube.sizes["time"]), min(recipe.region_nodes, cube.sizes["node"])),
        "compressors": _CODECS,
    }
    encoding = dict.fromkeys(empty, packed)
    _ugrid_layout(frame).to_zarr(path, encoding=encoding, compute=False, zarr_format=3, safe_chunks=False)


def _publish(path: Path, names: list[str], attributes: dict[Any, Any], *, complete: bool) -> None:
    """Give the arrays their finished or unfinished names. `complete` is true only once all else is so."""
    # xarray lists here the coordinates that belong to no array.
    coordinates = {key: value for key, value in _recorded(path).items() if key == "coordinates"}
    attributes = {**attributes, **coordinates, "glst_format": FORMAT}
    if not complete:
        zarr.open_group(path, mode="r+").attrs.put({**attributes, "complete": False})
    for name in names:
        finished, unfinished = path / name, path / (_UNFINISHED + name)
        source, destination = (unfinished, finished) if complete else (finished, unfinished)
        if source.exists():
            source.rename(destination)
    zarr.consolidate_metadata(path)
    zarr.open_group(path, mode="r+").attrs.put({**attributes, "complete": complete})


def _compute_regions(recipe: Recipe, path: Path, todo: list[int]) -> None:
    names, tasks = list(recipe.array_names), []
    for index in todo:
        nodes = slice(index * recipe.region_nodes, (index + 1) * recipe.region_nodes)
        if (path / _PROGRESS / str(index)).exists():  # from other inputs: clear it before anything new comes
            shutil.rmtree(path / _PROGRESS / str(index))
            for name in names:
                zarr.open_array(path / (_UNFINISHED + name), mode="r+")[:, nodes] = _MISSING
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
        packed = np.concatenate([_pack(piece[:, output].T) for piece in pieces], axis=1)
        zarr.open_array(path / (_UNFINISHED + name), mode="r+")[:, nodes] = packed
    record = _record(path, names, index, made_from)
    zarr.create_group(path / _PROGRESS / str(index), attributes=record, overwrite=True)


def _pack(block: np.ndarray) -> np.ndarray:
    packed = np.empty(block.shape, np.int16)
    for first in range(0, len(block), _CHUNK_DAYS):  # in pieces that stay in cache
        steps = np.rint(block[first : first + _CHUNK_DAYS] * np.float32(1 / _STEP))
        if (steps > np.iinfo(np.int16).max).any():
            raise GlstError("The model gave a temperature above 327 C. Check the forcing for wild values.")
        packed[first : first + _CHUNK_DAYS] = np.fmax(steps, _MISSING, out=steps)  # fmax drops NaN
    return packed
