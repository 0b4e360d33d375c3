"""Well-shaped triangles that fill a polygon in the plane.

A Delaunay triangulation is made to follow the shore by halving the shore edges that it misses. Poor
triangles get a node at their circumcentre, as in Ruppert's refinement, and inner nodes are moved to the
mean of their neighbours.
"""

from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import Delaunay, KDTree

from glst.mesh.outlines import Outline
from glst.mesh.plane import ring_edges
from glst.mesh.points import inner_points, spread_out
from glst.mesh.spacing import EdgeLengths

REFINING_ROUNDS = 12
HALVING_ROUNDS = 12
GOOD_ANGLE = np.radians(25)
LARGEST_RADIUS = 0.63  # of the offshore spacing; the lattice's own circumradius is 0.58
SHORTEST_EDGE = 0.02  # of the coastal spacing: in a corner sharper than GOOD_ANGLE, refining never ends


class Triangles(NamedTuple):
    """A triangulation of one lake on its map, in km."""

    xy: np.ndarray  # (node, 2), the nodes on the outline first
    faces: np.ndarray  # (face, 3), anticlockwise
    shore: np.ndarray  # (edge, 2), the nodes at the ends of each edge of the outline

    @property
    def on_outline(self) -> np.ndarray:
        return np.bincount(self.shore.ravel(), minlength=len(self.xy)) > 0

    @property
    def inner(self) -> np.ndarray:
        return self.xy[~self.on_outline]

    def node_areas(self) -> np.ndarray:
        """Each node's area in km2: a third of every triangle that it is a corner of."""
        first, second, third = self.xy[self.faces].transpose(1, 0, 2)
        areas = _cross(second - first, third - first) / 2
        return np.bincount(self.faces.ravel(), np.repeat(areas / 3, 3), len(self.xy))


def triangulate(water: Outline, spacing: EdgeLengths) -> Triangles:
    """Fill `water`, whose edges become edges of the mesh and so should be about `spacing.coast` long."""
    shapely.prepare(water)
    mesh = _conforming(water, ring_edges(water), inner_points(water, spacing))
    for _ in range(REFINING_ROUNDS):
        mesh = _smoothed(mesh)
        edges, inner = _refined(mesh, water, spacing)
        if len(edges) == len(mesh.shore) and len(inner) == len(mesh.inner):
            break
        mesh = _conforming(water, edges, inner)
    return _smoothed(mesh)


def _conforming(water: Outline, edges: np.ndarray, inner: np.ndarray) -> Triangles:
    """A Delaunay triangulation that includes every edge of the shore."""
    for _ in range(HALVING_ROUNDS):
        ends, shore = np.unique(edges.reshape(-1, 2), axis=0, return_inverse=True)
        xy, shore = np.vstack([ends, inner]), shore.reshape(-1, 2)
        faces = _delaunay(xy)
        sides = np.stack([faces, np.roll(faces, 1, axis=1)], axis=-1)
        missed = ~np.isin(_edge_keys(shore), _edge_keys(sides))
        if not missed.any():
            break
        edges = _halved(edges, missed)
    return Triangles(xy, faces[shapely.contains_xy(water, *xy[faces].mean(axis=1).T)], shore)


def _delaunay(xy: np.ndarray) -> np.ndarray:
    # A distant frame keeps straight shores off the convex hull, where Qhull would leave flat triangles.
    frame = xy.mean(axis=0) + 2 * np.ptp(xy, axis=0).max() * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    faces = Delaunay(np.vstack([xy, frame])).simplices
    return faces[(faces < len(xy)).all(axis=1)]


def _edge_keys(pairs: np.ndarray) -> np.ndarray:
    return pairs.min(axis=-1).astype(np.int64) << 32 | pairs.max(axis=-1)


def _halved(edges: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    start, end = edges[chosen].transpose(1, 0, 2)
    middle = (start + end) / 2
    return np.concatenate([edges[~chosen], np.stack([start, middle], 1), np.stack([middle, end], 1)])


def _refined(mesh: Triangles, water: Outline, spacing: EdgeLengths) -> tuple[np.ndarray, np.ndarray]:
    """The shore edges and inner points, with more of each where triangles are thin or large."""
    edges = mesh.xy[mesh.shore]
    centres = _poor_circumcentres(mesh, spacing)
    half_length = _length(edges[:, 1] - edges[:, 0]) / 2
    # A centre this close to a shore edge would make a thin triangle with it, so the edge is halved instead.
    distance, near = KDTree(edges.mean(axis=1)).query(centres, k=3)
    too_close = distance < 0.8 * half_length[near]
    free = ~too_close.any(axis=1) & shapely.contains_xy(water, *centres.T)
    return _halved(edges, np.isin(np.arange(len(edges)), near[too_close])), np.vstack(
        [mesh.inner, centres[free]]
    )


def _poor_circumcentres(mesh: Triangles, spacing: EdgeLengths) -> np.ndarray:
    corners = mesh.xy[mesh.faces]
    centre = _circumcentres(corners)
    radius = _length(centre - corners[:, 0])
    shortest = _length(corners - np.roll(corners, 1, axis=1)).min(axis=1)
    thin = (shortest < 2 * radius * np.sin(GOOD_ANGLE)) & (shortest > SHORTEST_EDGE * spacing.coast)
    # Beside the shore, the shore's own edges set the size.
    large = (radius > LARGEST_RADIUS * spacing.offshore) & ~mesh.on_outline[mesh.faces].any(axis=1)
    poor = thin | large
    return centre[poor][spread_out(centre[poor], 0.8 * radius[poor])]


def _circumcentres(corners: np.ndarray) -> np.ndarray:
    u, v = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    normal = v * (u * u).sum(axis=1, keepdims=True) - u * (v * v).sum(axis=1, keepdims=True)
    return corners[:, 0] + normal[:, ::-1] * [1, -1] / (2 * _cross(u, v))[:, None]


def _smoothed(mesh: Triangles) -> Triangles:
    """Move inner nodes to the mean of their neighbours, except where that spoils or flips a triangle."""
    nodes, neighbours = mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel()
    sums = np.column_stack([np.bincount(nodes, axis[neighbours], len(mesh.xy)) for axis in mesh.xy.T])
    counts = np.bincount(nodes, minlength=len(mesh.xy))
    moves = ~mesh.on_outline & (counts > 0)
    xy = mesh.xy.copy()
    xy[moves] = sums[moves] / counts[moves, None]
    acceptable = np.minimum(_smallest_angles(mesh.xy[mesh.faces]), GOOD_ANGLE)
    while True:
        spoilt = mesh.faces[_smallest_angles(xy[mesh.faces]) < acceptable]
        if not spoilt.size:
            return mesh._replace(xy=xy)
        xy[spoilt] = mesh.xy[spoilt]


def _smallest_angles(corners: np.ndarray) -> np.ndarray:
    """Negative for a clockwise triangle."""
    u, v = np.roll(corners, -1, axis=1) - corners, np.roll(corners, 1, axis=1) - corners
    return np.arctan2(_cross(u, v), u[..., 0] * v[..., 0] + u[..., 1] * v[..., 1]).min(axis=1)


def _cross(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0]


def _length(u: np.ndarray) -> np.ndarray:
    return np.hypot(u[..., 0], u[..., 1])
