"""GHCN-Daily, from NOAA NCEI: tables with a column for each element, `.dly` files, and files by station.

The same headings come in three systems of units, and no file says which it uses.
"""

import csv
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from glst.errors import GlstError
from glst.sources.cf.quantities import AIR, FILLED_BY_EXTREMES, HIGHEST_AIR, LOWEST_AIR, PRECIPITATION
from glst.sources.formats.tables.cells import Cells, Row
from glst.sources.formats.tables.columns import numbers_in
from glst.sources.formats.tables.forms import Flags, TableForm, with_headings
from glst.sources.products.product import Product

log = logging.getLogger(__name__)

_TEMPERATURES = ("TAVG", "TMAX", "TMIN")
_ELEMENTS = (*_TEMPERATURES, "PRCP", "AWND")
_SYSTEMS = {
    "tenths": ("0.1 degC", "0.1 mm day-1", "0.1 m s-1"),
    "metric": ("degC", "mm day-1", "m s-1"),
    "standard": ("degF", "inch day-1", "mph"),
}
_MISSING = -9999
_USUAL_SPAN = 35  # TMAX - TMIN is seldom over this in degF, and seldom under it in tenths of degC
_LOWEST_FAHRENHEIT = -90
_STATION_ID = re.compile(r"(GHCND:)?[A-Z]{2}[\w-]{9}")
_DLY_ROW = re.compile(r"[A-Z]{2}[\w-]{9}\d{6}[A-Z]\w{3}[ \d-]{5}")
_LONG_ROW = re.compile(r"(ID,DATE,ELEMENT,.*\s+)?[A-Z]{2}[\w-]{9},\d{4}-?\d\d-?\d\d,[A-Z]\w{3},")
_RAW_TITLE = "GHCN-Daily in tenths"
type _Value = tuple[int, str, str, str, str, str]  # line, station, date, element, value, quality flag


def _split_text(text: str, path: Path) -> Iterator[Row] | None:
    if _DLY_ROW.match(text):
        return _side_by_side(_dly_values(text, path))
    return _side_by_side(_long_values(text, path)) if _LONG_ROW.match(text) else None


def _dly_values(text: str, path: Path) -> Iterator[_Value]:
    """A line holds a month of one element. Each day has five characters for its value, and three flags."""
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip() and len(line) < 266:
            raise GlstError(f"{path}, line {number} is too short. If the file is cut off, download it again.")
        for day in range(31 if line[17:21] in _ELEMENTS else 0):
            cell = line[21 + 8 * day : 29 + 8 * day].ljust(8)
            if cell[:5] != str(_MISSING):
                yield number, line[:11], f"{line[11:17]}{day + 1:02}", line[17:21], cell[:5], cell[6]


def _long_values(text: str, path: Path) -> Iterator[_Value]:
    for number, cells in enumerate(csv.reader(text.splitlines()), 1):
        if 0 < len(cells) < 6:
            raise GlstError(f"{path}, line {number} is too short. If the file is cut off, download it again.")
        if cells and cells[2] in _ELEMENTS:
            yield number, cells[0], cells[1], cells[2], cells[3], cells[5]


def _side_by_side(values: Iterator[_Value]) -> Iterator[Row]:
    days: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)
    lines: dict[tuple[str, str], int] = {}
    for line, station, date, element, value, flag in values:
        days[station, date][element] = [value, f",{flag.strip()},"]
        lines.setdefault((station, date), line)
    yield 0, [_RAW_TITLE]
    yield 0, ["STATION", "DATE", *(name + suffix for name in _ELEMENTS for suffix in ("", "_ATTRIBUTES"))]
    for day, own in days.items():
        yield lines[day], [*day, *(cell for name in _ELEMENTS for cell in own.get(name, ["", ""]))]


def _with_attributes(cells: Cells, path: Path) -> Cells:
    """Older orders follow each element with columns of flags, under headings that do not name it."""
    headings = cells.header[1]
    flags = {
        f"{name}_ATTRIBUTES": "," + cells.body[:, at + 2]
        for at, name in enumerate(headings[:-2])
        if name in _ELEMENTS and headings[at + 2] == "Quality Flag"
    }
    return cells.with_columns(flags) if flags else cells


def _with_units(table: xr.Dataset, cells: Cells, path: Path) -> xr.Dataset:
    columns = {str(name).upper(): column for name, column in table.items() if str(name).upper() in _ELEMENTS}
    if "TAVG" in columns:  # few stations have it for all of their record
        columns["TAVG"].attrs[FILLED_BY_EXTREMES] = True
    ids = cells.column("station")
    # A user's own table may have these headings too, but then neither in capitals nor over GHCN's ids.
    is_ghcn = "STATION" in cells.header[1] or (ids is not None and _STATION_ID.fullmatch(ids[0]))
    if not is_ghcn or all(column.attrs["units"] for column in columns.values()):
        return table
    if system := _system({name: numbers_in(column, path) for name, column in columns.items()}, cells):
        temperature, rain, wind = _SYSTEMS[system]
        log.info(
            "%s states no units. Its numbers and layout show %s, %s and %s.", path, temperature, rain, wind
        )
        for name, column in columns.items():
            column.attrs["units"] = column.attrs["units"] or {"PRCP": rain, "AWND": wind}.get(
                name, temperature
            )
    return table


def _system(numbers: dict[str, np.ndarray], cells: Cells) -> str | None:
    """Tell the units by how each system rounds, and by the service's order of columns. None if in doubt."""
    if _RAW_TITLE in cells.title_text:
        return "tenths"
    degrees = np.concatenate([[], *(numbers[name] for name in _TEMPERATURES if name in numbers)])
    others = np.concatenate([[], *(numbers[name] for name in ("PRCP", "AWND") if name in numbers)])
    degrees, others = degrees[np.isfinite(degrees)], others[np.isfinite(others)]
    if not degrees.size:
        return None
    if not _are_multiples(degrees, 1):
        is_metric = _are_multiples(degrees, 0.1) and _are_multiples(others, 0.1)
        return "metric" if is_metric and np.percentile(degrees, 99) < 50 else None
    if not _are_multiples(others, 0.1) and degrees.max() > 45:
        return "standard"
    if np.percentile(np.abs(degrees), 95) > 135:
        return "tenths"
    # Whole degrees C are written as 12.0. Whole degrees F, and tenths, have no point.
    written = (cells.column(name) for name in _TEMPERATURES)
    if any("." in "".join(column) for column in written if column is not None):
        return None
    order = [heading.upper() for heading in cells.header[1]]
    spans = np.asarray(numbers.get("TMAX", np.nan) - numbers.get("TMIN", np.nan))
    spans = spans[np.isfinite(spans)]
    if order[:6] == ["STATION", "DATE", "LATITUDE", "LONGITUDE", "ELEVATION", "NAME"]:
        is_wide = spans.size and np.median(spans) > _USUAL_SPAN
        return "tenths" if is_wide or degrees.min() < _LOWEST_FAHRENHEIT else None
    return "standard" if order[:2] == ["STATION", "NAME"] and not (spans > 2 * _USUAL_SPAN).any() else None


def _are_multiples(values: np.ndarray, step: float) -> bool:
    return bool(np.allclose(values / step, np.round(values / step), rtol=0, atol=1e-3))


PRODUCT = Product(
    table=TableForm(
        known_by=with_headings("STATION", "DATE", "TAVG|TMAX|TMIN"),
        variables={
            "tavg": (AIR, ""),
            "tmax": (HIGHEST_AIR, ""),
            "tmin": (LOWEST_AIR, ""),
            "prcp": (PRECIPITATION, ""),
            "awnd": ("wind_speed", ""),
        },
        missing=(_MISSING,),
        flags=Flags("_attributes", r"^[^,]*,\s*[^,\s]"),  # the second of them names a check that failed
        amounts="prcp",
        prepare=_with_attributes,
        finish=_with_units,
    ),
    split_text=_split_text,
)
