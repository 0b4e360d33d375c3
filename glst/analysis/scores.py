"""Errors of a cube against observations on its nodes, by lake and period."""

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from glst.mesh.sampling import lake_nodes
from glst.models.model import Model
from glst.period import Period

PERIODS = ("train", "validation", "test", "other")
_SUMS = ["n", "area", "error", "absolute", "squared"]


def daily_error_sums(cube: xr.Dataset, observed: xr.DataArray) -> xr.DataArray:
    """Lazy, area-weighted sums (time, lake, sum) over the nodes that have both a value and an observation."""
    lakes = lake_nodes(cube)
    lst, observed = xr.align(cube.lst.reset_coords(drop=True), observed, join="inner")
    chunks = (366, lst.data.chunksize[1])
    membership = np.stack([cube.lake.values == lake for lake in lakes], axis=1)
    sums = da.blockwise(
        _block_sums,
        "tnls",
        *(lst.data.rechunk(chunks, method="tasks"), "tn"),
        *(observed.data.T.rechunk(chunks, method="tasks"), "tn"),
        *(da.from_array(membership, (chunks[1], -1)), "nl"),
        *(da.from_array(cube.area.values, chunks[1]), "n"),
        new_axes={"s": len(_SUMS)},
        adjust_chunks={"n": 1},
        meta=np.empty((0, 0, 0, 0)),
    )
    return xr.DataArray(sums.sum(axis=1), {"time": lst.time.values, "lake": list(lakes), "sum": _SUMS})


def _block_sums(
    lst: np.ndarray, observed: np.ndarray, membership: np.ndarray, area: np.ndarray
) -> np.ndarray:
    error = lst.astype(float) - observed
    known = np.isfinite(error)
    error[~known] = 0
    weights = membership * area[:, None]
    weighted = [values @ weights for values in (known, error, np.abs(error), error**2)]
    return np.stack([known @ membership.astype(float), *weighted], axis=-1)[:, None]


def score_table(sums: xr.DataArray, model: Model, test: Period | None, reference: str) -> pd.DataFrame:
    """One row for each lake and period that has observations."""
    days = pd.DatetimeIndex(sums.time.values)
    rows = []
    for lake in model.lakes:
        labels = np.select(
            [
                test.holds(days) if test else np.zeros(len(days), bool),
                model.period.holds(days) & np.isin(days.year, model.validation_years(lake)),
                model.period.holds(days),
            ],
            ["test", "validation", "train"],
            "other",
        )
        for period in PERIODS:
            n, area, error, absolute, squared = sums.sel(lake=lake).values[labels == period].sum(axis=0)
            if n:
                errors = np.sqrt(squared / area), error / area, absolute / area
                rows.append((lake, period, reference, model.method.name, *errors, int(n)))
    return pd.DataFrame(rows, columns=["lake", "period", "reference", "model", "rmse", "bias", "mae", "n"])
