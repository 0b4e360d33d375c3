"""Cells as numbers, with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from glst.sources.formats.tables.cells import distinct, refuse_cells

NO_VALUE = ("", "na", "nan", "n/a", "#n/a", "null", "none", "-", "--")
_MOST_CODES = 10  # a column with more kinds of text is no column of numbers
_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?")
    for mark, other in _OTHER.items()
}
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_MINUS = str.maketrans(dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-"))


class Decimals(NamedTuple):
    """The decimal mark that the user states, and those that some cell of the table can only have."""

    stated: str | None
    seen: frozenset[str]


def find_decimals(columns: Iterable[np.ndarray], stated: str | None) -> Decimals:
    cells = list(columns)
    if stated or not any("," in "".join(column) for column in cells):
        return Decimals(stated, frozenset())
    texts = {_tidy(text) for column in cells for text in pd.unique(column)}
    return Decimals(None, frozenset(marks[0] for marks in map(_marks, texts) if len(marks) == 1))


def read_numbers(
    cells: np.ndarray,
    lines: np.ndarray,
    decimals: Decimals,
    origin: Path | str,
    name: str,
    percent: bool,
    missing: Collection[float | str] = (),
) -> np.ndarray:
    """NaN where there is no value, or a code of `missing`. With `percent`, a number may end in %."""
    codes, text = distinct(cells, lines)
    if "," in (decimals.stated, *decimals.seen):
        values = np.full(len(text), np.nan)
    else:
        values = pd.to_numeric(text, errors="coerce").to_numpy(float, copy=True)
    unread = np.isnan(values)
    text = text[unread]
    tidy = [_tidy(each).removesuffix("%" if percent else "").strip() for each in text]
    if len(decimals.seen) == 1 and any("." in each and "," in each for each in tidy):
        decimals = decimals._replace(stated=min(decimals.seen))  # 1,234.5 shows what its column's 1,234 is
    refuse_cells(
        text,
        np.array([_is_ambiguous(each, decimals) for each in tidy]),
        origin,
        f"in column {name} may have a decimal mark or a thousands mark. "
        'Say which is the decimal one: `decimal: "."` or `decimal: ","`',
        "decimal",
        min(decimals.seen, default=","),
    )
    values[unread] = [_number(each, decimals) for each in tidy]
    no_value = {*NO_VALUE, *(_tidy(code).strip().lower() for code in missing if isinstance(code, str))}
    bad = np.isnan(values[unread]) & np.array([each.lower() not in no_value for each in tidy], bool)
    complaint = "is not a number. Correct it or, if it stands for no value, list it under `missing`"
    # A cell such as `3.5-` is a value that must be corrected, so it is not offered as a code.
    is_code = bad & ~text.str.match(r"(?!#).*\d").to_numpy(bool)
    codes_seen = text[is_code].tolist() if is_code.sum() <= _MOST_CODES else None
    refuse_cells(text, is_code, origin, f"in column {name} {complaint}", "missing", codes_seen)
    refuse_cells(text, bad, origin, f"in column {name} {complaint}")
    values[np.isin(values, [code for code in missing if not isinstance(code, str)])] = np.nan
    return values[codes]


def read_small_numbers(cells: np.ndarray, lines: np.ndarray, origin: Path, name: str) -> np.ndarray:
    """Read numbers that have no thousands mark, such as years and degrees. Any mark is a decimal one."""
    decimals = Decimals("," if "," in "".join(cells) else ".", frozenset())
    return read_numbers(cells, lines, decimals, origin, name, percent=False)


def _tidy(text: str) -> str:
    if text.isascii():
        return text
    # Not NFKC as a whole, which would make a footnote's raised 2 a digit.
    text = "".join(each if each.isdigit() else unicodedata.normalize("NFKC", each) for each in text)
    return text.translate(_MINUS)


def _marks(text: str) -> list[str]:
    """The decimal marks under which the text is a number."""
    return [mark for mark, form in _NUMBER.items() if form.fullmatch(text)]


def _is_ambiguous(text: str, decimals: Decimals) -> bool:
    either = _EITHER.fullmatch(text)
    return bool(either and not decimals.stated and (decimals.seen or {"."}) != {either[1]})


def _number(text: str, decimals: Decimals) -> float:
    marks = [mark for mark in _marks(text) if decimals.stated in (None, mark)]
    if not marks:
        return np.nan
    mark = next((each for each in marks if each in text), marks[0])
    try:
        return float(re.sub(f"[{_OTHER[mark]} ']", "", text).replace(",", "."))
    except ValueError:  # a sign or a mark with no digit
        return np.nan
