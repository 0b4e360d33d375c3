"""The compiled Keras engine, which GPU workers use, on the CPU under both backends."""

import os
import subprocess
import sys

import engines
import numpy as np
import ponds
import pytest
from distributed import get_task_stream

import glst
from glst.cube import inference


def test_the_engines_agree_on_tensorflow(client):
    assert 0 < client.submit(engines.largest_difference).result() < 1e-3


def test_the_engines_agree_on_jax():
    printed = subprocess.check_output(
        [sys.executable, engines.__file__], env=os.environ | {"KERAS_BACKEND": "jax"}, text=True
    )
    difference, backend, _ = printed.split()
    assert backend == "jax"
    assert 0 < float(difference) < 1e-3


@pytest.fixture
def gpu_worker(client):
    """One of the two workers declares a GPU. It has none, so its check for one is switched off."""
    address = min(client.nthreads())

    async def declare(dask_worker, count):
        await dask_worker.set_resources(GPU=count)

    def skip_the_check(dask_worker):
        dask_worker.patch = pytest.MonkeyPatch()
        dask_worker.patch.setattr("glst.training.networks._require_gpu", lambda keras: None)

    client.run(skip_the_check, workers=[address])
    client.run(declare, count=1, workers=[address])
    yield address
    client.run(declare, count=0, workers=[address])
    client.run(lambda dask_worker: dask_worker.patch.undo(), workers=[address])


def test_in_a_mixed_cluster_networks_go_to_the_gpu_worker(client, gpu_worker, hybrid_model, mesh, tmp_path):
    with get_task_stream(client) as stream:
        model = glst.train(ponds.weather(), ponds.target(), mesh, "2001/2004", model=ponds.BRIEF_HYBRID)
        cube = glst.reconstruct(model, ponds.weather(), 2005, chunk_nodes=32)
        stored = glst.write(cube, tmp_path / "c.zarr").lst.values
    for name in ("train_corrector", "reconstruct"):
        assert {task["worker"] for task in stream.data if str(task["key"]).startswith(name)} == {gpu_worker}
    assert {task["worker"] for task in stream.data} == set(client.nthreads())
    assert client.run(lambda: [engine for _, engine in inference._loaded])[gpu_worker][-1] == "keras"
    on_cpu = glst.reconstruct(hybrid_model, ponds.weather(), 2005, engine="numba")
    np.testing.assert_allclose(stored, on_cpu.lst, atol=0.01, rtol=0)
