"""The hybrid model's two first guesses at each node, and the inputs from which networks correct them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from distributed import Future

from glst.air2water.bounds import lake_bounds
from glst.kernels.inputs import assemble
from glst.models.air2water import Air2water, NodeFitter, simulate
from glst.models.method import State
from glst.period import DAY, calendar_day
from glst.statistics.seasons import (
    KNOTS,
    evaluate_cycles,
    fit_lake_cycle,
    fit_node_cycles,
    projection,
    whole_year,
)
from glst.training.data import AIR, LakeData, Sample
from glst.training.windows import SPIN_UP

WEATHER_KNOTS = 6
_HEAT_DEBT = -30.0  # Air2water cools below 0 here, so that a hard winter delays the spring
_ROUNDS = 12, 6  # for the lake and for each node; more do not lower the held-out error
_OTHER_YEARS_WEIGHT = 0.02
_MOST_GAPS = 0.1  # of the days on which the lake is observed, for a node's own values to give its cycle


class NodeParameters(NamedTuple):
    """What is fitted at each node. The cycles are spline coefficients."""

    cycle: np.ndarray
    air2water: np.ndarray
    air2water_cycle: np.ndarray
    regional_cycle: np.ndarray  # of the air temperature over all lakes
    weather_cycle: np.ndarray  # (node, variable, knot)

    def at(self, nodes: np.ndarray) -> "NodeParameters":
        return NodeParameters(*(array[nodes] for array in self))


class Weather(NamedTuple):
    """How to read the forcing's last axis."""

    air_column: int  # -1 if there is no air temperature; the seasonal cycle then stands in for Air2water
    spread: np.ndarray  # of each variable's anomalies


class NetworkInputs(NamedTuple):
    series: np.ndarray  # (node, SPIN_UP + day, input)
    first_guesses: tuple[np.ndarray, np.ndarray]  # Air2water and the seasonal cycle, as (node, day)


def weather_of(lakes: list[LakeData]) -> Weather:
    days, names = lakes[0].days, lakes[0].variables
    series = np.stack([lake.mean_forcing.T for lake in lakes])
    anomaly = series - evaluate_cycles(series @ projection(days, WEATHER_KNOTS, np.ones(len(days))), days)
    spread = anomaly.std(axis=(0, 2))
    # A variable without weather in it must not have its rounding errors blown up.
    spread = np.maximum(spread, 1e-3 * np.abs(series).mean(axis=(0, 2)) + 1e-12)
    return Weather(names.index(AIR) if AIR in names else -1, spread.astype(np.float32))


def build_inputs(
    fitted: NodeParameters,
    weather: Weather,
    forcing: np.ndarray,
    regional: np.ndarray,
    days: pd.DatetimeIndex,
    state: State | None = None,
) -> NetworkInputs:
    """Unless a state is resumed, a year of the nodes' normal weather comes first, to spin up."""
    all_days = days if state else with_spin_up(days)
    calendar = calendar_day(all_days)
    normal = np.ascontiguousarray(whole_year(fitted.weather_cycle).swapaxes(1, 2))
    normal_water = whole_year(fitted.cycle)
    water = cycle = normal_water.take(calendar, axis=1)
    if weather.air_column >= 0:
        air = _air(normal, forcing, weather.air_column, all_days)
        water = _run_air2water(fitted.air2water, air, all_days, state)
        normal_water = whole_year(fitted.air2water_cycle)
    regional_air = regional[:, weather.air_column].copy(), whole_year(fitted.regional_cycle)
    scaling = weather.air_column, weather.spread
    series = assemble(calendar, scaling, (forcing, normal), regional_air, (water, normal_water))
    return NetworkInputs(series, (np.maximum(water[:, -len(days) :], 0), cycle[:, -len(days) :]))


def with_spin_up(days: pd.DatetimeIndex) -> pd.DatetimeIndex:
    return pd.date_range(days[0] - SPIN_UP * DAY, days[-1])


def _air(normal: np.ndarray, forcing: np.ndarray, column: int, all_days: pd.DatetimeIndex) -> np.ndarray:
    spin_up = calendar_day(all_days[: -forcing.shape[1]])
    return np.concatenate([normal[:, spin_up, column], forcing[..., column]], axis=1)


def _run_air2water(
    parameters: np.ndarray, air: np.ndarray, all_days: pd.DatetimeIndex, state: State | None = None
) -> np.ndarray:
    return np.ascontiguousarray(simulate(parameters, air, all_days, state, ice=_HEAT_DEBT), np.float32)


@dataclass(frozen=True)
class ParameterFitter:
    """Fits any of a lake's nodes, to the years that the lake does not hide."""

    days: pd.DatetimeIndex
    hidden: np.ndarray
    is_seen: np.ndarray  # the days on which any of the lake's nodes is observed
    lake_cycle: np.ndarray
    air_column: int
    regional_cycle: np.ndarray
    weather_projection: np.ndarray
    water_projection: np.ndarray
    air2water: NodeFitter | None

    def fit(self, sample: Sample) -> NodeParameters:
        observed = np.where(self.hidden, np.float32(np.nan), sample.target)
        cycle = fit_node_cycles(observed, self.days, self.lake_cycle)
        weather_cycle = sample.forcing.swapaxes(1, 2) @ self.weather_projection
        normals = np.tile(self.regional_cycle, (len(cycle), 1)), weather_cycle
        if self.air2water is None:
            return NodeParameters(cycle, np.zeros((len(cycle), 0)), np.zeros((len(cycle), 0)), *normals)
        all_days = self.air2water.days
        air = _air(whole_year(weather_cycle).swapaxes(1, 2), sample.forcing, self.air_column, all_days)
        parameters = self.air2water.fit(sample.nodes, air, _after_spin_up(observed)).astype(np.float32)
        water = _run_air2water(parameters, air, all_days)[:, SPIN_UP:]
        is_cloudy = np.isnan(observed[:, self.is_seen]).mean(axis=1) > _MOST_GAPS
        if is_cloudy.any():
            cycle[is_cloudy] = self._cycle_of_all_days(observed[is_cloudy], np.maximum(water[is_cloudy], 0))
        return NodeParameters(cycle, parameters, water @ self.water_projection, *normals)

    def _cycle_of_all_days(self, observed: np.ndarray, water: np.ndarray) -> np.ndarray:
        """A node's few clear days may be warm or cold ones. Air2water knows which, and has the other days."""
        modelled = fit_node_cycles(np.where(self.is_seen, water, np.nan), self.days, self.lake_cycle)
        return modelled + fit_node_cycles(observed - water, self.days, 0 * self.lake_cycle)


def parameter_fitter(lake: LakeData, air_column: int, regional: np.ndarray, seed: int) -> Future:
    # Normals of the weather are those of the observed years, like the cycle that their anomalies correct.
    observed_years = np.isin(lake.days.year, lake.days.year[lake.count_per_day > 0])
    weights = np.where(observed_years, 1, _OTHER_YEARS_WEIGHT)
    nodes = NodeFitter(
        Air2water(), with_spin_up(lake.days), lake_bounds(lake.mean_depth), lake.depths, _HEAT_DEBT, *_ROUNDS
    )
    arguments = lake.days, lake.hidden_days, lake.mean_per_day, lake.mean_forcing, regional, weights
    return lake.submit(_start_fitter, *arguments, air_column, nodes, seed)


def _start_fitter(
    days: pd.DatetimeIndex,
    hidden: np.ndarray,
    observed: np.ndarray,
    forcing: np.ndarray,
    regional: np.ndarray,
    weights: np.ndarray,
    air_column: int,
    nodes: NodeFitter,
    seed: int,
) -> ParameterFitter:
    projections = projection(days, WEATHER_KNOTS, weights), projection(days, KNOTS, weights)
    started = None
    if air_column >= 0:
        air = _air(whole_year(forcing.T @ projections[0]).T[None], forcing[None], air_column, nodes.days)
        started = nodes.started(air[0], _after_spin_up(observed[None])[0], seed)
    regional_cycle = regional[:, air_column] @ projections[0]
    return ParameterFitter(
        days,
        hidden,
        np.isfinite(observed) & ~hidden,
        fit_lake_cycle(observed, days),
        air_column,
        regional_cycle,
        *projections,
        started,
    )


def _after_spin_up(observed: np.ndarray) -> np.ndarray:
    return np.pad(observed, [(0, 0), (SPIN_UP, 0)], constant_values=np.nan)
