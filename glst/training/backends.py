"""The three things that training needs and `keras.ops` lacks, on TensorFlow and on JAX."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def compiled(keras: Any, function: Callable[..., Any], with_xla: bool = True) -> Callable[..., Any]:
    """The function, compiled for each shape of its arguments. JAX always uses XLA."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit(function)
    import tensorflow as tf

    return tf.function(function, jit_compile=with_xla, autograph=False)


def call_python(
    keras: Any, function: Callable[..., list[np.ndarray]], arguments: list[Any], like: Sequence[Any]
) -> list[Any]:
    """Call a function of NumPy arrays from compiled code. Its results have the shapes and types of `like`."""
    if keras.backend.backend() == "jax":
        import jax

        shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in like]
        return jax.pure_callback(lambda *given: function(*map(np.asarray, given)), shapes, *arguments)
    import tensorflow as tf

    results = tf.numpy_function(function, arguments, [tf.as_dtype(each.dtype) for each in like])
    for result, each in zip(results, like, strict=True):
        result.set_shape(each.shape)
    return results


def training_loop(keras: Any, model: Any, with_xla: bool) -> Callable[..., tuple[list[Any], Any]]:
    """A compiled function `(values, block, count)` that calls `train_step` on a block's first batches.

    `values` are those of the model's trainable, other and optimiser's variables. The function returns their
    new values, and the mean loss.
    """
    ops = keras.ops
    groups = [model.trainable_variables, model.non_trainable_variables, model.optimizer.variables]

    def on_jax(values: list[Any], block: tuple[Any, ...], count: Any) -> tuple[list[Any], Any]:
        def step(index: Any, carried: tuple[Any, Any]) -> tuple[Any, Any]:
            logs, state = model.train_step(carried[1], tuple(each[index] for each in block))
            return logs["loss"], tuple(map(list, state))

        remaining = iter(values)
        state = [[next(remaining) for _ in group] for group in groups]
        metrics = [ops.zeros(each.shape) for each in model.metrics_variables]
        loss, state = ops.fori_loop(0, count, step, (ops.zeros(()), (*state, metrics)))
        return [value for group in state[:-1] for value in group], loss

    def on_tensorflow(values: list[Any], block: tuple[Any, ...], count: Any) -> tuple[list[Any], Any]:
        def step(index: Any, _: Any) -> Any:
            return model.train_step(tuple(each[index] for each in block))["loss"]

        variables = [variable for group in groups for variable in group]
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        model.reset_metrics()
        loss = ops.fori_loop(0, count, step, ops.zeros(()))
        return [variable.value.read_value() for variable in variables], loss

    return compiled(keras, on_jax if keras.backend.backend() == "jax" else on_tensorflow, with_xla)
