"""pandas objects as the rows of a table, so that the one table reader serves them too."""

from collections.abc import Iterator
from itertools import chain

import pandas as pd

from glst.sources.formats.tables.cells import Row
from glst.sources.hints import Hints


def frame_rows(data: pd.DataFrame | pd.Series, hints: Hints) -> Iterator[Row]:
    """The headings, then the rows. The index gives the first columns, unless it only numbers the rows."""
    table = with_units(data)
    levels = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
    names = ["date" if isinstance(each, pd.DatetimeIndex | pd.PeriodIndex) else each.name for each in levels]
    numbers_rows = names == [None] and table.index.dtype.kind in "iu"
    # `set_index(drop=False)` keeps the column, and two columns must not have the same heading.
    if numbers_rows or {*names} <= {*table.columns}:
        levels, names = [], []
    labels = [str(name or "") for name in names]
    headings = [
        [*(labels if level == 0 else [""] * len(labels)), *map(str, table.columns.get_level_values(level))]
        for level in range(table.columns.nlevels)
    ]
    columns = [_cells(each, hints) for each in (*levels, *(column for _, column in table.items()))]
    return enumerate(chain(headings, map(list, zip(*columns, strict=True))), 1)


def _cells(column: pd.Series | pd.Index, hints: Hints) -> list[str]:
    text = pd.Series(column).astype(str).where(pd.notna(column), "")
    if hints.decimal and column.dtype.kind == "f":
        text = text.str.replace(".", hints.decimal)
    return text.tolist()


def with_units(data: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """A table whose headings hold `attrs["units"]`: the units of each column, or one text for all."""
    table, units = pd.DataFrame(data), data.attrs.get("units", {})
    units = dict.fromkeys(table.select_dtypes("number"), units) if isinstance(units, str) else units
    return table.rename(columns={name: f"{name} ({unit})" for name, unit in units.items()})
