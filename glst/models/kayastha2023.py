"""The LSTM of Kayastha et al. (2023): five days of weather at a node give the fifth day's temperature."""

import json
import logging
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import xarray as xr
from distributed import Future
from pydantic import Field, PositiveInt

from glst.cluster.progress import results
from glst.errors import GlstError
from glst.kernels import lstm
from glst.models.method import Advance, Engine, LakeMethod, Predictor
from glst.training import batches, keras_engine, networks
from glst.training.batches import Scaler, Split
from glst.training.data import LakeData, Sample

log = logging.getLogger(__name__)
WINDOW = 5
UNITS = (32, 16, 8)
DROPOUT = 0.2
LEARNING_RATE = 0.001
BATCH = 2048
_NORM_EPSILON = 1e-3
_SEASON_LOSS = 0.04  # days that only a validation year observes are missing from every reconstruction
_ROUND_STEPS = 200  # between two looks at the validation loss
_ROUND_PASSES = 10  # at most, over a small lake's whole data
_DRAW_BYTES = 64e6
_VALIDATION_VALUES = 4e5


class Kayastha2023(LakeMethod):
    name: ClassVar[str] = "kayastha2023"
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
        years = np.array(
            lake.spared(lake.spare_years(_SEASON_LOSS)[::5], _SEASON_LOSS)
            if self.validation == "years"
            else [],
            int,
        )
        split = Split(lake.days_of(years) if len(years) else None, seed)
        scaler = Scaler.from_moments(np.sum(results(lake.map(batches.training_moments, split)), axis=0))
        trainer = _Trainer(lake, split, scaler, seed)
        self._optimise(trainer, advance)
        steps, loss, validation_loss = np.transpose(trainer.curves)
        return _parameters(trainer.best, scaler).assign(
            validation_years=("validation_year", years),
            step=("round", steps.astype(int)),
            loss=("round", loss),
            validation_loss=("round", validation_loss),
        )

    def _optimise(self, trainer: "_Trainer", advance: Advance) -> None:
        shown = 0.0
        while not self._is_finished(trainer):
            loss = trainer.epoch() if self.epochs else trainer.round(self.max_steps)
            trainer.end_round(loss, keep_last=bool(self.epochs))
            done = len(trainer.curves) / self.epochs if self.epochs else trainer.steps / self.max_steps
            advance(done - shown)
            shown = done

    def _is_finished(self, trainer: "_Trainer") -> bool:
        if self.epochs:
            return len(trainer.curves) >= self.epochs
        return (
            trainer.steps >= self.max_steps or len(trainer.curves) - 1 - trainer.best_round >= self.patience
        )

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


def _parameters(weights: dict[str, np.ndarray], scaler: Scaler) -> xr.Dataset:
    return networks.weights_dataset(weights).assign(
        mean=("scaled", scaler.mean), spread=("scaled", scaler.spread)
    )


def folded_layer(parameters: xr.Dataset, index: int) -> lstm.Layer:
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


class _Stretch(NamedTuple):
    state: networks.TrainingState
    steps: int


class _Trainer:
    """Drives one lake's training as a chain of short tasks, each on a fresh draw of its nodes."""

    def __init__(self, lake: LakeData, split: Split, scaler: Scaler, seed: int) -> None:
        self._lake, self._split, self._scaler = lake, split, scaler
        self._rng = np.random.default_rng(seed)
        self._observed = np.flatnonzero(lake.count_per_node)
        node_bytes = 4 * len(lake.days) * (len(lake.variables) + 1)
        self._groups = min(len(self._observed), int(np.ceil(len(self._observed) * node_bytes / _DRAW_BYTES)))
        self._validation = self._validation_sample()
        self._waiting: list[np.ndarray] = []  # draws of the present pass over the nodes
        self.curves: list[tuple[float, ...]] = []  # step, loss and validation loss of each round
        self.state = lake.submit_network(
            networks.initial_state, build_network, len(lake.variables), seed
        ).result()
        self.best, self.best_round, self.steps = self.state.weights, 0, 0
        if (saved := lake.checkpoints.load("trainer")) is not None:
            self._restore(saved)

    def end_round(self, loss: float, keep_last: bool) -> None:
        """Validate, keep the weights if they are the best so far, and save all that the next round needs."""
        self.curves.append((self.steps, loss, self.validation_loss()))
        if keep_last or len(self.curves) == 1 or not self.curves[-1][2] >= self.curves[self.best_round][2]:
            self.best, self.best_round = self.state.weights, len(self.curves) - 1
        plain = [
            self._rng.bit_generator.state,
            [each.tolist() for each in self._waiting],
            self.curves,
            self.best_round,
        ]
        arrays = {f"variable{index}": each for index, each in enumerate(self.state.variables)} | self.best
        self._lake.checkpoints.save(
            "trainer", networks.weights_dataset(arrays).assign(plain=json.dumps(plain))
        )

    def _restore(self, saved: xr.Dataset) -> None:
        self._rng.bit_generator.state, waiting, self.curves, self.best_round = json.loads(saved.plain.item())
        self._waiting, self.steps = list(map(np.array, waiting)), int(self.curves[-1][0])
        self.best = {name: saved[name].values for name in self.best}
        variables = [saved[f"variable{index}"].values for index in range(len(self.state.variables))]
        self.state = self.state._replace(variables=variables)
        log.info("%s resumes at step %d.", self._lake.name, self.steps)

    def _next_draw(self) -> np.ndarray:
        self._waiting = self._waiting or list(self._draws())
        return self._waiting.pop(0)

    def _validation_sample(self) -> Future:
        size = max(1, int(_VALIDATION_VALUES / len(self._lake.days)))
        return self._lake.draw(self._rng.permutation(self._observed)[:size])

    def _draws(self) -> Iterator[np.ndarray]:
        """Every observed node once, in groups that fit in memory."""
        return iter(np.array_split(self._rng.permutation(self._observed), self._groups))

    def _train(self, nodes: np.ndarray, passes: int, most_steps: float) -> tuple[float, int]:
        seed = int(self._rng.integers(2**31))
        arguments = self._split, self._scaler, passes, most_steps, seed
        self.state, steps = self._lake.submit_network(
            train_round, self.state, self._lake.draw(nodes), *arguments
        ).result()
        self.steps += steps
        return self.state.loss, steps

    def round(self, budget: int) -> float:
        """In as many draws as it takes for the whole budget to reach every node."""
        steps = min(_ROUND_STEPS, budget - self.steps)
        draws = min(steps, -(-self._groups * _ROUND_STEPS // budget))
        shares = np.diff(np.linspace(0, steps, draws + 1).astype(int))
        return _mean_loss([self._train(self._next_draw(), _ROUND_PASSES, share) for share in shares])

    def epoch(self) -> float:
        return _mean_loss([self._train(nodes, 1, np.inf) for nodes in self._draws()])

    def validation_loss(self) -> float:
        arguments = self.state.weights, self._validation, self._split, self._scaler
        return float(self._lake.submit(validation_loss, *arguments).result())


def _mean_loss(stretches: list[tuple[float, int]]) -> float:
    total, steps = (
        sum(loss * steps for loss, steps in stretches if steps),
        sum(steps for _, steps in stretches),
    )
    return total / steps if steps else np.nan


def train_round(
    state: networks.TrainingState,
    sample: Sample,
    split: Split,
    scaler: Scaler,
    passes: int,
    most_steps: float,
    seed: int,
) -> _Stretch:
    used = split.trains(sample)
    steps = int(min(most_steps, -(-passes * used.sum() // BATCH)))
    if not steps:
        return _Stretch(state, 0)
    inputs = batches.windows(scaler.inputs(sample.forcing), WINDOW)
    rng = np.random.default_rng(seed)
    shuffled = batches.shuffled_batches(inputs, scaler.target(sample.target), used, BATCH, steps, rng)
    return _Stretch(networks.train_steps(build_network, inputs.shape[-1], state, shuffled), steps)


def validation_loss(weights: dict[str, np.ndarray], sample: Sample, split: Split, scaler: Scaler) -> float:
    error = _numba_predictor(_parameters(weights, scaler))(sample.forcing) - sample.target
    return float(np.nanmean(error[split.validates(sample)] ** 2, dtype=float) / scaler.spread[-1] ** 2)
