"""The default model: Air2water and the seasonal cycle, each corrected by LSTMs that all lakes share.

Each fold of years trains one network for each first guess, without those years. Their errors there set the
interval; the reconstruction is the mean over all networks. A lake with few observations goes to `general`.
"""

from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from distributed import Future, as_completed
from pydantic import Field

from glst.cluster.progress import results
from glst.errors import GlstError
from glst.forcing.blocks import regional_mean
from glst.kernels.inputs import OTHER_INPUTS
from glst.mesh.weights import nearest_among
from glst.models.general.method import General, is_general
from glst.models.hybrid.first_guess import (
    NetworkInputs,
    NodeParameters,
    ParameterFitter,
    Weather,
    build_inputs,
    parameter_fitter,
    weather_of,
)
from glst.models.method import Advance, Engine, Method, Predictor, State, Tile
from glst.period import MOST_YEARS
from glst.training import correctors, intervals
from glst.training.correctors import Corrector
from glst.training.data import AIR, LakeData, Sample, Shard, joined
from glst.training.windows import SPIN_UP, Examples, InputUse

FIRST_GUESSES = ("air2water", "cycle")
# Inputs that make a guess's network worse on held-out years.
_WITHHELD = {"air2water": ["air2water_anomaly"], "cycle": ["air_over_water", "regional_over_local"]}
_EXAMPLE_BYTES = 120e6  # of all lakes, for one fold
_PARAMETER_DIMS = {
    "cycle": ("node", "knot"),
    "air2water": ("node", "parameter"),
    "air2water_cycle": ("node", "water_knot"),
    "regional_cycle": ("node", "weather_knot"),
    "weather_cycle": ("node", "variable", "weather_knot"),
}
_PLENTY_OF_DAYS = 1500  # a lake that was observed on so many is left to this model
_CURVES = ["step", "loss", "validation_loss"]


class Hybrid(Method):
    name: ClassVar[str] = "hybrid"
    has_network: ClassVar[bool] = True
    serves_any_lake: ClassVar[bool] = True
    history: ClassVar[int | None] = None

    folds: int = Field(intervals.FOLDS, ge=2, le=MOST_YEARS)
    units: int = Field(16, ge=1, le=512)
    steps: int = Field(250, ge=1, le=1_000_000)

    def fit(self, lakes: list[LakeData], seed: int, advance: Advance) -> list[xr.Dataset]:
        regional = regional_mean(lake.mean_forcing for lake in lakes)
        lakes = [lake.with_whole_seasons() for lake in lakes]
        rich = self._with_enough_years(lakes)
        own = self._fit_together(rich, regional, seed, advance) if rich else []
        fitted = dict(zip([lake.name for lake in rich], own, strict=True))
        return [_better_of(fitted.get(lake.name), lake, seed) for lake in lakes]

    def _with_enough_years(self, lakes: list[LakeData]) -> list[LakeData]:
        """The lakes that can be calibrated. They share their folds, so dropping one may affect another."""
        observed = [lake for lake in lakes if lake.count_per_day.any() and len(lake.days) >= SPIN_UP]
        folds = intervals.year_folds(observed, self.folds)
        kept = [lake for lake, own in zip(observed, folds, strict=True) if intervals.can_calibrate(lake, own)]
        return kept if len(kept) == len(observed) else self._with_enough_years(kept)

    def _fit_together(
        self, lakes: list[LakeData], regional: np.ndarray, seed: int, advance: Advance
    ) -> list[xr.Dataset]:
        folds = intervals.year_folds(lakes, self.folds)
        weather, constants = weather_of(lakes), _constants(lakes)
        samples = [lake.draw(intervals.calibration_nodes(lake, len(lakes))) for lake in lakes]
        networks, held_out = [], []
        for index, years in enumerate(zip(*folds, strict=True)):
            hiding = [lake.without(own) for lake, own in zip(lakes, years, strict=True)]
            pair, predictions = self._fit_fold(hiding, samples, weather, regional, constants, [seed, index])
            networks += pair
            held_out.append(predictions)
        margins = [
            intervals.calibrate(lake, sample, own, predictions)
            for lake, sample, own, predictions in zip(
                lakes, samples, folds, zip(*held_out, strict=True), strict=True
            )
        ]
        fitted = [
            lake.fit_shards(_fit_shard, parameter_fitter(lake, weather.air_column, regional, seed))
            for lake in lakes
        ]
        del samples, held_out, predictions
        work = [*networks, *(shard for lake in fitted for shard in lake)]
        for done in as_completed(work):
            done.result()
            advance(1 / len(work))
        shared = _stack(results(networks)).assign(
            air_column=weather.air_column, spread=("variable", weather.spread)
        )
        return [
            shared.assign(_node_parameters(lake, results(own), fixed)).assign(margin.result())
            for lake, own, fixed, margin in zip(lakes, fitted, constants, margins, strict=True)
        ]

    def _fit_fold(
        self,
        lakes: list[LakeData],
        samples: list[Future],
        weather: Weather,
        regional: np.ndarray,
        constants: list[np.ndarray],
        seed: list[int],
    ) -> tuple[list[Future], list[Future]]:
        """The fold's networks, and each lake's predictions for the years that it hides."""
        submit, days = lakes[0].submit, lakes[0].days
        most = max(1, int(_EXAMPLE_BYTES / (4 * len(days) * (len(weather.spread) + 10) * len(lakes))))
        terms = []
        for lake, sample, fixed in zip(lakes, samples, constants, strict=True):
            fitted = submit(
                ParameterFitter.fit, parameter_fitter(lake, weather.air_column, regional, seed[0]), sample
            )
            fold = _Fold(weather, regional, days, fixed, lake.hidden_days, lake.nodes.area.values)
            terms.append((sample, fitted, fold))
        examples = [submit(_examples, *own, most, seed) for own in terms]
        kept = lakes[0].checkpoints.kept
        seeds = np.random.default_rng(seed).integers(2**31, size=len(FIRST_GUESSES)).tolist()
        pair = [
            lakes[0].submit_network(
                kept(f"network-{seed[1]}-{guess}", correctors.train_corrector),
                examples,
                guess,
                _input_use(FIRST_GUESSES[guess], weather),
                self.units,
                self.steps,
                own,
            )
            for guess, own in enumerate(seeds)
        ]
        return pair, [submit(_predict_held_out, *own, pair) for own in terms]

    def predictor(self, parameters: xr.Dataset, engine: Engine) -> Predictor:
        if is_general(parameters):
            return General().predictor(parameters, engine)
        fitted = NodeParameters(*(parameters[name].values for name in NodeParameters._fields))
        weather = Weather(int(parameters.air_column), parameters.spread.values)
        constants = parameters.constants.values
        members = [parameters.isel(network=index) for index in range(parameters.sizes["network"])]
        correct = correctors.corrector(members, engine)

        def predict(tile: Tile) -> dict[str, np.ndarray]:
            inputs = build_inputs(
                fitted.at(tile.nodes), weather, tile.forcing, tile.regional, tile.days, tile.state
            )
            return {"lst": _corrected(inputs, constants[tile.nodes], correct, tile.state)}

        return predict


def _better_of(own: xr.Dataset | None, lake: LakeData, seed: int) -> xr.Dataset:
    """This model's parameters, or the general model's if those do better on the years that both held out."""
    can_be_general = AIR in lake.variables and len(lake.days) >= SPIN_UP
    if own is None and not can_be_general:
        raise GlstError(
            f"The hybrid model holds out each year in turn, so it needs the same season of {lake.name} "
            "observed in two training years or more, on 30 days in all, and in different folds. "
            f"Train on more years; or give a year or more of {AIR}, so that the general model can serve."
        )
    if own is None:
        return General().fit_lake(lake, seed, lambda _: None)
    is_in_doubt = lake.nodes.sizes["node"] == 1 and np.count_nonzero(lake.count_per_day) < _PLENTY_OF_DAYS
    if not (is_in_doubt and can_be_general):
        return own
    general = General().fit_lake(lake, seed, lambda _: None)
    return min(general, own, key=intervals.held_out_mse)


def _input_use(guess: str, weather: Weather) -> InputUse:
    withheld = tuple(OTHER_INPUTS.index(name) - len(OTHER_INPUTS) for name in _WITHHELD[guess])
    return InputUse(len(weather.spread), withheld=withheld)


def _corrected(
    inputs: NetworkInputs, constants: np.ndarray, correct: Corrector, state: State | None = None
) -> np.ndarray:
    """The mean of all corrected first guesses. Each guess has as many networks as the other."""
    result = (inputs.first_guesses[0] + inputs.first_guesses[1]) / len(FIRST_GUESSES)
    seen = int("memory" in (state or {}))  # a resumed state has taken in its first day
    result[:, seen:] += correct(inputs.series[:, seen:], constants, state)[:, seen - result.shape[1] :]
    return result


def _constants(lakes: list[LakeData]) -> list[np.ndarray]:
    """Each node's distance to shore, and its depth if every lake has one, as standardised logarithms."""
    with_depth = all(lake.mean_depth is not None for lake in lakes)
    columns = []
    for lake in lakes:
        count = lake.nodes.sizes["node"]
        shore = lake.nodes.get("shore_distance", np.zeros(count))
        depth = np.zeros(count)
        if with_depth:
            depth[:] = lake.mean_depth if lake.depths is None else lake.depths
        columns.append(np.log(np.column_stack([shore + 2, depth + 3])))
    pooled = np.concatenate(columns)
    return [
        ((own - pooled.mean(axis=0)) / np.maximum(pooled.std(axis=0), 0.3)).astype(np.float32)
        for own in columns
    ]


class _Fold(NamedTuple):
    """One lake's part in a fold, but for its sample and that sample's fits, which stay on the cluster."""

    weather: Weather
    regional: np.ndarray
    days: pd.DatetimeIndex
    constants: np.ndarray
    held_out: np.ndarray
    area: np.ndarray


def _examples(sample: Sample, fitted: NodeParameters, fold: _Fold, most: int, seed: list[int]) -> Examples:
    usable = np.flatnonzero(np.isfinite(sample.target[:, ~fold.held_out]).any(axis=1))
    some = np.sort(np.random.default_rng(seed).permutation(usable)[:most])
    inputs = build_inputs(fitted.at(some), fold.weather, sample.forcing[some], fold.regional, fold.days)
    nodes = sample.nodes[some]
    return Examples(
        inputs.series,
        fold.constants[nodes],
        inputs.first_guesses,
        sample.target[some],
        sample.visited[some],
        fold.held_out,
        fold.area[nodes],
    )


def _predict_held_out(
    sample: Sample, fitted: NodeParameters, fold: _Fold, pair: list[xr.Dataset]
) -> np.ndarray:
    inputs = build_inputs(fitted, fold.weather, sample.forcing, fold.regional, fold.days)
    return _corrected(inputs, fold.constants[sample.nodes], correctors.corrector(pair, "numba"))[
        :, fold.held_out
    ]


def _fit_shard(shard: Shard, fitter: ParameterFitter) -> xr.Dataset:
    fitted = joined(*map(fitter.fit, shard.samples()))
    return xr.Dataset({name: (_PARAMETER_DIMS[name], array) for name, array in fitted._asdict().items()})


def _node_parameters(lake: LakeData, shards: list[xr.Dataset], constants: np.ndarray) -> xr.Dataset:
    """Join the shards' fits. A seldom observed node takes those of the nearest well-observed one.

    It keeps its own weather normals.
    """
    own = xr.concat(shards, "node")
    fitted = own.isel(node=nearest_among(lake.nodes, lake.well_observed))
    return fitted.assign(weather_cycle=own.weather_cycle, constants=(("node", "constant"), constants))


def _stack(networks: list[xr.Dataset]) -> xr.Dataset:
    stacked = xr.concat(networks, "network")
    return stacked.assign(stacked[_CURVES].mean("network")).assign(step=networks[0].step)
