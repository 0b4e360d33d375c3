"""Write a gridded cube to Zarr. Each region is a run of days."""

import uuid
from os import PathLike
from pathlib import Path
from typing import Any

import dask
import numpy as np
import xarray as xr
from dask.delayed import Delayed

from glst.cluster import reuse_freed_memory
from glst.cluster.worker_files import chunked, to_worker_file
from glst.cube.regions import Region
from glst.cube.resumable import StorePlan, is_grid_store, write_resumably
from glst.cube.storage import MISSING, local_path, pack
from glst.cube.variables import VARIABLES, CubeVariable
from glst.errors import GlstError
from glst.exports.locks import sole_writer
from glst.exports.raster import Raster, RasterTile, on_raster, plan_raster
from glst.exports.selection import FORMAT, FORMAT_KEY, as_cube, block_days, slab_days
from glst.io.fingerprint import fingerprint


def write_grid(cube: xr.Dataset, path: str | PathLike[str], grid: Any) -> None:
    """Write a stored cube on `grid`. Years that are already there, with the same values, are kept."""
    path, cube = local_path(path), as_cube(cube)
    refuse_other_than_grid(path)
    write_store(cube, plan_raster(cube, grid, cube), path, cube.attrs["glst_edition"])


def refuse_other_than_grid(path: Path) -> None:
    """Allow only a new folder, an empty one, or a gridded store of glst's."""
    is_empty = path.is_dir() and not any(path.iterdir())
    if path.exists() and not is_empty and not is_grid_store(path):
        raise GlstError(
            f"{path} exists and is not a grid that glst wrote. Move it, or choose another output."
        )


def write_store(cube: xr.Dataset, raster: Raster, path: Path, edition: str | None) -> None:
    """Write a cube on a raster. Regions made from this `edition` of it are kept without reading it."""
    names, days = list(map(str, cube)), slab_days(cube)
    variables = {name: VARIABLES[name] for name in names}
    chunks = raster.chunks(min(block_days(cube), cube.sizes["time"]))
    made_from = fingerprint(edition or uuid.uuid4().hex, cube.time.values)
    tiles = to_worker_file(raster.wet_tiles, "tiles")
    slabs = [chunked(cube[name].variable, {"time": days, "node": -1}).data.to_delayed() for name in names]

    def region_from(first_day: int) -> Region:
        rows = (day // chunks[0] for day in range(first_day, first_day + days, chunks[0]))
        return Region(path, str(first_day), tuple(names), tuple(f"{row}/*/*" for row in dict.fromkeys(rows)))

    def task_for(region: Region, made_from: str) -> Delayed:
        values = [each[int(region.key) // days, 0] for each in slabs]
        return dask.delayed(_write_region)(region, made_from, variables, tiles, *values)

    plan = StorePlan(
        dataset=on_raster(cube, raster).assign_attrs({FORMAT_KEY: FORMAT}),
        variables=variables,
        chunks=chunks,
        origin=fingerprint(FORMAT, raster.fingerprint, days),
        regions={region_from(first): made_from for first in range(0, cube.sizes["time"], days)},
        task_for=task_for,
        title="Gridding",
        kind="grid",
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with sole_writer(path):
        write_resumably(plan, path)


def _write_region(
    region: Region,
    made_from: str,
    variables: dict[str, CubeVariable],
    tiles: list[RasterTile],
    *slabs: np.ndarray,
) -> None:
    """`slabs` has each variable's values (day, node). A region that holds them is only recorded anew."""
    reuse_freed_memory()
    values, first_day = fingerprint(slabs), int(region.key)
    is_kept = region.record.get("values") == values and region.is_whole()
    region.forget()
    if not is_kept:
        for (name, variable), slab in zip(variables.items(), slabs, strict=True):
            array, days = region.array(name), slice(first_day, first_day + len(slab))
            for tile in tiles:
                array[days, tile.rows, tile.columns] = tile.maps(
                    pack(tile.interpolate(slab), variable), MISSING
                )
    region.finish({"fingerprint": made_from, "values": values})
