"""The geometry of a given mesh: its triangles, their areas, and its edge."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyproj
from scipy import sparse

from glst.errors import GlstError
from glst.mesh.stored import NO_NODE


class Surface(NamedTuple):
    """The triangles of a mesh file, with the area of each node and the edges of the boundary."""

    lon: np.ndarray
    lat: np.ndarray
    faces: np.ndarray  # (face, 3), anticlockwise
    area: np.ndarray  # km2: a third of each adjoining triangle, so 0 for a node in none
    boundary: np.ndarray  # (edge, 2)

    def pieces(self) -> np.ndarray:
        """For each node, the number of its connected piece."""
        links = (np.ones(self.faces.size, bool), (self.faces.ravel(), np.roll(self.faces, 1, 1).ravel()))
        return sparse.csgraph.connected_components(sparse.coo_array(links, (len(self.lon),) * 2), False)[1]


def surface_of(lon: np.ndarray, lat: np.ndarray, ids: np.ndarray, faces: np.ndarray, path: Path) -> Surface:
    """Check the faces, split them into triangles, and measure those."""
    to_space = pyproj.Transformer.from_crs("EPSG:4326", "EPSG:4978", always_xy=True)
    points = np.column_stack(to_space.transform(lon, lat, np.zeros_like(lon))) / 1000
    triangles = _triangles(_positions(ids, faces, path), points)
    areas = _signed_areas(triangles, points)
    triangles = np.where(areas[:, None] < 0, triangles[:, ::-1], triangles)[areas != 0]
    if not len(triangles):
        raise GlstError(f"{path} has no element with an area. Check its coordinates.")
    shares = np.bincount(triangles.ravel(), np.repeat(np.abs(areas[areas != 0]) / 3, 3), len(lon))
    return Surface(lon, lat, triangles, shares, _boundary(triangles, ids, path))


def _positions(ids: np.ndarray, faces: np.ndarray, path: Path) -> np.ndarray:
    index = pd.Index(ids)
    if not index.is_unique:
        raise GlstError(f"{path} has node {ids[index.duplicated()][0]} twice. Renumber its nodes.")
    positions = index.get_indexer(faces.ravel()).reshape(faces.shape)
    absent = positions == NO_NODE
    absent[:, 3:] &= faces[:, 3:] != NO_NODE
    if absent.any():
        raise GlstError(
            f"{path}: an element names node {faces[absent][0]}, which the file lacks. "
            "Check that it is whole, and where its numbering starts."
        )
    return positions


def _triangles(faces: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Split each face along diagonals from its first corner, or its second if a diagonal lies outside."""
    corners = (faces != NO_NODE).sum(axis=1)
    if len(quads := np.flatnonzero(corners == 4)):
        halves = [_signed_areas(faces[quads][:, half], points) for half in ([0, 1, 2], [0, 2, 3])]
        concave = quads[halves[0] * halves[1] <= 0]
        faces[concave, :4] = np.roll(faces[concave, :4], -1, axis=1)
    fans = np.vstack([faces[corners > last][:, [0, last - 1, last]] for last in range(2, faces.shape[1])])
    # A triangle may be stored as a quadrilateral with one corner twice.
    return fans[(fans != np.roll(fans, 1, axis=1)).all(axis=1)]


def _signed_areas(triangles: np.ndarray, points: np.ndarray) -> np.ndarray:
    first, second, third = (points[corner] for corner in triangles.T)
    normal = np.cross(second - first, third - first)
    return np.linalg.norm(normal, axis=1) / 2 * np.sign(np.einsum("ij,ij->i", normal, first))


def _boundary(triangles: np.ndarray, ids: np.ndarray, path: Path) -> np.ndarray:
    one, other = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    keys, uses = np.unique(np.minimum(one, other) * len(ids) + np.maximum(one, other), return_counts=True)
    if uses.max() > 2 or uses.min() > 1:
        ends = ids[list(divmod(keys[uses.argmax()], len(ids)))]
        raise GlstError(
            f"{path}: elements overlap between nodes {ends[0]} and {ends[1]}. Remove the repeats."
        )
    return np.column_stack(np.divmod(keys[uses == 1], len(ids)))
