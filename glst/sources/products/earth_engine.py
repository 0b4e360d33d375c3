"""Tables that Google Earth Engine exports, and those that are downloaded from its charts.

They state no units. The bands of ERA5 and ERA5-Land have their own, but most others are scaled by the script
that made the table, so their units are asked for.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from glst.sources.cf.quantities import AIR, HIGHEST_AIR, LONGWAVE, LOWEST_AIR, PRECIPITATION, SHORTWAVE
from glst.sources.formats.tables.cells import Cells, Row, find_header, text_rows
from glst.sources.formats.tables.forms import TableForm
from glst.sources.hints import Hints
from glst.sources.products.product import Product

_GEOMETRY = re.compile(r'"\{""(geodesic|type)"".*\}"')
_DATE_IN_ID = re.compile(r"(?<!\d)((?:19|20)\d\d)_?([01]\d)_?([0-3]\d)(?:T([0-2]\d)|(?=\d{6}(?!\d))|(?!\d))")


def _split_text(text: str, path: Path) -> Iterator[Row] | None:
    """Drop each row's copy of the lake's outline, which may be longer than a cell can be."""
    if not text[: text.find("\n")].rstrip('"\r').endswith(".geo"):
        return None
    return text_rows(_GEOMETRY.sub("", text), path, Hints())


def with_dates_of_images(cells: Cells, path: Path) -> Cells:
    """A table with no dates has them in the ids of its images, such as `LC08_024030_20210602`."""
    ids = cells.column("system:index")
    if ids is None or find_header([cells.header], Hints()) is not None:
        return cells
    found = [_DATE_IN_ID.search(each) for each in ids]
    dates = [f"{each[1]}-{each[2]}-{each[3]} {each[4] or '00'}:00" for each in found if each]
    return cells.with_columns({"date": np.array(dates, object)}) if len(dates) == len(ids) else cells


PRODUCT = Product(
    table=TableForm(
        known_by=r"^(system:(index|time_start)|\.geo)$",
        variables={
            "lst_day_1km|st_b(6|10)": ("lst", ""),
            "lst_night_1km": ("lst", ""),
            "temperature_2m|mean_2m_air_temperature": (AIR, "K"),
            "temperature_2m_max|maximum_2m_air_temperature": (HIGHEST_AIR, "K"),
            "temperature_2m_min|minimum_2m_air_temperature": (LOWEST_AIR, "K"),
            "dewpoint_temperature_2m|dewpoint_2m_temperature": ("dew_point_temperature", "K"),
            "u_component_of_wind_10m": ("eastward_wind", "m s-1"),
            "v_component_of_wind_10m": ("northward_wind", "m s-1"),
            "surface_pressure": ("surface_air_pressure", "Pa"),
            "surface_solar_radiation_downwards_sum": (SHORTWAVE, "J m-2 day-1"),
            "surface_solar_radiation_downwards_hourly": (SHORTWAVE, "J m-2 h-1"),
            "surface_thermal_radiation_downwards_sum": (LONGWAVE, "J m-2 day-1"),
            "surface_thermal_radiation_downwards_hourly": (LONGWAVE, "J m-2 h-1"),
            "total_precipitation_sum": (PRECIPITATION, "m day-1"),
            "total_precipitation_hourly": (PRECIPITATION, "m h-1"),
        },
        of_past_step=".*_hourly",
        decimal=".",
        prepare=with_dates_of_images,
    ),
    split_text=_split_text,
)
