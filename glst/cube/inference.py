"""The task that turns one block's forcing into temperatures."""

import threading
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from glst.cluster import reuse_freed_memory, worker_has_gpu
from glst.errors import GlstError
from glst.fingerprint import fingerprint
from glst.models.forcing import TILE_BYTES, Patch
from glst.models.intervals import margins
from glst.models.method import Engine, Method, Predictor, Tile
from glst.period import Period, calendar_day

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

    def __dask_tokenize__(self) -> str:
        return self.fingerprint


@dataclass(frozen=True)
class BlockInference:
    """Called by `xr.apply_ufunc` with a block's nodes and cells, the regional mean and the lake's model."""

    patch: Patch
    forcing_fingerprint: str
    forcing_period: Period
    period: Period
    engine: Engine | None
    outputs: int  # lst alone, or with its lower and upper bounds

    __name__ = "reconstruct"  # on the dashboard

    def __call__(
        self, nodes: np.ndarray, cells: np.ndarray, regional: np.ndarray, boxed: np.ndarray
    ) -> np.ndarray:
        reuse_freed_memory()
        model: LakeModel = boxed.item()
        patch = self.patch._replace(cells=cells.reshape(cells.shape[-3:]))
        if fingerprint(patch) != self.forcing_fingerprint:
            raise GlstError("The forcing has changed since it was checked. Reconstruct again.")
        return self._infer(model, patch, nodes, regional.reshape(regional.shape[-2:]))

    def _infer(self, model: LakeModel, patch: Patch, nodes: np.ndarray, regional: np.ndarray) -> np.ndarray:
        days: pd.DatetimeIndex = self.forcing_period.days
        wanted = slice(days.get_loc(self.period.first), days.get_loc(self.period.last) + 1)
        result = np.empty((len(nodes), self.outputs, len(days[wanted])), np.float32)
        predict = model.predictor(self.engine)
        # The floor is 0 C; on days outside the trained season it is NaN, which `maximum` passes on.
        known = model.parameters.known_days.values[calendar_day(days[wanted])]
        floor = np.where(known, 0, np.nan).astype(np.float32)
        for tile in patch.tiles(_GPU_TILE_BYTES if worker_has_gpu() else TILE_BYTES):
            mine = result[tile[0] : tile[-1] + 1].swapaxes(0, 1)
            np.maximum(
                predict(Tile(patch.at(tile), days, nodes[tile], regional))[:, wanted], floor, out=mine[0]
            )
            if self.outputs > 1:
                margin = margins(model.parameters, model.parameters.margin.values[nodes[tile]], days[wanted])
                np.maximum(mine[0] - margin, 0, out=mine[1])
                np.add(mine[0], margin, out=mine[2])
        return result
