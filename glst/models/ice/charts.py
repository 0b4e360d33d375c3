"""Sources of ice as the cover of whole lakes, and what may be assumed of the days that they lack."""

import dask
import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage

from glst.cluster import compute
from glst.cluster.progress import gather
from glst.mesh.sampling import lake_nodes, observations_on_nodes
from glst.mesh.subsets import as_index
from glst.period import YEAR_DAYS, Period, calendar_day
from glst.sources.cf.cells import is_grid
from glst.sources.lakes import find_lakes

CHARTED = 0.8  # of a lake; the rest is then bays that the chart takes for land
_SEASON_COVER = 0.01  # the least normal cover of a day in the ice season
_SMOOTHING_DAYS = 5
_OPEN_AIR = 10.0  # degrees above freezing
_OPEN_MARGIN_DAYS = 30


def shares_on_nodes(source: xr.Dataset, mesh: xr.Dataset) -> xr.DataArray:
    """A source's share of ice, from 0 to 1, lazily as (node, time). It is NaN where there is no chart."""
    return (observations_on_nodes(source.rename(ice_concentration="lst").chunk(), mesh) / 100).clip(0, 1)


def charted_cover(sources: list[xr.Dataset], mesh: xr.Dataset, period: Period) -> pd.DataFrame:
    """Read the share of ice (day, lake) of each lake that has any chart. Earlier sources come first."""
    cover = pd.DataFrame(index=period.days, dtype=np.float32)
    for source in sources:
        own = source.sel(time=slice(period.first, period.last))
        if own.sizes["time"]:
            cover = cover.combine_first(_lake_cover(own, mesh))
    cover = cover.dropna(axis=1, how="all")
    return cover.reindex(period.days)[[lake for lake in lake_nodes(mesh) if lake in cover]]


def mean_of_chart(shares: np.ndarray, area: np.ndarray) -> np.ndarray:
    """One lake's cover on each day, from its nodes' (node, day). It is NaN if too little is charted."""
    charted = area @ np.isfinite(shares)
    return area @ np.nan_to_num(shares) / np.where(charted >= CHARTED * area.sum(), charted, np.nan)


def normal_of(values: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    """The smoothed mean of each day of the year. It is 0 in a season that has no value."""
    known = np.isfinite(values)
    total, count = (
        ndimage.gaussian_filter1d(
            np.bincount(calendar_day(days[known]), each, YEAR_DAYS), _SMOOTHING_DAYS, mode="wrap"
        )
        for each in (values[known].astype(float), np.ones(known.sum()))
    )
    return total / np.where(count > 0, count, 1)


def in_ice_season(charted: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    """Whether the lake's normal cover on each day is 1% or more."""
    return (normal_of(charted, days) >= _SEASON_COVER)[calendar_day(days)]


def with_open_summers(charted: np.ndarray, air: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    """Charts stop when the ice does. So a warm season in which none was ever charted has no ice."""
    has_had_ice = np.bincount(calendar_day(days[charted > 0]), minlength=YEAR_DAYS) > 0
    is_near_ice = ndimage.maximum_filter1d(has_had_ice, 2 * _OPEN_MARGIN_DAYS + 1, mode="wrap")
    is_open = (normal_of(air, days) > _OPEN_AIR) & ~is_near_ice
    return np.where(np.isnan(charted) & is_open[calendar_day(days)], 0, charted)


def _lake_cover(source: xr.Dataset, mesh: xr.Dataset) -> pd.DataFrame:
    if not is_grid(source):
        mesh = mesh.isel(node=[nodes.start for nodes in lake_nodes(mesh).values()])
    if "lake" in source.dims:  # of thousands of lakes, few have charts
        is_named = find_lakes(mesh.lake.values, source.lake.values) >= 0
        if not is_named.any():
            return pd.DataFrame()
        mesh = mesh.isel(node=as_index(is_named))
    lakes, shares = lake_nodes(mesh), shares_on_nodes(source, mesh)
    layout = dask.delayed((list(lakes.values()), mesh.area.values), traverse=False)
    tasks = [dask.delayed(_means)(each, layout) for each in shares.data.to_delayed().ravel()]
    return pd.DataFrame(
        np.vstack(gather(compute(tasks), "Reading the ice")), source.indexes["time"], list(lakes)
    )


def _means(shares: np.ndarray, layout: tuple[list[slice], np.ndarray]) -> np.ndarray:
    lakes, area = layout
    return np.column_stack([mean_of_chart(shares[nodes], area[nodes]) for nodes in lakes]).astype(np.float32)
