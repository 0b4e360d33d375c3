"""A table with a row for each named place, such as points to export or lakes to model."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import GlstError, SourceKeyError
from glst.sources.formats.tables.reading import read_frame, read_table
from glst.sources.hints import Hints

type PlaceTable = str | PathLike[str] | pd.DataFrame


def read_places(source: PlaceTable, name_headings: Sequence[str]) -> xr.Dataset:
    """The table's columns along `line`, with `station`, `lon` and `lat`. Each place has a position.

    The first of the `name_headings` that the table has gives the names.
    """
    table = _named_table(source, name_headings)
    if not {"lon", "lat"} <= table.coords.keys():
        raise GlstError("They have no positions.")
    names = pd.Series(table.station.values)
    if (unplaced := names[np.isnan(table.lon.values + table.lat.values)]).size:
        raise GlstError(f"{unplaced.iloc[0]!r} lacks its longitude or latitude.")
    if (twice := names[names.duplicated()]).size:
        raise GlstError(f"Two are named {twice.iloc[0]!r}. Rename one.")
    return table


def _named_table(source: PlaceTable, name_headings: Sequence[str]) -> xr.Dataset:
    """Read the places as a table of stations."""
    for heading in name_headings:
        hints = Hints(columns={"station": heading})
        try:
            if isinstance(source, pd.DataFrame):
                return read_frame(source, hints, "any")
            return read_table(Path(source).expanduser(), hints)
        except SourceKeyError as error:
            if error.key != "columns":
                raise GlstError(f"{error} This table takes no such keys, so remove that column.") from None
    raise GlstError(f"No column is headed {', '.join(name_headings[:-1])} or {name_headings[-1]}.")
