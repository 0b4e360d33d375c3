"""The fused LSTM gives Keras's gradients, on any number of threads."""

import json
import os
import subprocess
import sys

import gradients
import numpy as np
import pytest

from glst.cluster import Tasks
from glst.cluster.tasks import CoreShare
from glst.models import kayastha2023
from glst.training import networks, trainer

TOLERANCE = 2e-4  # of the largest change in a variable


@pytest.mark.parametrize("case", gradients.CASES)
def test_a_step_is_that_of_keras_on_tensorflow(client, case):
    assert client.submit(gradients.difference_in, case).result() < TOLERANCE


def test_a_step_is_that_of_keras_on_jax():
    printed = subprocess.check_output(
        [sys.executable, gradients.__file__], env=os.environ | {"KERAS_BACKEND": "jax"}, text=True
    )
    backend, differences = json.loads(printed)
    assert (backend, list(differences)) == ("jax", list(gradients.CASES))
    assert max(differences.values()) < TOLERANCE


def trained_on(threads, steps=(4,), is_fused=True):
    design = trainer.NetworkDesign(kayastha2023.build_network, 3, is_fused)
    x = np.random.default_rng(0).standard_normal((4, 2048, 5, 3), "f4")
    state = trainer.initial_state(design, 0)
    for part in np.split(x, np.cumsum(steps)[:-1]):
        state = trainer.train_steps(design, state, [(part, part[:, :, -1, :1])], threads)
    return state.variables


def test_neither_threads_nor_the_length_of_tasks_change_a_bit(client):
    alone, shared = (client.submit(trained_on, *each).result() for each in [(1,), (2, (1, 3))])
    for first, second in zip(alone, shared, strict=True):
        np.testing.assert_array_equal(first, second)


def test_a_state_means_the_same_to_the_layers_that_a_gpu_uses(client):
    fused, plain = (client.submit(trained_on, 1, (4,), each).result() for each in (True, False))
    assert [(each.shape, each.dtype) for each in fused] == [(each.shape, each.dtype) for each in plain]
    counters = [[each.tolist() for each in state if each.dtype.kind in "iu"] for state in (fused, plain)]
    assert counters[0] == counters[1]
    seeds_used = [each[1] for each in counters[0][:-1]]
    assert (sorted(seeds_used), counters[0][-1]) == ([0, 0, 0, 4, 4], 4)  # by the dropouts; and the steps


def masks_of_two_steps():
    dropout = networks.import_keras().layers.Dropout(0.2, seed=1)
    first = gradients.masks_of(dropout, 2048, 5, 32)
    dropout.seed_generator.next()
    return first, gradients.masks_of(dropout, 2048, 5, 32)


def test_dropout_is_independent_between_samples_days_units_and_steps(client):
    first, second = client.submit(masks_of_two_steps).result()
    assert set(np.unique(first)) == {0, 1.25}
    assert (first == 0).mean() == pytest.approx(0.2, abs=0.004)
    for other in [second, *(np.roll(first, 1, axis) for axis in range(3))]:
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01


def test_fits_share_the_cores_that_they_leave_idle(client):
    tasks = Tasks(client)
    with tasks.sharing_cores():
        with tasks.sharing_cores():
            assert tasks.core_share() == CoreShare(4, 2)
        assert tasks.core_share() == CoreShare(4, 1)
    assert CoreShare(2, 5).threads() == CoreShare(1, 1).threads() == 1
    assert CoreShare(10_000, 1).threads() <= os.cpu_count()
