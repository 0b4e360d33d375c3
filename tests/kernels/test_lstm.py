from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from glst.kernels import lstm
from glst.kernels.cell import Layer


def random_network(rng, inputs, units, outputs=2):
    layers = [
        Layer(*(0.4 * rng.standard_normal(shape) for shape in [(fed, 4 * own), (own, 4 * own), (4 * own,)]))
        for fed, own in pairwise([inputs, *units])
    ]
    return layers, rng.standard_normal((units[-1], outputs)), rng.standard_normal(outputs)


def textbook(x, layers, head_kernel, head_bias):
    for layer in layers:
        h = c = np.zeros((len(x), len(layer.recurrent)))
        steps = []
        for day in range(x.shape[1]):
            i, f, g, o = np.split(x[:, day] @ layer.kernel + h @ layer.recurrent + layer.bias, 4, axis=1)
            c = expit(f) * c + expit(i) * np.tanh(g)
            h = expit(o) * np.tanh(c)
            steps.append(h)
        x = np.stack(steps, axis=1)
    return x @ head_kernel + head_bias


shapes = {
    "nodes": st.integers(1, 70),
    "inputs": st.integers(1, 8),
    "units": st.lists(st.integers(1, 12), min_size=1, max_size=3),
}


@given(**shapes, window=st.integers(1, 6), scale=st.sampled_from([1, 100]))
def test_windows_match_the_textbook_cell(nodes, inputs, units, window, scale):
    rng = np.random.default_rng(nodes)
    weights = random_network(rng, inputs, units)
    x = scale * rng.standard_normal((nodes, 9, inputs), np.float32)
    result = lstm.run_windows(lstm.pack(*weights), x, window)
    for day in (0, 2, 8):
        days = np.maximum(np.arange(day - window + 1, day + 1), 0)
        np.testing.assert_allclose(result[:, day], textbook(x[:, days], *weights)[:, -1], atol=1e-4)


@given(**shapes, constants=st.integers(0, 3), cut=st.integers(0, 140))
def test_carried_state_matches_the_textbook_and_continues_exactly(nodes, inputs, units, constants, cut):
    rng = np.random.default_rng(nodes)
    members = [random_network(rng, constants + inputs, units) for _ in range(1 + cut % 3)]
    network = lstm.ensemble([lstm.pack(*weights) for weights in members])
    fixed = rng.standard_normal((nodes, constants), np.float32)
    x = rng.standard_normal((nodes, 140, inputs), np.float32)
    whole = lstm.run_carried(network, x, fixed, lstm.zero_state(network, nodes))
    joined = np.concatenate([np.repeat(fixed[:, None], 140, axis=1), x], axis=2)
    np.testing.assert_allclose(
        whole, np.mean([textbook(joined, *weights) for weights in members], axis=0), atol=2e-4
    )

    state = lstm.zero_state(network, nodes)
    parts = [lstm.run_carried(network, part.copy(), fixed, state) for part in (x[:, :cut], x[:, cut:])]
    np.testing.assert_array_equal(np.concatenate(parts, axis=1), whole)


def test_a_missing_input_spoils_its_own_windows_and_no_others():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3, 12, 2), np.float32)
    x[1, 4, 0] = np.nan
    missing = np.isnan(lstm.run_windows(lstm.pack(*random_network(rng, 2, [4], 1)), x, 5)[..., 0])
    assert np.argwhere(missing).tolist() == [[1, day] for day in range(4, 9)]


def test_no_nodes_give_an_empty_result():
    network = lstm.pack(*random_network(np.random.default_rng(0), 2, [4], 1))
    assert lstm.run_windows(network, np.empty((0, 7, 2), np.float32), 5).shape == (0, 7, 1)
