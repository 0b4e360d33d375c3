"""CFSR and CFSv2, from NCEP: as GRIB, and as the netCDF files that NCAR, wgrib2 and CDO make of it."""

import re
from typing import Any

from glst.sources.cf.quantities import (
    LATENT,
    LONGWAVE,
    SENSIBLE,
    SHORTWAVE,
)
from glst.sources.cf.times import CLOSING, RUNNING
from glst.sources.products.product import Product, StoredField
from glst.sources.products.shared_names import GRIB_RATES, centre_of, has_unknown_sign

_CFSR_PROCESSES = (197, 198, 199)  # NCEP's numbers for CFSR and for CDAS, which continues it as CFSv2
_THREDDS_PROCESS = "Analysis_or_forecast_generating_process_identifier_defined_by_originating_centre"
# NCEP's fields as NCAR's subsetter and THREDDS name them.
_NCEP_MEAN = r"(_l1_(fcst)?avg(_\d+)?|_surface_(mixed_intervals|\d+_hour)_average)"
_CONVERTED_MEAN = r"(s?d[sl]wrf|lhtfl|shtfl|slhtf|ishf|prate)(_surface)?|avg_(sd[sl]wrf|slhtf|ishf)"
_NCEP = {
    r"tmp_l103|temperature_height_above_ground": "air_temperature",
    r"u_grd_l103|u-component_of_wind_height_above_ground": "eastward_wind",
    r"v_grd_l103|v-component_of_wind_height_above_ground": "northward_wind",
    r"pres_l1|pressure_surface": "surface_air_pressure",
    rf"(dswrf|downward_short-wave_radiation_flux){_NCEP_MEAN}": SHORTWAVE,
    rf"(dlwrf|downward_long-wave_rad(p|iation)_flux){_NCEP_MEAN}": LONGWAVE,
    rf"(lhtfl|latent_heat_net_flux){_NCEP_MEAN}": LATENT,
    rf"(shtfl|sensible_heat_net_flux){_NCEP_MEAN}": SENSIBLE,
    rf"(prate|precipitation_rate){_NCEP_MEAN}": "lwe_precipitation_rate",
}


def _true_attributes(field: StoredField) -> dict[str, Any] | None:
    name = field.name
    if name in GRIB_RATES and centre_of(field) == "kwbc":
        running = field.attrs.get("GRIB_stepType") == "avg"
        return {"standard_name": GRIB_RATES[name], RUNNING: running, CLOSING: True}
    # wgrib2 and CDO drop the intervals. Other NCEP products have these names, so the user says what they are.
    is_converted = name.endswith("_surface") or _is_ncep_through_cdo(field)
    if is_converted and re.fullmatch(_CONVERTED_MEAN, name) and not has_unknown_sign(field):
        return {RUNNING: True}
    for pattern, standard in _NCEP.items():
        if re.fullmatch(pattern, name):
            return {"standard_name": standard, RUNNING: bool(re.search(_NCEP_MEAN, name)), CLOSING: True}
    return None


def _is_ncep_through_cdo(field: StoredField) -> bool:
    return "CDI" in field.file_attrs and "Environmental Prediction" in str(
        field.file_attrs.get("institution")
    )


def _is_cfsr(field: StoredField) -> bool:
    """Whether the GRIB header, THREDDS's attributes or the file's title say CFSR or CFSv2."""
    is_ncep_grib2 = centre_of(field) == "kwbc" and field.attrs.get("GRIB_edition") == 2
    return bool(
        (is_ncep_grib2 and field.attrs.get("GRIB_generatingProcessIdentifier") in _CFSR_PROCESSES)
        or re.search(r"\((cdas|cfsr)\)", field.file_text(_THREDDS_PROCESS))
        or re.match(r"(ncep.)?(cfsr|cfsv2|climate forecast system)\b", field.file_text("title"))
    )


PRODUCT = Product(true_attributes=_true_attributes, identifies=_is_cfsr)
