"""Errors of a cube against observations on its nodes, by lake and period."""

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from glst.mesh.sampling import lake_nodes
from glst.models.intervals import ERROR_SUMS
from glst.models.model import Model
from glst.period import Period

PERIODS = ("train", "validation", "test", "other")
_BOUNDS = ("lst_lower", "lst_upper")
_SUMS = [*ERROR_SUMS, "in_90", "interval_score"]
_COLUMNS = ["lake", "period", "reference", "model", "rmse", "bias", "mae", "n", "in_90", "interval_score"]


def daily_error_sums(cube: xr.Dataset, observed: xr.DataArray) -> xr.DataArray:
    """Lazy, area-weighted sums (time, lake, sum) over the nodes that have both a value and an observation."""
    lakes = lake_nodes(cube)
    values, observed = xr.align(
        cube[[name for name in ("lst", *_BOUNDS) if name in cube]], observed, join="inner"
    )
    chunks = (366, values.lst.data.chunksize[1])
    membership = np.stack([cube.lake.values == lake for lake in lakes], axis=1)
    fields = [field.data.rechunk(chunks, method="tasks") for field in (observed.T, *values.values())]
    sums = da.blockwise(
        *(_block_sums, "tnls"),
        *(da.from_array(membership, (chunks[1], -1)), "nl"),
        *(da.from_array(cube.area.values, chunks[1]), "n"),
        *(argument for field in fields for argument in (field, "tn")),
        new_axes={"s": len(_SUMS)},
        adjust_chunks={"n": 1},
        meta=np.empty((0, 0, 0, 0)),
    )
    return xr.DataArray(sums.sum(axis=1), {"time": values.time.values, "lake": list(lakes), "sum": _SUMS})


def _block_sums(
    membership: np.ndarray, area: np.ndarray, observed: np.ndarray, lst: np.ndarray, *bounds: np.ndarray
) -> np.ndarray:
    error = lst.astype(float) - observed
    known = np.isfinite(error)
    lower, upper = bounds or (np.nan, np.nan)
    miss = np.maximum(lower - observed, 0) + np.maximum(observed - upper, 0)
    terms = known, error, np.abs(error), error**2, 1 - np.sign(miss), upper - lower + 20 * miss
    weighted = [np.where(known, term, 0) @ (membership * area[:, None]) for term in terms]
    return np.stack([known @ membership.astype(float), *weighted], axis=-1)[:, None]


def score_table(
    sums: xr.DataArray, model: Model, test: Period | None, reference: str, held_out: bool
) -> pd.DataFrame:
    """One row for each lake and period that has observations.

    With `held_out`, the validation rows are the errors that the model recorded on its folds of years.
    """
    days = pd.DatetimeIndex(sums.time.values)
    rows = []
    for lake, parameters in model.lakes.items():
        labels = np.select(
            [
                test.holds(days) if test else np.zeros(len(days), bool),
                model.period.holds(days) & np.isin(days.year, model.validation_years(lake)),
                model.period.holds(days),
            ],
            ["test", "validation", "train"],
            "other",
        )
        totals = {period: sums.sel(lake=lake).values[labels == period].sum(axis=0) for period in PERIODS}
        if held_out:
            totals["validation"] = [*parameters.held_out_sums.values, np.nan, np.nan]
        for period, (n, area, error, absolute, squared, inside, interval) in totals.items():
            if n:
                errors = np.sqrt(squared / area), error / area, absolute / area
                rows.append(
                    (
                        lake,
                        period,
                        reference,
                        model.method.name,
                        *errors,
                        int(n),
                        inside / area,
                        interval / area,
                    )
                )
    return pd.DataFrame(rows, columns=_COLUMNS)
