"""Each lake's yearly climate and its trends: what a run writes to climate.csv and trends.csv."""

from dataclasses import dataclass
from functools import cached_property

import dask
import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.climatology import ALL_SEASONS, SEASONS, months_of, season_name, seasonal_means
from glst.climate.events import LEAST_BASELINE_YEARS, crossing_dates, heatwaves
from glst.climate.ice import ice_dates
from glst.climate.means import area_means, lake_means
from glst.climate.model_error import ModelError
from glst.climate.series import step_years
from glst.climate.trends import trend, trend_of_means
from glst.cluster import compute
from glst.cluster.progress import gather
from glst.forcing.steps import LEAST_YEARS
from glst.mesh.sampling import lake_nodes
from glst.period import YEAR_DAYS

_TREND_COLUMNS = [
    "slope",
    "margin",
    "model_margin",
    "p_value",
    "q_value",
    "significant",
    "step_could_explain",
    "years",
]
_HEATWAVES = {"days": "heatwave_days", "events": "heatwaves", "max_intensity": "heatwave_intensity"}
_ICE = {
    "duration": "ice_days",
    "duration_margin": "ice_days_margin",
    "greatest_cover": "greatest_ice_cover",
    "greatest_cover_margin": "greatest_ice_cover_margin",
}


@dataclass(frozen=True)
class Climate:
    """A cube's yearly values, computed in one reading of it."""

    cube: xr.Dataset
    nodes: xr.DataArray  # seasonal means (year, season, node), of the seasons that are ever whole
    lakes: xr.DataArray  # the same for the lakes
    events: xr.Dataset  # heatwaves, and the dates of 4 degC and of ice, as numbers on (year, lake)
    error_of_lakes: ModelError | None

    @classmethod
    def of(cls, cube: xr.Dataset) -> "Climate":
        means = lake_means(cube)
        lazy = [seasonal_means(cube, seasons=_seasons_of(cube)), *_events(means).values()]
        [found] = gather(
            compute([dask.delayed(list)([_as_task(each) for each in lazy])]), "Averaging seasons"
        )
        nodes, *events = (each.copy(data=values) for each, values in zip(lazy, found, strict=True))
        nodes = nodes.isel(season=nodes.notnull().any(["year", "node"]).values)
        kept = xr.Dataset({each.name: each for each in events if each.count()})
        return cls(cube, nodes, area_means(nodes, cube), kept, ModelError.of(means))

    @property
    def years(self) -> np.ndarray:
        return self.nodes.year.values[self.nodes.notnull().any(["season", "node"]).values]

    @property
    def is_mapped(self) -> bool:
        return "face_nodes" in self.cube.variables

    @cached_property
    def seasonal_trends(self) -> xr.Dataset | None:
        """Those of the lakes' means, for each season that has enough years."""
        enough = (self.lakes.count("year") >= LEAST_YEARS).any("lake").values
        if not enough.any():
            return None
        means = self.lakes.isel(season=enough)
        return trend_of_means(means, step_years(self.cube), error=self.error_of_lakes)

    @cached_property
    def event_trends(self) -> xr.Dataset | None:
        """Those of the `events`, along `quantity`."""
        has_enough = len(self.events) and self.events.sizes["year"] >= LEAST_YEARS
        return trend(self.events) if has_enough else None

    def yearly_table(self) -> pd.DataFrame:
        """A row for each lake and year."""
        columns = {
            f"mean_{season} [degC]": self.lakes.sel(season=season, drop=True)
            for season in self.lakes.season.values
        }
        columns |= {_heading(each): each for each in self.events.values()}
        table = pd.DataFrame(
            {name: each.transpose("lake", "year").to_series() for name, each in columns.items()}
        )
        return self._labelled(
            table.dropna(how="all").reset_index() if columns else pd.DataFrame(columns=["lake", "year"])
        )

    def trend_table(self) -> pd.DataFrame:
        """A row for each lake and quantity that has a trend."""
        parts = []
        if (seasonal := self.seasonal_trends) is not None:
            rows = seasonal.to_dataframe(["lake", "season"]).reset_index()
            parts.append(rows.assign(quantity="mean_" + rows.season, units="degC decade-1"))
        if (of_events := self.event_trends) is not None:
            parts.append(of_events.to_dataframe(["lake", "quantity"]).reset_index())
        table = pd.concat(parts) if parts else pd.DataFrame()
        return self._labelled(
            table.reindex(columns=["lake", "quantity", "units", *_TREND_COLUMNS]).dropna(subset="slope")
        )

    def _labelled(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table must not pass for the real climate if it is not."""
        table = table.assign(scenario=self.cube.scenario) if self.cube.attrs.get("scenario") else table
        return table.assign(synthetic=True) if "synthetic" in self.cube.attrs else table


def _as_task(array: xr.DataArray) -> object:
    """Left unoptimised, all the arrays share one reading of the cube."""
    return array.chunk().data.rechunk(-1, method="tasks").to_delayed(optimize_graph=False).item()


def _seasons_of(cube: xr.Dataset) -> list[str]:
    """The usual seasons. One of which the cube has only two whole months is cut to those, such as SO."""
    first_nodes = [nodes.start for nodes in lake_nodes(cube).values()][:24]
    some = cube.lst.isel(time=slice(2 * YEAR_DAYS), node=first_nodes)
    [values] = gather(compute([some.chunk().data]), "Finding the seasons")
    days = some.indexes["time"]
    counts = pd.Series(np.isfinite(values).any(axis=some.get_axis_num("node")), days).resample("MS").sum()
    whole = {month.month - 1 for month, count in counts.items() if count == month.days_in_month}
    seasons = list(ALL_SEASONS)
    for at, season in enumerate(SEASONS):
        months = [month % 12 for month in range(*months_of(season))]
        if len(kept := [each for each in months if each in whole]) == 2 and months[1] in whole:
            seasons[at] = season_name(kept)
    return seasons


def _events(means: xr.Dataset) -> xr.Dataset:
    dates = crossing_dates(means)
    parts = [dates.drop_vars(["spring", "autumn"])]
    if means.sizes["time"] >= LEAST_BASELINE_YEARS * YEAR_DAYS:
        found = heatwaves(means)
        found["max_intensity"] = found.max_intensity.where(found.days > 0)  # a 0 would distort its trend
        parts.append(found[list(_HEATWAVES)].rename(_HEATWAVES))
    if "ice_concentration" in means:
        winters = ice_dates(means).drop_vars(["freeze_up", "break_up"])
        parts.append(winters.rename({old: new for old, new in _ICE.items() if old in winters}))
    return xr.Dataset({name: each for part in parts for name, each in part.items()})


def _heading(array: xr.DataArray) -> str:
    units = array.attrs.get("units", "1")
    return str(array.name) if units == "1" else f"{array.name} [{units}]"
