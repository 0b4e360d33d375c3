"""The dates of freeze-up and break-up in each winter. They are lazy."""

from itertools import pairwise

import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.events import at_each_place, is_warmer_in_january, labelled, with_margins, year_edges
from glst.climate.series import Daily, as_daily, whole_series
from glst.errors import GlstError
from glst.models.ice.distribution import FROZEN_PERCENT
from glst.period import Period

_LONGEST_GAP = 14  # days between two charts that are interpolated
_YEAR_STARTS = (-4, 2)  # in months from January, for the north and the south
# In days from a winter's start, which is 1 September in the north: 1 November, 1 January, 1 April, 1 June.
_EARLY, _CORE, _CORE_END, _LATE = 61, 122, 212, 273
_UNITS = {"freeze_up_day": "1", "break_up_day": "1", "duration": "day", "greatest_cover": "%"}


def ice_dates(data: Daily, threshold: float = FROZEN_PERCENT, *, southern: bool | None = None) -> xr.Dataset:
    """Find each winter's freeze-up, break-up, duration of ice and greatest cover.

    A winter runs from September to August, or from March to February in the south. It has the year of its
    January, or of its July in the south. Gaps of up to 14 days between charts are interpolated.

    Parameters
    ----------
    data : xarray.Dataset, xarray.DataArray or pandas.Series
        A cube with `ice_concentration`, its `lake_means`, or any daily cover in %.
    threshold : float
        The cover in % from which a place counts as frozen.
    southern : bool, optional
        Whether the lake is in the southern hemisphere. By default `lat` decides, or else the ice's season.

    Returns
    -------
    xarray.Dataset
        For each `year`: `freeze_up` is the first frozen day, and `break_up` the day after the last.
        `freeze_up_day` and `break_up_day` are the same as days of that year, so 31 December before it is 0.
        `duration` counts the frozen days, and `greatest_cover` is in %. A winter without ice has no dates and
        a duration of 0. A value is missing if the data do not show it. If the data has `ice_lower` and
        `ice_upper`, each number has a margin, such as `duration_margin`: how far it moves at those ends.

    Examples
    --------
    >>> import glst, pandas as pd
    >>> cover = pd.Series(0.0, pd.date_range("2000-09-01", "2002-08-31"))
    >>> cover["2000-12-30":"2001-03-09"] = 80
    >>> winters = glst.ice_dates(cover).sel(year=[2001, 2002])
    >>> winters.freeze_up_day.values.tolist(), winters.duration.values.tolist()
    ([-1.0, nan], [70.0, 0.0])
    """
    if not 0 < threshold <= 100:
        raise GlstError(f"The threshold is a cover in %, above 0 and up to 100, and not {threshold}.")
    dates = _dates(_cover_in(data), threshold, southern)
    if not isinstance(data, xr.Dataset) or not {"ice_lower", "ice_upper"} <= {*data}:
        return dates
    return with_margins(
        dates, *(_dates(data[name], threshold, southern) for name in ("ice_lower", "ice_upper"))
    )


def _dates(cover: Daily, threshold: float, southern: bool | None) -> xr.Dataset:
    daily = whole_series(as_daily(cover))
    days, latitude = daily.indexes["time"], at_each_place(daily, "lat", np.nan)
    if southern is not None:
        latitude = xr.full_like(latitude, -45 if southern else 45)
    years = np.arange(days.year[0], days.year[-1] + 1)
    found = xr.apply_ufunc(
        _winters,
        daily,
        latitude,
        kwargs={"record": Period.spanning(days), "threshold": threshold, "has_units": "units" in daily.attrs},
        input_core_dims=[["time"], []],
        output_core_dims=[["year"]] * len(_UNITS),
        dask="parallelized",
        output_dtypes=[np.float32] * len(_UNITS),
        dask_gufunc_kwargs={"output_sizes": {"year": len(years)}},
    )
    arrays = dict(zip(_UNITS, found, strict=True))
    new_year = xr.DataArray(year_edges(days, 0)[:-1], {"year": years})
    for name in ("freeze_up", "break_up"):
        day = arrays[f"{name}_day"]
        dates = days[0].to_datetime64() + day.fillna(0).astype(int) * np.timedelta64(1, "D")
        arrays |= {name: dates.where(day.notnull()), f"{name}_day": day - new_year + 1}
    return labelled(daily, xr.Dataset(arrays), _UNITS)


def _cover_in(data: Daily) -> Daily:
    if isinstance(data, xr.Dataset):
        if "ice_concentration" not in data:
            raise GlstError(
                "The dataset has no `ice_concentration`. Give the run `ice`, or `model: general`."
            )
        data = data.ice_concentration
    if (units := getattr(data, "attrs", {}).get("units", "%")) not in ("%", "percent"):
        raise GlstError(
            f"Ice dates need the cover in %, not in {units!r}. `glst.sources.open_ice` converts it."
        )
    return data


def _winters(
    block: np.ndarray, latitude: np.ndarray, record: Period, threshold: float, has_units: bool
) -> tuple[np.ndarray, ...]:
    days, rows = record.days, block.reshape(-1, block.shape[-1])
    if not has_units and 0 < np.fmax.reduce(rows, axis=None) <= 1:
        raise GlstError("The cover is never above 1, so it seems to be a fraction. Multiply it by 100.")
    south, no_latitude = np.ravel(latitude < 0), np.ravel(np.isnan(latitude))
    # Less ice in January than in July is the south's mark, as warmer water is.
    south[no_latitude] = is_warmer_in_january(-np.nan_to_num(rows[no_latitude]), days)
    has_gaps = np.isnan(rows).any(axis=1) & np.isfinite(rows).any(axis=1)
    if has_gaps.any():
        rows = rows.copy()
        rows[has_gaps] = [_with_short_gaps_filled(each) for each in rows[has_gaps]]
    result = np.full((len(_UNITS), len(rows), days.year[-1] - days.year[0] + 1), np.nan, np.float32)
    for side in np.unique(south):
        edges, own = year_edges(days, _YEAR_STARTS[int(side)]), south == side
        for year, (start, stop) in enumerate(pairwise(edges)):
            winter = np.full((own.sum(), stop - start + 2), np.nan, np.float32)  # and a day on each side
            first, last = max(start - 1, 0), min(stop + 1, len(days))
            if first < last:
                winter[:, first - start + 1 : last - start + 1] = rows[own, first:last]
            found = _one_winter(winter, threshold, start + _EARLY >= 0, start + _LATE <= len(days))
            result[:, own, year] = found + np.array([[start], [start], [0], [0]])
    return tuple(result.reshape(len(_UNITS), *block.shape[:-1], -1))


def _one_winter(cover: np.ndarray, threshold: float, has_start: bool, has_end: bool) -> np.ndarray:
    """The four values of each row, with days counted from the winter's start.

    `has_start` and `has_end` say whether the record reaches back to November, and on to June.
    """
    inner, rows = cover[:, 1:-1], np.arange(len(cover))
    frozen, gaps = inner >= threshold, np.pad(np.isnan(inner).cumsum(axis=1), [(0, 0), (1, 0)])
    first, stop = frozen.argmax(axis=1), inner.shape[1] - frozen[:, ::-1].argmax(axis=1)
    froze = frozen.any(axis=1)
    # A date is known if the lake is seen open beside it, and from there to the edge of the winter's core.
    knows_first = froze & has_start & (cover[rows, first] < threshold) & (gaps[rows, first] <= gaps[:, _CORE])
    knows_stop = (
        froze & has_end & (cover[rows, stop + 1] < threshold) & (gaps[:, _CORE_END] <= gaps[rows, stop])
    )
    is_whole = np.where(
        froze,
        knows_first & knows_stop & (gaps[rows, first] == gaps[rows, stop]),
        has_start & has_end & (gaps[:, _CORE] == gaps[:, _CORE_END]),
    )
    is_whole |= gaps[:, -1] == 0
    values = [first, stop, frozen.sum(axis=1), np.fmax.reduce(inner, axis=1)]
    return np.where([knows_first, knows_stop, is_whole, is_whole], values, np.nan)


def _with_short_gaps_filled(series: np.ndarray) -> np.ndarray:
    charted = pd.Series(np.arange(len(series))).where(np.isfinite(series))
    is_short = (charted.bfill() - charted.ffill() <= _LONGEST_GAP + 1).to_numpy()
    return np.where(is_short, pd.Series(series).interpolate().to_numpy(), np.nan)
