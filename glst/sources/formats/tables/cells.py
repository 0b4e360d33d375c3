"""Rows of text, from a file or a sheet, as a title, headings and a block of cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glst.errors import GlstError, RowError, SourceKeyError
from glst.sources.formats.tables.headings import read_heading
from glst.sources.hints import Hints

type Row = tuple[int, list[str]]  # the number of its line, and its cells

TITLE_ROWS = 200
_TITLE_CHARACTERS = 100_000
_BATCH = 200_000
_DATE_KEYS = {"datetime", "date", "time", "year"}
_WORD_WITH_UNITS = re.compile(r"[^\s(\[]+(?: ?[(\[][^()\[\]]*[)\]])?|\S+")
_BLANK_SEPARATED = re.compile(r"^ *\d+(?: +\d+[ \t]+|\t\d+ +)\d", re.M)
_FIGURES = re.compile(r"[-+]?\d[-+\d\s:.,/TZ]*")


class Cells(NamedTuple):
    title: list[list[str]]
    header: Row
    lines: np.ndarray
    body: np.ndarray  # (line, column) of stripped text

    @property
    def title_text(self) -> str:
        return _as_text(self.title)

    def column(self, heading: str) -> np.ndarray | None:
        """The cells under the first heading that this pattern matches, in any letter case."""
        at = [at for at, text in enumerate(self.header[1]) if re.fullmatch(heading, text, re.I)]
        return self.body[:, at[0]] if at else None

    def with_columns(self, columns: dict[str, np.ndarray | str]) -> "Cells":
        added = [np.full(len(self.lines), cells, object) for cells in columns.values()]
        header = self.header[0], [*self.header[1], *columns]
        return self._replace(header=header, body=np.column_stack([self.body, *added]))


class Top(NamedTuple):
    """The start of a table, which says what kind of table it is; and the rows that are still to be read."""

    title: list[list[str]]
    header: Row
    rest: Iterator[Row]

    @property
    def text(self) -> str:
        """The title, and then each heading on a line of its own."""
        return "\n".join([_as_text(self.title), *self.header[1]])


def _as_text(rows: list[list[str]]) -> str:
    return "\n".join(", ".join(filter(None, map(str.strip, cells))) for cells in rows)


def text_rows(text: str, path: Path, hints: Hints) -> Iterator[Row]:
    """Split by the delimiter under which the first lines hold headings."""
    top = text[:_TITLE_CHARACTERS]

    def fitness(delimiter: str) -> tuple[bool, int]:
        lines = islice(io.StringIO(top, newline=None), TITLE_ROWS)
        rows = [(0, line.replace('"', "").split(delimiter)) for line in lines if line.strip()]
        header = find_header(rows, hints)
        return header is not None, _usual_width(rows) if header is None else len(rows[header][1])

    delimiter = max(";\t,|", key=fitness)
    headed, width = fitness(delimiter)
    if not headed and (width <= 1 or _BLANK_SEPARATED.search(top)):
        return enumerate(map(_WORD_WITH_UNITS.findall, io.StringIO(text, newline=None)), 1)
    return _delimited_rows(text, delimiter, path)


def _delimited_rows(text: str, delimiter: str, path: Path) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if reader.line_num > line and any(_holds_rows(cell, delimiter, len(cells)) for cell in cells):
                raise csv.Error("one cell takes in the rows below it")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise GlstError(f"{path}, line {line}: {error}. Look for an unclosed quote.") from None


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    return cell.partition("\n")[2].count(delimiter) >= max(width - 1, 1)


def find_header(rows: list[Row], hints: Hints) -> int | None:
    """The first row that heads a column of dates or, failing that, of lakes or latitudes."""
    for keys in (_DATE_KEYS, {"lake", "lat"}, {"day"}):
        for index, (_, cells) in enumerate(rows):
            filled = [cell.strip() for cell in cells if cell.strip()]
            # A title may hold pairs such as `Date,2024-05-01` and `Time:,UTC`.
            if len(filled) < 2 or filled[0].endswith(":") or _FIGURES.fullmatch(filled[0]):
                continue
            if len(filled) == 2 and _FIGURES.fullmatch(filled[1]):
                continue
            if any(read_heading(cell, hints).key in keys for cell in filled):
                return index
    return None


def _usual_width(rows: list[Row]) -> int:
    return int(np.bincount([0, *(len(cells) for _, cells in rows * 2)]).argmax())


def read_top(rows: Iterator[Row], path: Path, hints: Hints) -> Top:
    """Find the headings among the first rows. The rows above them are the title."""
    if skipped := hints.skipped_lines(str(path)):
        rows = (row for row in rows if row[0] not in skipped)
    top = list(islice((row for row in rows if "".join(row[1]).strip()), TITLE_ROWS))
    if not top:
        raise _no_data(path)
    if (index := find_header(top, hints)) is None:
        width = _usual_width(top)
        index = int(np.argmax([len(cells) == width and any(cells[1:]) for _, cells in top]))
    return Top([cells for _, cells in top[:index]], _header(top[index]), chain(top[index + 1 :], rows))


def _header(row: Row) -> Row:
    headings = [cell.strip() for cell in row[1]]
    while not headings[-1]:
        headings.pop()
    return row[0], headings


def gather_cells(top: Top, path: Path, has_short_rows: bool = False) -> Cells:
    """Read the rest of a table. With `has_short_rows`, a row may leave out its last cells."""
    rows, width = top.rest, len(top.header[1])
    if has_short_rows:
        rows = ((line, cells + [""] * (width - len(cells))) for line, cells in rows if _is_data(cells))
    return cells_under(top.header, _evened(rows, top.header, path), path)._replace(title=top.title)


def split_sections(top: Top) -> Iterator[Top]:
    """Split a file of several tables. Each begins with headings like the first's, after any comments."""
    title, header, rows, comments = top.title, top.header, list[Row](), list[list[str]]()
    for line, cells in top.rest:
        first = cells[0].strip() if cells else ""
        if first.startswith("#"):
            comments.append(cells)
        elif first and top.header[1][0].endswith(first) and len(first) > 3:
            yield Top(title, header, iter(rows))
            title, header, rows, comments = comments or top.title, _header((line, cells)), [], []
        else:
            rows.append((line, cells))
    yield Top(title, header, iter(rows))


def _is_data(cells: list[str]) -> bool:
    """Whether a row is neither blank nor a comment. A spreadsheet's error, such as #REF!, is data."""
    text = "".join(cells).strip()
    return bool(text) and not re.match(r"```|#(?!N/A|[A-Z/0]+[!?])", text)


def cells_under(header: Row, rows: Iterable[Row], path: Path) -> Cells:
    """Put rows under headings. Each row must have one cell for each heading."""
    blocks = list(_blocks(iter(rows), header[1]))
    if not any(len(lines) for lines, _ in blocks):
        raise _no_data(path)
    lines, body = map(np.concatenate, zip(*blocks, strict=True))
    return Cells([], header, lines, body)


def require_width(row: Row, width: int, path: Path) -> Row:
    """Refuse a row of an agency's file that does not have `width` cells."""
    if len(row[1]) != width:
        raise GlstError(
            f"{path}, line {row[0]}: {len(row[1])} values where {width} are expected. "
            "If the file is cut off or was edited, download it again."
        )
    return row


class NoDataError(GlstError):
    """A table has no rows."""


def _no_data(path: Path) -> GlstError:
    return NoDataError(f"{path} has no data. A table needs a line of headings, then rows.")


def _blocks(rows: Iterator[Row], headings: list[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Equal texts share one string, which keeps a long table small."""
    while True:
        # One flat list: keeping a list for each row sets the garbage collector running, at twice the cost.
        lines, flat = [], []
        for line, cells in islice(rows, _BATCH):
            lines.append(line)
            flat += cells
        if not lines:
            return
        codes, texts = pd.factorize(np.array(flat, object))
        body = np.array([text.strip() for text in texts], object)[codes].reshape(len(lines), -1)
        # Files joined end to end repeat their headings.
        kept = (body != "").any(axis=1) & (body != np.array(headings, object)).any(axis=1)
        yield np.array(lines)[kept], body[kept]


def _evened(rows: Iterable[Row], header: Row, path: Path) -> Iterator[Row]:
    width, even = len(header[1]), header[1]
    for line, cells in rows:
        if len(cells) == width:
            yield line, (even := cells)
        elif len(cells) > width and not "".join(cells[width:]).strip() and not _splits_a_number(cells, even):
            yield line, cells[:width]
        elif _is_data(cells):
            raise RowError(
                f"{path}, line {line}: {len(cells)} cells, but the headings on line {header[0]} are {width}. "
                "Keep rows as long as the headings, and notes above them. "
                "If commas part the cells, use decimal points.",
                (str(path), line),
            )


def _splits_a_number(cells: list[str], even_row: list[str]) -> bool:
    """`1,5` where another row has `2.5`: the spare cell at the end is then no trailing comma."""
    return any(
        "." in usual and whole.strip().lstrip("-").isdigit() and fraction.isdigit()
        for usual, whole, fraction in zip(even_row, cells, cells[1:], strict=False)
    )


def refuse_cells(
    text: pd.Series,
    bad: pd.Series | np.ndarray,
    origin: Path | str,
    complaint: str,
    key: str = "",
    value: Any = None,
) -> None:
    """Refuse the first bad cell of `text`, which is indexed by line. `key: value` would cure it."""
    if bad.any():
        first = int(np.argmax(bad))
        message = f"{origin}, line {text.index[first]}: {text.iloc[first][:60]!r} {complaint}."
        raise (
            SourceKeyError(message, key, value)
            if key
            else RowError(message, (str(origin), text.index[first]))
        )


def distinct(cells: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, pd.Series]:
    """Each cell's place among the different texts; and those, by the line where each first comes."""
    codes, texts = pd.factorize(cells)
    first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    return codes, pd.Series(texts, lines[first], dtype=object)
