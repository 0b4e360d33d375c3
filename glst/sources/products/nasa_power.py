"""NASA POWER's daily and hourly CSV files. The title gives the units, which differ between downloads."""

import re
from pathlib import Path

from glst.sources.cf.quantities import AIR, HIGHEST_AIR, LONGWAVE, LOWEST_AIR, PRECIPITATION, SHORTWAVE
from glst.sources.cf.zones import StatedZone, fixed_zone, stated_zone
from glst.sources.formats.tables.cells import Cells
from glst.sources.formats.tables.forms import TableForm
from glst.sources.products.product import Product

_POSITION = r"latitude\W+?(?P<lat>-?[\d.]+)\W+longitude\W+?(?P<lon>-?[\d.]+)"


def _zone(cells: Cells, path: Path) -> StatedZone:
    """POWER's LST is local solar time, in whole hours. Older files state their clock only in their name."""
    found = re.search(r"\bin (UTC|LST)\b", cells.title_text) or re.search(r"_(UTC|LST)\b", path.name)
    if found and found[1] == "UTC":
        return stated_zone("UTC")
    if found and (position := re.search(_POSITION, cells.title_text, re.IGNORECASE)):
        return StatedZone("local solar time", fixed_zone(round(float(position["lon"]) / 15)))
    return StatedZone("UTC or local solar time", None)


PRODUCT = Product(
    table=TableForm(
        known_by=r"NASA/POWER|^YEAR\n(MO\nDY|(MM\nDD\n)?DOY)\n(.*\n)*(T2M|ALLSKY_SFC|PRECTOT)",
        variables={
            "t2m": (AIR, "degC"),
            "t2m_max": (HIGHEST_AIR, "degC"),
            "t2m_min": (LOWEST_AIR, "degC"),
            "t2mdew": ("dew_point_temperature", "degC"),
            "rh2m": ("relative_humidity", "%"),
            "ws10m": ("wind_speed", "m s-1"),
            "ws2m": ("wind_speed", "m s-1"),
            "u10m": ("eastward_wind", "m s-1"),
            "v10m": ("northward_wind", "m s-1"),
            "ps": ("surface_air_pressure", "kPa"),
            "cloud_amt": ("cloud_area_fraction", "%"),
            "allsky_sfc_sw_dwn": (SHORTWAVE, ""),
            "allsky_sfc_lw_dwn": (LONGWAVE, ""),
            "prectotcorr": (PRECIPITATION, ""),
            "prectot": (PRECIPITATION, ""),
        },
        missing=(-999, -99),
        units_in_title=r"^{name}\b.*\((.+)\)[^()\n]*$",
        spellings={"kW-hr/m2/day": "kWh m-2 day-1", "MJ/hr": "MJ m-2 h-1", "Wh/m2": "Wh m-2"},
        amounts="allsky_.*|prectot.*",
        zone=_zone,
        position=_POSITION,
        is_one_place=True,
    )
)
