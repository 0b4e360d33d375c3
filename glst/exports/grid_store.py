"""Write a gridded cube to Zarr, a run of days to a task, so that a killed write resumes."""

import logging
import shutil
import uuid
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr
import zarr

from glst.cluster import compute, reuse_freed_memory
from glst.cluster.progress import gather
from glst.cluster.worker_files import chunked, to_worker_file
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
    share_regions,
)
from glst.errors import GlstError
from glst.exports.locks import sole_writer
from glst.exports.raster import Raster, Tile, on_raster, plan_raster
from glst.exports.selection import FORMAT, FORMAT_KEY, as_cube, block_days, slab_days
from glst.io.fingerprint import fingerprint

log = logging.getLogger(__name__)


def write_grid(cube: xr.Dataset, path: str | PathLike[str], grid: Any) -> None:
    """Write a stored cube on `grid`. Years that are already there, with the same values, are kept."""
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
    """A region of the cube's own `edition` is not even read again."""
    gridded, names, step = on_raster(cube, raster), list(map(str, cube)), slab_days(cube)
    chunks = raster.chunks(min(block_days(cube), cube.sizes["time"]))
    origin = fingerprint(FORMAT, raster.fingerprint, names, chunks, step)
    layout = fingerprint(origin, edition or uuid.uuid4().hex, cube.time.values)
    attributes = gridded.attrs | {FORMAT_KEY: FORMAT, "glst_edition": layout}
    path.parent.mkdir(parents=True, exist_ok=True)
    with sole_writer(path), quiet_zarr():
        earlier = recorded(path / MARKER)
        if earlier.get("grid") != layout:
            with replacement(path, grid=layout, origin=origin, days=cube.sizes["time"]) as new:
                _write_frame(gridded, chunks, new)
                if earlier.get("origin") == origin and earlier["days"] <= cube.sizes["time"]:
                    share_regions(path, new, names)
        regions = [
            _Region(path, names, range(first, first + step, chunks[0]), layout)
            for first in range(0, cube.sizes["time"], step)
        ]
        todo = [region for region in regions if not region.holds(grid=layout)]
        if len(todo) < len(regions):
            log.info(
                "%d of %d regions of %s are already written.",
                len(regions) - len(todo),
                len(regions),
                path.name,
            )
        if todo:
            publish(path, names, attributes, complete=False)
            _compute_regions(cube, raster, todo)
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


@dataclass(frozen=True)
class _Region:
    """A run of days, which one task writes and records."""

    path: Path
    names: list[str]
    days: range  # the first of each chunk
    layout: str

    def holds(self, **claims: str) -> bool:
        """Whether its record says so, and none of its files has been lost or cut short since."""
        return (claims | {"bytes": self._size()}).items() <= recorded(self._progress).items()

    def grid(self, tiles: list[Tile], *slabs: np.ndarray) -> None:
        reuse_freed_memory()
        values = fingerprint(slabs)
        if not self.holds(values=values):
            shutil.rmtree(self._progress, ignore_errors=True)
            for name, slab in zip(self.names, slabs, strict=True):
                array = zarr.open_array(self.path / (UNFINISHED + name), mode="r+")
                days = slice(self.days.start, self.days.start + len(slab))
                for tile in tiles:
                    array[days, tile.rows, tile.columns] = tile.maps(pack(tile.interpolate(slab)), MISSING)
        record: dict[str, Any] = {"grid": self.layout, "values": values, "bytes": self._size()}
        zarr.create_group(self._progress, attributes=record, overwrite=True)

    @property
    def _progress(self) -> Path:
        return self.path / MARKER / str(self.days.start)

    def _size(self) -> int:
        folders = [
            self.path / (prefix + name) / "c" / str(first // self.days.step)
            for name in self.names
            for prefix in ("", UNFINISHED)
            for first in self.days
        ]
        return sum(chunk.stat().st_size for folder in folders for chunk in folder.glob("*/*"))


def _compute_regions(cube: xr.Dataset, raster: Raster, todo: list[_Region]) -> None:
    step, tiles = slab_days(cube), to_worker_file(raster.wet_tiles, "tiles")
    slabs = [chunked(array.variable, {"time": step, "node": -1}).data.to_delayed() for array in cube.values()]
    tasks = [
        dask.delayed(region.grid)(tiles, *(each[region.days.start // step, 0] for each in slabs))
        for region in todo
    ]
    gather(compute(tasks), "Gridding")
