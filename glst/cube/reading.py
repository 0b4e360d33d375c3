"""Open a stored cube, so that a lost, damaged or replaced part is an error and never a number."""

import json
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
import zarr

from glst.cube.regions import Region
from glst.cube.resumable import is_grid_store
from glst.cube.storage import FORMAT, MARKER, local_path, recorded, unpack
from glst.cube.variables import OF_LAKES
from glst.errors import GlstError

_REPAIR = "Repeat the run that wrote it: only the damaged part is computed again."


def open_cube(path: str | PathLike[str]) -> xr.Dataset:
    """Open a stored cube lazily.

    Unlike `xarray.open_zarr`, this gives float32, and refuses a cube that is unfinished, damaged or too new.

    Parameters
    ----------
    path : str or path
        A store that `write` or a run made, such as `lst.zarr` in the run's output folder.

    Returns
    -------
    xarray.Dataset
        `lst` (time, node) in degC, any other variables of the cube, and the mesh as coordinates.
    """
    path = local_path(path)
    if not (path / MARKER).is_dir():
        fault = "is not a cube that glst wrote" if path.exists() else "does not exist"
        raise GlstError(f"{path} {fault}. A run's cube is lst.zarr, in its output folder.")
    if is_grid_store(path):
        raise GlstError(f"{path} is a gridded copy of a cube. Open it with `xarray.open_zarr`.")
    attributes = recorded(path)
    if attributes.get("glst_format", FORMAT) != FORMAT:
        raise GlstError(f"{path} has format {attributes['glst_format']}, not {FORMAT}. Upgrade glst.")
    if not attributes.get("complete"):
        raise GlstError(f"{path} is unfinished. Repeat the run that wrote it; it will resume.")
    try:
        cube = xr.open_zarr(path)
        cube = with_loaded_coordinates(
            cube.set_coords([name for name in ("mesh", *OF_LAKES) if name in cube])
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise GlstError(f"{path} is damaged ({error}). {_REPAIR}") from None
    edition, layout, names = attributes["glst_edition"], recorded(path / MARKER), list(map(str, cube))
    regions = [Region.of_nodes(path, names, column) for column in range(layout.get("regions", 0))]
    regions += [Region.of_days(path, [*names, *OF_LAKES], row) for row in range(layout.get("rows", 0))]
    is_packed = bool(regions)
    if not is_packed and not Region.whole_store(path).has_its_size():
        raise GlstError(f"{path} has lost files, or they are cut short. Write it again.")
    if not all(region.has_its_size() for region in regions):
        raise GlstError(f"{path} has lost files, or they are cut short. {_REPAIR}")
    for name, array in cube.items():
        if is_packed:
            stored = _Packed(path, str(name), edition, array.shape, array.encoding["scale_factor"])
            token = f"read-{name}-{edition}{hash(path) % 2**32:08x}"
            array.data = da.from_array(
                stored, array.chunks, token, asarray=False, fancy=False, meta=np.empty((0, 0), "f4")
            )
            array.encoding = {}
        elif array.chunks:
            array.data = array.data.map_blocks(_unless_rewritten, path, edition, meta=array.data)
    return cube.assign_coords(lake=cube.lake.astype(object).variable) if "lake" in cube.coords else cube


def with_loaded_coordinates(cube: xr.Dataset) -> xr.Dataset:
    """The cube with its coordinates in memory, and its variables as they are."""
    loaded = {
        name: each.variable.compute(scheduler="synchronous")
        for name, each in cube.coords.items()
        if each.chunks
    }
    return cube.assign_coords(loaded)


@dataclass(frozen=True)
class _Packed:
    path: Path
    name: str
    edition: str
    shape: tuple[int, ...]
    step: float

    dtype, ndim = np.dtype(np.float32), 2

    def __getitem__(self, key: Any) -> np.ndarray:
        try:
            packed = np.asarray(_array(self.path / self.name, self.edition)[key])
        except (OSError, RuntimeError, ValueError) as error:
            _unless_rewritten(np.empty(0), self.path, self.edition)
            raise GlstError(f"{self.path} has a damaged chunk of {self.name} ({error}). {_REPAIR}") from None
        return _unless_rewritten(unpack(packed, self.step), self.path, self.edition)


@lru_cache(maxsize=32)
def _array(path: Path, edition: str) -> zarr.Array:
    return zarr.open_array(path, mode="r")


def _unless_rewritten(block: np.ndarray, path: Path, edition: str) -> np.ndarray:
    """An open cube keeps its old coordinates, which must not label a later cube's values."""
    stat = (path / "zarr.json").stat()
    if _edition(path, stat.st_ino, stat.st_mtime_ns) != edition:
        raise GlstError(f"{path} has been rewritten since it was opened. Open it again.")
    return block


@lru_cache(maxsize=32)
def _edition(path: Path, *version: int) -> str | None:
    return json.loads((path / "zarr.json").read_bytes())["attributes"].get("glst_edition")
