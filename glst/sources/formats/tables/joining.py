"""Columns of one table or several, as arrays of daily values."""

import logging

import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import GlstError, SourceKeyError
from glst.sources.cf.daily import labels_months, samples_per_day
from glst.sources.cf.quantities import ROLE_OF
from glst.sources.cf.readings import daily_values
from glst.sources.cf.units import Converter
from glst.sources.cf.variables import Match
from glst.sources.cf.zones import zone_that_repeats
from glst.sources.formats.tables.columns import BUOY_READINGS, DEPTHS, LIKELY_DATES, numbers_in
from glst.sources.formats.tables.forms import OF_PAST_STEP
from glst.sources.formats.tables.spikes import without_spikes
from glst.sources.lakes import lake_key

log = logging.getLogger(__name__)

_SAME_PLACE = 0.1  # degrees; stations are moved a little, and surveyed again
_ONE_DEPTH = 1.0  # a moored sensor sways by less in a day, in metres or feet


def join_columns(columns: dict[str, list[tuple[Match, Converter]]]) -> dict[str, xr.DataArray]:
    """Each variable on (time, lake), (time, station) or (time,); depth on (lake,)."""
    matches = [match for each in columns.values() for match, _ in each]
    place = _place_dimension(matches)
    spelling = _lake_spellings(matches) if place == "lake" else {}
    tables = {name: _join(name, each, place, spelling) for name, each in columns.items()}
    _refuse_uncovered(tables, matches)
    labels = {label for table in tables.values() for label in table}
    places = pd.Index(sorted(labels, key=lake_key if spelling else None), dtype=object)
    arrays = {name: _array(table.reindex(columns=places), place or "lake") for name, table in tables.items()}
    if place == "station":
        positions = {key: ("station", each[places].to_numpy()) for key, each in _positions(matches).items()}
        return {name: array.assign_coords(positions) for name, array in arrays.items()}
    if "depth" in arrays:
        arrays["depth"] = arrays["depth"].squeeze("time", drop=True)
    return arrays if place else {name: each.squeeze("lake", drop=True) for name, each in arrays.items()}


def _place_dimension(matches: list[Match]) -> str | None:
    place = next((key for key in ("station", "lake") if any(key in m.field.coords for m in matches)), None)
    for match in matches:
        if match.name != "depth" and "time" not in match.field.coords:
            raise SourceKeyError(
                f"{match.origin} has no column of dates. Head one `date`, "
                f"or write `columns: {{date: NAME}}`.",
                "columns",
                match.field.attrs.get(LIKELY_DATES),
            )
        needed = "lake" if match.name == "depth" else place
        if needed and needed not in match.field.coords:
            raise SourceKeyError(
                f"{match.origin} does not say which {needed} it describes. "
                f"Add a column `{needed}`, or name it: `columns: {{{needed}: NAME}}`.",
                key="columns",
            )
    return place


def _lake_spellings(matches: list[Match]) -> dict[str, str]:
    """For each name in any of the files, the first file's spelling of it."""
    first: dict[str, str] = {}
    spelling = {}
    for origin, field in {match.origin: match.field for match in matches}.items():
        for name in pd.unique(field["lake"].values):
            usual = first.setdefault(lake_key(name), name)
            if name not in spelling and usual.casefold() != name.casefold():
                log.warning("%s: %r is taken for the lake that another file calls %r.", origin, name, usual)
            spelling[name] = usual
    return spelling


def _array(table: pd.DataFrame, place: str) -> xr.DataArray:
    coords = {"time": table.index.to_numpy("datetime64[ns]"), place: pd.Index(table.columns, dtype=object)}
    return xr.DataArray(table.to_numpy(np.float32), coords, list(coords))


def _positions(matches: list[Match]) -> pd.DataFrame:
    coords = {match.origin: match.field.coords for match in matches}.values()
    rows = pd.concat(
        pd.DataFrame({key: each[key].values for key in ("station", "lat", "lon")}) for each in coords
    )
    rows["lon"] -= 360 * (rows["lon"] >= 180)
    stations = rows.groupby("station")
    if (moved := ((stations.max() - stations.min()) > _SAME_PLACE).any(axis=1)).any():
        raise GlstError(
            f"Station {moved.idxmax()} has positions more than {_SAME_PLACE} degrees apart. "
            f"Give each place its own id, or state `positions: {{{moved.idxmax()}: {{lat: ..., lon: ...}}}}`."
        )
    return stations.last()


def _join(
    name: str, columns: list[tuple[Match, Converter]], place: str | None, spelling: dict[str, str]
) -> pd.DataFrame:
    """A row for each day, a column for each place."""
    frames = [_frame(match, convert, place) for match, convert in columns]
    rows = pd.concat([frame.assign(file=index) for index, frame in enumerate(frames)], ignore_index=True)
    if spelling:
        rows["place"] = rows["place"].map(spelling)
    origins = [match.origin for match, _ in columns]
    for frame, (match, _) in zip(frames, columns, strict=True):
        if name == "lst" and DEPTHS in match.field.attrs:
            _refuse_profiles(frame, match.field.attrs[DEPTHS], match.origin)
    if name in ROLE_OF and labels_months(rows["time"].unique().to_numpy()):
        raise GlstError(
            f"{origins[0]} has {name} only on the first or last days of months, as monthly means are dated. "
            "Give daily values; or, if these are readings of those days, add their time of day."
        )
    buoys = [index for index, (match, _) in enumerate(columns) if BUOY_READINGS in match.field.attrs]
    days = {}
    for key, own in rows.groupby("place"):
        label, is_buoy = f"{name} {key}".strip(), own["file"].isin(buoys).all()
        if not is_buoy:
            own = _without_repeats(own, name, origins)
            _refuse_overlaps(own, label, origins)
        label = f"{origins[own['file'].iloc[0]]}: {label}"
        own = without_spikes(own, name, label)
        days[key] = daily_values(own["time"].to_numpy(), own["value"].to_numpy(), name, label, is_buoy)
    return pd.concat(days, axis=1, sort=True)


def _frame(match: Match, convert: Converter, place: str | None) -> pd.DataFrame:
    coords, percent = match.field.coords, match.units.lower() in ("%", "percent")
    time = np.zeros(match.field.size, "datetime64[ns]") if match.name == "depth" else coords["time"].values
    rows = pd.DataFrame(
        {
            "time": time,
            "place": pd.Series(coords[place].values, dtype=object) if place else "",
            "value": convert(numbers_in(match.field, match.origin, percent), samples_per_day(time)),
            "line": coords["line"].values,
        }
    )
    if seconds := match.field.attrs.get(OF_PAST_STEP):
        # The middle of its step puts a row in the right day. The first may fall before the file's days.
        rows["time"] -= pd.Timedelta(seconds / 2, "s")
        return rows[rows["time"] >= time.min().astype("datetime64[D]")]
    return rows


def _refuse_profiles(rows: pd.DataFrame, depths: pd.Series, origin: str) -> None:
    """A day's mean over several depths would pass for the surface's."""
    rows = rows.assign(depth=depths[rows["line"]].to_numpy()).dropna(subset=["value", "depth"])
    days = rows.groupby([rows["time"].dt.floor("D"), "place"])["depth"].agg(["min", "max"])
    if len(wide := days[days["max"] - days["min"] > _ONE_DEPTH]):
        (day, _), (least, most) = wide.index[0], wide.iloc[0]
        raise SourceKeyError(
            f"{origin} has lst at depths from {least:g} to {most:g} on {day:%Y-%m-%d}. Keep the rows nearest "
            f"the surface, as with `where: {{{depths.name}: {min(least, most, key=abs):g}}}` beside `path`.",
            "where",
            {depths.name: float(min(least, most, key=abs))},
        )


def _without_repeats(rows: pd.DataFrame, name: str, origins: list[str]) -> pd.DataFrame:
    """Drop one place's rows that repeat another or add nothing to it, and refuse those that contradict it."""
    if rows["time"].is_unique:
        return rows
    rows = rows.drop_duplicates(["time", "value"])
    valid = rows.dropna(subset="value")
    clashes = valid[valid.duplicated("time", keep=False)].sort_values("time", kind="stable")
    if len(clashes):
        one, other = clashes.iloc[0], clashes.iloc[1]
        when = "" if name == "depth" else str(one.time).removesuffix(" 00:00:00")
        elsewhere = "" if one.file == other.file else f"{origins[other.file]}, "
        problem = (
            f"{name} has {f'{one.place} {when}'.strip()} twice, with different values: {origins[one.file]}, "
            f"line {one.line}, and {elsewhere}line {other.line}."
        )
        if zone := zone_that_repeats(one.time):
            raise SourceKeyError(
                f"{problem} Clocks repeat that hour when summer time ends. "
                f"State the file's zone, as in `time_zone: {zone}`.",
                "time_zone",
                zone,
            )
        raise SourceKeyError(
            f"{problem} Keep one of the two, or choose rows with `where: {{COLUMN: VALUE}}`.", "where"
        )
    return pd.concat([valid, rows]).drop_duplicates("time")


def _refuse_overlaps(rows: pd.DataFrame, label: str, origins: list[str]) -> None:
    """A daily mean must not be averaged with another file's values of that day, as if it were a reading."""
    if rows["file"].nunique() == 1:
        return
    valid = rows.dropna(subset="value").assign(day=lambda each: each["time"].dt.floor("D"))
    shared = valid[valid.groupby("day")["file"].transform("nunique") > 1]
    for index in shared["file"].unique():
        own = valid[valid["file"] == index]
        clocks = (own["time"] - own["day"]).unique()
        if len(clocks) == 1 and (len(own) > 1 or clocks[0] == pd.Timedelta(0)):
            day = shared.loc[shared["file"] == index, "day"].iloc[0]
            where = " and ".join(origins[each] for each in shared.loc[shared["day"] == day, "file"].unique())
            raise GlstError(f"{label} has {day:%Y-%m-%d} twice, in {where}. Keep one of the two.")


def _refuse_uncovered(tables: dict[str, pd.DataFrame], matches: list[Match]) -> None:
    if any(table.count().any() for table in tables.values()):
        return
    match = matches[0]
    if match.name == "depth" or BUOY_READINGS in match.field.attrs:
        return
    has_readings = np.isfinite(numbers_in(match.field, match.origin, percent=True)).any()
    if has_readings and samples_per_day(match.field["time"].values) > 1:
        raise GlstError(
            f"{match.origin}: {match.name} has several samples a day, but no day is evenly covered by "
            "them. Give readings all through the day, or daily means."
        )
