"""Sparse weights from the cells of a canonical source to the nodes of a mesh."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.spatial import KDTree

from glst.errors import GlstError
from glst.kernels.interpolation import Weights, sparse_shares, weights_of
from glst.sources.cf.cells import DEGREE_KM, bilinear, centres, diagonal_km, is_grid, on_sphere, positions
from glst.sources.lakes import find_lakes

STATION_REACH_KM = 400.0
_STATIONS = 16  # used for each node; the next 16 are used on days when none of these has a value
_MOST_SMOOTHING_KM = 50.0
_LEAST_REACH_KM = 5.0  # outlines and satellite land masks disagree by up to about this
_MOST_SPARES = 32
LARGE_LAKE_KM2 = 1000  # in a larger lake, one place can differ from the mean by degrees
_LAKE_MEAN_SHARE = 0.5  # a mean over less of the lake than this is not the lake's mean


def node_weights(
    source: xr.Dataset, mesh: xr.Dataset, sees_land: bool = False, extend: bool = True
) -> Weights:
    """Weights from the source's cells, numbered in C order, to the nodes.

    A node outside the source has an empty row. If the source `sees_land`, so does a node whose cells may
    touch the shore. Otherwise, with `extend`, a shore node can use the nearest water cells.
    """
    if not _is_matched_by_position(source, mesh):
        return weights_of(_by_lake(source, mesh))
    prefix = "footprint_" if "footprint" in mesh.dims else ""
    lon, lat = mesh[f"{prefix}lon"].values, mesh[f"{prefix}lat"].values
    shore_km = np.broadcast_to(mesh.get(f"{prefix}shore_distance", 0), lon.shape)
    if not is_grid(source):
        own, spare = _from_stations(source, lon, lat)
        return (
            weights_of(_over_footprint(own + spare, mesh, shore_km >= 0))
            if prefix
            else weights_of(own, spare)
        )
    own = bilinear(source, lon, lat)
    land_reach_km = 1.5 * diagonal_km(source, lat) if sees_land else 0
    clear = shore_km >= land_reach_km
    if prefix:
        return weights_of(_over_footprint(own, mesh, clear))._replace(least_share=_LAKE_MEAN_SHARE)
    if sees_land or not extend:
        return weights_of(sparse.diags_array(1.0 * clear).tocsr() @ own)._replace(least_share=0.499)
    return weights_of(own, _nearby(source, lon, lat, np.where(np.diff(own.indptr), shore_km, np.inf)))


def observation_weights(source: xr.Dataset, mesh: xr.Dataset, sees_land: bool, extend: bool) -> Weights:
    """As `node_weights`, but a station observes only the lake that it is in."""
    if "station" in source.dims and _is_matched_by_position(source, mesh):
        return weights_of(_within_lakes(source, mesh))
    return node_weights(source, mesh, sees_land, extend)


def open_water_cells(grid: xr.Dataset, mesh: xr.Dataset) -> np.ndarray:
    """The numbers of a grid's cells that are surely water. A gap among them is cloud."""
    return np.unique(node_weights(grid, mesh, sees_land=True).cells)


def lakes_of_stations(source: xr.Dataset, mesh: xr.Dataset) -> pd.DataFrame:
    """For each station in a lake of a lake-means mesh: its `lake`, `node`, and whether that is `large`."""
    weights = observation_weights(source, mesh, False, False)
    nodes = np.repeat(np.arange(len(weights.spares)), np.diff(weights.starts))
    columns = {
        "node": nodes,
        "lake": mesh.lake.values[nodes],
        "large": mesh.area.values[nodes] > LARGE_LAKE_KM2,
    }
    return pd.DataFrame(columns, source.station.values[weights.cells])


def weights_between_stations(source: xr.Dataset, smoothing_km: float | None = None) -> Weights:
    """Weights from the stations to their own positions. Those within `smoothing_km` count about equally."""
    return weights_of(*_from_stations(source, source.lon.values, source.lat.values, smoothing_km))


def _is_matched_by_position(source: xr.Dataset, mesh: xr.Dataset) -> bool:
    """Whether the source is matched to the mesh by position, and not by the names of lakes."""
    if not is_grid(source) and "station" not in source.dims:
        return False
    unknown, outlined = np.isnan(source.lat.values), np.isfinite(mesh.lat.values)
    if (
        source.sizes.get("station") == 1
        and len(set(mesh.lake.values)) == 1
        and (unknown[0] or not outlined[0])
    ):
        return False
    if unknown.any():
        raise GlstError(
            f"Station {source.station.values[unknown][0]} has no position. "
            "State it beside the path, as in `positions: {ID: {lat: 47.5, lon: -86.5}}`."
        )
    if not outlined.all():
        raise GlstError(
            f"{mesh.lake.values[~outlined][0]} has no outline, so a grid or stations cannot be read at it. "
            "Give tables by lake, or `mesh: {path: lakes.geojson, means: true}`."
        )
    return True


def select(weights: Weights, nodes: slice) -> tuple[Weights, np.ndarray]:
    """The weights of a slice of the nodes, and the cells that those use. The cells are renumbered."""
    starts = weights.starts[nodes.start : nodes.stop + 1]
    entries = slice(starts[0], starts[-1])
    used, cells = np.unique(weights.cells[entries], return_inverse=True)
    return weights._replace(
        starts=starts - starts[0],
        spares=weights.spares[nodes] - starts[0],
        cells=cells.astype(np.int32),
        shares=weights.shares[entries],
    ), used


def nearest_among(nodes: xr.Dataset, usable: np.ndarray) -> np.ndarray:
    """For each node, itself if it is `usable`, or else the nearest node that is."""
    points = on_sphere(nodes.lon.values, nodes.lat.values)
    nearest = np.flatnonzero(usable)[KDTree(points[usable]).query(points)[1]]
    return np.where(usable, np.arange(len(usable)), nearest)


def neighbour_weights(nodes: xr.Dataset, sources: np.ndarray) -> Weights:
    """Weights from the nodes `sources` to all nodes. Nodes at a similar distance from shore count more."""
    offshore = np.minimum(nodes.get("shore_distance", xr.zeros_like(nodes.lon)).values, 10)
    points = np.column_stack([on_sphere(nodes.lon.values, nodes.lat.values), 3 * offshore])
    distance, nearest = KDTree(points[sources]).query(points, range(1, 1 + min(4, len(sources))))
    shape = len(points), len(sources)
    return weights_of(
        sparse_shares(1 / (distance + 1e-3) ** 2, np.arange(len(points))[:, None], nearest, shape)
    )


def _by_lake(source: xr.Dataset, mesh: xr.Dataset) -> sparse.csr_array:
    lakes = mesh.lake.values
    if "lake" in source.dims:
        cells = find_lakes(lakes, source.lake.values)
    elif len(set(lakes)) == 1:
        cells = np.zeros(len(lakes), int)
    else:
        raise GlstError(
            f"One series cannot stand for the mesh's {len(set(lakes))} lakes. Add a `lake` column, or choose "
            "one with `lakes`. For a lake of your own, write `mesh: lake-means`."
        )
    return sparse_shares(
        1.0 * (cells >= 0), np.arange(len(lakes)), cells, (len(lakes), source.sizes.get("lake", 1))
    )


def _from_stations(
    source: xr.Dataset, lon: np.ndarray, lat: np.ndarray, smoothing_km: float | None = None
) -> tuple[sparse.csr_array, ...]:
    """Weights that fall with the fourth power of distance, and level off within the stations' spacing."""
    places = on_sphere(source.lon.values, source.lat.values)
    tree, count = KDTree(places), len(places)
    smoothing = smoothing_km or np.clip(np.median(tree.query(places, [2])[0]), 1, _MOST_SMOOTHING_KM)
    distance, nearest = tree.query(
        on_sphere(lon, lat), range(1, 1 + min(count, 2 * _STATIONS)), distance_upper_bound=STATION_REACH_KM
    )
    shares = 1 / (distance**2 + smoothing**2) ** 2
    shares /= np.maximum(shares[:, :_STATIONS].sum(axis=1, keepdims=True), 1e-30)
    rows = np.arange(len(lon))[:, None]
    return tuple(
        sparse_shares(shares[:, part], rows, nearest[:, part], (len(lon), count))
        for part in (slice(_STATIONS), slice(_STATIONS, None))
    )


def _nearby(source: xr.Dataset, lon: np.ndarray, lat: np.ndarray, shore_km: np.ndarray) -> sparse.csr_array:
    """Cells within reach of each shore node, weighted steeply so that the nearest water decides."""
    # In open water, missing cells are cloud or a gap and not land, so they stay missing.
    reach = np.maximum(_LEAST_REACH_KM, 1.25 * diagonal_km(source, lat))
    shore = np.flatnonzero(shore_km <= reach)
    lon, lat = lon[shore, None, None], lat[shore, None, None]
    (lons, lats), around = centres(source), np.arange(-4, 4)
    row, column = (np.ceil(each).astype(int) for each in positions(source, lon.ravel(), lat.ravel()))
    rows, columns = (row[:, None] + around)[:, :, None], (column[:, None] + around)[:, None, :]
    inside = rows.clip(0, len(lats) - 1), columns.clip(0, lats.shape[1] - 1)
    east = ((lons[inside] - lon + 180) % 360 - 180) * np.cos(np.radians(lat))
    on_grid = (rows == inside[0]) & (columns == inside[1])
    distance = np.where(on_grid, DEGREE_KM * np.hypot(lats[inside] - lat, east), np.inf)
    distance = distance.reshape(len(shore), around.size**2) / reach[shore, None]
    nearest = np.argsort(distance, kind="stable")[:, :_MOST_SPARES]
    distance = np.take_along_axis(distance, nearest, 1)
    cells = np.take_along_axis((rows * lats.shape[1] + columns).reshape(-1, around.size**2), nearest, 1)
    shares = (distance <= 1) / (distance + 0.01) ** 4
    return sparse_shares(shares, shore[:, None], cells, (len(shore_km), lats.size))


def _within_lakes(source: xr.Dataset, mesh: xr.Dataset) -> sparse.csr_array:
    """The plain mean of the stations that lie in each lake."""
    points = KDTree(on_sphere(mesh.footprint_lon.values, mesh.footprint_lat.values))
    distance, nearest = points.query(on_sphere(source.lon.values, source.lat.values))
    in_lake = distance <= 0.5 + 1.5 * np.sqrt(mesh.footprint_area.values[nearest])
    owner = mesh.footprint_node.values
    shape = owner.max() + 1, len(distance)
    return sparse_shares(1.0 * in_lake, owner[nearest], np.arange(len(distance)), shape)[
        footprint_owners(mesh)
    ]


def _over_footprint(points: sparse.csr_array, mesh: xr.Dataset, used: np.ndarray) -> sparse.csr_array:
    """Each lake's area-weighted mean over the `used` points."""
    owner, area = mesh.footprint_node.values, mesh.footprint_area.values * used
    shares = area / np.maximum(np.bincount(owner, area)[owner], 1e-30)
    means = sparse_shares(shares, owner, np.arange(len(owner)), (owner.max() + 1, len(owner)))
    return means[footprint_owners(mesh)] @ points


def footprint_owners(mesh: xr.Dataset) -> np.ndarray:
    """The footprint of each node. It is found by position, so the nodes may have been reordered."""
    places = KDTree(on_sphere(mesh.footprint_lon.values, mesh.footprint_lat.values))
    return mesh.footprint_node.values[places.query(on_sphere(mesh.lon.values, mesh.lat.values))[1]]
