"""What the general model knows of each lake, and how far that is from the lakes that it was trained on."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from glst.mesh.table import DEEPEST_OVER_MEAN

_USUAL_DEPTH, _USUAL_ELEVATION = 6.0, 260.0  # m
# The training lakes are many within these ranges. One step beyond counts as 1 of novelty.
_FAMILIAR = {
    "latitude": (35.0, 62.0, 15.0),  # degrees from the equator
    "elevation": (-250.0, 1200.0, 1500.0),  # m
    "depth": (np.log(1.0), np.log(50.0), np.log(3.0)),
    "area": (np.log(0.01), np.log(600.0), np.log(30.0)),
}
UNFAMILIAR = 0.25  # a lake of more novelty is flagged


class Traits(NamedTuple):
    """Each is by node. Depths and the elevation are in m, and the area in km2. NaN is unknown."""

    latitude: np.ndarray
    mean_depth: np.ndarray
    greatest_depth: np.ndarray
    lake_area: np.ndarray
    elevation: np.ndarray

    @classmethod
    def of(cls, parameters: xr.Dataset) -> "Traits":
        return cls(*(parameters[name].values for name in cls._fields))

    def at(self, nodes: np.ndarray | slice) -> "Traits":
        return Traits(*(each[nodes] for each in self))

    def completed(self) -> "Traits":
        """With a usual value for each that is unknown."""
        mean = _or(_or(self.mean_depth, self.greatest_depth / DEEPEST_OVER_MEAN), _USUAL_DEPTH)
        greatest = np.maximum(_or(self.greatest_depth, mean * DEEPEST_OVER_MEAN), 1.05 * mean)
        # A deep lake is seldom small: this is 1 km2 at 5 m, and 100 km2 at 50 m.
        area = _or(self.lake_area, (mean / 5) ** 2)
        return Traits(self.latitude, mean, greatest, area, _or(self.elevation, _USUAL_ELEVATION))

    def distances(self) -> dict[str, np.ndarray]:
        """By trait, how many steps each lake lies beyond the familiar range."""
        whole = self.completed()
        values = abs(whole.latitude), whole.elevation, np.log(whole.mean_depth), np.log(whole.lake_area)
        return {"unknown depth": 0.5 * self.has_no_depth} | {
            name: abs(value - value.clip(low, high)) / step
            for (name, (low, high, step)), value in zip(_FAMILIAR.items(), values, strict=True)
        }

    def novelty(self) -> np.ndarray:
        """0 for a lake like those of training, and about 1 or more for a wholly different one."""
        return np.linalg.norm(list(self.distances().values()), axis=0)

    @property
    def has_no_depth(self) -> np.ndarray:
        return np.isnan(self.mean_depth) & np.isnan(self.greatest_depth)


def likely_latitude(air: np.ndarray, days: pd.DatetimeIndex) -> float:
    """The latitude at which lowlands have this air temperature, with summer at this time of the year."""
    monthly = pd.Series(air).groupby(days.month).mean()
    distance = np.interp(monthly.mean(), [-10, 0, 10, 22, 27], [72, 58, 44, 25, 5])
    return float(distance if monthly[[6, 7, 8]].mean() >= monthly[[12, 1, 2]].mean() else -distance)


def _or(values: np.ndarray, otherwise: np.ndarray | float) -> np.ndarray:
    return np.where(np.isnan(values), otherwise, values)
