"""Six ways to fill gaps: from what was known when a forecast was made, or over the whole series."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

from glst.forecast.trmf import Factorisation
from glst.period import DAY

_KNOTS_BEFORE = 12  # a spline forgets a knot by a factor of 3.7 for each one between
_TRMF_DAYS_BEFORE = 14
_TRMF_ROWS = 20_000  # solved at once


class Stretches(NamedTuple):
    """Standardised values (row, column), and for each row the days since the last break."""

    values: np.ndarray
    age: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        rows = np.arange(len(table))
        starts = (table.index.to_series().diff() != DAY).to_numpy()
        return cls(table.to_numpy(float), rows - np.maximum.accumulate(rows * starts))


def window_rows(ends: np.ndarray, length: int) -> np.ndarray:
    """The `length` rows before each of `ends`."""
    return ends[:, None] + np.arange(-length, 0)


class Filler:
    """Fills with the reference's mean. Subclasses that look at other days must override `from_past`."""

    def __init__(self, reference: Stretches) -> None:
        """`reference` is all that a filler may learn from."""

    def whole(self, series: Stretches) -> np.ndarray:
        return np.nan_to_num(series.values)

    def from_past(self, series: Stretches, ends: np.ndarray, length: int) -> np.ndarray:
        """Windows (end, day, column), each filled from the rows before its end."""
        return self.whole(series)[window_rows(ends, length)]


class _FromOtherColumns(Filler):
    def __init__(self, imputer: Callable[[], Any], reference: Stretches) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Early stopping criterion not reached")
            self._imputer = imputer().fit(reference.values)

    def whole(self, series: Stretches) -> np.ndarray:
        return self._imputer.transform(series.values)


def _regression() -> Any:
    from sklearn.impute import IterativeImputer

    return IterativeImputer(random_state=0)


def _neighbours() -> Any:
    from sklearn.impute import KNNImputer

    return KNNImputer(n_neighbors=5)


class _Interpolation(Filler):
    def __init__(self, cubic: bool, reference: Stretches) -> None:
        self._cubic = cubic

    def whole(self, series: Stretches) -> np.ndarray:
        filled = series.values.copy()
        for start, stop in pairwise([*np.flatnonzero(series.age == 0), len(filled)]):
            for column in filled[start:stop].T:
                column[:] = self._through(column, np.flatnonzero(np.isfinite(column)), np.arange(len(column)))
        return filled

    def from_past(self, series: Stretches, ends: np.ndarray, length: int) -> np.ndarray:
        rows = window_rows(ends, length)
        windows = series.values[rows]
        known = [np.flatnonzero(np.isfinite(column)) for column in series.values.T]
        for index, column in np.argwhere(np.isnan(windows).any(axis=1)):
            end = ends[index]
            start, first, stop = np.searchsorted(known[column], [end - series.age[end], end - length, end])
            knots = known[column][max(start, first - _KNOTS_BEFORE) : stop]
            windows[index, :, column] = self._through(series.values[:, column], knots, rows[index])
        return windows

    def _through(self, column: np.ndarray, knots: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Beyond the first and the last knot, their values are held."""
        if not len(knots):
            return np.zeros(len(rows))
        if not self._cubic or len(knots) < 3:
            return np.interp(rows, knots, column[knots])
        return CubicSpline(knots, column[knots], bc_type="natural")(np.clip(rows, knots[0], knots[-1]))


class _Trmf(Filler):
    def __init__(self, reference: Stretches) -> None:
        self._factorisation = Factorisation.fit(*reference)

    def whole(self, series: Stretches) -> np.ndarray:
        return self._factorisation.fill(*series)

    def from_past(self, series: Stretches, ends: np.ndarray, length: int) -> np.ndarray:
        """Each window, with the days before it, is solved as a stretch of its own."""
        windows, span = series.values[window_rows(ends, length)], length + _TRMF_DAYS_BEFORE
        gappy = np.flatnonzero(np.isnan(windows).any(axis=(1, 2)))
        for start in range(0, len(gappy), _TRMF_ROWS // span):
            chosen = gappy[start : start + _TRMF_ROWS // span]
            rows = window_rows(ends[chosen], span)
            in_stretch = rows >= (ends - series.age[ends])[chosen, None]
            values = np.where(in_stretch[..., None], series.values[np.maximum(rows, 0)], np.nan)
            filled = self._factorisation.fill(np.concatenate(values), np.tile(np.arange(span), len(chosen)))
            windows[chosen] = filled.reshape(values.shape)[:, -length:]
        return windows


FILLS: dict[str, Callable[[Stretches], Filler]] = {
    "mean": Filler,
    "regression": partial(_FromOtherColumns, _regression),
    "knn": partial(_FromOtherColumns, _neighbours),
    "linear": partial(_Interpolation, False),
    "spline": partial(_Interpolation, True),
    "trmf": _Trmf,
}
