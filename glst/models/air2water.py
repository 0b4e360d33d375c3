"""Air2water, calibrated for the lake as a whole and then polished at each node."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from glst.air2water.bounds import depth_bounds, lake_bounds, widest
from glst.air2water.calibration import ROUNDS, Objective, Problem, Version, calibrate, polish
from glst.air2water.simulation import Scheme, Simulation
from glst.errors import GlstError
from glst.mesh.weights import nearest_among
from glst.models.method import Advance, Engine, LakeMethod, Predictor, State, Tile
from glst.period import DAY, YEAR_DAYS, Period
from glst.training.data import AIR, LakeData, Sample, Shard

_COLUMNS = 64
_HOTTEST = 50
_PULL = 30  # towards the lake's parameters, in squared degrees; it decides what a short season cannot


class Air2water(LakeMethod):
    name: ClassVar[str] = "air2water"
    history: ClassVar[int | None] = None
    uses_only: ClassVar[tuple[str, ...]] = (AIR,)

    version: Version = 6
    scheme: Scheme = "crank-nicolson"
    objective: Objective = "rmse"

    def days_needed(self, forcing: xr.Dataset, period: Period) -> Period:
        """The days that need forcing. They include the record's whole first year, which is the warm-up."""
        return Period(period.first, max(period.last, forcing.indexes["time"][0] + (YEAR_DAYS - 1) * DAY))

    def check(self, lake: LakeData) -> None:
        if AIR not in lake.variables:
            raise GlstError(f"Air2water needs {AIR}; the forcing has {', '.join(lake.variables)}. Add it.")
        if len(lake.days) < YEAR_DAYS or np.count_nonzero(lake.count_per_day) < 30:
            raise GlstError(f"Air2water needs a training year or more, with 30 observed days of {lake.name}.")

    def fit_lake(self, lake: LakeData, seed: int, advance: Advance) -> xr.Dataset:
        column = lake.variables.index(AIR)
        fitter = NodeFitter(self, lake.days, lake_bounds(lake.mean_depth), lake.depths)
        started = lake.submit(fitter.started, lake.mean_forcing[:, column], lake.mean_per_day, seed)
        parts = []
        for part in lake.fit_shards(_fit_shard, started, column):
            parts.append(part.result().a.values)
            advance(1 / len(lake.shards))
        parameters = np.concatenate(parts)[nearest_among(lake.nodes, lake.well_observed)]
        return xr.Dataset({"a": (("node", "parameter"), parameters), "air_column": column})

    def predictor(self, parameters: xr.Dataset, engine: Engine) -> Predictor:
        a, column = parameters.a.values, int(parameters.air_column)

        def predict(tile: Tile) -> dict[str, np.ndarray]:
            water = simulate(
                a[tile.nodes], tile.forcing[..., column], tile.days, tile.state, scheme=self.scheme
            )
            if not (water < _HOTTEST).all():
                raise GlstError(
                    f"Air2water went unstable with the scheme {self.scheme}: water above {_HOTTEST} C. "
                    "Use `scheme: crank-nicolson`, and check the air temperature."
                )
            return {"lst": water}

        return predict


def simulate(
    parameters: np.ndarray, air: np.ndarray, days: pd.DatetimeIndex, state: State | None, **settings: Any
) -> np.ndarray:
    """Water temperature (node, day), from the state if that has one."""
    if state and "water" in state:
        water = Simulation.resumed(air, days, state["water"], **settings).run(parameters)
    else:
        water = Simulation.of(air, days, **settings).run(parameters)
    if state is not None:
        state["water"] = water[-1].copy()
    return water.T


@dataclass(frozen=True)
class NodeFitter:
    """Fits one lake's nodes, once `started` from the fit to the lake's mean."""

    settings: Air2water
    days: pd.DatetimeIndex
    bounds: np.ndarray
    depths: np.ndarray | None
    ice: float = 0.0
    lake_rounds: int = ROUNDS  # of Levenberg-Marquardt
    node_rounds: int = 15
    start: np.ndarray | None = None

    def started(self, air: np.ndarray, observed: np.ndarray, seed: int) -> "NodeFitter":
        problem = self._problem(air[None], observed[None])
        return replace(self, start=calibrate(problem, self.bounds, seed, self.lake_rounds))

    def fit(self, nodes: np.ndarray, air: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Parameters (node, 8), for `air` and `observed` as (node, day)."""
        assert self.start is not None
        parameters = np.tile(self.start, (len(nodes), 1))
        bounds = np.repeat(self.bounds[:, None], len(nodes), axis=1)
        if self.depths is not None:
            # Shallow water beside deep water can behave like either.
            bounds = widest(bounds, depth_bounds(self.depths[nodes]))
        pull = 0 if self.settings.objective == "kge" else _PULL
        seen = np.flatnonzero(np.isfinite(observed).sum(axis=1) > 2)
        for first in range(0, len(seen), _COLUMNS):
            some = seen[first : first + _COLUMNS]
            problem = self._problem(air[some], observed[some])
            parameters[some] = polish(problem, parameters[some], bounds[:, some], self.node_rounds, pull)
        return parameters

    def _problem(self, air: np.ndarray, observed: np.ndarray) -> Problem:
        simulation = Simulation.of(air, self.days, scheme=self.settings.scheme, ice=self.ice)
        coldest = 0 if self.ice < 0 else -np.inf
        return Problem(simulation, observed.T, self.settings.version, self.settings.objective, coldest)


def _fit_shard(shard: Shard, fitter: NodeFitter, column: int) -> xr.Dataset:
    def fit(sample: Sample) -> np.ndarray:
        return fitter.fit(sample.nodes, sample.forcing[..., column], sample.target)

    return xr.Dataset(
        {"a": (("node", "parameter"), np.concatenate([fit(sample) for sample in shard.samples()]))}
    )
