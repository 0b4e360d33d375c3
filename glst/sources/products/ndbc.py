"""NDBC's standard meteorological files, in every layout since the 1970s."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import GlstError
from glst.sources.formats.blank_separated import dates_from_parts, read_rows

# Latitude and longitude in 2024, from NDBC. Moorings have moved by up to 6 km.
POSITIONS = {
    "45001": (48.061, -87.793),
    "45002": (45.344, -86.411),
    "45003": (45.351, -82.840),
    "45004": (47.585, -86.585),
    "45005": (41.677, -82.398),
    "45006": (47.335, -89.793),
    "45007": (42.674, -87.026),
    "45008": (44.283, -82.416),
    "45012": (43.621, -77.401),
}
_LAKE_LEVELS = dict(zip(POSITIONS, (183, 176, 176, 183, 174, 183, 176, 176, 75), strict=True))  # m
_SCALE_HEIGHT = 8300.0  # m, of air at 10 C
READINGS = "buoy_readings"  # an attribute: the column's days follow `buoy_days`

_HEADER = re.compile(r"\s*#?YY(YY)? +MM +DD +hh\b")
_RENAMED = {"YY": "year", "YYYY": "year", "MM": "month", "DD": "day", "hh": "hour", "mm": "minute"}
_RENAMED |= {"WD": "WDIR", "BAR": "PRES"}
_NO_VALUE = {"WDIR": 999, "WSPD": 99, "PRES": 9999, "ATMP": 999, "WTMP": 999, "DEWP": 999}
_MEANINGS = {
    "WTMP": ("lst", "degC"),
    "ATMP": ("air_temperature", "degC"),
    "DEWP": ("dew_point_temperature", "degC"),
    "WSPD": ("wind_speed", "m s-1"),
    "eastward_wind": ("eastward_wind", "m s-1"),
    "northward_wind": ("northward_wind", "m s-1"),
    "surface_air_pressure": ("surface_air_pressure", "hPa"),
    "PRES": ("air_pressure_at_mean_sea_level", "hPa"),
}
_ID_IN_NAME = (r"^([a-z0-9]{5})[h1-9a-c]\d{4}\.", r"(?<!\d)(\d{5})(?!\d)", r"^([^.]*)")


def is_buoy(text: str) -> bool:
    return bool(_HEADER.match(text))


def read_buoy(text: str, path: Path) -> tuple[xr.Dataset, str, float, float]:
    """Readings along `line`, and the buoy's id and position. Weather with no reading is left out."""
    station = next(found[1] for each in _ID_IN_NAME if (found := re.search(each, path.name.lower())))
    rows = _rows(text, path)
    rows["year"] += 1900 * (rows["year"] < 100)
    stamps = dates_from_parts(rows.filter(["year", "month", "day", "hour", "minute"]), path)
    measured = rows[list(_NO_VALUE)]
    readings = _with_derived(measured.mask(measured == pd.Series(_NO_VALUE)), station)
    columns = {
        name: ("line", readings[name].to_numpy(), {"standard_name": meaning, "units": units, READINGS: 1})
        for name, (meaning, units) in _MEANINGS.items()
        if name in readings and (name == "WTMP" or readings[name].notna().any())
    }
    table = xr.Dataset(columns, {"line": rows.index, "time": ("line", stamps)})
    return table, station, *POSITIONS.get(station, (np.nan, np.nan))


def _rows(text: str, path: Path) -> pd.DataFrame:
    """Files joined end to end may change layout at each line of headings."""
    blocks: list[tuple[list[str], dict[int, str]]] = []
    for number, line in enumerate(text.splitlines(), 1):
        if _HEADER.match(line):
            blocks.append(([_RENAMED.get(name, name) for name in line.replace("#", "").split()], {}))
        elif line.strip() and not line.startswith("#"):
            blocks[-1][1][number] = line
    if any(not _NO_VALUE.keys() <= set(names) or len(set(names)) < len(names) for names, _ in blocks):
        raise GlstError(
            f"{path} is not NDBC's `stdmet` data: its columns must include {', '.join(_NO_VALUE)}."
        )
    # Files of 2000 head TIDE, which their earlier rows lack.
    rows = pd.concat([read_rows(lines, names, path, names[-1] == "TIDE") for names, lines in blocks])
    return rows.fillna({"minute": 0})


def _with_derived(readings: pd.DataFrame, station: str) -> pd.DataFrame:
    speed = readings["WSPD"]
    source = np.radians(readings["WDIR"].mask(speed == 0, 0))  # a calm has no direction
    readings = readings.assign(eastward_wind=-speed * np.sin(source), northward_wind=-speed * np.cos(source))
    # NDBC reduces pressure to sea level. Numbered buoys outside the 45000s are at sea.
    level = _LAKE_LEVELS.get(station, 0 if re.fullmatch(r"(?!45)\d{5}", station) else None)
    if level is not None:
        readings["surface_air_pressure"] = readings.pop("PRES") * np.exp(-level / _SCALE_HEIGHT)
    return readings


def buoy_days(readings: pd.Series, name: str) -> pd.Series:
    """Means of each day's four quarters. Weather needs them all; water, which varies little, needs one."""
    quarters = readings.groupby(pd.DatetimeIndex(readings.index).floor("6h")).mean()
    days = quarters.groupby(pd.DatetimeIndex(quarters.index).floor("D"))
    return days.mean().where(days.count() >= (1 if name == "lst" else 4))
