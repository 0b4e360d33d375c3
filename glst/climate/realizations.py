"""Plausible series: the cube, plus errors drawn at random like those that its model makes."""

from itertools import pairwise
from typing import NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.model_error import MONTH, TERM, ModelError
from glst.climate.series import as_daily, refuse_path, whole_series
from glst.cluster.worker_files import to_worker_file
from glst.errors import GlstError
from glst.io.fingerprint import fingerprint
from glst.sources.cf.cells import on_sphere
from glst.statistics.persistence import draw_series

MOST_REALIZATIONS = 10_000
_LOCAL_KM = 50  # the correlation of a node's own error with another's falls to 0.6 over this
_WAVES = 32  # that make up the nodes' own errors


class _Places(NamedTuple):
    """All that a task needs of some places. Each array starts with the place."""

    lake: np.ndarray
    size: np.ndarray  # by month
    shared: np.ndarray  # by month: the share of the standard deviation that the whole lake has in common
    persistence: np.ndarray
    position: np.ndarray  # in km
    freezing_point: np.ndarray


def realizations(cube: xr.Dataset, count: int = 100, *, seed: int = 0) -> xr.DataArray:
    """Draw plausible records: the model's temperatures, plus errors like those on its held-out years.

    Give them to any analysis. The spread of its results is the uncertainty that the model's error causes.
    Of a cube that holds observations, the model alone is used, as by the other climate functions.

    Parameters
    ----------
    cube : xarray.Dataset
        A cube whose model has an interval, as the default has; or its `lake_means`. Select days, nodes or
        lakes first if you need only some.
    count : int
        How many to draw, up to 10,000.
    seed : int
        The same cube and seed give the same series. A larger `count` adds to them.

    Returns
    -------
    xarray.DataArray
        Lazy temperatures in degC on (time, realization, ...), never below the freezing point.

    Examples
    --------
    >>> series = glst.realizations(glst.lake_means(cube), 200)  # doctest: +SKIP
    >>> glst.heatwaves(series).days.mean("year").quantile([0.05, 0.95], "realization")  # doctest: +SKIP
    """
    refuse_path(cube)
    if "lake_index" in getattr(cube, "coords", ()):
        raise GlstError(
            "Draw the realizations on the mesh, and then give them to `to_grid` with `mesh=cube`."
        )
    if (error := ModelError.of(cube)) is None:
        raise GlstError(
            "Realizations need the model's errors. Give the whole dataset, and not `cube.lst`, from a "
            "model that has an interval, as the default has. A cube of glst 0.1.0 must be reconstructed "
            "again."
        )
    if not all(isinstance(each, int | np.integer) for each in (count, seed)) or not (
        0 < count <= MOST_REALIZATIONS and seed >= 0
    ):
        raise GlstError(f"Ask for 1 to {MOST_REALIZATIONS:,} realizations, with a seed of 0 or more.")
    daily = whole_series(as_daily(cube))
    days, values = daily.indexes["time"], daily.data.reshape(len(daily), -1)
    places, blocks = _places(cube, error), []
    edges = np.cumsum([0, *values.chunks[1]])
    together = int(np.clip(5e6 // np.prod(values.chunksize), 1, count))
    numbers = da.arange(count, chunks=together)
    for index, (first, stop) in enumerate(pairwise(edges)):
        own = _Places(*(each[first:stop] for each in places))
        beyond = np.zeros((len(days), 1), np.float32)
        if error.extrapolation is not None:
            lakes = np.ravel(error.lakes.values)[first:stop]
            beyond = (
                error.extrapolation.reindex(time=days, fill_value=0).transpose("time", ...).values[:, lakes]
            )
        terms = to_worker_file((own, beyond, days, seed), "errors")
        blocks.append(
            da.blockwise(
                _draw,
                "trp",
                values.blocks[0, index],
                "tp",
                numbers,
                "r",
                terms,
                None,
                meta=np.empty((0, 0, 0), "f4"),
            )
        )
    drawn = da.concatenate(blocks, axis=2).reshape(len(days), count, *daily.shape[1:])
    result = xr.DataArray(drawn, daily.coords, ("time", "realization", *daily.dims[1:]), "lst", daily.attrs)
    return result.assign_coords(realization=np.arange(count))


def _places(cube: xr.Dataset, error: ModelError) -> _Places:
    size = error.size.fillna(error.size.mean(MONTH))
    shared = xr.ones_like(size)
    position = np.zeros((error.lakes.size, 3))
    if "lake_error_size" in cube.coords:  # the places are nodes
        of_lake = xr.DataArray(cube.lake_error_size.variable).isel(basin=error.lakes)
        shared = (of_lake / size).fillna(0.6).clip(max=1)
        position = np.nan_to_num(on_sphere(np.ravel(cube.lon.values), np.ravel(cube.lat.values)))
    by_place = [
        each.transpose(..., last).values.reshape(error.lakes.size, -1)
        for each, last in [(size, MONTH), (shared, MONTH), (error.persistence, TERM)]
    ]
    return _Places(np.ravel(cube.lake.values), *by_place, position, np.ravel(cube.freezing_point.values))  # type: ignore[call-arg]


def _draw(
    model: np.ndarray, numbers: np.ndarray, terms: tuple[_Places, np.ndarray, pd.DatetimeIndex, int]
) -> np.ndarray:
    """The realizations with these numbers, as (day, realization, place)."""
    places, beyond, days, seed = terms
    result = np.empty((len(days), len(numbers), len(places.lake)), np.float32)
    beyond = np.broadcast_to(beyond, model.shape)
    for lake in pd.unique(places.lake):
        own = np.flatnonzero(places.lake == lake)
        size, shared = (each[own].T[days.month - 1] for each in (places.size, places.shared))
        waves = _WAVES if (shared < 1).any() else 0
        for column, number in enumerate(numbers):
            # A lake's draws depend on its name alone, so that chunks and other lakes change nothing.
            rng = np.random.default_rng([seed, int(number), int(fingerprint(str(lake))[:8], 16)])
            offset, series = (
                rng.standard_normal(),
                draw_series(places.persistence[own[0]], len(days), 1 + 2 * waves, rng),
            )
            standard = shared * series[0][:, None]
            if waves:
                phases = rng.standard_normal((waves, 3)) @ places.position[own].T / _LOCAL_KM
                patterns = np.vstack([np.cos(phases), np.sin(phases)]).astype(np.float32) / np.sqrt(waves)
                standard += np.sqrt(1 - shared**2) * (series[1:].T @ patterns)
            result[:, column, own] = model[:, own] + size * standard + offset * beyond[:, own]
    return np.maximum(result, places.freezing_point.astype(np.float32), out=result)
