"""Environment and Climate Change Canada's station data: daily and hourly, from its website or its API."""

import re
from pathlib import Path

from glst.sources.cf.quantities import AIR, HIGHEST_AIR, LOWEST_AIR, PRECIPITATION
from glst.sources.cf.zones import StatedZone, fixed_zone
from glst.sources.formats.tables.cells import Cells
from glst.sources.formats.tables.forms import Flags, TableForm
from glst.sources.products.product import Product

_AMOUNTS = "total_precip(itation)?|precip_amount|précip_tot"
_POSITION = r"^latitude\W+?(?P<lat>-?[\d.]+)\W+longitude\W+?(?P<lon>-?[\d.]+)"


def _zone(cells: Cells, path: Path) -> StatedZone | None:
    """Hours are in the station's standard time, which only its position tells."""
    if cells.column(r".*\(UTC\)|UTC_DATE") is not None:
        return None
    lat, lon = cells.column(r"latitude.*|y"), cells.column(r"longitude.*|x")
    titled = re.search(_POSITION, cells.title_text, re.IGNORECASE | re.MULTILINE)
    texts = titled.groups() if titled else ("", "")
    if lat is not None and lon is not None:
        texts = lat[0], lon[0]
    try:
        zone = fixed_zone(_standard_offset(*(float(text.replace(",", ".")) for text in texts)))
    except ValueError:
        zone = None
    return StatedZone("local standard time", zone, is_certain=False, is_standard_time=True)


def _standard_offset(lat: float, lon: float) -> float:
    """Canada's zones, roughly. A station near a border may be given its neighbour's."""
    if lon > -59.5 and lat < 52:
        return -3.5
    if lon > -67.8 and not 49.2 < lat < 51.5 and lat < 57:
        return -4
    if lon > -90:
        return -5
    if lon > (-110 if lat < 60 else -102):
        return -6
    # The Rockies, and then the border of the Northwest Territories, run north-west.
    return -7 if lon > (-116.5 - 0.7 * (lat - 49) if lat < 60 else -124 - 1.3 * (lat - 60)) else -8


PRODUCT = Product(
    table=TableForm(
        known_by=r"^climate[ _]id(entifier)?\b|^(mean |dew point )?temp flag$|^ID climatologique$",
        variables={
            "mean_temp(erature)?|temp(_moy)?": (AIR, "degC"),
            "max_temp(erature)?|temp_max": (HIGHEST_AIR, "degC"),
            "min_temp(erature)?|temp_min": (LOWEST_AIR, "degC"),
            "dew_point_temp": ("dew_point_temperature", "degC"),
            "rel_hum|relative_humidity": ("relative_humidity", "%"),
            "wind_spd|wind_speed": ("wind_speed", "km h-1"),
            "stn_press|station_pressure": ("surface_air_pressure", "kPa"),
            _AMOUNTS: (PRECIPITATION, "mm"),
        },
        keys={"climate_id(entifier)?|id_climatologique": "station", "x": "lon", "y": "lat"},
        # Missing, gathered over several days, uncertain, or from an incomplete day. Estimates are kept.
        flags=Flags("_(flag|indicateur)", r"^[MNYAFCL^]$"),
        amounts=_AMOUNTS,
        of_past_step="precip_amount",
        zone=_zone,
        position="(?m)" + _POSITION,
        is_one_place=True,
        has_short_rows=True,
    )
)
