"""Lake heatwaves, and the dates on which the water crosses 4 C. Both are lazy."""

from typing import Any

import numpy as np
import xarray as xr

from glst.analysis.climatology import LEAST_YEARS_SHARE, is_leap_day
from glst.analysis.series import Daily, as_daily, whole_series, yearly_steps
from glst.errors import GlstError
from glst.kernels import climate
from glst.period import YEAR_DAYS, Period, calendar_day
from glst.sources.quantities import FROZEN_BELOW

LEAST_BASELINE_YEARS = 10
_YEARLY = {"events": "1", "days": "day", "max_intensity": "K", "cumulative_intensity": "K day"}
_SUMMERS = ((166, 258), (-15, 77))  # in days from 1 January: from mid-June, and in the south mid-December


def heatwaves(data: Daily, baseline: Any = None, *, percentile: float = 90) -> xr.Dataset:
    """After Hobday et al. (2016): five days or more above the season's percentile in the `baseline` years.

    Gives each day's `category` (0 outside a heatwave, then 1 to 4), the seasonal `climatology` and
    `threshold`, and by year `events`, `days`, `max_intensity` and `cumulative_intensity`.
    The default baseline is the whole record.
    """
    daily = whole_series(as_daily(data))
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
        kwargs={"record": Period.spanning(days), "baseline": span, "share": percentile / 100},
        input_core_dims=[["time"]],
        output_core_dims=[["time"], ["dayofyear"], ["dayofyear"], *[["year"]] * len(_YEARLY)],
        dask="parallelized",
        output_dtypes=[np.int8, *[np.float32] * (2 + len(_YEARLY))],
        dask_gufunc_kwargs={"output_sizes": {"dayofyear": YEAR_DAYS, "year": len(years)}},
    )
    units = {"category": "1", "climatology": "degC", "threshold": "degC"} | _YEARLY
    axes = {"year": years, "dayofyear": np.arange(1, YEAR_DAYS + 1)}
    result = xr.Dataset(dict(zip(units, outputs, strict=True)), axes, {"baseline": str(span)})
    return _labelled(daily, result, units)


def crossing_dates(data: Daily, level: float = 4.0, *, southern: bool | None = None) -> xr.Dataset:
    """The ends of each year's unbroken spell above `level`, round its summer peak.

    `spring` is its first day and `autumn` the first day after it, also given as days of the year, which
    may pass 365. Either is missing if it lies in a gap, or the water never cools so far. By default `lat`
    tells whether the lake is `southern`; its summer then belongs to the year of its January.
    """
    daily = whole_series(as_daily(data))
    days = daily.indexes["time"]
    by_latitude = daily.lat < 0 if "lat" in daily.coords else False
    south = xr.zeros_like(daily.isel(time=0, drop=True), bool) | (
        by_latitude if southern is None else southern
    )
    years = np.arange(days.year[0], days.year[-1] + 1)
    new_year = xr.DataArray((years - 1970).astype("datetime64[Y]").astype("datetime64[ns]"), {"year": years})
    offset = (new_year - days[0].to_datetime64()) // np.timedelta64(1, "D")
    spring, autumn = xr.apply_ufunc(
        _crossings,
        daily,
        south,
        kwargs={"new_years": offset.values, "level": level},
        input_core_dims=[["time"], []],
        output_core_dims=[["year"]] * 2,
        dask="parallelized",
        output_dtypes=[np.float32] * 2,
        dask_gufunc_kwargs={"output_sizes": {"year": len(years)}},
    )
    arrays = {
        "spring_day": spring - offset + 1,
        "autumn_day": autumn - offset + 1,
        "warm_days": autumn - spring,
    }
    for name, day in {"spring": spring, "autumn": autumn}.items():
        arrays[name] = (days[0].to_datetime64() + day.fillna(0).astype(int) * np.timedelta64(1, "D")).where(
            day.notnull()
        )
    return _labelled(daily, xr.Dataset(arrays), {"spring_day": "1", "autumn_day": "1", "warm_days": "day"})


def _labelled(daily: xr.DataArray, result: xr.Dataset, units: dict[str, str]) -> xr.Dataset:
    result = result.transpose(..., *daily.dims[1:])
    for name, array in result.items():
        array.attrs = {key: each for key, each in daily.attrs.items() if key == "grid_mapping"}
        array.attrs |= {"units": units[str(name)]} if name in units else {}
    return result.assign_coords(yearly_steps(daily, result.year.values))


def _crossings(
    block: np.ndarray, south: np.ndarray, new_years: np.ndarray, level: float
) -> tuple[np.ndarray, ...]:
    rows = np.require(block.reshape(-1, block.shape[-1]), requirements=["C", "W"])
    summers = [np.add.outer(new_years, each) for each in _SUMMERS]
    places = zip(rows, np.ravel(south).tolist(), strict=True)
    found = np.stack([climate.crossings(series, summers[side], level) for series, side in places], axis=1)
    return tuple(found.reshape(2, *block.shape[:-1], -1))


def _heatwaves(block: np.ndarray, record: Period, baseline: Period, share: float) -> tuple[np.ndarray, ...]:
    days, rows = record.days, np.ascontiguousarray(block.reshape(-1, block.shape[-1]))
    calendar, year = calendar_day(days), (days.year - days.year[0]).to_numpy()
    used = np.flatnonzero(baseline.holds(days) & ~is_leap_day(days))
    slots = calendar[used], np.arange(len(used)) // YEAR_DAYS
    by_year, whole_years = (
        np.full((YEAR_DAYS, slots[1][-1] + 1), np.nan, np.float32),
        Period.parse(f"{days.year[0]}/{days.year[-1]}").days,
    )
    all_days = calendar_day(whole_years), (whole_years.year - days.year[0]).to_numpy()
    categories, seasonal = (
        np.zeros(rows.shape, np.int8),
        np.full((2, len(rows), YEAR_DAYS), np.nan, np.float32),
    )
    yearly = np.full((len(_YEARLY), len(rows), year[-1] + 1), np.nan, np.float32)
    for row in np.flatnonzero(np.isfinite(rows).any(axis=1)):
        by_year[slots] = rows[row, used]
        seasonal[:, row] = cycles = climate.seasonal_thresholds(by_year, share, LEAST_YEARS_SHARE)
        categories[row], sums, assessed = _events(rows[row], cycles[0, calendar], cycles[1, calendar], year)
        # A year that lacks a day on which a heatwave could be told is not counted as if it were whole.
        possible = np.bincount(all_days[1], np.isfinite(cycles[1])[all_days[0]])
        yearly[:, row] = np.where((assessed == possible) & (possible > 0), sums, np.nan)
    return tuple(each.reshape(*block.shape[:-1], -1) for each in (categories, *seasonal, *yearly))


def _events(
    series: np.ndarray, mean: np.ndarray, threshold: np.ndarray, year: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Each day's category, each year's sums, and its count of days that could be judged."""
    known = np.isfinite(series + threshold)
    marked = climate.mark_events((series > threshold) & (threshold > FROZEN_BELOW), known)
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
