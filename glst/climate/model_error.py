"""What the model's own errors add to the uncertainty of a trend, a change or a date."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import toeplitz

from glst.climate.climatology import months_of
from glst.cube.error_record import DIMS, EXTRAPOLATION, NORMAL_90
from glst.statistics.persistence import USUAL_WEIGHTS, monthly_covariances

MONTH, TERM = DIMS


class ModelError(NamedTuple):
    """The errors at the places of a cube or of its lake means."""

    size: xr.DataArray  # the standard deviation in degC, by place and month
    persistence: xr.DataArray  # by place and term
    extrapolation: (
        xr.DataArray | None
    )  # a further standard deviation by day and lake, the same error on all days
    lakes: xr.DataArray  # each place's position along the lakes of `extrapolation`

    @classmethod
    def of(cls, data: Any) -> "ModelError | None":
        """None unless the data is a dataset whose model has an interval."""
        if not isinstance(data, xr.Dataset) or not {"error_size", "error_persistence"} <= {*data.coords}:
            return None
        across = next(iter({"basin", "lake"} & {*data.error_persistence.dims}), None)
        if "lake_index" in data.coords:  # a raster, whose lakes count from 1
            lakes = xr.DataArray((data.lake_index.variable - 1).clip(0))
        elif "lake" in data.coords:
            names = data[across].values if across else data.lake.values[None]
            positions = pd.Index(names).get_indexer(np.ravel(data.lake.values)).reshape(data.lake.shape)
            lakes = xr.DataArray(positions, dims=data.lake.dims)
        else:
            return None

        def by_lake(name: str) -> xr.DataArray:
            bare = xr.DataArray(data[name].variable)
            return bare.rename({across: "basin"}) if across else bare.expand_dims("basin")

        extrapolation = None
        if EXTRAPOLATION in data.coords and "time" in data.dims:
            extrapolation = by_lake(EXTRAPOLATION).assign_coords(time=data.indexes["time"]) / NORMAL_90
        size = xr.DataArray(data.error_size.variable)
        return cls(size, by_lake("error_persistence").isel(basin=lakes), extrapolation, lakes)

    def of_sum(self, years: np.ndarray, weights: np.ndarray, seasons: Iterable[str]) -> xr.DataArray:
        """The standard deviation, by season and place, of a weighted sum of the `years`' seasonal means."""
        first, count = 12 * (years[0] - 1), 12 * (years[-1] - years[0] + 2)
        seasons = list(seasons)
        covariances = [toeplitz(each) for each in monthly_covariances(count)]
        in_month, found = np.eye(12)[np.arange(count) % 12], []
        # A month with no known error is taken to be like the others.
        size = self.size.fillna(self.size.mean(MONTH))
        for season in seasons:
            months, by_month = np.arange(*months_of(season)), np.zeros(count)
            by_month[(12 * years - first)[:, None] + months] = weights[:, None] / len(months)
            spread = by_month[:, None] * in_month
            forms = xr.DataArray(
                [spread.T @ each @ spread for each in covariances], dims=(TERM, MONTH, "other")
            )
            variance = xr.dot(xr.dot(size, forms, dim=MONTH), size.rename({MONTH: "other"}), dim="other")
            variance = xr.dot(variance, self.persistence, dim=TERM)
            if self.extrapolation is not None:
                days = self.extrapolation.indexes["time"]
                month = np.asarray(12 * days.year + days.month - 1 - first)
                by_day = np.where((month >= 0) & (month < count), by_month[month.clip(0, count - 1)], 0)
                shared = xr.dot(
                    self.extrapolation, xr.DataArray(by_day / days.days_in_month.to_numpy(), dims="time")
                )
                variance = variance + shared.isel(basin=self.lakes) ** 2
            found.append(np.sqrt(variance))
        return xr.concat(found, "season").assign_coords(season=list(seasons))

    def daily_size(self, daily: xr.DataArray) -> xr.DataArray:
        """The standard deviation of each value of `daily`, which is chunked by place, in the same chunks."""
        days = daily.indexes["time"]
        beyond = np.zeros((int(self.lakes.max()) + 1, 1), np.float32)
        if self.extrapolation is not None:
            beyond = self.extrapolation.sel(time=days).transpose("basin", "time").values

        def of_block(_: np.ndarray, size: np.ndarray, lakes: np.ndarray) -> np.ndarray:
            return np.hypot(size[..., days.month - 1], beyond[lakes], dtype=np.float32)

        return xr.apply_ufunc(
            of_block,
            *(daily, self.size, self.lakes),
            input_core_dims=[["time"], [MONTH], []],
            output_core_dims=[["time"]],
            dask="parallelized",
            output_dtypes=[np.float32],
        ).transpose(*daily.dims)


def of_yearly_sum(margin: xr.DataArray, weights: np.ndarray) -> xr.DataArray:
    """The standard deviation of a weighted sum of yearly values, given their 90% half-widths (year, ...).

    An error in a date lasts about a month, and is taken to recur from year to year as errors usually do.
    """
    by_lag = USUAL_WEIGHTS @ monthly_covariances(12 * len(weights))[:, ::12]
    usual = np.sqrt((margin.reset_coords(drop=True) ** 2).mean("year")) / NORMAL_90
    return usual * np.sqrt(weights @ toeplitz(by_lag / by_lag[0]) @ weights)
