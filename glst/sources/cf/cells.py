"""The cells of a canonical grid that lie round given points. Cells are numbered in C order."""

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.spatial import KDTree

from glst.kernels.interpolation import sparse_shares

EARTH_RADIUS_KM = 6371.0
DEGREE_KM = np.radians(EARTH_RADIUS_KM)
_LONE_CELL_DEGREES = 0.25  # the width taken for a cell on an axis of length one


def is_grid(source: xr.Dataset | xr.DataArray) -> bool:
    return "lat" in source.dims or "y" in source.dims


def is_global(lons: np.ndarray) -> bool:
    """Whether rising longitudes go all round the Earth, so that the last is a neighbour of the first."""
    return len(lons) > 2 and lons[0] + 360 - lons[-1] < 1.5 * _spacing(lons)


def on_sphere(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Points in three dimensions, in km, for finding neighbours. A lake with no position lies at 0, 0."""
    lon, lat = np.radians(np.nan_to_num(lon)), np.radians(np.nan_to_num(lat))
    return EARTH_RADIUS_KM * np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)


def centres(grid: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Every cell's longitude and latitude, as views."""
    lon, lat = grid.lon.values, grid.lat.values
    lon, lat = np.broadcast_arrays(lon, lat[:, None]) if lat.ndim == 1 else (lon, lat)
    return lon, lat


def diagonal_km(grid: xr.Dataset, lat: np.ndarray) -> np.ndarray:
    """The size of a cell, corner to corner, at these latitudes."""
    if grid.lat.ndim == 1:
        across = _spacing(grid.lon.values) * np.cos(np.radians(lat))
        return DEGREE_KM * np.hypot(_spacing(grid.lat.values), across)
    points = on_sphere(*(each[:64, :64] for each in centres(grid)))
    down, along = [np.median(np.linalg.norm(np.diff(points, axis=axis), axis=-1)) for axis in (0, 1)]
    return np.full(len(lat), np.hypot(down, along))


def positions(grid: xr.Dataset, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's row and column, with fractions; NaN beyond the grid, whose end cells reach half a step."""
    if grid.lat.ndim == 2:
        return _curvilinear_positions(on_sphere(*centres(grid)), on_sphere(lon, lat))
    lons = grid.lon.values
    if is_global(lons):  # beyond the last column comes the first again
        around = np.append(lons, lons[0] + 360)
        return _along(grid.lat.values, lat), _along(around, lons[0] + (lon - lons[0]) % 360) % len(lons)
    wrapped = lon - 360 * np.round((lon - (lons[0] + lons[-1]) / 2) / 360)
    return _along(grid.lat.values, lat), _along(lons, wrapped)


def bilinear(grid: xr.Dataset, lon: np.ndarray, lat: np.ndarray) -> sparse.csr_array:
    """A row for each point. It is empty for a point beyond the grid."""
    shape = centres(grid)[0].shape
    (rows, up), (columns, across) = map(_bracket, positions(grid, lon, lat), shape)
    return sparse_shares(
        up[:, :, None] * across[:, None, :],
        np.arange(len(lon))[:, None, None],
        rows[:, :, None] * shape[1] + columns[:, None, :],
        (len(lon), shape[0] * shape[1]),
    )


def _spacing(axis: np.ndarray) -> float:
    return float(np.median(np.diff(axis))) if len(axis) > 1 else _LONE_CELL_DEGREES


def _along(axis: np.ndarray, points: np.ndarray) -> np.ndarray:
    position = np.interp(points, axis, np.arange(len(axis)))
    below = position.astype(int)
    inside = np.abs(points - np.clip(points, axis[0], axis[-1])) <= _spacing(axis) / 2
    # A step several times its neighbours' is a hole between two cut-outs, and no cell.
    steps = np.pad(np.diff(axis), 1)
    holes = steps[1:] > 3 * np.maximum(steps[:-1], np.roll(steps, -1)[1:])
    inside &= ~(holes[below] & (position > below)) | (len(axis) < 3)
    return np.where(inside, position, np.nan)


def _curvilinear_positions(cells: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the nearest cell, in the plane of the grid's two directions there."""
    last = np.array(cells.shape[:2]) - 1
    tree = KDTree(cells.reshape(-1, 3), balanced_tree=False, compact_nodes=False)
    nearest = np.column_stack(np.unravel_index(tree.query(points)[1], cells.shape[:2]))
    directions = []
    for step in np.eye(2, dtype=int):
        after, before = np.minimum(nearest + step, last), np.maximum(nearest - step, 0)
        cell_count = np.maximum((after - before).sum(axis=1, keepdims=True), 1)
        directions.append((cells[*after.T] - cells[*before.T]) / cell_count)
    offset = points - cells[*nearest.T]
    shift = np.einsum("nij,nj->ni", np.linalg.pinv(np.stack(directions, -1)), offset)
    position, cell_km = nearest + shift, np.linalg.norm(directions, axis=(0, 2))
    inside = (np.abs(position - position.clip(0, last)) <= 0.5).all(axis=1)
    inside &= np.linalg.norm(offset, axis=1) <= cell_km
    rows, columns = np.where(inside, position.clip(0, last).T, np.nan)
    return rows, columns


def _bracket(position: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The two cells round each position, and their shares. Only on a global grid does one pass the last."""
    below = np.nan_to_num(position).astype(int)
    shares = np.nan_to_num(np.stack([1 - (position - below), position - below], -1))
    return np.stack([below, np.where(position > below, (below + 1) % size, below)], -1), shares
