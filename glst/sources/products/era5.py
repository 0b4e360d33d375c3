"""ERA5 and ERA5-Land, from ECMWF. `glst.sources.formats.totals` tells their totals apart."""

import re
from typing import Any

from glst.sources.cf.quantities import (
    LATENT,
    LONGWAVE,
    NEGATED,
    SENSIBLE,
    SHORTWAVE,
    by_spelling,
)
from glst.sources.cf.times import PAST_HOUR, TOTAL
from glst.sources.products.product import Product, StoredField
from glst.sources.products.shared_names import GRIB_RATES, POSITIVE_UPWARD, centre_of

_ECMWF_TOTALS = by_spelling(
    {
        SHORTWAVE: "ssrd surface_solar_radiation_downwards",
        LONGWAVE: "strd surface_thermal_radiation_downwards",
        LATENT: "slhf surface_latent_heat_flux",
        SENSIBLE: "sshf surface_sensible_heat_flux",
        "surface_net_downward_shortwave_flux": "ssr surface_net_solar_radiation",
        "surface_net_downward_longwave_flux": "str surface_net_thermal_radiation",
        "lwe_precipitation_rate": "tp total_precipitation",
        "lwe_water_evaporation_rate": "e evaporation",
    }
)
_ECMWF_RATES = by_spelling(
    {
        SHORTWAVE: "msdwswrf mean_surface_downward_short_wave_radiation_flux",
        LONGWAVE: "msdwlwrf mean_surface_downward_long_wave_radiation_flux",
        LATENT: "mslhf mean_surface_latent_heat_flux",
        SENSIBLE: "msshf mean_surface_sensible_heat_flux",
        "surface_net_downward_shortwave_flux": "msnswrf mean_surface_net_short_wave_radiation_flux",
        "surface_net_downward_longwave_flux": "msnlwrf mean_surface_net_long_wave_radiation_flux",
        "lwe_precipitation_rate": "mtpr mean_total_precipitation_rate",
        "lwe_water_evaporation_rate": "mer mean_evaporation_rate",
    }
)


def _true_attributes(field: StoredField) -> dict[str, Any] | None:
    name, attrs, is_ecmwf = field.name, field.attrs, centre_of(field) == "ecmf"
    if name in _ECMWF_TOTALS and (is_ecmwf or _is_ecmwf_total(attrs)):
        return _ecmwf_total(_ECMWF_TOTALS[name], attrs)
    if name in _ECMWF_RATES or (name in GRIB_RATES and is_ecmwf):
        standard = (_ECMWF_RATES | GRIB_RATES)[name]
        past_hour = attrs.get("GRIB_stepType") != "instant"
        return {"standard_name": standard, NEGATED: standard in POSITIVE_UPWARD, PAST_HOUR: past_hour}
    return None


def _is_ecmwf_total(attrs: dict[Any, Any]) -> bool:
    """Judge by the field's own attributes, for a field that has lost those of its file."""
    units = str(attrs.get("units"))
    return units.startswith("J") or "GRIB_paramId" in attrs or (units[:1] == "m" and "short_name" in attrs)


def _ecmwf_total(standard: str, attrs: dict[Any, Any]) -> dict[str, Any]:
    as_served = re.fullmatch(r"J ?m\W*2|m( of water equivalent)?", str(attrs.get("units", "J m-2")))
    if standard in POSITIVE_UPWARD and not as_served:
        # Whoever changed the units may have changed the sign too, and ECMWF's standard name says "upward".
        return {"standard_name": "", PAST_HOUR: True}
    return {"standard_name": standard, NEGATED: standard in POSITIVE_UPWARD, PAST_HOUR: True, TOTAL: True}


PRODUCT = Product(true_attributes=_true_attributes)
