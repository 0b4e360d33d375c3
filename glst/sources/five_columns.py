"""The Air2water authors' files: year, month, day, air and water temperature, with no headings."""

import math
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from glst.errors import GlstError
from glst.sources.quantities import QUANTITIES

MISSING = -999.0
COLUMNS = ["air_temperature", "lst"]


def is_five_columns(path: Path) -> bool:
    """A table starts with its headings, and these files with a year."""
    return _text(path).lstrip()[:1].isdigit()


def read_five_columns(path: Path) -> pd.DataFrame:
    """Both temperatures by date, NaN where missing."""
    rows: dict[date, list[float]] = {}
    for number, line in enumerate(_text(path).splitlines(), 1):
        if not line.strip():
            continue
        day, values = _row(line, f"{path}, line {number}")
        if day in rows:
            raise GlstError(f"{path}, line {number}: {day} comes twice. Keep one row a day.")
        rows[day] = values
    return pd.DataFrame(list(rows.values()), pd.DatetimeIndex(list(rows)), COLUMNS).sort_index()


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise GlstError(f"{path} cannot be read ({error}). Name a text file in UTF-8.") from None


def _row(line: str, where: str) -> tuple[date, list[float]]:
    try:
        year, month, day, air, water = line.split()
        when, values = date(int(year), int(month), int(day)), [float(air), float(water)]
    except (ValueError, OverflowError):
        raise GlstError(
            f"{where}: {line.strip()[:60]!r} is not a year, month, day, air and water temperature. "
            "Part the five with blanks or tabs, or give a CSV table that starts with its headings."
        ) from None
    if not 1700 <= when.year <= 2260:
        raise GlstError(f"{where}: the year {when.year} is outside 1700 to 2260. Write it in full, first.")
    return when, [_temperature(*pair, where) for pair in zip(COLUMNS, values, strict=True)]


def _temperature(name: str, value: float, where: str) -> float:
    if value == MISSING or math.isnan(value):
        return np.nan
    _, low, high, _ = QUANTITIES[name]
    if not low <= value <= high:
        raise GlstError(
            f"{where}: {name} is {value:g}, outside {low:g} to {high:g}. "
            f"Give degrees Celsius, and {MISSING:g} where there is no value."
        )
    return value
