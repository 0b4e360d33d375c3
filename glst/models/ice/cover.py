"""Run the ice model: the expected share of each lake that is covered."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from glst.errors import GlstError
from glst.kernels.ice import STATE, log_odds_of_cover
from glst.models.general.physics import sunshine
from glst.period import YEAR_DAYS, calendar_day

HISTORY = 2 * YEAR_DAYS  # earlier days leave no trace that the cube could store


class IceWeather(NamedTuple):
    """The weather of some lakes, as the kernel takes it."""

    air: np.ndarray
    sun: np.ndarray
    calendar: np.ndarray

    @classmethod
    def of(cls, air: np.ndarray, latitude: np.ndarray, days: pd.DatetimeIndex) -> "IceWeather":
        """`air` is (lake, day), in degrees above the freezing point."""
        return cls(np.array(air, np.float32, order="C"), sunshine(latitude), calendar_day(days).astype(int))


def require_a_year(days: int) -> None:
    if days < YEAR_DAYS:
        raise GlstError(
            f"Ice depends on the summer before it, so it needs {YEAR_DAYS} days of weather, not {days}. "
            "Give a longer record of it."
        )


def spun_up(coefficients: np.ndarray, weather: IceWeather) -> np.ndarray:
    """The state of each lake (lake, STATE) after the weather's first year has been run once."""
    require_a_year(len(weather.calendar))
    state = np.zeros((len(coefficients), STATE))
    year = np.ascontiguousarray(weather.air[:, :YEAR_DAYS])
    state[:, 0] = np.maximum(year.mean(axis=1), 4)
    log_odds_of_cover(coefficients, year, weather.sun, weather.calendar[:YEAR_DAYS], state)
    return state


def expected_cover(
    coefficients: np.ndarray, weather: IceWeather, state: np.ndarray | None = None
) -> np.ndarray:
    """The expected share (lake, day), from 0 to 1. A `state` is advanced in place."""
    coefficients = np.array(coefficients, float, order="C")
    state = spun_up(coefficients, weather) if state is None else state
    return expit(log_odds_of_cover(coefficients, *weather, state))


def winter_numbers(days: pd.DatetimeIndex, is_southern: bool) -> np.ndarray:
    """The year of each day's midwinter. A winter starts on 1 September, or on 1 March in the south."""
    return (days.year - (days.month < 3) if is_southern else days.year + (days.month >= 9)).to_numpy()
