"""The ice of a lake that has no charts, by its depth and area. scripts/ice_prior.py fits it."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glst.kernels.ice import COEFFICIENTS
from glst.models.general.traits import Traits
from glst.models.ice.distribution import SPREADS

FILE = Path(__file__).parent / "data" / "prior.json"
# How far a lake's own coefficients are expected to lie from those that its size gives.
WIDTHS = 0.6 * np.array([0.7, 1.5, 2, 1.5, 1, 0.7, 1.5, 2, 2, 0.7, 0.7, 0.1, 0.7, 1])
_SMALL_KM2, _GREAT_KM2 = 50, 20_000  # no lake between these was there to learn from


class IcePrior(NamedTuple):
    """What all lakes share."""

    weights: np.ndarray  # (term of `size_terms`, coefficient)
    spread_of_great_lakes: float  # when they are not fitted

    def coefficients(self, traits: Traits) -> np.ndarray:
        """As (lake, coefficient)."""
        return size_terms(traits) @ self.weights

    def spread(self, traits: Traits) -> np.ndarray:
        """That of each lake. A small one freezes as a whole."""
        return SPREADS[-1] * (self.spread_of_great_lakes / SPREADS[-1]) ** size_terms(traits)[:, 2]

    def save(self) -> None:
        weights = dict(zip(COEFFICIENTS, self.weights.T.round(4).tolist(), strict=True))
        content = {"weights": weights, "spread_of_great_lakes": round(self.spread_of_great_lakes, 3)}
        FILE.write_text(json.dumps(content, indent=1) + "\n")


def size_terms(traits: Traits) -> np.ndarray:
    """For each lake: 1; the logarithm of its depth; and its greatness, from 0 to 1."""
    whole = traits.completed()
    greatness = np.interp(np.log(whole.lake_area), np.log([_SMALL_KM2, _GREAT_KM2]), [0, 1])
    return np.column_stack([np.ones(len(greatness)), np.log(whole.mean_depth / 6), greatness])


@cache
def shipped_prior() -> IcePrior:
    content = json.loads(FILE.read_text())
    weights = np.transpose([content["weights"][name] for name in COEFFICIENTS])
    return IcePrior(weights, content["spread_of_great_lakes"])
