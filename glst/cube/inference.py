"""The task that turns one block's forcing into temperatures."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from glst.cluster import reuse_freed_memory, worker_has_gpu
from glst.cube.finishing import STEPS, ExpectedIce, Prediction
from glst.cube.variables import CubeVariable
from glst.errors import GlstError
from glst.forcing.blocks import TILE_BYTES, Patch
from glst.io.fingerprint import fingerprint
from glst.models.ice.nodes import LakeIce
from glst.models.method import Engine, LakeMethod, Method, Predictor, State, Tile, named_outputs
from glst.models.model import freezing_point
from glst.period import Period, calendar_day
from glst.version import __version__

_MOST_LOADED = 32
_ICE_STATE = "ice_cover"
_GPU_TILE_BYTES = 225e6  # 512 nodes of 42 years and seven variables
_loaded: dict[tuple[str, Engine], Predictor] = {}
_loading = threading.Lock()


class IceInputs(NamedTuple):
    """One lake's part of a model's ice, and where its weather is."""

    parameters: LakeIce
    air: int  # its place among the forcing's variables
    lake_air: np.ndarray | None  # the mean over a lake of many nodes, on the forcing's days


@dataclass(frozen=True)
class LakeModel:
    """One lake's part of a model."""

    method: Method
    parameters: xr.Dataset
    fingerprint: str
    ice: IceInputs | None = None
    extrapolation: np.ndarray | None = None  # what widens the interval, on the forcing's days

    def lake_wide(self, days: int | None = None) -> list[np.ndarray]:
        """The first days of the series by which each node depends on the weather of the whole lake."""
        series = [self.ice and self.ice.lake_air, self.extrapolation]
        return [each[:days] for each in series if each is not None]

    def predictor(self, engine: Engine | None) -> Predictor:
        """A lake's predictor. It is loaded once per process, however many blocks and threads use it."""
        key = self.fingerprint, engine or ("keras" if worker_has_gpu() else "numba")
        with _loading:
            if key not in _loaded:
                if len(_loaded) >= _MOST_LOADED:
                    del _loaded[next(iter(_loaded))]
                _loaded[key] = self.method.predictor(self.parameters, key[1])
            return _loaded[key]


class BlockInputs(NamedTuple):
    """All that the reconstruction of one block of nodes reads."""

    nodes: np.ndarray  # numbered within the lake
    patch: Patch
    checked: str  # the patch's fingerprint when the forcing was checked
    regional: np.ndarray
    model: LakeModel

    @classmethod
    def gathered(
        cls, nodes: np.ndarray, cells: np.ndarray, regional: np.ndarray, patch: np.ndarray, model: np.ndarray
    ) -> "BlockInputs":
        """Assemble the inputs from Dask's chunks. The last two are objects in arrays of no dimension."""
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
    variables: dict[str, CubeVariable]

    __name__ = "reconstruct"  # on the dashboard

    def __call__(self, *chunks: np.ndarray) -> np.ndarray:
        return self.run(BlockInputs.gathered(*chunks), 0, {})

    def run(self, block: BlockInputs, done: int, state: State) -> np.ndarray:
        """Values (node, variable, day) after the period's first `done` days. `state` moves to its end."""
        reuse_freed_memory()
        if fingerprint(block.patch) != block.checked:
            raise GlstError("The forcing has changed since it was checked. Reconstruct again.")
        window = self._window(block.model.method, done)
        days = self.read.days[window]
        wanted = slice(self._index(done) - window.start, self._index(len(self.period.days)) - window.start)
        predict, parameters = block.model.predictor(self.engine), block.model.parameters
        is_in_season = parameters.known_days.values[calendar_day(days[wanted])]
        result = np.empty((len(block.nodes), len(self.variables), len(is_in_season)), np.float32)
        beyond = None if block.model.extrapolation is None else block.model.extrapolation[window][wanted]
        patch, states = block.patch.during(window), []
        for tile in patch.tiles(_GPU_TILE_BYTES if worker_has_gpu() else TILE_BYTES):
            nodes = block.nodes[tile]
            values = dict(zip(self.variables, result[tile[0] : tile[-1] + 1].swapaxes(0, 1), strict=True))
            states.append({name: each[tile] for name, each in state.items()})
            ice_state = states[-1].pop(_ICE_STATE, None)
            weather = Tile(patch.at(tile), days, nodes, block.regional[window], states[-1])
            predicted = named_outputs(predict(weather))
            for name in block.model.method.outputs:
                _hold_within_limits(
                    predicted[name][:, wanted], self.variables[name], is_in_season, values[name]
                )
            ice = None
            if block.model.ice:
                ice, states[-1][_ICE_STATE] = _expected_ice(block.model, weather, window, wanted, ice_state)
            for step in STEPS:
                step(Prediction(values, self.variables, parameters, nodes, days[wanted], ice, beyond))
        state |= joined_states(states)
        return result

    def _window(self, method: Method, done: int) -> slice:
        """The forcing's days that the model must read, if the period's first `done` days are not wanted."""
        stop = self._index(len(self.needed.days))
        if not done:
            return slice(0, stop)
        # A model with memory starts on the day whose state is stored.
        history = 1 if method.history is None else method.history
        return slice(max(0, self._index(done) - history), stop)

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
        forcing = (
            patch.weights,
            patch.normals,
            rescaling,
            patch.cells[:, :stop],
            regional,
            block.model.lake_wide(stop),
        )
        return fingerprint(start, block.nodes, forcing)

    def _index(self, day: int) -> int:
        return (self.period.first - self.read.first).days + day


def _expected_ice(
    model: LakeModel, weather: Tile, window: slice, wanted: slice, state: np.ndarray | None
) -> tuple[ExpectedIce, np.ndarray]:
    """The ice of the `wanted` days, and the state at the end. A given `state` is that before those days."""
    assert model.ice is not None
    ice, index, lake_air = model.ice
    first, nodes = 0 if state is None else wanted.start, weather.nodes
    air = weather.forcing[:, :, index] if lake_air is None else lake_air[None, window]
    air = air[:, first:] - np.float32(freezing_point(model.parameters))
    share, state = ice.expected(nodes, air, weather.days[first:], state)
    share = share[:, wanted.start - first : wanted.stop - first]
    return ExpectedIce(
        share, ice.spread_at(nodes), ice.is_whole_at(nodes), ice.follows_water_at(nodes)
    ), state


def _hold_within_limits(
    predicted: np.ndarray, variable: CubeVariable, is_in_season: np.ndarray, out: np.ndarray
) -> None:
    """Copy `predicted` (node, day) to `out`, with NaN on the days of a season that training never saw."""
    floor = np.where(is_in_season, variable.least, np.nan).astype(np.float32)
    np.maximum(predicted, floor, out=out)  # which passes NaN on
    if np.isfinite(variable.most):
        np.minimum(out, np.float32(variable.most), out=out)


def joined_states(states: list[State]) -> State:
    """The states of several runs of nodes, as that of one."""
    return {name: np.concatenate([state[name] for state in states]) for name in states[0]}
