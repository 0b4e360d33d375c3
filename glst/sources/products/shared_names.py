"""Variable names that several weather centres use, and how to tell which centre wrote a file."""

import re
from typing import Any

from glst.sources.cf.quantities import (
    LAND_MASK,
    LATENT,
    LONGWAVE,
    SENSIBLE,
    SHORTWAVE,
    by_spelling,
)
from glst.sources.cf.times import CLOSING, SNAPSHOT
from glst.sources.products.product import StoredField

# These mean the same whoever wrote them.
_COMMON = by_spelling(
    {
        "air_temperature": "t2m var_2t 2m_temperature",
        "dew_point_temperature": "d2m var_2d 2m_dewpoint_temperature",
        "eastward_wind": "u10 var_10u 10m_u_component_of_wind",
        "northward_wind": "v10 var_10v 10m_v_component_of_wind",
        "cloud_area_fraction": "tcc total_cloud_cover",
        "surface_air_pressure": "sp surface_pressure",
        LAND_MASK: "lsm land_sea_mask landmask land_l1 land_cover_0__sea_1__land_surface",
    }
)
# ecCodes gives these names to every centre's fields, so only the centre tells their sign.
GRIB_RATES = by_spelling(
    {
        SHORTWAVE: "avg_sdswrf sdswrf dswrf",
        LONGWAVE: "avg_sdlwrf sdlwrf dlwrf",
        LATENT: "avg_slhtf slhtf lhtfl",
        SENSIBLE: "avg_ishf ishf shtfl",
        "surface_net_downward_shortwave_flux": "avg_snswrf",
        "surface_net_downward_longwave_flux": "avg_snlwrf",
        "lwe_precipitation_rate": "avg_tprate prate",
        "lwe_water_evaporation_rate": "avg_ie",
    }
)
# glst counts these as positive upward. ECMWF counts every flux as positive downward.
POSITIVE_UPWARD = {LATENT, SENSIBLE, "lwe_water_evaporation_rate"}


def shared_attributes(field: StoredField) -> dict[str, Any] | None:
    """The true attributes of a field that no product has claimed, if its name is a common one."""
    if has_unknown_sign(field):
        return {"standard_name": ""}
    standard, centre = _COMMON.get(field.name, ""), centre_of(field)
    if not standard or (standard.endswith("ward_wind") and _is_along_grid(field)):
        return None
    return {"standard_name": standard, CLOSING: centre == "kwbc", SNAPSHOT: centre == "ecmf"}


def has_unknown_sign(field: StoredField) -> bool:
    """Whether this is a flux from GRIB that ecCodes calls "upward" whatever its sign is."""
    return GRIB_RATES.get(field.name) in POSITIVE_UPWARD and "GRIB_stepType" in field.attrs


def centre_of(field: StoredField) -> str:
    """GRIB's code of the centre that made a field: "ecmf" for ECMWF, "kwbc" for NCEP. Empty if unknown."""
    if stated := field.attrs.get("GRIB_centre", field.file_attrs.get("GRIB_centre")):
        return str(stated)
    makers = field.file_text("institution", "DATA_SOURCE")
    is_ecmwf = re.search("ecmwf|european centre", makers) or "grib_to_netcdf" in field.file_text("history")
    return "ecmf" if is_ecmwf else ""


def _is_along_grid(field: StoredField) -> bool:
    """Winds along the axes of a projected grid, such as WRF's, point neither east nor north."""
    projected = not str(field.attrs.get("GRIB_gridType", "regular")).startswith("regular")
    return "MAP_PROJ" in field.file_attrs or bool(projected and field.attrs.get("GRIB_uvRelativeToGrid"))
