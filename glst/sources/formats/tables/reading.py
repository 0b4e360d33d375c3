"""The one table reader: text becomes rows, then cells under headings, then dated and placed columns."""

import logging
from pathlib import Path

import pandas as pd
import xarray as xr

from glst.errors import GlstError
from glst.sources.cf.quality import quality_levels
from glst.sources.cf.quantities import Role
from glst.sources.formats.tables.cells import Cells, gather_cells, text_rows
from glst.sources.formats.tables.columns import name_columns
from glst.sources.formats.tables.frames import frame_rows
from glst.sources.formats.tables.places import at_stations, placed_table
from glst.sources.formats.tables.spreadsheet import is_spreadsheet, read_sheet
from glst.sources.formats.tables.text import read_text
from glst.sources.hints import Hints
from glst.sources.products.product import ProductTable
from glst.sources.products.registry import split_product_text

log = logging.getLogger(__name__)
_KEYS = "keys"  # an attribute of a table: the keys of a source that apply to it


def is_table(path: Path) -> bool:
    name = path.name.lower().removesuffix(".gz")
    return is_spreadsheet(path) or name.endswith((".csv", ".tsv", ".txt", ".dat"))


def read_table(path: Path, hints: Hints, role: Role = "any") -> xr.Dataset:
    """The table's columns along `line`, with `time`, `lake` or `station` as coordinates where it has them."""
    if is_spreadsheet(path):
        return _from_cells(read_sheet(path, hints), path, hints, role, {"sheet"})
    text = read_text(path)
    if product := split_product_text(text, path):
        return _from_product(product, path, hints, role)
    return _from_cells(gather_cells(text_rows(text, path, hints), path, hints), path, hints, role, set())


def read_frame(data: pd.DataFrame | pd.Series, hints: Hints, role: Role) -> xr.Dataset:
    """As `read_table`, for a pandas object."""
    name = Path(type(data).__name__)
    return _from_cells(gather_cells(frame_rows(data, hints), name, hints), name, hints, role, set())


def refuse_unused_keys(tables: dict[str, xr.Dataset], hints: Hints) -> None:
    """Refuse a key that applies to none of a source's tables, and positions of none of its stations."""
    keys = {key for table in tables.values() for key in table.attrs.get(_KEYS, ())}
    stations = {
        name for table in tables.values() if "station" in table.coords for name in table.station.values
    }
    if stations:
        keys.add("positions")
    origin = next(iter(tables))
    hints.refuse_unused(keys, origin)
    known = {name.lower() for name in stations}
    if absent := [name for name in hints.positions if name.lower() not in known]:
        complaint = f"{origin} has no station {absent[0]!r}, of which `positions` gives the position."
        if len(absent) == len(hints.positions):
            raise GlstError(f"{complaint} Choose from: {', '.join(sorted(stations)[:20])}.")
        log.warning(complaint)  # one list of positions may serve several sources


def _from_product(product: ProductTable, path: Path, hints: Hints, role: Role) -> xr.Dataset:
    """The product fixes its own layout, so of the user's keys for tables only `positions` applies."""
    layout = Hints(decimal=".", wide=product.wide)
    table = placed_table(name_columns(product.cells, path, layout), [], role, layout)
    if product.finish:
        table = product.finish(table)
    return at_stations(table, *product.station, hints) if product.station else table


def _from_cells(cells: Cells, path: Path, hints: Hints, role: Role, keys: set[str]) -> xr.Dataset:
    columns = name_columns(cells, path, hints)
    table = placed_table(columns, cells.title, role, hints)
    applies = {
        "dates": columns.date_column is not None,
        "quality": quality_levels(table) is not None,
        "wide": "lake" in table.coords and "lake" not in columns.keys,
    }
    keys = keys | {"columns", "decimal", "where"} | {key for key in applies if applies[key]}
    return table.assign_attrs({_KEYS: keys})
