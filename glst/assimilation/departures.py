"""Departures: a source's values less what the model says that it should see."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from glst.assimilation.error_model import ErrorModel
from glst.assimilation.operators import Operator
from glst.assimilation.reading import group_means, reject_groups
from glst.assimilation.sensors import SensorErrors
from glst.kernels.screening import OUTLIER
from glst.screening.listing import Rejected
from glst.statistics.seasons import evaluate_cycles
from glst.training.timing import timing_correction

_FAR_SIZES, _LEAST_FAR = 5, 3.0  # in usual errors, and in degC
_FAR_COLD_ON_A_MAP = 8  # one clear day may be all that is seen of an upwelling
_SUPPORT_DAYS = 5


class Departures(NamedTuple):
    """One source in one lake over a run of days, in degC. Each array is NaN where nothing was observed."""

    of_places: np.ndarray  # (place, day), as float16, since those of all years are held at once
    of_groups: np.ndarray  # (group, day)
    coverage: np.ndarray  # (group, day): the share of the group that was observed

    def during(self, days: slice) -> "Departures":
        return Departures(*(each[:, days] for each in self))


def departures_of(
    values: np.ndarray,
    background: np.ndarray,
    days: pd.DatetimeIndex,
    operator: Operator,
    errors: ErrorModel,
    calibration: SensorErrors,
) -> tuple[Departures, Rejected]:
    """Compare `values` (place, day), brought to the target's scale, with the `background` (node, day)."""
    bias, gain, normal = calibration.on(days)[:3]
    offset, groups = bias - (gain - 1) * normal, operator.group_of_place
    expected = operator.seen @ background
    departures = (values - offset[groups]) / gain[groups] - expected
    departures -= timing_correction(expected, errors.timing)
    sizes = evaluate_cycles(operator.group_seen @ errors.size, days)
    is_far = _far_and_alone(group_means(operator, departures), sizes, operator)
    rejected = reject_groups(operator, values.copy(), np.uint8(OUTLIER) * is_far)
    departures[is_far[operator.group_of_place]] = np.nan
    coverage = operator.grouping @ np.isfinite(departures).astype(np.float32)
    return Departures(departures.astype(np.float16), group_means(operator, departures), coverage), rejected


def _far_and_alone(departures: np.ndarray, sizes: np.ndarray, operator: Operator) -> np.ndarray:
    """Which departures (group, day) are far from the source's usual ones, and alone in that for days."""
    if not np.isfinite(departures).any():
        return np.zeros(departures.shape, bool)
    away = departures - np.nanmedian(departures)
    usual = np.maximum(sizes, 1.48 * np.nanmedian(np.abs(away)))
    limit = np.maximum(
        usual * np.where(operator.is_map & (away < 0), _FAR_COLD_ON_A_MAP, _FAR_SIZES), _LEAST_FAR
    )
    is_far = np.abs(away) > limit
    for group, day in zip(*np.nonzero(is_far), strict=True):
        nearby = away[group, max(day - _SUPPORT_DAYS, 0) : day + _SUPPORT_DAYS + 1]
        is_far[group, day] = np.count_nonzero(nearby / away[group, day] > 0.5) < 2  # it counts itself
    return is_far
