"""Write a gridded cube to Zarr, a run of days to a task, so that a killed write resumes."""

import logging
import uuid
from os import PathLike
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
import zarr

from glst.cluster import compute, reuse_freed_memory
from glst.cube.storage import (
    MARKER,
    MISSING,
    UNFINISHED,
    local_path,
    pack,
    packed_encoding,
    publish,
    quiet_zarr,
    recorded,
    replacement,
)
from glst.errors import GlstError
from glst.exports.locks import sole_writer
from glst.exports.raster import Raster, Tile, on_raster, plan_raster
from glst.exports.selection import FORMAT, FORMAT_KEY, as_cube, block_days, slab_days
from glst.fingerprint import fingerprint
from glst.parcels import chunked, shipped
from glst.progress import gather

log = logging.getLogger(__name__)


def write_grid(cube: xr.Dataset, path: str | PathLike[str], grid: Any) -> None:
    """Write a stored cube on `grid`. What is already there of the same edition and grid is kept."""
    path, cube = local_path(path), as_cube(cube)
    refuse_other_than_grid(path)
    write_store(cube, plan_raster(cube, grid, cube), path, cube.attrs["glst_edition"])


def is_grid_store(path: Path) -> bool:
    return path.is_dir() and "grid" in recorded(path / MARKER)


def refuse_other_than_grid(path: Path) -> None:
    """Allow only a new folder, an empty one, or a gridded store of glst's."""
    is_empty = path.is_dir() and not any(path.iterdir())
    if path.exists() and not is_empty and not is_grid_store(path):
        raise GlstError(
            f"{path} exists and is not a grid that glst wrote. Move it, or choose another output."
        )


def write_store(cube: xr.Dataset, raster: Raster, path: Path, edition: str | None) -> None:
    """Nothing is kept for a cube with no `edition`, whose values may be any."""
    gridded, names = on_raster(cube, raster), list(map(str, cube))
    chunks = raster.chunks(min(block_days(cube), cube.sizes["time"]))
    made_from = edition or uuid.uuid4().hex, raster.fingerprint, cube.time.values, names
    layout = fingerprint(FORMAT, made_from, chunks)
    attributes = gridded.attrs | {FORMAT_KEY: FORMAT, "glst_edition": layout}
    path.parent.mkdir(parents=True, exist_ok=True)
    with sole_writer(path), quiet_zarr():
        if not path.is_dir() or recorded(path / MARKER).get("grid") != layout:
            with replacement(path, grid=layout) as new:
                _write_frame(gridded, chunks, new)
        step = slab_days(cube)
        regions = [range(first, first + step, chunks[0]) for first in range(0, cube.sizes["time"], step)]
        todo = [days for days in regions if recorded(_progress(path, days)) != _record(path, names, days)]
        if len(todo) < len(regions):
            log.info(
                "%d of %d regions of %s are already written.",
                len(regions) - len(todo),
                len(regions),
                path.name,
            )
        if todo:
            publish(path, names, attributes, complete=False)
            _compute_regions(cube, raster, path, todo)
        if not recorded(path).get("complete"):
            publish(path, names, attributes, complete=True)


def _write_frame(gridded: xr.Dataset, chunks: tuple[int, ...], path: Path) -> None:
    """The coordinates, and empty arrays for the temperatures."""
    empty = {
        UNFINISHED + str(name): array.variable.copy(data=da.empty(array.shape, dtype="f4", chunks=-1))
        for name, array in gridded.items()
    }
    frame = gridded.drop_vars(list(gridded)).assign(empty)
    frame.attrs = {"complete": False}
    encoding = dict.fromkeys(empty, packed_encoding(chunks))
    frame.to_zarr(path, encoding=encoding, compute=False, zarr_format=3, safe_chunks=False)


def _progress(path: Path, days: range) -> Path:
    return path / MARKER / str(days.start)


def _record(path: Path, names: list[str], days: range) -> dict[str, int]:
    """The size of a region's files, so that one lost or cut short is written again."""
    folders = [
        path / (prefix + name) / "c" / str(first // days.step)
        for name in names
        for prefix in ("", UNFINISHED)
        for first in days
    ]
    return {"bytes": sum(chunk.stat().st_size for folder in folders for chunk in folder.glob("*/*"))}


def _compute_regions(cube: xr.Dataset, raster: Raster, path: Path, todo: list[range]) -> None:
    names, step = list(map(str, cube)), slab_days(cube)
    tiles = shipped(raster.wet_tiles, "tiles")
    slabs = [chunked(array.variable, {"time": step, "node": -1}).data.to_delayed() for array in cube.values()]
    tasks = [
        dask.delayed(_write_region)(
            path, names, days, tiles, *(each[days.start // step, 0] for each in slabs)
        )
        for days in todo
    ]
    gather(compute(tasks), "Gridding")


def _write_region(path: Path, names: list[str], days: range, tiles: list[Tile], *slabs: np.ndarray) -> None:
    reuse_freed_memory()
    for name, slab in zip(names, slabs, strict=True):
        array = zarr.open_array(path / (UNFINISHED + name), mode="r+")
        for tile in tiles:
            maps = tile.maps(pack(tile.interpolate(slab)), MISSING)
            array[days.start : days.start + len(slab), tile.rows, tile.columns] = maps
    zarr.create_group(_progress(path, days), attributes=_record(path, names, days), overwrite=True)
