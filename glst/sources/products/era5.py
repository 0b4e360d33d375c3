"""ERA5 and ERA5-Land, from ECMWF. `glst.sources.formats.totals` tells the totals of their grids apart."""

import logging
import re
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from glst.sources.cf.quantities import (
    LATENT,
    LONGWAVE,
    NEGATED,
    SENSIBLE,
    SHORTWAVE,
    by_spelling,
)
from glst.sources.cf.times import PAST_HOUR, TOTAL
from glst.sources.formats.tables.cells import Cells
from glst.sources.formats.tables.columns import DECIMALS, numbers_in
from glst.sources.formats.tables.forms import STEP_SECONDS, TableForm, matches
from glst.sources.products.product import Product, StoredField
from glst.sources.products.shared_names import GRIB_RATES, POSITIVE_UPWARD, centre_of

log = logging.getLogger(__name__)
_TABLE_TOTALS = "ssrd|strd|tp"
_SECOND, _HOUR = pd.Timedelta(1, "s"), pd.Timedelta(1, "h")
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


def _with_totals_of_hours(table: xr.Dataset, cells: Cells, path: Path) -> xr.Dataset:
    """A table made from ERA5-Land's grids keeps their running totals, which are taken apart here."""
    names = [
        name for name in table if matches(_TABLE_TOTALS, name) and table[name].attrs.get(STEP_SECONDS) == 3600
    ]
    for name in [name for name in table if matches(_TABLE_TOTALS, name) and name not in names]:
        table[name].attrs.pop(STEP_SECONDS, None)  # at any other step they may be sums, means or samples
    if not names:
        return table
    places = pd.factorize(table["station"].values)[0] if "station" in table.coords else 0
    totals = pd.DataFrame({name: numbers_in(table[name], path) for name in names})
    rows = totals.assign(place=places, time=table["time"].values).sort_values(["place", "time"])
    day = (rows["time"] - _SECOND).dt.floor("D")
    before = rows.groupby(["place", day])[[*names, "time"]].shift()
    change = rows[names] - before[names]
    # A running total never falls within a day, beyond its rounding. An hour's sunshine and rain do.
    if (change < -1e-3 * rows[names].max()).any(axis=None) or not (change > 0).any(axis=None):
        return table
    log.info("%s has ERA5-Land's totals since 00 UTC. They are taken apart into hours.", path)
    hourly = change.where(rows["time"] - before["time"] == _HOUR, axis=0).clip(lower=0)
    hourly = hourly.mask(rows["time"] - day == _HOUR, rows[names], axis=0).sort_index()
    for name in names:
        attrs = {key: value for key, value in table[name].attrs.items() if key != DECIMALS}
        table[name] = "line", hourly[name].to_numpy(), attrs
    return table


PRODUCT = Product(
    table=TableForm(
        known_by=r"^(valid_)?time\n(.*\n)*(?-i:t2m|d2m|ssrd|strd)$",
        variables={
            "t2m": ("air_temperature", "K"),
            "d2m": ("dew_point_temperature", "K"),
            "u10": ("eastward_wind", "m s-1"),
            "v10": ("northward_wind", "m s-1"),
            "sp": ("surface_air_pressure", "Pa"),
            "tcc": ("cloud_area_fraction", "fraction"),
            "ssrd": (SHORTWAVE, "J m-2"),
            "strd": (LONGWAVE, "J m-2"),
            "tp": ("lwe_precipitation_rate", "m"),
        },
        amounts=_TABLE_TOTALS,
        of_past_step=_TABLE_TOTALS,
        is_one_place=True,
        finish=_with_totals_of_hours,
    ),
    true_attributes=_true_attributes,
)
