"""A source's bias and noise: from its overlap with the target, or else from its departures from the model.

Noise has two parts. The daily part is new on each day, and averages out. The lasting part stays for weeks, so
measuring again does not remove it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from glst.assimilation.error_model import ErrorModel
from glst.assimilation.operators import Operator
from glst.period import YEAR_DAYS, calendar_day
from glst.statistics.seasons import fit_cycles, roughness, seasonal_basis, whole_year

_SPELL_DAYS = 20  # a mean over so many days shows the lasting part
_SPELLS_PER_MODEL_ERROR = 2.5  # the model's own error lasts for this many spells
_LEAST_SPELLS = 5  # of overlap with the target, to learn from it
_LEAST_OWN_DAYS = 60  # a station with fewer is judged together with the source's others
_LONGEST_STEP_DAYS = 33
_KNOTS = 8
_WILD_SPELL = 6  # times the variance: no spell counts for more, since a sensor may fail for one season
_PRIOR_COUNT = 4  # what an assumed variance is worth, in spells or in pairs of days
# The next figures are standard deviations, in degC.
_LEAST_NOISE, _USUAL_DAILY_NOISE = 0.05, 0.3
_USUAL_LASTING_NOISE, _POINT_LASTING_NOISE = 0.05, 0.25
_SEASONAL_STEP, _POINT_SEASONAL_STEP = 0.2, 1.5  # of a bias, from one knot to the next
_LARGE_BIAS, _CHANCE_OF_BIAS = 3.0, 0.02
_GAIN_STEP, _GAIN_SPREAD = 0.4, 1.0
_LEAST_GAIN = 0.5
_MODEL_DRIFT = 0.3  # of its usual error: the model's mean error over years that it never saw
_MODEL_EXCESS = 2.5  # in a bad year, the model's squared error is this many times the usual


class SensorErrors(NamedTuple):
    """One source in one lake, by (group, calendar day). Values are in degC.

    The source reads the truth, plus its bias, plus (gain - 1) times the truth's departure from `normal`.
    """

    bias: np.ndarray
    gain: np.ndarray
    normal: np.ndarray
    daily_variance: np.ndarray
    lasting_variance: np.ndarray  # NaN for a group of which nothing is known yet

    @classmethod
    def unknown(cls, groups: int) -> "SensorErrors":
        return cls(*(np.full((groups, YEAR_DAYS), each, np.float32) for each in (0, 1, 0, np.nan, np.nan)))

    def on(self, days: pd.DatetimeIndex) -> "SensorErrors":
        """The same by (group, day)."""
        return SensorErrors(*(each.take(calendar_day(days), axis=1) for each in self))


def against_target(
    values: np.ndarray, target: np.ndarray, days: pd.DatetimeIndex, operator: Operator
) -> SensorErrors:
    """Learn from the source's and the target's means (group, day), which have the same gaps."""
    found = SensorErrors.unknown(len(values))
    for groups in _judged_together(values, operator):
        differences = values[groups] - target[groups]
        spells, counts, season = _spell_means(differences, days)
        if len(season) < _LEAST_SPELLS:
            continue
        basis, anomalies, cycle = seasonal_basis(_KNOTS), np.zeros_like(spells), np.zeros(YEAR_DAYS)
        if operator.is_point_for_mean:
            # Open water warms and cools by more than the lake's mean does, or by less.
            cycle = whole_year(fit_cycles(target[groups], days)).mean(axis=0)
            anomalies = _spell_means(target[groups] - cycle[calendar_day(days)], days)[0]
        bias, excess, variance = _fit_seasons(spells, anomalies, season, operator)
        gain = np.maximum(1 + basis @ excess, _LEAST_GAIN)
        daily = _daily_variance(differences, days, np.zeros((1, _LONGEST_STEP_DAYS + 1)))
        lasting = np.maximum(variance - daily * np.mean(1 / counts[counts > 0]), 0)
        learned = basis @ bias, gain, cycle, daily, lasting
        for table, value in zip(found, learned, strict=True):
            table[groups] = value
    return found


def from_departures(
    departures: np.ndarray, days: pd.DatetimeIndex, operator: Operator, errors: ErrorModel, is_target: bool
) -> SensorErrors:
    """Learn from the source less the model (group, day). What the model's error explains does not count."""
    found = SensorErrors.unknown(len(departures))
    sizes = whole_year(operator.group_seen @ errors.size)
    covariances = errors.covariance_after(operator.patterns, np.arange(_LONGEST_STEP_DAYS + 1))
    for groups in _judged_together(departures, operator):
        own, is_known = departures[groups], np.isfinite(departures[groups])
        if not is_known.any():
            continue
        squared_size = np.mean(sizes[groups].take(calendar_day(days), axis=1)[is_known] ** 2)
        changes = squared_size * (covariances[groups, :1] - covariances[groups])
        found.daily_variance[groups] = daily = _daily_variance(own, days, changes)
        spells, counts, season = _spell_means(own, days)
        if is_target:
            found.lasting_variance[groups] = 0
        elif operator.is_point_for_mean:
            knots, _, variance = _fit_seasons(spells, np.zeros_like(spells), season, operator)
            found.bias[groups] = seasonal_basis(_KNOTS) @ knots
            found.lasting_variance[groups] = np.maximum(variance, 2 * sizes[groups] ** 2)
        else:
            shared = squared_size * np.sum(operator.patterns[groups].mean(axis=0) ** 2)
            bias, doubt = _likely_bias(np.nanmean(spells), len(season), shared)
            excess = np.nanmean((spells - bias) ** 2 - daily / np.maximum(counts, 1))
            excess -= squared_size * _MODEL_EXCESS
            usual = _POINT_LASTING_NOISE if operator.is_point else _USUAL_LASTING_NOISE
            found.bias[groups] = bias
            found.lasting_variance[groups] = usual**2 + doubt + max(excess, 0)
    return found


def _judged_together(values: np.ndarray, operator: Operator) -> Iterator[np.ndarray]:
    """The groups that share their statistics. Each station with a long record has its own."""
    is_alone = operator.is_point & (np.isfinite(values).sum(axis=1) >= _LEAST_OWN_DAYS)
    yield from np.flatnonzero(is_alone)[:, None]
    if not is_alone.all():
        yield np.flatnonzero(~is_alone)


def _spell_means(values: np.ndarray, days: pd.DatetimeIndex) -> tuple[np.ndarray, ...]:
    """The means and counts (group, spell) of the spells that have a value, and their calendar days."""
    observed = np.isfinite(values).any(axis=0)
    spell = days[observed].to_numpy("datetime64[D]").astype(int) // _SPELL_DAYS
    by_spell = pd.DataFrame(values[:, observed].T).groupby(spell)
    middles = pd.DatetimeIndex(pd.Series(days[observed]).groupby(spell).median())
    return by_spell.mean().to_numpy().T, by_spell.count().to_numpy().T, calendar_day(middles)


def _daily_variance(values: np.ndarray, days: pd.DatetimeIndex, expected: np.ndarray) -> float:
    """Half the squared change from one value to the next, less what is `expected` (group, step in days)."""
    group, day = np.nonzero(np.isfinite(values))
    steps = np.diff(days.to_numpy("datetime64[D]").astype(int)[day])
    pairs = np.flatnonzero((np.diff(group) == 0) & (steps <= _LONGEST_STEP_DAYS))
    halves = 0.5 * np.diff(values[group, day])[pairs].astype(float) ** 2
    expected = np.broadcast_to(expected, (len(values), expected.shape[1]))[group[pairs], steps[pairs]]
    variance = _USUAL_DAILY_NOISE**2
    for _ in range(5):
        # Short steps say most, and a wild value must not say much.
        weights = (variance / (variance + expected)) ** 2
        total = weights @ (np.minimum(halves, 12 * (variance + expected)) - expected)
        prior = _PRIOR_COUNT * np.mean(weights) if len(pairs) else 1
        variance = max((total + prior * _USUAL_DAILY_NOISE**2) / (weights.sum() + prior), _LEAST_NOISE**2)
    return variance


def _fit_seasons(
    spells: np.ndarray, anomalies: np.ndarray, season: np.ndarray, operator: Operator
) -> tuple[np.ndarray, ...]:
    """Fit spells = bias + excess * anomalies, as seasonal splines. Also give the variance that is left."""
    basis = seasonal_basis(_KNOTS)[season]
    means, design = (
        np.nanmean(spells, axis=0),
        np.hstack([basis, basis * np.nanmean(anomalies, axis=0)[:, None]]),
    )
    step = _POINT_SEASONAL_STEP if operator.is_point_for_mean else _SEASONAL_STEP
    penalty = np.kron(np.diag([step**-2, _GAIN_STEP**-2]), roughness(1, _KNOTS))
    penalty += np.kron(np.diag([_LARGE_BIAS**-2, _GAIN_SPREAD**-2]), np.eye(_KNOTS) / _KNOTS)
    variance, weights = np.ones(YEAR_DAYS), np.ones(len(season))
    for _ in range(8):
        terms = np.linalg.solve((design.T * weights) @ design + penalty, (design.T * weights) @ means)
        squares = np.nanmean((spells - design @ terms) ** 2, axis=0)
        trimmed = np.minimum(squares, _WILD_SPELL * variance[season])
        overall = (trimmed.sum() + _POINT_LASTING_NOISE**2) / max(len(season) - 2, 1)
        variance = whole_year((trimmed @ basis + _PRIOR_COUNT * overall) / (basis.sum(axis=0) + _PRIOR_COUNT))
        weights = 1 / np.maximum(variance[season], squares / 4) / 2  # neighbouring spells are much alike
    return terms[:_KNOTS], terms[_KNOTS:], variance


def _likely_bias(mean: float, spells: int, model_variance: float) -> tuple[float, float]:
    """The expected bias and its variance, if most sources have none and a few have a large one."""
    by_chance = model_variance * (min(_SPELLS_PER_MODEL_ERROR / spells, 1) + _MODEL_DRIFT**2)
    with_bias = by_chance + _LARGE_BIAS**2
    odds_against = (1 / _CHANCE_OF_BIAS - 1) * np.sqrt(with_bias / by_chance)
    odds_against *= np.exp(-0.5 * mean**2 * (1 / by_chance - 1 / with_bias))
    chance, if_biased = 1 / (1 + odds_against), mean * _LARGE_BIAS**2 / with_bias
    return chance * if_biased, chance * (1 - chance) * if_biased**2
