"""What all Keras networks share: a late import, and weights as plain arrays."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np
import xarray as xr
from distributed import get_worker

from glst.cluster import reuse_freed_memory, worker_has_gpu
from glst.cluster.own_workers import in_own_worker
from glst.errors import GlstError
from glst.kernels.cell import Layer

Engine = Literal["numba", "keras"]
State = dict[str, np.ndarray]  # of a model with memory; each array has the nodes first
_BUILDING = threading.RLock()  # Keras keeps global state while it builds


def import_keras() -> Any:
    """Import Keras. Only tasks call this, because TensorFlow takes seconds to load and nearly 1 GB."""
    with _BUILDING:
        keras = _start_keras()
        if worker_has_gpu():
            _require_gpu(keras)
    return keras


@cache
def _start_keras() -> Any:
    """The backends read their settings from the environment as they start, so it is needed only then."""
    defaults = {} if "keras" in sys.modules else _environment()
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        import keras

        # Listing the devices starts the backend.
        if _sees_gpu(keras) and keras.backend.backend() == "tensorflow":
            import tensorflow

            # TF32 would move temperatures by hundredths of a degree. The switch is for the whole process.
            tensorflow.config.experimental.enable_tensor_float_32_execution(False)
    finally:
        if not in_own_worker():
            for name in added:
                del os.environ[name]
    return keras


def _require_gpu(keras: Any) -> None:
    """Refuse a backend without CUDA, which would silently run every network on this worker's few cores."""
    if _sees_gpu(keras):
        return
    backend = keras.backend.backend()
    install = 'pip install "jax[cuda12]"' if backend == "jax" else 'in a clone, pip install ".[gpu]"'
    raise GlstError(
        f"This worker was started for a GPU, but {backend} finds none. Install its CUDA libraries "
        f"({install}) and check that nvidia-smi lists the GPU; or remove `gpus` from the cluster."
    )


@cache
def _sees_gpu(keras: Any) -> bool:
    return any("gpu" in name for name in keras.distribution.list_devices())


def _environment() -> dict[str, str]:
    """glst's defaults for the backends' environment variables."""
    settings = {
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_DEFAULT_MATMUL_PRECISION": "highest",  # no TF32
    }
    if not find_spec("tensorflow"):
        settings["KERAS_BACKEND"] = "jax"
    try:
        threads = get_worker().state.nthreads
    except ValueError:  # outside a worker, the threads and the GPUs are left to the user
        return settings
    reuse_freed_memory()
    if not worker_has_gpu() and "CUDA_VISIBLE_DEVICES" not in os.environ:
        # Otherwise every CPU worker would take some of the GPU's memory.
        settings |= {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    # oneDNN is no faster at these sizes, and it prints warnings.
    return settings | {
        "TF_NUM_INTEROP_THREADS": str(threads),
        "TF_NUM_INTRAOP_THREADS": "1",
        "TF_ENABLE_ONEDNN_OPTS": "0",
    }


def device() -> Literal["cpu", "gpu"]:
    """The kind of device on which networks run in this process."""
    return "gpu" if _sees_gpu(import_keras()) else "cpu"


def build(builder: Callable[..., Any], *arguments: Any) -> Any:
    """Call `builder(keras, *arguments)`. Only one thread builds at a time."""
    with _BUILDING:
        return builder(import_keras(), *arguments)


def named_variables(network: Any) -> dict[str, Any]:
    """A network's weights, each under the name `{layer}_{weight}`."""
    return {f"{layer.name}_{weight.name}": weight for layer in network.layers for weight in layer.weights}


def set_named_weights(network: Any, weights: xr.Dataset) -> None:
    """Give a network these weights, which are named as in `named_variables`."""
    for name, variable in named_variables(network).items():
        variable.assign(weights[name].values)


def weights_dataset(weights: dict[str, np.ndarray]) -> xr.Dataset:
    """Named weights as a dataset, which can be saved."""
    return xr.Dataset(
        {name: ([f"{name}_{axis}" for axis in range(array.ndim)], array) for name, array in weights.items()}
    )


def lstm_layer(weights: xr.Dataset, name: str, scale: Any = 1.0, shift: Any = 0.0) -> Layer:
    """The named layer's weights, changed to take `x` where the Keras layer takes `x * scale + shift`."""
    kernel, recurrent, bias = (
        weights[f"{name}_{part}"].values.astype(float) for part in ("kernel", "recurrent_kernel", "bias")
    )
    each_input = np.ones(len(kernel))
    return Layer(kernel * (scale * each_input)[:, None], recurrent, bias + (shift * each_input) @ kernel)
