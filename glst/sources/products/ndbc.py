"""NDBC's standard meteorological files, in every layout since the 1970s."""

import re
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import GlstError
from glst.sources.formats.tables.cells import Row, cells_under, require_width
from glst.sources.formats.tables.columns import BUOY_READINGS, numbers_in
from glst.sources.products.product import Product, ProductTable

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

_HEADER = re.compile(r"\s*#?YY(YY)? +MM +DD +hh\b")
_RENAMED = {"YY": "year", "YYYY": "year", "MM": "month", "DD": "day", "hh": "hour", "mm": "minute"}
_RENAMED |= {"WD": "WDIR", "BAR": "PRES"}
_NO_VALUE = {"WDIR": 999, "WSPD": 99, "PRES": 9999, "ATMP": 999, "WTMP": 999, "DEWP": 999}
_COLUMNS = ["year", "month", "day", "hour", "minute", *_NO_VALUE]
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


def _split_text(text: str, path: Path) -> ProductTable | None:
    if not _HEADER.match(text):
        return None
    station = next(found[1] for each in _ID_IN_NAME if (found := re.search(each, path.name.lower())))
    return ProductTable(
        cells_under((1, _COLUMNS), _rows(text, path), path),
        station=(station, *POSITIONS.get(station, (np.nan, np.nan))),
        finish=partial(_readings, station, path),
    )


def _rows(text: str, path: Path) -> Iterator[Row]:
    """The cells of `_COLUMNS`. Files that were joined end to end may change layout at each heading."""
    names: list[str] = []
    for number, line in enumerate(text.splitlines(), 1):
        cells = line.split()
        if not cells:
            continue
        if not cells[0].isdigit() and _HEADER.match(line):
            names = _column_names(line, path)
            # The oldest files have no minutes. The last cell, which is added below, stands in for them.
            chosen = itemgetter(*(names.index(name) if name in names else -1 for name in _COLUMNS))
        elif not line.startswith("#"):
            # Files of 2000 have the heading TIDE, but their earlier rows lack that column.
            if len(cells) != len(names) - (names[-1] == "TIDE"):
                require_width((number, cells), len(names), path)
            if len(cells[0]) == 2:
                cells[0] = "19" + cells[0]
            cells.append("0")
            yield number, list(chosen(cells))


def _column_names(line: str, path: Path) -> list[str]:
    names = [_RENAMED.get(name, name) for name in line.replace("#", "").split()]
    if not _NO_VALUE.keys() <= set(names) or len(set(names)) < len(names):
        raise GlstError(
            f"{path} is not NDBC's `stdmet` data: its columns must include {', '.join(_NO_VALUE)}."
        )
    return names


def _readings(station: str, path: Path, table: xr.Dataset) -> xr.Dataset:
    """Numbers with their meanings and units. A weather variable with no reading at all is left out."""
    columns = {
        name: table[name].copy(data=np.where(table[name].values == "MM", "", table[name].values))
        for name in _NO_VALUE
    }
    measured = pd.DataFrame({name: numbers_in(column, path) for name, column in columns.items()})
    readings = _with_derived(measured.mask(measured == pd.Series(_NO_VALUE)), station)
    variables = {
        name: (
            "line",
            readings[name].to_numpy(),
            {"standard_name": meaning, "units": units, BUOY_READINGS: 1},
        )
        for name, (meaning, units) in _MEANINGS.items()
        if name in readings and (name == "WTMP" or readings[name].notna().any())
    }
    return xr.Dataset(variables, table.coords)


def _with_derived(readings: pd.DataFrame, station: str) -> pd.DataFrame:
    speed = readings["WSPD"]
    source = np.radians(readings["WDIR"].mask(speed == 0, 0))  # a calm has no direction
    readings = readings.assign(eastward_wind=-speed * np.sin(source), northward_wind=-speed * np.cos(source))
    # NDBC reduces pressure to sea level. Numbered buoys outside the 45000s are at sea.
    level = _LAKE_LEVELS.get(station, 0 if re.fullmatch(r"(?!45)\d{5}", station) else None)
    if level is not None:
        readings["surface_air_pressure"] = readings.pop("PRES") * np.exp(-level / _SCALE_HEIGHT)
    return readings


PRODUCT = Product(split_text=_split_text)
