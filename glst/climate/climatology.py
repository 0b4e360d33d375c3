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
ALL_SEASONS = (*SEASONS, ANNUAL)
LEAST_YEARS_SHARE = 0.8  # as the WMO asks of a normal
_INITIALS = "JFMAMJJASOND"
_NORMAL_YEARS = 30


def daily_climatology(
    data: Daily, period: Any = None, *, least_share: float = LEAST_YEARS_SHARE
) -> xr.DataArray:
    """Average each date of the year over the years.

    A date has the same number in every year. 29 February is left out.

    Parameters
    ----------
    data : xarray.Dataset, xarray.DataArray or pandas.Series
        Daily values along `time`, such as a cube. Temperatures in K or degF are converted to degC.
    period : str, optional
        The days to use, such as "1991/2020". The default is all of the data.
    least_share : float
        The share of the years, from 0 to 1, that must have a value on a date. Other dates are missing.

    Returns
    -------
    xarray.DataArray
        Lazy means, with `dayofyear` (1 to 365) in place of `time`. Temperatures are in degC.

    Examples
    --------
    >>> import glst, pandas as pd
    >>> days = pd.date_range("2001-01-01", "2003-12-31")
    >>> water = pd.Series(days.year - 2000.0, days)  # 1, 2 and 3 degC in the three years
    >>> float(glst.daily_climatology(water).sel(dayofyear=200))
    2.0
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
    """Subtract the daily climatology from each day's value.

    29 February is compared with the climatology of 28 February.

    Parameters
    ----------
    data : xarray.Dataset, xarray.DataArray or pandas.Series
        Daily values along `time`, such as a cube. Temperatures in K or degF are converted to degC.
    period : str, optional
        The days that define the climatology, such as "1991/2020". The default is all of the data.
    least_share : float
        The share of the years, from 0 to 1, that must have a value on a date. Other dates are missing.

    Returns
    -------
    xarray.DataArray
        Lazy anomalies on every day of the data, in degC for temperatures.

    Examples
    --------
    >>> import glst, pandas as pd
    >>> days = pd.date_range("2001-01-01", "2003-12-31")
    >>> water = pd.Series(days.year - 2000.0, days)  # 1, 2 and 3 degC in the three years
    >>> float(glst.anomalies(water, "2001/2002").sel(time="2003-07-01"))
    1.5
    """
    daily = as_daily(data)
    normal = daily_climatology(daily, period, least_share=least_share).data.rechunk(
        (-1, *daily.data.chunks[1:])
    )
    calendar = da.from_array(calendar_day(daily.indexes["time"]), daily.data.chunks[:1])
    places = range(2, daily.ndim + 1)
    difference = da.blockwise(
        *(_subtract_normal, (0, *places), daily.data, (0, *places), calendar, (0,), normal, (1, *places)),
        concatenate=True,
        meta=daily.data,
    )
    attrs = {key: value for key, value in daily.attrs.items() if key not in ("standard_name", "cell_methods")}
    return daily.copy(data=difference).drop_attrs(deep=False).assign_attrs(attrs, long_name="anomaly")


def seasonal_means(
    data: Daily, period: Any = None, *, seasons: Sequence[str] = SEASONS, least_share: float = 1.0
) -> xr.DataArray:
    """Average each season of each year.

    A season belongs to the year in which it ends, so December 1997 is in the winter of 1998.

    Parameters
    ----------
    data : xarray.Dataset, xarray.DataArray or pandas.Series
        Daily values along `time`, such as a cube. Temperatures in K or degF are converted to degC.
    period : str, optional
        The days to use, such as "1991/2020". The default is all of the data.
    seasons : sequence of str
        Each is the initials of its months, such as "DJF" or "JAS", or is "annual".
    least_share : float
        The share of a season's days, from 0 to 1, that must have a value. Other seasons are missing.

    Returns
    -------
    xarray.DataArray
        Lazy means, with `year` and `season` in place of `time`. Temperatures are in degC.

    Examples
    --------
    The first winter is missing, because the data lacks its December.

    >>> import glst, pandas as pd
    >>> water = pd.Series(4.0, pd.date_range("2001-01-01", "2002-12-31"))
    >>> glst.seasonal_means(water).sel(season="DJF").values.tolist()
    [nan, 4.0]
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
        [[12 * year + np.array(months_of(season)) for season in seasons] for year in years]
    ).reshape(-1, 2)
    in_season = ((spans[:, :1] <= rows) & (rows < spans[:, 1:])).astype(np.float32)
    lengths = np.diff((spans - 12 * 1970).astype("datetime64[M]").astype("datetime64[D]"))[:, 0].astype(float)
    monthly = da.concatenate(parts).rechunk(
        {axis: "auto" if axis > 1 else -1 for axis in range(daily.ndim + 1)}
    )
    sums = monthly.map_blocks(
        _combined, in_season, chunks=(len(in_season), *monthly.chunks[1:]), meta=monthly
    )
    means = _means(sums, np.maximum(least_share * lengths, 1))
    return in_place_of_time(
        daily, means.reshape(len(years), len(seasons), *daily.shape[1:]), year=years, season=seasons
    ).assign_coords(yearly_steps(daily, years))


def seasonal_climatology(
    data: Daily, period: Any = None, *, seasons: Sequence[str] = SEASONS
) -> xr.DataArray:
    """Average each season over the years. Incomplete seasons are left out.

    Parameters
    ----------
    data : xarray.Dataset, xarray.DataArray or pandas.Series
        Daily values along `time`, such as a cube. Temperatures in K or degF are converted to degC.
    period : str, optional
        The days to use, such as "1991/2020". The default is all of the data.
    seasons : sequence of str
        Each is the initials of its months, such as "DJF" or "JAS", or is "annual".

    Returns
    -------
    xarray.DataArray
        Lazy means, with `season` in place of `time`. Temperatures are in degC. A mean is missing if its
        season is complete in under 80% of the period's years.
    """
    means = seasonal_means(data, period, seasons=seasons)
    days = as_daily(data, period).indexes["time"]
    possible = seasonal_means(pd.Series(0.0, days), seasons=seasons).count("year")
    return means.mean("year", keep_attrs=True).where(means.count("year") >= LEAST_YEARS_SHARE * possible)


def normals(data: Daily, period: Any = None) -> xr.Dataset:
    """Compute the daily and seasonal climatologies of 30 years.

    Parameters
    ----------
    data : xarray.Dataset, xarray.DataArray or pandas.Series
        Daily values along `time`, such as a cube. Temperatures in K or degF are converted to degC.
    period : str, optional
        Exactly 30 whole years, such as "1991/2020". The default is the latest 30 years in the data that
        end with a multiple of ten.

    Returns
    -------
    xarray.Dataset
        `daily` along `dayofyear`, and `seasonal` along `season`, which includes "annual". Both are lazy.
        Temperatures are in degC.
    """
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
    by_season = seasonal_climatology(daily, span, seasons=ALL_SEASONS)
    return xr.Dataset(
        {"daily": daily_climatology(daily, span), "seasonal": by_season}, attrs={"period": str(span)}
    )


def is_leap_day(days: pd.DatetimeIndex) -> np.ndarray:
    """Which of the days are 29 February."""
    return (days.month == 2) & (days.day == 29)


def months_of(season: str) -> tuple[int, int]:
    """A season's first month, and the month after its last. 0 is January of the year in which it ends."""
    initials = _INITIALS if season == ANNUAL else season.upper()
    first = (2 * _INITIALS).find(initials)
    if first < 0 or not 2 <= len(initials) <= 12:
        raise GlstError(
            f"{season!r} is no season. Write the initials of two or more months, such as 'JAS', or 'annual'."
        )
    if first + len(initials) > 12:  # it starts in the year before
        first -= 12
    return first, first + len(initials)


def season_name(months: Sequence[int]) -> str:
    """The initials of these months, which are numbered from 0."""
    return "".join(_INITIALS[month] for month in months)


def _time_chunks(values: da.Array) -> list[tuple[da.Array, slice]]:
    """Each chunk along time, with the positions of its days."""
    spans = pairwise(np.cumsum([0, *values.chunks[0]]))
    return [(values.blocks[index], slice(*span)) for index, span in enumerate(spans)]


def _sums(chunk: da.Array, groups: np.ndarray, count: int) -> da.Array:
    """The sum and the count of each group's values, on (group, sum or count, ...)."""
    meta = np.empty((0,) * (chunk.ndim + 1), np.float32)
    return chunk.map_blocks(
        _sum_block, groups, count, new_axis=1, chunks=(count, 2, *chunk.chunks[1:]), meta=meta
    )


def _sum_block(block: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    rows = np.require(block.reshape(len(block), -1), np.float32, ["C", "W"])
    return sum_groups(rows, groups.astype(np.int64), count).reshape(count, 2, *block.shape[1:])


def _combined(monthly: np.ndarray, in_season: np.ndarray) -> np.ndarray:
    return np.tensordot(in_season, monthly, 1)


def _means(sums: da.Array, needed: np.ndarray) -> da.Array:
    total, count = sums[:, 0], sums[:, 1]
    enough = count >= needed.reshape(-1, *[1] * (count.ndim - 1))
    return total / da.where(enough, count, np.float32(np.nan))


def _subtract_normal(block: np.ndarray, calendar: np.ndarray, normal: np.ndarray) -> np.ndarray:
    return block - normal[calendar]
