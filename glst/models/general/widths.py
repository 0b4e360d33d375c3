"""The half-width of the general model's 90% interval, by lake and season."""

from typing import NamedTuple

import numpy as np

from glst.models.general.traits import Traits

KNOTS = 12
_WIDENING = 1.0  # a lake of novelty 1 has an interval this much wider again


class Widths(NamedTuple):
    """The logarithm of the half-width, fitted to the errors on unseen lakes. The seasons are northern."""

    season: np.ndarray  # by knot, for a lake of mean depth 5 m
    depth: np.ndarray  # by knot, for each unit of log depth
    lacking: np.ndarray  # added without shortwave, and without wind

    def margins(self, traits: Traits, is_lacking: np.ndarray) -> np.ndarray:
        """Half-widths in degC, as seasonal splines (node, knot). `is_lacking` is (node, 2)."""
        log_depth = np.log(traits.completed().mean_depth.clip(1, 100) / 5)[:, None]
        northern = np.exp(self.season + self.depth * log_depth + (is_lacking @ self.lacking)[:, None])
        own = np.where(traits.latitude[:, None] < 0, np.roll(northern, KNOTS // 2, axis=1), northern)
        # In a lake unlike those of training, no season can be trusted to be an easy one.
        novelty = traits.novelty()[:, None]
        usual = np.maximum(own, own.mean(axis=1, keepdims=True))
        own = usual + (own - usual) * np.exp(-4 * novelty**2)
        return (own * widening(novelty)).astype(np.float32)


def widening(novelty: np.ndarray) -> np.ndarray:
    """How many times larger the errors are taken to be than in a lake like those of training."""
    return 1 + _WIDENING * np.tanh(novelty)
