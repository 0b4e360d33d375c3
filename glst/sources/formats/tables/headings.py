"""What a column's heading says: its name, its units, and whether it dates or places the row."""

import re
import unicodedata
from typing import NamedTuple

from glst.sources.cf.quantities import CANONICAL_NAME, by_spelling
from glst.sources.hints import Hints


def compact(text: str) -> str:
    """Letters and digits only, in lower case."""
    return re.sub(r"[\W_]", "", text).lower()


_KEYS = by_spelling(
    {
        "datetime": "datetime timestamp validtime timestampstart timestampend systemtimestart unixtime "
        "dateheure datumzeit fechatiempo fechahora datahora dataora",
        "date": "date datum fecha",
        "time": "time",
        "year": "year yyyy yr",
        "month": "month mo",
        "day": "day dd dy",
        "day_of_year": "dayofyear doy yday",
        "hour": "hour hh hr",
        "minute": "minute",
        "zone": "timezone tz tzcd utcoffset gmtoffset",
        "lake": "lake lakename",
        "station": "station stationid",
        "lat": "lat latitude",
        "lon": "lon long longitude",
    }
)
# Beside CF's names, those of GLM, LakeEnsemblR and GLERL's station files.
_MEANINGS = {compact(name): name for name in CANONICAL_NAME} | by_spelling(
    {
        "air_temperature": "airtemp",
        "cloud_area_fraction": "cloudcover",
        "depth": "meandepth",
        "dew_point_temperature": "dewpoint",
        "ice_concentration": "icecover",
        "lst": "watertemperature watertemp surfacewatertemperature lswt",
        "lwe_precipitation_rate": "precipitationmillimeterperday",
        "relative_humidity": "relhum",
        "surface_air_pressure": "surfacelevelbarometricpressure",
        "surface_downwelling_longwave_flux_in_air": "longwave longwaveradiationdownwelling",
        "surface_downwelling_shortwave_flux_in_air": "shortwave shortwaveradiationdownwelling",
        "wind_speed": "tenmeterelevationwindspeed",
    }
)
_CLOCK_NAME = "(?P<name>datetime|timestamp|date|time)"
_ZONE_NAME = "(?P<zone>utc|gmt|local|lst|(?:[aecmp]|ak|nz|ae)[sd]t|[cew]es?t)"
_NAMES_WITH_ZONE = re.compile(_CLOCK_NAME + _ZONE_NAME), re.compile(_ZONE_NAME + _CLOCK_NAME)
_OFFSET_AS_SUFFIX = re.compile(r"(date.?time|date|time)\W+((?:utc|gmt) ?[-+] ?[\d:]+)", re.I)
_WITH_UNITS = re.compile(r"(.*?) ?(?:[(\[](.*)[)\]]|, ?(.*))?")
_UNITS_AS_SUFFIX = re.compile(
    r"(.+)_(celsius|kelvin|fahrenheit|deg[cf]|percent|pascal|meter|(?:meter|millimeter|watt)per[a-z]+)", re.I
)


class Heading(NamedTuple):
    name: str
    units: str
    key: str | None  # for a column that dates or places the row
    meaning: str | None


def read_heading(text: str, hints: Hints) -> Heading:
    text = " ".join(unicodedata.normalize("NFKC", text).lstrip("#").split())
    name, bracketed, after_comma = _WITH_UNITS.fullmatch(text).groups("")  # type: ignore[union-attr]
    stem, suffix = found.groups() if (found := _UNITS_AS_SUFFIX.fullmatch(name)) else (name, "")
    stated: dict[str, str] = {compact(heading): key for key, heading in hints.columns.items()}
    key = stated.get(compact(name)) or stated.get(compact(text))
    plain, zone = _without_zone(name)
    usual = _KEYS.get(plain)
    if not key and usual not in hints.columns and not (usual == "datetime" and "date" in hints.columns):
        key = usual
    # Words after a comma may name a statistic, as in "air temperature, max": they must pass as units.
    meaning = _MEANINGS.get(compact(name)) or _MEANINGS.get(compact(stem))
    return Heading(name, spell_units(bracketed or after_comma or suffix or zone), key, meaning)


def _without_zone(name: str) -> tuple[str, str]:
    """Split a heading such as `datetime_utc` or `Date Time - GMT -04:00` into a compact name and a zone."""
    if found := _OFFSET_AS_SUFFIX.fullmatch(name):
        return compact(found[1]), found[2]
    for form in _NAMES_WITH_ZONE:
        if found := form.fullmatch(compact(name)):
            return found["name"], found["zone"].upper()
    return compact(name), ""


def spell_units(text: str) -> str:
    """`MetersPerSecond` and `[m/s]` as pint reads them."""
    text = text.replace("º", "°").replace("Â", "")  # Excel puts Â before ° and ² when it misreads UTF-8
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip()
    text = found[1] if (found := re.fullmatch(r"[(\[]([^()]*)[)\]]", text)) else text
    text = text.strip()
    if re.fullmatch(r"([mck]?m|ft|in)([ /](s|h|d|day)(-1)?)?", text, re.I):
        return text.lower()
    if re.fullmatch(r"[A-Za-z]{5,}", text) and not text.lower().startswith("deg"):
        text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
        return re.sub(r" squared", "2", text).replace(" per ", "/")
    return text
