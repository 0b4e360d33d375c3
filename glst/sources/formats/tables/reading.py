"""The one table reader: text becomes rows, then cells under headings, then dated and placed columns."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import GlstError, SourceKeyError
from glst.sources.cf.quality import quality_levels
from glst.sources.cf.quantities import DESCRIBES_OTHERS, Role
from glst.sources.cf.variables import leave_out
from glst.sources.cf.zones import stated_zone
from glst.sources.formats.kinds import is_other_text, refuse_other_formats
from glst.sources.formats.tables.cells import (
    Cells,
    NoDataError,
    Row,
    Top,
    gather_cells,
    read_top,
    split_sections,
    text_rows,
)
from glst.sources.formats.tables.clocks import are_dates
from glst.sources.formats.tables.columns import is_empty, name_columns
from glst.sources.formats.tables.flags import FLAGGED_BY, warn_of_unknown_flags, with_flags
from glst.sources.formats.tables.forms import OF_PAST_STEP, ORDINARY, STEP_SECONDS, TableForm, matches
from glst.sources.formats.tables.frames import frame_rows
from glst.sources.formats.tables.ice_dates import as_daily_cover, holds_ice_dates
from glst.sources.formats.tables.places import at_stations, placed_table
from glst.sources.formats.tables.spreadsheet import is_spreadsheet, read_sheet
from glst.sources.formats.tables.stamps import stamps_of
from glst.sources.formats.tables.text import read_text
from glst.sources.hints import Hints
from glst.sources.products.product import ProductTable
from glst.sources.products.registry import form_of, split_product_text

log = logging.getLogger(__name__)
PRODUCT = "product"  # an attribute of a table: the name of its product, if it is known
_KEYS = "keys"  # another: the keys of a source that apply to it
_IN_UTC = TableForm("", zone=lambda *_: stated_zone("UTC"))
_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".tab", ".rdb", ".wtr", ".dly")


def is_table(path: Path) -> bool:
    """Whether a file is a table, by its suffix or else by holding plain text."""
    name = path.name.lower().removesuffix(".gz")
    return is_spreadsheet(path) or name.endswith(_SUFFIXES) or is_other_text(path)


def read_tables(path: Path, hints: Hints, role: Role = "any") -> dict[str, xr.Dataset]:
    """Read a file's tables. Most files hold one.

    Returns
    -------
    dict
        By the name that messages give it, each table's columns along `line`. `time`, and `lake` or `station`,
        are coordinates where the table has them.
    """
    gather = partial(_sections, path=path, hints=hints)
    if is_spreadsheet(path):
        return _tables(*read_sheet(path, hints, gather), path, hints, role, {"sheet"})
    refuse_other_formats(path, str(path))
    text = read_text(path)
    if (split := split_product_text(text, path)) is None:
        return _tables(*gather(text_rows(text, path, hints)), path, hints, role, set())
    product, layout = split
    if isinstance(layout, ProductTable):
        return {str(path): _from_product(layout, path, hints, role).assign_attrs({PRODUCT: product})}
    return _tables(*gather(layout), path, hints, role, set())


def read_table(path: Path, hints: Hints, role: Role = "any") -> xr.Dataset:
    """Read a file's longest table."""
    return next(iter(read_tables(path, hints, role).values()))


def read_frame(data: pd.DataFrame | pd.Series, hints: Hints, role: Role) -> xr.Dataset:
    """Read a pandas object as its CSV file would be read."""
    name = Path(type(data).__name__)
    return _tables(*_sections(frame_rows(data, hints), name, hints), name, hints, role, set())[str(name)]


def refuse_unused_keys(tables: dict[str, xr.Dataset], hints: Hints) -> None:
    """Refuse a key that applies to none of a source's tables, and positions of none of its stations."""
    keys = {key for table in tables.values() for key in table.attrs.get(_KEYS, ())}
    stations = {
        name
        for table in tables.values()
        if "station" in table.coords
        for name in pd.unique(table.station.values)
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


def _sections(rows: Iterator[Row], path: Path, hints: Hints) -> tuple[list[Cells], str, TableForm]:
    """Return the cells of each table, longest first, with the name and the form of their product."""
    top = read_top(rows, path, hints)
    product, form = form_of(f"{path.name}\n{top.text}")

    def cells_of(table: Top) -> Cells:
        if form.data_rows:
            table = table._replace(rest=form.data_rows(table, path))
        cells = gather_cells(table, path, form.has_short_rows)
        return form.prepare(cells, path) if form.prepare else cells

    if not form.has_sections:
        return [cells_of(top)], product, form
    sections = []
    for section in split_sections(top):
        with suppress(NoDataError):  # as for a station that has no record in the period
            sections.append(cells_of(section))
    if not sections:
        raise NoDataError(f"{path} has headings but no data. Check the period that was asked for.")
    return sorted(sections, key=lambda cells: -len(cells.lines)), product, form


def _tables(
    sections: list[Cells], product: str, form: TableForm, path: Path, hints: Hints, role: Role, keys: set[str]
) -> dict[str, xr.Dataset]:
    tables: dict[str, xr.Dataset] = {}
    for cells in sections:
        try:
            table = _from_cells(cells, form, path, hints, role)
        except SourceKeyError as error:
            if error.key != "where" or (cells is sections[-1] and not tables):
                raise
            continue  # `where` chooses the rows of another of the file's tables
        table.attrs |= {PRODUCT: product, _KEYS: keys | table.attrs[_KEYS]}
        for earlier in tables.values():
            _leave_out_repeats(table, earlier)
        tables[f"{path} (from line {cells.header[0]})" if tables else str(path)] = table
    return tables


def _leave_out_repeats(table: xr.Dataset, earlier: xr.Dataset) -> None:
    """A file may give one place's variable both by the hour and by the day. The longer table is used."""
    if "station" in table.coords and table["station"].values[0] not in earlier["station"].values:
        return
    known = {column.attrs.get("standard_name") for column in earlier.values()} - {None}
    for name, column in list(table.items()):
        if column.attrs.get("standard_name") in known and name not in earlier:
            leave_out(column, "a longer table of the file has this variable")
        elif name in earlier and not column.attrs.get(DESCRIBES_OTHERS):
            del table[name]


def _from_product(product: ProductTable, path: Path, hints: Hints, role: Role) -> xr.Dataset:
    """The product fixes its own layout, so of the user's keys for tables only `positions` applies."""
    layout = Hints(decimal=".", wide=product.wide, missing=hints.missing)
    columns = name_columns(product.cells, path, layout)
    stamps, _ = stamps_of(columns, product.cells, _IN_UTC, layout)
    table = columns.dataset().assign_coords(time=("line", stamps))
    table = placed_table(table, columns, product.cells, ORDINARY, role, layout)
    if product.finish:
        table = product.finish(table)
    return at_stations(table, *product.station, hints) if product.station else table


def _from_cells(cells: Cells, form: TableForm, path: Path, hints: Hints, role: Role) -> xr.Dataset:
    columns = name_columns(cells, path, hints, form)
    if holds_ice_dates(cells, columns, role):
        cells = as_daily_cover(cells, columns, hints)
        hints = Hints(variables=hints.variables)
        columns = name_columns(cells, path, hints)
    table = columns.dataset()
    stamps, is_local = stamps_of(columns, cells, form, hints)
    if stamps is not None:
        table = _with_steps(table.assign_coords(time=("line", stamps)), form)
    if form.flags:
        table = with_flags(table, form.flags)
    else:
        warn_of_unknown_flags(table, path, hints)
    table = placed_table(table, columns, cells, form, role, hints)
    if form is not ORDINARY:
        table = _without_empty_columns(table, hints)
    if form.finish and stamps is not None:
        table = form.finish(table, cells, path)
    applies = {
        "dates": columns.date_column is not None,
        "quality": quality_levels(table) is not None or any(FLAGGED_BY in c.attrs for c in table.values()),
        "time_zone": is_local,
        "wide": "lake" in table.coords and "lake" not in columns.keys,
    }
    return table.assign_attrs({_KEYS: {"columns", "decimal", "where"} | {k for k in applies if applies[k]}})


def _with_steps(table: xr.Dataset, form: TableForm) -> xr.Dataset:
    """Mark the columns that hold the amount of a time step, and those of the step before the row's time."""
    if not (form.amounts or form.of_past_step):
        return table
    stamps = np.unique(table["time"].values)
    gaps = np.diff(stamps) / np.timedelta64(1, "s")
    seconds = 86_400.0 if are_dates(stamps) else float(np.median(gaps)) if len(gaps) else np.nan
    for name, column in table.items():
        if matches(form.amounts, name) and seconds <= 86_400:
            column.attrs[STEP_SECONDS] = seconds
        if matches(form.of_past_step, name) and seconds < 86_400:
            column.attrs[OF_PAST_STEP] = seconds
    return table


def _without_empty_columns(table: xr.Dataset, hints: Hints) -> xr.Dataset:
    """A product has the same columns for all of its stations, whatever each one measures."""
    named = {name.lower() for name in hints.variables.values()}
    for name, column in table.items():
        if "standard_name" in column.attrs and str(name).lower() not in named and is_empty(column):
            leave_out(column, "it has no values")
    return table
