"""A lake as one store of heat, which turns to ice when it is spent. Its only weather is the air.

Heat and ice are counted in degree-days: what one day of air that is one degree colder would take away.
"""

import numpy as np

from glst.kernels.compiling import kernel

# A name that starts with `log_` is the logarithm of a number that must be positive.
COEFFICIENTS = (
    "log_memory",  # of the open water, in days
    "sun_on_water",  # the degrees of air that 100 W m-2 above the atmosphere are worth
    "water_offset",  # in degrees of air
    "log_unstable_exchange",  # the further share of heat that is lost for each 10 degrees of colder air
    "log_insulation",  # by each degree-day of ice
    "log_melting",  # how much faster a degree-day melts ice than it makes it
    "sun_on_ice",
    "ice_offset",
    "cover_offset",  # this and the rest give the log-odds of the cover
    "log_cover_by_water",
    "log_cover_by_ice",
    "cover_by_cold_spell",
    "log_cold_spell",  # its length in days
    "cover_by_sun",
)
STATE = 3  # the water's temperature, the ice, and the air of the last few days
_WINTER_SUN = 150.0  # W m-2
_THIN_ICE = 3.0  # degree-days; this much shields half of the water


@kernel(fastmath={"contract", "arcp"}, error_model="numpy")
def log_odds_of_cover(
    coefficients: np.ndarray, air: np.ndarray, sun: np.ndarray, calendar: np.ndarray, state: np.ndarray
) -> np.ndarray:
    """The log-odds of the share of each lake that ice covers, as (lake, day).

    Parameters
    ----------
    coefficients : numpy.ndarray
        (lake, coefficient), in the order of `COEFFICIENTS`.
    air : numpy.ndarray
        (lake, day), in degrees above the freezing point. A single row serves all lakes.
    sun : numpy.ndarray
        (lake, calendar day), in W m-2 above the atmosphere, with as many rows as `air`.
    calendar : numpy.ndarray
        Each day's place in the year.
    state : numpy.ndarray
        (lake, STATE) before the first day. It is advanced in place.
    """
    result = np.empty((len(coefficients), air.shape[1]), np.float32)
    for lake, own in enumerate(coefficients):
        row = lake % len(air)
        memory, insulation, melting = np.exp(own[0]), np.exp(own[4]), np.exp(own[5])
        sun_on_water, water_offset, unstable_exchange = own[1], own[2], np.exp(own[3])
        sun_on_ice, ice_offset, cover_offset = own[6:9]
        by_water, by_ice, by_cold_spell, by_sun = np.exp(own[9]), np.exp(own[10]), own[11], own[13]
        cold_spell = 1 + np.exp(own[12])
        water, ice, recent_air = state[lake]
        for day in range(air.shape[1]):
            today, sunshine = air[row, day], (sun[row, calendar[day]] - _WINTER_SUN) / 100
            to_water = today + sun_on_water * sunshine + water_offset - water
            to_water *= 1 + unstable_exchange * min(max(-to_water, 0.0), 30.0) / 10
            to_ice = today + sun_on_ice * sunshine + ice_offset
            to_ice = melting * to_ice if to_ice > 0 else to_ice / (1 + insulation * ice)
            shielded = ice / (ice + _THIN_ICE)
            heat = water * (1 + memory) - ice + (1 - shielded) * to_water + shielded * to_ice
            water, ice = max(heat, 0.0) / (1 + memory), max(-heat, 0.0)
            recent_air += (today - recent_air) / cold_spell
            result[lake, day] = (
                cover_offset
                - by_water * water
                + by_ice * (np.sqrt(ice + 4) - 2)  # as Stefan's law has the thickness grow
                - by_cold_spell * recent_air
                - by_sun * sunshine
            )
        state[lake] = water, ice, recent_air
    return result
