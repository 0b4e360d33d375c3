"""Temporal regularised matrix factorisation (Yu, Rao and Dhillon, 2016).

Values (day, column) are `factors @ loadings.T`, and each factor follows its own autoregression.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solveh_banded

_LAGS = 3
_MOST_RANK = 12
_SMOOTHING = 30  # the weight of the autoregression, beside 1 for each standardised value
_FACTOR_RIDGE, _LOADING_RIDGE = 0.003, 0.01  # the second is for each day
_ROUNDS = 30


class Factorisation(NamedTuple):
    loadings: np.ndarray  # (column, factor)
    memory: np.ndarray  # (lag, factor)

    @classmethod
    def fit(cls, values: np.ndarray, age: np.ndarray) -> Self:
        """By alternating least squares. `age` counts the days since each break in the series."""
        rank = min(_MOST_RANK, values.shape[1])
        axes = np.linalg.svd(np.nan_to_num(values), full_matrices=False).Vh
        fitted = cls(axes[:rank].T, np.eye(_LAGS, 1) * np.ones(rank))
        rows = np.flatnonzero(age >= _LAGS)
        for _ in range(_ROUNDS):
            factors = fitted.factors(values, age)
            past = factors[rows[:, None] - np.arange(1, _LAGS + 1)]
            loadings = [_ridge(factors, each, _LOADING_RIDGE * len(values)) for each in values.T]
            memory = [_ridge(past[..., each], factors[rows, each], 1.0) for each in range(rank)]
            fitted = cls(np.array(loadings), np.array(memory).T)
        return fitted

    def factors(self, values: np.ndarray, age: np.ndarray) -> np.ndarray:
        """Those that best explain the values. Their normal equations are banded."""
        days, rank = len(values), self.loadings.shape[1]
        bands = np.zeros((_LAGS * rank + 1, days, rank))
        products = np.tensordot(np.isfinite(values), self.loadings[:, :, None] * self.loadings[:, None], 1)
        for offset in range(rank):
            bands[offset, :, : rank - offset] = np.diagonal(products, -offset, 1, 2)
        bands[0] += _FACTOR_RIDGE
        terms, rows = np.vstack([np.ones(rank), -self.memory]), np.flatnonzero(age >= _LAGS)
        for far, near in zip(*np.tril_indices(_LAGS + 1), strict=True):
            bands[(far - near) * rank, rows - far] += _SMOOTHING * terms[far] * terms[near]
        right = np.nan_to_num(values) @ self.loadings
        return solveh_banded(bands.reshape(len(bands), -1), right.ravel(), lower=True).reshape(days, rank)

    def fill(self, values: np.ndarray, age: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), self.factors(values, age) @ self.loadings.T, values)


def _ridge(inputs: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    known = np.isfinite(targets)
    inputs, targets = inputs[known], targets[known]
    return np.linalg.solve(inputs.T @ inputs + penalty * np.eye(inputs.shape[1]), inputs.T @ targets)
