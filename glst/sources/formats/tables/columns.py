"""A block of cells as named columns: those that date or place a row, and those that hold values."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import GlstError, SourceKeyError
from glst.sources.cf.quantities import canonical_name, fold
from glst.sources.cf.units import normalise
from glst.sources.formats.tables.cells import Cells
from glst.sources.formats.tables.forms import ORDINARY, TableForm, described
from glst.sources.formats.tables.headings import Heading, compact, read_heading, spell_units
from glst.sources.formats.tables.numbers import (
    NO_VALUE,
    Decimals,
    find_decimals,
    read_numbers,
    read_small_numbers,
)
from glst.sources.hints import Hints
from glst.sources.lakes import great_lake

DECIMALS = "decimals"  # an attribute of each column of text
DEPTHS = "depths"  # another, in a table with a column of depths
NO_VALUE_CODES = "no_value_codes"  # another: the numbers and texts that stand for no value
LIKELY_DATES = "likely_dates"  # another: a value of `columns` that names a column which looks like dates
BUOY_READINGS = "buoy_readings"  # another: each row is an instant, and a time may come twice
_VALUES_SHOWN = 20
_LIKE_A_DATE = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}|(19|20)\d{6}$")
_WHOLE_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d")


@dataclass(frozen=True)
class Columns:
    path: Path
    lines: np.ndarray
    keys: dict[str, tuple[Heading, np.ndarray]]
    values: dict[Heading, np.ndarray]
    decimals: Decimals
    missing: tuple[float | str, ...]

    @property
    def date_column(self) -> str | None:
        """The key of the column that holds whole dates; None if they come in parts, or not at all."""
        if "time" in self.keys and _WHOLE_STAMP.match(self.keys["time"][1][0]):
            return "datetime" if "datetime" in self.keys else "time"
        candidates = ("datetime", "date", *(() if self.has_date_parts else ("time", "day")))
        return next((key for key in candidates if key in self.keys), None)

    @property
    def has_date_parts(self) -> bool:
        return "year" in self.keys and bool({"day", "day_of_year"} & self.keys.keys())

    def numbers(self, key: str) -> np.ndarray:
        heading, cells = self.keys[key]
        return read_small_numbers(cells, self.lines, self.path, heading.name)

    def dataset(self) -> xr.Dataset:
        """The values as text, along `line`."""
        exact = {canonical_name(heading.name) for heading in self.values} - {None}
        table = xr.Dataset(coords={"line": self.lines})
        shared: dict[str, Any] = {
            DECIMALS: self.decimals,
            NO_VALUE_CODES: self.missing,
            **_depths(self.values, self.lines),
        }
        if dates := [heading.name for heading, cells in self.values.items() if _LIKE_A_DATE.match(cells[0])]:
            shared[LIKELY_DATES] = {"date": dates[0]}
        for heading, cells in self.values.items():
            attrs = {"units": heading.units, **shared}
            if heading.meaning and canonical_name(heading.meaning) not in exact:
                attrs["standard_name"] = heading.meaning
            table[heading.name] = ("line", cells, attrs)
        return table


def name_columns(cells: Cells, path: Path, hints: Hints, form: TableForm = ORDINARY) -> Columns:
    headings = [read_heading(text, hints) for text in cells.header[1]]
    lines, body = cells.lines, cells.body
    if len(body) > 1 and _is_units_row(body[0], headings):
        where = f"{path}, line {lines[0]}"
        headings = [_with_units(*pair, where) for pair in zip(headings, body[0], strict=True)]
        kept = (body != body[0]).any(axis=1)
        lines, body = lines[kept], body[kept]
    headings = _with_one_clock(_with_month(described(headings, cells.title_text, form, hints)))
    if not headings[0].name and not any(each.key for each in headings) and body[0, 0]:
        headings[0] = Heading("date", "", "date", None)  # as pandas writes an index
    if not any(each.key for each in headings) and headings[0].name[:1].isdigit():
        raise GlstError(
            f"{path} has no headings above line {cells.header[0]}. Add some, as in `date,lst (degC)`."
        )
    _refuse_twins(
        [each for each in headings if each.key or _is_used(each, hints)], f"{path}, line {cells.header[0]}"
    )
    if absent := hints.columns.keys() - {each.key for each in headings}:
        raise _no_column(hints.columns[absent.pop()], "columns", headings, path)
    if hints.where:
        kept = _chosen_rows(headings, body, hints.where, path)
        lines, body = lines[kept], body[kept]
    named = [pair for pair in zip(headings, body.T, strict=True) if fold(pair[0].name) not in ("", "line")]
    values = {heading: column for heading, column in named if not _is_key(heading)}
    keys = {heading.key: (heading, column) for heading, column in named if heading.key}
    used = [column for heading, column in values.items() if _is_used(heading, hints)]
    # Where the numbers that are read have no points, any column may show that commas are decimal marks.
    evidence = used if any("." in "".join(column) for column in used) else values.values()
    return Columns(
        path,
        lines,
        keys,
        values,
        find_decimals(evidence, hints.decimal or form.decimal),
        (*form.missing, *hints.missing),
    )


def numbers_in(column: xr.DataArray, origin: Path | str, percent: bool = False) -> np.ndarray:
    """The numbers in one column of `Columns.dataset`. With `percent`, they may end in %."""
    if DECIMALS not in column.attrs:  # a product has read them already
        return column.values
    lines, decimals = column["line"].values, column.attrs[DECIMALS]
    return read_numbers(
        column.values,
        lines,
        decimals,
        origin,
        str(column.name),
        percent,
        column.attrs.get(NO_VALUE_CODES, ()),
    )


def is_empty(column: xr.DataArray) -> bool:
    """Whether a column of text holds nothing but the marks for no value."""
    codes = {*NO_VALUE, *map(_comparable, map(str, column.attrs[NO_VALUE_CODES]))}
    return all(_comparable(text) in codes for text in pd.unique(column.values))


def _with_month(headings: list[Heading]) -> list[Heading]:
    """`MM` may also head minutes or millimetres. Between the year and the day it is the month."""
    headings = list(headings)
    if not any(each.key == "month" for each in headings):
        for at in range(1, len(headings) - 1):
            is_between = {headings[at - 1].key, headings[at + 1].key} == {"year", "day"}
            if is_between and compact(headings[at].name) in ("mm", "m", "mon", "mn", "mth"):
                headings[at] = headings[at]._replace(key="month")
    return headings


def _with_one_clock(headings: list[Heading]) -> list[Heading]:
    """Keep one of the columns that give the same times, as `time_utc` and `time_local` do."""
    if "timestampstart" in (compact(each.name) for each in headings if each.key):
        headings = [
            each._replace(key=None) if compact(each.name) == "timestampend" else each for each in headings
        ]
    for key in ("datetime", "date", "time"):
        twins = [each for each in headings if each.key == key]
        if len({each.units for each in twins}) == len(twins) > 1:
            best = min(twins, key=lambda each: (each.units.upper() not in ("UTC", "GMT"), bool(each.units)))
            headings = [
                each._replace(name="", key=None) if each in twins and each != best else each
                for each in headings
            ]
    return headings


def _is_used(heading: Heading, hints: Hints) -> bool:
    """Whether a column may be read. The others, such as notes and flags, are no reason to refuse a table."""
    named = {compact(name) for name in (*hints.variables.values(), *hints.where)}
    return bool(heading.meaning or hints.wide or great_lake(heading.name) or compact(heading.name) in named)


def _is_key(heading: Heading) -> bool:
    """A column named as a coordinate is no variable, even if `columns` gives its part to another."""
    return bool(heading.key or read_heading(heading.name, Hints()).key)


def _is_units_row(row: np.ndarray, headings: list[Heading]) -> bool:
    """No number under the values, and under the keys nothing that could date a row or name its lake."""
    keys = {heading.key: cell.lower() for heading, cell in zip(headings, row, strict=True) if heading.key}
    values = [cell.lower() for heading, cell in zip(headings, row, strict=True) if not heading.key]
    if keys.keys() == {"lake"} and keys["lake"] not in (*NO_VALUE, "name", "text", "unit", "units"):
        return False
    numbers = [cell for cell in values if cell != "1" and re.fullmatch(r"\W*\d[\d\W]*(e\W?\d+)?", cell)]
    dated = any(re.search(r"\d\d", cell) for cell in keys.values())
    return not numbers and not dated and not re.search(r"\d", keys.get("lat", ""))


def _with_units(heading: Heading, cell: str, where: str) -> Heading:
    units = "" if cell.lower() in NO_VALUE else spell_units(cell)
    if heading.meaning and heading.units and units and normalise(units) != normalise(heading.units):
        raise GlstError(
            f"{where}: {heading.name} is in {units!r}, but is headed {heading.units!r}. Keep one."
        )
    return heading._replace(units=heading.units or units)


def _refuse_twins(headings: list[Heading], where: str) -> None:
    seen: dict[str, str] = {}
    for heading in headings:
        if (label := heading.key or fold(heading.name)) in seen and label:
            raise GlstError(
                f"{where}: two columns, {seen[label]!r} and {heading.name!r}, say the same. Rename one."
            )
        seen[label] = heading.name


def _no_column(name: str, option: str, headings: list[Heading], path: Path) -> GlstError:
    names = ", ".join(heading.name for heading in headings)
    return SourceKeyError(f"{path} has no column {name!r}. In `{option}`, choose from: {names}.", key=option)


def _chosen_rows(headings: list[Heading], body: np.ndarray, where: dict[str, str], path: Path) -> np.ndarray:
    kept = np.ones(len(body), bool)
    columns = {compact(heading.name): column for heading, column in zip(headings, body.T, strict=True)}
    for name, wanted in where.items():
        if compact(name) not in columns:
            raise _no_column(name, "where", headings, path)
        codes, texts = pd.factorize(columns[compact(name)])
        kept &= np.array([_comparable(text) == _comparable(wanted) for text in texts])[codes]
        if not kept.any():
            held = ", ".join(texts[:_VALUES_SHOWN]) + (" and more" if len(texts) > _VALUES_SHOWN else "")
            raise SourceKeyError(f"{path}: `where` leaves no row. {name} holds {held}.", key="where")
    return kept


def _depths(values: dict[Heading, np.ndarray], lines: np.ndarray) -> dict[str, pd.Series]:
    """By line, and named as the column is."""
    for heading, cells in values.items():
        if heading.meaning == "depth":
            codes, texts = pd.factorize(cells)
            numbers = np.array(
                [each if isinstance(each, float) else np.nan for each in map(_comparable, texts)]
            )
            return {DEPTHS: pd.Series(numbers[codes], lines, name=heading.name)}
    return {}


def _comparable(text: str) -> float | str:
    return float(text.replace(",", ".")) if re.fullmatch(r"[-+]?\d+([.,]\d*)?", text) else fold(text)
