"""How a model's errors vary together in space and time, learned from its held-out errors.

An error is its usual size, at that node and season, times a standard error of variance about 1. The standard
error is the sum of lake-wide modes, a part that belongs to a patch, and a part that belongs to a node.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import nnls

from glst.assimilation.patches import Patches, patches_round
from glst.period import DAY
from glst.statistics.seasons import evaluate_cycles
from glst.training.held_out import HeldOutErrors
from glst.training.intervals import error_sums, typical_error

_MODES = 80
_MODES_WITH_TWO_TIMES = 16
_TIMES_DAYS = np.array([1.0, 2, 3, 4, 6, 8, 11, 15, 20, 26, 35])  # over which a state fades to 1/e
_LAGS = np.arange(1, 21)  # days
_USUAL_TIME_DAYS, _PRIOR_PAIRS = 12, 10  # the fading that is assumed, and the pairs of days that it is worth
_LENGTHS_KM = (8, 25, 80, 250, 1e5)
_DEPTH_CONTRASTS = (1.5, np.inf)  # differences in log depth, over which correlation falls to 1/e
_USUAL_LENGTH_KM = 80
_PRIOR_DAYS = 900  # a correlation seen on this many days counts as much as the smooth curve fitted to all
_TAPER_KM = 100
_MOST_FITTED_PAIRS = 20_000
_LARGEST_ERROR = 5.0  # standard errors; no single day may decide a correlation
_AREA_POWER = 0.25
_NODE_VARIANCE = 0.15


class ErrorModel(NamedTuple):
    """The errors of one lake. Each state has variance 1, and a mode is one state or the sum of two."""

    patches: Patches
    area: np.ndarray  # of each node, in km2
    size: np.ndarray  # (node, knot): the standard deviation of the error in degC, as a seasonal spline
    patterns: np.ndarray  # (patch, state): the standard error that each state gives at the anchors
    persistence: np.ndarray  # of each state, from one day to the next
    patch_variance: np.ndarray  # of each patch's own part
    node_variance: float
    timing: np.ndarray  # the weights for `timing_correction`

    def sizes(self, days: pd.DatetimeIndex) -> np.ndarray:
        """The standard deviation of the error (node, day), in degC."""
        return evaluate_cycles(self.size, days)

    def covariance_after(self, patterns: np.ndarray, days: np.ndarray) -> np.ndarray:
        """The covariance (place, lag) of the modes' standard error, at places with these patterns."""
        return patterns**2 @ self.persistence[:, None] ** days


def learn_errors(errors: HeldOutErrors, lake: xr.Dataset) -> ErrorModel:
    """Fit the error model of one lake, whose mesh is `lake`."""
    patches = patches_round(errors.nodes, lake)
    area = np.bincount(patches.of_node, lake.area.values)
    error = np.full((len(area), len(errors.days)), np.nan)
    error[: len(errors.nodes)] = errors.error
    size = typical_error(np.array(error_sums(errors.days, error)), area)
    if errors.usual_size is not None:
        size = errors.usual_size[np.minimum(np.arange(len(area)), len(errors.nodes) - 1)]
    standard = np.clip(error / evaluate_cycles(size, errors.days), -2 * _LARGEST_ERROR, 2 * _LARGEST_ERROR)
    factor = np.sqrt((np.nansum(standard**2) + 1.5) / (np.isfinite(standard).sum() + 1))
    standard = np.clip(standard / factor, -_LARGEST_ERROR, _LARGEST_ERROR)

    covariance = _covariance(standard, patches, lake)
    weight = area[:, None] ** _AREA_POWER
    variances, vectors = np.linalg.eigh(weight * covariance * weight.T)
    leading = np.flatnonzero(variances > 1e-6 * variances[-1])[::-1][:_MODES]
    modes = vectors[:, leading] * np.sqrt(variances[leading]) / weight
    amplitudes = vectors[:, leading].T @ (weight * np.nan_to_num(standard))
    patterns, persistence = _states(modes, _autocorrelations(amplitudes, errors.days))
    is_mesh = len(patches.of_node) > 1
    return ErrorModel(
        patches,
        lake.area.values,
        (patches.to_nodes @ (factor * size)).astype(np.float32),
        patterns.astype(np.float32),
        persistence,
        is_mesh * np.maximum(covariance.diagonal() - (modes**2).sum(axis=1), 0.01).astype(np.float32),
        is_mesh * _NODE_VARIANCE,
        errors.timing,
    )


def _covariance(standard: np.ndarray, patches: Patches, lake: xr.Dataset) -> np.ndarray:
    """The covariance that was seen between the anchors, drawn towards a curve of distance and depth."""
    known, values = np.isfinite(standard).astype(np.float32), np.nan_to_num(standard).astype(np.float32)
    counts = known @ known.T
    seen = values @ values.T / np.maximum(counts, 1)
    if len(seen) == 1:
        return np.ones((1, 1))
    curve = _fitted_curve(seen, counts, patches, lake)
    trust = counts / (counts + _PRIOR_DAYS) * np.exp(-patches.distance / _TAPER_KM)
    return curve + trust * (seen - curve)


def _fitted_curve(seen: np.ndarray, counts: np.ndarray, patches: Patches, lake: xr.Dataset) -> np.ndarray:
    """The best sum of exponential decays with distance and with the difference in log depth."""
    depth = lake.get("depth", lake.get("shore_distance", xr.zeros_like(lake.area)))
    log_depth = np.log(np.maximum(depth.values[patches.anchors], 0) + 3)
    contrast = np.abs(log_depth[:, None] - log_depth)
    decays = [
        np.exp(-patches.distance / length - contrast / scale)
        for length, scale in product(_LENGTHS_KM, _DEPTH_CONTRASTS)
    ]
    first, second = np.triu_indices(len(seen), 1)
    pairs = first[:: 1 + len(first) // _MOST_FITTED_PAIRS], second[:: 1 + len(first) // _MOST_FITTED_PAIRS]
    weight = counts[pairs] + 1  # where nothing was seen, the usual decay is fitted
    wanted = (counts[pairs] * seen[pairs] + np.exp(-patches.distance[pairs] / _USUAL_LENGTH_KM)) / weight
    root = np.sqrt(weight / (patches.distance[pairs] + 10))  # near pairs are few, and matter most
    shares = nnls(np.column_stack([each[pairs] * root for each in decays]), wanted * root)[0]
    curve = np.tensordot(shares / max(shares.sum(), 1), decays, 1)
    np.fill_diagonal(curve, 1)
    return curve


def _autocorrelations(amplitudes: np.ndarray, days: pd.DatetimeIndex) -> tuple[np.ndarray, np.ndarray]:
    """Each mode's correlation (mode, lag) with itself, and the weight of each lag in a fit."""
    offsets = np.asarray((days - days.min()) // DAY, int)
    series = np.zeros((len(amplitudes), offsets.max(initial=0) + 1 + _LAGS[-1]))
    series[:, offsets] = amplitudes / np.sqrt((amplitudes**2).sum(axis=1, keepdims=True) + 1e-9)
    is_known = np.isin(np.arange(series.shape[1]), offsets)
    pairs = np.array([is_known[offsets + lag].sum() for lag in _LAGS])
    sums = np.column_stack([np.vecdot(series[:, lag:], series[:, :-lag]) for lag in _LAGS]) * len(days)
    usual = np.exp(-_LAGS / _USUAL_TIME_DAYS)
    return (sums + _PRIOR_PAIRS * usual) / (pairs + _PRIOR_PAIRS), (pairs + _PRIOR_PAIRS) / (_LAGS + 3)


def _states(modes: np.ndarray, autocorrelations: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, ...]:
    """Give each mode the fading time that fits it best; and a leading mode, a fast and a slow one."""
    fading = np.exp(-_LAGS / _TIMES_DAYS[:, None])
    fast, slow = np.triu_indices(len(_TIMES_DAYS))
    shares = np.linspace(0.1, 0.9, 9)
    mixtures = shares[:, None, None] * fading[fast] + (1 - shares[:, None, None]) * fading[slow]
    correlations, weights = autocorrelations
    patterns, times = [], []
    for index, (mode, correlation) in enumerate(zip(modes.T, correlations, strict=True)):
        if index < _MODES_WITH_TWO_TIMES:
            misfits = _misfits(mixtures, correlation, weights)
            share, pair = np.unravel_index(misfits.argmin(), misfits.shape)
            patterns += [mode * np.sqrt(shares[share]), mode * np.sqrt(1 - shares[share])]
            times += [fast[pair], slow[pair]]
        else:
            patterns.append(mode)
            times.append(_misfits(fading, correlation, weights).argmin())
    return np.column_stack(patterns), np.exp(-1 / _TIMES_DAYS[times])


def _misfits(curves: np.ndarray, correlation: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each curve may be scaled down a little, since the target's own noise lowers every correlation."""
    scale = np.clip((curves * correlation) @ weights / (curves**2 @ weights), 0.7, 1)
    return (scale[..., None] * curves - correlation) ** 2 @ weights
