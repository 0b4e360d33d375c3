"""The baseline: each node's smooth seasonal cycle."""

from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from glst.cluster.progress import results
from glst.mesh.weights import nearest_among
from glst.models.method import Advance, Engine, LakeMethod, Predictor
from glst.statistics.seasons import evaluate_cycles, fit_lake_cycle, fit_node_cycles
from glst.training import intervals
from glst.training.data import LakeData, Sample, Shard


class Climatology(LakeMethod):
    name: ClassVar[str] = "climatology"
    reads_weather: ClassVar[bool] = False
    history: ClassVar[int | None] = 0

    def fit_lake(self, lake: LakeData, seed: int, advance: Advance) -> xr.Dataset:
        cycles = np.concatenate(results(lake.map(_fit_shard, *_terms(lake))))
        parameters = xr.Dataset(
            {
                "cycle": (("node", "knot"), cycles[nearest_among(lake.nodes, lake.well_observed)]),
                "validation_years": ("validation_year", np.array(lake.hidden_years, int)),
            }
        )
        lake = lake.with_whole_seasons()
        [folds] = intervals.year_folds([lake])
        folds = [years for years in folds if years]
        if not intervals.can_calibrate(lake, folds):
            return parameters
        sample = lake.draw(intervals.calibration_nodes(lake, lakes=1))
        terms = [(*_terms(lake.without(years)), lake.days_of(years)) for years in folds]
        held_out = lake.submit(_predict_held_out, sample, terms)
        return parameters.assign(intervals.calibrate(lake, sample, folds, held_out).result())

    def predictor(self, parameters: xr.Dataset, engine: Engine) -> Predictor:
        cycles = parameters.cycle.values
        return lambda tile: {"lst": evaluate_cycles(cycles[tile.nodes], tile.days)}


def _terms(lake: LakeData) -> tuple[pd.DatetimeIndex, np.ndarray, np.ndarray]:
    return lake.days, ~lake.hidden_days, fit_lake_cycle(lake.mean_per_day, lake.days)


def _fit_shard(
    shard: Shard | Sample, days: pd.DatetimeIndex, used: np.ndarray, lake_cycle: np.ndarray
) -> np.ndarray:
    return fit_node_cycles(shard.target[:, used], days[used], lake_cycle)


def _predict_held_out(sample: Sample, folds: list[tuple]) -> list[np.ndarray]:
    """All folds are one task, since each is quicker than Dask's handling of it."""
    return [
        evaluate_cycles(_fit_shard(sample, days, used, lake_cycle), days[wanted])
        for days, used, lake_cycle, wanted in folds
    ]
