"""Inference through Keras, for GPU workers: compiled, in calls of a few fixed shapes that keep the GPU busy.

Only the daily series are copied to the device. Windows, and constants repeated over days, are made there.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from glst.kernels.cell import Layer
from glst.training import networks

# The sizes of a call, in node-days. The smallest that fits is used.
_ROWS = {"cpu": (2**8, 2**13), "gpu": (2**16, 2**20)}
_LEAST_NODES = {"cpu": 32, "gpu": 512}
_STRETCH_DAYS = 512

Windowed = Callable[[np.ndarray], np.ndarray]
Carried = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def over_windows(network: Any, window: int, mean: np.ndarray, spread: np.ndarray) -> Windowed:
    """As `lstm.run_windows`, for a network of scaled values. `mean` and `spread` end with the output's."""
    lead, sizes = window - 1, _ROWS[networks.device()]

    def apply(ops: Any, rows: Any, place: Any) -> Any:
        """`place` is the day of the first row after the lead, and the days that a node has."""
        scaled = (rows - mean[:-1].astype(np.float32)) / spread[:-1].astype(np.float32)
        index = ops.arange(rows.shape[0] - lead, dtype="int32")
        back = ops.minimum(((index + place[0]) % place[1])[:, None], ops.arange(lead, -1, -1, dtype="int32"))
        windows = ops.take(scaled, index[:, None] + lead - back, axis=0)
        return network(windows, training=False)[:, 0] * float(spread[-1]) + float(mean[-1])

    compiled = networks.build(_compiled, apply, network)

    def predict(forcing: np.ndarray) -> np.ndarray:
        rows, days = forcing.reshape(-1, forcing.shape[2]), forcing.shape[1]
        result = np.empty(len(rows), np.float32)
        size = next((size for size in sizes if size >= len(rows)), sizes[-1])
        for start in range(0, len(rows), size):
            part = _padded(rows[max(0, start - lead) : start + size], [lead + size], max(0, lead - start))
            values = compiled(part, np.array([start % days, days], np.int32))
            result[start : start + size] = values[: len(rows) - start]
        return result.reshape(forcing.shape[:2])

    return predict


def with_memory(members: Sequence[Layer], head_kernel: np.ndarray, head_bias: float) -> Carried:
    """As `lstm.run_carried`. The members become one wide LSTM, so that the GPU takes fewer steps."""
    count, units = len(members), len(members[0].recurrent)
    memory = networks.build(_side_by_side, members)

    def apply(ops: Any, series: Any, constants: Any, state: Any, valid: Any) -> Any:
        nodes, days, _ = series.shape
        repeated = ops.broadcast_to(constants[:, None], (nodes, days, constants.shape[1]))
        outputs, *after = memory(
            ops.concatenate([repeated, series], axis=2),
            initial_state=[state[:, 0], state[:, 1]],
            mask=ops.broadcast_to(valid[None], (nodes, days)),  # padding leaves the state alone
        )
        return ops.sum(outputs * head_kernel.astype(np.float32), axis=2) + head_bias, ops.stack(after, axis=1)

    compiled = networks.build(_compiled, apply, memory)

    def predict(series: np.ndarray, constants: np.ndarray, state: np.ndarray) -> np.ndarray:
        nodes, days, _ = series.shape
        size = max(_LEAST_NODES[networks.device()], 2 ** (nodes - 1).bit_length())
        carried = _padded(state[:, :, :units].transpose(3, 1, 0, 2).reshape(nodes, 2, count * units), [size])
        fixed, result = _padded(constants, [size]), np.empty((nodes, days), np.float32)
        for first in range(0, days, _STRETCH_DAYS):
            part = _padded(series[:, first : first + _STRETCH_DAYS], [size, _STRETCH_DAYS])
            valid = np.arange(_STRETCH_DAYS) < days - first
            values, carried = compiled(part, fixed, carried, valid)
            result[:, first : first + _STRETCH_DAYS] = values[:nodes, : days - first]
        state[:, :, :units] = carried[:nodes].reshape(nodes, 2, count, units).transpose(2, 1, 3, 0)
        return result

    return predict


def _compiled(keras: Any, function: Callable[..., Any], layer: Any) -> Callable[..., Any]:
    class Compiled(keras.Model):
        def __init__(self) -> None:
            super().__init__()
            self.inner, self.built = layer, True

        def call(self, inputs: tuple[Any, ...]) -> Any:
            return function(keras.ops, *inputs)

    # One model for each shape, since TensorFlow would trace a model again with its sizes unknown.
    models: dict[tuple[int, ...], Any] = {}
    # On JAX each call hands the weights' buffers to the device and gets new ones, so two cannot overlap.
    one_call = threading.Lock()

    def call(*inputs: np.ndarray) -> Any:
        with one_call:
            if (shape := inputs[0].shape) not in models:
                models[shape] = networks.build(lambda _: Compiled())
                models[shape].compile(jit_compile=True)
            return models[shape].predict_on_batch(inputs)

    return call


def _side_by_side(keras: Any, members: Sequence[Layer]) -> Any:
    # Keras lays out its four gates one after another, each over all units.
    kernels, recurrents, biases = (
        list(zip(*(np.split(part, 4, axis=-1) for part in parts), strict=True))
        for parts in zip(*members, strict=True)
    )
    weights = [
        np.hstack([np.hstack(gate) for gate in kernels]),
        np.hstack([block_diag(*gate) for gate in recurrents]),
        np.hstack([np.hstack(gate) for gate in biases]),
    ]
    options = {"return_sequences": True, "return_state": True, "use_cudnn": False}
    memory = keras.layers.LSTM(len(weights[1]), recurrent_initializer="zeros", **options)
    memory.build((None, None, len(weights[0])))
    memory.set_weights(weights)
    memory.supports_masking = True  # it does, but would warn that it does not
    return memory


def _padded(array: np.ndarray, sizes: list[int], before: int = 0) -> np.ndarray:
    """Pad the first axes with zeros to these sizes. Some zeros may come `before` the first axis's values."""
    if list(array.shape[: len(sizes)]) == sizes:
        return np.ascontiguousarray(array, np.float32)
    padded = np.zeros((*sizes, *array.shape[len(sizes) :]), np.float32)
    padded[before:][tuple(map(slice, array.shape))] = array
    return padded
