"""Long tables: a row for each date and lake, a column for each variable."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import GlstError
from glst.sources.axes import lake_name
from glst.sources.quantities import fold
from glst.sources.variables import Match

_DATE_COLUMNS = ("date", "time", "datetime", "date_time", "timestamp")
_LAKE_COLUMNS = ("lake", "lake_name")
_NO_VALUE = ("", "na", "nan", "n/a", "#n/a", "null")
_HEADING = re.compile(r"(.*?)\s*(?:[(\[](.*)[)\]])?", re.S)
_YEAR_FIRST = r"(\d{4}[-/]\d\d?[-/]\d\d?|\d{8})([T ].+)?"
_MIDNIGHT = r"[T ]00:00(:00(\.0+)?)? ?(Z|[+-][\d:]+)?$"


def read_delimited(path: Path) -> xr.Dataset:
    """The table's cells as text along `line`, with `time` and `lake` as coordinates where it has them."""
    (header_line, header), *rows = _rows(path)
    while not header[-1]:
        header.pop()
    for line, cells in rows:
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise GlstError(
                f"{path}, line {line}: {len(cells)} cells, but the headings on line {header_line} are "
                f"{len(header)}. Put the headings first, keep rows as long, and use decimal points."
            )
    table = xr.Dataset(coords={"line": [line for line, _ in rows]})
    for position, heading in enumerate(header):
        name, units = _HEADING.fullmatch(heading).groups("")  # type: ignore[union-attr]
        column = np.array([cells[position] for _, cells in rows], dtype=object)
        if fold(name) in map(fold, table.variables) and fold(name) != "line":
            raise GlstError(f"{path}, line {header_line}: two columns are named {name!r}. Rename one.")
        if name and fold(name) != "line":
            table[name] = ("line", column, {"units": units})
    return _with_keys(table, path)


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise GlstError(f"{path} cannot be read ({error}). Save it as CSV in UTF-8.") from None
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise GlstError(f"{path}, line {reader.line_num}: {error}. Look for an unclosed quote.") from None
    rows = [(line, cells) for line, cells in rows if any(cells)]
    if len(rows) < 2:
        raise GlstError(f"{path} has no data. A table needs a line of headings, then rows.")
    return rows


def _with_keys(table: xr.Dataset, path: Path) -> xr.Dataset:
    dates = [name for key in _DATE_COLUMNS for name in table.data_vars if fold(name) == key]
    lakes = [name for name in table.data_vars if fold(name) in _LAKE_COLUMNS]
    keys = {}
    if dates:
        zones = {table[name].attrs["units"] for name in dates}
        if zone := next(
            (each for each in zones if not re.fullmatch(r"utc|gmt|y.*", each or "utc", re.I)), ""
        ):
            raise GlstError(f"{path}: its dates are headed {zone!r}. Give them in UTC, year first.")
        text = _text(table[dates[0]])
        keys["time"] = _stamps(text + " " + _text(table[dates[1]]) if dates[1:] else text, path)
    if lakes:
        text = _text(table[lakes[0]])
        _refuse_cells(text, text == "", path, "names no lake. Fill in the lake on every row")
        keys["lake"] = text.map({name: lake_name(name) for name in text.unique()}).to_numpy(object)
    return table.drop_vars(dates + lakes).assign_coords({key: ("line", each) for key, each in keys.items()})


def _text(column: xr.DataArray) -> pd.Series:
    return pd.Series(column.values, column["line"].values, dtype=object)


def _refuse_cells(text: pd.Series, bad: pd.Series, origin: Path | str, complaint: str) -> None:
    if bad.any():
        raise GlstError(f"{origin}, line {bad.idxmax()}: {text[bad.idxmax()]!r} {complaint}.")


def _stamps(text: pd.Series, path: Path) -> np.ndarray:
    # Midnight throughout marks dates, which a time zone must not move to the day before.
    dates = text.str.replace(_MIDNIGHT, "", regex=True)
    written = text if dates.str.contains(":").any() else dates
    stamps = pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce")
    bad = ~text.str.fullmatch(_YEAR_FIRST) | ~stamps.dt.year.between(1700, 2260)
    complaint = "is no date, or an ambiguous one. Write dates year first, as 2024-02-01 or 2024-02-01 18:00"
    _refuse_cells(text, bad, path, complaint)
    return stamps.dt.tz_localize(None).to_numpy("datetime64[ns]")


def numbers_of(match: Match) -> np.ndarray:
    if match.field.dtype != object:
        return match.field.values
    text = _text(match.field)
    numbers = pd.to_numeric(text, errors="coerce")
    unread = text[numbers.isna()]
    complaint = (
        f"in column {match.field.name} is not a number. Use a decimal point and no commas, "
        "and leave the cell empty where there is no value"
    )
    _refuse_cells(unread, ~unread.str.lower().isin(_NO_VALUE), match.origin, complaint)
    return numbers.to_numpy(float)
