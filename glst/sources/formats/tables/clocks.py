"""Which clock a table's times are on, by what its cells, its headings, its title and the user say."""

import logging
import re
from collections.abc import Iterator
from datetime import UTC, tzinfo
from pathlib import Path

import numpy as np
import pandas as pd

from glst.errors import GlstError, SourceKeyError
from glst.sources.cf.zones import (
    HOW_TO_STATE,
    UNKNOWN_ZONE,
    StatedZone,
    parse_zone,
    standard_time_of,
    stated_zone,
    to_utc,
)
from glst.sources.formats.tables.dates import Clocks

log = logging.getLogger(__name__)

_PATTERN_WORDS = re.compile(
    r"\b(date|time|hours?|hr|iso ?8601|unix(time)?|epoch|(milli)?seconds|am/pm|24 ?h|ts|"
    r"[ymdhs]+(t[hms]+)?)\b",
    re.I,
)
_IN_TITLE = re.compile(
    r"\b(?:time[ _]?zone\b[ \t:=,]*|times (?:are )?(?:given |specified )?in )(?P<zone>[^,;\n]+)", re.I
)
_AFTER_TIMES = re.compile(
    r"\b[Tt]ime(?:s|stamps?)?\b[a-z ]{0,30}?[:=,( ]+(?P<zone>[A-Z]{3,4}(?: ?[-+][\d:]+)?)(?!\w)"
)


def zone_in_heading(text: str) -> StatedZone | None:
    """Return the zone that follows a heading, as in `time (hh:mm EST)`. A pattern alone names none."""
    if parse_zone(text) is None and not re.search("standard|daylight", text, re.I):
        text = _PATTERN_WORDS.sub("", text).strip(" -/:._,")
    return stated_zone(text) if re.search("[a-z]{2}|[-+]\\d|^z$", text, re.I) else None


def zone_in_title(title: str) -> StatedZone | None:
    """Return the zone of a line such as `Time zone: EST` or `Times are in local time (UTC-5).`"""
    if not (found := _IN_TITLE.search(title)):
        named = (each["zone"] for each in _AFTER_TIMES.finditer(title))  # as in "All times are EST"
        return next((stated_zone(name) for name in named if parse_zone(name)), None)
    words = found["zone"].strip(" .")
    parts = [words, *(part.strip(" .") for part in re.split(r"[()]|\. ", words))]
    # An offset is the most exact, as in "CST (UTC+8)".
    known = sorted(filter(parse_zone, parts), key=lambda part: not re.search(r"\d", part))
    return stated_zone(known[0] if known else words)


def in_utc(
    clocks: Clocks, stated: StatedZone | None, given: str | None, places: np.ndarray | None, path: Path
) -> tuple[np.ndarray, bool]:
    """Convert a table's times to UTC.

    Parameters
    ----------
    clocks : Clocks
        The times as written, with the zones that rows name for themselves.
    stated : StatedZone, optional
        The zone of the other rows, by the headings or the title.
    given : str, optional
        The user's `time_zone`.
    places : numpy.ndarray, optional
        Each row's lake or station.
    path : pathlib.Path

    Returns
    -------
    stamps : numpy.ndarray
        In UTC. Rows that have only a date keep it.
    is_local : bool
        Whether the times were on a clock to which `time_zone` can apply.
    """
    local, chosen = clocks.times, parse_zone(given) if given else None
    if clocks.is_unix:
        return _from_unix(clocks, stated, chosen)
    if are_dates(local):
        return local, False
    if clocks.zones is None and stated is None and chosen is None:
        log.info("%s states no time zone, so its times are taken as UTC. `time_zone` states another.", path)
        return local, True
    stamps, timed = local.copy(), ~_date_labels(local)
    for statement, rows in _statements(clocks, stated):
        if (rows := rows & timed).any():
            own_places = None if places is None else places[rows]
            stamps[rows] = _converted(local[rows], statement, chosen, own_places, path)
    return stamps, True


def are_dates(stamps: np.ndarray) -> bool:
    return bool((stamps == stamps.astype("datetime64[D]")).all())


def _from_unix(clocks: Clocks, stated: StatedZone | None, chosen: tzinfo | None) -> tuple[np.ndarray, bool]:
    """Unix times are in UTC. But if all are local midnights, they label local dates."""
    local = clocks.times.copy()
    for statement, rows in _statements(clocks, stated):
        local[rows] = _on_clock(local[rows], chosen or (statement and statement.zone) or UTC)
    return (local, True) if are_dates(local) else (clocks.times, False)


def _on_clock(stamps: np.ndarray, zone: tzinfo) -> np.ndarray:
    return pd.DatetimeIndex(stamps, tz=UTC).tz_convert(zone).tz_localize(None).to_numpy()


def _date_labels(local: np.ndarray) -> np.ndarray:
    """Midnights in a run of dates. They label days, which a time zone must not move to the day before."""
    stamps = np.unique(local)
    days = stamps.astype("datetime64[D]")
    alone = (stamps == days) & np.append(days[1:] != days[:-1], True)
    paired = alone[1:] & alone[:-1]
    return np.isin(local, stamps[np.append(paired, False) | np.append(False, paired)])


def _statements(clocks: Clocks, stated: StatedZone | None) -> Iterator[tuple[StatedZone | None, np.ndarray]]:
    """Each zone that the table names, with the rows that are in it."""
    if clocks.zones is None:
        yield stated, np.ones(len(clocks.times), bool)
        return
    codes, names = pd.factorize(clocks.zones)
    for code, name in enumerate(names):
        yield stated_zone(name) if name else stated, codes == code


def _converted(
    local: np.ndarray, stated: StatedZone | None, chosen: tzinfo | None, places: np.ndarray | None, path: Path
) -> np.ndarray:
    if stated is None:
        return to_utc(local, chosen or UTC, str(path), places)
    if stated.zone and stated.is_certain:
        stamps = to_utc(local, stated.zone, str(path), places)
        if chosen and (_on_clock(stamps, chosen) != local).any():
            raise GlstError(
                f"{path} says that its times are in {stated.text}, but `time_zone` says {chosen}. "
                "Leave `time_zone` out or, if the file is wrong, correct the file."
            )
        return stamps
    if chosen:
        zone = standard_time_of(chosen, local[0]) if stated.is_standard_time else chosen
        return to_utc(local, zone, str(path), places)
    if stated.zone is None:
        raise SourceKeyError(
            f"{path} has times in {stated.text!r}, which does not settle what they are in UTC. "
            f"State the zone, {HOW_TO_STATE}.",
            "time_zone",
            UNKNOWN_ZONE,
        )
    log.info("%s: %s is taken as %s. `time_zone` states another.", path, stated.text, stated.zone)
    return to_utc(local, stated.zone, str(path), places)
