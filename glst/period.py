"""Periods of whole days, and the position of a day in the year."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from glst.errors import GlstError

DAY = pd.Timedelta(days=1)
_CYCLE_DAYS = 146_097  # the calendar repeats after 400 years
YEAR_DAYS = 365
MOST_YEARS = 500
_YEARS = range(1700, 2261)  # within those of datetime64[ns], with room for a model's warm-up


@dataclass(frozen=True)
class Period:
    """The days from `first` to `last`, both included."""

    first: pd.Timestamp
    last: pd.Timestamp

    @classmethod
    def parse(cls, given: Any) -> "Period":
        """Read `first/last`, or one of them alone, as years, months or dates."""
        if isinstance(given, Period):
            return given
        ends = [end.strip() for end in str(given).split("/")]
        advice = f"Cannot read the period '{given}': write first/last, as 1995/2016 or 1995-06-01/2016-10-31."
        if len(ends) > 2 or not all(re.fullmatch(r"\d{4}(-\d\d){0,2}", end) for end in ends):
            raise GlstError(advice)
        if outside := [end for end in ends if int(end[:4]) not in _YEARS]:
            raise GlstError(
                f"The period '{given}' reaches {outside[0]}. Keep within {_YEARS[0]} to {_YEARS[-1]}."
            )
        try:
            first, last = pd.Period(ends[0]).start_time, pd.Period(ends[-1]).end_time.normalize()
            period = cls(first.as_unit("ns"), last.as_unit("ns"))
        except (ValueError, OverflowError) as error:
            raise GlstError(f"{advice} ({error})") from None
        if first > last:
            raise GlstError(f"The period '{given}' ends before it starts: write the earlier end first.")
        if last.year - first.year >= MOST_YEARS:
            raise GlstError(
                f"The period '{given}' passes the limit of {MOST_YEARS} years. Split it into runs."
            )
        return period

    @classmethod
    def spanning(cls, days: pd.Index) -> "Period":
        """The period from the first of these sorted days to the last."""
        return cls(days[0], days[-1])

    @property
    def days(self) -> pd.DatetimeIndex:
        """Every day of the period."""
        return pd.date_range(self.first, self.last, unit="ns", name="time")

    def holds(self, days: pd.Index) -> np.ndarray:
        """Which of the given days lie in the period."""
        return np.asarray((days >= self.first) & (days <= self.last))

    def __str__(self) -> str:
        return f"{self.first:%Y-%m-%d}/{self.last:%Y-%m-%d}"


COMMON_YEAR = Period.parse(2001)  # any year with no leap day would do


def calendar_day(days: pd.DatetimeIndex) -> np.ndarray:
    """Each day's number in the year, from 0 to 364. 29 February has the same number as the 28th."""
    return _calendar_days().take(days.to_numpy().astype("datetime64[D]").view(np.int64) % _CYCLE_DAYS)


@cache
def _calendar_days() -> np.ndarray:
    """Those of the 400 years from 1970. Looking them up is far quicker than asking pandas."""
    days = pd.date_range("1970", periods=_CYCLE_DAYS, unit="s")
    day = days.day_of_year.to_numpy() - 1
    return np.where(days.is_leap_year & (day >= 59), day - 1, day)


def runs(flags: np.ndarray) -> list[tuple[int, int]]:
    """First and last index of each run of True."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), (edges[1::2] - 1).tolist(), strict=True))


def describe_days(days: pd.DatetimeIndex, flags: np.ndarray, form: str = "%Y-%m-%d", most: int = 8) -> str:
    """The flagged days in words: `2001-01-30, 2001-02-09 to 2001-02-11`."""
    spans = [" to ".join(days[sorted({first, last})].strftime(form)) for first, last in runs(flags)]
    return ", ".join(spans[:most]) + (f" and {len(spans) - most} more" if len(spans) > most else "")
