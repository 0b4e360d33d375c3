"""The task that turns one block's forcing into temperatures."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from glst.cluster import reuse_freed_memory, worker_has_gpu
from glst.errors import GlstError
from glst.forcing.preparation import TILE_BYTES, Patch
from glst.io.fingerprint import fingerprint
from glst.models.method import Engine, LakeMethod, Method, Predictor, State, Tile
from glst.models.model import freezing_point
from glst.period import Period, calendar_day
from glst.training.intervals import margins
from glst.version import __version__

_MOST_LOADED = 32
_GPU_TILE_BYTES = 225e6  # 512 nodes of 42 years and seven variables
_loaded: dict[tuple[str, Engine], Predictor] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class LakeModel:
    method: Method
    parameters: xr.Dataset
    fingerprint: str

    def predictor(self, engine: Engine | None) -> Predictor:
        """Loaded once a process, however many blocks and threads ask."""
        key = self.fingerprint, engine or ("keras" if worker_has_gpu() else "numba")
        with _loading:
            if key not in _loaded:
                if len(_loaded) >= _MOST_LOADED:
                    del _loaded[next(iter(_loaded))]
                _loaded[key] = self.method.predictor(self.parameters, key[1])
            return _loaded[key]


class BlockInputs(NamedTuple):
    nodes: np.ndarray  # numbered within the lake
    patch: Patch
    checked: str  # the patch's fingerprint when the forcing was checked
    regional: np.ndarray
    model: LakeModel

    @classmethod
    def gathered(
        cls, nodes: np.ndarray, cells: np.ndarray, regional: np.ndarray, patch: np.ndarray, model: np.ndarray
    ) -> "BlockInputs":
        """From the chunks that Dask hands over. The last two are objects in arrays of no dimension."""
        empty, checked = patch.item()
        filled = empty._replace(cells=cells.reshape(cells.shape[-3:]))
        return cls(nodes, filled, checked, regional.reshape(regional.shape[-2:]), model.item())


@dataclass(frozen=True)
class Inference:
    """What all blocks of a cube share. `xr.apply_ufunc` calls it with the chunks of one."""

    read: Period  # the forcing's days
    period: Period
    needed: Period  # the period, and any later days that the model must see
    engine: Engine | None
    outputs: int  # lst alone, or with its lower and upper bounds

    __name__ = "reconstruct"  # on the dashboard

    def __call__(self, *chunks: np.ndarray) -> np.ndarray:
        return self.run(BlockInputs.gathered(*chunks), 0, {})

    def run(self, block: BlockInputs, done: int, state: State) -> np.ndarray:
        """Values (node, output, day) after the period's first `done` days. `state` moves to its end."""
        reuse_freed_memory()
        if fingerprint(block.patch) != block.checked:
            raise GlstError("The forcing has changed since it was checked. Reconstruct again.")
        history, first = block.model.method.history, self._index(done)
        window = slice(
            max(0, first - (1 if history is None else history)) if done else 0,
            self._index(len(self.needed.days)),
        )
        days, wanted = (
            self.read.days[window],
            slice(first - window.start, self._index(len(self.period.days)) - window.start),
        )
        predict, parameters = block.model.predictor(self.engine), block.model.parameters
        freezing = np.float32(freezing_point(parameters))
        # Models work above the freezing point, so their floor is 0. On days outside the trained season
        # it is NaN, which `maximum` passes on.
        floor = np.where(parameters.known_days.values[calendar_day(days[wanted])], 0, np.nan).astype(
            np.float32
        )
        result, ends = np.empty((len(block.nodes), self.outputs, len(floor)), np.float32), []
        patch = block.patch.during(window)
        for tile in patch.tiles(_GPU_TILE_BYTES if worker_has_gpu() else TILE_BYTES):
            nodes, mine = block.nodes[tile], result[tile[0] : tile[-1] + 1].swapaxes(0, 1)
            ends.append({name: each[tile] for name, each in state.items()})
            values = predict(Tile(patch.at(tile), days, nodes, block.regional[window], ends[-1]))
            np.maximum(values[:, wanted], floor, out=mine[0])
            if self.outputs > 1:
                margin = margins(parameters, parameters.margin.values[nodes], days[wanted])
                np.maximum(mine[0] - margin, 0, out=mine[1])
                np.add(mine[0], margin, out=mine[2])
            if freezing:
                mine += freezing
        state |= joined_states(ends)
        return result

    def basis(self, block: BlockInputs, days: int) -> str:
        """A fingerprint of all that the period's first `days` depend on, if the last of them is in no gap."""
        stop, patch = self._index(days), block.patch
        regional = None if isinstance(block.model.method, LakeMethod) else block.regional[:stop]
        rescaling = patch.rescaling and patch.rescaling.during(slice(stop))
        start = (
            __version__,
            str(self.read.first),
            str(self.period.first),
            self.engine,
            block.model.fingerprint,
        )
        forcing = patch.weights, patch.normals, rescaling, patch.cells[:, :stop], regional
        return fingerprint(start, block.nodes, forcing)

    def _index(self, day: int) -> int:
        return (self.period.first - self.read.first).days + day


def joined_states(states: list[State]) -> State:
    return {name: np.concatenate([state[name] for state in states]) for name in states[0]}
