"""Time zones as files and people name them, and local times as UTC."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from glst.errors import SourceKeyError

# Hours ahead of UTC. An abbreviation is one offset all year: EST does not become EDT in summer.
_ABBREVIATIONS = {
    **{"nst": -3.5, "ndt": -2.5, "ast": -4, "adt": -3, "est": -5, "edt": -4, "cst": -6, "cdt": -5},
    **{"mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "akst": -9, "akdt": -8, "hst": -10},
    **{"wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2, "eest": 3},
    **{"msk": 3, "eat": 3, "sast": 2, "jst": 9, "kst": 9, "awst": 8, "acst": 9.5, "aest": 10, "aedt": 11},
    **{"nzst": 12, "nzdt": 13},
}
_ALSO_ELSEWHERE = {"cst", "ast", "bst", "pst"}  # in China, Arabia, Bangladesh and the Philippines
_NORTH_AMERICAN = re.compile(r"(atlantic|eastern|central|mountain|pacific) (standard|daylight) time")
# Loggers that follow summer time name both abbreviations, in either order.
_WITH_SUMMER_TIME = {
    "adt/ast": "America/Halifax",
    "edt/est": "America/New_York",
    "cdt/cst": "America/Chicago",
    "mdt/mst": "America/Denver",
    "pdt/pst": "America/Los_Angeles",
    "akdt/akst": "America/Anchorage",
    "bst/gmt": "Europe/London",
    "cest/cet": "Europe/Berlin",
    "eest/eet": "Europe/Helsinki",
    "aedt/aest": "Australia/Sydney",
    "nzdt/nzst": "Pacific/Auckland",
}
_OFFSET = re.compile(r"(?:utc|gmt)? ?([-+]?) ?(\d\d?(?:\.\d+)?)(?::?([0-5]\d))?")
_EXAMPLES = ("America/Detroit", "Europe/Berlin", "Europe/London", "Europe/Helsinki", "Australia/Sydney")
HOW_TO_STATE = "as in `time_zone: America/Detroit`, or `time_zone: UTC-5` for a clock with no summer time"
UNKNOWN_ZONE = "YOUR_TIME_ZONE"


class StatedZone(NamedTuple):
    """What a file says about its clock.

    Attributes
    ----------
    text : str
        The statement, for messages.
    zone : tzinfo or None
        None if the statement names no zone that glst knows, as "local time" does not.
    is_certain : bool
        False if `zone` is only the likeliest meaning. The user's `time_zone` then replaces it.
    is_standard_time : bool
        Whether the clock ignores its zone's summer time.
    """

    text: str
    zone: tzinfo | None
    is_certain: bool = True
    is_standard_time: bool = False


def fixed_zone(hours: float) -> tzinfo:
    return timezone(timedelta(hours=hours))


@cache
def parse_zone(text: str) -> tzinfo | None:
    """Return the zone of a name, an abbreviation or an offset from UTC. None if it is none of these."""
    name = " ".join(text.lower().replace("\N{MINUS SIGN}", "-").split())
    if name in ("z", "utc", "gmt", "utc standard time", "coordinated universal time"):
        return UTC
    if found := _OFFSET.fullmatch(name):
        hours = float(found[2]) + int(found[3] or 0) / 60
        is_clear = found[1] or not hours  # an offset with no sign may have lost a minus
        return fixed_zone(-hours if found[1] == "-" else hours) if is_clear and hours <= 14 else None
    if _NORTH_AMERICAN.fullmatch(name):
        name = "".join(word[0] for word in name.split())
    if name in _ABBREVIATIONS:
        return fixed_zone(_ABBREVIATIONS[name])
    if "/" not in name:
        return None
    known = _WITH_SUMMER_TIME.get("/".join(sorted(name.split("/")))) or _names().get(name.replace(" ", "_"))
    return ZoneInfo(known) if known else None


@cache
def _names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def stated_zone(text: str) -> StatedZone:
    """Interpret the words with which a file names its zone."""
    name = text.lower().strip()
    is_standard = name == "lst" or "local standard" in name
    return StatedZone(text, parse_zone(text), name not in _ALSO_ELSEWHERE, is_standard)


def standard_time_of(zone: tzinfo, when: np.datetime64) -> tzinfo:
    """Return the zone without its summer time."""
    year = pd.Timestamp(when).year
    offsets = (zone.utcoffset(pd.Timestamp(year, month, 15).to_pydatetime()) for month in (1, 7))
    return timezone(min(offset or timedelta() for offset in offsets))


def to_utc(local: np.ndarray, zone: tzinfo, origin: str, places: np.ndarray | None = None) -> np.ndarray:
    """Convert local times to UTC.

    When summer time ends, an hour comes twice. The first of each place's two rows is taken as the earlier.
    """
    if isinstance(zone, timezone):
        return local - np.timedelta64(zone.utcoffset(None))
    times = pd.DatetimeIndex(local)
    earlier, later = (
        times.tz_localize(zone, np.full(len(times), is_summer), "NaT").tz_convert(None).to_numpy(copy=True)
        for is_summer in (True, False)
    )
    if np.isnat(earlier).any():
        skipped = local[np.isnat(earlier).argmax()]
        standard = str(standard_time_of(zone, skipped))
        raise SourceKeyError(
            f"{origin} has the time {pd.Timestamp(skipped)}, which clocks in {zone} skip when summer time "
            f"begins. If its clock kept standard time, write `time_zone: {standard}`.",
            "time_zone",
            standard,
        )
    twice = np.flatnonzero(earlier != later)
    rows = pd.DataFrame({"time": local[twice], "place": 0 if places is None else places[twice]})
    second = twice[rows.groupby(["time", "place"]).cumcount().to_numpy() % 2 == 1]
    earlier[second] = later[second]
    return earlier


def zone_that_repeats(stamp: pd.Timestamp) -> str | None:
    """Return a zone whose clocks show this time twice, because summer time ends."""
    return next(
        (name for name in _EXAMPLES if pd.isna(stamp.tz_localize(name, "NaT", "shift_forward"))), None
    )
