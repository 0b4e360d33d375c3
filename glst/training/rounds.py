"""Train one lake's network of short windows as a chain of tasks, with a checkpoint after each round."""

import json
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import xarray as xr
from distributed import Future

from glst.cluster.progress import results
from glst.cluster.tasks import CoreShare
from glst.training import batches, networks, trainer
from glst.training.batches import STRETCH_DAYS, Draw, Scaler, Split, Stretches
from glst.training.data import LakeData, joined
from glst.training.trainer import NetworkDesign, TrainingState

log = logging.getLogger(__name__)
_ROUND_STEPS = 200  # between two looks at the validation loss
_ROUND_PASSES = 10  # at most, over a small lake's whole data
_DRAW_BYTES = 64e6  # of the whole series of the nodes that an epoch takes together
_LEAST_NODES = 256  # of a round, and of the validation, so that they stand for the lake
_SPARE_SAMPLES = 1.05  # a draw is of random size, and should seldom fall short of its round
_VALIDATION_STRETCHES = 5000  # about

Weights = dict[str, np.ndarray]


class WindowedNetwork(NamedTuple):
    """A network that maps the last `window` days to one value."""

    design: NetworkDesign
    window: int
    batch: int
    # Given weights, a function from standardised inputs (node, day, variable) to outputs (node, day).
    predictor: Callable[[Weights], Callable[[np.ndarray], np.ndarray]]


class Rounds:
    """The training of one lake. It lives on the driver, and resumes from the lake's checkpoint."""

    def __init__(self, lake: LakeData, network: WindowedNetwork, split: Split, seed: int) -> None:
        self._lake, self._network, self._seed = lake, network, seed
        started = lake.submit_network(trainer.initial_state, network.design, seed)
        moments = np.sum(results(lake.map(batches.training_moments, split)), axis=0)
        self.scaler = Scaler.from_moments(moments)
        self._samples = moments[0, 0]
        self._draw = Draw(split, self.scaler, network.window)
        self._observed = np.flatnonzero(lake.count_per_node)
        self._validation = self._draw_validation()
        self._state: TrainingState = started.result()
        self.curves: list[tuple[float, ...]] = []  # the step, loss and validation loss of each round
        self.best, self.best_round, self.steps = self._state.weights, 0, 0
        if (saved := lake.checkpoints.load("rounds")) is not None:
            self._restore(saved)

    def train_round(self, budget: int) -> None:
        """Train on one group of nodes. The groups are large enough for the `budget` of steps to reach all."""
        steps, batch = min(_ROUND_STEPS, budget - self.steps), self._network.batch
        most_groups = len(self._observed) // _LEAST_NODES, self._samples // (_ROUND_STEPS * batch)
        groups = max(1, int(min(budget // _ROUND_STEPS, *most_groups)))
        passes, group = divmod(len(self.curves), groups)
        nodes = self._groups(passes, groups)[group]
        counts = self._lake.count_per_node
        available = self._samples * counts[nodes].sum() / counts.sum()
        loss, _ = self._train(nodes, _SPARE_SAMPLES * steps * batch / available, _ROUND_PASSES, steps)
        self._end_round(loss, keep_last=False)

    def train_epoch(self) -> None:
        """Train once on every observation, in groups of nodes that fit in memory."""
        node_bytes = 4 * len(self._lake.days) * (len(self._lake.variables) + 1)
        count = min(len(self._observed), int(np.ceil(len(self._observed) * node_bytes / _DRAW_BYTES)))
        parts = [self._train(nodes, 1, 1, np.inf) for nodes in self._groups(len(self.curves), count)]
        losses, steps = np.transpose([part for part in parts if part[1]])
        self._end_round(float(np.average(losses, weights=steps)), keep_last=True)

    def _groups(self, passes: int, count: int) -> list[np.ndarray]:
        """Every observed node once, in an order that depends on the number of `passes` made so far."""
        return np.array_split(np.random.default_rng([self._seed, passes]).permutation(self._observed), count)

    def _draw_validation(self) -> Future:
        nodes = np.random.default_rng(self._seed).permutation(self._observed)[:_LEAST_NODES]
        flagged = self._draw.split.days
        days = len(self._lake.days) if flagged is None else flagged.sum()
        # Sparse observations fill few stretches, and then all of those are needed.
        stretches = min(len(nodes) * days / STRETCH_DAYS, self._lake.count_per_node[nodes].sum())
        draw = self._draw._replace(validation=True, share=_VALIDATION_STRETCHES / stretches, seed=self._seed)
        return self._lake.submit(joined, *self._lake.map_nodes(batches.draw_stretches, nodes, draw))

    def _train(self, nodes: np.ndarray, share: float, passes: int, most_steps: float) -> tuple[float, int]:
        """Draw a `share` of the nodes' observations and train on them. Return the loss and the steps."""
        rng = np.random.default_rng([self._seed, self.steps, len(self.curves)])
        draw_seed, order_seed = rng.integers(2**31, size=2).tolist()
        parts = self._lake.map_nodes(
            batches.draw_stretches, nodes, self._draw._replace(share=share, seed=draw_seed)
        )
        settings = passes, most_steps, order_seed, self._lake.tasks.core_share()
        self._state, steps = self._lake.submit_network(
            train_on, self._network, self._state, parts, *settings
        ).result()
        self.steps += steps
        return self._state.loss if steps else np.nan, steps

    def _end_round(self, loss: float, keep_last: bool) -> None:
        """Validate, keep the weights if they are the best so far, and save all that the next round needs."""
        arguments = self._network, self._state.weights, self._validation, self._lake.tasks.core_share()
        validated = self._lake.submit(validation_loss, *arguments).result()
        self.curves.append((self.steps, loss, validated))
        if keep_last or len(self.curves) == 1 or not validated >= self.curves[self.best_round][2]:
            self.best, self.best_round = self._state.weights, len(self.curves) - 1
        variables = {f"variable{index}": each for index, each in enumerate(self._state.variables)}
        progress = json.dumps([self.curves, self.best_round])
        self._lake.checkpoints.save(
            "rounds", networks.weights_dataset(variables | self.best).assign(progress=progress)
        )

    def _restore(self, saved: xr.Dataset) -> None:
        self.curves, self.best_round = json.loads(saved.progress.item())
        self.steps = int(self.curves[-1][0])
        self.best = {name: saved[name].values for name in self.best}
        variables = [saved[f"variable{index}"].values for index in range(len(self._state.variables))]
        self._state = self._state._replace(variables=variables)
        log.info("%s resumes at step %d.", self._lake.name, self.steps)


def train_on(
    network: WindowedNetwork,
    state: TrainingState,
    parts: list[Stretches],
    passes: int,
    most_steps: float,
    seed: int,
    cores: CoreShare,
) -> tuple[TrainingState, int]:
    """Train for so many passes over the stretches, or `most_steps`. Return the new state and the steps."""
    drawn = joined(*parts)
    steps = int(min(most_steps, -(-passes * np.isfinite(drawn.target).sum() // network.batch)))
    if not steps:
        return state, 0
    blocks = batches.shuffled_blocks(drawn, network.batch, steps, np.random.default_rng(seed))
    return trainer.train_steps(network.design, state, blocks, cores.threads()), steps


def validation_loss(network: WindowedNetwork, weights: Weights, drawn: Stretches, cores: CoreShare) -> float:
    """The mean squared error on the stretches, in standardised units."""
    threads, observed = cores.threads(), np.isfinite(drawn.target)
    if not observed.any():
        return np.nan
    with ThreadPoolExecutor(threads) as pool:
        outputs = np.concatenate(
            list(pool.map(network.predictor(weights), np.array_split(drawn.inputs, threads)))
        )
    return float(np.mean((outputs[:, -STRETCH_DAYS:] - drawn.target)[observed] ** 2, dtype=float))
