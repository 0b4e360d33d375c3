"""A lake's fitted ice, or a batch's, at some of its nodes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from glst.models.ice.cover import IceWeather, expected_cover, spun_up
from glst.models.ice.distribution import ALL_OR_NOTHING
from glst.models.ice.pattern import Pattern


class LakeIce(NamedTuple):
    """The parameters as plain arrays. With no pattern, each node is a whole lake."""

    coefficients: np.ndarray
    latitude: np.ndarray
    spread: np.ndarray
    follows_water: np.ndarray  # the lake has temperatures of its own and no charts, so those are surer
    pattern: Pattern | None
    pattern_spread: float

    @classmethod
    def of(cls, parameters: xr.Dataset) -> "LakeIce":
        coefficients, latitude, spread, follows_water = (parameters[name].values for name in cls._fields[:4])
        pattern = None
        if "log_odds" in parameters:
            pattern = Pattern(parameters.log_odds.values, parameters.cover_at_shifts.values)
        return cls(
            coefficients, latitude, spread, follows_water, pattern, float(parameters.get("pattern_spread", 0))
        )

    def expected(
        self, nodes: np.ndarray, air: np.ndarray, days: pd.DatetimeIndex, state: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The expected share (node, day), and each node's state after the last day.

        `air` is in degrees above freezing: at each node or, if there is a pattern, one row for the lake.
        """
        lakes = self._lakes_of(nodes)
        weather = IceWeather.of(air, self.latitude[lakes], days)
        state = spun_up(self.coefficients[lakes], weather) if state is None else state[: len(lakes)].copy()
        cover = expected_cover(self.coefficients[lakes], weather, state)
        if self.pattern is None:
            return cover, state
        return self.pattern.at_nodes(cover[0], nodes), state.repeat(len(nodes), axis=0)

    def spread_at(self, nodes: np.ndarray, share_left: np.ndarray | float = 1.0) -> np.ndarray:
        """As (node, day), or less. `share_left` is that of the lake's variance, after any observations."""
        return 1 - (1 - self.spread[self._lakes_of(nodes), None] * share_left) * (1 - self.pattern_spread)

    def is_whole_at(self, nodes: np.ndarray) -> np.ndarray:
        """Whether each node's lake freezes as a whole, as (node, 1) or (1, 1)."""
        return self.spread[self._lakes_of(nodes), None] > ALL_OR_NOTHING

    def follows_water_at(self, nodes: np.ndarray) -> np.ndarray:
        """As (node, 1) or (1, 1)."""
        return self.follows_water[self._lakes_of(nodes), None]

    def _lakes_of(self, nodes: np.ndarray) -> np.ndarray:
        return nodes if self.pattern is None else np.zeros(1, int)
