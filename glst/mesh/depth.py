"""The water's depth at a mesh's nodes."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from glst.errors import GlstError
from glst.mesh.geotiff import LEAST_COVER, GeoTiff, depth_at, is_geotiff
from glst.mesh.sampling import interpolate_cells, lake_nodes
from glst.mesh.weights import footprint_owners, nearest_among, node_weights
from glst.sources import Source, open_depth
from glst.sources.formats.files import path_list

_NUMBER = re.compile(r" *[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? *")


def with_depth(mesh: xr.Dataset, source: Any) -> xr.Dataset:
    """Add the water's depth to a mesh.

    Parameters
    ----------
    mesh : xarray.Dataset
        Any mesh.
    source : path, dict, xarray.Dataset or float
        A bathymetry grid or GeoTIFF, a table of depth by lake, or the mean depth in m if the mesh has only
        one lake. A dict holds `path` and the other keys that a run file takes under `depth`. The source must
        cover 80% of each lake's nodes. The other nodes take the depth of the nearest covered one.

    Returns
    -------
    xarray.Dataset
        A copy of the mesh with the coordinate `depth`, in m.

    Examples
    --------
    >>> import glst
    >>> glst.with_depth(glst.named_lakes_mesh(["Mendota"]), 12.5).depth.values.tolist()
    [12.5]
    """
    if isinstance(source, Real) or (isinstance(source, str) and _NUMBER.fullmatch(source)):
        source = _mean_depth(float(source), list(lake_nodes(mesh)))
    if isinstance(source, GeoTiff):
        depth = _from_geotiff(mesh, source)
    elif _names_geotiff(source):
        depth = _from_geotiff(mesh, GeoTiff.parse(source))
    else:
        depth = _from_source(mesh, open_depth(source))
    return mesh.assign_coords(depth=("node", depth, {"long_name": "water depth", "units": "m"}))


def depth_source(given: Any) -> Source:
    """The files under a run file's `depth`, with their keys."""
    return GeoTiff.parse(given) if _names_geotiff(given) else Source.parse(given)


def _names_geotiff(given: Any) -> bool:
    if isinstance(given, xr.Dataset):
        return False
    try:
        return any(map(is_geotiff, path_list(given.get("path") if isinstance(given, Mapping) else given)))
    except GlstError:  # it is not made of paths
        return False


def _mean_depth(metres: float, lakes: list[str]) -> xr.Dataset:
    if len(lakes) > 1:
        raise GlstError("One depth cannot serve several lakes. Give bathymetry, or a table `lake,depth (m)`.")
    return xr.Dataset({"depth": ("lake", [float(metres)], {"units": "m"})}, {"lake": lakes})


def _from_source(mesh: xr.Dataset, grid: xr.Dataset) -> np.ndarray:
    depth = interpolate_cells(node_weights(grid, mesh), grid.depth.values.reshape(-1))
    for lake, nodes in lake_nodes(mesh).items():
        if (cover := np.isfinite(depth[nodes]).mean()) < LEAST_COVER:
            raise GlstError(
                f"The depth source covers only {cover:.0%} of the nodes of {lake}. "
                "Give one that covers the lake, or leave out `depth`."
            )
        depth[nodes] = _filled(depth[nodes], mesh.isel(node=nodes))
    return depth


def _from_geotiff(mesh: xr.Dataset, source: GeoTiff) -> np.ndarray:
    """Each lake is read by itself, since only the values inside it tell their sign."""
    depth = np.empty(mesh.sizes["node"], np.float32)
    for lake, nodes in lake_nodes(mesh).items():
        if np.isnan(mesh.lat.values[nodes]).any():
            raise GlstError(f"{lake} has no outline, so a GeoTIFF cannot be read at it. Give its mean depth.")
        if "footprint" in mesh.dims:  # a lake's mean: its points stand for equal areas
            own = mesh.footprint_node.values == footprint_owners(mesh)[nodes.start]
            names = ("lon", "lat", "shore_distance")
            points = xr.Dataset({name: ("node", mesh[f"footprint_{name}"].values[own]) for name in names})
            depth[nodes] = _filled(depth_at(points, lake, source), points).mean()
        else:
            points = mesh.isel(node=nodes)
            depth[nodes] = _filled(depth_at(points, lake, source), points)
    return depth


def _filled(depth: np.ndarray, points: xr.Dataset) -> np.ndarray:
    return depth[nearest_among(points, np.isfinite(depth))]
