"""From an expected cover to the cube's four variables of ice.

The true cover is taken to follow a beta distribution round the expected cover c. Its variance is
c (1 - c) times the `spread`, which lies between 0, for a cover that is known, and 1, for a lake that is
either open or frozen.
"""

from functools import cache

import numpy as np
from scipy.special import betaincc, betaincinv, expit, logit

FROZEN_PERCENT = 15
ALL_OR_NOTHING = 0.5  # a lake of more spread freezes as a whole, so it is given its likelier state
WARM_WATER = 6.0  # degrees above freezing, at which a node has no ice
_STEPS = 1000  # of the expected cover
SPREADS = expit(np.arange(-6, 4.1, 0.125))  # any other is rounded to one of these


def ice_variables(expected: np.ndarray, spread: np.ndarray, is_whole: np.ndarray) -> dict[str, np.ndarray]:
    """The cube's variables, given the `expected` share from 0 to 1. The other two broadcast against it.

    `is_whole` says whether the lake freezes as a whole.
    """
    level = np.searchsorted(expit(logit(SPREADS[1:]) - 0.0625), spread)
    kinds, kind = np.unique(2 * level + is_whole, return_inverse=True)
    tables = np.concatenate([_table(int(each) // 2, bool(each % 2)) for each in kinds], axis=1)
    at = (expected * np.float32(_STEPS) + np.float32(0.5)).astype(np.intp)
    if len(kinds) > 1:
        at += kind * (_STEPS + 1)
    names = "ice_concentration", "ice_lower", "ice_upper", "ice_probability"
    return {name: table.take(at) for name, table in zip(names, tables, strict=True)}


def warmest_water(concentration: np.ndarray) -> np.ndarray:
    """The most that a node's water can be above freezing, for its cover in %. Open water has no limit."""
    return np.where(
        concentration > 0, (100 - concentration) * np.float32(WARM_WATER / 100), np.float32(np.inf)
    )


@cache
def _table(level: int, is_whole: bool) -> np.ndarray:
    """The four variables at each step of the expected cover."""
    expected = np.arange(1, _STEPS) / _STEPS
    shapes = np.array([expected, 1 - expected]) * (1 / SPREADS[level] - 1)
    lower, median, upper = 100 * betaincinv(*shapes, np.array([[0.05], [0.5], [0.95]]))
    concentration = (median if is_whole else 100 * expected).round(1)
    # Charts give a cover of 0 or 100 exactly, which a beta distribution only comes near.
    lower, upper = np.where(lower < 0.5, 0, lower).round(1), np.where(upper > 99.5, 100, upper).round(1)
    chance = betaincc(*shapes, FROZEN_PERCENT / 100)
    inner = [concentration, np.minimum(lower, concentration), np.maximum(upper, concentration), chance]
    return np.column_stack([np.zeros(4), inner, [100, 100, 100, 1]]).astype(np.float32)
