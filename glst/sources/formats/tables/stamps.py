"""The columns that date a table's rows, as one time in UTC for each row."""

import re

import numpy as np
import pandas as pd

from glst.errors import GlstError
from glst.sources.cf.zones import StatedZone
from glst.sources.formats.tables.cells import Cells
from glst.sources.formats.tables.clocks import are_dates, in_utc, zone_in_heading, zone_in_title
from glst.sources.formats.tables.columns import Columns
from glst.sources.formats.tables.dates import Clocks, dates_from_parts, read_clocks, read_stamps
from glst.sources.formats.tables.forms import TableForm
from glst.sources.hints import Hints


def stamps_of(
    columns: Columns, cells: Cells, form: TableForm, hints: Hints
) -> tuple[np.ndarray | None, bool]:
    """Return each row's time in UTC, and whether `time_zone` applies. There are no times without dates."""
    if (clocks := _dates(columns, form, hints)) is None:
        return None, False
    used = [columns.date_column or ""]
    if columns.date_column != "time" and are_dates(clocks.times):
        clocks = _with_time_of_day(clocks, columns)
        used.append("time" if "time" in columns.keys else "hour")
    if clocks.zones is None and "zone" in columns.keys:
        clocks = clocks._replace(zones=columns.keys["zone"][1])
    places = next((columns.keys[key][1] for key in ("station", "lake") if key in columns.keys), None)
    stated = None if are_dates(clocks.times) else _stated_zone(columns, used, cells, form)
    return in_utc(clocks, stated, hints.time_zone, places, columns.path)


def _dates(columns: Columns, form: TableForm, hints: Hints) -> Clocks | None:
    keys, lines, path = columns.keys, columns.lines, columns.path
    if columns.date_column:
        heading, cells = keys[columns.date_column]
        return read_stamps(cells, lines, hints.dates or _stated_order(heading.units), path, form.is_unbroken)
    if columns.has_date_parts:
        parts = {"year": "year", "month": "month", "day": "day"}
        if not parts.keys() <= keys.keys():
            _refuse_days_of_unknown_month(columns)
            parts = {"year": "year", "day_of_year": "day_of_year" if "day_of_year" in keys else "day"}
        numbers = pd.DataFrame({to: columns.numbers(key) for to, key in parts.items()}, lines)
        return Clocks(dates_from_parts(numbers, path))
    return None


def _refuse_days_of_unknown_month(columns: Columns) -> None:
    """With no month, `day` is the day of the year. But a month under an unknown heading is as likely."""
    if "day_of_year" not in columns.keys and not (columns.numbers("day") > 31).any():
        raise GlstError(
            f"{columns.path} has a year and a day, but no column headed `month`. Head one so or, if the "
            "days are counted from 1 January, head theirs `doy`."
        )


def _with_time_of_day(dates: Clocks, columns: Columns) -> Clocks:
    keys, lines, path = columns.keys, columns.lines, columns.path
    if "time" in keys:
        clocks = read_clocks(keys["time"][1], lines, path)
        return Clocks(dates.times + clocks.times, clocks.zones)
    if "hour" in keys:
        clock = pd.DataFrame({key: columns.numbers(key) for key in ("hour", "minute") if key in keys}, lines)
        return Clocks(dates.times + (dates_from_parts(clock, path) - np.datetime64(0, "ns")))
    return dates


def _stated_order(units: str) -> str | None:
    """Return the order that a heading such as `date (dd/mm/yyyy)` states."""
    found = re.match(r"(d+\W*m+|m+\W*d+)\W*y", units.lower())
    return found and ("day-first" if found[1][0] == "d" else "month-first")


def _stated_zone(columns: Columns, used: list[str], cells: Cells, form: TableForm) -> StatedZone | None:
    if form.zone and (stated := form.zone(cells, columns.path)):
        return stated
    zones = (zone_in_heading(columns.keys[key][0].units) for key in used if key in columns.keys)
    headed = [zone for zone in zones if zone]
    if len({each.zone for each in headed}) > 1:
        raise GlstError(
            f"{columns.path} has its dates and times on two clocks, {headed[0].text} and {headed[1].text}. "
            "Choose the columns of one, with `columns: {date: NAME, time: NAME}`."
        )
    titled = zone_in_title(cells.title_text)
    # "Local time" in a heading leaves it to the title to say which.
    return titled if titled and not (headed and headed[0].zone) else next(iter(headed), None)
