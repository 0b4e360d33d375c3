"""GeoJSON or shapely shapes -> one valid outline in degrees for each named lake."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from glst.errors import GlstError
from glst.sources.axes import lake_name

type Outline = shapely.Polygon | shapely.MultiPolygon
type OutlineSource = str | os.PathLike[str] | Mapping[str, Outline]

NAME_PROPERTIES = ("name", "lake", "lake_name")
WIDEST_LAKE_DEGREES = 30  # the Caspian spans 11; beyond this one plane would distort distances


def read_outlines(source: OutlineSource) -> dict[str, Outline]:
    """Each lake's outline, in the source's order. Shapes that share a name are one lake."""
    named = list(source.items()) if isinstance(source, Mapping) else _named_shapes(Path(source))
    if not named:
        raise GlstError("There are no outlines to mesh. Give at least one lake's polygon.")
    polygons: dict[str, list[shapely.Polygon]] = {}
    for name, shape in named:
        if not lake_name(name):
            raise GlstError("An outline's name is blank. Give each lake a name.")
        polygons.setdefault(lake_name(name), []).extend(polygons_in(shape))
    return {name: _merged(name, parts) for name, parts in polygons.items()}


def select_lakes(known: Sequence[str], lakes: Sequence[str] | None) -> list[str]:
    """The lakes asked for, in the order of `known`."""
    if lakes is None:
        return list(known)
    asked = [lakes] if isinstance(lakes, str) else list(lakes)
    if not asked:
        raise GlstError(f"The list of lakes is empty. Leave it out, or choose from: {', '.join(known)}.")
    for name in asked:
        if lake_name(name) not in known:
            raise GlstError(f"There is no lake {name!r}. Choose from: {', '.join(known)}.")
    return [name for name in known if name in map(lake_name, asked)]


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
    parts = shapely.transform(polygons, lambda lonlat: _within_half_a_turn(lonlat, meridian))
    outline = shapely.union_all(shapely.make_valid(parts, method="structure", keep_collapsed=False))
    # Rounding leaves a ring that doubles back on itself a trace of area.
    if outline.area <= 1e-5 * np.sum(shapely.minimum_bounding_radius(polygons_in(outline)) ** 2):
        raise GlstError(f"The outline of {name!r} encloses no water. Check its rings.")
    _require_one_lake(name, outline)
    return outline


def _within_half_a_turn(lonlat: np.ndarray, meridian: float) -> np.ndarray:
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
