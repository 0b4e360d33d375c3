"""Fit Air2water by bounded Levenberg-Marquardt, many columns at once.

The seasonal term is searched as a cosine and a sine. As an amplitude and a phase it has a false optimum at
amplitude 0, where the phase stops mattering.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.stats import qmc

from glst.air2water.simulation import Simulation
from glst.kernels.air2water import add_products, misfits

Objective = Literal["rmse", "nse", "kge"]
Version = Literal[4, 6, 8]
_LOGARITHMIC = np.isin(np.arange(8), [3, 6, 7])
_LEAST_SCALE = 1e-3  # a7 and a8 divide
_COLUMNS = 32
_TRIALS = 512
ROUNDS = 40


@dataclass(frozen=True)
class Problem:
    simulation: Simulation
    observed: np.ndarray  # (day, column), NaN where missing
    version: Version = 6
    objective: Objective = "rmse"
    coldest: float = -np.inf  # colder simulated water is compared as this: see `Simulation.ice`


def kge_terms(simulated: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """(row + 2, column), whose length is 1 less the Kling-Gupta efficiency.

    1 - r is half the mean square difference of the standardised series. It is spread over the rows because,
    as a single term, it hides its curvature from Gauss-Newton, which then stalls.
    """
    seen = np.isfinite(observed)
    count, pair = seen.sum(axis=0), np.where(seen, [simulated, observed], 0)
    mean = pair.sum(axis=1) / count
    pair = (pair - mean[:, None]) * seen
    length = np.sqrt(np.einsum("prc,prc->pc", pair, pair)) + 1e-12
    apart = pair[0] / length[0] - pair[1] / length[1]
    apart *= np.sqrt(_squares(apart)) / 2
    return np.vstack([apart, length[0] / length[1] - 1, mean[0] / mean[1] - 1])


def calibrate(problem: Problem, bounds: np.ndarray, seed: int, rounds: int = ROUNDS) -> np.ndarray:
    """The best parameters for one column: the best of many trial sets are each polished."""
    simulation = replace(problem.simulation, air=np.repeat(problem.simulation.air, _COLUMNS, axis=1))
    problem = replace(problem, simulation=simulation, observed=np.repeat(problem.observed, _COLUMNS, axis=1))
    search = _Search(problem, bounds[:, None])
    trials = _trial_sets(bounds, seed)
    costs = [search.cost(search.encode(batch)) for batch in trials.reshape(-1, _COLUMNS, 8)]
    points, polished = search.descend(search.encode(trials[np.argsort(np.ravel(costs))[:_COLUMNS]]), rounds)
    return search.decode(points)[np.argmin(polished)]


def polish(
    problem: Problem, start: np.ndarray, bounds: np.ndarray, rounds: int = 25, pull: float = 0.0
) -> np.ndarray:
    """Each column's optimum near its `start` (column, 8), within `bounds` (2, column, 8).

    `pull` holds parameters that the observations hardly decide near the start.
    """
    search = _Search(problem, bounds)
    return search.decode(search.descend(search.encode(start), rounds, pull)[0])


def _trial_sets(bounds: np.ndarray, seed: int) -> np.ndarray:
    """Sets whose water follows the air: with a1, a2 and a5 drawn freely, nearly all would freeze or boil."""
    unit = qmc.LatinHypercube(8, rng=seed).random(_TRIALS)
    a = bounds[0] + unit * (bounds[1] - bounds[0])
    a[:, 2:4] = bounds[0, 2:4] * (bounds[1, 2:4] / bounds[0, 2:4]) ** unit[:, 2:4]
    a[:, [0, 1, 4]] = a[:, 2:3] * (unit[:, [0, 1, 4]] * [8, 0.7, 6] + [0, 0.3, 0])
    return np.clip(a, *bounds)


class _Search:
    def __init__(self, problem: Problem, bounds: np.ndarray) -> None:
        self._problem, self._free = problem, problem.version
        self._rows = np.flatnonzero(np.isfinite(problem.observed).any(axis=1))
        self._observed = np.ascontiguousarray(problem.observed[self._rows], float)
        lower, upper = np.where(_LOGARITHMIC, np.log(np.maximum(bounds, _LEAST_SCALE)), bounds)
        self._amplitude = bounds[1, :, 4]
        lower[:, 4:6], upper[:, 4:6] = -self._amplitude[:, None], self._amplitude[:, None]
        self._lower, self._upper = lower[:, : self._free], upper[:, : self._free]

    def encode(self, a: np.ndarray) -> np.ndarray:
        point = np.where(_LOGARITHMIC, np.log(np.maximum(a, _LEAST_SCALE)), a)
        point[:, 4], point[:, 5] = (
            a[:, 4] * np.cos(2 * np.pi * a[:, 5]),
            a[:, 4] * np.sin(2 * np.pi * a[:, 5]),
        )
        return np.clip(point[:, : self._free], self._lower, self._upper)

    def decode(self, point: np.ndarray) -> np.ndarray:
        a = np.zeros((len(point), 8))
        a[:, : self._free] = np.where(_LOGARITHMIC[: self._free], np.exp(point), point)
        phase = np.arctan2(a[:, 5], a[:, 4]) / (2 * np.pi) % 1
        a[:, 4], a[:, 5] = np.minimum(np.hypot(a[:, 4], a[:, 5]), self._amplitude), phase
        return a

    def _residuals(self, point: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """(row, column), whose sum of squares falls as the objective improves. NSE falls with RMSE."""
        water, coldest = self._problem.simulation.run(self.decode(point)), float(self._problem.coldest)
        if self._problem.objective == "kge":
            return np.positive(kge_terms(np.maximum(water[self._rows], coldest), self._observed), out=out)
        out = np.empty_like(self._observed) if out is None else out
        misfits(water, self._rows, self._observed, coldest, out)
        return out

    def _products(self, point: np.ndarray, size: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """Sums (column, term, term) over the residuals' changes with each parameter, then `terms[-1]`."""
        for index, direction in enumerate(np.eye(self._free)):
            self._residuals(point + 1e-6 * size * direction, terms[index])
        sums = np.zeros((len(terms), len(terms), len(point)))
        add_products(terms, sums)
        upper = np.nan_to_num(sums.T, posinf=0, neginf=0)
        return upper + np.triu(upper, 1).swapaxes(1, 2)

    def cost(self, point: np.ndarray) -> np.ndarray:
        return _squares(self._residuals(point))

    def descend(self, point: np.ndarray, rounds: int, pull: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        start, identity = point, np.eye(self._free)
        # a1 and the seasonal terms are heating rates: their natural size is that of a few degrees times a3.
        size = point[:, 2:3] * np.array([5, 1, 1, 0, 5, 5, 0, 0])[: self._free] + _LOGARITHMIC[: self._free]
        residuals = self._residuals(point)
        cost, damping = _squares(residuals), np.full(len(point), 1e-2)
        terms = np.empty((self._free + 1, *residuals.shape))
        terms[-1] = residuals
        for _ in range(rounds):
            sums = self._products(point, size, terms)
            curvature = 1e12 * sums[:, :-1, :-1] + pull * identity
            gradient = 1e6 * sums[:, -1, :-1] + pull * (point - start) / size
            trial = np.clip(
                point + size * self._step(point, curvature, gradient, damping), self._lower, self._upper
            )
            trial_residuals = self._residuals(trial, terms[0])
            trial_cost = _squares(trial_residuals) + pull * (((trial - start) / size) ** 2).sum(axis=1)
            better = trial_cost < cost
            point, cost = np.where(better[:, None], trial, point), np.where(better, trial_cost, cost)
            np.copyto(terms[-1], trial_residuals, where=better)
            damping = np.clip(damping * np.where(better, 0.2, 6), 1e-9, 1e6)
        return point, cost

    def _step(
        self, point: np.ndarray, curvature: np.ndarray, gradient: np.ndarray, damping: np.ndarray
    ) -> np.ndarray:
        """The damped Gauss-Newton step, with parameters that press on a bound held still."""
        moves = ~(((point <= self._lower) & (gradient > 0)) | ((point >= self._upper) & (gradient < 0)))
        diagonal = np.einsum("cii->ci", curvature)
        diagonal = damping[:, None] * (diagonal + 1e-6 * diagonal.max(axis=1, keepdims=True)) + 1e-12
        matrix = curvature * moves[:, :, None] * moves[:, None, :] + diagonal[:, None] * np.eye(self._free)
        return -np.linalg.solve(matrix, (gradient * moves)[..., None])[..., 0]


def _squares(residuals: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.einsum("rc,rc->c", residuals, residuals), nan=np.inf, posinf=np.inf)
