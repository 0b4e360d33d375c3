"""The hybrid model's networks: small LSTMs with memory, each of which corrects one first guess."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from glst.kernels import lstm
from glst.kernels.inputs import OTHER_INPUTS
from glst.models.hybrid.first_guess import SPIN_UP, NetworkInputs
from glst.models.method import Engine, State
from glst.training import keras_engine, networks

FIRST_GUESSES = ("air2water", "cycle")
# Inputs that make a guess's network worse on held-out years.
_WITHHELD = {"air2water": ["air2water_anomaly"], "cycle": ["air_over_water", "regional_over_local"]}
_BATCH = 48
_WINDOW = 256
_BURN_IN = 96  # a window's first days, which only build up the state
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.5
_DAILY_NOISE = 0.15
_WINDOW_NOISE = (
    0.1  # one offset a window: without it, a network knows the few training years by their weather
)
_LONGEST_MEMORY_DAYS = 100
_CURVE_POINTS = 5

# Takes the daily inputs, the nodes' constants and perhaps a State; gives the correction (node, day) in degC.
Corrector = Callable[..., np.ndarray]


class Examples(NamedTuple):
    """Some of one lake's nodes, with the first guesses of one fold."""

    inputs: NetworkInputs
    constants: np.ndarray
    target: np.ndarray
    visited: np.ndarray
    held_out: np.ndarray  # by day
    area: np.ndarray


class CorrectorShape(NamedTuple):
    inputs: int
    units: int
    steps: int


def build_network(keras: Any, shape: CorrectorShape, seed: int) -> Any:
    rng = np.random.default_rng(seed)

    def normal(spread: float) -> Any:
        return keras.initializers.RandomNormal(stddev=spread, seed=int(rng.integers(2**31)))

    inputs = keras.Input((None, shape.inputs))
    memory = keras.layers.LSTM(
        shape.units,
        return_sequences=True,
        kernel_initializer=normal(0.5 / shape.inputs**0.5),
        recurrent_initializer=normal(0.3 / shape.units**0.5),
        name="lstm",
    )
    output = keras.layers.Dense(1, kernel_initializer=normal(0.1 / shape.units**0.5), name="head")(
        memory(inputs)
    )
    # Each unit starts as a running mean, over a time of its own between a day and a season.
    log_days = rng.uniform(0, np.log(_LONGEST_MEMORY_DAYS), shape.units)
    memory.cell.bias.assign(np.concatenate([-log_days, log_days, np.zeros(2 * shape.units)]))
    warm_up = shape.steps // 12
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, shape.steps - warm_up, warmup_target=_LEARNING_RATE, warmup_steps=max(warm_up, 1)
    )
    optimizer = keras.optimizers.AdamW(rate, _WEIGHT_DECAY, beta_2=0.99, global_clipnorm=1.0)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    network = keras.Model(inputs, output)
    network.compile(optimizer, "mse")
    return network


def train_corrector(lakes: list[Examples], guess: int, units: int, steps: int, seed: int) -> xr.Dataset:
    """The weights of a network that corrects `guess` in all the lakes, and its loss curves."""
    misses = [lake.target - lake.inputs.first_guesses[guess] for lake in lakes]
    wanted = [np.where(lake.held_out, np.nan, miss) for lake, miss in zip(lakes, misses, strict=True)]
    scale = max(float(np.sqrt(np.mean([np.nanmean(each**2) for each in wanted]))), 0.01)
    shape = CorrectorShape(lakes[0].constants.shape[1] + lakes[0].inputs.series.shape[2], units, steps)
    seen = np.ones(shape.inputs, np.float32)
    seen[-len(OTHER_INPUTS) :] = [name not in _WITHHELD[FIRST_GUESSES[guess]] for name in OTHER_INPUTS]
    batches = _batches(lakes, [each / scale for each in wanted], seen, np.random.default_rng(seed))
    state, curve = networks.initial_state(build_network, shape, seed), []
    marks = np.unique(np.linspace(0, steps, _CURVE_POINTS + 1).astype(int))
    for count in np.diff(marks):
        state = networks.train_steps(build_network, shape, state, (next(batches) for _ in range(count)))
        weights = networks.weights_dataset(state.weights)
        weights["lstm_kernel"] = weights.lstm_kernel * seen[:, None]
        weights = weights.assign(weights[["head_kernel", "head_bias"]] * scale)
        curve.append((state.loss * scale**2, _held_out_loss(corrector([weights], "numba"), lakes, misses)))
    loss, validation_loss = np.transpose(curve)
    return weights.assign(
        step=("round", marks[1:]), loss=("round", loss), validation_loss=("round", validation_loss)
    )


def _batches(
    lakes: list[Examples], wanted: list[np.ndarray], seen: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Windows that end soon after an observation. Lakes come equally often, and their nodes by area."""
    # Rejected values are drawn too, at no weight, so that rejecting one changes no other window.
    observed = [np.nonzero(lake.visited & ~lake.held_out) for lake in lakes]
    chances = [np.cumsum(lake.area[nodes]) for lake, (nodes, _) in zip(lakes, observed, strict=True)]
    constants, scored = lakes[0].constants.shape[1], _WINDOW - _BURN_IN
    weather = slice(constants, -len(OTHER_INPUTS))
    while True:
        x, y = (
            np.empty((_BATCH, _WINDOW, len(seen)), np.float32),
            np.full((_BATCH, _WINDOW), np.nan, np.float32),
        )
        for row, index in enumerate(rng.integers(len(lakes), size=_BATCH)):
            pick = np.searchsorted(chances[index], rng.random() * chances[index][-1])
            node, day = (each[pick] for each in observed[index])
            stop = min(day + 1 + rng.integers(scored // 2), wanted[index].shape[1])
            x[row, :, :constants] = lakes[index].constants[node]
            x[row, :, constants:] = lakes[index].inputs.series[
                node, SPIN_UP + stop - _WINDOW : SPIN_UP + stop
            ]
            y[row, -min(scored, stop) :] = wanted[index][node, max(0, stop - scored) : stop]
        noisy = x[..., weather]
        noisy += _DAILY_NOISE * rng.standard_normal(noisy.shape, np.float32)
        noisy += _WINDOW_NOISE * rng.standard_normal(noisy[:, :1].shape, np.float32)
        # A NaN target would spoil the weights even at weight 0.
        known = np.isfinite(y)
        yield x * seen, np.nan_to_num(y)[..., None], (known / max(known.mean(), 1e-9)).astype(np.float32)


def _held_out_loss(correct: Corrector, lakes: list[Examples], misses: list[np.ndarray]) -> float:
    errors = [
        (correct(lake.inputs.series, lake.constants)[:, SPIN_UP:] - miss)[:, lake.held_out].ravel()
        for lake, miss in zip(lakes, misses, strict=True)
    ]
    return float(pd.Series(np.concatenate(errors) ** 2).mean())


def corrector(members: list[xr.Dataset], engine: Engine) -> Corrector:
    """The mean of these networks' corrections."""
    layers = [networks.lstm_layer(each, "lstm") for each in members]
    heads = [(each.head_kernel.values, each.head_bias.values) for each in members]
    packed = lstm.ensemble([lstm.pack([layer], *head) for layer, head in zip(layers, heads, strict=True)])
    if engine == "keras":
        kernels, biases = (np.ravel(part) / len(members) for part in zip(*heads, strict=True))
        run = keras_engine.with_memory(layers, kernels, float(biases.sum()))
    else:
        run = partial(_run_numba, packed)

    def correct(series: np.ndarray, fixed: np.ndarray, state: State | None = None) -> np.ndarray:
        state = {} if state is None else state
        earlier = state["memory"].T if "memory" in state else lstm.zero_state(packed, len(series))
        memory = np.array(earlier, order="C")
        state["memory"] = memory.T
        return run(np.ascontiguousarray(series), fixed, memory)

    return correct


def _run_numba(packed: lstm.Network, series: np.ndarray, fixed: np.ndarray, memory: np.ndarray) -> np.ndarray:
    return lstm.run_carried(packed, series, fixed, memory)[..., 0]
