"""Learn the interval, and how lakes differ, from the model's errors on lakes that it had not seen."""

from typing import NamedTuple

import numpy as np
from fitting import as_users_give_them, slopes_of
from lakes import Lakes
from scipy.optimize import least_squares

from glst.models.general import adaptation
from glst.models.general.shipped import Shipped
from glst.models.general.simulation import corrected, first_guess
from glst.models.general.traits import Traits
from glst.models.general.widths import KNOTS, Widths
from glst.period import calendar_day
from glst.statistics.seasons import seasonal_basis
from glst.training.intervals import COVERAGE
from glst.training.windows import SPIN_UP

_ROUNDS = 12
_TILE = 32  # lakes


class Errors(NamedTuple):
    """The visits of one lake."""

    traits: Traits
    is_lacking: np.ndarray  # (1, 2): shortwave and wind
    days: np.ndarray  # numbered in the record
    calendar: np.ndarray
    surface: np.ndarray  # the model, which may be below 0 here
    observed: np.ndarray
    terms: np.ndarray  # (visit, term)

    @property
    def misses(self) -> np.ndarray:
        return self.observed - np.maximum(self.surface, 0)

    def margins(self, widths: Widths) -> np.ndarray:
        return seasonal_basis(KNOTS)[self.calendar] @ widths.margins(self.traits, self.is_lacking)[0]


def errors_in(lakes: Lakes, model: Shipped) -> list[Errors]:
    """The `Errors` of each lake."""
    errors, correct = [], model.corrector("numba")
    for first in range(0, len(lakes.fold), _TILE):
        some = lakes.at(slice(first, first + _TILE))
        guess = first_guess(model.physics, some.traits, some.weather, some.days, {}, with_variants=True)
        surface = corrected(guess, some.traits, correct, {})
        terms = adaptation.correction_terms(guess, surface)
        for lake, observed in enumerate(some.observed):
            days = np.flatnonzero(np.isfinite(observed))
            is_lacking = np.isnan([[each[lake, 0] for each in some.weather[1:]]])
            at_visits = np.column_stack([each[lake, SPIN_UP + days] for each in (surface, *terms)])
            where = some.traits.at([lake]), is_lacking, days, calendar_day(some.days[days])
            errors.append(Errors(*where, at_visits[:, 0], observed[days], at_visits[:, 1:].astype(float)))
    return errors


def errors_of_all_kinds(lakes: Lakes, model: Shipped) -> list[Errors]:
    """The same for each way in which a user might give the lakes."""
    return [each for given in as_users_give_them(lakes, seed=1) for each in errors_in(given, model)]


def fit_widths(errors: list[Errors]) -> Widths:
    """Fit the mean size of the errors, and scale it until the interval holds its share."""
    counts = [len(each.days) for each in errors]
    lake, weight = np.repeat(np.arange(len(errors)), counts), np.repeat(np.power(counts, -0.5), counts)
    traits = Traits(*np.concatenate([each.traits for each in errors], axis=1))
    is_lacking = np.concatenate([each.is_lacking for each in errors])
    basis = seasonal_basis(KNOTS)[np.concatenate([each.calendar for each in errors])]
    sizes = abs(np.concatenate([each.misses for each in errors]))

    def widths_of(numbers: np.ndarray) -> Widths:
        return Widths(*np.split(numbers, [KNOTS, 2 * KNOTS]))

    def margins(widths: Widths) -> np.ndarray:
        return np.vecdot(basis, widths.margins(traits, is_lacking)[lake])

    def residuals(numbers: np.ndarray) -> np.ndarray:
        widths = widths_of(numbers)
        steps = [np.roll(each, 1) - each for each in widths[:2]]
        misfit = np.sqrt(weight) * (np.sqrt(margins(widths)) - np.sqrt(sizes))
        return np.concatenate([misfit, 2 * steps[0], 10 * steps[1]])

    widths = widths_of(least_squares(residuals, np.zeros(2 * KNOTS + 2), slopes_of(residuals), ftol=1e-4).x)
    factor = np.quantile(sizes / margins(widths), COVERAGE, weights=weight, method="inverted_cdf")
    return widths._replace(season=widths.season + np.log(factor))


def fit_prior(errors: list[Errors], widths: Widths) -> adaptation.Prior:
    """The prior under which these lakes' errors are most likely, by expectation and maximisation."""
    terms, margins = errors[0].terms.shape[1], [each.margins(widths) for each in errors]
    prior = adaptation.Prior(0.2 * np.eye(terms), 0.5)
    for _ in range(_ROUNDS):
        found = [
            adaptation.posterior(prior, each.terms, each.misses, each.days, own)
            for each, own in zip(errors, margins, strict=True)
        ]
        # A lake that was seen often says more of how lakes differ.
        weight = np.sqrt([each.counts.sum() for each in found])
        moments = [np.outer(each.weights, each.weights) + each.covariance for each in found]
        covariance = np.average(moments, axis=0, weights=weight)
        scale = np.average([each.squares / max(each.freedom, 1) for each in found], weights=weight)
        prior = adaptation.Prior(
            0.9 * covariance + 0.1 * np.diag(covariance.diagonal()), prior.noise * scale**0.5
        )
    return prior


def calibrated(errors: list[Errors]) -> dict[str, np.ndarray]:
    """The arrays of the interval and of the prior, by name."""
    widths = fit_widths(errors)
    prior = fit_prior(errors, widths)
    arrays = {f"width_{name}": each for name, each in widths._asdict().items()}
    return arrays | {"prior_covariance": prior.covariance, "prior_noise": np.array(prior.noise)}
