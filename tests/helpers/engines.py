"""Prints the largest difference between the engines, on random networks. Run it under each Keras backend."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xarray as xr

from glst.models import kayastha2023
from glst.training import correctors, networks, trainer

RNG = np.random.default_rng(0)


def random_weights(builder, shape):
    weights = trainer.initial_state(trainer.NetworkDesign(builder, shape), 0).weights
    return networks.weights_dataset(
        {name: each + RNG.uniform(0, 0.2, each.shape).astype("f4") for name, each in weights.items()}
    )


def windows():
    parameters = random_weights(kayastha2023.build_network, 3).assign(
        mean=xr.DataArray([5.0, 0, 100, 10], dims="scaled"),
        spread=xr.DataArray([8.0, 3, 50, 7], dims="scaled"),
    )
    keras, numba = (
        make(parameters) for make in (kayastha2023._keras_predictor, kayastha2023._numba_predictor)
    )
    for shape in [(1, 2, 3), (7, 3001, 3)]:  # less than a window; several calls, with nodes across them
        forcing = (RNG.standard_normal(shape) * [8, 3, 50] + [5, 0, 100]).astype("f4")
        with ThreadPoolExecutor(8) as threads:
            yield np.abs(np.array(list(threads.map(keras, [forcing] * 16))) - numba(forcing)).max()


def memory():
    members = [random_weights(correctors.build_network, correctors.CorrectorShape(6, 5, 1)) for _ in range(3)]
    series, fixed = RNG.standard_normal((9, 700, 4), "f4"), RNG.standard_normal((9, 2), "f4")
    keras, numba = (correctors.corrector(members, engine) for engine in ("keras", "numba"))
    whole, state = numba(series, fixed), {}
    yield np.abs(keras(series[:, :600], fixed, state) - whole[:, :600]).max()
    yield np.abs(numba(series[:, 600:650], fixed, state) - whole[:, 600:650]).max()
    yield np.abs(keras(series[:, 650:], fixed, state) - whole[:, 650:]).max()


def largest_difference():
    return max(*windows(), *memory())


if __name__ == "__main__":
    print(largest_difference(), networks.import_keras().backend.backend(), networks.device())
