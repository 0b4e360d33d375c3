"""The LSTM of Kayastha et al. (2023): five days of weather at a node give the fifth day's temperature."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np
import xarray as xr
from pydantic import Field, PositiveInt

from glst.errors import GlstError
from glst.kernels import lstm
from glst.kernels.cell import Layer
from glst.models.method import Advance, Engine, LakeMethod, Predictor
from glst.training import keras_engine, networks
from glst.training.batches import Split
from glst.training.data import LakeData
from glst.training.rounds import Rounds, WindowedNetwork
from glst.training.trainer import NetworkDesign

WINDOW = 5
UNITS = (32, 16, 8)
DROPOUT = 0.2
LEARNING_RATE = 0.001
BATCH = 2048
_NORM_EPSILON = 1e-3
_SEASON_LOSS = 0.04  # days that only a validation year observes are missing from every reconstruction


class Kayastha2023(LakeMethod):
    name: ClassVar[str] = "kayastha2023"
    revision: ClassVar[int] = 4
    has_network: ClassVar[bool] = True
    loss_units: ClassVar[str] = "scaled"
    history: ClassVar[int | None] = WINDOW - 1

    validation: Literal["years", "random"] = "years"
    max_steps: int = Field(4000, ge=1, le=100_000_000)
    patience: PositiveInt = 5  # rounds without a better validation loss
    epochs: int | None = Field(None, ge=1, le=100_000)  # in place of the budget and early stopping

    def check(self, lake: LakeData) -> None:
        if self.validation == "years" and not lake.spare_years(_SEASON_LOSS):
            raise GlstError(
                f"{lake.name} has no training year to hold out: no other has the same seasons. "
                "Train on more years, or set `model: {name: kayastha2023, validation: random}`."
            )
        if lake.count_per_node.sum() < 100:
            raise GlstError(f"{lake.name} has under 100 training observations. Train on a longer period.")

    def fit_lake(self, lake: LakeData, seed: int, advance: Advance) -> xr.Dataset:
        years = []
        if self.validation == "years":
            years = lake.spared(lake.spare_years(_SEASON_LOSS)[::5], _SEASON_LOSS)
        design = NetworkDesign(build_network, len(lake.variables))
        network = WindowedNetwork(design, WINDOW, BATCH, _predict_standardised)
        with lake.tasks.sharing_cores():
            rounds = Rounds(lake, network, Split(lake.days_of(years) if years else None, seed), seed)
            self._optimise(rounds, advance)
        steps, loss, validation_loss = np.transpose(rounds.curves)
        return networks.weights_dataset(rounds.best).assign(
            mean=("scaled", rounds.scaler.mean),
            spread=("scaled", rounds.scaler.spread),
            validation_years=("validation_year", np.array(years, int)),
            step=("round", steps.astype(int)),
            loss=("round", loss),
            validation_loss=("round", validation_loss),
        )

    def _optimise(self, rounds: Rounds, advance: Advance) -> None:
        shown = 0.0
        while not self._is_finished(rounds):
            if self.epochs:
                rounds.train_epoch()
            else:
                rounds.train_round(self.max_steps)
            done = len(rounds.curves) / self.epochs if self.epochs else rounds.steps / self.max_steps
            advance(done - shown)
            shown = done

    def _is_finished(self, rounds: Rounds) -> bool:
        if self.epochs:
            return len(rounds.curves) >= self.epochs
        return rounds.steps >= self.max_steps or len(rounds.curves) - 1 - rounds.best_round >= self.patience

    def predictor(self, parameters: xr.Dataset, engine: Engine) -> Predictor:
        predict = _numba_predictor(parameters) if engine == "numba" else _keras_predictor(parameters)
        return lambda tile: {"lst": predict(tile.forcing)}


def build_network(keras: Any, variables: int, seed: int) -> Any:
    layers, initializers = keras.layers, keras.initializers
    seeds = iter(np.random.default_rng(seed).integers(2**31, size=9).tolist())
    x = inputs = keras.Input((WINDOW, variables))
    for index, units in enumerate(UNITS):
        last = index == len(UNITS) - 1
        x = layers.LSTM(
            units,
            return_sequences=not last,
            unroll=True,
            seed=0,  # it has no dropout of its own, but its state would differ from one build to the next
            kernel_initializer=initializers.GlorotUniform(next(seeds)),
            recurrent_initializer=initializers.Orthogonal(seed=next(seeds)),
            name=f"lstm{index}",
        )(x)
        if not last:
            x = layers.BatchNormalization(epsilon=_NORM_EPSILON, name=f"norm{index}")(x)
            x = layers.Dropout(DROPOUT, seed=next(seeds))(x)
    output = layers.Dense(1, kernel_initializer=initializers.GlorotUniform(next(seeds)), name="head")(x)
    network = keras.Model(inputs, output)
    network.compile(keras.optimizers.Adam(LEARNING_RATE), "mse")
    return network


def folded_layer(parameters: xr.Dataset, index: int) -> Layer:
    """An LSTM layer with the batch normalisation before it, which is linear, folded into its weights."""
    if index == 0:
        return networks.lstm_layer(parameters, "lstm0")
    gamma, beta, centre, variance = (
        parameters[f"norm{index - 1}_{part}"].values
        for part in ("gamma", "beta", "moving_mean", "moving_variance")
    )
    scale = gamma / np.sqrt(variance + _NORM_EPSILON)
    return networks.lstm_layer(parameters, f"lstm{index}", scale, beta - centre * scale)


def _numba_predictor(parameters: xr.Dataset) -> Callable[[np.ndarray], np.ndarray]:
    mean, spread = parameters["mean"].values, parameters["spread"].values
    layers = [networks.lstm_layer(parameters, "lstm0", 1 / spread[:-1], -mean[:-1] / spread[:-1])]
    layers += [folded_layer(parameters, index) for index in range(1, len(UNITS))]
    kernel, bias = parameters.head_kernel.values, parameters.head_bias.values
    network = lstm.pack(layers, kernel * spread[-1], bias * spread[-1] + mean[-1])
    return lambda forcing: lstm.run_windows(network, forcing, WINDOW)[..., 0]


def _keras_predictor(parameters: xr.Dataset) -> Callable[[np.ndarray], np.ndarray]:
    mean, spread = parameters["mean"].values, parameters["spread"].values
    network = networks.build(build_network, len(mean) - 1, 0)
    networks.set_named_weights(network, parameters)
    return keras_engine.over_windows(network, WINDOW, mean, spread)


def _predict_standardised(weights: dict[str, np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    columns = len(weights["lstm0_kernel"]) + 1
    unscaled = {"mean": ("scaled", np.zeros(columns)), "spread": ("scaled", np.ones(columns))}
    return _numba_predictor(networks.weights_dataset(weights).assign(unscaled))
