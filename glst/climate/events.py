"""Lake heatwaves, and the dates on which the water crosses 4 C. Both are lazy."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.climatology import LEAST_YEARS_SHARE, is_leap_day
from glst.climate.model_error import ModelError
from glst.climate.series import Daily, as_daily, whole_series, yearly_steps
from glst.cube.error_record import NORMAL_90
from glst.errors import GlstError
from glst.kernels import climate
from glst.period import YEAR_DAYS, Period, calendar_day
from glst.sources.cf.quantities import FROZEN_BELOW

LEAST_BASELINE_YEARS = 10
_YEARLY = {"events": "1", "days": "day", "max_intensity": "K", "cumulative_intensity": "K day"}
# For the north and the south. Summers are in days from 1 January: from mid-June, and from mid-December.
_SUMMERS = ((166, 258), (-15, 77))
_YEAR_STARTS = (0, -6)  # in months from January


def heatwaves(data: Daily, baseline: Any = None, *, percentile: float = 90) -> xr.Dataset:
    """Find lake heatwaves: five days or more above the season's threshold (Hobday et al. 2016).

    Days whose threshold is at the freezing point are never counted as a heatwave. That point is the
    coordinate `freezing_point` if the data has it, and otherwise 0 degC.

    Parameters
    ----------
    data : xarray.Dataset, xarray.DataArray or pandas.Series
        Daily temperatures in degC, K or degF. Values with no units are taken for Celsius.
    baseline : str, optional
        The years that define the threshold, such as "1991/2020". The default is the whole record.
    percentile : float
        The percentile of the baseline's values that is the threshold.

    Returns
    -------
    xarray.Dataset
        Each day's `category` (0 outside a heatwave, then 1 to 4), the seasonal `climatology` and `threshold`
        in degC, and for each year `events`, `days`, `max_intensity` (K) and `cumulative_intensity`
        (K day). All are lazy.
    """
    daily = whole_series(as_daily(data, temperature=True))
    days = daily.indexes["time"]
    span = Period.spanning(as_daily(daily, baseline).indexes["time"])
    if len(span.days) < LEAST_BASELINE_YEARS * YEAR_DAYS or not 50 <= percentile < 100:
        raise GlstError(
            f"Heatwaves need a baseline of {LEAST_BASELINE_YEARS} years or more, better 30, and a percentile "
            f"from 50 to under 100; these are {span} and {percentile}."
        )
    years = np.arange(days.year[0], days.year[-1] + 1)
    outputs = xr.apply_ufunc(
        _heatwaves,
        daily,
        at_each_place(daily, "freezing_point", 0),
        kwargs={"record": Period.spanning(days), "baseline": span, "share": percentile / 100},
        input_core_dims=[["time"], []],
        output_core_dims=[["time"], ["dayofyear"], ["dayofyear"], *[["year"]] * len(_YEARLY)],
        dask="parallelized",
        output_dtypes=[np.int8, *[np.float32] * (2 + len(_YEARLY))],
        dask_gufunc_kwargs={"output_sizes": {"dayofyear": YEAR_DAYS, "year": len(years)}},
    )
    units = {"category": "1", "climatology": "degC", "threshold": "degC"} | _YEARLY
    axes = {"year": years, "dayofyear": np.arange(1, YEAR_DAYS + 1)}
    result = xr.Dataset(dict(zip(units, outputs, strict=True)), axes, {"baseline": str(span)})
    return labelled(daily, result, units)


def crossing_dates(data: Daily, level: float = 4.0, *, southern: bool | None = None) -> xr.Dataset:
    """Find the dates in each year when the water warms above `level` and cools below it again.

    These are the ends of the unbroken warm spell that contains the summer's highest temperature.

    Parameters
    ----------
    data : xarray.Dataset, xarray.DataArray or pandas.Series
        Daily temperatures in degC, K or degF. Values with no units are taken for Celsius.
    level : float
        The temperature to cross, in degC.
    southern : bool, optional
        Whether the lake is in the southern hemisphere. A southern summer belongs to the year of its
        January. By default `lat` decides, or the seasonal cycle where there is no latitude.

    Returns
    -------
    xarray.Dataset
        For each year, `spring` is the spell's first day and `autumn` the first day after it. `spring_day` and
        `autumn_day` are the same as days of the year, which may pass 365. They are missing in a gap, or if
        the water never cools to `level`. `warm_days` is the spell's length: the whole year if the water stays
        above `level`, and 0 if it never rises above it. For a dataset whose model has an interval, each
        number has a margin, such as `spring_day_margin`: how far it moves at the ends of the 90% interval.
    """
    if not -50 < level < 50:
        raise GlstError(f"`level` is a temperature of water in degC, such as 4, and cannot be {level}.")
    daily = whole_series(as_daily(data, temperature=True))
    dates = _crossing_dates(daily, level, southern)
    if (error := ModelError.of(data)) is None:
        return dates
    margin = NORMAL_90 * error.daily_size(daily)
    ends = (daily.copy(data=daily.data + sign * margin.data) for sign in (-1, 1))
    return with_margins(dates, *(_crossing_dates(each, level, southern) for each in ends))


def with_margins(dates: xr.Dataset, of_lower: xr.Dataset, of_upper: xr.Dataset) -> xr.Dataset:
    """Add half the difference between the numbers that the two ends of the interval give."""
    margins = {}
    for name, middle in dates.items():
        if middle.dtype.kind == "f":
            sides = xr.concat([abs(each[name] - middle) for each in (of_lower, of_upper)], "side")
            margins[f"{name}_margin"] = sides.mean("side").assign_attrs(middle.attrs)
    return dates.assign(margins)


def _crossing_dates(daily: xr.DataArray, level: float, southern: bool | None) -> xr.Dataset:
    days = daily.indexes["time"]
    latitude = at_each_place(daily, "lat", np.nan)
    if southern is not None:
        latitude = xr.full_like(latitude, -45 if southern else 45)
    years = np.arange(days.year[0], days.year[-1] + 1)
    spring, autumn, warm_days = xr.apply_ufunc(
        _crossings,
        daily,
        latitude,
        kwargs={"record": Period.spanning(days), "level": level},
        input_core_dims=[["time"], []],
        output_core_dims=[["year"]] * 3,
        dask="parallelized",
        output_dtypes=[np.float32] * 3,
        dask_gufunc_kwargs={"output_sizes": {"year": len(years)}},
    )
    new_year = xr.DataArray(year_edges(days, 0)[:-1], {"year": years})
    arrays = {
        "spring_day": spring - new_year + 1,
        "autumn_day": autumn - new_year + 1,
        "warm_days": warm_days,
    }
    for name, day in {"spring": spring, "autumn": autumn}.items():
        arrays[name] = (days[0].to_datetime64() + day.fillna(0).astype(int) * np.timedelta64(1, "D")).where(
            day.notnull()
        )
    return labelled(daily, xr.Dataset(arrays), {"spring_day": "1", "autumn_day": "1", "warm_days": "day"})


def labelled(daily: xr.DataArray, result: xr.Dataset, units: dict[str, str]) -> xr.Dataset:
    result = result.transpose(..., *daily.dims[1:])
    for name, array in result.items():
        array.attrs = {key: each for key, each in daily.attrs.items() if key == "grid_mapping"}
        array.attrs |= {"units": units[str(name)]} if name in units else {}
    return result.assign_coords(yearly_steps(daily, result.year.values))


def at_each_place(daily: xr.DataArray, coordinate: str, default: float) -> xr.DataArray:
    """A coordinate's value for each series, or the default if the data lacks that coordinate."""
    return xr.zeros_like(daily.isel(time=0, drop=True)) + daily.coords.get(coordinate, default)


def year_edges(days: pd.DatetimeIndex, shift: int) -> np.ndarray:
    """The start of each year and the end of the last, as day numbers. Years start `shift` months late."""
    months = 12 * (np.arange(days.year[0], days.year[-1] + 2) - 1970) + shift
    return (months.astype("datetime64[M]") - days[0].to_datetime64()) // np.timedelta64(1, "D")


def _crossings(
    block: np.ndarray, latitude: np.ndarray, record: Period, level: float
) -> tuple[np.ndarray, ...]:
    days, rows = record.days, np.require(block.reshape(-1, block.shape[-1]), requirements=["C", "W"])
    south, no_latitude = np.ravel(latitude < 0), np.ravel(np.isnan(latitude))
    south[no_latitude] = is_warmer_in_january(rows[no_latitude], days)
    summers = [np.add.outer(year_edges(days, 0)[:-1], each) for each in _SUMMERS]
    edges = [year_edges(days, shift) for shift in _YEAR_STARTS]
    found = [
        climate.crossings(series, summers[side], edges[side], level)
        for series, side in zip(rows, south.tolist(), strict=True)
    ]
    return tuple(np.stack(found, axis=1).reshape(3, *block.shape[:-1], -1))


def is_warmer_in_january(rows: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    """Compare January and February with July and August. If only one pair has values, it is summer."""
    january, july = (pd.DataFrame(rows[:, days.month.isin(each)]).mean(axis=1) for each in ([1, 2], [7, 8]))
    return (january > july.fillna(-np.inf)).to_numpy()


def _heatwaves(
    block: np.ndarray, freezing: np.ndarray, record: Period, baseline: Period, share: float
) -> tuple[np.ndarray, ...]:
    days, rows = record.days, np.ascontiguousarray(block.reshape(-1, block.shape[-1]))
    calendar, year = calendar_day(days), (days.year - days.year[0]).to_numpy()
    used = np.flatnonzero(baseline.holds(days) & ~is_leap_day(days))
    slots = calendar[used], np.arange(len(used)) // YEAR_DAYS
    by_year = np.full((YEAR_DAYS, slots[1][-1] + 1), np.nan, np.float32)
    whole_years = Period.parse(f"{days.year[0]}/{days.year[-1]}").days
    all_days = calendar_day(whole_years), (whole_years.year - days.year[0]).to_numpy()
    categories = np.zeros(rows.shape, np.int8)
    seasonal = np.full((2, len(rows), YEAR_DAYS), np.nan, np.float32)
    yearly = np.full((len(_YEARLY), len(rows), year[-1] + 1), np.nan, np.float32)
    for row in np.flatnonzero(np.isfinite(rows).any(axis=1)):
        by_year[slots] = rows[row, used]
        seasonal[:, row] = cycles = climate.seasonal_thresholds(by_year, share, LEAST_YEARS_SHARE)
        mean, threshold = cycles[:, calendar]
        categories[row], sums, assessed = _events(rows[row], mean, threshold, year, freezing.flat[row])
        # A year's sums are missing unless it has a value on every day that has a threshold.
        possible = np.bincount(all_days[1], np.isfinite(cycles[1])[all_days[0]])
        yearly[:, row] = np.where((assessed == possible) & (possible > 0), sums, np.nan)
    return tuple(each.reshape(*block.shape[:-1], -1) for each in (categories, *seasonal, *yearly))


def _events(
    series: np.ndarray, mean: np.ndarray, threshold: np.ndarray, year: np.ndarray, freezing: float
) -> tuple[np.ndarray, ...]:
    """Each day's category, each year's sums, and each year's count of days with a value and a threshold."""
    known = np.isfinite(series + threshold)
    marked = climate.mark_events((series > threshold) & (threshold > freezing + FROZEN_BELOW), known)
    at, count = np.flatnonzero(marked), year[-1] + 1
    intensity, categories, peak = series[at] - mean[at], np.zeros(len(series), np.int8), np.zeros(count)
    categories[at] = np.clip(intensity / np.maximum(threshold[at] - mean[at], 1e-6), 1, 4)
    np.maximum.at(peak, year[at], intensity)
    begins = at[np.diff(at, prepend=-2) > 1]
    totals = [
        np.bincount(year[days], weights, count)
        for days, weights in [(begins, None), (at, None), (at, intensity)]
    ]
    return categories, np.array([totals[0], totals[1], peak, totals[2]]), np.bincount(year, known)
