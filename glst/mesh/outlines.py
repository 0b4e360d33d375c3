"""Turn a GIS file or shapely shapes into one valid outline, in degrees, for each named lake."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import shapely
from scipy.sparse.csgraph import connected_components

from glst.errors import GlstError, listed
from glst.mesh.crs import WIDEST_LAKE_DEGREES
from glst.mesh.picking import HOW_TO_PICK, Choice, NamedShapes, pick_shapes, places_of
from glst.sources.lakes import find_lakes, lake_names

type Outline = shapely.Polygon | shapely.MultiPolygon
type OutlineSource = str | os.PathLike[str] | Mapping[str, Outline]

_WIDTHS_APART = 5  # features of one name may lie this many widths of the largest one apart


def read_outlines(source: OutlineSource, lakes: Sequence[str] | None = None) -> dict[str, Outline]:
    """Each chosen lake's outline, in the source's order. Shapes that share a name are one lake."""
    return outlines_and_water(source, lakes, Choice())[0]


def outlines_and_water(
    source: OutlineSource, lakes: Sequence[str] | None, choice: Choice
) -> tuple[dict[str, Outline], list[Outline]]:
    """The chosen lakes' outlines; and those together with the outlines of any lakes that they touch."""
    if isinstance(source, Mapping):
        if keys := choice.model_dump(exclude_none=True):
            raise GlstError(f"`{min(keys)}` applies to a file, and not to shapely shapes. Leave it out.")
        every = _by_lake(list(source.items()), "The mapping of outlines")
        return {name: every[name] for name in select_lakes(list(every), lakes)}, list(every.values())
    lakes = [lakes] if isinstance(lakes, str) else None if lakes is None else list(lakes)
    if lakes == []:
        raise GlstError("The list of lakes is empty. Leave it out, or name a lake.")
    named, neighbours = pick_shapes(Path(source).expanduser(), lakes, choice)
    outlines = _by_lake(named, source)
    if choice.name is not None:
        select_lakes(list(outlines), lakes)  # refuses any other name
    return outlines, [*outlines.values(), *(_valid(polygons_in(shape)) for _, shape in neighbours)]


def select_lakes(known: Sequence[str], lakes: Sequence[str] | None) -> list[str]:
    """The lakes asked for, in the order of `known`."""
    if lakes is None:
        return list(known)
    asked = [lakes] if isinstance(lakes, str) else list(lakes)
    if not asked:
        raise GlstError(f"The list of lakes is empty. Leave it out, or choose from: {listed(known)}.")
    found = find_lakes(asked, known)
    if found.min() < 0:
        raise GlstError(f"There is no lake {asked[found.argmin()]!r}. Choose from: {listed(known)}.")
    return [known[at] for at in np.unique(found)]


def polygons_in(shape: object) -> list[shapely.Polygon]:
    """The polygons of any geometry, however nested; lines and points are left out."""
    if isinstance(shape, shapely.Polygon):
        return [] if shape.is_empty else [shape]
    return [polygon for part in getattr(shape, "geoms", []) for polygon in polygons_in(part)]


def _by_lake(named: NamedShapes, origin: object) -> dict[str, Outline]:
    if not named:
        raise GlstError("There are no outlines to mesh. Give at least one lake's polygon.")
    names = lake_names((name for name, _ in named), origin)
    if not all(names):
        raise GlstError("An outline's name is blank. Give each lake a name.")
    shapes: dict[str, list[list[shapely.Polygon]]] = {}
    for name, (_, shape) in zip(names, named, strict=True):
        shapes.setdefault(name, []).append(polygons_in(shape))
    for name, parts in shapes.items():
        _refuse_distant_parts(name, [each for each in parts if each])
    return {name: _merged(name, [*chain(*parts)]) for name, parts in shapes.items()}


def _merged(name: str, polygons: list[shapely.Polygon]) -> Outline:
    if not polygons:
        raise GlstError(f"The outline of {name!r} holds no polygons. Give a shapely Polygon or MultiPolygon.")
    _require_degrees(name, shapely.get_coordinates(polygons))
    outline = _valid(polygons)
    # A ring that doubles back on itself has no area, apart from rounding errors.
    if outline.area <= 1e-5 * np.sum(shapely.minimum_bounding_radius(polygons_in(outline)) ** 2):
        raise GlstError(f"The outline of {name!r} encloses no water. Check its rings.")
    _require_one_lake(name, outline)
    return outline


def _valid(polygons: list[shapely.Polygon]) -> Outline:
    meridian = (shapely.get_coordinates(polygons[0])[0, 0] + 180) % 360 - 180
    parts = shapely.transform(polygons, lambda lonlat: _near_meridian(lonlat, meridian))
    return shapely.union_all(shapely.make_valid(parts, method="structure", keep_collapsed=False))


def _refuse_distant_parts(name: str, shapes: list[list[shapely.Polygon]]) -> None:
    """The basins of one lake lie near each other. Lakes that only share a name, as many do, lie far apart."""
    if len(shapes) < 2:
        return
    lon, lat = shapely.get_coordinates(shapes[0])[0]
    parts = shapely.transform(
        [shapely.MultiPolygon(polygons) for polygons in shapes],
        lambda lonlat: _near_meridian(lonlat, lon) * [np.cos(np.radians(lat)), 1],
    )
    width = 2 * shapely.minimum_bounding_radius(parts).max()
    groups, _ = connected_components(shapely.distance(parts[:, None], parts) <= _WIDTHS_APART * width)
    if groups > 1:
        raise GlstError(
            f"The features named {name!r} lie far apart for their size, so they may be different lakes. "
            f"Pick one with {HOW_TO_PICK}. They lie at {places_of(polygons[0] for polygons in shapes)}. "
            "If they are one lake, make them one MultiPolygon."
        )


def _near_meridian(lonlat: np.ndarray, meridian: float) -> np.ndarray:
    """Keep a lake in one piece across the date line, and under either longitude convention."""
    return lonlat - np.outer(np.round((lonlat[:, 0] - meridian) / 360), [360, 0])


def _require_degrees(name: str, coordinates: np.ndarray) -> None:
    outside = coordinates[~(np.abs(coordinates) <= [360, 90]).all(axis=1)]
    if len(outside):
        x, y = outside[0]
        raise GlstError(
            f"The outline of {name!r} has the point ({x:g}, {y:g}), which is not longitude then latitude in "
            "degrees. If it is projected, convert it to WGS 84 (EPSG:4326)."
        )


def _require_one_lake(name: str, outline: Outline) -> None:
    west, south, east, north = outline.bounds
    span = max(east - west, north - south)
    if span > WIDEST_LAKE_DEGREES:
        raise GlstError(
            f"The outline of {name!r} spans {span:.0f} degrees, more than any lake. Give separate lakes "
            "separate names. If a file's coordinates are projected, state its `crs`."
        )
