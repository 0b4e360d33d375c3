"""Divide a lake into patches, each round one anchor node. All distances are measured through the water."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from glst.kernels.interpolation import sparse_shares
from glst.sources.cf.cells import on_sphere

_NEAREST_ANCHORS = 6
_LONGEST_DETOUR = 2.0  # times the straight line; a longer way between two anchors goes round land
_COASTAL_KM = 10
_COASTAL_STRETCH = 3  # errors change this much faster across a coast than along it


class Patches(NamedTuple):
    """The patches of one lake. A lake of one node has one."""

    anchors: np.ndarray  # the node of each patch
    of_node: np.ndarray  # the patch of each node
    distance: np.ndarray  # (patch, patch) in km; infinite where no water joins them
    to_nodes: sparse.csr_array  # (node, patch): interpolates from the anchors
    neighbours: sparse.csr_array  # (node, node): the mean of a node and those that share an edge with it


def patches_round(anchors: np.ndarray, lake: xr.Dataset) -> Patches:
    """Give each node to its nearest anchor. A part of the lake that has none gets one, after the others."""
    points = on_sphere(lake.lon.values, lake.lat.values)
    edges = _edge_lengths(lake, points)
    part = csgraph.connected_components(edges, directed=False)[1]
    first_nodes = np.unique(part, return_index=True)[1]
    anchors = np.concatenate([anchors, np.delete(first_nodes, part[anchors])])
    to_anchor, _, nearest = csgraph.dijkstra(edges, False, anchors, return_predecessors=True, min_only=True)
    numbers = np.zeros(len(points), int)
    numbers[anchors] = np.arange(len(anchors))
    of_node = numbers[nearest]
    distance = _between_anchors(edges.tocoo(), of_node, to_anchor, len(anchors))
    shore = np.broadcast_to(np.nan_to_num(lake.get("shore_distance", 0)), len(points))
    to_nodes = _interpolation(points, shore, anchors, of_node, distance)
    touching = (edges + sparse.eye_array(len(points))) > 0
    return Patches(anchors, of_node, distance, to_nodes, row_means(touching))


def row_means(weights: sparse.sparray) -> sparse.csr_array:
    """The weights, scaled so that each row that has any sums to 1."""
    weights = sparse.csr_array(weights, dtype=float)
    return (sparse.diags_array(1 / np.maximum(weights.sum(axis=1), 1e-30)) @ weights).astype(np.float32)


def _edge_lengths(lake: xr.Dataset, points: np.ndarray) -> sparse.csr_array:
    faces = lake.face_nodes.values if "face_nodes" in lake.variables else np.empty((0, 3), np.int32)
    ends = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    joined = sparse.coo_array((np.ones(faces.size), ends), shape=(len(points),) * 2)
    joined = (joined + joined.T).tocoo()
    joined.data = np.linalg.norm(points[joined.row] - points[joined.col], axis=1) + 1e-9
    return joined.tocsr()


def _between_anchors(
    edges: sparse.coo_array, of_node: np.ndarray, to_anchor: np.ndarray, count: int
) -> np.ndarray:
    """The shortest ways between anchors, by steps from one patch to the next."""
    steps = np.full((count, count), np.inf)
    lengths = to_anchor[edges.row] + edges.data + to_anchor[edges.col]
    np.minimum.at(steps, (of_node[edges.row], of_node[edges.col]), lengths)
    return csgraph.shortest_path(steps, "D", directed=False)


def _interpolation(
    points: np.ndarray, shore_km: np.ndarray, anchors: np.ndarray, of_node: np.ndarray, distance: np.ndarray
) -> sparse.csr_array:
    """Weights that fall with distance, over a node's own anchor and the nearest ones in the same water."""
    stretched = np.column_stack([points, _COASTAL_STRETCH * np.minimum(shore_km, _COASTAL_KM)])
    ranks = range(1, 1 + min(_NEAREST_ANCHORS, len(anchors)))
    nearest, own = KDTree(stretched[anchors]).query(stretched, ranks)[1], of_node[:, None]
    straight = np.linalg.norm(points[anchors[nearest]] - points[anchors[own]], axis=2)
    is_in_reach = (distance[own, nearest] <= _LONGEST_DETOUR * straight) & (nearest != own)
    candidates = np.hstack([own, nearest])
    squared = ((stretched[anchors[candidates]] - stretched[:, None]) ** 2).sum(axis=2)
    # Without the second term, each anchor would be the peak of a cone.
    shares = 1 / (squared + np.median(squared, axis=1, keepdims=True) + 1e-6) ** 2
    shares[:, 1:] *= is_in_reach
    shape = len(points), len(anchors)
    return row_means(sparse_shares(shares, np.arange(len(points))[:, None], candidates, shape))
