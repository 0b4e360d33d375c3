"""The canonical variables: their names, units and possible values."""

from typing import Any, Literal, NamedTuple

Role = Literal["forcing", "target", "depth", "ice", "any"]


class Quantity(NamedTuple):
    """Canonical units and the values possible in them. The limits shut out -99, -999 and 9999."""

    units: str
    low: float = -1e30
    high: float = 1e30
    daily_high: float | None = None  # where a day's mean stays far below an hour's


WEATHER = {
    "air_temperature": Quantity("degC", -95, 60),
    "cloud_area_fraction": Quantity("%", -1, 101),
    "dew_point_temperature": Quantity("degC", -95, 45),
    "eastward_wind": Quantity("m s-1", -90, 90),
    "lwe_precipitation_rate": Quantity("mm day-1", -0.5, 9000, daily_high=2000),
    "lwe_water_evaporation_rate": Quantity("mm day-1", -40, 110),
    "northward_wind": Quantity("m s-1", -90, 90),
    "relative_humidity": Quantity("%", -1, 120),
    "surface_air_pressure": Quantity("Pa", 30_000, 115_000),
    "surface_downwelling_longwave_flux_in_air": Quantity("W m-2", 20, 700),
    "surface_downwelling_shortwave_flux_in_air": Quantity("W m-2", -30, 1600, daily_high=600),
    "surface_net_downward_longwave_flux": Quantity("W m-2", -450, 300),
    "surface_net_downward_shortwave_flux": Quantity("W m-2", -30, 1600, daily_high=600),
    "surface_upward_latent_heat_flux": Quantity("W m-2", -900, 3000),
    "surface_upward_sensible_heat_flux": Quantity("W m-2", -900, 3000),
    "wind_speed": Quantity("m s-1", -0.1, 90),
    "wind_speed_max": Quantity("m s-1", -0.1, 90),
}
# A satellite sees the top of the ice, so `lst` may lie well below freezing.
QUANTITIES = WEATHER | {
    "lst": Quantity("degC", -45, 50),
    "depth": Quantity("m", 0, 2000),
    "ice_concentration": Quantity("%", 0, 100.5),
}
ROLE_OF: dict[str, Role] = {"lst": "target", "depth": "depth", "ice_concentration": "ice"}  # others: forcing
NAME_OF_ROLE = {role: name for name, role in ROLE_OF.items()}
FROZEN_BELOW = 0.21  # degC; water observed this cold counts as ice
GLSEA_ICE_CODE = 0.2  # degC; GLSEA writes this for ice, at any concentration from 5%

AIR = "air_temperature"
# These are read only to make up the mean air temperature of a source that has none.
HIGHEST_AIR, LOWEST_AIR = "daily_maximum_air_temperature", "daily_minimum_air_temperature"
GREATEST_WIND = "wind_speed_max"  # of a day's hours: the one extreme that is a variable of its own
PRECIPITATION = "lwe_precipitation_rate"
SHORTWAVE = "surface_downwelling_shortwave_flux_in_air"
LONGWAVE = "surface_downwelling_longwave_flux_in_air"
LATENT = "surface_upward_latent_heat_flux"
SENSIBLE = "surface_upward_sensible_heat_flux"
DOWNWARD = {name.replace("upward", "downward"): name for name in WEATHER if "upward" in name}
LAND_MASK = "land_binary_mask"
CANONICAL_NAME = {
    **{name: name for name in QUANTITIES},
    **DOWNWARD,
    "precipitation_flux": "lwe_precipitation_rate",
    "water_evapotranspiration_flux": "lwe_water_evaporation_rate",
    "sst": "lst",
    "lake_surface_temperature": "lst",
    "lake_surface_water_temperature": "lst",
    "sea_surface_temperature": "lst",
    "sea_surface_foundation_temperature": "lst",
    "sea_surface_skin_temperature": "lst",
    "sea_surface_subskin_temperature": "lst",
    "sea_water_temperature": "lst",
    "sea_ice_area_fraction": "ice_concentration",
    "sea_floor_depth_below_sea_surface": "depth",
}
# Lets a user's own variable be recognised a second time. It exempts the variable from no check.
OWN_NAME = "forcing_name"
NEGATED = "glst_negated"  # an attribute: the field has the opposite sign to its standard name's
ICE_CODE = "ice_code"  # an attribute of `lst`: the value that stands for ice
SEES_LAND = "sees_land"  # an attribute of `lst`: land is not masked out
DESCRIBES_OTHERS = "glst_describes_others"  # an attribute: the field is a flag or an aid, and no variable
LEFT_OUT = "glst_left_out"  # an attribute: why a field of a known product is not used unless it is named
UNUSABLE = "glst_unusable"  # an attribute: why a field is refused even if it is named
FILLED_BY_EXTREMES = "glst_filled_by_extremes"  # an attribute of a mean air temperature that may have gaps
_NEVER_NEGATIVE = ("wind_speed", GREATEST_WIND, PRECIPITATION, SHORTWAVE)


def fold(name: Any) -> str:
    """A name without regard to letter case or spaces."""
    return "_".join(str(name).lower().split())


def canonical_name(name: Any) -> str | None:
    return CANONICAL_NAME.get(fold(name))


def quantity_of(name: str) -> Quantity | None:
    """The units and limits of a canonical variable. None for a user's own variable."""
    return QUANTITIES.get(AIR if name in (HIGHEST_AIR, LOWEST_AIR) else name)


def by_spelling(spellings: dict[str, str]) -> dict[str, str]:
    """Turn `{"year": "yyyy yr"}` into `{"yyyy": "year", "yr": "year"}`."""
    return {each: meaning for meaning, words in spellings.items() for each in words.split()}


def physical_limits(name: str, units: str) -> tuple[float, float]:
    """Return the lowest and highest possible values, without the margin for a file's rounding."""
    _, low, high, _ = QUANTITIES.get(name, Quantity(units))
    return (0, 100) if name in QUANTITIES and units == "%" else (0 if name in _NEVER_NEGATIVE else low, high)
