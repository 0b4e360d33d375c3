"""Shuffled batches of short windows, cut from a sample of nodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from glst.training.data import Sample, Shard

VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Split:
    """Which observations validate: those of the flagged days, or without any a random fifth."""

    days: np.ndarray | None
    seed: int

    def validates(self, sample: Sample) -> np.ndarray:
        if self.days is not None:
            return np.broadcast_to(self.days, sample.target.shape)
        days = sample.target.shape[1]
        draws = [np.random.default_rng([self.seed, node]).random(days) for node in sample.nodes]
        return np.array(draws) < VALIDATION_SHARE

    def trains(self, sample: Sample) -> np.ndarray:
        return np.isfinite(sample.target) & ~self.validates(sample)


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
        return (forcing - self.mean[:-1].astype(np.float32)) / self.spread[:-1].astype(np.float32)

    def target(self, lst: np.ndarray) -> np.ndarray:
        return ((lst - self.mean[-1]) / self.spread[-1]).astype(np.float32)


def training_moments(shard: Shard, split: Split) -> np.ndarray:
    """Count, sum and sum of squares of each input and of the target, over training observations only."""
    moments = np.zeros((3, shard.patch.cells.shape[2] + 1))
    for sample in shard.samples():
        used = split.trains(sample)
        values = np.column_stack([sample.forcing[used], sample.target[used]]).astype(float)
        moments += np.broadcast_arrays(len(values), values.sum(axis=0), np.einsum("ij,ij->j", values, values))
    return moments


def windows(forcing: np.ndarray, window: int) -> np.ndarray:
    """The days up to each day, as a view (node, day, window, variable). The first stands for earlier ones."""
    padded = np.pad(forcing, [(0, 0), (window - 1, 0), (0, 0)], mode="edge")
    return sliding_window_view(padded, window, axis=1).swapaxes(2, 3)


def shuffled_batches(
    inputs: np.ndarray, target: np.ndarray, used: np.ndarray, size: int, steps: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """`steps` full batches of the `used` (node, day) pairs. None comes twice until all have come."""
    pairs = np.flatnonzero(used)
    passes = -(-steps * size // len(pairs))
    order = np.concatenate([rng.permutation(pairs) for _ in range(passes)])
    for batch in order[: steps * size].reshape(steps, size):
        node, day = np.divmod(batch, used.shape[1])
        yield inputs[node, day], target[node, day, None]
