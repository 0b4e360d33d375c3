"""Cells as dates and times, on whatever clock they were written."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from glst.errors import GlstError, RowError, SourceKeyError
from glst.sources.cf.zones import parse_zone
from glst.sources.formats.tables.cells import distinct, refuse_cells

_BEFORE_CLOCK = re.compile(r"[T ,]+(?=\d\d?:\d\d)|(?<=\d)T(?=\d)|(?<=^\d{8})(?=\d\d(?:\d\d){0,2}$)")
_CLOCK = re.compile(
    r"(\d\d?)(?::?([0-5]\d)(?::?([0-5]\d(?:[.,]\d+)?))?)? ?(?:([ap])\.?m\b\.?)? ?([-+a-z].*)?", re.I
)
_PLAIN_FORMS = ("%Y-%m-%d", "%Y-%b-%d", "%d-%b-%Y", "%b-%d-%Y")
_ORDERS = {"day-first": "%d-%m-%Y", "month-first": "%m-%d-%Y"}
_SHORT_YEAR_ORDERS = {"day-first": "%d-%m-%y", "month-first": "%m-%d-%y", "year-first": "%y-%m-%d"}
_SERIAL_START = pd.Timestamp("1899-12-30")
_NO_DATE = "is no date. Write it as 2024-02-01 or 2024-02-01 18:00"
# Unix times that no date written without dashes can be mistaken for: 1973 to 2030, and 1979 to 2103.
_UNIX_SECONDS, _UNIX_MILLISECONDS = (1e8, 1.9e9), (3e11, 4.2e12)


class Clocks(NamedTuple):
    """Times as they were written, and each one's own zone. `zones` is None if no cell names one."""

    times: np.ndarray
    zones: np.ndarray | None = None
    is_unix: bool = False

    def take(self, positions: np.ndarray) -> "Clocks":
        return self._replace(
            times=self.times[positions], zones=None if self.zones is None else self.zones[positions]
        )


def read_stamps(
    cells: np.ndarray, lines: np.ndarray, form: str | None, path: Path, is_unbroken: bool = False
) -> Clocks:
    """Read a column of dates, with or without times.

    `form` is a value of the key `dates`, or None to go by the cells. A logger's record `is_unbroken`, so the
    right order of its day, month and year is the one that keeps its readings together.
    """
    codes, text = distinct(cells, lines)
    if form is None and _are_unix_times(text):
        form = "unix"
    if form and form not in _SHORT_YEAR_ORDERS:
        stamps = _checked(_in_stated_form(text, form), text, path, f"is no date of the form {form}")
        zones = np.full(len(text), "UTC", object) if "%z" in form.lower() else None
        return Clocks(stamps, zones, form == "unix").take(codes)
    split = (_BEFORE_CLOCK.split(unicodedata.normalize("NFKC", each), 1) for each in text)
    halves = np.array([half for each in split for half in (*each, "")[:2]], object).reshape(-1, 2)
    day_codes, days = distinct(halves[:, 0], text.index.to_numpy())
    dates = _days(days, form, path, is_unbroken)[day_codes]
    clocks = read_clocks(halves[:, 1], text.index.to_numpy(), path)
    return Clocks(dates + clocks.times, clocks.zones).take(codes)


def read_clocks(cells: np.ndarray, lines: np.ndarray, path: Path) -> Clocks:
    """Read times of day, as the time since midnight."""
    codes, text = distinct(cells, lines)
    seconds, zones = zip(*map(_seconds_and_zone, text), strict=True)
    complaint = "is no time of day. Write it as 18:00, or with its offset from UTC, as 18:00-05:00"
    refuse_cells(text, np.isnan(seconds), path, complaint)
    times = np.round(1000 * np.array(seconds)).astype("timedelta64[ms]")
    return Clocks(times, np.array(zones, object) if any(zones) else None).take(codes)


def _seconds_and_zone(clock: str) -> tuple[float, str]:
    found = _CLOCK.fullmatch(clock or "0")
    if not found or (found[5] and parse_zone(found[5]) is None):
        return np.nan, ""
    hour, minute, second, half, _ = found.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half.lower() == "p")
    seconds = 3600 * hours + 60 * int(minute) + float(second.replace(",", "."))
    return seconds if seconds <= 86_400 else np.nan, found[5] or ""


def _are_unix_times(text: pd.Series) -> bool:
    if not re.fullmatch(r"\d{9,13}(\.\d+)?|\d\.\d{7,}e\+?\d+", text.iloc[0], re.I):
        return False
    numbers = pd.to_numeric(text, errors="coerce").dropna()
    are_hours = (
        pd.to_datetime(text.iloc[:1000], format="%Y%m%d%H", errors="coerce").dt.year.ge(1700).mean() > 0.5
    )
    return bool(
        numbers.between(*_UNIX_MILLISECONDS).all()
        or (numbers.between(*_UNIX_SECONDS).all() and not are_hours)
    )


def _in_stated_form(text: pd.Series, form: str) -> pd.Series:
    if form == "excel":
        days = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        return _SERIAL_START + pd.to_timedelta((days.where(days.between(61, 100_000)) * 86_400).round(), "s")
    if form == "unix":
        numbers = pd.to_numeric(text, errors="coerce")
        seconds = numbers / 1000 if numbers.abs().max() > 1e10 else numbers  # 1e10 seconds are 317 years
        return pd.to_datetime(seconds.where(seconds.abs() < 8e9).round(), unit="s")
    try:
        return pd.to_datetime(text, format=form, errors="coerce", utc=True).dt.tz_localize(None)
    except (ValueError, re.error) as error:
        raise SourceKeyError(
            f"`dates: {form}` is no strptime format ({error}). Correct it.", key="dates"
        ) from None


def _days(text: pd.Series, order: str | None, path: Path, is_unbroken: bool) -> np.ndarray:
    dashed = text.map(_dashed)
    if dashed.str.fullmatch(r"\d{4}-\d\d?").all():
        raise GlstError(f"{path}, line {text.index[0]}: {text.iloc[0]!r} is a month. Give daily values.")
    days = pd.Series(pd.NaT, text.index, "datetime64[us]")
    short_year = dashed.str.fullmatch(r"\d\d?-\w+-\d\d?|[a-zA-Z]+-\d\d?-\d\d").to_numpy(bool)
    for form in _PLAIN_FORMS:
        if (unread := days.isna().to_numpy() & ~short_year).any():
            days[unread] = _parse(dashed[unread], form)
    if (year_last := dashed.str.fullmatch(r"\d\d?-\d\d?-\d{4}").to_numpy(bool)).any():
        order = order or _order(text[year_last], dashed[year_last], days.notna().any(), path, is_unbroken)
        if order in _ORDERS:
            days[year_last] = _parse(dashed[year_last], _ORDERS[order])
    if short_year.any():
        days[short_year] = _with_short_years(text[short_year], dashed[short_year], order, path, is_unbroken)
    refuse_cells(
        text,
        text.str.fullmatch(r"\d{5}([.,]\d+)?"),
        path,
        "looks like a spreadsheet's count of days. Format the column as dates, or write `dates: excel`",
        "dates",
        "excel",
    )
    return _checked(days, text, path, f"is no {order} date" if order else _NO_DATE)


def _with_short_years(
    text: pd.Series, dashed: pd.Series, order: str | None, path: Path, is_unbroken: bool
) -> np.ndarray:
    """Years of two digits are those from 1969 to next year."""
    readings = {}
    for name, form in _SHORT_YEAR_ORDERS.items():
        days, with_names = _parse(dashed, form), _parse(dashed, form.replace("%m", "%b"))
        readings[name] = np.where(np.isnat(days), with_names, days)
    likeliest, is_clear = _closest_together(readings)
    if not (order or (is_unbroken and is_clear)):
        complaint = "has a year of two digits. Write it in full, or state the order with `dates: day-first`, "
        refuse_cells(
            text, np.array([True]), path, complaint + "`month-first` or `year-first`", "dates", likeliest
        )
    days = readings[order or likeliest]
    in_future = days > np.datetime64("today") + np.timedelta64(366, "D")
    refuse_cells(text, in_future, path, "may be of either century. Write the year in full")
    return days


def _closest_together(readings: dict[str, np.ndarray]) -> tuple[str, bool]:
    """Return the order in which most dates exist and span the least time, and whether no other comes near."""

    def misfit(order: str) -> tuple[int, float]:
        days = readings[order][~np.isnat(readings[order])]
        return -len(days), float(np.ptp(days) / np.timedelta64(1, "D")) if len(days) else 0.0

    best, second = sorted(readings, key=misfit)[:2]
    return best, misfit(second)[0] > misfit(best)[0] or misfit(second)[1] > 2 * misfit(best)[1]


def _dashed(day: str) -> str:
    """Parts joined by dashes, and a month's name cut to three letters."""
    if re.fullmatch(r"\d{8}", day):
        return f"{day[:4]}-{day[4:6]}-{day[6:]}"
    return "-".join(part[:3] if part.isalpha() else part for part in re.findall(r"\d+|[a-zA-Z]+", day))


def _parse(dashed: pd.Series, form: str) -> np.ndarray:
    whole = dashed.where(dashed.str.fullmatch(r"\w+-\w+-\w+"))  # pandas would take "now", and "2024-02"
    return pd.to_datetime(whole, format=form, errors="coerce").to_numpy("datetime64[us]")


def _order(text: pd.Series, dashed: pd.Series, mixed: bool, path: Path, is_unbroken: bool) -> str:
    """Whether the day or the month comes first, if the dates leave no doubt."""
    cure = "Write the year first, or state `dates: day-first` or `dates: month-first`"
    readings = {order: _parse(dashed, form) for order, form in _ORDERS.items()}
    likeliest, is_clear = _closest_together(readings)
    # A spreadsheet in the wrong locale converts the dates that it can, swapping day and month.
    complaint = f"is ambiguous among dates written another way. {cure}"
    refuse_cells(text, np.array([mixed]), path, complaint, "dates", likeliest)
    if is_unbroken and is_clear:
        return likeliest
    day_first, month_first = readings.values()
    fails = np.isnat(day_first).sum(), np.isnat(month_first).sum()
    if fails[0] == fails[1] == 0 and not text.str.contains(".", regex=False).all():
        complaint = f"is ambiguous: no date has a day over 12. {cure}"
        refuse_cells(text, day_first != month_first, path, complaint, "dates", likeliest)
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
        raise RowError(
            f"{path}, line {row.name}: {written} is no date. Correct it, with the year in full.",
            (str(path), parts.index[bad.argmax()]),
        )
    return (days + (60 * hour + minute).astype("timedelta64[m]")).astype("datetime64[ns]")
