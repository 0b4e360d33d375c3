"""Screen forcing. What is rejected becomes a gap."""

from collections.abc import Sequence

import numpy as np

from glst.kernels import screening as tests
from glst.screening.listing import Rejected
from glst.sources.cf.quantities import WEATHER

# In canonical units. No weather moves a daily mean so far and back again, with calm weeks on either side.
_LEAST_SPIKE = {
    "air_temperature": 15,
    "dew_point_temperature": 22,
    "eastward_wind": 35,
    "northward_wind": 35,
    "wind_speed": 30,
    "surface_air_pressure": 8000,
    "surface_downwelling_longwave_flux_in_air": 180,
    "surface_net_downward_longwave_flux": 220,
    "surface_upward_latent_heat_flux": 1200,
    "surface_upward_sensible_heat_flux": 1200,
}
_CODE_JUMP = 4  # times the median change in a day
_LONGEST_CLEAR_SPELL = 15  # days; near a solstice, clear days all have the same sunshine
_CHANCE_AMONG_MANY = 1e-12  # of a run of one value; 10,000 lakes have half a billion values
_NO_SUN = 0.1  # W m-2
_DARK = 20  # W m-2; the days next to a polar night have less sunshine than this
_MOST_SAMPLED = 2000  # days, for a median


def screen_weather(
    cells: np.ndarray, variables: Sequence[str], has_many_lakes: bool = False
) -> dict[str, Rejected]:
    """Find missing codes, stuck sensors and spikes.

    Parameters
    ----------
    cells : numpy.ndarray
        The forcing (cell, day, variable) on consecutive days, in canonical units.
    variables : sequence of str
        The names of its last axis.
    has_many_lakes : bool
        Whether these are some of thousands of series, in which rarer things happen by chance.

    Returns
    -------
    dict
        The rejected values of each variable that has any.
    """
    found = {}
    for column, name in enumerate(variables):
        series = np.array(cells[:, :, column], np.float32, order="C")
        reasons, at_rest = np.zeros(series.shape, np.uint8), _at_rest(name, series)
        # Showers and clouds are all jumps, and those who observe them favour some numbers.
        showery = name in ("lwe_precipitation_rate", "cloud_area_fraction") or (
            name not in WEATHER and at_rest.mean() > 0.2
        )
        if not showery:
            moving = np.where(at_rest, np.float32(np.nan), series)
            step = _usual_step(moving)
            tests.mark_missing_codes(moving, -np.inf, _CODE_JUMP * step, 0.0, step, reasons)
        least_run = tests.LEAST_RUN
        if "shortwave" in name:
            reasons[(series < _NO_SUN) & ~at_rest] = tests.MISSING_CODE
            least_run = _LONGEST_CLEAR_SPELL
        chance = _CHANCE_AMONG_MANY if has_many_lakes else tests.CHANCE
        tests.mark_stuck_weather(series, at_rest, least_run, chance, reasons)
        if name in _LEAST_SPIKE:
            tests.mark_weather_spikes(series, float(_LEAST_SPIKE[name]), reasons)
        if reasons.any():
            found[name] = Rejected.among(series, reasons)
    return found


def without_rejected(cells: np.ndarray, variables: Sequence[str], found: dict[str, Rejected]) -> np.ndarray:
    """The forcing (cell, day, variable) with NaN for what `screen_weather` has `found`."""
    kept = cells.copy() if found else cells
    for name, rejected in found.items():
        kept[rejected.places, rejected.days, variables.index(name)] = np.nan
    return kept


def _at_rest(name: str, series: np.ndarray) -> np.ndarray:
    """Where a variable has a value that real weather holds for weeks: no rain, no sun, a clear sky."""
    if name in ("cloud_area_fraction", "relative_humidity"):
        return (series >= 99) | (series <= 1 if name == "cloud_area_fraction" else False)
    if "shortwave" in name:
        return _in_polar_night(series)
    if name in WEATHER and not name.startswith(("lwe_", "surface_upward_")):
        return np.zeros(series.shape, bool)
    return np.abs(series) <= (0.1 if name in WEATHER else 0)


def _in_polar_night(sunshine: np.ndarray) -> np.ndarray:
    """Dark days that lie between dim ones, in a season that is dim in other years too."""
    dark = sunshine < _DARK
    days = np.arange(dark.shape[1])
    season = (days % 365.25 // 10).astype(int)
    for cell in np.flatnonzero((sunshine < _DARK / 4).any(axis=1)):
        usual = np.bincount(season, np.nan_to_num(sunshine[cell])) / np.bincount(season)
        dark[cell] &= usual[season] < 2 * _DARK
        if len(lit := np.flatnonzero(sunshine[cell] >= _DARK / 4)):
            dark[cell] &= np.interp(days, lit, sunshine[cell, lit]) < 2 * _DARK
    return dark


def _usual_step(series: np.ndarray) -> np.ndarray:
    """Each cell's median change in a day. Its most common value may be a missing code, and is left out."""
    stride, steps = 1 + series.shape[1] // _MOST_SAMPLED, np.full(len(series), np.inf)
    for cell, (before, after) in enumerate(zip(series[:, :-1:stride], series[:, 1::stride], strict=True)):
        values, counts = np.unique(before, return_counts=True, equal_nan=False)
        common = values[counts.argmax()] if len(values) else np.nan
        changes = np.abs(after - before)[(before != common) & (after != common)]
        if (changes > 0).any():
            steps[cell] = np.median(changes[changes > 0])
    return steps
