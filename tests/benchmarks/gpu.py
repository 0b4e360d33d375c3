"""On a GPU: glst's Keras engine against plain `predict` on the same GPU, then whole runs on a GPU worker.

    python tests/benchmarks/gpu.py

Plain `predict` gets its windows ready-made. The weather is synthetic.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import CORES, best_rate, quick_model, random_weather
from distributed import Client
from inference import keras_network

import glst
from glst.models.method import Tile
from glst.sources.synthetic import synthetic_weather
from glst.training import batches, networks

NODES, DAYS = 512, 15_341
BATCH_SIZES = (2048, 32_768, 262_144, 1_048_576)
MODELS = {"kayastha2023": {"max_steps": 200}, "hybrid": {"steps": 50}}
LOCAL = {"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "memory_limit": 0}


def gpu_worker():
    return Client(n_workers=1, threads_per_worker=CORES, resources={"GPU": 1}, **LOCAL)


def prepare(folder):
    synthetic_weather("1979/2020").to_zarr(folder / "weather.zarr", consolidated=False)
    with gpu_worker() as client:
        for name, settings in MODELS.items():
            glst.save_model(quick_model({"name": name, **settings}), folder / name)
        assert client.submit(networks.device).result() == "gpu"


def whole_runs(folder):
    """Write each cube on a new GPU worker, and on as many new CPU workers as it had threads."""
    with gpu_worker() as client:
        for name in MODELS:
            write_cube(folder, name, "gpu")
        assert client.submit(networks.device).result() == "gpu"
    with Client(n_workers=CORES, threads_per_worker=1, **LOCAL):
        for name in MODELS:
            write_cube(folder, name, "cpu")
            one, other = (glst.open_cube(folder / f"{name}-{where}.zarr").lst for where in ("gpu", "cpu"))
            print(f"  the two cubes differ by at most {float(abs(one - other).max()):.3f} C")


def write_cube(folder, name, where):
    start = time.perf_counter()
    cube = glst.reconstruct(glst.load_model(folder / name), folder / "weather.zarr")
    checked = time.perf_counter()
    glst.write(cube, folder / f"{name}-{where}.zarr")
    seconds = time.perf_counter() - start
    print(f"{name} on {where}: {cube.lst.shape} in {seconds:.1f} s, {checked - start:.1f} s of it checking")


def network_alone(folder):
    model = glst.load_model(folder / "kayastha2023")
    parameters = model.lakes["erie"]
    tile = Tile(random_weather(parameters, NODES, DAYS), None, None, None)
    predict = model.method.predictor(parameters, "keras")
    assert networks.device() == "gpu"
    ours = best_rate(lambda: predict(tile), NODES * DAYS)
    few = tile._replace(forcing=tile.forcing[:16])
    on_cpu = model.method.predictor(parameters, "numba")(few)["lst"]
    error = np.abs(predict(tile)["lst"][:16] - on_cpu).max()
    print(f"glst: {ours / 1e6:.1f} million samples a second, within {error:.1g} C of the numba kernel")

    scaler = batches.Scaler(parameters["mean"].values, parameters["spread"].values)
    x = np.ascontiguousarray(batches.windows(scaler.inputs(tile.forcing), 5).reshape(-1, 5, 7))
    for unroll in (False, True):
        network = keras_network(parameters, unroll)
        for size in BATCH_SIZES:
            some = x[: min(len(x) // size, 500) * size]
            rate = best_rate(lambda: network.predict(some, batch_size=size, verbose=0), len(some), 2)  # noqa: B023
            print(
                f"plain predict, {unroll=}, batch {size}: {rate / 1e6:.1f} million, glst {ours / rate:.1f}x"
            )


if __name__ == "__main__":
    stages = {stage.__name__: stage for stage in (prepare, network_alone, whole_runs)}
    if len(sys.argv) > 1:
        stages[sys.argv[1]](Path(sys.argv[2]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for stage in stages:
                subprocess.run([sys.executable, __file__, stage, scratch], check=True)
