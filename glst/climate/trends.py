"""Trends, and the change between two periods, at every place. Both are lazy."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

from glst.climate.climatology import ALL_SEASONS, seasonal_means
from glst.climate.means import lake_means
from glst.climate.model_error import ModelError, of_yearly_sum
from glst.climate.series import Daily, as_daily, refuse_path, step_years
from glst.errors import GlstError
from glst.forcing.steps import LEAST_YEARS
from glst.mesh.outlines import select_lakes
from glst.period import Period
from glst.statistics.regression import first_coefficient, first_weights

MARGIN = "_margin"  # after the name of a yearly value: half of its 90% interval
_LEAST_PERIOD_YEARS = 2
# A model's errors; or a function that gives the standard deviation of a sum of the years with given weights.
type Error = ModelError | Callable[[np.ndarray], xr.DataArray] | None


def trend(
    data: Daily,
    period: Any = None,
    *,
    seasons: Sequence[str] = ALL_SEASONS,
    alpha: float = 0.05,
    steps: Sequence[int] | int | None = None,
) -> xr.Dataset:
    """Fit a linear trend to the seasonal means at each place.

    Incomplete seasons are left out, and ten complete ones are needed. The tests allow for autocorrelation.

    Parameters
    ----------
    data : xarray.Dataset, xarray.DataArray or pandas.Series
        Daily values along `time`, such as a cube. Temperatures in K or degF are converted to degC.
        It may also be an array along `year`, such as the `days` of `heatwaves`; or all of `heatwaves`,
        `ice_dates` or `crossing_dates`, whose trends then lie along `quantity`.
    period : str, optional
        The days to use, such as "1991/2020". The default is all of the data.
    seasons : sequence of str
        Each is the initials of its months, such as "DJF" or "JAS", or is "annual".
    alpha : float
        The significance level. It limits the false discovery rate over all places.
    steps : int or sequence of int, optional
        Years at whose start the data may jump, as when the source of the forcing changes. The default is
        the years in which the cube's forcing has a step.

    Returns
    -------
    xarray.Dataset
        Lazy values for each season and place. `slope` is in the data's units per decade (degC per decade
        for temperatures), and `margin` is half the width of its 95% interval. It includes `model_margin`,
        which is the model's own error. That is known for a cube, its `lake_means` and their dates, if the
        whole dataset is given; for a single array it is NaN. `p_value`, `q_value` and
        `significant` are its tests, and `years` is the number of years used. `slope_with_steps` is the slope
        when jumps at `steps` are allowed. `step_could_explain` is true where allowing them halves the slope
        or ends its significance.

    Examples
    --------
    >>> import glst, pandas as pd
    >>> days = pd.date_range("2001-01-01", "2012-12-31")
    >>> water = pd.Series(10 + 0.03 * (days.year - 2001), days)
    >>> print(f"{float(glst.trend(water, seasons=['JJA']).slope[0]):.2f} degC per decade")
    0.30 degC per decade
    """
    steps = None if steps is None else np.ravel(steps).tolist()
    if isinstance(data, xr.Dataset) and "year" in data.dims and "lst" not in data:
        return _trends_of_quantities(data, period, alpha, steps)
    if isinstance(data, xr.DataArray) and "year" in data.dims:
        yearly = _within(data, period)
    else:
        yearly = seasonal_means(data, period, seasons=seasons)
    return trend_of_means(yearly, step_years(yearly) if steps is None else steps, alpha, ModelError.of(data))


def trend_difference(
    cube: xr.Dataset,
    first: str,
    second: str,
    period: Any = None,
    *,
    seasons: Sequence[str] = ALL_SEASONS,
    alpha: float = 0.05,
) -> xr.Dataset:
    """Test whether one lake warms faster than another.

    The trend is that of the yearly difference of their means, so the weather that they share drops out.
    Two overlapping intervals from `trend` can hide a clear difference. The model's errors in the two lakes
    are taken to be independent.

    Parameters
    ----------
    cube : xarray.Dataset
        A cube, or its `lake_means`.
    first, second : str
        The lakes. The result is the first's trend less the second's.
    period : str, optional
        The days to use, such as "1991/2020". The default is all of the data.
    seasons : sequence of str
        Each is the initials of its months, such as "DJF" or "JAS", or is "annual".
    alpha : float
        The significance level.

    Returns
    -------
    xarray.Dataset
        As from `trend`, for each season.
    """
    refuse_path(cube)
    means = lake_means(cube) if "node" in cube.dims else cube
    if "lake" not in means.dims:
        raise GlstError("The data has no lakes to compare. Give a cube of several, or its `lake_means`.")
    names = [select_lakes(means.lake.values.tolist(), [each])[0] for each in (first, second)]
    if names[0] == names[1]:
        raise GlstError(f"Both lakes are {names[0]}. Name two different ones.")
    pair = means.sel(lake=names)
    yearly, error = seasonal_means(pair, period, seasons=seasons), ModelError.of(pair)
    difference = (yearly.isel(lake=0, drop=True) - yearly.isel(lake=1, drop=True)).assign_attrs(yearly.attrs)

    def of_both(weights: np.ndarray) -> xr.DataArray:
        assert error is not None
        return (error.of_sum(yearly.year.values, weights, yearly.season.values) ** 2).sum("lake") ** 0.5

    return trend_of_means(difference, step_years(yearly), alpha, error and of_both)


def period_change(
    data: Daily, before: Any, after: Any, *, seasons: Sequence[str] = ALL_SEASONS, alpha: float = 0.05
) -> xr.Dataset:
    """Subtract each season's mean in an earlier period from its mean in a later one.

    Parameters
    ----------
    data : xarray.Dataset, xarray.DataArray or pandas.Series
        Daily values along `time`, such as a cube. Temperatures in K or degF are converted to degC.
    before, after : str
        Two periods of whole years that do not overlap, such as "1979/1997" and "1998/2020". Each needs two
        complete seasons.
    seasons : sequence of str
        Each is the initials of its months, such as "DJF" or "JAS", or is "annual".
    alpha : float
        The significance level. It limits the false discovery rate over all places.

    Returns
    -------
    xarray.Dataset
        Lazy values for each season and place. `change` and `change_with_steps` are in degC for temperatures.
        `years_before` and `years_after` count the years used. `margin`, `p_value`, `q_value`, `significant`
        and `step_could_explain` are as in `trend`.
    """
    daily = as_daily(data)
    first, second = (Period.spanning(as_daily(daily, each).indexes["time"]) for each in (before, after))
    if first.last.year >= second.first.year:
        raise GlstError(f"{first} must end in an earlier year than {second} begins in. Give separate years.")
    days = daily.indexes["time"]
    for each in (first, second):
        if (each.holds(days) != days.year.isin(each.days.year)).any():
            raise GlstError(f"{each} cuts a year in two. Give whole years, and choose months with `seasons`.")
    return change_of_means(
        seasonal_means(daily, seasons=seasons), first, second, step_years(daily), alpha, ModelError.of(data)
    )


def _trends_of_quantities(
    data: xr.Dataset, period: Any, alpha: float, steps: Sequence[int] | None
) -> xr.Dataset:
    names = [
        str(name)
        for name, each in data.items()
        if "year" in each.dims and each.dtype.kind in "fiu" and not str(name).endswith(MARGIN)
    ]
    steps, found = step_years(data) if steps is None else steps, []
    for name in names:
        margin = data.get(name + MARGIN)
        error = None if margin is None else partial(of_yearly_sum, _within(margin, period))
        found.append(trend_of_means(_within(data[name], period), steps, alpha, error))
    # A day of the year has no units, but a change in it is in days.
    units = (
        "quantity",
        [
            "day decade-1" if name.endswith("_day") else each.slope.units
            for name, each in zip(names, found, strict=True)
        ],
    )
    joined = xr.concat([each.drop_attrs() for each in found], "quantity")
    return joined.assign_coords(quantity=names, units=units).assign_attrs(found[0].attrs)


def _within(yearly: xr.DataArray, period: Any) -> xr.DataArray:
    if yearly.dtype.kind not in "fiu":
        raise GlstError(
            f"A trend needs numbers, not {yearly.dtype}. For a date, take its day, such as `spring_day`."
        )
    if period is None:
        return yearly.sortby("year")
    span = Period.parse(period)
    if not {span.first.year, span.last.year} <= {*yearly.year.values}:
        raise GlstError(
            f"The data does not hold the first and last years of {span}. Choose a period within it."
        )
    return yearly.sortby("year").sel(year=slice(span.first.year, span.last.year))


def trend_of_means(
    means: xr.DataArray, steps: Sequence[int], alpha: float = 0.05, error: Error = None
) -> xr.Dataset:
    """Like `trend`, for means that are already along `year`."""
    years = means.year.values
    if len(years) < LEAST_YEARS:
        raise GlstError(
            f"A trend needs {LEAST_YEARS} years or more, and there are {len(years)}. Give a longer period."
        )
    result = _fit_and_test(means, years / 10, steps, LEAST_YEARS, alpha, "slope", error)
    for name in ("slope", "margin", "model_margin", "slope_with_steps"):
        result[name].attrs["units"] = f"{means.attrs.get('units', '')} decade-1".strip()
    return result


def change_of_means(
    means: xr.DataArray,
    before: Period,
    after: Period,
    steps: Sequence[int],
    alpha: float = 0.05,
    error: Error = None,
) -> xr.Dataset:
    """Like `period_change`, for means that are already along `year`."""
    places = means.sel(year=slice(before.first.year, after.last.year))  # steps in other years do not matter
    means = places.reset_coords(drop=True)
    early, late = (
        (means.year >= each.first.year) & (means.year <= each.last.year) for each in (before, after)
    )
    counts = [means.where(each).count("year") for each in (early, late)]
    used = means.where(
        (early | late) & (counts[0] >= _LEAST_PERIOD_YEARS) & (counts[1] >= _LEAST_PERIOD_YEARS)
    )
    result = _fit_and_test(
        used.assign_coords(places.coords),
        np.where(early | late, late, np.nan),
        steps,
        2 * _LEAST_PERIOD_YEARS,
        alpha,
        "change",
        error,
    )
    for name in ("change", "margin", "model_margin", "change_with_steps"):
        result[name].attrs["units"] = means.attrs.get("units", "")
    return result.drop_vars("years").assign(years_before=counts[0], years_after=counts[1])


def _fit_and_test(
    means: xr.DataArray,
    regressor: np.ndarray,
    steps: Sequence[int],
    least_years: int,
    alpha: float,
    name: str,
    error: Error,
) -> xr.Dataset:
    """The `regressor` is NaN in years that are not used."""
    years = means.year.values
    if isinstance(error, ModelError):
        error = partial(error.of_sum, years, seasons=np.ravel(means.season.values))
    of_model = xr.DataArray(np.nan) if error is None else error(first_weights(regressor))
    inside = [year for year in steps if years[0] < year <= years[-1]]
    design = np.column_stack([np.nan_to_num(regressor), *(years >= year for year in inside)])
    bare = means.reset_coords(drop=True)
    value, margin, p_value, stepped, stepped_p = xr.apply_ufunc(
        _fit,
        bare.chunk(year=-1) if bare.chunks else bare,
        of_model.fillna(0),
        kwargs={"design": design, "least_years": least_years},
        input_core_dims=[["year"], []],
        output_core_dims=[[]] * 5,
        dask="parallelized",
        output_dtypes=[np.float32] * 5,
        keep_attrs=False,
    )
    places = [dim for dim in p_value.dims if dim != "season"]
    q_value = xr.apply_ufunc(
        _false_discovery,
        p_value.chunk(dict.fromkeys(places, -1)) if p_value.chunks else p_value,
        input_core_dims=[places],
        output_core_dims=[places],
        vectorize=True,
        dask="parallelized",
        output_dtypes=[np.float32],
    )
    survives = (stepped_p <= alpha) & (stepped * value >= value**2 / 2)
    arrays = {
        name: value,
        "margin": margin,
        "model_margin": 1.96 * of_model + 0 * value,
        "p_value": p_value,
        "q_value": q_value,
        "significant": q_value <= alpha,
        f"{name}_with_steps": stepped,
        "step_could_explain": (p_value <= alpha) & ~survives,
        "years": bare.count("year"),
    }
    result = xr.Dataset(arrays, attrs={"steps": inside})
    for array in result.values():
        array.attrs = {key: each for key, each in means.attrs.items() if key == "grid_mapping"}
    return result.assign_coords({key: each for key, each in means.coords.items() if "year" not in each.dims})


def _fit(
    values: np.ndarray, of_model: np.ndarray, design: np.ndarray, least_years: int
) -> tuple[np.ndarray, ...]:
    results = np.full((5, *values.shape[:-1]), np.nan, np.float32)
    has_values = np.isfinite(values).any(axis=-1)  # most of a raster is land
    plain = first_coefficient(values[has_values], design[:, :1], least_years)
    stepped = first_coefficient(values[has_values], design, least_years) if design.shape[1] > 1 else plain
    of_model = np.broadcast_to(of_model, has_values.shape)[has_values]
    plain, stepped = (each._replace(error=np.hypot(each.error, of_model)) for each in (plain, stepped))
    results[:, has_values] = plain.value, plain.margin, plain.p_value, stepped.value, stepped.p_value
    return tuple(results)


def _false_discovery(p_values: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjusted p-values."""
    adjusted, tested = np.array(p_values), np.isfinite(p_values)
    adjusted[tested] = stats.false_discovery_control(adjusted[tested]) if tested.any() else np.nan
    return adjusted
