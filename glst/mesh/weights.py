"""Sparse weights from the cells of a canonical source to the nodes of a mesh."""

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.spatial import KDTree

from glst.errors import GlstError
from glst.kernels.interpolation import Weights

EARTH_RADIUS_KM = 6371.0
_LEAST_REACH_KM = 5.0  # outlines and satellite land masks disagree by up to about this
_MOST_SPARES = 32
_LONE_CELL_DEGREES = 0.25  # the width taken for a cell on an axis of length one
_LAKE_MEAN_SHARE = 0.5  # a mean over less of the lake than this is not the lake's mean


def node_weights(source: xr.Dataset, mesh: xr.Dataset) -> Weights:
    """Weights over the source's cells, numbered in C order. A node outside the source has an empty row."""
    if "lat" not in source.dims:
        return _join(_by_lake(source, mesh))
    if "footprint" in mesh.dims:
        return _join(_over_footprint(source, mesh))._replace(least_share=_LAKE_MEAN_SHARE)
    lon, lat = mesh.lon.values, mesh.lat.values
    own = _bilinear(source, lon, lat)
    shore_km = mesh.shore_distance.values if "shore_distance" in mesh.variables else np.zeros(len(lon))
    return _join(own, _nearby(source, lon, lat, np.where(np.diff(own.indptr), shore_km, np.inf)))


def select(weights: Weights, nodes: slice) -> tuple[Weights, np.ndarray]:
    """The rows of a run of nodes, renumbered to the cells that they use; and those cells."""
    starts = weights.starts[nodes.start : nodes.stop + 1]
    entries = slice(starts[0], starts[-1])
    used, cells = np.unique(weights.cells[entries], return_inverse=True)
    return weights._replace(
        starts=starts - starts[0],
        spares=weights.spares[nodes] - starts[0],
        cells=cells.astype(np.int32),
        shares=weights.shares[entries],
    ), used


def on_sphere(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Points in three dimensions, in km, for finding neighbours."""
    lon, lat = np.radians(lon), np.radians(lat)
    return EARTH_RADIUS_KM * np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


def nearest_among(nodes: xr.Dataset, usable: np.ndarray) -> np.ndarray:
    """For each node, itself if it is `usable`, or else the nearest node that is."""
    points = on_sphere(nodes.lon.values, nodes.lat.values)
    nearest = np.flatnonzero(usable)[KDTree(points[usable]).query(points)[1]]
    return np.where(usable, np.arange(len(usable)), nearest)


def neighbour_weights(nodes: xr.Dataset, sources: np.ndarray) -> Weights:
    """From some of a lake's nodes to all of them, preferring those about as far from the shore."""
    offshore = np.minimum(nodes.get("shore_distance", 0 * nodes.lon).values, 10)
    points = np.column_stack([on_sphere(nodes.lon.values, nodes.lat.values), 3 * offshore])
    distance, nearest = KDTree(points[sources]).query(points, range(1, 1 + min(4, len(sources))))
    shape = len(points), len(sources)
    return _join(_matrix(1 / (distance + 1e-3) ** 2, np.arange(len(points))[:, None], nearest, shape))


def _join(own: sparse.csr_array, spare: sparse.csr_array | None = None) -> Weights:
    both = own if spare is None else sparse.hstack([own, spare], format="csr")
    both.sort_indices()
    starts = both.indptr.astype(np.int64)
    cells = (both.indices % own.shape[1]).astype(np.int32)
    return Weights(starts, starts[:-1] + np.diff(own.indptr), cells, both.data.astype(np.float32))


def _matrix(
    shares: np.ndarray, rows: np.ndarray, cells: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    shares, rows, cells = np.broadcast_arrays(shares, rows, cells)
    kept = shares > 0
    return sparse.csr_array((shares[kept], (rows[kept], cells[kept])), shape=shape)


def _by_lake(source: xr.Dataset, mesh: xr.Dataset) -> sparse.csr_array:
    lakes = mesh.lake.values
    if "lake" in source.dims:
        cells = source.indexes["lake"].get_indexer(lakes)
    elif len(set(lakes)) == 1:
        cells = np.zeros(len(lakes), int)
    else:
        raise GlstError("One series cannot stand for several lakes: add a `lake` column, or choose one lake.")
    return _matrix(
        1.0 * (cells >= 0), np.arange(len(lakes)), cells, (len(lakes), source.sizes.get("lake", 1))
    )


def _spacing(axis: np.ndarray) -> float:
    return float(np.median(np.diff(axis))) if len(axis) > 1 else _LONE_CELL_DEGREES


def _wrapped(lon: np.ndarray, axis: np.ndarray) -> np.ndarray:
    middle = (axis[0] + axis[-1]) / 2
    return lon - 360 * np.round((lon - middle) / 360)


def _bracket(axis: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two cells round each point, and their shares. The end cells reach half a step outwards."""
    position = np.interp(points, axis, np.arange(len(axis)))
    below = position.astype(int)
    inside = np.abs(points - np.clip(points, axis[0], axis[-1])) <= _spacing(axis) / 2
    # A step several times its neighbours' is a hole between two cut-outs, and no cell.
    steps = np.pad(np.diff(axis), 1)
    holes = steps[1:] > 3 * np.maximum(steps[:-1], np.roll(steps, -1)[1:])
    inside &= ~(holes[below] & (position > below)) | (len(axis) < 3)
    cells = np.stack([below, np.minimum(below + 1, len(axis) - 1)], -1)
    return cells, np.stack([1 - (position - below), position - below], -1) * inside[:, None]


def _bilinear(source: xr.Dataset, lon: np.ndarray, lat: np.ndarray) -> sparse.csr_array:
    lons, lats = source.lon.values, source.lat.values
    columns, across = _bracket(lons, _wrapped(lon, lons))
    rows, up = _bracket(lats, lat)
    return _matrix(
        up[:, :, None] * across[:, None, :],
        np.arange(len(lon))[:, None, None],
        rows[:, :, None] * len(lons) + columns[:, None, :],
        (len(lon), len(lats) * len(lons)),
    )


def _nearby(source: xr.Dataset, lon: np.ndarray, lat: np.ndarray, shore_km: np.ndarray) -> sparse.csr_array:
    """Cells within reach of each shore node, weighted steeply so that the nearest water decides."""
    lons, lats = source.lon.values, source.lat.values
    degree_km = np.radians(EARTH_RADIUS_KM)
    east_km = degree_km * np.cos(np.radians(lat))
    # In open water, missing cells are cloud or a gap and not land, so they stay missing.
    reach = np.maximum(_LEAST_REACH_KM, np.hypot(_spacing(lats) * degree_km, _spacing(lons) * east_km) * 1.25)
    shore = np.flatnonzero(shore_km <= reach)
    lon, lat = _wrapped(lon[shore], lons), lat[shore]
    around = np.arange(-4, 4)
    rows = (np.searchsorted(lats, lat)[:, None] + around)[:, :, None]
    columns = (np.searchsorted(lons, lon)[:, None] + around)[:, None, :]
    north = (lats.take(rows, mode="clip") - lat[:, None, None]) * degree_km
    east = (lons.take(columns, mode="clip") - lon[:, None, None]) * east_km[shore, None, None]
    on_grid = (rows >= 0) & (rows < len(lats)) & (columns >= 0) & (columns < len(lons))
    distance = np.where(on_grid, np.hypot(north, east), np.inf).reshape(len(shore), around.size**2)
    distance /= reach[shore, None]
    nearest = np.argsort(distance, kind="stable")[:, :_MOST_SPARES]
    distance = np.take_along_axis(distance, nearest, 1)
    cells = np.take_along_axis((rows * len(lons) + columns).reshape(-1, around.size**2), nearest, 1)
    shares = (distance <= 1) / (distance + 0.01) ** 4
    return _matrix(shares, shore[:, None], cells, (len(shore_km), len(lats) * len(lons)))


def _over_footprint(source: xr.Dataset, mesh: xr.Dataset) -> sparse.csr_array:
    """Each lake's area-weighted mean."""
    points = _bilinear(source, mesh.footprint_lon.values, mesh.footprint_lat.values)
    owner, area = mesh.footprint_node.values, mesh.footprint_area.values
    means = _matrix(
        area / np.bincount(owner, area)[owner], owner, np.arange(len(owner)), (owner.max() + 1, len(owner))
    )
    # A node is a point of its own footprint. That finds it even after the nodes are reordered or thinned.
    places = KDTree(on_sphere(mesh.footprint_lon.values, mesh.footprint_lat.values))
    return means[owner[places.query(on_sphere(mesh.lon.values, mesh.lat.values))[1]]] @ points
