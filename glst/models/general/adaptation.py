"""Adapt the general model to a lake's own observations, however few.

The correction is a weighted sum of terms, each a way in which lakes differ. The weights have a normal prior,
learned from the errors on lakes that the model had not seen. So one visit moves a lake a little, in the ways
that lakes usually differ, and years of daily values can move it in any of them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from glst.models.general.simulation import FirstGuess
from glst.period import calendar_day
from glst.statistics.seasons import seasonal_basis, whole_year

_OPEN_WATER = 4.0  # degC; colder water is corrected less, since ice holds it in any lake
_ALIKE_DAYS, _ALIKENESS = 15, 0.6  # errors within so many days of each other have this correlation
_HUBER = 1.5  # standard deviations
_PRIOR_VISITS = 6  # what the usual size of the errors is worth, beside a lake's own
_SAMPLED_DAYS = 400


class Prior(NamedTuple):
    """How lakes differ from the model."""

    covariance: np.ndarray  # of the weights
    noise: float  # the standard deviation of what no weights explain, as a share of the interval's half-width


class Posterior(NamedTuple):
    """What one lake's visits say of its weights."""

    weights: np.ndarray
    covariance: np.ndarray
    squares: float  # of the errors that are left, each over its noise, counting alike visits as one
    counts: np.ndarray  # what each visit is worth, if a lone one is worth 1
    freedom: float  # the sum of the counts, less what the weights have used up


def correction_terms(guess: FirstGuess, surface: np.ndarray) -> list[np.ndarray]:
    """The terms (node, day), given the model's `surface` temperature. The guess needs its variants."""
    is_open, warmth = np.clip(surface / _OPEN_WATER, 0, 1), (surface - 15) / 10
    air, clearness, wind, sun, spring, _, layering, _ = np.moveaxis(guess.series, 2, 0)
    of_open_water = [warmth, warmth**2, air, clearness, wind, sun, spring, sun * spring, spring**2, layering]
    of_size = [each - guess.water.surface for each in guess.variants]
    return [
        is_open,
        1 - is_open,
        surface - guess.water.surface,
        *of_size,
        *(is_open * each for each in of_open_water),
    ]


def posterior(
    prior: Prior, terms: np.ndarray, misses: np.ndarray, days: np.ndarray, margins: np.ndarray
) -> Posterior:
    """Fit the weights to some visits' `misses`. `terms` is (visit, term), and `days` are rising numbers."""
    near = np.searchsorted(days, days + _ALIKE_DAYS, "right") - np.searchsorted(days, days - _ALIKE_DAYS)
    counts, noise = 1 / (1 + _ALIKENESS * (near - 1)), prior.noise * margins
    design, wanted = terms / noise[:, None], misses / noise
    prior_precision = np.linalg.inv(prior.covariance)
    # At first a visit is judged by the model's own interval, so that a lone wild one does little harm.
    trust = np.minimum(1, 2 * margins / np.maximum(abs(misses), 1e-9)) ** 2
    for _ in range(4):
        weighted = design.T * (counts * trust)
        covariance = np.linalg.inv(prior_precision + weighted @ design)
        weights = covariance @ (weighted @ wanted)
        left = abs(wanted - design @ weights)
        trust = np.minimum(1, _HUBER / np.maximum(left, 1e-9)) * np.minimum(1, 5 / np.maximum(left, 1e-9))
    used_up = len(weights) - np.trace(covariance @ prior_precision)
    return Posterior(weights, covariance, counts @ np.minimum(left, 4) ** 2, counts, counts.sum() - used_up)


def adapt_lake(
    prior: Prior, terms: np.ndarray, misses: np.ndarray, days: pd.DatetimeIndex, margin: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One lake's weights, and its interval's new half-width.

    Parameters
    ----------
    prior : Prior
    terms : numpy.ndarray
        (day, term), over a year or more of consecutive `days`.
    misses : numpy.ndarray
        The observations less the general model, NaN on days that have none.
    days : pandas.DatetimeIndex
    margin : numpy.ndarray
        The half-width without observations, as a seasonal spline.
    """
    calendar, visits = calendar_day(days), np.flatnonzero(np.isfinite(misses))
    found = posterior(prior, terms[visits], misses[visits], visits, whole_year(margin)[calendar[visits]])
    basis = seasonal_basis(len(margin))
    # The lake's own errors say how large they are, but only in the seasons that were visited.
    own_scale = (found.squares + _PRIOR_VISITS) / (found.freedom + _PRIOR_VISITS)
    visited = found.counts @ basis[calendar[visits]]
    scale = 1 + (own_scale - 1) * visited / (visited + 0.5)

    some = np.linspace(0, len(days) - 1, _SAMPLED_DAYS).astype(int)
    by_knot = basis[calendar[some]] / np.maximum(basis[calendar[some]].sum(axis=0), 1e-9)
    before, after = (
        np.vecdot(terms[some] @ each, terms[some]) @ by_knot for each in (prior.covariance, found.covariance)
    )
    noise = (prior.noise * margin) ** 2
    return found.weights, margin * np.sqrt((scale * noise + after) / (noise + before))
