"""The general model's first guess: a heat budget, whose few coefficients all lakes share."""

from typing import NamedTuple

import numpy as np

from glst.kernels.heat_budget import LAYER_BOTTOMS, LAYERS, STATE, Coefficients, run_heat_budget
from glst.models.general.traits import Traits
from glst.period import YEAR_DAYS

_SOLAR_CONSTANT = 1361.0  # W m-2
_LONGEST_FETCH = 300  # km2; over a larger lake the wind is no stronger
_SCALE_HEIGHT = 8400.0  # m, of the air
_SPIN_UP_YEARS = 3


class Shapes(NamedTuple):
    """How a lake's size sets its constants, and the weather that is assumed where none is given."""

    top_layer: float  # its depth in m, for a lake of 1 km2 and a mean depth of 5 m
    top_layer_area_power: float
    top_layer_depth_power: float
    shelter_power: float  # of the area
    stirring: float
    stirring_power: float
    clearness: float
    wind: float  # the day's greatest, in m/s


class Physics(NamedTuple):
    """All the fitted numbers of the heat budget."""

    shared: Coefficients
    shapes: Shapes

    @classmethod
    def of(cls, values: np.ndarray) -> "Physics":
        numbers, count = values.tolist(), len(Coefficients._fields)
        return cls(Coefficients(*numbers[:count]), Shapes(*numbers[count:]))


class Water(NamedTuple):
    """Each is (node, day). The temperatures are in degC above freezing, and the ice is in degC m."""

    surface: np.ndarray
    bottom: np.ndarray
    ice: np.ndarray


def sunshine(latitude: np.ndarray) -> np.ndarray:
    """The daily mean shortwave above the air, in W m-2, as (node, calendar day)."""
    angle = 2 * np.pi * (np.arange(YEAR_DAYS) + 1) / YEAR_DAYS
    declination, place = 0.409 * np.sin(angle - 1.39), np.radians(latitude)[:, None]
    sunset = np.arccos(np.clip(-np.tan(place) * np.tan(declination), -1, 1))
    height = sunset * np.sin(place) * np.sin(declination) + np.cos(place) * np.cos(declination) * np.sin(
        sunset
    )
    return (_SOLAR_CONSTANT / np.pi * (1 + 0.033 * np.cos(angle)) * height).astype(np.float32)


def usual_clearness(shapes: Shapes, elevation: np.ndarray) -> np.ndarray:
    """The share of the sunshine that reaches a lake. Thin air takes less of it."""
    return (shapes.clearness ** np.exp(-elevation / _SCALE_HEIGHT)).astype(np.float32)


def run_lakes(physics: Physics, traits: Traits, weather: np.ndarray, state: np.ndarray) -> Water:
    """Advance the `state` over the `weather`, which is as `run_heat_budget` takes it."""
    return Water(*run_heat_budget(physics.shared, _constants(physics.shapes, traits), weather, state))


def spun_up(physics: Physics, traits: Traits, year: np.ndarray) -> np.ndarray:
    """The state after this one `year` of weather has been repeated."""
    state, year = np.zeros((len(year), STATE), np.float32), np.ascontiguousarray(year)
    # Deep water is as warm as the coldest season, or else near the densest.
    coldest_season = np.sort(year[..., 0], axis=1)[:, [year.shape[1] // 8]]
    state[:, :LAYERS] = np.maximum(coldest_season + 2, 4)
    for _ in range(_SPIN_UP_YEARS):
        run_lakes(physics, traits, year, state)
    return state


def _constants(shapes: Shapes, traits: Traits) -> np.ndarray:
    _, mean, greatest, area, elevation = (each[:, None] for each in traits)
    fetch = area / (1 + area / _LONGEST_FETCH)
    top = shapes.top_layer * fetch**shapes.top_layer_area_power * (mean / 5) ** shapes.top_layer_depth_power
    # The lake's area shrinks as a power of depth, such that its volume is right.
    below = mean * (1 - np.minimum(top * np.array(LAYER_BOTTOMS) / greatest, 1)) ** (greatest / mean)
    thickness = np.maximum(-np.diff(np.hstack([mean, below, 0 * mean])), 0.01)
    others = (
        fetch**shapes.shelter_power,
        shapes.stirring * fetch**shapes.stirring_power / top,
        0.66 * np.exp(-elevation / _SCALE_HEIGHT),
    )
    return np.hstack([thickness, *others], dtype=np.float32)
