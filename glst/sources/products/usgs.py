"""USGS's tab-separated RDB files of daily and instantaneous values.

A heading such as `12345_00010_00003` holds the number of a series, a parameter's code and a statistic's.
"""

import re
from pathlib import Path

import xarray as xr

from glst.sources.cf.quantities import AIR, HIGHEST_AIR, LOWEST_AIR, PRECIPITATION, SHORTWAVE
from glst.sources.cf.variables import leave_out
from glst.sources.formats.tables.cells import Cells, NoDataError
from glst.sources.formats.tables.forms import Flags, TableForm, matches, slug, with_headings
from glst.sources.formats.tables.sensors import keep_shallowest
from glst.sources.products.product import Product

_SERIES = r"(\d+|x(_.*[a-z].*)?)_"  # R's dataRetrieval writes X and the description in place of the number
_MEAN = "(_000(00|03|11))?"  # no statistic, the mean, or an instant
_STATISTICS = {"00001": "a daily maximum", "00002": "a daily minimum", "00008": "a daily median"}
_DEPTH = re.compile(r"(\d*\.?\d+) ?(ft|feet|foot|m|meters?)\b", re.IGNORECASE)
# These give the reason in place of a value: equipment, ice, the season, and so on.
_NO_VALUE = ("Eqp", "Ice", "Ssn", "Dis", "Mnt", "Rat", "Bkw", "Fld", "Dry", "Pr", "Pmp", "Tst", "ZFl", "***")
_FOOT = 0.3048


def _without_formats(cells: Cells, path: Path) -> Cells:
    """The row below the headings gives each column's width and type, as in `5s 15s 20d`."""
    start = 1 if any(re.fullmatch(r"\d+d", cell) for cell in cells.body[0]) else 0
    if len(cells.lines) == start:
        raise NoDataError(f"{path} has headings but no data.")
    return cells._replace(lines=cells.lines[start:], body=cells.body[start:])


def _with_top_sensor(table: xr.Dataset, cells: Cells, path: Path) -> xr.Dataset:
    """A lake's site may have sensors at several depths, which the comments describe."""
    depths = {}
    for name, column in table.items():
        for code, statistic in _STATISTICS.items():
            if matches(rf"{_SERIES}0001[01]_{code}", name):
                leave_out(column, f"{statistic} of the water")
        if column.attrs.get("standard_name") == "lst":
            series = re.escape(slug(name).partition("_")[0])
            found = re.search(rf"^#\W*{series}\W+0001[01]\b(.*)", cells.title_text, re.MULTILINE)
            depths[str(name)] = _depth(found[1] if found else "")
    known = {name: depth for name, depth in depths.items() if depth is not None}
    if known and keep_shallowest(table, known, path):
        for name in depths.keys() - known.keys():
            leave_out(table[name], "its depth is not stated")
    return table


def _depth(description: str) -> float | None:
    """The depth in m that a series' description gives, or implies. None if it says nothing of depth."""
    text = re.split(r"(?:celsius|fahrenheit)(?: \(mean\))?", description.lower())[-1]
    is_other_distance = re.search(r"elev|above|bank|shore|stream|\b(bottom|bed)\b", text)
    if (found := _DEPTH.search(text)) and not is_other_distance:
        return float(found[1]) * (1 if found[2].startswith("m") else _FOOT)
    if re.search(r"\b(top|near.surface|at surface|upper)\b|^\W*surface", text):
        return 0.0
    return float("inf") if re.search(r"\b(bottom|bed|lower|mid|middle|deep)\b", text) else None


PRODUCT = Product(
    table=TableForm(
        known_by=with_headings("agency.cd", "site.no"),
        variables={
            f"{_SERIES}00010{_MEAN}|wtemp(_inst)?": ("lst", "degC"),
            f"{_SERIES}00011{_MEAN}": ("lst", "degF"),
            f"{_SERIES}00010_0000[128]": ("", "degC"),
            f"{_SERIES}00020{_MEAN}": (AIR, "degC"),
            f"{_SERIES}00021{_MEAN}": (AIR, "degF"),
            f"{_SERIES}00020_00001": (HIGHEST_AIR, "degC"),
            f"{_SERIES}00020_00002": (LOWEST_AIR, "degC"),
            f"{_SERIES}62625{_MEAN}": ("wind_speed", "m s-1"),
            f"{_SERIES}00035{_MEAN}": ("wind_speed", "mph"),
            f"{_SERIES}00052{_MEAN}": ("relative_humidity", "%"),
            f"{_SERIES}62608{_MEAN}": (SHORTWAVE, "W m-2"),
            f"{_SERIES}00045_00006": (PRECIPITATION, "inch day-1"),
        },
        keys={"site_no": "station"},
        missing=(-999999, *_NO_VALUE),
        flags=Flags("_cd", "[<>]"),  # the true value is only known to be lower or higher
        is_one_place=True,
        has_short_rows=True,
        has_sections=True,
        prepare=_without_formats,
        finish=_with_top_sensor,
    )
)
