"""The baseline: each node's smooth seasonal cycle, a periodic cubic spline through the year."""

from functools import cache
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from scipy.interpolate import BSpline

from glst.mesh.weights import nearest_among
from glst.models.data import LakeData, Shard
from glst.models.method import Advance, Engine, LakeMethod, Predictor
from glst.period import YEAR_DAYS, calendar_day
from glst.progress import results

KNOTS = 24
# Penalties, in observations' worth: on the bends of the lake's curve, and on the slope of a node's
# departure from it. They matter most where observations are few.
_BEND_PENALTY = 20
_SLOPE_PENALTY = 20


class Climatology(LakeMethod):
    name: ClassVar[str] = "climatology"
    history: ClassVar[int | None] = 0

    def fit_lake(self, lake: LakeData, seed: int, advance: Advance) -> xr.Dataset:
        hidden = ("validation_year", np.array(lake.hidden_years, int))
        return xr.Dataset({"cycle": (("node", "knot"), fit_cycles(lake)), "validation_years": hidden})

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
    lake_cycle = fit_splines(lake.mean_per_day[None], lake.days, _BEND_PENALTY * _roughness(2))
    cycles = np.concatenate(results(lake.map(_fit_shard, lake.days, lake.hidden_days, lake_cycle)))
    return cycles[nearest_among(lake.nodes, lake.well_observed)].astype(np.float32)


def _fit_shard(
    shard: Shard, days: pd.DatetimeIndex, hidden: np.ndarray, lake_cycle: np.ndarray
) -> np.ndarray:
    departure = shard.target[:, ~hidden] - evaluate_cycles(lake_cycle, days[~hidden])
    return lake_cycle + fit_splines(departure, days[~hidden], _SLOPE_PENALTY * _roughness(1))


def _roughness(order: int) -> np.ndarray:
    difference = np.linalg.matrix_power(np.roll(np.eye(KNOTS), 1, axis=1) - np.eye(KNOTS), order)
    return difference.T @ difference


def fit_splines(series: np.ndarray, days: pd.DatetimeIndex, penalty: np.ndarray) -> np.ndarray:
    """Penalised least squares for each of `series` (node, day), skipping NaN."""
    by_day = pd.DataFrame(series.T).groupby(calendar_day(days))
    counts, sums = by_day.count(), by_day.sum()
    basis = seasonal_basis()[counts.index]
    normal = np.tensordot(counts.to_numpy().T, basis[:, :, None] * basis[:, None, :], 1)
    right = sums.to_numpy().T @ basis
    return np.linalg.solve(normal + penalty + 1e-9 * np.eye(KNOTS), right[..., None])[..., 0]
