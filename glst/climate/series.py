"""Prepare the input of a climate analysis: a cube, a raster or a single series of daily values."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.temperatures import in_celsius
from glst.cube.variables import BACKGROUND
from glst.errors import GlstError
from glst.period import Period

type Daily = xr.Dataset | xr.DataArray | pd.Series
_BLOCK_BYTES = 80e6


def as_daily(data: Daily, period: Any = None, *, temperature: bool = False) -> xr.DataArray:
    """The data as a lazy float32 array, with time first and a row for every day of `period`.

    Temperatures are converted to degC. With `temperature`, any other quantity is refused.
    """
    refuse_path(data)
    if isinstance(data, pd.Series):
        data = xr.DataArray(data.rename_axis("time").astype(float), attrs=data.attrs)
    if isinstance(data, xr.Dataset):
        if "lst" not in data:
            raise GlstError(
                f"The dataset has no `lst`. Choose one of its variables: {', '.join(map(str, data))}."
            )
        data = data.get(BACKGROUND, data.lst)  # observations come and go, which would make false trends
    days = data.indexes.get("time")
    if not isinstance(days, pd.DatetimeIndex) or not len(days):
        raise GlstError(
            "The data needs a dimension `time` of dates. `glst.open_target` converts other calendars."
        )
    days = days.tz_localize(None).normalize().as_unit("ns")
    if days.has_duplicates or (len(days) > 1 and abs(np.diff(days)).min() > pd.Timedelta(days=1)):
        raise GlstError(
            "The data must have one value a day. `glst.open_target` makes daily means of finer data."
        )
    record = Period(days.min(), days.max())
    span = record if period is None else Period.parse(period)
    if not record.holds(span.days[[0, -1]]).all():
        raise GlstError(f"The data covers {record}, and so not all of {span}. Choose a period within it.")
    daily = data.assign_coords(time=days).transpose("time", ...)
    daily = daily.copy(data=daily.variable.chunk().data.astype(np.float32))
    daily = in_celsius(daily, required=temperature)
    if days.equals(record.days):
        return daily.sel(time=slice(span.first, span.last))
    return daily.reindex(time=span.days, fill_value={"forcing_step": False})


def refuse_path(cube: object) -> None:
    """Raise an error if a path was given where an open cube is needed."""
    if isinstance(cube, str | PathLike):
        raise GlstError(f"Give the cube, and not its path: `glst.open_cube({str(cube)!r})`.")


def step_years(data: xr.DataArray | xr.Dataset) -> list[int]:
    """The years at whose start the forcing has a step, from the coordinates of daily or yearly values."""
    if "forcing_step" in data.coords:
        return data.time.dt.year.values[data.forcing_step.values].tolist()
    return data.year.values[data.step_year.values].tolist() if "step_year" in data.coords else []


def yearly_steps(daily: xr.DataArray, years: np.ndarray) -> dict[str, xr.Variable]:
    """The coordinate `step_year`, which carries the forcing's steps over to yearly values."""
    steps = step_years(daily)
    return {"step_year": xr.Variable("year", np.isin(years, steps))} if steps else {}


def whole_series(daily: xr.DataArray) -> xr.DataArray:
    """Rechunk so that each chunk holds all days of some places."""
    chunks = {axis: "auto" if axis else -1 for axis in range(daily.ndim)}
    merged = daily.data.rechunk({0: -1}, method="tasks")
    fits = np.prod(merged.chunksize) * 4 <= _BLOCK_BYTES
    return daily.copy(data=merged if fits else daily.data.rechunk(chunks, block_size_limit=_BLOCK_BYTES))


def in_place_of_time(daily: xr.DataArray, data: Any, **coords: Any) -> xr.DataArray:
    """Label `data` like `daily`, but with `coords` as the first dimensions in place of `time`."""
    places = {name: each.variable for name, each in daily.coords.items() if "time" not in each.dims}
    attrs = {
        key: value for key, value in daily.attrs.items() if key in ("units", "grid_mapping", "long_name")
    }
    return xr.DataArray(data, places | coords, [*coords, *daily.dims[1:]], daily.name, attrs)
