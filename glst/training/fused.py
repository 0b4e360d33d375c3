"""A Keras stack of LSTMs, computed by the numba kernels. On a CPU this takes the place of cuDNN.

The stack is LSTM layers, each perhaps followed by batch normalisation and dropout, and a dense head.
"""

import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numba
import numpy as np

from glst.kernels.cell import Layer
from glst.kernels.lstm_backward import backward
from glst.kernels.lstm_forward import forward
from glst.kernels.tape import LayerPass, Stage, layer_pass

_ONE_KERNEL = threading.Lock()


class _MovingMoments(NamedTuple):
    """A batch normalisation's running mean and variance, as positions among the other variables."""

    stage: int
    positions: tuple[int, int]
    momentum: float


class FusedNetwork:
    """The training passes of one network. It keeps a tape between the two, so threads cannot share it.

    `positions` gives, by the `id` of each trainable variable, where its values are in a vector of weights.
    The "other variables" are those that are not trainable.
    """

    def __init__(self, network: Any, positions: dict[int, np.ndarray]) -> None:
        self.threads = 1
        self.batches = np.zeros(0)  # (batch, sample, day, input)
        self._positions = {key: each + 1 for key, each in positions.items()}  # after the zero that pads
        self._weights = np.zeros(1 + sum(each.size for each in positions.values()), np.float32)
        self._others = {id(each): index for index, each in enumerate(network.non_trainable_variables)}
        self._stages: list[Stage] = []
        self._moving: list[_MovingMoments] = []
        self._seeds: dict[int, int] = {}  # by stage, a position among the other variables
        for layer in network.layers[1:]:
            self._add(layer)
        self._every_day = network.layers[-2].return_sequences
        self._passes: list[LayerPass] = []

    def forward(self, weights: np.ndarray, batch: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
        """The outputs for one of `batches`, then the new values of the other variables."""
        series, updated = self.batches[batch.item()], [each.copy() for each in others]
        passes, outputs = self._passes_for(*series.shape), np.empty(series.shape[:2], np.float32)
        self._weights[1:] = weights
        for stage, position in self._seeds.items():
            passes[stage].seed[:] = others[position]
            updated[position][1] += 1
        with self._kernel_threads():
            for index, own in enumerate(passes):
                forward(own, passes[index - 1], self._weights, series, outputs)
        for stage, positions, momentum in self._moving:
            for position, of_batch in zip(positions, passes[stage].moments, strict=True):
                moving = updated[position]
                moving += (1 - momentum) * (of_batch[: len(moving)] - moving)
        return [outputs[..., None] if self._every_day else outputs[:, -1:], *updated]

    def backward(self, output_slopes: np.ndarray) -> list[np.ndarray]:
        """The gradient for the weights, given that for the outputs of the last call of `forward`."""
        passes, gradient = self._passes, np.empty_like(self._weights)
        slopes = np.zeros((passes[0].samples, passes[0].days), np.float32)
        given = output_slopes.reshape(len(slopes), -1)
        slopes[:, -given.shape[1] :] = given
        with self._kernel_threads():
            for index in reversed(range(len(passes))):
                backward(passes[index], passes[index - 1], self._weights, slopes, gradient)
        return [gradient[1:]]

    def _add(self, layer: Any) -> None:
        kind, latest = type(layer).__name__, len(self._stages) - 1
        own = [self._positions[id(each)] for each in layer.trainable_variables]
        if kind == "LSTM":
            self._stages.append(Stage(Layer(*own)))
        elif kind == "Dense" and layer.units == 1:
            self._stages[-1] = self._stages[-1]._replace(gain=own[0], offset=own[1])
        elif kind == "BatchNormalization":
            self._stages[-1] = self._stages[-1]._replace(gain=own[0], offset=own[1], epsilon=layer.epsilon)
            positions = self._others[id(layer.moving_mean)], self._others[id(layer.moving_variance)]
            self._moving.append(_MovingMoments(latest, positions, layer.momentum))
        elif kind == "Dropout":
            self._stages[-1] = self._stages[-1]._replace(dropout=layer.rate)
            if layer.rate:
                self._seeds[latest] = self._others[id(layer.seed_generator.state)]
        else:
            raise TypeError(f"The layer {layer.name} cannot be fused. Train this network with `fused=False`.")

    def _passes_for(self, samples: int, days: int, inputs: int) -> list[LayerPass]:
        if not self._passes or (self._passes[0].samples, self._passes[0].days) != (samples, days):
            self._passes = []
            for stage in self._stages:
                ends = {"is_first": stage is self._stages[0], "is_last": stage is self._stages[-1]}
                self._passes.append(layer_pass(stage, samples, days, inputs, **ends))
                inputs = self._passes[-1].units
        return self._passes

    def _kernel_threads(self) -> AbstractContextManager[Any]:
        most = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        numba.set_num_threads(min(self.threads, most))  # for this thread only
        # Without OpenMP, numba has one pool of threads, and ends the process if two callers share it.
        return _ONE_KERNEL if numba.threading_layer() == "workqueue" else nullcontext()
