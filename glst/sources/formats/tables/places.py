"""Where a table's rows are: in lakes, or at stations."""

import logging
import re
import unicodedata
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import GlstError, SourceKeyError
from glst.sources.cf.quantities import ROLE_OF, Role, fold
from glst.sources.cf.units import normalise
from glst.sources.formats.tables.cells import Cells, distinct, refuse_cells
from glst.sources.formats.tables.columns import DECIMALS, NO_VALUE_CODES, Columns
from glst.sources.formats.tables.forms import TableForm
from glst.sources.formats.tables.headings import compact
from glst.sources.formats.tables.numbers import NO_VALUE
from glst.sources.hints import Hints
from glst.sources.lakes import GREAT_LAKES, great_lake, lake_name, lake_names

log = logging.getLogger(__name__)

_SUMMARIES = ("total", "sum", "mean", "average")
_IS_ONE_PLACE = "is_one_place"  # an attribute of a table: its station matters only beside other stations
type _Place = tuple[np.ndarray | str, np.ndarray | float, np.ndarray | float]  # station, lat and lon


def placed_table(
    table: xr.Dataset, columns: Columns, cells: Cells, form: TableForm, role: Role, hints: Hints
) -> xr.Dataset:
    """The table with `station`, `lat` and `lon`, or with `lake`, or as one series."""
    keys = columns.keys
    if form.is_one_place and "lake" not in keys and (place := _place_of_product(columns, cells, form)):
        return at_stations(table, *place, hints).assign_attrs({_IS_ONE_PLACE: True})
    if "station" in keys and ({"lat", "lon"} <= keys.keys() or hints.positions or "lake" not in keys):
        stations = _names(columns, "station", partial(unicodedata.normalize, "NFKC"))
        lat, lon = _degrees(columns, "lat", 90), _degrees(columns, "lon", 360)
        if hints.positions or "lat" in keys or (stations != stations[0]).any():
            return at_stations(table, stations, lat, lon, hints)
    if "lake" in keys:
        return table.assign_coords(lake=("line", _names(columns, "lake", lake_name)))
    if lakes := _lake_columns(columns, hints):
        return _stacked(table, lakes, _wide_variable(columns, role, hints), str(columns.path))
    if station := _station_in_title(cells.title):
        return at_stations(table, *station, hints)
    return table


def at_stations(
    table: xr.Dataset,
    station: np.ndarray | str,
    lat: np.ndarray | float,
    lon: np.ndarray | float,
    hints: Hints,
) -> xr.Dataset:
    """Stated positions take the place of the table's own."""
    size = table.sizes["line"]
    places = {"station": np.full(size, station, object), "lat": np.full(size, lat), "lon": np.full(size, lon)}
    codes, names = pd.factorize(places["station"])
    stated = {name.lower(): position.model_dump() for name, position in hints.positions.items()}
    for key in ("lat", "lon"):
        degrees = np.array([stated.get(name.lower(), {}).get(key, np.nan) for name in names])[codes]
        places[key] = np.where(np.isnan(degrees), places[key], degrees)
    return table.assign_coords({key: ("line", each) for key, each in places.items()})


def without_lone_place(tables: dict[str, xr.Dataset], hints: Hints) -> dict[str, xr.Dataset]:
    """Make a plain series of a product's files that all describe one place, so that it serves any lake."""
    placed = [table for table in tables.values() if "station" in table.coords]
    if hints.positions or not placed or not all(_IS_ONE_PLACE in table.attrs for table in placed):
        return tables
    if len({name for table in placed for name in pd.unique(table["station"].values)}) > 1:
        return tables
    station, lat, lon = (placed[0][key].values[0] for key in ("station", "lat", "lon"))
    where = f"the station {station}" if np.isnan(lat) else f"latitude {lat:g} and longitude {lon:g}"
    log.info("%s is one series, from %s.", next(iter(tables)), where)
    return {name: each.drop_vars(["station", "lat", "lon"], errors="ignore") for name, each in tables.items()}


def _place_of_product(columns: Columns, cells: Cells, form: TableForm) -> _Place | None:
    """A place that has no id is named after its position."""
    lat, lon = _degrees(columns, "lat", 90), _degrees(columns, "lon", 360)
    if form.position and (found := re.search(form.position, cells.title_text, re.I | re.S)):
        lat, lon = float(found["lat"]), float(found["lon"])
    if "station" in columns.keys:
        return _names(columns, "station", str), lat, lon
    if np.isnan(lat).any() or np.isnan(lon).any():
        return None
    codes, points = pd.factorize(np.broadcast_to(lat + 1j * lon, len(columns.lines)))
    return np.array([f"{at.real:.5f},{at.imag:.5f}" for at in points], object)[codes], lat, lon


def _names(columns: Columns, key: str, spell: Callable[[str], str]) -> np.ndarray:
    """Spellings that differ in letter case or a last full stop become the commonest of them."""
    codes, text = distinct(columns.keys[key][1], columns.lines)
    refuse_cells(
        text,
        text.str.lower().isin([*NO_VALUE, *_SUMMARIES]),
        columns.path,
        f"names no {key}. Name one on every row",
    )
    names = [spell(each) for each in text]
    usual = {fold(names[at]).rstrip("."): names[at] for at in np.bincount(codes).argsort(kind="stable")}
    usual |= {lake: lake for lake in GREAT_LAKES if key == "lake"}
    names = [usual[fold(name).rstrip(".")] for name in names]
    return np.array(lake_names(names, columns.path) if key == "lake" else names, object)[codes]


def _degrees(columns: Columns, key: str, limit: float) -> np.ndarray | float:
    if key not in columns.keys:
        return np.nan
    heading, cells = columns.keys[key]
    degrees = columns.numbers(key)
    text = pd.Series(cells, columns.lines, dtype=object)
    refuse_cells(text, np.abs(degrees) > limit, columns.path, f"in column {heading.name} is not in degrees")
    if re.search(r"west|south|(\b|deg)[ws]$", heading.units, re.I):
        refuse_cells(
            text, degrees < 0, columns.path, f"is negative, but headed {heading.units!r}. Keep one sign"
        )
        return -degrees
    return degrees


def _station_in_title(title: list[list[str]]) -> tuple[str, float, float] | None:
    """GLERL's station files give the id and the position above the headings."""
    entries = {compact(cells[0]): [cell.strip() for cell in cells[1:]] for cells in title}
    try:
        lat, lon = (float(each.replace(",", ".")) for each in entries["latlong"][:2])
        return (entries["stationid"][0], lat, lon) if abs(lat) <= 90 and abs(lon) <= 360 else None
    except (LookupError, ValueError):
        return None


def _lake_columns(columns: Columns, hints: Hints) -> dict[str, str]:
    """In a wide table, the lake of each column."""
    names = [heading.name for heading in columns.values]
    if hints.wide:
        return dict(
            zip(names, lake_names([great_lake(name) or name for name in names], columns.path), strict=True)
        )
    chosen = {*map(fold, hints.variables.values())} & {*map(fold, names)}
    if chosen or any(heading.meaning for heading in columns.values):
        return {}
    lakes = {name: lake for name in names if (lake := great_lake(name))}
    if lakes and (others := [name for name in names if name not in lakes]):
        log.warning("%s: not read as lakes unless `wide` is given: %s", columns.path, ", ".join(others))
    return lakes


def _wide_variable(columns: Columns, role: Role, hints: Hints) -> str:
    if name := hints.wide or {own: name for name, own in ROLE_OF.items()}.get(role):
        return name
    raise SourceKeyError(
        f"{columns.path} has a column for each lake. Say what they hold, as in `wide: air_temperature`.",
        key="wide",
    )


def _stacked(table: xr.Dataset, lakes: dict[str, str], name: str, origin: str) -> xr.Dataset:
    units = [table[column].attrs["units"] for column in lakes]
    if len(set(map(normalise, units))) > 1:
        raise GlstError(
            f"{origin}: the lakes' columns differ in units ({', '.join(map(repr, units))}). Give one."
        )
    cells = np.column_stack([table[column].values for column in lakes]).ravel()
    first = table[next(iter(lakes))].attrs
    attrs = {key: first[key] for key in ("units", DECIMALS, NO_VALUE_CODES)}
    coords = {key: ("line", each.values.repeat(len(lakes))) for key, each in table.coords.items()}
    coords["lake"] = ("line", np.tile(np.array(list(lakes.values()), object), table.sizes["line"]))
    return xr.Dataset({name: ("line", cells, attrs)}, coords)
