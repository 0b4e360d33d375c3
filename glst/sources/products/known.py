"""What the usual products mean by their own names, and what their files leave unsaid or get wrong."""

import re
from typing import Any

import xarray as xr

from glst.sources.cf.quantities import GLSEA_ICE_CODE, ICE_CODE, LAND_MASK, NEGATED, by_spelling, fold
from glst.sources.cf.times import CLOSING, PAST_HOUR, RUNNING, SNAPSHOT

SHORTWAVE = "surface_downwelling_shortwave_flux_in_air"
LONGWAVE = "surface_downwelling_longwave_flux_in_air"
LATENT = "surface_upward_latent_heat_flux"
SENSIBLE = "surface_upward_sensible_heat_flux"
TOTAL = "glst_total"  # an attribute: the field is one of ECMWF's hourly totals
PAST_HOUR_STATED = "glst_past_hour_stated"  # another: the user has said that they are of single hours
_GLSEA_FILE = re.compile(r"\d{4}_\d{3}_glsea")  # as GLERL names the daily grids
_CFSR_PROCESSES = (197, 198, 199)  # NCEP's numbers for CFSR and for CDAS, which continues it as CFSv2
_THREDDS_PROCESS = "Analysis_or_forecast_generating_process_identifier_defined_by_originating_centre"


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
# ecCodes gives these names to every centre's fields, so only the centre tells their sign.
_GRIB_RATES = by_spelling(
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
_POSITIVE_UPWARD = {LATENT, SENSIBLE, "lwe_water_evaporation_rate"}  # here; at ECMWF nothing is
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


def explained(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset, with the true standard name, sign and timing on each field of a known product."""
    dataset = dataset.copy()
    for name in dataset.data_vars:
        variable = dataset.variables[name]
        variable.attrs = variable.attrs | _facts(fold(name), variable.attrs, dataset.attrs)
    return dataset


def is_cfsr(attrs: dict[Any, Any], header: dict[Any, Any]) -> bool:
    """Whether a field's GRIB header, or its file's title or THREDDS attributes, say it is CFSR or CFSv2."""
    is_ncep_grib2 = _centre(attrs, header) == "kwbc" and attrs.get("GRIB_edition") == 2
    return bool(
        (is_ncep_grib2 and attrs.get("GRIB_generatingProcessIdentifier") in _CFSR_PROCESSES)
        or re.search(r"\((cdas|cfsr)\)", _text(header, _THREDDS_PROCESS))
        or re.match(r"(ncep.)?(cfsr|cfsv2|climate forecast system)\b", _text(header, "title"))
    )


def _facts(name: str, attrs: dict[Any, Any], header: dict[Any, Any]) -> dict[str, Any]:
    centre = _centre(attrs, header)
    if name in ("sst", "lst") and _is_glsea(header):
        return {ICE_CODE: GLSEA_ICE_CODE}
    if name in _ECMWF_TOTALS and (centre == "ecmf" or _is_ecmwf_total(name, attrs)):
        return _ecmwf_total(_ECMWF_TOTALS[name], attrs)
    if name in _ECMWF_RATES or (name in _GRIB_RATES and centre == "ecmf"):
        standard = (_ECMWF_RATES | _GRIB_RATES)[name]
        past_hour = attrs.get("GRIB_stepType") != "instant"
        return {"standard_name": standard, NEGATED: standard in _POSITIVE_UPWARD, PAST_HOUR: past_hour}
    if name in _GRIB_RATES and centre == "kwbc":
        running = attrs.get("GRIB_stepType") == "avg"
        return {"standard_name": _GRIB_RATES[name], RUNNING: running, CLOSING: True}
    if name in _GRIB_RATES and _GRIB_RATES[name] in _POSITIVE_UPWARD and "GRIB_stepType" in attrs:
        return {"standard_name": ""}  # ecCodes says "upward" whatever the sign
    # wgrib2 and CDO drop the intervals. Other NCEP products have these names, so the user says what they are.
    if re.fullmatch(_CONVERTED_MEAN, name) and (name.endswith("_surface") or _is_ncep_through_cdo(header)):
        return {RUNNING: True}
    for pattern, standard in _NCEP.items():
        if re.fullmatch(pattern, name):
            return {"standard_name": standard, RUNNING: bool(re.search(_NCEP_MEAN, name)), CLOSING: True}
    if (
        name == "ice"
        and attrs.get("units") == "%"
        and "oisst" in fold(header.get("title", "") + str(header.get("id")))
    ):
        return {"standard_name": "sea_ice_area_fraction", "units": "1"}
    standard = _COMMON.get(name, "")
    if not standard or (standard.endswith("ward_wind") and _along_grid(attrs, header)):
        return {}
    return {"standard_name": standard, CLOSING: centre == "kwbc", SNAPSHOT: centre == "ecmf"}


def _centre(attrs: dict[Any, Any], header: dict[Any, Any]) -> str:
    if stated := attrs.get("GRIB_centre", header.get("GRIB_centre")):
        return str(stated)
    makers = _text(header, "institution", "DATA_SOURCE")
    is_ecmwf = re.search("ecmwf|european centre", makers) or "grib_to_netcdf" in _text(header, "history")
    return "ecmf" if is_ecmwf else ""


def _text(header: dict[Any, Any], *keys: str) -> str:
    return " ".join(str(header.get(key, "")) for key in keys).lower()


def _is_glsea(header: dict[Any, Any]) -> bool:
    """A history lists paths, so there the word alone may be just a folder's name."""
    return "glsea" in _text(header, "title", "id", "summary") or bool(
        _GLSEA_FILE.search(_text(header, "history", "source"))
    )


def _is_ncep_through_cdo(header: dict[Any, Any]) -> bool:
    return "CDI" in header and "Environmental Prediction" in str(header.get("institution"))


def _is_ecmwf_total(name: str, attrs: dict[Any, Any]) -> bool:
    """For a field that has lost its file's header."""
    units = str(attrs.get("units"))
    return units.startswith("J") or "GRIB_paramId" in attrs or (units[:1] == "m" and "short_name" in attrs)


def _ecmwf_total(standard: str, attrs: dict[Any, Any]) -> dict[str, Any]:
    as_served = re.fullmatch(r"J ?m\W*2|m( of water equivalent)?", str(attrs.get("units", "J m-2")))
    if standard in _POSITIVE_UPWARD and not as_served:
        # Whoever changed the units may have changed the sign too, and ECMWF's standard name says "upward".
        return {"standard_name": "", PAST_HOUR: True}
    return {"standard_name": standard, NEGATED: standard in _POSITIVE_UPWARD, PAST_HOUR: True, TOTAL: True}


def _along_grid(attrs: dict[Any, Any], header: dict[Any, Any]) -> bool:
    """Winds along the axes of a projected grid, as WRF's are, point neither east nor north."""
    projected = not str(attrs.get("GRIB_gridType", "regular")).startswith("regular")
    return "MAP_PROJ" in header or bool(projected and attrs.get("GRIB_uvRelativeToGrid"))
