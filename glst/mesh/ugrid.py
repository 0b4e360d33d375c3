"""Build a UGRID dataset from lakes' nodes, triangles and footprints.

Every variable is a coordinate, so that arithmetic on a cube leaves the mesh alone.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr

POINT_ATTRS = {
    "lon": {"standard_name": "longitude", "long_name": "longitude", "units": "degrees_east"},
    "lat": {"standard_name": "latitude", "long_name": "latitude", "units": "degrees_north"},
    "area": {"long_name": "area of water represented", "units": "km2"},
    "shore_distance": {"long_name": "distance to the nearest shore", "units": "km"},
}


class Points(NamedTuple):
    """Points in a lake. Positions are in degrees, areas in km2 and distances in km."""

    lon: np.ndarray
    lat: np.ndarray
    area: np.ndarray
    shore_distance: np.ndarray


def triangle_dataset(nodes: Mapping[str, Points], faces: np.ndarray) -> xr.Dataset:
    """A mesh of these lakes' nodes, joined by the triangles `faces`."""
    attrs = {
        "cf_role": "face_node_connectivity",
        "long_name": "nodes of each triangle, anticlockwise",
        "start_index": np.int32(0),
    }
    mesh = _node_dataset(nodes, 2, face_node_connectivity="face_nodes", face_dimension="face")
    return mesh.assign_coords(face_nodes=(("face", "corner"), faces.astype(np.int32), attrs))


def footprint_dataset(nodes: Mapping[str, Points], footprints: Mapping[str, Points]) -> xr.Dataset:
    """A mesh with one node for each lake. A node's footprint is the points that it is the mean of."""
    owner = np.repeat(np.arange(len(footprints), dtype=np.int32), _sizes(footprints))
    coords = {f"footprint_{name}": column for name, column in _columns(footprints, "footprint").items()}
    for column in coords.values():
        # With standard names, CF tools would find two longitudes and two latitudes.
        column.attrs.pop("standard_name", None)
    coords["footprint_node"] = xr.Variable("footprint", owner, {"long_name": "index of the lake's node"})
    return _node_dataset(nodes, 0).assign_coords(coords)


def placeless_dataset(lakes: list[str]) -> xr.Dataset:
    """A mesh with one node for each lake, of unknown position and size. Every node has the weight 1."""
    mesh = _node_dataset(dict.fromkeys(lakes, Points(*np.array([[np.nan], [np.nan], [1], [np.nan]]))), 0)
    mesh["area"].attrs = {"long_name": "weight of the node; the lake's area is unknown", "units": "1"}
    return mesh.drop_vars("shore_distance")


def _node_dataset(nodes: Mapping[str, Points], dimension: int, **connectivity: str) -> xr.Dataset:
    lake = np.repeat(np.array(list(nodes), dtype=object), _sizes(nodes))
    topology = {
        "cf_role": "mesh_topology",
        "long_name": "topology of the lake mesh",
        "topology_dimension": np.int32(dimension),
        "node_coordinates": "lon lat",
        **connectivity,
    }
    coords = {
        **_columns(nodes, "node"),
        "lake": xr.Variable("node", lake, {"long_name": "name of the lake"}),
        "mesh": xr.Variable((), np.int32(0), topology),
    }
    return xr.Dataset(coords=coords, attrs={"Conventions": "CF-1.11 UGRID-1.0"})


def _columns(lakes: Mapping[str, Points], dim: str) -> dict[str, xr.Variable]:
    return {
        name: xr.Variable(dim, np.concatenate([getattr(points, name) for points in lakes.values()]), attrs)
        for name, attrs in POINT_ATTRS.items()
    }


def _sizes(lakes: Mapping[str, Points]) -> list[int]:
    return [len(points.lon) for points in lakes.values()]
