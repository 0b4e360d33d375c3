"""The meshes a user asks for: the Great Lakes, any outlines, or one node a lake."""

import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from glst.errors import GlstError
from glst.mesh.hilbert import hilbert_order
from glst.mesh.outlines import Outline, OutlineSource, read_outlines, select_lakes
from glst.mesh.plane import PlanarLake
from glst.mesh.points import lattice, shoreline
from glst.mesh.spacing import ROW_HEIGHT, Spacing, choose_spacing
from glst.mesh.stored import MOST_NODES
from glst.mesh.triangulate import Triangles, triangulate
from glst.mesh.ugrid import Points, footprint_dataset, placeless_dataset, triangle_dataset
from glst.sources.lakes import lake_names

GREAT_LAKES_FILE = Path(__file__).parent / "data" / "great_lakes.geojson"
# Meshing gives other nodes under other library versions, so the Great Lakes' meshes are kept as data.
GREAT_LAKES_MESH_FILE = GREAT_LAKES_FILE.with_suffix(".npz")
# Kayastha et al. (2023), Table 1.
MEAN_DEPTH_M = {"superior": 149.0, "michigan": 85.0, "huron": 59.0, "erie": 19.0, "ontario": 86.0}

LARGEST_AREA_ERROR = 0.05
FOOTPRINT_POINTS = 1500


def great_lakes_mesh(lakes: Sequence[str] | None = None) -> xr.Dataset:
    """The built-in triangular mesh of the Great Lakes, which is the same on every machine.

    Parameters
    ----------
    lakes : sequence of str, optional
        The lakes to include. The default is all five.

    Returns
    -------
    xarray.Dataset
        A UGRID mesh, whose lakes are always in order from Superior to Ontario.
    """
    nodes, faces = _stored("nodes", lakes), _stored("faces", lakes)
    return _joined({name: (Points(*nodes[name]), faces[name]) for name in nodes})


def mesh_from_outlines(
    outlines: OutlineSource,
    lakes: Sequence[str] | None = None,
    *,
    coast_km: float | None = None,
    offshore_km: float | None = None,
) -> xr.Dataset:
    """Triangles over any lakes.

    `outlines` is a GeoJSON file, or a mapping from names to shapely polygons in degrees. `coast_km` and
    `offshore_km` are edge lengths. By default they suit each lake's size; given one, the other follows.
    """
    planes = _planar_lakes(read_outlines(outlines), lakes)
    spacings = {name: choose_spacing(lake.water, coast_km, offshore_km) for name, lake in planes.items()}
    count = sum(spacings[name].node_count(lake.water) for name, lake in planes.items())
    if count > MOST_NODES:
        raise GlstError(
            f"This spacing would give about {count:.2g} nodes, and the limit is {MOST_NODES:,}. "
            "Raise coast_km and offshore_km, which are in km, or mesh fewer lakes at once."
        )
    return _joined({name: _meshed(name, lake, spacings[name]) for name, lake in planes.items()})


def lake_means_mesh(lakes: Sequence[str] | None = None, outlines: OutlineSource | None = None) -> xr.Dataset:
    """A mesh with one node for each lake, and a footprint of points over which a field is averaged.

    Parameters
    ----------
    lakes : sequence of str, optional
        The lakes to include. The default is all.
    outlines : path or mapping, optional
        As for `mesh_from_outlines`. The default is the Great Lakes.

    Returns
    -------
    xarray.Dataset
    """
    if outlines is None:
        footprints = {name: Points(*columns) for name, columns in _stored("footprint", lakes).items()}
    else:
        planes = _planar_lakes(read_outlines(outlines), lakes)
        footprints = {name: _footprint(lake) for name, lake in planes.items()}
    return footprint_dataset({name: _one_node(points) for name, points in footprints.items()}, footprints)


def named_lakes_mesh(lakes: Sequence[str]) -> xr.Dataset:
    """One node for each of any lakes, with no outline: for forcing and targets that are tables by lake."""
    names = list(dict.fromkeys(lake_names([lakes] if isinstance(lakes, str) else lakes, "The list of lakes")))
    if not names or not all(names):
        raise GlstError("A lake's name is blank, or there is none. Name each lake.")
    return placeless_dataset(names)


@functools.cache
def great_lake_outlines() -> dict[str, Outline]:
    return read_outlines(GREAT_LAKES_FILE)


def _stored(part: str, lakes: Sequence[str] | None) -> dict[str, np.ndarray]:
    """One array for each chosen Great Lake, as scripts/build_great_lakes_mesh.py wrote it."""
    with np.load(GREAT_LAKES_MESH_FILE) as arrays:
        return {name: arrays[f"{name}_{part}"] for name in select_lakes(list(MEAN_DEPTH_M), lakes)}


def _planar_lakes(outlines: Mapping[str, Outline], lakes: Sequence[str] | None) -> dict[str, PlanarLake]:
    names = select_lakes(list(outlines), lakes)
    return {name: PlanarLake(outlines[name], outlines.values()) for name in names}


def _joined(lakes: Mapping[str, tuple[Points, np.ndarray]]) -> xr.Dataset:
    nodes = {name: points for name, (points, _) in lakes.items()}
    starts = np.cumsum([0, *(len(points.lon) for points in nodes.values())])
    return triangle_dataset(
        nodes, np.vstack([faces + start for (_, faces), start in zip(lakes.values(), starts, strict=False)])
    )


def _meshed(name: str, lake: PlanarLake, spacing: Spacing) -> tuple[Points, np.ndarray]:
    """One lake's nodes, in Hilbert order, and its faces."""
    mesh = triangulate(_resolved_water(name, lake, spacing), spacing)
    used = np.unique(mesh.faces)
    order = used[hilbert_order(mesh.xy[used])]
    rank = np.zeros(len(mesh.xy), int)
    rank[order] = np.arange(len(order))
    faces = rank[mesh.faces]
    distance = _shore_distance(lake, mesh, spacing)
    nodes = Points(*lake.to_degrees(mesh.xy[order]), mesh.node_areas()[order], distance[order])
    return nodes, faces[np.lexsort(np.sort(faces).T[::-1])]


def _resolved_water(name: str, lake: PlanarLake, spacing: Spacing) -> Outline:
    water = shoreline(lake.water, spacing.coast)
    share = water.area / lake.water.area
    if abs(share - 1) > LARGEST_AREA_ERROR:
        raise GlstError(
            f"With edges of {spacing.coast:.3g} km at the coast, the mesh of {name!r} would have {share:.0%} "
            f"of the lake's {lake.water.area:.3g} km2. Give a smaller coast_km."
        )
    return water


def _shore_distance(lake: PlanarLake, mesh: Triangles, spacing: Spacing) -> np.ndarray:
    """The mesh's own edge counts as shore, except where another lake lies beyond it."""
    distance = lake.shore_distance(mesh.xy)
    edge = np.flatnonzero(mesh.on_outline)
    beside_land = distance[edge] < lake.outline_distance(mesh.xy[edge]) + spacing.coast / 4
    distance[edge[beside_land]] = 0
    return distance


def _footprint(lake: PlanarLake) -> Points:
    step = math.sqrt(lake.water.area / FOOTPRINT_POINTS / ROW_HEIGHT)
    # A narrow lake can lie between the lattice's rows.
    while len(xy := lattice(lake.water, step)) < FOOTPRINT_POINTS * 2 / 3:
        step *= 0.9
    return Points(*lake.to_degrees(xy), np.full(len(xy), lake.water.area / len(xy)), lake.shore_distance(xy))


def _one_node(footprint: Points) -> Points:
    """The point farthest from shore, standing for the whole area."""
    farthest = [footprint.shore_distance.argmax()]
    return Points(*(column[farthest] for column in footprint))._replace(
        area=footprint.area.sum(keepdims=True)
    )
