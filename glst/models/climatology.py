"""The baseline: each node's smooth seasonal cycle, a periodic cubic spline through the year."""

from collections.abc import Callable
from functools import cache
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from scipy.interpolate import BSpline

from glst.mesh.weights import nearest_among
from glst.models.data import LakeData, Shard
from glst.models.method import Engine, Method, Predictor
from glst.period import YEAR_DAYS, calendar_day

KNOTS = 24
# Penalties, in observations' worth: on the bends of the lake's curve, and on the slope of a node's
# departure from it. They decide only where observations are few.
_BEND_PENALTY = 0.5
_SLOPE_PENALTY = 0.5


class Climatology(Method):
    name: ClassVar[str] = "climatology"
    history: ClassVar[int | None] = 0

    def fit(self, lake: LakeData, seed: int, advance: Callable[[float], None]) -> xr.Dataset:
        return xr.Dataset({"cycle": (("node", "knot"), fit_cycles(lake))})

    def predictor(self, parameters: xr.Dataset, engine: Engine) -> Predictor:
        cycles = parameters.cycle.values
        return lambda forcing, days, nodes: evaluate_cycles(cycles[nodes], days)[None]


@cache
def seasonal_basis(knots: int = KNOTS) -> np.ndarray:
    """Periodic cubic B-splines, as (calendar day, knot)."""
    offset = (np.arange(YEAR_DAYS)[:, None] * knots / YEAR_DAYS - np.arange(knots) + 2) % knots
    return np.nan_to_num(BSpline.basis_element(np.arange(5), extrapolate=False)(offset))


def evaluate_cycles(cycles: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    """Spline coefficients (node, knot) as values (node, day)."""
    year = cycles @ seasonal_basis(cycles.shape[-1]).T
    return year.astype(np.float32).take(calendar_day(days), axis=-1)


def fit_cycles(lake: LakeData) -> np.ndarray:
    """Coefficients (node, knot). A node that is seldom observed takes those of the nearest that is not."""
    seen = lake.count_per_day > 0
    mean = np.where(seen, lake.sum_per_day / np.maximum(lake.count_per_day, 1), np.nan)
    lake_cycle = _fit_splines(mean[None], lake.days, _BEND_PENALTY * _roughness(2))
    cycles = np.concatenate(lake.map(_fit_shard, lake.days, lake_cycle))
    return cycles[nearest_among(lake.nodes, well_observed(lake))].astype(np.float32)


def well_observed(lake: LakeData) -> np.ndarray:
    return lake.count_per_node >= np.median(lake.count_per_node[lake.count_per_node > 0]) / 4


def _fit_shard(shard: Shard, days: pd.DatetimeIndex, lake_cycle: np.ndarray) -> np.ndarray:
    departure = shard.target - evaluate_cycles(lake_cycle, days)
    return lake_cycle + _fit_splines(departure, days, _SLOPE_PENALTY * _roughness(1))


def _roughness(order: int) -> np.ndarray:
    difference = np.linalg.matrix_power(np.roll(np.eye(KNOTS), 1, axis=1) - np.eye(KNOTS), order)
    return difference.T @ difference


def _fit_splines(series: np.ndarray, days: pd.DatetimeIndex, penalty: np.ndarray) -> np.ndarray:
    """Penalised least squares for each of `series` (node, day), skipping NaN."""
    by_day = pd.DataFrame(series.T).groupby(calendar_day(days))
    counts, sums = by_day.count(), by_day.sum()
    basis = seasonal_basis()[counts.index]
    normal = np.tensordot(counts.to_numpy().T, basis[:, :, None] * basis[:, None, :], 1)
    right = sums.to_numpy().T @ basis
    return np.linalg.solve(normal + penalty + 1e-9 * np.eye(KNOTS), right[..., None])[..., 0]
