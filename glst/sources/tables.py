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
from glst.sources.daily import daily_means, plan_days, samples_per_day
from glst.sources.hints import Hints
from glst.sources.quantities import fold
from glst.sources.units import Converter
from glst.sources.variables import Match

_DATE_COLUMNS = ("date", "time", "datetime", "date_time", "timestamp")
_LAKE_COLUMNS = ("lake", "lake_name")
_NO_VALUE = ("", "na", "nan", "n/a", "#n/a", "null")
_HEADING = re.compile(r"(.*?)\s*(?:[(\[](.*)[)\]])?", re.S)
_YEAR_FIRST = r"(\d{4}[-/]\d\d?[-/]\d\d?|\d{8})([T ].+)?"
_MIDNIGHT = r"[T ]00:00(:00(\.0+)?)? ?(Z|[+-][\d:]+)?$"


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".txt")


def read_table(path: Path, hints: Hints) -> xr.Dataset:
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


def _numbers(match: Match) -> np.ndarray:
    text = _text(match.field)
    numbers = pd.to_numeric(text, errors="coerce")
    unread = text[numbers.isna()]
    complaint = (
        f"in column {match.field.name} is not a number. Use a decimal point and no commas, "
        "and leave the cell empty where there is no value"
    )
    _refuse_cells(unread, ~unread.str.lower().isin(_NO_VALUE), match.origin, complaint)
    return numbers.to_numpy(float)


def join_columns(columns: dict[str, list[tuple[Match, Converter]]]) -> dict[str, xr.DataArray]:
    """Each variable's columns, from one table or several, as one array of daily values."""
    matches = [match for each in columns.values() for match, _ in each]
    by_lake = any("lake" in match.field.coords for match in matches)
    for match in matches:
        if match.name != "depth" and "time" not in match.field.coords:
            raise GlstError(f"{match.origin} has no column of dates. Head one `date`, on the first line.")
        if (by_lake or match.name == "depth") and "lake" not in match.field.coords:
            raise GlstError(f"{match.origin} does not say which lake it describes. Add a column `lake`.")
    arrays = {name: _join(name, each) for name, each in columns.items()}
    return arrays if by_lake else {name: each.squeeze("lake", drop=True) for name, each in arrays.items()}


def _join(name: str, columns: list[tuple[Match, Converter]]) -> xr.DataArray:
    rows = pd.concat([_frame(*column) for column in columns], ignore_index=True)
    by_lake = _without_repeats(rows, name).groupby("lake")
    if name == "depth":
        table, coords = by_lake["value"].first(), {}
    else:
        table = pd.concat(
            {lake: _daily(each, f"{name} {lake}".strip()) for lake, each in by_lake}, axis=1, sort=True
        )
        coords = {"time": table.index.to_numpy("datetime64[ns]")}
    coords["lake"] = pd.Index(table.keys(), dtype=object)
    return xr.DataArray(table.to_numpy(np.float32), coords, list(coords))


def _frame(match: Match, convert: Converter) -> pd.DataFrame:
    coords = match.field.coords
    time = np.zeros(match.field.size, "datetime64[ns]") if match.name == "depth" else coords["time"].values
    return pd.DataFrame(
        {
            "time": time,
            "lake": coords["lake"].values if "lake" in coords else "",
            "value": convert(_numbers(match), samples_per_day(time)),
            "origin": match.origin,
            "line": coords["line"].values,
        }
    )


def _without_repeats(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Drop rows that repeat another or add nothing to it, and refuse those that contradict it."""
    keys = ["time", "lake"]
    rows = rows.drop_duplicates([*keys, "value"])
    valid = rows.dropna(subset="value")
    clashes = valid[valid.duplicated(keys, keep=False)].sort_values(keys, kind="stable")
    if len(clashes):
        one, other = clashes.iloc[0], clashes.iloc[1]
        when = "" if name == "depth" else str(one.time).removesuffix(" 00:00:00")
        raise GlstError(
            f"{name} has {f'{one.lake} {when}'.strip()} twice, with different values: {one.origin}, "
            f"line {one.line}, and {other.origin}, line {other.line}. Keep one of the two."
        )
    return pd.concat([valid, rows]).drop_duplicates(keys)


def _daily(rows: pd.DataFrame, name: str) -> pd.Series:
    files = dict(list(rows.groupby("origin")))
    days = plan_days({origin: each["time"].to_numpy() for origin, each in files.items()}, name)
    values = np.concatenate([each["value"] for each in files.values()])[days.order]
    return pd.Series(daily_means(values, days.starts, days.weights), days.dates)
