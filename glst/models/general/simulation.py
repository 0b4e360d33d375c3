"""Run the general model: the heat budget, and then the networks' correction of it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from glst.kernels.general_inputs import complete_weather, network_inputs
from glst.models.general.physics import Physics, Water, run_lakes, spun_up, sunshine, usual_clearness
from glst.models.general.traits import Traits
from glst.models.method import State
from glst.period import calendar_day
from glst.training.correctors import Corrector
from glst.training.windows import SPIN_UP

# As they bear on a lake that mixes less and more than its size suggests: factors of its depth and its area.
_VARIANTS = {"shallower": (0.55, 0.3), "deeper": (1.8, 3.0)}


class Weather(NamedTuple):
    """Each is (node, day). The last two are NaN at a node that lacks them."""

    air: np.ndarray  # degC above the lake's freezing point
    shortwave: np.ndarray  # W m-2
    wind: np.ndarray  # the day's greatest hourly speed, in m/s

    def at(self, nodes: np.ndarray | slice) -> "Weather":
        return Weather(*(each[nodes] for each in self))


class FirstGuess(NamedTuple):
    """The heat budget's run. Unless a state was resumed, its days start with the year of spin-up."""

    water: Water
    series: np.ndarray  # the networks' daily inputs (node, day, input)
    constants: np.ndarray  # their other inputs (node, input)
    variants: list[np.ndarray]  # the surface temperature of each of `_VARIANTS`, if they were asked for


def first_guess(
    physics: Physics,
    traits: Traits,
    given: Weather,
    days: pd.DatetimeIndex,
    state: State,
    with_variants: bool = False,
) -> FirstGuess:
    """Run the heat budget over these days, from the `state` if that has one."""
    whole, calendar, sun = traits.completed(), calendar_day(days), sunshine(traits.latitude)
    usual = usual_clearness(physics.shapes, whole.elevation), physics.shapes.wind
    if not state:
        given = Weather(*(np.concatenate([each[:, :SPIN_UP], each], axis=1) for each in given))
        calendar = np.concatenate([calendar[:SPIN_UP], calendar])
    weather = complete_weather(tuple(map(np.ascontiguousarray, given)), sun, calendar, usual)

    def run(name: str, lakes: Traits) -> Water:
        state[name] = state[name].copy() if name in state else spun_up(physics, lakes, weather[:, :SPIN_UP])
        return run_lakes(physics, lakes, weather, state[name])

    variants = [
        run(name, _resized(whole, *factors)).surface for name, factors in _VARIANTS.items() if with_variants
    ]
    water = run("layers", whole)
    series = network_inputs(weather, tuple(water), sun, calendar)
    return FirstGuess(water, series, _network_constants(traits, given), variants)


def corrected(guess: FirstGuess, traits: Traits, correct: Corrector, state: State) -> np.ndarray:
    """The surface temperature (node, day). In a lake unlike those of training, the heat budget stands."""
    trust = np.exp(-(traits.novelty() ** 2)).astype(np.float32)
    return guess.water.surface + trust[:, None] * correct(guess.series, guess.constants, state)


def _resized(traits: Traits, depth: float, area: float) -> Traits:
    return traits._replace(
        mean_depth=traits.mean_depth * depth,
        greatest_depth=traits.greatest_depth * depth,
        lake_area=traits.lake_area * area,
    )


def _network_constants(traits: Traits, weather: Weather) -> np.ndarray:
    whole = traits.completed()
    columns = [
        np.log(whole.mean_depth / 5) / 0.8,
        np.log(whole.greatest_depth / 13) / 0.8,
        np.log(whole.lake_area) / 2,
        (whole.elevation - 260) / 400,
        *(np.isnan(each) for each in (traits.lake_area, weather.shortwave[:, 0], weather.wind[:, 0])),
    ]
    return np.column_stack(columns).clip(-3.5, 3.5).astype(np.float32)
