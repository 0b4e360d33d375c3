"""Fields moved from a mesh's nodes onto a grid, a tile at a time."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from glst.cluster.worker_files import to_worker_file
from glst.errors import GlstError
from glst.exports.grids import ExportGrid, grid_for
from glst.exports.selection import MOST_BLOCK_DAYS, provenance, refuse_unfinished
from glst.io.fingerprint import fingerprint
from glst.kernels.interpolation import Weights, scatter
from glst.mesh.locate import heaviest_nodes, located_weights, triangles
from glst.mesh.sampling import interpolate_cells
from glst.mesh.subsets import within_lakes
from glst.mesh.weights import select

log = logging.getLogger(__name__)
TILE = 128  # cells along each side of a stored chunk
_BAND_TILES = 10  # side by side in a lazy chunk: Dask joins short rows far more slowly
_MOST_CELLS_AT_ONCE = 2**28  # of all maps together; a larger result is made in chunks
_MESH_DIMS = ("node", "face", "corner", "footprint")
_NO_VALUE = {"f": np.nan, "b": False, "M": "NaT", "m": "NaT"}


class RasterTile(NamedTuple):
    """A rectangle of a grid's cells, and how they are interpolated from the nodes."""

    rows: slice
    columns: slice
    water: np.ndarray  # its cells that lie in a triangle, numbered in C order
    weights: Weights  # a row for each of them
    nodes: np.ndarray  # that the weights count

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.columns.stop - self.columns.start

    def interpolate(self, block: np.ndarray) -> np.ndarray:
        """Interpolate values (day, node) to the water cells, as (water cell, day)."""
        return interpolate_cells(self.weights, block.take(self.nodes, axis=1).T)

    def maps(self, values: np.ndarray, land: Any = np.nan) -> np.ndarray:
        """Arrange values (water cell, day) as maps (day, row, column)."""
        maps = np.full((values.shape[1], *self.shape), land, values.dtype)
        scatter(values, self.water, maps.reshape(len(maps), self.shape[0] * self.shape[1]))
        return maps


class Raster(NamedTuple):
    """A grid, and how each of its tiles draws on the nodes."""

    frame: xr.Dataset
    dims: tuple[str, str]
    tiles: list[RasterTile]  # row by row
    fingerprint: str

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.frame.sizes[dim] for dim in self.dims)

    @property
    def wet_tiles(self) -> list[RasterTile]:
        return [tile for tile in self.tiles if len(tile.water)]

    def chunks(self, days: int) -> tuple[int, ...]:
        return days, *self.tiles[0].shape


def to_grid[Field: (xr.Dataset, xr.DataArray)](
    cube: Field, grid: Any = "1km", *, lakes: Sequence[str] | None = None, mesh: xr.Dataset | None = None
) -> Field:
    """Put a cube, or any field on its nodes, on a grid, lazily.

    Numbers are interpolated within the triangles. Flags, integers and dates are those of the nearest corner.

    Parameters
    ----------
    cube : xarray.Dataset or xarray.DataArray
        With the dimension `node`.
    grid : str, xarray object or catalog entry
        A spacing such as "1km", "500m" or "0.02deg"; or a file, object or entry whose grid to use.
    lakes : sequence of str, optional
        By default, all.
    mesh : xarray.Dataset, optional
        The cube or its mesh, for a field that has lost the triangles, as every DataArray has.

    Returns
    -------
    xarray.Dataset or xarray.DataArray
        In the same units, with two spatial dimensions in place of `node`. Land is NaN.

    Examples
    --------
    >>> import glst
    >>> mesh = glst.great_lakes_mesh(["ontario"])
    >>> gridded = glst.to_grid(mesh.shore_distance.reset_coords(drop=True), "5km", mesh=mesh)
    >>> gridded.dims
    ('y', 'x')
    >>> round(float(gridded.max().compute(scheduler="synchronous")))  # km from the nearest shore
    35
    """
    if isinstance(cube, xr.DataArray):
        name = "field" if cube.name is None else cube.name
        return to_grid(cube.to_dataset(name=name), grid, lakes=lakes, mesh=mesh)[name].rename(cube.name)
    refuse_unfinished(cube)
    if "node" not in cube.dims:
        raise GlstError(
            "There is no dimension `node` to put on a grid. Give a cube, or a field on its nodes."
        )
    whole = cube if mesh is None else _on_mesh(cube, mesh)
    cube = within_lakes(whole, lakes)
    if "error_size" not in cube.coords:
        return on_raster(cube, plan_raster(cube, grid, whole))
    # The size of the model's errors goes onto the grid too, so that trends there can allow for them.
    fields = cube.reset_coords("error_size")
    fields["error_size"] = fields.error_size.chunk() if cube.chunks else fields.error_size
    return on_raster(fields, plan_raster(cube, grid, whole)).set_coords("error_size")


def check_grid(grid: Any, mesh: xr.Dataset) -> None:
    """Raise now any error that exporting a cube of this mesh to `grid` would raise later."""
    plan_raster(mesh, grid, mesh)


def plan_raster(mesh: xr.Dataset, grid: Any, whole: xr.Dataset) -> Raster:
    """Plan how a grid's cells are interpolated. `whole` is the mesh before any lakes were chosen."""
    triangles(mesh)
    made = grid_for(grid, mesh, whole)
    tiles = _tiles(mesh, made)
    frame = made.frame.assign_coords(lake_index=_lake_index(mesh, made, tiles))
    places = [mesh[name].values for name in ("lon", "lat", "face_nodes")]
    return Raster(frame, made.dims, tiles, fingerprint(frame, places))


def on_raster(cube: xr.Dataset, raster: Raster) -> xr.Dataset:
    boxes = cache(lambda: _boxed(raster))
    fields = {
        name: _gridded(array.variable, raster, boxes)
        for name, array in cube.items()
        if "node" in array.dims and name not in ("lon", "lat", "lake")
    }
    rest = cube.drop_dims(_MESH_DIMS, errors="ignore").drop_vars("mesh", errors="ignore")
    gridded = rest.drop_encoding().assign_coords(raster.frame.coords).assign(fields)
    gridded.attrs = provenance(cube) | {"Conventions": "CF-1.11"}
    return gridded


def _on_mesh(fields: xr.Dataset, mesh: xr.Dataset) -> xr.Dataset:
    triangles(mesh)
    if fields.sizes["node"] != mesh.sizes["node"] or not np.array_equal(
        fields.get("lon", mesh.lon), mesh.lon
    ):
        raise GlstError(
            "The field is not on the nodes of `mesh`. Keep them all, and choose lakes with `lakes`."
        )
    return fields.assign_coords({name: mesh[name].variable for name in ("lon", "lat", "lake", "face_nodes")})


def _tiles(mesh: xr.Dataset, grid: ExportGrid) -> list[RasterTile]:
    edges = ([*range(0, size, TILE), size] for size in grid.lon.shape)
    rows, columns = ([slice(*ends) for ends in pairwise(each)] for each in edges)
    windows = [(row, column) for row in rows for column in columns]
    lon, lat = (np.concatenate([each[window].ravel() for window in windows]) for each in (grid.lon, grid.lat))
    weights, water = located_weights(mesh, lon, lat)
    firsts = np.cumsum([0, *(grid.lon[window].size for window in windows)])
    runs = [slice(*ends) for ends in pairwise(np.searchsorted(water, firsts))]
    return [
        RasterTile(*window, (water[run] - first).astype(np.int32), *select(weights, run))
        for window, run, first in zip(windows, runs, firsts[:-1], strict=True)
    ]


def _lake_index(mesh: xr.Dataset, grid: ExportGrid, tiles: list[RasterTile]) -> xr.Variable:
    lakes = mesh.lake.values.tolist()
    numbers = {name: number for number, name in enumerate(dict.fromkeys(lakes), 1)}
    of_node, index = np.array([numbers[name] for name in lakes], np.int32), np.zeros(grid.lon.shape, np.int32)
    for tile in tiles:
        index[tile.rows, tile.columns].flat[tile.water] = of_node[tile.nodes[heaviest_nodes(tile.weights)]]
    cells = np.bincount(index.ravel(), minlength=len(numbers) + 1)
    if cells[0] == index.size:
        raise GlstError(
            "No cell of the grid has its centre in a lake. Use a finer grid, or one that covers them."
        )
    if absent := [name for name, number in numbers.items() if not cells[number]]:
        log.warning("No cell of the grid has its centre in: %s.", ", ".join(absent))
    attributes = {
        "long_name": "lake that the cell's centre is in",
        "flag_values": np.arange(len(numbers) + 1, dtype=np.int32),
        "flag_meanings": " ".join(
            re.sub(r"[^\w.+@-]", "_", name, flags=re.ASCII) for name in ["land", *numbers]
        ),
    }
    return xr.Variable(grid.dims, index, attributes)


def _boxed(raster: Raster) -> da.Array:
    """Make each band of tiles a task of its own, which all days and variables share."""
    rows, columns = (len(each) for each in _band_sizes(raster))
    boxes, across = np.empty((rows, columns), object), len(raster.tiles) // rows
    for row, column in np.ndindex(boxes.shape):
        tiles_of_row = raster.tiles[row * across : (row + 1) * across]
        boxes[row, column] = tiles_of_row[column * _BAND_TILES : (column + 1) * _BAND_TILES]
    return da.from_delayed(to_worker_file(boxes, "tiles"), boxes.shape, object).rechunk(1, method="tasks")


def _band_sizes(raster: Raster) -> tuple[tuple[int, ...], ...]:
    return da.core.normalize_chunks((TILE, TILE * _BAND_TILES), raster.shape)


def _gridded(field: xr.Variable, raster: Raster, boxes: Callable[[], da.Array]) -> xr.Variable:
    if field.dtype.kind not in "fiubMm":
        raise GlstError(f"A field of {field.dtype} cannot be put on a grid. Leave it out.")
    field = field.transpose(..., "node")
    cells = math.prod(field.shape[:-1]) * math.prod(raster.shape)
    if field.chunks is None and cells <= _MOST_CELLS_AT_ONCE:
        maps = indexing.LazilyIndexedArray(_MapsOnDemand(field.values, raster))
    else:
        maps = _chunked_maps(field, raster, boxes())
    attributes = {key: value for key, value in field.attrs.items() if key not in ("mesh", "location")}
    mapping = {"grid_mapping": "crs"} if "crs" in raster.frame else {}
    return xr.Variable([*field.dims[:-1], *raster.dims], maps, attributes | mapping)


class _MapsOnDemand(BackendArray):
    """The maps of a field that is in memory. Joining Dask's chunks would take longer than making them."""

    def __init__(self, values: np.ndarray, raster: Raster) -> None:
        self.shape, self.dtype = (*values.shape[:-1], *raster.shape), _gridded_type(values.dtype)
        self._values, self._tiles = values, raster.tiles

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        maps = _maps(self._values[key[:-2]], self._tiles)
        wanted = maps[..., key[-2], key[-1]]
        return wanted if wanted.size == maps.size else wanted.copy()  # a view would keep all the maps


def _chunked_maps(field: xr.Variable, raster: Raster, boxes: da.Array) -> Any:
    others = field.dims[:-1]
    longest = max(others, key=field.sizes.__getitem__, default="node")
    nodes = field.chunk(dict.fromkeys(others, 1) | {longest: MOST_BLOCK_DAYS} | {"node": -1}).data
    leading = [str(axis) for axis in range(len(others))]
    return da.blockwise(
        *(_band_maps, (*leading, "y", "x"), nodes, (*leading, "node"), boxes, ("y", "x")),
        adjust_chunks=dict(zip("yx", _band_sizes(raster), strict=True)),
        concatenate=True,
        meta=np.empty((0,) * (len(others) + 2), _gridded_type(field.dtype)),
    )


def _gridded_type(dtype: np.dtype) -> np.dtype:
    return np.dtype({"f": "f4", "i": "f8", "u": "f8"}.get(dtype.kind, dtype.str))


def _band_maps(block: np.ndarray, box: np.ndarray) -> np.ndarray:
    return _maps(block, box.item())


def _maps(block: np.ndarray, tiles: list[RasterTile]) -> np.ndarray:
    """Values (..., node) as maps (..., row, column) of the rectangle that these tiles fill."""
    dtype, days = _gridded_type(block.dtype), block.reshape(-1, block.shape[-1])
    top, left = tiles[0].rows.start, tiles[0].columns.start
    height, width = tiles[-1].rows.stop - top, tiles[-1].columns.stop - left
    maps = np.full((len(days), height * width), _NO_VALUE[dtype.kind], dtype)
    for tile in tiles:
        if block.dtype.kind == "f":
            values = tile.interpolate(days)
        else:
            values = np.ascontiguousarray(days[:, tile.nodes[heaviest_nodes(tile.weights)]].T, dtype)
        rows, columns = np.divmod(tile.water, tile.shape[1])
        scatter(values, (rows + tile.rows.start - top) * width + columns + tile.columns.start - left, maps)
    return maps.reshape(*block.shape[:-1], height, width)
