"""The Air2water authors' files: year, month, day, air and water temperature, with no headings.

Nothing in such a file says what it holds. So only Air2water reads it, and it is not in the registry.
"""

from itertools import dropwhile, islice
from pathlib import Path

import pandas as pd

from glst.errors import GlstError
from glst.sources.cf.quantities import QUANTITIES
from glst.sources.formats.tables.cells import TITLE_ROWS, Row, cells_under, find_header, text_rows
from glst.sources.formats.tables.columns import name_columns
from glst.sources.formats.tables.forms import ORDINARY
from glst.sources.formats.tables.numbers import read_small_numbers
from glst.sources.formats.tables.spreadsheet import is_spreadsheet
from glst.sources.formats.tables.stamps import stamps_of
from glst.sources.formats.tables.text import read_text
from glst.sources.hints import Hints

MISSING = -999.0
COLUMNS = ["air_temperature", "lst"]
_DATE = ["year", "month", "day"]


def read_five_columns(path: Path) -> pd.DataFrame | None:
    """Both temperatures by date, NaN where missing. None for any other kind of table."""
    if not (rows := _rows(path)):
        return None
    for line, cells in rows:
        if len(cells) < 5 or any(cells[5:]):
            raise GlstError(
                f"{path}, line {line}: {' '.join(cells)[:60]!r} is not a year, month, day, air and water "
                "temperature. Give all five, or a table that starts with its headings."
            )
    block = cells_under((rows[0][0], [*_DATE, *COLUMNS]), ((line, row[:5]) for line, row in rows), path)
    named, lines = name_columns(block, path, Hints()), block.lines
    columns = named.dataset()
    table = pd.DataFrame(
        {name: read_small_numbers(columns[name].values, lines, path, name) for name in COLUMNS}, lines
    )
    days = pd.DatetimeIndex(stamps_of(named, block, ORDINARY, Hints())[0])
    if not days.is_unique:
        at = days.duplicated().argmax()
        raise GlstError(f"{path}, line {lines[at]}: {days[at].date()} comes twice. Keep one row a day.")
    temperatures = table.mask(table == MISSING)
    for name in COLUMNS:
        _refuse_impossible(temperatures[name], name, path)
    return temperatures.set_axis(days).sort_index()


def _rows(path: Path) -> list[Row]:
    """Return the rows of data. There are none if the file has headings, and so is an ordinary table."""
    if is_spreadsheet(path):
        return []
    split = (
        (line, [cell.strip() for cell in cells]) for line, cells in text_rows(read_text(path), path, Hints())
    )
    rows = (row for row in split if any(row[1]))
    top = list(islice(rows, TITLE_ROWS))
    data = list(dropwhile(lambda row: sum(map(_is_figure, row[1][:3])) < 3, top))
    title = top[: len(top) - len(data)]
    named = title and data and sum(map(bool, title[-1][1])) == len(data[0][1])
    return [] if not data or named or find_header(title, Hints()) is not None else [*data, *rows]


def _is_figure(cell: str) -> bool:
    return cell.replace(".", "").isdigit()


def _refuse_impossible(values: pd.Series, name: str, path: Path) -> None:
    _, low, high, _ = QUANTITIES[name]
    if len(outside := values[(values < low) | (values > high)]):
        raise GlstError(
            f"{path}, line {outside.index[0]}: {name} is {outside.iloc[0]:g}, outside {low:g} to {high:g}. "
            f"Give degrees Celsius, and {MISSING:g} where there is no value."
        )
