"""Cells as UTC time stamps."""

import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd

from glst.errors import GlstError, SourceKeyError
from glst.sources.formats.tables.cells import distinct, refuse_cells

_BEFORE_CLOCK = re.compile(r"[T ,]+(?=\d\d?:\d\d)|(?<=\d)T(?=\d)|(?<=^\d{8})(?=\d\d(?:\d\d){0,2}$)")
_CLOCK = re.compile(
    r"(\d\d?)(?::?([0-5]\d)(?::?([0-5]\d(?:\.\d+)?))?)? ?(?:([ap])m)? ?(?:z|utc|gmt)?"
    r"(?:([-+])([01]\d):?([0-5]\d)?)?",
    re.I,
)
_PLAIN_FORMS = ("%Y-%m-%d", "%Y-%b-%d", "%d-%b-%Y", "%b-%d-%Y")
_ORDERS = {"day-first": "%d-%m-%Y", "month-first": "%m-%d-%Y"}
_SERIAL_START = pd.Timestamp("1899-12-30")
_NO_DATE = "is no date. Write it as 2024-02-01 or 2024-02-01 18:00"


def read_stamps(cells: np.ndarray, lines: np.ndarray, form: str | None, path: Path) -> np.ndarray:
    """`form` is day-first, month-first, excel, a strptime format, or None to go by the cells."""
    codes, text = distinct(cells, lines)
    if form and form not in _ORDERS:
        return _checked(_in_stated_form(text, form), text, path, f"is no date of the form {form}")[codes]
    split = (_BEFORE_CLOCK.split(unicodedata.normalize("NFKC", each), 1) for each in text)
    halves = np.array([half for each in split for half in (*each, "")[:2]], object).reshape(-1, 2)
    day_codes, days = distinct(halves[:, 0], text.index.to_numpy())
    stamps = _days(days, form, path)[day_codes] + read_clocks(halves[:, 1], text.index.to_numpy(), path)
    return stamps[codes]


def read_clocks(cells: np.ndarray, lines: np.ndarray, path: Path) -> np.ndarray:
    """Time since the date's midnight in UTC."""
    codes, text = distinct(cells, lines)
    local, offset = np.array([_seconds(each) for each in text]).T
    complaint = "is no time of day. Write it as 18:00, in UTC or with an offset, as 18:00-05:00"
    refuse_cells(text, np.isnan(local), path, complaint)
    # Midnight throughout marks dates, which a time zone must not move to the day before.
    return np.round((local - offset * local.any()) * 1000).astype("timedelta64[ms]")[codes]


def _seconds(clock: str) -> tuple[float, float]:
    """Since local midnight, and by which the zone is ahead of UTC."""
    if not (found := _CLOCK.fullmatch(clock or "0")):
        return np.nan, 0
    hour, minute, second, half, sign, zone_hour, zone_minute = found.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half.lower() == "p")
    local = 3600 * hours + 60 * int(minute) + float(second)
    offset = (3600 * int(zone_hour) + 60 * int(zone_minute)) * (-1 if sign == "-" else 1)
    return local if local <= 86_400 else np.nan, offset


def _in_stated_form(text: pd.Series, form: str) -> pd.Series:
    if form == "excel":
        days = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        return _SERIAL_START + pd.to_timedelta((days.where(days.between(61, 100_000)) * 86_400).round(), "s")
    try:
        return pd.to_datetime(text, format=form, errors="coerce", utc=True).dt.tz_localize(None)
    except (ValueError, re.error) as error:
        raise SourceKeyError(
            f"`dates: {form}` is no strptime format ({error}). Correct it.", key="dates"
        ) from None


def _days(text: pd.Series, order: str | None, path: Path) -> np.ndarray:
    dashed = text.map(_dashed)
    days = pd.Series(pd.NaT, text.index, "datetime64[us]")
    for form in _PLAIN_FORMS:
        if (unread := days.isna().to_numpy()).any():
            days[unread] = _parse(dashed[unread], form)
    if (year_last := dashed.str.fullmatch(r"\d\d?-\d\d?-\d{4}").to_numpy(bool)).any():
        order = order or _order(text[year_last], dashed[year_last], days.notna().any(), path)
        days[year_last] = _parse(dashed[year_last], _ORDERS[order])
    refuse_cells(
        text,
        dashed.str.fullmatch(r"\d\d?-\w+-\d\d"),
        path,
        'has a year of two digits. Write it in full, or state the form, as in `dates: "%d/%m/%y"`',
        key="dates",
    )
    refuse_cells(
        text,
        text.str.fullmatch(r"\d{5}([.,]\d+)?"),
        path,
        "looks like a spreadsheet's count of days. Format the column as dates, or write `dates: excel`",
        key="dates",
    )
    return _checked(days, text, path, f"is no {order} date" if order else _NO_DATE)


def _dashed(day: str) -> str:
    """Parts joined by dashes, and a month's name cut to three letters."""
    if re.fullmatch(r"\d{8}", day):
        return f"{day[:4]}-{day[4:6]}-{day[6:]}"
    return "-".join(part[:3] if part.isalpha() else part for part in re.findall(r"\d+|[a-zA-Z]+", day))


def _parse(dashed: pd.Series, form: str) -> np.ndarray:
    whole = dashed.where(dashed.str.fullmatch(r"\w+-\w+-\w+"))  # pandas would take "now", and "2024-02"
    return pd.to_datetime(whole, format=form, errors="coerce").to_numpy("datetime64[us]")


def _order(text: pd.Series, dashed: pd.Series, mixed: bool, path: Path) -> str:
    """Whether the day or the month comes first, if the dates leave no doubt."""
    cure = "Write the year first, or state `dates: day-first` or `dates: month-first`"
    # A spreadsheet in the wrong locale converts the dates that it can, swapping day and month.
    refuse_cells(
        text, np.array([mixed]), path, f"is ambiguous among dates written another way. {cure}", key="dates"
    )
    day_first, month_first = (_parse(dashed, form) for form in _ORDERS.values())
    fails = np.isnat(day_first).sum(), np.isnat(month_first).sum()
    if fails[0] == fails[1] == 0 and not text.str.contains(".", regex=False).all():
        refuse_cells(
            text,
            day_first != month_first,
            path,
            f"is ambiguous: no date has a day over 12. {cure}",
            key="dates",
        )
    return "day-first" if fails[0] <= fails[1] else "month-first"


def _checked(stamps: pd.Series, text: pd.Series, path: Path, complaint: str) -> np.ndarray:
    refuse_cells(text, ~stamps.dt.year.between(1700, 2260), path, complaint)
    return stamps.to_numpy("datetime64[ns]")


def dates_from_parts(parts: pd.DataFrame, path: Path) -> np.ndarray:
    """Stamps from `year` with `month` and `day` or with `day_of_year`, and `hour` and `minute` if given."""
    unset = {"year": 1970, "month": 1, "day": 1, "day_of_year": 1, "hour": 0, "minute": 0}
    full = parts.assign(**{name: value for name, value in unset.items() if name not in parts})
    limits = {"year": (1700, 2260), "month": (1, 12), "day": (1, 31), "day_of_year": (1, 366)}
    limits |= {"hour": (0, 24), "minute": (0, 59)}
    sound = np.all([full[name].isin(range(low, high + 1)) for name, (low, high) in limits.items()], axis=0)
    year, month, day, ordinal, hour, minute = (
        full[list(limits)].where(pd.Series(sound, full.index), 1).T.to_numpy(int)
    )
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1 + ordinal - 1).astype("timedelta64[D]")
    span = "datetime64[Y]" if "day_of_year" in parts else "datetime64[M]"
    if (bad := ~sound | (days.astype(span) != months.astype(span))).any():
        row = parts.iloc[bad.argmax()]
        written = ", ".join(f"{name} {value:g}" for name, value in row.items())
        raise GlstError(f"{path}, line {row.name}: {written} is no date. Correct it, with the year in full.")
    return (days + (60 * hour + minute).astype("timedelta64[m]")).astype("datetime64[ns]")
