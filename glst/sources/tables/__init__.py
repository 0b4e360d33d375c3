"""The one table reader: CSV and its kin, spreadsheets, NDBC's buoy files and GLERL's lake means."""

from pathlib import Path

import xarray as xr

from glst.sources.buoys import is_buoy, read_buoy
from glst.sources.hints import Hints
from glst.sources.tables.delimited import read_delimited
from glst.sources.tables.glerl import read_glerl
from glst.sources.tables.joining import join_columns
from glst.sources.tables.places import with_positions
from glst.sources.tables.text import read_text

__all__ = ["is_table", "join_columns", "read_table"]


def is_table(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt", ".dat"))


def read_table(path: Path, hints: Hints) -> xr.Dataset:
    """The table's columns along `line`, with `time`, `lake` or `station` as coordinates where it has them."""
    text = read_text(path)
    if is_buoy(text):
        return with_positions(read_buoy(text, path), hints)
    return read_glerl(text, path) or read_delimited(path)
