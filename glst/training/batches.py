"""Shuffled batches of short windows, drawn from the shards of a lake.

A shard sends stretches of consecutive days, which are a quarter of the size of the windows that they hold.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from glst.kernels.moments import add_moments
from glst.training.data import Shard
from glst.training.trainer import BLOCK_STEPS, BatchBlock

VALIDATION_SHARE = 0.2
STRETCH_DAYS = 16


@dataclass(frozen=True)
class Split:
    """Which observations validate: those of the flagged days, or without any a random fifth."""

    days: np.ndarray | None
    seed: int

    def chosen(self, nodes: np.ndarray, target: np.ndarray, *, validation: bool) -> np.ndarray:
        """Which of the nodes' observations (node, day) are for validation, or else which are for training."""
        validates = self.days
        if validates is None:
            draws = [np.random.default_rng([self.seed, node]).random(target.shape[1]) for node in nodes]
            validates = np.array(draws) < VALIDATION_SHARE
        return np.isfinite(target) & (validates == validation)


class Scaler(NamedTuple):
    """Means and standard deviations of the forcing variables and, last, of the target."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def from_moments(cls, moments: np.ndarray) -> "Scaler":
        count, total, squares = moments
        mean = total / count
        spread = np.sqrt(np.maximum(squares / count - mean**2, 0))
        # A constant input carries nothing; dividing by its rounding error would make noise of it.
        return cls(mean, np.where(spread > 1e-5 * np.abs(mean), spread, 1.0))

    def inputs(self, forcing: np.ndarray) -> np.ndarray:
        """Standardise forcing (..., day, variable)."""
        # NumPy is several times as fast along whole series as along the short last axis.
        mean, spread = (np.tile(each[:-1].astype(np.float32), (forcing.shape[-2], 1)) for each in self)
        scaled = forcing - mean
        scaled /= spread
        return scaled

    def target(self, lst: np.ndarray) -> np.ndarray:
        """Standardise water temperatures."""
        return (lst - np.float32(self.mean[-1])) / np.float32(self.spread[-1])


class Stretches(NamedTuple):
    """Runs of consecutive days at some nodes, standardised."""

    inputs: np.ndarray  # (stretch, day, variable), which starts early enough for the first day's window
    target: np.ndarray  # (stretch, day), NaN where there is no observation to use


class Draw(NamedTuple):
    """What is to be drawn from the shards."""

    split: Split
    scaler: Scaler
    window: int
    validation: bool = False
    share: float = 1.0  # the chance of each stretch
    seed: int = 0


def training_moments(shard: Shard, split: Split) -> np.ndarray:
    """Count, sum and sum of squares of each input and of the target, over training observations only."""
    moments = np.zeros((3, shard.patch.cells.shape[2] + 1))
    for own in shard.patch.tiles():
        target = shard.target[own]
        used = split.chosen(own + shard.first_node, target, validation=False)
        add_moments(shard.patch.at(own), target, used, moments)
    return moments


def draw_stretches(shard: Shard, nodes: np.ndarray, draw: Draw) -> Stretches:
    """Stretches at these nodes of the shard. The record's first day stands in for those before it."""
    own, days = nodes - shard.first_node, shard.target.shape[1]
    target = np.full((len(nodes), days + -days % STRETCH_DAYS), np.nan, np.float32)
    observed = shard.target[own]
    np.copyto(
        target[:, :days], observed, where=draw.split.chosen(nodes, observed, validation=draw.validation)
    )
    target = target.reshape(len(nodes), -1, STRETCH_DAYS)
    chances = np.random.default_rng([draw.seed, shard.first_node]).random(target.shape[:2])
    node, stretch = np.nonzero(chances < draw.share)
    is_observed = np.isfinite(target[node, stretch]).any(axis=1)
    node, stretch = node[is_observed], stretch[is_observed]
    day = (stretch[:, None] * STRETCH_DAYS + np.arange(1 - draw.window, STRETCH_DAYS)).clip(0, days - 1)
    forcing = shard.patch.at(own).reshape(len(nodes) * days, -1).take(node[:, None] * days + day, axis=0)
    return Stretches(draw.scaler.inputs(forcing), draw.scaler.target(target[node, stretch]))


def windows(forcing: np.ndarray, window: int) -> np.ndarray:
    """The days up to each day, as a view (node, day, window, variable). The first stands for earlier ones."""
    return _windows_within(np.pad(forcing, [(0, 0), (window - 1, 0), (0, 0)], mode="edge"), window)


def _windows_within(forcing: np.ndarray, window: int) -> np.ndarray:
    return sliding_window_view(forcing, window, axis=1).swapaxes(2, 3)


def shuffled_blocks(
    drawn: Stretches, size: int, steps: int, rng: np.random.Generator
) -> Iterator[BatchBlock]:
    """`steps` full batches of the observed days. No day comes twice until all have come."""
    inputs = _windows_within(drawn.inputs, drawn.inputs.shape[1] - STRETCH_DAYS + 1)
    observed = np.flatnonzero(np.isfinite(drawn.target))
    passes = -(-steps * size // len(observed))
    order = np.concatenate([rng.permutation(observed) for _ in range(passes)])
    order = order[: steps * size].reshape(steps, size)
    for first in range(0, steps, BLOCK_STEPS):
        stretch, day = np.divmod(order[first : first + BLOCK_STEPS], STRETCH_DAYS)
        yield inputs[stretch, day], drawn.target[stretch, day, None]
