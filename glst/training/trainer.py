"""The one trainer of networks. It runs Keras's own training step, many times in each compiled call.

These networks are small, so a step would mostly be overhead. Two things cut that. The weights are joined into
a few vectors, which the optimiser updates at once. And on a CPU, LSTMs are computed by `FusedNetwork`.
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from glst.training import backends, networks
from glst.training.fused import FusedNetwork

BLOCK_STEPS = 25  # at most, in one call
# The inputs, the targets and perhaps the samples' weights, each of up to BLOCK_STEPS batches.
BatchBlock = tuple[np.ndarray, ...]


class NetworkDesign(NamedTuple):
    """What is trained: `builder(keras, shape, seed)` must return a compiled Keras model."""

    builder: Callable[..., Any]
    shape: Hashable
    fused: bool = True  # only for a stack of LSTMs that `FusedNetwork` can compute


class TrainingState(NamedTuple):
    """All that one task of training hands to the next, which may run on any worker."""

    variables: list[np.ndarray]  # the vectors of weights, the network's other variables, then the optimiser's
    weights: dict[str, np.ndarray]  # by name. If the optimiser keeps a running mean of them, they are that.
    loss: float


def initial_state(design: NetworkDesign, seed: int) -> TrainingState:
    """The state before training, with the weights that the builder draws from `seed`."""
    network = networks.build(design.builder, design.shape, seed)
    trainable = [each.numpy() for each in network.trainable_variables]
    return _trainer(design).start(trainable, [each.numpy() for each in network.non_trainable_variables])


def state_from(design: NetworkDesign, trainable: Sequence[np.ndarray]) -> TrainingState:
    """The state before training, with these values for the network's trainable variables."""
    return _trainer(design).start(trainable)


def train_steps(
    design: NetworkDesign, state: TrainingState, blocks: Iterable[BatchBlock], threads: int = 1
) -> TrainingState:
    """Take one step for each batch. The number of `threads` does not change the result."""
    return _trainer(design).train(state, blocks, threads)


def _trainer(design: NetworkDesign) -> "_Trainer":
    """Each thread compiles a design once, for all lakes and seeds."""
    return _thread_trainer(design, threading.get_ident())


@lru_cache(maxsize=64)
def _thread_trainer(design: NetworkDesign, thread: int) -> "_Trainer":
    return networks.build(_Trainer, design)


class _Trainer:
    def __init__(self, keras: Any, design: NetworkDesign) -> None:
        self._keras, self._network = keras, design.builder(keras, design.shape, 0)
        self._groups = _groups_of(self._network)
        self._positions = _positions_in_vector([each for group in self._groups.values() for each in group])
        is_fused = design.fused and networks.device() == "cpu"
        self._fused = FusedNetwork(self._network, self._positions) if is_fused else None
        self._model = self._model_of_vectors()
        optimizer = self._model.optimizer
        self._fresh_optimizer = [each.numpy() for each in optimizer.variables]
        self._averages = [index for index, each in enumerate(optimizer.variables) if "average" in each.name]
        self._steps = backends.training_loop(keras, self._model, self._network.jit_compile and not is_fused)

    def start(
        self, trainable: Sequence[np.ndarray], others: Sequence[np.ndarray] | None = None
    ) -> TrainingState:
        given = dict(zip(map(id, self._network.trainable_variables), trainable, strict=True))
        vectors = [
            np.concatenate([given[id(each)].ravel() for each in group], dtype=np.float32)
            for group in self._groups.values()
        ]
        if others is None:
            others = [each.numpy() for each in self._network.non_trainable_variables]
        return self._state([*vectors, *others, *self._fresh_optimizer], vectors, np.nan)

    def train(self, state: TrainingState, blocks: Iterable[BatchBlock], threads: int) -> TrainingState:
        values, counts, losses = state.variables, [], []
        for inputs, *rest in blocks:
            counts.append(len(inputs))
            if self._fused:
                # The kernels read the inputs where they are, and Keras gets only each batch's number.
                self._fused.threads, self._fused.batches = threads, np.ascontiguousarray(inputs, np.float32)
                inputs = np.arange(len(inputs), dtype=np.int32)[:, None]
            block = tuple(map(_whole_block, [inputs, *rest]))
            values, loss = self._steps(values, block, np.array(counts[-1], np.int32))
            losses.append(float(loss))
        values = [np.asarray(each) for each in values]
        of_optimizer = values[-len(self._fresh_optimizer) :]
        vectors = [of_optimizer[index] for index in self._averages] or values[: len(self._groups)]
        return self._state(values, vectors, float(np.average(losses, weights=counts)))

    def _state(self, variables: list[np.ndarray], vectors: list[np.ndarray], loss: float) -> TrainingState:
        joined = np.concatenate(vectors)
        values = {key: joined[positions] for key, positions in self._positions.items()}
        values.update(
            zip(map(id, self._network.non_trainable_variables), variables[len(vectors) :], strict=False)
        )
        weights = {name: values[id(each)] for name, each in networks.named_variables(self._network).items()}
        return TrainingState(variables, weights, loss)

    def _model_of_vectors(self) -> Any:
        """A Keras model with the network's function, loss and optimiser, whose weights are the vectors."""
        keras, network, groups = self._keras, self._network, self._groups
        forward = self._fused_forward if self._fused else self._keras_forward

        class Vectors(keras.Model):  # type: ignore[name-defined]
            def __init__(self) -> None:
                super().__init__()
                sizes = {name: sum(np.prod(each.shape) for each in group) for name, group in groups.items()}
                self.vectors = [
                    self.add_weight((int(size),), "zeros", name=name) for name, size in sizes.items()
                ]
                self.others = [
                    self.add_weight(each.shape, "zeros", each.dtype, trainable=False)
                    for each in network.non_trainable_variables
                ]
                self.built = True

            def call(self, inputs: Any) -> Any:
                weights = keras.ops.concatenate([each.value for each in self.vectors])
                outputs, updated = forward(
                    weights, inputs, [keras.ops.convert_to_tensor(each) for each in self.others]
                )
                for variable, value in zip(self.others, updated, strict=True):
                    variable.assign(value)
                return outputs

        model = Vectors()
        model.compile(network.optimizer, network.loss, auto_scale_loss=False)
        model.optimizer.build(model.trainable_variables)
        return model

    def _keras_forward(self, weights: Any, inputs: Any, others: list[Any]) -> tuple[Any, list[Any]]:
        ops, positions = self._keras.ops, self._positions
        parts = ops.split(weights, [int(each.flat[0]) for each in positions.values()][1:])
        values = {
            key: ops.reshape(part, positions[key].shape) for key, part in zip(positions, parts, strict=True)
        }
        trainable = [values[id(each)] for each in self._network.trainable_variables]
        return self._network.stateless_call(trainable, others, inputs, training=True)

    def _fused_forward(self, weights: Any, batch: Any, others: list[Any]) -> tuple[Any, list[Any]]:
        assert self._fused
        keras, fused = self._keras, self._fused
        output = keras.KerasTensor(self._network.compute_output_shape(fused.batches.shape[1:]))
        arguments = [keras.ops.stop_gradient(weights), batch, *others]
        outputs, *updated = backends.call_python(keras, fused.forward, arguments, [output, *others])

        @keras.ops.custom_gradient
        def with_gradient(weights: Any, outputs: Any) -> tuple[Any, Callable[..., Any]]:
            def gradient(slopes: Any) -> tuple[Any, Any]:
                return backends.call_python(keras, fused.backward, [slopes], [weights])[0], slopes

            return outputs, gradient

        return with_gradient(weights, keras.ops.stop_gradient(outputs)), updated


def _groups_of(network: Any) -> dict[str, list[Any]]:
    """The variables of each vector. Weight decay can exclude names, so it needs a vector for each."""
    groups: dict[str, list[Any]] = {}
    for variable in network.trainable_variables:
        groups.setdefault(variable.name if network.optimizer.weight_decay else "weights", []).append(variable)
    return groups


def _positions_in_vector(variables: list[Any]) -> dict[int, np.ndarray]:
    """By each variable's `id`, where its values are when all are joined in this order."""
    positions, first = {}, 0
    for variable in variables:
        size = int(np.prod(variable.shape))
        positions[id(variable)] = np.arange(first, first + size).reshape(variable.shape)
        first += size
    return positions


def _whole_block(batches: np.ndarray) -> np.ndarray:
    """Pad with batches that are not used, since a block of another size would be compiled anew."""
    if len(batches) == BLOCK_STEPS:
        return batches
    whole = np.zeros((BLOCK_STEPS, *batches.shape[1:]), batches.dtype)
    whole[: len(batches)] = batches
    return whole
