"""Means by day of the year and by season, normals and anomalies. All are lazy."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.series import Daily, as_daily, in_place_of_time, yearly_steps
from glst.errors import GlstError
from glst.kernels.climate import sum_groups
from glst.period import YEAR_DAYS, Period, calendar_day

SEASONS = ("DJF", "MAM", "JJA", "SON")
ANNUAL = "annual"
LEAST_YEARS_SHARE = 0.8  # as the WMO asks of a normal
_INITIALS = "JFMAMJJASOND"
_NORMAL_YEARS = 30


def daily_climatology(
    data: Daily, period: Any = None, *, least_share: float = LEAST_YEARS_SHARE
) -> xr.DataArray:
    """The mean on each `dayofyear`, 1 to 365; missing unless `least_share` of the years have that day.

    A date has the same number in every year. 29 February is left out.
    """
    daily = as_daily(data, period)
    days, values = daily.indexes["time"], daily.data
    groups = np.where(is_leap_day(days), -1, calendar_day(days))
    if values.chunksize[0] < min(YEAR_DAYS, len(days)):  # or each chunk's sums would be larger than itself
        values = values.rechunk({axis: "auto" if axis else 366 for axis in range(values.ndim)})
    parts = [_sums(chunk, groups[span], YEAR_DAYS) for chunk, span in _time_chunks(values)]
    sums = da.stack(parts).sum(axis=0, split_every=4)
    needed = np.maximum(least_share * np.bincount(groups[groups >= 0], minlength=YEAR_DAYS), 1)
    return in_place_of_time(daily, _means(sums, needed), dayofyear=np.arange(1, YEAR_DAYS + 1))


def anomalies(data: Daily, period: Any = None, *, least_share: float = LEAST_YEARS_SHARE) -> xr.DataArray:
    """Each day less the daily climatology of `period`. 29 February is measured against the 28th."""
    daily = as_daily(data)
    normal = daily_climatology(daily, period, least_share=least_share).data.rechunk(
        (-1, *daily.data.chunks[1:])
    )
    calendar, places = (
        da.from_array(calendar_day(daily.indexes["time"]), daily.data.chunks[:1]),
        range(2, daily.ndim + 1),
    )
    difference = da.blockwise(
        *(_less_normal, (0, *places), daily.data, (0, *places), calendar, (0,), normal, (1, *places)),
        concatenate=True,
        meta=daily.data,
    )
    attrs = {key: value for key, value in daily.attrs.items() if key not in ("standard_name", "cell_methods")}
    return daily.copy(data=difference).drop_attrs(deep=False).assign_attrs(attrs, long_name="anomaly")


def seasonal_means(
    data: Daily, period: Any = None, *, seasons: Sequence[str] = SEASONS, least_share: float = 1.0
) -> xr.DataArray:
    """Means by `year` and `season`; missing unless `least_share` of the season's days have a value.

    A season is its months' initials, as "DJF" or "JAS", or "annual". It belongs to the year in which it ends.
    """
    daily, seasons = as_daily(data, period), [seasons] if isinstance(seasons, str) else list(seasons)
    days = daily.indexes["time"]
    months = (12 * days.year + days.month - 1).to_numpy()
    parts, rows = [], []
    for chunk, span in _time_chunks(daily.data):
        own, groups = np.unique(months[span], return_inverse=True)
        parts.append(_sums(chunk, groups, len(own)))
        rows += own.tolist()
    years = np.arange(days.year[0], days.year[-1] + 1)
    spans = np.array(
        [[12 * year + np.array(_months_of(season)) for season in seasons] for year in years]
    ).reshape(-1, 2)
    member = ((spans[:, :1] <= rows) & (rows < spans[:, 1:])).astype(np.float32)
    lengths = np.diff((spans - 12 * 1970).astype("datetime64[M]").astype("datetime64[D]"))[:, 0].astype(float)
    monthly = da.concatenate(parts).rechunk(
        {axis: "auto" if axis > 1 else -1 for axis in range(daily.ndim + 1)}
    )
    sums = monthly.map_blocks(_combined, member, chunks=(len(member), *monthly.chunks[1:]), meta=monthly)
    means = _means(sums, np.maximum(least_share * lengths, 1))
    return in_place_of_time(
        daily, means.reshape(len(years), len(seasons), *daily.shape[1:]), year=years, season=seasons
    ).assign_coords(yearly_steps(daily, years))


def seasonal_climatology(
    data: Daily, period: Any = None, *, seasons: Sequence[str] = SEASONS
) -> xr.DataArray:
    """The mean of each season's whole occurrences; missing unless 80% of those in the period are whole."""
    means = seasonal_means(data, period, seasons=seasons)
    days = as_daily(data, period).indexes["time"]
    possible = seasonal_means(pd.Series(0.0, days), seasons=seasons).count("year")
    return means.mean("year", keep_attrs=True).where(means.count("year") >= LEAST_YEARS_SHARE * possible)


def normals(data: Daily, period: Any = None) -> xr.Dataset:
    """The `daily` and `seasonal` normals of 30 years: by default the latest that end with a decade."""
    daily = as_daily(data)
    record = Period.spanning(daily.indexes["time"])
    last = ((record.last + pd.Timedelta(days=1)).year - 1) // 10 * 10
    span = Period.parse(f"{last - _NORMAL_YEARS + 1}/{last}" if period is None else period)
    if (
        span != Period.parse(f"{span.first.year}/{span.first.year + _NORMAL_YEARS - 1}")
        or span.first < record.first
    ):
        raise GlstError(
            f"A normal needs 30 whole years within the data, which covers {record}; {span} is not that. "
            "Name other years, or use `daily_climatology` and `seasonal_climatology`."
        )
    by_season = seasonal_climatology(daily, span, seasons=(*SEASONS, ANNUAL))
    return xr.Dataset(
        {"daily": daily_climatology(daily, span), "seasonal": by_season}, attrs={"period": str(span)}
    )


def is_leap_day(days: pd.DatetimeIndex) -> np.ndarray:
    return (days.month == 2) & (days.day == 29)


def _months_of(season: str) -> tuple[int, int]:
    """Its first month and the one after its last, counted from January of the year in which it ends."""
    initials = _INITIALS if season == ANNUAL else season.upper()
    first = (2 * _INITIALS).find(initials)
    if first < 0 or not 2 <= len(initials) <= 12:
        raise GlstError(
            f"{season!r} is no season. Write two or more months' initials, as 'JAS', or 'annual'."
        )
    first -= 12 * (first + len(initials) > 12)
    return first, first + len(initials)


def _time_chunks(values: da.Array) -> list[tuple[da.Array, slice]]:
    spans = pairwise(np.cumsum([0, *values.chunks[0]]))
    return [(values.blocks[index], slice(*span)) for index, span in enumerate(spans)]


def _sums(chunk: da.Array, groups: np.ndarray, count: int) -> da.Array:
    """As (group, sum or count, ...)."""
    meta = np.empty((0,) * (chunk.ndim + 1), np.float32)
    return chunk.map_blocks(
        _sum_block, groups, count, new_axis=1, chunks=(count, 2, *chunk.chunks[1:]), meta=meta
    )


def _sum_block(block: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    rows = np.require(block.reshape(len(block), -1), np.float32, ["C", "W"])
    return sum_groups(rows, groups.astype(np.int64), count).reshape(count, 2, *block.shape[1:])


def _combined(monthly: np.ndarray, member: np.ndarray) -> np.ndarray:
    return np.tensordot(member, monthly, 1)


def _means(sums: da.Array, needed: np.ndarray) -> da.Array:
    total, count = sums[:, 0], sums[:, 1]
    enough = count >= needed.reshape(-1, *[1] * (count.ndim - 1))
    return total / da.where(enough, count, np.float32(np.nan))


def _less_normal(block: np.ndarray, calendar: np.ndarray, normal: np.ndarray) -> np.ndarray:
    return block - normal[calendar]
