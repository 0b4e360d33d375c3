"""Run Air2water, with its warm-up year."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from glst.errors import GlstError
from glst.kernels import air2water as kernel
from glst.period import YEAR_DAYS

Scheme = Literal["crank-nicolson", "euler", "rk2", "rk4"]  # in the kernel's order
_WARMEST_START = 40.0  # degC


@dataclass(frozen=True)
class Simulation:
    """Air temperature made ready for many runs."""

    air: np.ndarray  # (day, column), the warm-up year first
    tau: np.ndarray
    scheme: Scheme = "crank-nicolson"
    ice: float = 0.0  # the floor. Set far below 0, the water runs up a heat debt that stands for ice.
    first_water: float | np.ndarray | None = None  # by default, the mean that the parameters lead to
    deep: float = kernel.DENSEST
    warm_up: int = YEAR_DAYS

    @classmethod
    def of(cls, air: np.ndarray, days: pd.DatetimeIndex, **settings: Any) -> "Simulation":
        """Prepare `air` (column, day) in degC. Its first 365 days are run twice, first as the warm-up."""
        if len(days) < YEAR_DAYS:
            raise GlstError(
                f"Air2water warms up for a year, so it needs 365 days of air temperature, not {len(days)}."
            )
        tau = np.concatenate([days.day_of_year[:YEAR_DAYS] / YEAR_DAYS, _year_fraction(days)])
        columns = np.empty((len(tau), len(air)))
        columns[YEAR_DAYS:] = air.T
        columns[:YEAR_DAYS] = columns[YEAR_DAYS : 2 * YEAR_DAYS]
        return cls(columns, tau, **settings)

    @classmethod
    def resumed(
        cls, air: np.ndarray, days: pd.DatetimeIndex, water: np.ndarray, **settings: Any
    ) -> "Simulation":
        """Prepare a run that starts from `water` on the first day, with no warm-up."""
        return cls(
            np.array(air.T, float, order="C"), _year_fraction(days), first_water=water, warm_up=0, **settings
        )

    @cached_property
    def _seasons(self) -> np.ndarray:
        return np.stack([np.cos(2 * np.pi * self.tau), np.sin(2 * np.pi * self.tau)])

    @cached_property
    def _mean_air(self) -> np.ndarray:
        return self.air[:YEAR_DAYS].mean(axis=0)

    def _balanced_water(self, a: np.ndarray) -> np.ndarray:
        """Over a year that repeats, gains equal losses, so the mean water is (a1 + a2 * the mean air) / a3.

        From a fixed start, a slow lake in a warm climate would take years to get there.
        """
        return np.clip((a[:, 0] + a[:, 1] * self._mean_air) / a[:, 2], self.ice, _WARMEST_START)

    def run(self, parameters: np.ndarray) -> np.ndarray:
        """Water temperature (day, column) after the warm-up, for `parameters` (column, 8)."""
        a = np.array(np.broadcast_to(parameters, (self.air.shape[1], 8)), float, order="C")
        water, scheme = np.empty(self.air.shape), get_args(Scheme).index(self.scheme)
        water[0] = self._balanced_water(a) if self.first_water is None else self.first_water
        kernel.integrate(a, self.air, self._seasons, water, float(self.deep), scheme, float(self.ice))
        return water[self.warm_up :]


def _year_fraction(days: pd.DatetimeIndex) -> np.ndarray:
    return days.day_of_year.to_numpy() / (YEAR_DAYS + days.is_leap_year)
