"""Read canonical sources at a mesh's nodes, lazily."""

from collections.abc import Iterator
from itertools import pairwise

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import Delayed

from glst.cluster.worker_files import to_worker_file
from glst.errors import GlstError
from glst.kernels.interpolation import Weights, interpolate
from glst.mesh.weights import observation_weights, open_water_cells, select
from glst.screening.listing import Rejected
from glst.screening.maps import cloudy_days, coded_cells, without_cloud_edges
from glst.sources.cf.cells import is_grid
from glst.sources.cf.quantities import SEES_LAND
from glst.sources.lakes import BATCH_LAKES

MANY_LAKES = 100
BATCH = "batch"  # a coordinate of a model's mesh


def lake_nodes(mesh: xr.Dataset) -> dict[str, slice]:
    """The slice of the nodes that belongs to each lake."""
    lakes = mesh.lake.values
    edges = [0, *(np.flatnonzero(lakes[1:] != lakes[:-1]) + 1).tolist(), len(lakes)]
    nodes = {str(lakes[start]): slice(start, stop) for start, stop in pairwise(edges)}
    if len(nodes) < len(edges) - 1:
        raise GlstError("Each lake's nodes must lie together in the mesh. Sort the nodes by `lake`.")
    return nodes


def has_one_node_a_lake(mesh: xr.Dataset) -> bool:
    """Whether each node stands for a whole lake."""
    return bool((mesh.lake.values[1:] != mesh.lake.values[:-1]).all())


def is_table_of_lakes(mesh: xr.Dataset) -> bool:
    """Whether the mesh is one that `mesh_from_table` made."""
    return "lake_area" in mesh.variables


def in_batches(mesh: xr.Dataset) -> xr.Dataset:
    """The mesh, with the number of each node's batch if its nodes are many whole lakes."""
    if mesh.sizes["node"] <= MANY_LAKES or not has_one_node_a_lake(mesh):
        return mesh
    return mesh.assign_coords({BATCH: ("node", np.arange(mesh.sizes["node"]) // BATCH_LAKES)})


def node_groups(mesh: xr.Dataset) -> dict[str, slice]:
    """The runs of nodes that are read, fitted and saved together: each lake, or each batch of lakes."""
    if BATCH not in mesh.variables:
        return lake_nodes(mesh)
    lakes, starts = mesh.lake.values, np.unique(mesh[BATCH].values, return_index=True)[1].tolist()
    return {
        f"{lakes[first]} to {lakes[stop - 1]}": slice(first, stop)
        for first, stop in pairwise([*starts, len(lakes)])
    }


def node_table(mesh: xr.Dataset, nodes: slice) -> xr.Dataset:
    """What a model may know of some nodes."""
    names = ("lon", "lat", "area", "shore_distance", "depth", "max_depth", "lake_area", "elevation", BATCH)
    return xr.Dataset({name: ("node", mesh[name].values[nodes]) for name in names if name in mesh.variables})


def node_blocks(mesh: xr.Dataset, size: int, aligned: bool) -> Iterator[tuple[str, slice]]:
    """Slices of up to `size` nodes of one group. If `aligned`, none crosses a multiple of `size`."""
    for lake, nodes in node_groups(mesh).items():
        first_cut = (nodes.start // size + 1) * size if aligned else nodes.start + size
        edges = [nodes.start, *range(first_cut, nodes.stop, size), nodes.stop]
        yield from ((lake, slice(start, stop)) for start, stop in pairwise(edges))


def at_cells(source: xr.Dataset, cells: np.ndarray) -> da.Array:
    """The values of a daily source at the cells with these numbers, on (cell, time, variable)."""
    cells_task = to_worker_file(cells, "cells")
    taken = da.blockwise(
        *(_take_cells, "ctv", cells_task, None),
        *(argument for field in source.values() for argument in _whole_grids(field)),
        new_axes={"c": len(cells), "v": len(source)},
        concatenate=True,
        meta=np.empty((0, 0, 0), np.float32),
    )
    return dask.optimize(taken)[0]


def _whole_grids(field: xr.DataArray) -> tuple[da.Array, str]:
    return field.data.rechunk(dict.fromkeys(range(1, field.ndim), -1)), "tyx"[: field.ndim]


def _take_cells(cells: np.ndarray, *fields: np.ndarray) -> np.ndarray:
    taken = np.empty((len(cells), len(fields[0]), len(fields)), np.float32)
    for index, field in enumerate(fields):
        taken[:, :, index] = field.reshape(len(field), -1).take(cells, axis=1).T
    return taken


def interpolate_cells(weights: Weights, cells: np.ndarray, nodes: np.ndarray | None = None) -> np.ndarray:
    """Interpolate `cells` (cell, ...) to `nodes`, or to all nodes. The result is on (node, ...)."""
    nodes = np.arange(len(weights.spares)) if nodes is None else nodes
    columns = np.ascontiguousarray(cells, np.float32).reshape(len(cells), int(np.prod(cells.shape[1:])))
    return interpolate(weights, columns, nodes).reshape(len(nodes), *cells.shape[1:])


def observations_on_nodes(target: xr.Dataset, mesh: xr.Dataset, extend: bool = True) -> xr.DataArray:
    """The target's `lst` on (node, time). It is NaN where the target has no water cell near a node.

    With `extend`, a shore node takes the nearest water cells. Without it, a node has a value only if most
    of its own cells are water.
    """
    nodes = mesh.sizes["node"]
    if not is_grid(target) and nodes > len(lake_nodes(mesh)):
        raise GlstError(
            "The target has a series for each lake or station, which says nothing of other places. "
            "Give a gridded target, or take one node for each lake: `mesh: lake-means`, or with an outline "
            "`mesh: {path: OUTLINE.geojson, means: true}`."
        )
    weights = dask.delayed(_used_weights)(*_frame(target, mesh), SEES_LAND in target.lst.attrs, extend)
    field, axes = _whole_grids(target.lst)
    values = da.blockwise(
        *(_interpolate_field, "nt", weights, None, field, axes),
        screen=is_grid(target) and target.lst.attrs.get("units") == "degC",  # ice cover comes this way too
        new_axes={"n": nodes},
        concatenate=True,
        meta=np.empty((0, 0), np.float32),
    )
    [values] = dask.optimize(values)
    return xr.DataArray(values, {"time": target.time}, ("node", "time"), name="lst")


def clear_maps_on_nodes(target: xr.Dataset, mesh: xr.Dataset) -> tuple[da.Array, Delayed]:
    """As `observations_on_nodes`, for maps whose cold cloud edges are rejected first.

    Compute the values and the lazy `Rejected` cells together, so that the maps are read once.
    """
    frame = _frame(target, mesh)
    weights = dask.delayed(_used_weights)(*frame, SEES_LAND in target.lst.attrs, True)
    open_water, field = dask.delayed(open_water_cells)(*frame), _whole_grids(target.lst)[0]
    values, rejected, first_day = [], [], 0
    for maps, days in zip(field.to_delayed().ravel(), field.chunks[0], strict=True):
        both = dask.delayed(_interpolate_clear, nout=2)(weights, open_water, maps, first_day)
        values.append(da.from_delayed(both[0], (mesh.sizes["node"], days), np.float32))
        rejected.append(both[1])
        first_day += days
    return da.concatenate(values, axis=1), dask.delayed(Rejected.joined)(rejected)


def _interpolate_clear(
    used_weights: tuple[Weights, np.ndarray], open_water: np.ndarray, maps: np.ndarray, first_day: int
) -> tuple[np.ndarray, Rejected]:
    edges = Rejected.joined([])
    if len(cloudy_days(maps, open_water)):
        edges = without_cloud_edges(maps, open_water)[1]
        maps = np.array(maps, np.float32, order="C")  # which keeps any codes, for screening to list
        maps.reshape(len(maps), -1)[edges.days, edges.places] = np.nan
    return _interpolate_field(used_weights, maps, screen=True), edges._replace(days=edges.days + first_day)


def _frame(target: xr.Dataset, mesh: xr.Dataset) -> tuple[Delayed, Delayed]:
    """The places of both. Weights are made on a worker, since they are many times larger than these."""
    grid, places = target.coords.to_dataset().drop_vars("time"), mesh.drop_dims("face", errors="ignore")
    return to_worker_file(grid, "grid"), to_worker_file(places, "mesh")


def _used_weights(
    grid: xr.Dataset, mesh: xr.Dataset, sees_land: bool, extend: bool
) -> tuple[Weights, np.ndarray]:
    return select(observation_weights(grid, mesh, sees_land, extend), slice(0, mesh.sizes["node"]))


def _interpolate_field(
    used_weights: tuple[Weights, np.ndarray], field: np.ndarray, screen: bool
) -> np.ndarray:
    weights, used = used_weights
    cells = _take_cells(used, field)[:, :, 0]
    if not screen or (coded := coded_cells(field)) is None:
        return interpolate_cells(weights, cells)
    # Some cells hold a code for a missing value. A node that has only such cells gets the code
    # unchanged, so that screening rejects and lists it.
    is_code = _take_cells(used, coded)[:, :, 0] > 0
    measured = interpolate_cells(weights, np.where(is_code, np.nan, cells))
    code = interpolate_cells(weights._replace(least_share=0.0), np.where(is_code, cells, np.nan))
    return np.where(np.isnan(measured), code, measured)
