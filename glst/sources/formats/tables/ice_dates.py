"""A table of the dates of ice-on and ice-off, turned into daily cover: 100% from the one until the other."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from glst.errors import GlstError, RowError
from glst.sources.cf.quantities import Role
from glst.sources.formats.tables.cells import Cells, refuse_cells
from glst.sources.formats.tables.columns import Columns
from glst.sources.formats.tables.dates import read_stamps
from glst.sources.formats.tables.headings import compact
from glst.sources.formats.tables.numbers import NO_VALUE
from glst.sources.hints import Hints

_ON = "(date)?(iceon|icein|freezeup|freeze|firstice)(date)?"
_OFF = "(date)?(iceoff|iceout|breakup|thaw|lastice)(date)?"
_WINTER = "winter|season|winteryear|year|year4"
_NEVER = ("noice", "didnotfreeze", "notfrozen", "nofreeze", "icefree", "never")
_UNKNOWN = (*NO_VALUE, "-999", "-9999", "?", "unknown")
_OPEN_DAYS = 75  # before ice-on and after ice-off, the lake is known to be open
_FROZEN_DAYS = 10  # beside a date whose partner is unknown, it is taken to be frozen
_OPEN_WINTER_DAYS = 150  # on each side of the middle of a winter with no ice
_MOST_DAYS = 20_000_000  # of all lakes together


def holds_ice_dates(cells: Cells, columns: Columns, role: Role) -> bool:
    """Whether the rows are winters. A daily table may have a column that is headed `ice on`, too."""
    has_dates = any(_date_cells(cells, words) is not None for words in (_ON, _OFF))
    return has_dates and (role == "ice" or not (columns.date_column or columns.has_date_parts))


def as_daily_cover(cells: Cells, columns: Columns, hints: Hints) -> Cells:
    """The table with a row for each lake and day whose ice is known."""
    cells = cells._replace(lines=columns.lines, body=cells.body[np.isin(cells.lines, columns.lines)])
    winters = _winters(cells, columns.path, hints)
    winters["lake"] = columns.keys["lake"][1] if "lake" in columns.keys else ""
    on, off = winters.on, winters.off
    first, stop = on.fillna(off - _FROZEN_DAYS), off.fillna(on + _FROZEN_DAYS)
    known = [
        _days(winters, on - _OPEN_DAYS, on, "0"),
        _days(winters, off, off + _OPEN_DAYS, "0"),
        _days(winters, winters.open - _OPEN_WINTER_DAYS, winters.open + _OPEN_WINTER_DAYS, "0"),
        _days(winters, first, stop, "100"),
    ]
    daily = pd.concat(known).drop_duplicates(["lake", "day"], keep="last").sort_values(["lake", "day"])
    if daily.empty:
        raise GlstError(f"{columns.path} has no date of ice-on or ice-off. Write them as 1998-12-05.")
    table = {"date": daily.day.to_numpy("datetime64[D]").astype(str), "ice_concentration (%)": daily.cover}
    table |= {"lake": daily.lake} if "lake" in columns.keys else {}
    body = np.column_stack([np.asarray(each, object) for each in table.values()])
    return Cells(cells.title, (cells.header[0], list(table)), daily.line.to_numpy(), body)


def _winters(cells: Cells, path: Path, hints: Hints) -> pd.DataFrame:
    """By line, as days since 1970: ice-`on`, ice-`off`, and the middle of an `open` winter."""
    blank = np.full(len(cells.lines), "", object)
    texts = [_date_cells(cells, words) for words in (_ON, _OFF)]
    text = pd.Series(
        np.concatenate([blank if each is None else each for each in texts]), np.tile(cells.lines, 2)
    )
    never = text.map(compact).isin(_NEVER).to_numpy()
    given = (
        ~never
        & ~text.str.lower().isin([*_UNKNOWN, *(str(each).lower() for each in hints.missing)]).to_numpy()
    )
    refuse_cells(
        text, given & text.str.fullmatch(r"-?\d{1,3}(\.0)?"), path, "is no date. Write it as 1998-12-05"
    )
    days = np.full(len(text), np.nan)
    if given.any():  # both columns are read together, since they share their order of day and month
        stamps = read_stamps(text[given].to_numpy(object), text.index[given].to_numpy(), hints.dates, path)
        days[given] = stamps.times.astype("datetime64[D]").astype(int)
    winters = pd.DataFrame(days.reshape(2, -1).T, cells.lines, ["on", "off"])
    length = winters.off - winters.on
    if len(wrong := length[(length < 0) | (length > 366)]):
        problem = "comes before its ice-on" if wrong.iloc[0] < 0 else "is over a year after its ice-on"
        raise RowError(
            f"{path}, line {wrong.index[0]}: the ice-off {problem}. Give each row one winter: the day "
            "that the lake froze, and the next day that it opened.",
            (str(path), int(wrong.index[0])),
        )
    is_open = never.reshape(2, -1).any(axis=0)
    for heading, values in {
        "froze|frozen": ("n", "no", "false", "0"),
        "(ice)?duration(days)?": ("0", "00"),
    }.items():
        if (column := _cells_under(cells, heading)) is not None:
            is_open |= pd.Series(column).map(compact).isin(values).to_numpy()
    return winters.assign(
        open=_middles(cells, winters, is_open & winters.isna().all(axis=1).to_numpy(), path)
    )


def _middles(cells: Cells, winters: pd.DataFrame, is_open: np.ndarray, path: Path) -> np.ndarray:
    """The middle of each winter that had no ice. The other rows show when in its named year that is."""
    if not is_open.any():
        return np.full(len(winters), np.nan)
    named = _cells_under(cells, _WINTER)
    years = (
        pd.Series("" if named is None else named, winters.index).str.extract(r"^(\d{4})\b")[0].astype(float)
    )
    new_year = (years - 1970) * 365.2425
    middle = ((winters.on + winters.off) / 2).fillna(winters.on + 45).fillna(winters.off - 45)
    middles = (new_year + (middle - new_year).dropna().median()).round().where(is_open)
    if len(unknown := middles.index[is_open & middles.isna()]):
        raise GlstError(
            f"{path}, line {unknown[0]}: the lake did not freeze, but in which winter is not said. "
            "Add a column `winter` with each row's year, and a winter that has dates."
        )
    return middles.to_numpy()


def _cells_under(cells: Cells, words: str) -> np.ndarray | None:
    names = [compact(re.sub(r"[(\[].*", "", heading)) for heading in cells.header[1]]
    return cells._replace(header=(0, names)).column(words)


def _date_cells(cells: Cells, words: str) -> np.ndarray | None:
    """A column of dates; or its year, month and day joined, as NSIDC's database has them apart."""
    parts = [_cells_under(cells, words + part) for part in ("year", "month", "day")]
    if any(each is None for each in parts):
        return _cells_under(cells, words)
    is_known = ~pd.DataFrame(parts).isin(_UNKNOWN).any().to_numpy()
    return np.where(is_known, ["-".join(each) for each in zip(*parts, strict=True)], "").astype(object)


def _days(winters: pd.DataFrame, first: pd.Series, stop: pd.Series, cover: str) -> pd.DataFrame:
    """A row for each day from `first` until `stop`, of each winter that has both."""
    counts = (stop - first).fillna(0).astype(int)
    if counts.sum() > _MOST_DAYS:
        raise GlstError(
            f"The table of ice dates stands for over {_MOST_DAYS:,} days. Give fewer lakes at once."
        )
    rows = pd.DataFrame({"line": winters.index, "lake": winters.lake, "day": first}).loc[
        counts.index.repeat(counts)
    ]
    return rows.assign(day=(rows.day + rows.groupby(level=0).cumcount().to_numpy()).astype(int), cover=cover)
