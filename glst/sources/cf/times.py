"""When each record of a field holds: calendars, time bounds, forecast steps and running averages."""

from functools import lru_cache
from typing import Any, NamedTuple

import cftime
import numpy as np
import xarray as xr

from glst.errors import GlstError
from glst.sources.cf.quantities import fold

# Attributes of a field, for what its product does not say in CF's terms.
PAST_HOUR = "glst_past_hour"  # a record is a mean or total of the hour that ends at its stamp
CLOSING = "glst_closing"  # a day runs from just after 00:00 to 24:00, as NCEP's forecast cycles do
RUNNING = "glst_running"  # a record is a mean since the start of its forecast
SINCE_MIDNIGHT = "glst_since_midnight"  # a record is a total since the last 00 UTC before its stamp
TOTAL = "glst_total"  # the field is one of ECMWF's totals
PAST_HOUR_STATED = "glst_past_hour_stated"  # the user has said that these totals are of single hours
SNAPSHOT = "glst_snapshot"  # the product's records are instants
UNTOUCHED = "glst_untouched"  # no tool can have made daily means of them

_NAMES = {"time", "valid_time", "date", "forecast_initial_time"}
_LEAD_NAMES = {"forecast_hour", "forecast_period", "step"}
_EPOCH = np.datetime64("1901-01-01", "ms")
_SINCE_EPOCH = "seconds since 1901-01-01"
_HOUR, _DAY = 3600.0, 86_400.0
_MODEL_CALENDARS = {"360_day", "noleap", "365_day", "all_leap", "366_day", "julian"}
_SECONDS = {"s": 1.0, "m": 60.0, "h": _HOUR, "d": _DAY}


class Times(NamedTuple):
    """The records that count. They are numbered in C order over `dims`."""

    dims: tuple[str, ...]
    records: np.ndarray
    stamps: np.ndarray  # each lies in the UTC day that its record belongs to
    seconds: np.ndarray  # that each spans: 0 for an instant, NaN if that is not known
    ends_day: bool = False  # these are forecast instants, and that of 24:00 belongs to the day that it ends


def times_of(field: xr.DataArray, dataset: xr.Dataset, label: str, among_days: bool = False) -> Times:
    """`among_days` says that the variable has other files, and that all their stamps are midnights."""
    name = _time_name(field, dataset, label)
    time = dataset.variables[name]
    calendar = _calendar(time)
    stamp = xr.Variable(time.dims, _seconds(time.values, time, calendar, f"{label}: {name}"))
    lead = _lead(field, dataset)
    if lead is not None and not set(lead.dims) <= set(stamp.dims) and lead.size > 1:
        stamp = stamp + lead  # `time` is when each forecast began
    dims, end = tuple(map(str, stamp.dims)), stamp.values.ravel()
    steps = None if lead is None else lead.set_dims(stamp.sizes).transpose(*dims).values.ravel()
    labels_days = _labels_days(end) or (among_days and end.size == 1)
    start, spans = end, _bounds(time, dataset, end, calendar, label)
    if field.attrs.get(SINCE_MIDNIGHT):
        whole = np.flatnonzero(end % _DAY == 0)  # each of these is the total of the day that it ends
        return Times(dims, whole, _labelled(end[whole] - _DAY / 2, calendar), np.full(len(whole), _DAY))
    if spans:
        start, end = spans
    elif field.attrs.get(RUNNING):
        start = end - _running_lengths(end, steps, label)
    elif field.attrs.get(PAST_HOUR) and not labels_days:
        start = end - _HOUR
    kept = _without_running_parts(start, end) if (start < end).any() else _without_spin_up(end, steps)
    length, middle = (end - start)[kept], ((start + end) / 2)[kept]
    if field.attrs.get(RUNNING) and (length == _DAY).any():
        raise GlstError(
            f"{label} has been made daily from means since the start of each forecast, which a plain daily "
            "mean gets wrong. Give the files as they were. If you allowed for that, rename the variable."
        )
    ends_day = bool(
        field.attrs.get(CLOSING)
        and not length.any()
        and (steps is None or steps[kept].all())
        and (field.attrs.get(UNTOUCHED) or not _is_daily(middle))
    )
    stamps = _labelled(middle - 1 if ends_day else middle, calendar)  # a second earlier, 24:00 is in its day
    real = ~np.isnat(stamps)
    if not (length.any() or (field.attrs.get(SNAPSHOT) and not spans and not labels_days)):
        length = length + (0 if field.attrs.get(UNTOUCHED) else np.nan)
    return Times(dims, kept[real], stamps[real], length[real], ends_day)


def without_overlaps(files: list[Times]) -> list[Times]:
    """NCEP's records, less those that another file repeats: each forecast hour may have its own files."""
    middle = (np.concatenate([each.stamps for each in files]) - _EPOCH) / np.timedelta64(1, "s")
    half = np.nan_to_num(np.concatenate([each.seconds for each in files])) / 2
    if half.any():
        kept = np.isin(np.arange(len(middle)), _without_running_parts(middle - half, middle + half))
    else:
        # Step 0 is used only on days that have no later step of a forecast.
        later = np.repeat([each.ends_day for each in files], [len(each.records) for each in files])
        kept = later | ~np.isin(middle // _DAY, middle[later] // _DAY)
    owns = np.split(kept, np.cumsum([len(each.records) for each in files])[:-1])
    return [
        each._replace(records=each.records[own], stamps=each.stamps[own], seconds=each.seconds[own])
        for each, own in zip(files, owns, strict=True)
    ]


def only_midnights(field: xr.DataArray, dataset: xr.Dataset, label: str) -> bool:
    time = dataset.variables[_time_name(field, dataset, label)]
    return not (_seconds(time.values, time, _calendar(time), label) % _DAY).any()


def _time_name(field: xr.DataArray, dataset: xr.Dataset, label: str) -> Any:
    names = [
        name
        for name, variable in dataset.variables.items()
        if set(variable.dims) <= set(field.dims)
        and (
            {fold(name), fold(variable.attrs.get("standard_name"))} & _NAMES
            or variable.attrs.get("axis") == "T"
        )
    ]
    if not names:
        raise GlstError(f"{label} has no time axis. Give it one coordinate of dates, named `time`.")
    # A forecast's `time` is when it began.
    return min(names, key=lambda name: (name != "valid_time", -dataset.variables[name].ndim))


def _lead(field: xr.DataArray, dataset: xr.Dataset) -> xr.Variable | None:
    """Seconds since each record's forecast began."""
    for name, variable in dataset.variables.items():
        signs = {fold(name), fold(variable.attrs.get("standard_name"))}
        if signs & _LEAD_NAMES and set(variable.dims) <= set(field.dims):
            if variable.dtype.kind == "m":
                return xr.Variable(variable.dims, variable.values / np.timedelta64(1, "s"))
            if unit := _SECONDS.get(fold(variable.attrs.get("units", "hours"))[:1]):
                return xr.Variable(variable.dims, variable.values * unit)
    return None


def _calendar(time: xr.Variable) -> str:
    first = next(time.values.flat, None)  # a cftime object knows its calendar
    return fold(getattr(first, "calendar", time.attrs.get("calendar", "standard")))


def _seconds(values: np.ndarray, time: xr.Variable, calendar: str, label: str) -> np.ndarray:
    """Return the seconds since the epoch, counted in the axis's own calendar."""
    try:
        if values.dtype.kind == "M":
            seconds = (values.astype("datetime64[ms]") - _EPOCH) / np.timedelta64(1, "s")
        elif values.dtype == object:
            seconds = np.asarray(cftime.date2num(values, _SINCE_EPOCH, calendar), float)
        else:
            origin = cftime.num2date([0, 1], time.attrs["units"].replace("nanos", "micros"), calendar)
            unit = (origin[1] - origin[0]).total_seconds() / (1000 if "nanos" in time.attrs["units"] else 1)
            seconds = cftime.date2num(origin[0], _SINCE_EPOCH, calendar) + unit * values.astype(float)
    except (KeyError, ValueError, TypeError, AttributeError, OverflowError):
        seconds = np.array(np.nan)
    if not (np.abs(seconds / (365 * _DAY) - 80) < 280).all():
        raise GlstError(
            f"{label} does not hold a date from 1701 to 2260 at every step. Give datetime64 values in UTC, "
            "or numbers with units such as 'days since 1970-01-01' and one of CF's calendars."
        )
    return seconds.round()  # times stored as floats may fall a hair short of midnight


def _bounds(
    time: xr.Variable, dataset: xr.Dataset, stamps: np.ndarray, calendar: str, label: str
) -> tuple[np.ndarray, np.ndarray] | None:
    """Each record's start and end. Bounds that do not hold their stamps are left over from other data."""
    name = time.attrs.get("bounds", time.encoding.get("bounds"))
    if not isinstance(name, str) or name not in dataset.variables or dataset[name].size != 2 * stamps.size:
        return None
    bounds = dataset.variables[name]
    scale = bounds if "since" in str(bounds.attrs.get("units")) else time
    start, end = np.sort(_seconds(bounds.values, scale, calendar, f"{label}: {name}").reshape(-1, 2)).T
    return (start, end) if ((start <= stamps) & (stamps <= end)).all() else None


def _is_daily(seconds: np.ndarray) -> bool:
    return bool(np.diff(np.unique(seconds)).min(initial=_DAY) > 0.75 * _DAY)


def _labels_days(seconds: np.ndarray) -> bool:
    """Consecutive midnights are the labels of daily means, which a tool has made from the product."""
    return bool(np.diff(np.unique(seconds)).min(initial=np.inf) == _DAY and not (seconds % _DAY).any())


def _running_lengths(end: np.ndarray, steps: np.ndarray | None, label: str) -> np.ndarray:
    if steps is not None and steps.any():
        return (steps - 1) % (6 * _HOUR) + 1 - (steps == 0) * 6 * _HOUR
    if _is_daily(end):
        return np.full(len(end), _DAY)
    if (end % (6 * _HOUR)).any():
        raise GlstError(
            f"{label} may hold means since the start of each forecast, and neither time bounds nor forecast "
            "hours say when that was. Give the GRIB files, or keep only 00, 06, 12 and 18 UTC, "
            "when cycles end. "
            "If each value is of its own hour, rename the variable."
        )
    return np.full(len(end), 6 * _HOUR)


def _without_running_parts(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Of means over 0-1, 0-2 ... 0-6 h, the last holds all the others. A cycle that lacks it is lost."""
    length = end - start
    means = np.flatnonzero(length > 0)
    starts, cycle = np.unique(start[means], return_inverse=True)
    if len(starts) == len(means):
        return means
    longest = np.zeros(len(starts))
    np.maximum.at(longest, cycle, length[means])
    return means[length[means] == np.sort(longest)[len(longest) // 2]]


def _without_spin_up(stamps: np.ndarray, steps: np.ndarray | None) -> np.ndarray:
    """A forecast's step 0 repeats the time of the last one's end."""
    if steps is None or not steps.any():
        return np.arange(len(stamps))
    repeats = np.isin(stamps[steps == 0], stamps[steps > 0]).any() or steps.max() == 6 * _HOUR
    return np.flatnonzero((steps > 0) | ~repeats)


def _labelled(seconds: np.ndarray, calendar: str) -> np.ndarray:
    """Real dates at the same place in the year. A 29 February that the real year lacks is NaT."""
    if calendar not in _MODEL_CALENDARS or not seconds.size:
        return (_EPOCH + (1000 * seconds).astype("timedelta64[ms]")).astype("datetime64[ns]")
    days, time_of_day = (seconds // _DAY).astype(int), seconds % _DAY
    if calendar == "360_day":
        dates = _stretched_dates(days)
    else:
        dates = _same_dates(calendar, int(days.min()), int(days.max()))[days - days.min()]
    return (dates + (1000 * time_of_day).astype("timedelta64[ms]")).astype("datetime64[ns]")


@lru_cache(maxsize=256)
def _same_dates(calendar: str, first: int, last: int) -> np.ndarray:
    """The real date of each day from `first` to `last`, counted from the epoch. Variables share the work."""
    days = cftime.num2date(np.arange(first, last + 1) * _DAY, _SINCE_EPOCH, calendar)
    numbered = xr.DataArray(np.arange(len(days)), {"time": days})
    real = numbered.convert_calendar("proleptic_gregorian", use_cftime=False)
    dates = np.full(len(days), np.datetime64("NaT", "D"))
    dates[real.values] = real["time"].values
    return dates


def _stretched_dates(days: np.ndarray) -> np.ndarray:
    """Days of 360-day years, each moved to the real day that holds its noon at the same fraction of the year.

    xarray's `convert_calendar` takes 2 s for 30 such years where this takes 1 ms, and it rounds otherwise.
    """
    years, day = np.divmod(days, 360)
    year = _EPOCH.astype("datetime64[Y]") + years.astype("timedelta64[Y]")
    new_year, next_year = (each.astype("datetime64[D]") for each in (year, year + np.timedelta64(1, "Y")))
    real_day = ((day + 0.5) * (next_year - new_year).astype(int) / 360).astype(int)
    return new_year + real_day.astype("timedelta64[D]")
