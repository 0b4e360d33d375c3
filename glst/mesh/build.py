"""Build meshes: of the Great Lakes, of any outlines, or with one node for each lake."""

import functools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

import numpy as np
import xarray as xr

from glst.errors import GlstError
from glst.mesh.hilbert import hilbert_order
from glst.mesh.outlines import Outline, OutlineSource, outlines_and_water, read_outlines, select_lakes
from glst.mesh.picking import Choice, ChoiceKeywords
from glst.mesh.plane import PlanarLake
from glst.mesh.points import lattice, shoreline
from glst.mesh.spacing import ROW_HEIGHT, EdgeLengths, choose_spacing
from glst.mesh.stored import MOST_NODES
from glst.mesh.triangulate import Triangles, triangulate
from glst.mesh.ugrid import Points, footprint_dataset, placeless_dataset, triangle_dataset
from glst.sources.lakes import lake_names

GREAT_LAKES_FILE = Path(__file__).parent / "data" / "great_lakes.geojson"
# Other library versions would give slightly different nodes, so the Great Lakes' meshes are kept as data.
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
        A UGRID mesh, whose lakes are always in order from Superior to Ontario. Along `node` it has `lon`
        and `lat` (degrees), `area` (km2), `shore_distance` (km) and `lake`. `face_nodes` lists the triangles.

    Examples
    --------
    >>> import glst
    >>> mesh = glst.great_lakes_mesh(["erie"])
    >>> mesh.sizes["node"], round(float(mesh.area.sum()))
    (3566, 25552)
    """
    nodes, faces = _stored("nodes", lakes), _stored("faces", lakes)
    return _joined({name: (Points(*nodes[name]), faces[name]) for name in nodes})


def mesh_from_outlines(
    outlines: OutlineSource,
    lakes: Sequence[str] | None = None,
    *,
    coast_km: float | None = None,
    offshore_km: float | None = None,
    **choice: Unpack[ChoiceKeywords],
) -> xr.Dataset:
    """Build a triangular mesh over any lakes.

    Parameters
    ----------
    outlines : path or mapping
        A shapefile, zipped or not, a GeoPackage or a GeoJSON file, in any CRS. Or a mapping from lakes'
        names to shapely polygons, in longitude and latitude.
    lakes : sequence of str, optional
        The lakes to include. The default is all.
    coast_km, offshore_km : float, optional
        The length of the triangles' edges at the coast and in open water, in km. By default they suit each
        lake's size. If you give only one, offshore edges are 2.5 times as long as coastal ones.
    **choice
        For a file. `at=(lat, lon)` picks the lake that holds a point, and `where={"Hylak_id": 9086}` picks
        lakes by any property. `name` makes one lake of that name of all that is picked. `layer` chooses
        among several layers, and `crs` states the coordinate system, such as "EPSG:32616".

    Returns
    -------
    xarray.Dataset
        A UGRID mesh with the same variables as `great_lakes_mesh`.

    Examples
    --------
    >>> import glst, shapely
    >>> mesh = glst.mesh_from_outlines({"pond": shapely.box(10.0, 45.0, 10.1, 45.1)}, coast_km=0.5)
    >>> print(mesh.lake.values[0], f"{float(mesh.area.sum()):.0f} km2")
    pond 87 km2
    """
    planes = _planar_lakes(outlines, lakes, choice)
    spacings = {name: choose_spacing(lake.water, coast_km, offshore_km) for name, lake in planes.items()}
    count = sum(spacings[name].node_count(lake.water) for name, lake in planes.items())
    if count > MOST_NODES:
        raise GlstError(
            f"This spacing would give about {count:.2g} nodes, and the limit is {MOST_NODES:,}. "
            "Raise coast_km and offshore_km, which are in km, or mesh fewer lakes at once."
        )
    return _joined({name: _mesh_one_lake(name, lake, spacings[name]) for name, lake in planes.items()})


def lake_means_mesh(
    lakes: Sequence[str] | None = None,
    outlines: OutlineSource | None = None,
    **choice: Unpack[ChoiceKeywords],
) -> xr.Dataset:
    """A mesh with one node for each lake, and a footprint of points over which a field is averaged.

    Parameters
    ----------
    lakes : sequence of str, optional
        The lakes to include. The default is all.
    outlines : path or mapping, optional
        As for `mesh_from_outlines`. The default is the Great Lakes.
    **choice
        `at`, `where`, `name`, `layer` and `crs`, as for `mesh_from_outlines`.

    Returns
    -------
    xarray.Dataset
        A UGRID mesh without triangles. A node's `area` (km2) is that of its whole lake.

    Examples
    --------
    >>> import glst
    >>> glst.lake_means_mesh().lake.values.tolist()
    ['superior', 'michigan', 'huron', 'erie', 'ontario']
    """
    if outlines is None:
        if choice:
            raise GlstError(f"`{min(choice)}` applies to a file of outlines. Give `outlines` as well.")
        footprints = {name: Points(*columns) for name, columns in _stored("footprint", lakes).items()}
    else:
        planes = _planar_lakes(outlines, lakes, choice)
        footprints = {name: _footprint(lake) for name, lake in planes.items()}
    return footprint_dataset({name: _one_node(points) for name, points in footprints.items()}, footprints)


def named_lakes_mesh(lakes: Sequence[str]) -> xr.Dataset:
    """A mesh with one node for each lake, and no outlines. Use it when the data are tables by lake.

    Parameters
    ----------
    lakes : sequence of str
        The lakes' names, as the tables give them.

    Returns
    -------
    xarray.Dataset
        A UGRID mesh without triangles. Its `lon` and `lat` are NaN, so grids cannot be read at it.

    Examples
    --------
    >>> import glst
    >>> glst.named_lakes_mesh(["Mendota", "Monona"]).lake.values.tolist()
    ['Mendota', 'Monona']
    """
    names = list(dict.fromkeys(lake_names([lakes] if isinstance(lakes, str) else lakes, "The list of lakes")))
    if not names or not all(names):
        raise GlstError("A lake's name is blank, or there is none. Name each lake.")
    return placeless_dataset(names)


@functools.cache
def great_lake_outlines() -> dict[str, Outline]:
    """The outline of each Great Lake, in degrees."""
    return read_outlines(GREAT_LAKES_FILE)


def _stored(part: str, lakes: Sequence[str] | None) -> dict[str, np.ndarray]:
    """One array for each chosen Great Lake, as scripts/build_great_lakes_mesh.py wrote it."""
    with np.load(GREAT_LAKES_MESH_FILE) as arrays:
        return {name: arrays[f"{name}_{part}"] for name in select_lakes(list(MEAN_DEPTH_M), lakes)}


def _planar_lakes(
    source: OutlineSource, lakes: Sequence[str] | None, choice: ChoiceKeywords
) -> dict[str, PlanarLake]:
    outlines, water = outlines_and_water(source, lakes, Choice.parse(choice))
    return {name: PlanarLake(outline, water) for name, outline in outlines.items()}


def _joined(lakes: Mapping[str, tuple[Points, np.ndarray]]) -> xr.Dataset:
    nodes = {name: points for name, (points, _) in lakes.items()}
    starts = np.cumsum([0, *(len(points.lon) for points in nodes.values())])
    return triangle_dataset(
        nodes, np.vstack([faces + start for (_, faces), start in zip(lakes.values(), starts, strict=False)])
    )


def _mesh_one_lake(name: str, lake: PlanarLake, spacing: EdgeLengths) -> tuple[Points, np.ndarray]:
    """One lake's nodes, in Hilbert order, and its faces."""
    mesh = triangulate(_simplified_water(name, lake, spacing), spacing)
    used = np.unique(mesh.faces)
    order = used[hilbert_order(mesh.xy[used])]
    rank = np.zeros(len(mesh.xy), int)
    rank[order] = np.arange(len(order))
    faces = rank[mesh.faces]
    distance = _shore_distance(lake, mesh, spacing)
    nodes = Points(*lake.to_degrees(mesh.xy[order]), mesh.node_areas()[order], distance[order])
    return nodes, faces[np.lexsort(np.sort(faces).T[::-1])]


def _simplified_water(name: str, lake: PlanarLake, spacing: EdgeLengths) -> Outline:
    water = shoreline(lake.water, spacing.coast)
    share = water.area / lake.water.area
    if abs(share - 1) > LARGEST_AREA_ERROR:
        raise GlstError(
            f"With edges of {spacing.coast:.3g} km at the coast, the mesh of {name!r} would have {share:.0%} "
            f"of the lake's {lake.water.area:.3g} km2. Give a smaller coast_km."
        )
    return water


def _shore_distance(lake: PlanarLake, mesh: Triangles, spacing: EdgeLengths) -> np.ndarray:
    """The mesh's own edge counts as shore, except where another lake lies beyond it."""
    distance = lake.shore_distance(mesh.xy)
    edge = np.flatnonzero(mesh.on_outline)
    beside_land = distance[edge] < lake.outline_distance(mesh.xy[edge]) + spacing.coast / 4
    distance[edge[beside_land]] = 0
    return distance


def _footprint(lake: PlanarLake) -> Points:
    """Evenly spread points of equal area that cover the lake."""
    step = math.sqrt(lake.water.area / FOOTPRINT_POINTS / ROW_HEIGHT)
    # A narrow lake can lie between the lattice's rows.
    while len(xy := lattice(lake.water, step)) < FOOTPRINT_POINTS * 2 / 3:
        step *= 0.9
    return Points(*lake.to_degrees(xy), np.full(len(xy), lake.water.area / len(xy)), lake.shore_distance(xy))


def _one_node(footprint: Points) -> Points:
    """A lake's single node: the point farthest from the shore, with the area of the whole lake."""
    farthest = [footprint.shore_distance.argmax()]
    return Points(*(column[farthest] for column in footprint))._replace(
        area=footprint.area.sum(keepdims=True)
    )
