"""The smoothers give what Gaussian conditioning gives, when that is done with whole matrices."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag

from glst.kernels.smoothing import smooth_modes, smooth_places
from glst.training.timing import fit_timing, timing_correction


def conditioned(prior, operator, values, precisions):
    seen = precisions > 0
    operator = operator[seen]
    gain = prior @ operator.T @ np.linalg.inv(operator @ prior @ operator.T + np.diag(1 / precisions[seen]))
    return gain @ values[seen], prior - gain @ operator @ prior


def fading(persistence, days):
    return persistence ** np.abs(np.subtract.outer(np.arange(days), np.arange(days)))


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 4), st.integers(1, 5), st.floats(0, 1))
def test_modes(seed, days, states, places, clear):
    rng = np.random.default_rng(seed)
    persistence, seen = rng.uniform(0.1, 0.97, states), rng.standard_normal((places, states))
    values = rng.standard_normal((days, places))
    precisions = rng.uniform(0.1, 20, (days, places)) * (rng.random((days, places)) < clear)
    wanted = rng.standard_normal((3, states), np.float32)
    means, variances = smooth_modes(persistence, seen, values, precisions, wanted)

    prior = block_diag(*(fading(each, days) for each in persistence))  # by state, then by day
    mean, covariance = conditioned(prior, np.kron(seen, np.eye(days)), values.T.ravel(), precisions.T.ravel())
    outputs = np.kron(wanted, np.eye(days))
    np.testing.assert_allclose(means.T.ravel(), mean, atol=1e-8)
    np.testing.assert_allclose(variances.T.ravel(), np.diag(outputs @ covariance @ outputs.T), atol=1e-4)


@given(st.integers(0, 999), st.integers(1, 30), st.floats(0, 1))
def test_places(seed, days, clear):
    rng = np.random.default_rng(seed)
    prior, values = rng.uniform(0.01, 2, 3).astype("f4"), rng.standard_normal((days, 3), "f4")
    precisions = (rng.uniform(0.1, 20, (days, 3)) * (rng.random((days, 3)) < clear)).astype("f4")
    means, variances = values * precisions, precisions.copy()
    smooth_places(0.9, prior, means, variances)
    for place in range(3):
        terms = np.eye(days), values[:, place], precisions[:, place]
        mean, covariance = conditioned(prior[place] * fading(0.9, days), *terms)
        np.testing.assert_allclose(means[:, place], mean, atol=2e-4)
        np.testing.assert_allclose(variances[:, place], np.diag(covariance), atol=2e-4)


def test_a_model_that_is_a_day_late_is_brought_forward():
    truth = 10 + 2 * np.sin(np.arange(2001) / 6)[None] + np.sin(np.arange(2001) / 11)
    late, truth = truth[:, :-1], truth[:, 1:]
    error = np.where(np.random.default_rng(0).random(late.shape) < 0.5, late - truth, np.nan)
    corrected = late + timing_correction(late, fit_timing(late, error))
    assert np.std(corrected - truth) < 0.2 * np.std(late - truth)
