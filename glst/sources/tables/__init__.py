"""The one table reader: CSV and its kin, spreadsheets, NDBC's buoy files and GLERL's lake means."""

from pathlib import Path

import xarray as xr

from glst.sources.buoys import is_buoy, read_buoy
from glst.sources.hints import Hints
from glst.sources.quantities import Role
from glst.sources.tables.cells import gather_cells, text_rows
from glst.sources.tables.columns import name_columns
from glst.sources.tables.glerl import read_glerl
from glst.sources.tables.joining import join_columns
from glst.sources.tables.places import at_stations, placed_table
from glst.sources.tables.spreadsheet import is_spreadsheet, read_sheet
from glst.sources.tables.text import read_text

__all__ = ["is_table", "join_columns", "read_table"]


def is_table(path: Path) -> bool:
    name = path.name.lower().removesuffix(".gz")
    return is_spreadsheet(path) or name.endswith((".csv", ".tsv", ".txt", ".dat"))


def read_table(path: Path, hints: Hints, role: Role = "any") -> xr.Dataset:
    """The table's columns along `line`, with `time`, `lake` or `station` as coordinates where it has them."""
    if is_spreadsheet(path):
        cells = read_sheet(path, hints)
    else:
        text = read_text(path)
        if is_buoy(text):
            return at_stations(*read_buoy(text, path), hints)
        if (table := read_glerl(text, path)) is not None:
            return table
        cells = gather_cells(text_rows(text, path, hints), path, hints)
    return placed_table(name_columns(cells, path, hints), cells.title, role, hints)
