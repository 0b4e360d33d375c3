"""pandas objects as the text of a table, so that the one table reader serves them too."""

import pandas as pd


def csv_text(data: pd.DataFrame | pd.Series) -> str:
    """The index is written too, unless it only numbers the rows."""
    table = with_units(data)
    levels = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
    names = ["date" if isinstance(each, pd.DatetimeIndex | pd.PeriodIndex) else each.name for each in levels]
    numbers_rows = names == [None] and table.index.dtype.kind in "iu"
    # An index that was made from a column, which was kept, would head two columns alike.
    with_index = not numbers_rows and not {*names} <= {*table.columns}
    return table.to_csv(index=with_index, index_label=[name or "" for name in names])


def with_units(data: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """A table whose headings hold `attrs["units"]`: the units of each column, or one text for all."""
    table, units = pd.DataFrame(data), data.attrs.get("units", {})
    units = dict.fromkeys(table.select_dtypes("number"), units) if isinstance(units, str) else units
    return table.rename(columns={name: f"{name} ({unit})" for name, unit in units.items()})
