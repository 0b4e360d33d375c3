"""The rows of an .xlsx workbook, as the text that a CSV file would hold."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import compress, islice
from pathlib import Path
from typing import Any

from glst.errors import GlstError, SourceKeyError
from glst.sources.formats.tables.cells import TITLE_ROWS, Row, find_header
from glst.sources.formats.tables.headings import read_heading
from glst.sources.formats.tables.text import refuse_size
from glst.sources.hints import Hints

MOST_CELLS = 30_000_000
_NEVER_CALCULATED = re.compile(rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_DAMAGE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, TypeError, ValueError)


def is_spreadsheet(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read_sheet[T](path: Path, hints: Hints, gather: Callable[[Iterator[Row]], T]) -> T:
    """Return what `gather` makes of the rows of the sheet that holds the table."""
    import openpyxl  # slow to import, and seldom needed

    try:
        _check_archive(path)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of styles that it drops
            book = openpyxl.load_workbook(path, read_only=True, data_only=True)
            with closing(book):
                return gather(_rows(_sheet(book.worksheets, path, hints), path, hints))
    except GlstError:
        raise
    except _DAMAGE as error:
        raise GlstError(f"{path} cannot be read ({error}). Save it again as .xlsx or as CSV.") from None


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        refuse_size(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if "worksheets/" in name and (found := _NEVER_CALCULATED.search(archive.read(name))):
                raise GlstError(
                    f"{path}: the formula in cell {found[1].decode()} has no stored result. "
                    "Open the file in a spreadsheet program and save it."
                )


def _sheet(sheets: list[Any], path: Path, hints: Hints) -> Any:
    if hints.sheet:
        chosen = [sheet for sheet in sheets if sheet.title.strip().lower() == hints.sheet.strip().lower()]
    else:
        tops = [list(islice(_rows(sheet, path, hints), TITLE_ROWS)) for sheet in sheets]
        headed = [find_header(top, hints) is not None for top in tops]
        measured = [is_table and _has_values(top, hints) for top, is_table in zip(tops, headed, strict=True)]
        chosen = list(compress(sheets, measured)) or list(compress(sheets, headed)) or sheets
    if len(chosen) != 1:
        titles = ", ".join(sheet.title for sheet in sheets)
        raise SourceKeyError(
            f"{path} has the sheets {titles}. Choose one with `sheet: NAME`.",
            "sheet",
            (chosen or sheets)[0].title,
        )
    return chosen[0]


def _has_values(rows: list[Row], hints: Hints) -> bool:
    """Whether a column holds numbers that neither date nor count the rows. A logger's events have none."""
    start = find_header(rows, hints) or 0
    columns = [
        at for at, text in enumerate(rows[start][1]) if text != "#" and not read_heading(text, hints).key
    ]
    return any(re.match(r"\W?\d", cells[at]) for _, cells in rows[start + 1 :] for at in columns)


def _rows(sheet: Any, path: Path, hints: Hints) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state too few rows
    count = width = 0
    for line, cells in enumerate(sheet.iter_rows(), 1):
        width = max(width, len(cells))
        if (count := count + (width if cells else 1)) > MOST_CELLS:
            raise GlstError(f"{path} has over {MOST_CELLS:,} cells, the limit. Save it as CSV.")
        if cells:
            yield line, [*(_text(cell, hints) for cell in cells), *[""] * (width - len(cells))]


def _text(cell: Any, hints: Hints) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ")
    if type(value) not in (int, float):
        return "" if value is None else str(value)
    percent = "%" if re.fullmatch(r"[0#.]+ ?%", cell.number_format) else ""
    text = f"{value * (100 if percent else 1):.15g}"
    # A fourth decimal keeps 1.234 from looking like a thousand.
    return re.sub(r"(\.\d{3})$", r"\g<1>0", text).replace(".", hints.decimal or ".") + percent
