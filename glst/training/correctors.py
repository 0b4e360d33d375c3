"""Small LSTMs with memory, each of which corrects one first guess of the water's temperature."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from glst.kernels import lstm
from glst.training import keras_engine, networks, trainer
from glst.training.networks import Engine, State
from glst.training.windows import SPIN_UP, Examples, InputUse, WindowDrawer

_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.5
_LONGEST_MEMORY_DAYS = 100
_CURVE_POINTS = 5

# Takes the daily inputs, the nodes' constants and perhaps a State; gives the correction (node, day) in degC.
Corrector = Callable[..., np.ndarray]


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


def train_corrector(
    lakes: list[Examples], guess: int, use: InputUse, units: int, steps: int, seed: int
) -> xr.Dataset:
    """The weights of a network that corrects `guess` in all the lakes, and its loss curves."""
    misses = [lake.target - lake.first_guesses[guess] for lake in lakes]
    wanted = [np.where(lake.held_out, np.nan, miss) for lake, miss in zip(lakes, misses, strict=True)]
    scale = max(float(np.sqrt(np.mean([np.nanmean(each**2) for each in wanted]))), 0.01)
    shape = CorrectorShape(lakes[0].constants.shape[1] + lakes[0].series.shape[2], units, steps)
    drawer = WindowDrawer(lakes, [each / scale for each in wanted], use, seed)
    design = trainer.NetworkDesign(build_network, shape)
    state, curve = trainer.initial_state(design, seed), []
    marks = np.unique(np.linspace(0, steps, _CURVE_POINTS + 1).astype(int))
    for count in np.diff(marks):
        state = trainer.train_steps(design, state, drawer.blocks(count))
        weights = networks.weights_dataset(state.weights)
        weights["lstm_kernel"] = weights.lstm_kernel * use.seen(shape.inputs)[:, None]
        weights = weights.assign(weights[["head_kernel", "head_bias"]] * scale)
        curve.append((state.loss * scale**2, _held_out_loss(corrector([weights], "numba"), lakes, misses)))
    loss, validation_loss = np.transpose(curve)
    return weights.assign(
        step=("round", marks[1:]), loss=("round", loss), validation_loss=("round", validation_loss)
    )


def _held_out_loss(correct: Corrector, lakes: list[Examples], misses: list[np.ndarray]) -> float:
    errors = [
        (correct(lake.series, lake.constants)[:, SPIN_UP:] - miss)[:, lake.held_out].ravel()
        for lake, miss in zip(lakes, misses, strict=True)
        if lake.held_out.any()
    ]
    return float(pd.Series(np.concatenate([np.empty(0), *errors]) ** 2).mean())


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
