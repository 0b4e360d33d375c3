"""The lakes that the general model learns from, read from the folder that GLST_TEST_DATA names."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from glst.models.general.simulation import Weather
from glst.models.general.traits import Traits

FOLDS = 4
_COLUMNS = ["lat", "depth (m)", "max_depth (m)", "area (km2)", "elevation (m)"]
_WEATHER = ["air_temperature", "surface_downwelling_shortwave_flux_in_air", "wind_speed_max"]


class Lakes(NamedTuple):
    """Some lakes, with all that is known of each."""

    days: pd.DatetimeIndex
    traits: Traits
    weather: Weather
    observed: np.ndarray  # (lake, day), NaN where there was no visit
    fold: np.ndarray  # lakes that share their weather share a fold

    def at(self, chosen: Any) -> "Lakes":
        return Lakes(
            self.days,
            self.traits.at(chosen),
            self.weather.at(chosen),
            self.observed[chosen],
            self.fold[chosen],
        )

    def without(self, shortwave: Any = False, wind: Any = False, details: Any = False) -> "Lakes":
        """The lakes as a user might give them. Each argument is one flag, or one for each lake."""

        def hidden(values: np.ndarray, flags: Any) -> np.ndarray:
            return np.where(np.reshape(flags, (-1, *[1] * (values.ndim - 1))), np.float32(np.nan), values)

        traits, (air, light, speed) = self.traits, self.weather
        only_one_depth = details & np.isfinite(traits.mean_depth)
        traits = traits._replace(
            greatest_depth=hidden(traits.greatest_depth, only_one_depth),
            lake_area=hidden(traits.lake_area, details),
            elevation=hidden(traits.elevation, details),
        )
        return self._replace(
            traits=traits, weather=Weather(air, hidden(light, shortwave), hidden(speed, wind))
        )

    @property
    def months_seen(self) -> np.ndarray:
        is_seen = pd.DataFrame(np.isfinite(self.observed).T).groupby(self.days.month).any()
        return is_seen.sum().to_numpy()


def read_lakes() -> Lakes:
    folder = Path(os.environ["GLST_TEST_DATA"]) / "many-lakes"
    table = pd.read_csv(folder / "lakes.csv", index_col="lake")
    table.loc[table["depth (m)"] >= table["max_depth (m)"], "depth (m)"] = np.nan  # as `mesh_from_table` does
    weather = xr.load_dataset(folder / "weather.nc").sel(lake=table.index).transpose("lake", "time")
    days = weather.indexes["time"]
    visits = pd.read_csv(folder / "observations.csv.gz", parse_dates=["date"])
    observed = visits.pivot_table("lst (degC)", "lake", "date").reindex(table.index, columns=days)
    cells = table.weather_cell.astype("category").cat
    fold = np.random.default_rng(0).permutation(len(cells.categories))[cells.codes] % FOLDS
    return Lakes(
        days,
        Traits(*table[_COLUMNS].to_numpy().T),
        Weather(*(np.ascontiguousarray(weather[name].values, np.float32) for name in _WEATHER)),
        np.ascontiguousarray(observed.to_numpy(np.float32)),
        fold,
    )
