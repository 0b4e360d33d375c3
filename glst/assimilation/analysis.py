"""The analysis: the model's most likely error in one lake, given the departures before and after each day.

The lake-wide modes are estimated first. What they leave is given to the patches, and the rest to the nodes.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.ndimage import uniform_filter1d

from glst.assimilation.departures import Departures
from glst.assimilation.error_model import ErrorModel
from glst.assimilation.operators import Operator
from glst.assimilation.patches import row_means
from glst.assimilation.sensors import SensorErrors
from glst.kernels.smoothing import smooth_modes, smooth_places
from glst.statistics.seasons import evaluate_cycles

REACH_DAYS = 120  # an observation has no part in days that are farther away
_LOCAL_REACH_DAYS = 30
_LOCAL_PERSISTENCE = np.exp(-1 / 8)  # of a patch's or a node's own error, from day to day
_LASTING_DAYS, _LOCAL_DAYS = 41, 11  # observations within such a span share their lasting and local errors
_PART_OF_A_GROUP = 0.03  # the variance of the standard error within a group


class Evidence(NamedTuple):
    """One source in one lake, over the days of an analysis."""

    operator: Operator
    departures: Departures
    sensor: SensorErrors  # by (group, day)

    def during(self, days: slice) -> "Evidence":
        sensor = SensorErrors(*(each[:, days] for each in self.sensor))
        return Evidence(self.operator, self.departures.during(days), sensor)


class Analysis(NamedTuple):
    """The result for some days. A share is of the model's error variance, and is 1 far from any data."""

    increment: np.ndarray  # (node, day), in degC: add it to the model
    share_left: np.ndarray  # (node, day)
    share_left_of_mean: np.ndarray  # (day,): for the lake's mean


def analyse(errors: ErrorModel, sources: list[Evidence], days: pd.DatetimeIndex, wanted: slice) -> Analysis:
    """Estimate the error on the `wanted` ones of these consecutive days, from the evidence on all of them."""
    patches, patterns = errors.patches, errors.patterns
    season = errors.sizes(days[wanted])
    by_area = errors.area * season.mean(axis=1)
    mean_pattern = (by_area / by_area.sum()) @ patches.to_nodes @ patterns
    outputs = np.vstack([patterns, mean_pattern], dtype=np.float32)
    states, variances = _lake_wide(errors, sources, days, outputs)

    near = slice(max(wanted.start - _LOCAL_REACH_DAYS, 0), wanted.stop + _LOCAL_REACH_DAYS)
    inner = slice(wanted.start - near.start, wanted.stop - near.start)
    at_anchors, left = patterns @ states[near].T.astype(np.float32), variances[wanted, :-1].T
    local = [each for each in sources if each.operator.is_local]
    if local:
        weighted, precisions = _at_nodes(errors, local, patches.to_nodes @ at_anchors, days, near)
        of_patch = row_means(sparse.csr_array((errors.area, (patches.of_node, np.arange(len(errors.area))))))
        of_patches, left_of_patches = _smoothed(
            errors.patch_variance, of_patch @ weighted, of_patch @ precisions
        )
        weighted -= precisions * (patches.to_nodes @ of_patches)
        node_variances = np.full(len(errors.area), errors.node_variance, np.float32)
        weighted, precisions = patches.neighbours @ weighted, patches.neighbours @ precisions
        of_nodes, left_of_nodes = _smoothed(node_variances, weighted, precisions)
        standard = patches.to_nodes @ (at_anchors + of_patches)[:, inner] + of_nodes[:, inner]
        left = patches.to_nodes @ (left + left_of_patches[:, inner]) + left_of_nodes[:, inner]
    else:
        standard = patches.to_nodes @ at_anchors[:, inner]
        left = patches.to_nodes @ (left + errors.patch_variance[:, None]) + np.float32(errors.node_variance)
    priors = (outputs**2).sum(axis=1)
    prior = patches.to_nodes @ (priors[:-1] + errors.patch_variance) + np.float32(errors.node_variance)
    return Analysis(standard * season, left / prior[:, None], variances[wanted, -1] / priors[-1])


def _lake_wide(
    errors: ErrorModel, sources: list[Evidence], days: pd.DatetimeIndex, outputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The modes' states (day, state), and the variance (day, output) that is left in these sums of them."""
    values, precisions = [], []
    for operator, departures, sensor in sources:
        sizes = evaluate_cycles(operator.group_seen @ errors.size, days)
        is_known = np.isfinite(departures.of_groups)
        noise = sensor.daily_variance + sensor.lasting_variance * _repeats(is_known, _LASTING_DAYS)
        variance = noise * operator.sharing[:, None] / sizes**2
        variance += operator.local_variance[:, None] * _repeats(is_known, _LOCAL_DAYS)
        variance += _PART_OF_A_GROUP * (1 / np.maximum(departures.coverage, 1e-3) - 1).clip(0)
        values.append(np.where(is_known, (departures.of_groups - sensor.bias) / sizes, 0))
        precisions.append(np.where(is_known, 1 / variance, 0))
    return smooth_modes(
        errors.persistence,
        np.vstack([each.operator.patterns for each in sources], dtype=float),
        *(np.ascontiguousarray(np.vstack(each).T, float) for each in (values, precisions)),
        outputs,
    )


def _repeats(is_known: np.ndarray, span: int) -> np.ndarray:
    """How many observations share an error that lasts so many days. Together they count as one of it."""
    return np.maximum(span * uniform_filter1d(is_known.astype(np.float32), span, mode="constant"), 1)


def _at_nodes(
    errors: ErrorModel, sources: list[Evidence], lake_wide: np.ndarray, days: pd.DatetimeIndex, near: slice
) -> tuple[np.ndarray, np.ndarray]:
    """What the modes leave of the departures, times its precision, and that precision, as (node, day)."""
    weighted, precisions = np.zeros((2, *lake_wide.shape), np.float32)
    for operator, departures, sensor in sources:
        sizes = evaluate_cycles(operator.seen @ errors.size, days[near])
        repeats = _repeats(np.isfinite(departures.of_groups), _LASTING_DAYS)
        noise = sensor.daily_variance + sensor.lasting_variance * repeats
        left = departures.of_places[:, near] - sensor.bias[operator.group_of_place, near]
        left = left / sizes - operator.seen @ lake_wide
        precision = sizes**2 / noise[operator.group_of_place, near]
        is_missing = np.isnan(left)
        left[is_missing] = precision[is_missing] = 0
        covered = (operator.seen > 0).T.astype(np.float32)
        weighted += covered @ (left * precision)
        precisions += covered @ precision
    return weighted, precisions


def _smoothed(variances: np.ndarray, weighted: np.ndarray, precisions: np.ndarray) -> tuple[np.ndarray, ...]:
    """The mean and the variance (place, day) of each place's own error."""
    means, left = (np.ascontiguousarray(each.T, np.float32) for each in (weighted, precisions))
    smooth_places(_LOCAL_PERSISTENCE, variances, means, left)
    return means.T, left.T
