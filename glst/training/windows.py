"""Batches of long windows, from which networks with memory learn."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from glst.kernels.inputs import fill_windows
from glst.period import YEAR_DAYS
from glst.training.trainer import BLOCK_STEPS, BatchBlock

SPIN_UP = YEAR_DAYS  # the days of input that come before the first day with a target
BATCH = 48
WINDOW = 256
SCORED = 160  # a window's last days; those before only build up the state
_DAILY_NOISE = 0.15
# One offset for each window. Without it, a network recognises the few training years by their weather.
_WINDOW_NOISE = 0.1


class Examples(NamedTuple):
    """Some nodes, such as those of one lake, with all that a network needs to correct a first guess there."""

    series: np.ndarray  # (node, SPIN_UP + day, input)
    constants: np.ndarray  # (node, input)
    first_guesses: tuple[np.ndarray, ...]  # each (node, day), like the next two
    target: np.ndarray
    visited: np.ndarray
    held_out: np.ndarray  # by day
    area: np.ndarray  # the weight of each of a node's visits


class InputUse(NamedTuple):
    """How training treats a network's inputs."""

    noisy: int  # this many of the first daily inputs are weather, and get noise
    noise: float = 1.0  # times the usual
    withheld: tuple[int, ...] = ()  # the network must not see these; they count back from the last input

    def seen(self, inputs: int) -> np.ndarray:
        """1 for each input, or 0 if it is withheld."""
        seen = np.ones(inputs, np.float32)
        seen[list(self.withheld)] = 0
        return seen


class WindowDrawer:
    """Draws windows that end soon after an observation. Lakes come equally often, and their nodes by area.

    `wanted` has each lake's targets (node, day).
    """

    def __init__(self, lakes: list[Examples], wanted: list[np.ndarray], use: InputUse, seed: int) -> None:
        self._lakes, self._use, self._rng = lakes, use, np.random.default_rng(seed)
        self._seen = use.seen(lakes[0].constants.shape[1] + lakes[0].series.shape[2])
        # Windows may start before the first day, in the spin-up.
        self._wanted = [
            np.pad(each.astype(np.float32), [(0, 0), (SCORED, 0)], constant_values=np.nan) for each in wanted
        ]
        # Rejected values are drawn too, at no weight, so that rejecting one changes no other window.
        self._visits = [np.nonzero(lake.visited & ~lake.held_out) for lake in lakes]
        self._chances = [
            np.cumsum(lake.area[nodes]) for lake, (nodes, _) in zip(lakes, self._visits, strict=True)
        ]

    def blocks(self, steps: int) -> Iterator[BatchBlock]:
        """The inputs, targets and weights of the next `steps` batches."""
        for first in range(0, steps, BLOCK_STEPS):
            yield self._block(min(BLOCK_STEPS, steps - first))

    def _block(self, steps: int) -> BatchBlock:
        lake_of, places, delays, daily_noise, window_noise = self._random_numbers(steps)
        x = np.empty((steps * BATCH, WINDOW, len(self._seen)), np.float32)
        y: np.ndarray = np.full((steps * BATCH, WINDOW), np.nan, np.float32)
        for index in np.unique(lake_of):
            lake, chances, rows = self._lakes[index], self._chances[index], np.flatnonzero(lake_of == index)
            picks = np.searchsorted(chances, places[rows] * chances[-1])
            nodes, days = (each[picks] for each in self._visits[index])
            ends = np.minimum(days + 1 + delays[rows], lake.target.shape[1])
            windows = lake.series, lake.constants[nodes], nodes, SPIN_UP + ends - WINDOW
            fill_windows(x, rows, windows, (daily_noise, window_noise), self._seen)
            y[rows, -SCORED:] = self._wanted[index][nodes[:, None], ends[:, None] + np.arange(SCORED)]
        y = y.reshape(steps, BATCH, WINDOW)
        known = np.isfinite(y)
        y[~known] = 0  # a NaN target would spoil the weights even at weight 0
        weights = known * (1 / np.maximum(known.mean(axis=(1, 2), keepdims=True), 1e-9)).astype(np.float32)
        return x.reshape(*y.shape, -1), y[..., None], weights

    def _random_numbers(self, steps: int) -> tuple[np.ndarray, ...]:
        """For each window: its lake, its place among that lake's visits, the days after that, and its noise.

        They are drawn batch by batch, so that they do not depend on the size of a block.
        """
        rng, variables = self._rng, self._use.noisy
        lake_of, choices = np.empty((steps, BATCH), int), []
        daily = np.empty((steps * BATCH, WINDOW, variables), np.float32)
        offsets = np.empty((steps * BATCH, variables), np.float32)
        for step in range(steps):
            rows = slice(step * BATCH, (step + 1) * BATCH)
            lake_of[step] = rng.integers(len(self._lakes), size=BATCH)
            choices += [(rng.random(), rng.integers(SCORED // 2)) for _ in range(BATCH)]
            rng.standard_normal(dtype=np.float32, out=daily[rows])
            rng.standard_normal(dtype=np.float32, out=offsets[rows])
        daily *= _DAILY_NOISE * self._use.noise
        offsets *= _WINDOW_NOISE * self._use.noise
        places, delays = map(np.array, zip(*choices, strict=True))
        return lake_of.ravel(), places, delays, daily, offsets
