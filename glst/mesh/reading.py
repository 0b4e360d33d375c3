"""Read the mesh of a hydrodynamic model, and give it the same form as the built-in mesh."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyproj
import shapely
import xarray as xr

from glst.errors import GlstError
from glst.mesh.build import great_lake_outlines
from glst.mesh.crs import STATE_CRS, WIDEST_LAKE_DEGREES, check_crs, parse_crs, to_degrees
from glst.mesh.hilbert import hilbert_order
from glst.mesh.naming import lakes_by_place
from glst.mesh.outlines import select_lakes
from glst.mesh.plane import PlanarLake, equal_area_map, nearest_edges
from glst.mesh.stored import StoredMesh
from glst.mesh.surface import Surface, surface_of
from glst.mesh.text_formats import read_text_mesh
from glst.mesh.ugrid import Points, triangle_dataset
from glst.mesh.ugrid_format import read_ugrid
from glst.sources.cf.quantities import QUANTITIES
from glst.sources.lakes import lake_name

log = logging.getLogger(__name__)

_OPEN_WATER_KM = 3.0  # an edge of the mesh this far out in a Great Lake is not a shore
_MOST_DRY = 0.2  # the largest share of the nodes that may lie above the water


def read_mesh(
    path: str | os.PathLike[str],
    crs: Any = None,
    lakes: Sequence[str] | None = None,
    *,
    name: str | None = None,
) -> xr.Dataset:
    """Read a hydrodynamic model's mesh from a file.

    Parameters
    ----------
    path : path
        FVCOM's _grd.dat, a fort.14, a .2dm, or UGRID netCDF or Zarr, such as a cube.
    crs : str, int or pyproj.CRS, optional
        The coordinate system, such as "EPSG:32617". It is needed if the file has projected coordinates and
        does not say which.
    lakes : sequence of str, optional
        The lakes to include. The default is all.
    name : str, optional
        Treat the whole mesh as one lake of this name.

    Returns
    -------
    xarray.Dataset
        A UGRID mesh with the same variables as `great_lakes_mesh`. The nodes are reordered, and `node_id`
        is each one's number in the file. It has `depth` (m) if the file has usable depths.
    """
    path = Path(path).expanduser()
    stored = _read(path)
    crs = parse_crs(stored.crs if crs is None else crs)
    surface = surface_of(*_degrees(stored, crs, path), stored.ids, stored.faces, path)
    if unused := (surface.area == 0).sum():
        log.warning("%s: %d nodes are corners of no element, and are left out.", path, unused)
    lake_nodes = _nodes_by_lake(stored, surface, name, path)
    placed = {
        lake: _ordered_nodes(lake_nodes[lake], stored, surface, path)
        for lake in select_lakes(list(lake_nodes), lakes)
    }
    order = np.concatenate([nodes for nodes, _ in placed.values()])
    mesh = triangle_dataset({lake: points for lake, (_, points) in placed.items()}, _faces(surface, order))
    ids = stored.ids[order].astype(np.int32)
    mesh.coords["node_id"] = "node", ids, {"long_name": "number of the node in the mesh's file"}
    if (depth := _depth(stored.z, surface, crs, path)) is not None:
        mesh.coords["depth"] = "node", depth[order], {"long_name": "water depth", "units": "m"}
    return mesh


def _read(path: Path) -> StoredMesh:
    try:
        if not path.is_dir():
            with path.open("rb") as file:
                if not re.match(rb"CDF[\x01\x02\x05]|\x89HDF", file.read(4)):
                    return read_text_mesh(path)
    except OSError as error:
        raise GlstError(f"Cannot read the mesh {error.filename}: {error.strerror}. Check the path.") from None
    return read_ugrid(path)


def _degrees(stored: StoredMesh, crs: pyproj.CRS | None, path: Path) -> tuple[np.ndarray, np.ndarray]:
    x, y = stored.x, stored.y
    if (bad := ~np.isfinite(x + y)).any():
        raise GlstError(f"{path}: node {stored.ids[bad][0]} has no position. Correct it.")
    check_crs(x, y, crs, path, stored.projected)
    x, y = to_degrees(x, y, crs, path)
    return np.select([x > 180, x < -180], [x - 360, x + 360], x), y


def _nodes_by_lake(
    stored: StoredMesh, surface: Surface, name: str | None, path: Path
) -> dict[str, np.ndarray]:
    """Each lake's nodes."""
    if name is not None:
        names, owner = [lake_name(name)], np.zeros(len(stored.ids), int)
    elif stored.lakes is not None:
        owner, labels = pd.factorize(stored.lakes)
        names = list(labels)
    else:
        # fort.14 has that name in every folder.
        stem = path.absolute().parent.name if path.stem == "fort" else path.stem.removesuffix("_grd")
        names, owner = lakes_by_place(surface, lake_name(stem.replace("_", " ")))
    if not all(names):
        raise GlstError(f"{path}: a lake's name is blank. State one with `name`.")
    used = np.flatnonzero(surface.area > 0)
    return {
        names[index]: used[at] for index, at in sorted(pd.Series(used).groupby(owner[used]).indices.items())
    }


def _ordered_nodes(
    nodes: np.ndarray, stored: StoredMesh, surface: Surface, path: Path
) -> tuple[np.ndarray, Points]:
    """One lake's nodes in Hilbert order. A mesh that glst made keeps its order and its shore."""
    lon, lat = surface.lon[nodes], surface.lat[nodes]
    east = (lon - lon[0] + 180) % 360 - 180
    if (span := max(np.ptp(east), np.ptp(lat))) > WIDEST_LAKE_DEGREES:
        raise GlstError(
            f"{path} spans {span:.0f} degrees, more than any lake. State its projection, {STATE_CRS}."
        )
    if stored.shore_distance is None:
        projection = equal_area_map(lon[0] + east.mean(), lat.mean())
        if len(nodes) > 1:
            nodes = nodes[hilbert_order(np.column_stack(projection(lon, lat)))]
        distance = _shore_distance(nodes, surface, projection)
    else:
        distance = stored.shore_distance[nodes]
    return nodes, Points(surface.lon[nodes], surface.lat[nodes], surface.area[nodes], distance)


def _shore_distance(nodes: np.ndarray, surface: Surface, projection: pyproj.Proj) -> np.ndarray:
    """The distance in km to the mesh's edge, or to the real shore if that edge lies in a Great Lake."""
    lonlat = np.column_stack([surface.lon, surface.lat])
    edges = np.stack(projection(*lonlat[surface.boundary].transpose(2, 0, 1)), axis=-1)
    nearest, distance = nearest_edges(edges, np.column_stack(projection(*lonlat[nodes].T)))
    middles = lonlat[surface.boundary].mean(axis=1)
    outlines = great_lake_outlines().values()
    for outline in outlines:
        shapely.prepare(outline)
        if (is_open := shapely.contains_xy(outline, *middles.T)).any():
            lake = PlanarLake(outline, outlines)
            is_open[is_open] = lake.shore_distance(lake.to_map(middles[is_open])) > _OPEN_WATER_KM
            distance[is_open[nearest]] = lake.shore_distance(lake.to_map(lonlat[nodes[is_open[nearest]]]))
    return distance


def _faces(surface: Surface, order: np.ndarray) -> np.ndarray:
    rank = np.full(len(surface.lon), -1)
    rank[order] = np.arange(len(order))
    faces = rank[surface.faces]
    faces = faces[(faces >= 0).all(axis=1)]
    return faces[np.lexsort(np.sort(faces).T[::-1])]


def _depth(z: np.ndarray | None, surface: Surface, crs: pyproj.CRS | None, path: Path) -> np.ndarray | None:
    """The depth in m below the lake's surface, whether `z` counts up or down. A dry bed has 0."""
    used = surface.area > 0
    if z is None or not np.nan_to_num(z[used]).any():
        return None
    depth = z if np.nanmedian(z[used]) >= 0 else -z
    inner = used.copy()
    inner[surface.boundary] = False
    if not (np.abs(depth[used]) <= QUANTITIES["depth"].high).all():
        problem = "some are missing or impossible"
    elif crs is not None and "foot" in crs.axis_info[0].unit_name:
        problem = "they may be in feet"
    elif (depth[used] < 0).mean() > _MOST_DRY or (
        inner.sum() >= 20 and np.median(depth[surface.boundary]) > np.quantile(depth[inner], 0.75)
    ):
        problem = "they seem to count from sea level, and not from the lake's surface"
    else:
        return np.maximum(depth, 0).astype(np.float32)
    log.warning("%s: its depths are not used, because %s. Give `depth` if you have a grid.", path, problem)
    return None
