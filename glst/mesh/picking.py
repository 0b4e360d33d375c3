"""Pick lakes among the features of a GIS file: by name, by any property, or by a point inside them."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np
import pandas as pd
import shapely
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from glst.errors import GlstError, explain_invalid
from glst.mesh.gis_files import Layer, as_text
from glst.sources.cf.cells import DEGREE_KM
from glst.sources.hints import Position
from glst.sources.lakes import lake_key

type NamedShapes = list[tuple[str, Any]]

NAME_PROPERTIES = ("name", "lake", "lake_name", "gnis_name")  # the last two are HydroLAKES' and NHD's
_ID_PROPERTIES = ("hylak_id", "permanent_identifier", "permanent_", "comid")  # a shapefile keeps 10 letters
_NAME_ID, _KIND = "gnis_id", "ftype"  # NHD's
_NOT_WATER = ("466", "swampmarsh", "378", "ice mass")
MOST_FEATURES = 50_000
_SEARCH_DEGREES = 0.02  # around a point, so that a miss can name the nearest lake
_MOST_SHOWN = 20
HOW_TO_PICK = "`at: [LAT, LON]` or `where: {PROPERTY: VALUE}` beside the path (keywords in Python)"


class ChoiceKeywords(TypedDict, total=False):
    at: Sequence[float] | Mapping[str, float] | str | None
    where: Mapping[str, Any] | None
    name: str | None
    layer: str | None
    crs: Any


class Choice(BaseModel):
    """Which features of a GIS file to take, and how to read them. docs/mesh.md describes each key."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    at: Position | None = None
    where: dict[str, list[str]] | None = Field(None, min_length=1)
    name: str | None = None
    layer: str | None = None
    crs: Any = None

    @field_validator("at", mode="before")
    @classmethod
    def _accept_a_pair(cls, given: Any) -> Any:
        if given is None or isinstance(given, Mapping | Position):
            return given
        pair = given.split(",") if isinstance(given, str) else np.ravel(given).tolist()
        if len(pair) != 2:
            raise ValueError("give the latitude and then the longitude, as in `at: [43.1, -89.4]`")
        return {"lat": pair[0], "lon": pair[1]}

    @field_validator("where", mode="before")
    @classmethod
    def _accept_single_values(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {
            key: [as_text([each])[0] for each in np.ravel(np.array(values, object))]
            for key, values in given.items()
        }

    @classmethod
    def parse(cls, keywords: Mapping[str, Any]) -> Self:
        """Check the keywords of a function."""
        try:
            return cls.model_validate(keywords)
        except ValidationError as error:
            raise GlstError(f"The choice of outlines is not valid. {explain_invalid(error, cls)}") from None


def pick_shapes(path: Path, lakes: Sequence[str] | None, choice: Choice) -> tuple[NamedShapes, NamedShapes]:
    """The chosen features, and the named features that touch them. All are in degrees."""
    layer = Layer(path, choice.layer, choice.crs)
    where = {_property(layer, key): values for key, values in (choice.where or {}).items()}
    known = _present(layer.properties, (*NAME_PROPERTIES, *_ID_PROPERTIES, _NAME_ID, _KIND))
    properties = list(dict.fromkeys([*known, *where]))
    if choice.name is not None or (
        layer.size == 1 and {*map(lake_key, lakes or ())} == {lake_key(path.stem)}
    ):
        # The lake then has a name that is not among the file's properties.
        own_name, lakes = path.stem if choice.name is None else choice.name, None
    else:
        own_name = None
    is_whole = not (choice.at or where or lakes)
    if choice.at:
        features = _at_point(layer, properties, where, lakes, choice.at)
    else:
        features = _by_properties(layer, properties, where, lakes)
    neighbours = features[:0] if is_whole else _neighbours(layer, properties, features)
    # NHD cuts a long lake into several features, and a point lies in only one of them.
    while choice.at and (rest := _names(neighbours).isin(_names(features))).any():
        features = pd.concat([features, neighbours[rest]])
        neighbours = _neighbours(layer, properties, features)
    names = (
        _lake_names(layer, features, [*where], is_whole) if own_name is None else [own_name] * len(features)
    )
    return (
        list(zip(names, layer.in_degrees(features), strict=True)),
        list(zip(_names(neighbours), layer.in_degrees(neighbours), strict=True)),
    )


def places_of(shapes: Iterable[Any]) -> str:
    """A point inside each shape, as `at` takes it."""
    points = shapely.point_on_surface(shapely.make_valid(list(shapes)))
    return _listed(f"[{lat:.5f}, {lon:.5f}]" for lon, lat in shapely.get_coordinates(points))


def _by_properties(
    layer: Layer, properties: list[str], where: dict[str, list[str]], lakes: Sequence[str] | None
) -> pd.DataFrame:
    """Search the properties alone, and then read only the shapes that are wanted."""
    if not (where or lakes):
        _refuse_too_many(layer, layer.size)
    if not (where or lakes) or not layer.has_ids:
        return _matching(layer, layer.require_polygons(layer.features(properties)), where, lakes)
    searched = dict.fromkeys([*where, *_present(properties, NAME_PROPERTIES if lakes else ())])
    ids = _matching(layer, layer.table([*searched]) if searched else pd.DataFrame(), where, lakes).index
    _refuse_too_many(layer, len(ids))
    features = layer.features(properties, fids=ids.to_numpy())
    return _matching(layer, layer.require_polygons(features), where, lakes)


def _refuse_too_many(layer: Layer, count: int) -> None:
    if count > MOST_FEATURES:
        raise GlstError(
            f"{count:,} features of {layer.path} would be meshed, and the limit is {MOST_FEATURES:,}. "
            f"Pick lakes with `lakes`, or with {HOW_TO_PICK}. {_properties_of(layer)}"
        )


def _at_point(
    layer: Layer,
    properties: list[str],
    where: dict[str, list[str]],
    lakes: Sequence[str] | None,
    at: Position,
) -> pd.DataFrame:
    east, north = _SEARCH_DEGREES * np.array([[0, -1, 1, 1, -1], [0, -1, -1, 1, 1]])
    xy = layer.own_coordinates(at.lon + east, np.clip(at.lat + north, -90, 90))
    problem = f"No lake in {layer.path} holds the point at latitude {at.lat:g} and longitude {at.lon:g}."
    cure = "Give a point in the water, latitude first. South and west are negative."
    if not np.isfinite(xy).all():
        raise GlstError(f"{problem} {cure}")
    near = layer.features(properties, mask=shapely.multipoints(xy).envelope)
    inside = near[shapely.intersects_xy(near[Layer.SHAPE].to_numpy(), *xy[0])]
    if inside.empty:
        raise GlstError(f"{problem} {_nearest(layer, near, at)}{cure}")
    features = _matching(layer, inside, where, lakes)
    if len(features) > 1 and (_names(features).str.casefold().nunique() > 1 or not _names(features).all()):
        raise GlstError(
            f"{len(features)} features of {layer.path} overlap at that point. "
            f"Choose one with `where` as well. {_properties_of(layer)}"
        )
    return features


def _nearest(layer: Layer, near: pd.DataFrame, at: Position) -> str:
    if near.empty:
        return ""
    shapes = layer.in_degrees(near)
    scale = DEGREE_KM * np.array([np.cos(np.radians(at.lat)), 1])
    in_km = shapely.transform(shapes, lambda lonlat: ((lonlat - [at.lon, at.lat] + 180) % 360 - 180) * scale)
    distance = shapely.distance(in_km, shapely.Point(0, 0))
    name = _names(near).iloc[distance.argmin()] or "unnamed"
    return (
        f"The nearest ({name}) is {distance.min():.2g} km away, and holds the point "
        f"{places_of([shapes[distance.argmin()]])}. "
    )


def _matching(
    layer: Layer, table: pd.DataFrame, where: dict[str, list[str]], lakes: Sequence[str] | None
) -> pd.DataFrame:
    """The rows that have these properties and these names. Each value and each name must be found."""
    for key, values in where.items():
        held = pd.Series(table[key].unique(), dtype=str)
        folded = held.str.casefold()
        for value in values or [""]:
            if not (folded == value.casefold()).any():
                raise GlstError(
                    f"No feature of {layer.path} that is left to choose from has {key} {value!r}. "
                    f"{_suggestions(value, held)}"
                )
        table = table[table[key].isin(held[folded.isin([value.casefold() for value in values])])]
    if not lakes:
        return table
    names = _names(table)
    held = [name for name in names.unique() if name]
    return table[names.isin([each for lake in lakes for each in _spellings(layer, lake, held)])]


def _spellings(layer: Layer, lake: str, held: list[str]) -> list[str]:
    """The file's names for a lake. 'Alder' finds 'Lake Alder' or 'Alder Lake', unless the file has both."""
    bare = _bare(lake)
    alike = [name for name in held if _bare(name) == bare]
    found = [name for name in alike if name.casefold() == str(lake).strip().casefold()] or alike
    if not found:
        raise GlstError(
            f"There is no lake {lake!r} in {layer.path}. {_suggestions(str(lake), held)} "
            f"Pick a lake that has no name with {HOW_TO_PICK}. {_properties_of(layer)}"
        )
    if len({name.casefold() for name in found}) > 1:
        raise GlstError(f"{lake!r} may be any of {_listed(found)} in {layer.path}. Give the name in full.")
    return found


def _bare(name: str) -> str:
    return lake_key(name).removesuffix(" lake")


def _neighbours(layer: Layer, properties: list[str], features: pd.DataFrame) -> pd.DataFrame:
    """Other named water that touches the features. The line between the two is then no shore."""
    shapes = features[Layer.SHAPE].to_numpy()
    near = layer.features(properties, mask=shapely.union_all(shapely.envelope(shapes)))
    kept = (_names(near) != "") & ~near[Layer.SHAPE].isin(shapes)
    for kind in _present(properties, [_KIND]):
        kept &= ~near[kind].astype(str).str.lower().isin(_NOT_WATER)
    near = near[kept]
    _, touching = shapely.STRtree(near[Layer.SHAPE].to_numpy()).query(shapes, "intersects")
    return near.iloc[np.unique(touching)]


def _names(table: pd.DataFrame) -> pd.Series:
    """Each feature's name, which may be blank."""
    names = np.full(len(table), "", object)
    for key in _present(table.columns, NAME_PROPERTIES):
        names = np.where(names == "", table[key].to_numpy(object), names)
    return pd.Series(names, table.index, dtype=object)


def _lake_names(layer: Layer, features: pd.DataFrame, searched: list[str], is_whole: bool) -> list[str]:
    """A feature that was picked and has no name is called after a property that tells it from the others."""
    names = _names(features).tolist()
    if len(_present(features.columns, NAME_PROPERTIES)) == 1:  # a name that the user added may join lakes
        for key in _present(features.columns, [_NAME_ID]):
            _refuse_namesakes(layer, features, key)
    for key in [] if is_whole else [*_present(features.columns, _ID_PROPERTIES), *searched]:
        if features[key].is_unique and (features[key] != "").all():
            return [name or f"{key} {value}" for name, value in zip(names, features[key], strict=True)]
    if (unnamed := names.count("")) and len(names) > 1:
        raise GlstError(
            f"{unnamed} of the {len(names)} features in {layer.path} have no name. "
            f"Pick lakes with `lakes`, or with {HOW_TO_PICK}. "
            f"If the features are all one lake, write `name: NAME`. {_properties_of(layer)}"
        )
    return [name or layer.path.stem for name in names]


def _refuse_namesakes(layer: Layer, features: pd.DataFrame, key: str) -> None:
    """NHD's ids tell two lakes of one name apart, however near each other they lie."""
    for name, group in features.groupby(_names(features).to_numpy()):
        if name and len({*group[key]} - {""}) > 1:
            raise GlstError(
                f"{layer.path} has different lakes named {name!r}. Pick one with {HOW_TO_PICK}. "
                f"They lie at {places_of(layer.in_degrees(group))}."
            )


def _present(properties: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """Those of the wanted properties that a file has, in its own letter case."""
    return [name for key in wanted for name in properties if name.lower() == key]


def _property(layer: Layer, key: str) -> str:
    if found := [key] if key in layer.properties else _present(layer.properties, [key.lower()]):
        return found[0]
    raise GlstError(f"{layer.path} has no property {key!r}, which `where` names. {_properties_of(layer)}")


def _properties_of(layer: Layer) -> str:
    if not layer.properties:
        return "It has no properties; a shapefile keeps them in its .dbf file."
    return f"Its properties are {', '.join(layer.properties)}."


def _suggestions(asked: str, held: Iterable[str]) -> str:
    values = [each for each in held if each]
    if len(values) > _MOST_SHOWN and not re.fullmatch(r"[\d.]+", asked):
        alike = [each for each in values if asked.casefold() in each.casefold()]
        values = alike or difflib.get_close_matches(asked, values[:MOST_FEATURES], _MOST_SHOWN) or values
    return f"Choose from: {_listed(values)}." if values else "The file gives none."


def _listed(items: Iterable[str]) -> str:
    texts = list(items)
    more = f" and {len(texts) - _MOST_SHOWN:,} more" if len(texts) > _MOST_SHOWN else ""
    return ", ".join(texts[:_MOST_SHOWN]) + more
