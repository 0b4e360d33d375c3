"""Training without Keras's `fit`, which spends longer on its overhead than on these small networks.

A network is compiled once in a process, as pure functions of one vector of weights. They take blocks of a
fixed size, so every seed, filling and table reuses them, and each fit is alone in its calls.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from glst.errors import GlstError
from glst.forecast.architectures import NetworkShape, build_network
from glst.forecast.recipe import Recipe
from glst.training.networks import build

_STEPS = 32  # at most, in one call
_ROWS = 256  # predicted in one call
Pair = tuple[np.ndarray, np.ndarray]  # inputs and targets


class State(NamedTuple):
    weights: Any
    mean: Any  # Adam's two moments
    square: Any
    average: Any  # of the weights
    step: Any


class CompiledNetwork:
    """Threads may share one: it keeps no state between calls."""

    def __init__(self, keras: Any, shape: NetworkShape) -> None:
        self._keras, self._model = keras, build_network(keras, shape)
        self._variables = [(each.name, each.numpy()) for each in self._model.trainable_variables]
        compiled, self._gradient = _transforms(keras)
        self._compiled_forward, self._compiled_steps = compiled(self._forward), compiled(self._steps)

    def first_weights(self, random: np.random.Generator) -> np.ndarray:
        """Keras's default distributions, drawn by NumPy so that a seed means the same on each backend."""
        return np.concatenate([_drawn(*each, random).ravel() for each in self._variables], dtype=np.float32)

    def predict(self, weights: Any, inputs: np.ndarray) -> np.ndarray:
        parts = [self._compiled_forward(weights, block) for block in _blocks(inputs, _ROWS)]
        return np.concatenate(parts)[: len(inputs)]

    def epoch(self, state: State, inputs: np.ndarray, targets: np.ndarray, recipe: Recipe) -> State:
        """One step of AdamW on the L1 loss for each batch, in the order given."""
        batches = [_blocks(each, recipe.batch) for each in (inputs, targets, np.ones_like(targets))]
        settings = np.array([recipe.learning_rate, recipe.weight_decay, recipe.averaging], np.float32)
        for index, block in enumerate(zip(*(_blocks(each, _STEPS) for each in batches), strict=True)):
            count = np.array(min(_STEPS, len(batches[0]) - index * _STEPS), np.int32)
            state = self._compiled_steps(state, block, count, settings)
        return state

    def _forward(self, weights: Any, inputs: Any) -> Any:
        ops, arrays = self._keras.ops, [array for _, array in self._variables]
        parts = ops.split(weights, np.cumsum([array.size for array in arrays])[:-1].tolist())
        values = [ops.reshape(part, array.shape) for part, array in zip(parts, arrays, strict=True)]
        return self._model.stateless_call(values, self._model.non_trainable_variables, inputs)[0][:, 0]

    def _steps(self, state: State, block: tuple[Any, ...], count: Any, settings: Any) -> State:
        ops = self._keras.ops
        rate, decay, momentum = ops.unstack(settings)

        def take_step(index: Any, old: State) -> State:
            inputs, targets, present = (each[index] for each in block)

            def loss(weights: Any) -> Any:
                error = ops.abs(self._forward(weights, inputs) - targets)
                return ops.sum(present * error) / ops.sum(present)

            slope, step = self._gradient(loss)(old.weights), old.step + 1
            mean, square = 0.9 * old.mean + 0.1 * slope, 0.999 * old.square + 0.001 * slope**2
            change = mean / (ops.sqrt(square) + 1e-7) * ops.sqrt(1 - 0.999**step) / (1 - 0.9**step)
            weights = old.weights - rate * (change + decay * old.weights)
            kept = momentum * ops.minimum(old.step, 1)
            return State(weights, mean, square, kept * old.average + (1 - kept) * weights, step)

        return ops.fori_loop(0, count, take_step, state)


def network_of(shape: NetworkShape) -> CompiledNetwork:
    return build(_cached_network, shape)


_cached_network = lru_cache(maxsize=32)(CompiledNetwork)


def first_state(weights: np.ndarray) -> State:
    return State(weights, np.zeros_like(weights), np.zeros_like(weights), weights, np.zeros((), np.float32))


def train(
    shape: NetworkShape, recipe: Recipe, seed: int, training: Pair, validation: Pair
) -> tuple[np.ndarray, int]:
    """The weights of the epoch with the least validation loss, and how many epochs were run."""
    network, random = network_of(shape), np.random.default_rng(seed)
    state = first_state(network.first_weights(random))
    best, least, best_epoch = state.average, np.inf, 0
    for epoch in range(1, recipe.epochs + 1):
        state = network.epoch(state, *_shuffled(training, recipe.noise, random), recipe)
        loss = np.abs(network.predict(state.average, validation[0]) - validation[1]).mean()
        if loss < least:
            best, least, best_epoch = state.average, loss, epoch
        if epoch - best_epoch >= recipe.patience:
            break
    if not best_epoch:
        raise GlstError(f"The training of {shape.name} diverged. Lower the recipe's `learning_rate`.")
    return np.asarray(best), epoch


def _shuffled(samples: Pair, noise: float, random: np.random.Generator) -> Pair:
    order = random.permutation(len(samples[0]))
    inputs = samples[0][order]
    if noise:  # uniform, which is drawn several times as fast as normal
        inputs += (random.random(inputs.shape, np.float32) - 0.5) * (noise * 12**0.5)
    return inputs, samples[1][order]


def _transforms(keras: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Compiling and differentiating, which `keras.ops` lacks."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit, jax.grad
    import tensorflow as tf

    def gradient(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda weights: tf.gradients(function(weights), weights)[0]

    return tf.function(jit_compile=True, autograph=False), gradient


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
