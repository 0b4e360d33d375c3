"""Turn GeoJSON or shapely shapes into one valid outline, in degrees, for each named lake."""

import json
import os
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from scipy.sparse.csgraph import connected_components

from glst.errors import GlstError
from glst.sources.lakes import find_lakes, lake_names

type Outline = shapely.Polygon | shapely.MultiPolygon
type OutlineSource = str | os.PathLike[str] | Mapping[str, Outline]

NAME_PROPERTIES = ("name", "lake", "lake_name")
_WIDTHS_APART = 5  # features of one name may lie this many widths of the largest one apart
WIDEST_LAKE_DEGREES = 30  # the Caspian spans 11; beyond this one plane would distort distances


def read_outlines(source: OutlineSource) -> dict[str, Outline]:
    """Each lake's outline, in the source's order. Shapes that share a name are one lake."""
    named = list(source.items()) if isinstance(source, Mapping) else _named_shapes(Path(source))
    if not named:
        raise GlstError("There are no outlines to mesh. Give at least one lake's polygon.")
    names = lake_names(
        (name for name, _ in named), "The mapping of outlines" if isinstance(source, Mapping) else source
    )
    if not all(names):
        raise GlstError("An outline's name is blank. Give each lake a name.")
    shapes: dict[str, list[list[shapely.Polygon]]] = {}
    for name, (_, shape) in zip(names, named, strict=True):
        shapes.setdefault(name, []).append(polygons_in(shape))
    outlines = {name: _merged(name, [*chain(*parts)]) for name, parts in shapes.items()}
    for name, parts in shapes.items():
        _refuse_distant_parts(name, [each for each in parts if each])
    return outlines


def select_lakes(known: Sequence[str], lakes: Sequence[str] | None) -> list[str]:
    """The lakes asked for, in the order of `known`."""
    if lakes is None:
        return list(known)
    asked = [lakes] if isinstance(lakes, str) else list(lakes)
    if not asked:
        raise GlstError(f"The list of lakes is empty. Leave it out, or choose from: {', '.join(known)}.")
    found = find_lakes(asked, known)
    if found.min() < 0:
        raise GlstError(f"There is no lake {asked[found.argmin()]!r}. Choose from: {', '.join(known)}.")
    return [known[at] for at in np.unique(found)]


def polygons_in(shape: object) -> list[shapely.Polygon]:
    """The polygons of any geometry, however nested; lines and points are left out."""
    if isinstance(shape, shapely.Polygon):
        return [] if shape.is_empty else [shape]
    return [polygon for part in getattr(shape, "geoms", []) for polygon in polygons_in(part)]


def _named_shapes(path: Path) -> list[tuple[str, Any]]:
    document = _read_json(path)
    try:
        features = document["features"] if document["type"] == "FeatureCollection" else [document]
        shapes = [(_name_of(feature), _shape_of(feature)) for feature in features]
    except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError) as error:
        raise GlstError(
            f"{path} is JSON but not valid GeoJSON ({error!r}). "
            "Save the lakes as a FeatureCollection of polygons."
        ) from error
    shapes = [(name, shape) for name, shape in shapes if polygons_in(shape)]
    if not shapes:
        raise GlstError(f"{path} holds no polygons. Each lake must be a Polygon or MultiPolygon, not a line.")
    unnamed = sum(not name for name, _ in shapes)
    if unnamed and len(shapes) > 1:
        raise GlstError(
            f"{unnamed} of the {len(shapes)} features in {path} have no name. "
            "Give each a 'name' property; features with the same name are one lake."
        )
    return [(name or path.stem, shape) for name, shape in shapes]


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise GlstError(f"Cannot read the outlines {path}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise GlstError(f"{path} is not JSON ({error}). Save the outlines as GeoJSON in UTF-8.") from error


def _name_of(feature: dict[str, Any]) -> str:
    properties = {key.lower(): value for key, value in (feature.get("properties") or {}).items()}
    names = [str(properties[key]).strip() for key in NAME_PROPERTIES if properties.get(key) is not None]
    return next(filter(None, names), "")


def _shape_of(feature: dict[str, Any]) -> shapely.Geometry | None:
    geometry = feature["geometry"] if feature["type"] == "Feature" else feature
    return shapely.geometry.shape(geometry) if geometry else None


def _merged(name: str, polygons: list[shapely.Polygon]) -> Outline:
    if not polygons:
        raise GlstError(f"The outline of {name!r} holds no polygons. Give a shapely Polygon or MultiPolygon.")
    coordinates = shapely.get_coordinates(polygons)
    _require_degrees(name, coordinates)
    meridian = (coordinates[0, 0] + 180) % 360 - 180
    parts = shapely.transform(polygons, lambda lonlat: _near_meridian(lonlat, meridian))
    outline = shapely.union_all(shapely.make_valid(parts, method="structure", keep_collapsed=False))
    # A ring that doubles back on itself has no area, apart from rounding errors.
    if outline.area <= 1e-5 * np.sum(shapely.minimum_bounding_radius(polygons_in(outline)) ** 2):
        raise GlstError(f"The outline of {name!r} encloses no water. Check its rings.")
    _require_one_lake(name, outline)
    return outline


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
            "Give each lake its own name. If they are one lake, make them one MultiPolygon."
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
            "separate names, and convert projected coordinates to WGS 84 (EPSG:4326)."
        )
