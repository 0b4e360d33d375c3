"""Train and run the forecast networks, whose weights are kept as one vector.

A network is compiled once, for blocks of a fixed size, so every seed, filling and table reuses it.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from glst.errors import GlstError
from glst.forecast.architectures import NetworkShape, build_network
from glst.forecast.recipe import Recipe
from glst.training import backends, trainer
from glst.training.networks import build

_ROWS = 256  # predicted in one call
Pair = tuple[np.ndarray, np.ndarray]  # inputs and targets


class ForecastNetwork:
    """One architecture, ready to predict. Threads may share it, since it keeps no state between calls."""

    def __init__(self, keras: Any, shape: NetworkShape) -> None:
        self._keras, self._model = keras, build_network(keras, shape)
        self._variables = [(each.name, each.numpy()) for each in self._model.trainable_variables]
        self._compiled_forward = backends.compiled(keras, self._forward)

    def first_weights(self, random: np.random.Generator) -> list[np.ndarray]:
        """Keras's default distributions, drawn by NumPy so that a seed means the same on each backend."""
        return [_drawn(*each, random) for each in self._variables]

    def predict(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """The output for each of the windows in `inputs`."""
        parts = [self._compiled_forward(weights, block) for block in _blocks(inputs, _ROWS)]
        return np.concatenate(parts)[: len(inputs)]

    def _forward(self, weights: Any, inputs: Any) -> Any:
        ops, arrays = self._keras.ops, [array for _, array in self._variables]
        parts = ops.split(weights, np.cumsum([array.size for array in arrays])[:-1].tolist())
        values = [ops.reshape(part, array.shape) for part, array in zip(parts, arrays, strict=True)]
        return self._model.stateless_call(values, self._model.non_trainable_variables, inputs)[0][:, 0]


def network_of(shape: NetworkShape) -> ForecastNetwork:
    """The network of this shape, which is built on first use."""
    return build(_cached_network, shape)


_cached_network = lru_cache(maxsize=32)(ForecastNetwork)


def design_of(shape: NetworkShape, recipe: Recipe) -> trainer.NetworkDesign:
    """The network with its optimiser, AdamW, and its loss, the mean absolute error."""
    settings = shape, recipe.learning_rate, recipe.weight_decay, recipe.averaging
    return trainer.NetworkDesign(_compiled_network, settings, fused=False)


def _compiled_network(keras: Any, settings: tuple[NetworkShape, float, float, float], seed: int) -> Any:
    shape, rate, decay, momentum = settings
    network = build_network(keras, shape)
    optimizer = keras.optimizers.AdamW(rate, decay, use_ema=True, ema_momentum=momentum)
    # The samples that pad an epoch's last batch have no weight, and must not count in the mean.
    loss = keras.losses.MeanAbsoluteError(reduction="mean_with_sample_weight")
    network.compile(optimizer, loss, jit_compile=True)
    return network


def train(
    shape: NetworkShape, recipe: Recipe, seed: int, training: Pair, validation: Pair
) -> tuple[np.ndarray, int]:
    """The weights of the epoch with the least validation loss, and how many epochs were run."""
    network, design, random = network_of(shape), design_of(shape, recipe), np.random.default_rng(seed)
    state = trainer.state_from(design, network.first_weights(random))
    best, least, best_epoch = weights_of(state), np.inf, 0
    for epoch in range(1, recipe.epochs + 1):
        samples = _shuffled(training, recipe.noise, random)
        state = trainer.train_steps(design, state, epoch_blocks(*samples, recipe.batch))
        weights = weights_of(state)
        loss = np.abs(network.predict(weights, validation[0]) - validation[1]).mean()
        if loss < least:
            best, least, best_epoch = weights, loss, epoch
        if epoch - best_epoch >= recipe.patience:
            break
    if not best_epoch:
        raise GlstError(f"The training of {shape.name} diverged. Lower the recipe's `learning_rate`.")
    return best, epoch


def weights_of(state: trainer.TrainingState) -> np.ndarray:
    """The running mean of the weights, as one vector."""
    return np.concatenate([each.ravel() for each in state.weights.values()])


def epoch_blocks(inputs: np.ndarray, targets: np.ndarray, batch: int) -> Iterator[trainer.BatchBlock]:
    """The samples as batches, in the order given."""
    batches = [_blocks(each, batch) for each in (inputs, targets[:, None], np.ones_like(targets))]
    for first in range(0, len(batches[0]), trainer.BLOCK_STEPS):
        yield tuple(each[first : first + trainer.BLOCK_STEPS] for each in batches)


def _shuffled(samples: Pair, noise: float, random: np.random.Generator) -> Pair:
    order = random.permutation(len(samples[0]))
    inputs = samples[0][order]
    if noise:  # uniform, which is drawn several times as fast as normal
        inputs += (random.random(inputs.shape, np.float32) - 0.5) * (noise * 12**0.5)
    return inputs, samples[1][order]


def _drawn(name: str, built: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if name == "kernel":
        return random.uniform(-1, 1, built.shape) * np.sqrt(6 / sum(built.shape))
    if name == "recurrent_kernel":
        basis, triangle = np.linalg.qr(random.standard_normal(built.shape[::-1]))
        return (basis * np.sign(np.diag(triangle))).T
    return built  # biases and gains start as constants


def _blocks(array: np.ndarray, size: int) -> np.ndarray:
    """(block, size, ...), padded with zeros."""
    padding = np.zeros((-len(array) % size, *array.shape[1:]), array.dtype)
    return np.concatenate([array, padding]).reshape(-1, size, *array.shape[1:])
