"""Each model's fit and forecast. Parameters are plain arrays."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from glst.air2water.bounds import lake_bounds
from glst.air2water.calibration import Problem, calibrate
from glst.air2water.simulation import Simulation
from glst.forecast import engine
from glst.forecast.architectures import NETWORKS, NetworkShape
from glst.forecast.cases import AIR, Cases
from glst.forecast.recipe import Recipe
from glst.period import YEAR_DAYS, calendar_day, runs
from glst.training.networks import weights_dataset

_PENALTIES = np.logspace(-2, 4, 13)
_LONGEST_AIR_GAP = 14


class ForecastModel(NamedTuple):
    """A model, with only the settings that bear on it."""

    name: str
    recipe: Recipe
    seed: int = 0
    depth: float | None = None

    @property
    def is_network(self) -> bool:
        return self.name in NETWORKS

    def fit(self, train: Cases, validation: Cases) -> xr.Dataset:
        if self.name == "persistence":
            return xr.Dataset()
        if self.name == "air2water":
            return weights_dataset({"weights": _calibrated(train, self.depth)})
        scales = scales_of(train, self.recipe)
        pairs = [standardised(each, self.recipe, scales) for each in (train, validation)]
        if not self.is_network:
            return weights_dataset(scales | {"weights": _ridge(*pairs)})
        weights, epochs = engine.train(self.shape(pairs[0][0]), self.recipe, self.seed, *pairs)
        return weights_dataset(scales | {"weights": weights}).assign_attrs(epochs=epochs)

    def predict(self, parameters: xr.Dataset, cases: Cases) -> np.ndarray:
        arrays = {str(name): each.values for name, each in parameters.items()}
        if self.name == "persistence":
            return cases.windows[:, -1, 0].astype(float)
        weights = arrays["weights"]
        if self.name == "air2water":
            return _simulation(cases).run(weights[None])[cases.air.index.get_indexer(cases.days), 0]
        inputs, _ = standardised(cases, self.recipe, arrays)
        if self.is_network:
            outputs = engine.network_of(self.shape(inputs)).predict(weights, inputs)
        else:
            outputs = _flat(inputs) @ weights[:-1] + weights[-1]
        offset, scale = arrays["target"]
        return _base(cases, self.recipe) + offset + scale * outputs

    def shape(self, inputs: np.ndarray) -> NetworkShape:
        return NetworkShape(self.name, inputs.shape[1], inputs.shape[2], self.recipe.units)


def air2water_lacks(table: pd.DataFrame, until: pd.Timestamp) -> str | None:
    """What keeps Air2water from running freely through the table, and from warming up by `until`."""
    air = table[AIR].dropna().asfreq("D") if AIR in table else pd.Series(index=table.index[:0])
    if len(air[:until]) <= YEAR_DAYS:
        return "more than a year of air temperature"
    if any(last - first >= _LONGEST_AIR_GAP for first, last in runs(air.isna().to_numpy())):
        return f"air temperature in all seasons, with no gap of over {_LONGEST_AIR_GAP} days"
    return None


def scales_of(train: Cases, recipe: Recipe) -> dict[str, np.ndarray]:
    inputs, targets = _inputs(train, recipe), train.training_target - _base(train, recipe)
    spread = inputs.std(axis=(0, 1))
    return {
        "centre": inputs.mean(axis=(0, 1)),
        "spread": np.where(spread > 0, spread, 1),
        "target": np.array([targets.mean(), targets.std() or 1]),
    }


def standardised(cases: Cases, recipe: Recipe, scales: dict[str, np.ndarray]) -> engine.Pair:
    inputs = (_inputs(cases, recipe) - scales["centre"]) / scales["spread"]
    targets = (cases.training_target - _base(cases, recipe) - scales["target"][0]) / scales["target"][1]
    return inputs.astype(np.float32), targets.astype(np.float32)


def _base(cases: Cases, recipe: Recipe) -> np.ndarray | float:
    return cases.windows[:, -1, 0] if recipe.predict == "change" else 0.0


def _inputs(cases: Cases, recipe: Recipe) -> np.ndarray:
    """The derived ones are the water's change in a day, the season, and the air's excess over the water."""
    windows = cases.windows.astype(float)
    if not recipe.derived_inputs:
        return windows
    water = windows[..., 0]
    angle = (calendar_day(cases.days)[:, None] + np.arange(-water.shape[1], 0)) * 2 * np.pi / YEAR_DAYS
    derived = [np.diff(water, prepend=water[:, :1]), np.sin(angle), np.cos(angle)]
    if AIR in cases.columns:
        derived.append(windows[..., cases.columns.index(AIR)] - water)
    return np.dstack([windows, *derived])


def _ridge(training: engine.Pair, validation: engine.Pair) -> np.ndarray:
    """Coefficients, then the intercept, at the penalty that does best on the validation days."""
    from sklearn.linear_model import Ridge

    fits = [Ridge(penalty).fit(_flat(training[0]), training[1]) for penalty in _PENALTIES]
    best = max(fits, key=lambda fit: fit.score(_flat(validation[0]), validation[1]))
    return np.append(best.coef_, best.intercept_)


def _flat(inputs: np.ndarray) -> np.ndarray:
    return inputs.reshape(len(inputs), -1).astype(float)


def _simulation(cases: Cases) -> Simulation:
    return Simulation.of(cases.air.to_numpy()[None], pd.DatetimeIndex(cases.air.index))


def _calibrated(train: Cases, depth: float | None) -> np.ndarray:
    observed = pd.Series(train.observed, train.days).reindex(train.air.index).clip(lower=0)
    return calibrate(Problem(_simulation(train), observed.to_numpy()[:, None]), lake_bounds(depth), 0)
