"""Find the triangle that each point lies in, and the weights of its corners."""

from itertools import chain

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial import KDTree

from glst.errors import GlstError
from glst.kernels.interpolation import Weights, sparse_shares, weights_of
from glst.sources.cf.cells import on_sphere

_BATCH = 2**19  # points located at once
_ON_EDGE = 1e-6  # of a triangle's height
_LEAST_SHARE = 0.5  # so the edge of a gap lies half way between a node with a value and one without


def point_weights(mesh: xr.Dataset, lon: ArrayLike, lat: ArrayLike) -> Weights:
    """Barycentric weights of the nodes, with a row for each point. Points outside the mesh have empty rows.

    The weights are computed on the sphere, so they also hold at the poles and the date line.
    """
    faces, corners = triangles(mesh)
    lon, lat = np.ravel(lon), np.ravel(lat)
    parts = [sparse.csr_array((0, mesh.sizes["node"]), dtype=np.float32)]
    for first in range(0, len(lon), _BATCH):
        batch = slice(first, first + _BATCH)
        point, face, shares = _locate(corners, lon[batch].astype(float), lat[batch].astype(float))
        parts.append(sparse_shares(shares, point[:, None], faces[face], (len(lon[batch]), parts[0].shape[1])))
    return weights_of(sparse.vstack(parts, format="csr"))._replace(least_share=_LEAST_SHARE)


def located_weights(mesh: xr.Dataset, lon: ArrayLike, lat: ArrayLike) -> tuple[Weights, np.ndarray]:
    """The rows of `point_weights` that are not empty, and which points those are."""
    weights = point_weights(mesh, lon, lat)
    found = np.flatnonzero(np.diff(weights.starts))
    return weights._replace(starts=weights.starts[np.append(found, -1)], spares=weights.spares[found]), found


def heaviest_nodes(weights: Weights) -> np.ndarray:
    """The node with the largest weight in each row of `located_weights`."""
    rows = np.repeat(np.arange(len(weights.spares)), np.diff(weights.starts))
    return weights.cells[np.lexsort((-weights.shares, rows))[weights.starts[:-1]]]


def triangles(mesh: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of each triangle, and their places as (face, corner, xyz)."""
    if "face_nodes" not in mesh.variables:
        raise GlstError(
            "There are no triangles to interpolate in. A cube of lake means has none: export it as CSV or "
            "netCDF, or reconstruct on a full mesh. For a field taken from a full cube, give `mesh=cube`."
        )
    faces, nodes = mesh.face_nodes.values, on_sphere(mesh.lon.values, mesh.lat.values)
    # Selecting nodes does not renumber `face_nodes`. Its numbers are then too high, or join wrong nodes.
    if "node" not in mesh.dims or faces.max() >= len(nodes) or _are_tangled(nodes[faces]):
        raise GlstError(
            "The nodes have been selected or reordered, so the triangles no longer fit them. "
            "Use all of the cube's nodes, and choose lakes with `lakes`."
        )
    return faces, nodes[faces]


def _are_tangled(corners: np.ndarray) -> bool:
    """Whether triangles with more than a negligible area run clockwise."""
    first, second, third = corners.swapaxes(0, 1)
    areas = np.vecdot(np.cross(second - first, third - first), first)
    return bool(-areas[areas < 0].sum() > 1e-4 * np.abs(areas).sum())


def _locate(corners: np.ndarray, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, ...]:
    """The points that lie in a triangle, that triangle, and its corners' shares."""
    placed = np.flatnonzero(np.isfinite(lon + lat))
    points, centres = on_sphere(lon[placed], lat[placed]), corners.mean(axis=1)
    reach = 1.001 * np.linalg.norm(corners - centres[:, None], axis=2).max(axis=1)
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    near = tree.query_ball_point(centres, reach, return_sorted=False)
    face = np.repeat(np.arange(len(near)), list(map(len, near)))
    point = np.fromiter(chain.from_iterable(near), int, len(face))
    # A corner's share is in proportion to the point's height over the plane through the opposite side.
    after, before = np.roll(corners, -1, axis=1), np.roll(corners, 1, axis=1)
    shares = np.einsum("ncx,nx->nc", np.cross(after, before - after)[face], points[point])
    total = shares.sum(axis=1, keepdims=True)
    inside = np.flatnonzero((shares > -_ON_EDGE * total).all(axis=1) & (total[:, 0] > 0))
    inside = inside[np.unique(point[inside], return_index=True)[1]]
    return placed[point[inside]], face[inside], (shares[inside] / total[inside]).astype(np.float32)


def parse_position(at: tuple[float, float] | str) -> tuple[float, float]:
    """A latitude and a longitude, from a pair or from text such as "43.1,-89.4"."""
    try:
        lat, lon = map(float, at.split(",") if isinstance(at, str) else at)
    except (TypeError, ValueError):
        lat = lon = float("nan")
    if not (abs(lat) <= 90 and abs(lon) <= 360):
        raise GlstError(f"{at!r} is no position. Give the latitude and then the longitude, as in 43.1,-89.4.")
    return lat, lon
