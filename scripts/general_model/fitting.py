"""Fit the general model's heat budget and networks to some lakes."""

from collections.abc import Callable

import numpy as np
from lakes import Lakes
from scipy.optimize import least_squares

from glst.kernels.general_inputs import WEATHER_INPUTS, complete_weather
from glst.kernels.heat_budget import Coefficients
from glst.models.general import physics as budget
from glst.models.general.shipped import NETWORK_WEIGHTS
from glst.models.general.simulation import first_guess
from glst.period import calendar_day
from glst.training.correctors import train_corrector
from glst.training.windows import SCORED, SPIN_UP, Examples, InputUse

NETWORKS, UNITS, STEPS = 6, 16, 2000
_LARGEST_MISS = 2.5  # degC; some of the observations are wrong
_DAYS_A_VISIT = 5  # a lake that was read daily is thinned to one day in so many
_EVENNESS = 0.85  # 1 would give each lake the same weight, and 0 each visit

# Each number's usual value in the literature or a first guess, and its doubt as a spread of the logarithm.
_PRIOR = budget.Physics(
    Coefficients(
        absorbed=(0.92, 0.05),
        absorbed_by_ice=(0.4, 0.4),
        humidity=(0.6, 0.15),
        cloud_humidity=(0.25, 0.4),
        clear_emissivity=(0.66, 0.05),
        vapour_emissivity=(0.02, 0.3),
        cloud_emissivity=(0.75, 0.2),
        calm_exchange=(3.0, 0.6),
        wind_exchange=(1.3, 0.6),
        convective_exchange=(1.0, 0.6),
        insulation=(0.3, 0.8),
        weakest_stratification=(2.0, 1.0),
        diffusion=(0.01, 1.0),
    ),
    budget.Shapes(
        top_layer=(3.0, 0.5),
        top_layer_area_power=(0.12, 0.5),
        top_layer_depth_power=(0.15, 0.8),
        shelter_power=(0.05, 0.8),
        stirring=(1.0, 1.5),
        stirring_power=(0.3, 0.5),
        clearness=(0.5, 0.1),
        wind=(4.5, 0.2),
    ),
)


def thinned(lakes: Lakes) -> tuple[np.ndarray, np.ndarray]:
    """The observations, without those that come soon after another; and the weight of each lake's."""
    observed, (lake, day) = np.full_like(lakes.observed, np.nan), np.nonzero(np.isfinite(lakes.observed))
    first = np.unique([lake, day // _DAYS_A_VISIT], axis=1, return_index=True)[1]
    observed[lake[first], day[first]] = lakes.observed[lake[first], day[first]]
    return observed, np.maximum(np.isfinite(observed).sum(axis=1), 1) ** -_EVENNESS


def as_users_give_them(lakes: Lakes, seed: int) -> list[Lakes]:
    """The lakes with all their data, with air temperature alone, and with some parts missing by chance."""
    flags = np.random.default_rng(seed).random((3, len(lakes.fold))) < 0.5
    return [lakes, lakes.without(True, True, flags[2]), lakes.without(flags[0], ~flags[0], ~flags[2])]


def slopes_of(residuals: Callable, step: float = 0.02) -> Callable:
    """Finite differences with a fixed step. SciPy's own would be lost in the rounding of float32."""

    def slopes(numbers: np.ndarray) -> np.ndarray:
        at = residuals(numbers)
        return np.column_stack(
            [(residuals(numbers + each) - at) / step for each in step * np.eye(len(numbers))]
        )

    return slopes


def fit_physics(lakes: Lakes) -> np.ndarray:
    """The heat budget's numbers, by robust least squares on their logarithms."""
    usual, doubt = np.array([*_PRIOR.shared, *_PRIOR.shapes]).T
    observed, weight = thinned(lakes)
    # Every third lake is given air temperature alone, so that the assumed weather is fitted too.
    is_bare = np.arange(len(weight)) % 3 == 0
    lakes, calendar = lakes.without(is_bare, is_bare), calendar_day(lakes.days)
    traits, sun = lakes.traits.completed(), budget.sunshine(lakes.traits.latitude)
    lake, day = np.nonzero(np.isfinite(observed))
    root, weathers = np.sqrt(weight[lake]), {}

    def residuals(logarithms: np.ndarray) -> np.ndarray:
        physics = budget.Physics.of(usual * np.exp(doubt * logarithms))
        if (key := (physics.shapes.clearness, physics.shapes.wind)) not in weathers:
            assumed = budget.usual_clearness(physics.shapes, traits.elevation), physics.shapes.wind
            weathers.clear()
            weathers[key] = complete_weather(tuple(lakes.weather), sun, calendar, assumed)
        state = budget.spun_up(physics, traits, weathers[key][:, :SPIN_UP])
        miss = (
            budget.run_lakes(physics, traits, weathers[key], state).surface[lake, day] - observed[lake, day]
        )
        return np.concatenate([root * miss / (1 + (miss / 2) ** 2) ** 0.25, logarithms])

    found = least_squares(residuals, np.zeros(len(usual)), slopes_of(residuals), ftol=1e-3, max_nfev=12)
    return usual * np.exp(doubt * found.x)


def fit_networks(lakes: Lakes, physics: np.ndarray, networks: int) -> dict[str, np.ndarray]:
    """The weights of networks that correct the heat budget, each with the networks along its first axis."""
    observed, weight = thinned(lakes)
    # A window that is drawn for one visit also holds those near it.
    together = np.add.reduceat(np.isfinite(observed), np.arange(0, len(lakes.days), SCORED), axis=1)
    weight, kinds = weight * together.sum(axis=1) / (together**2).sum(axis=1), []
    for given in as_users_give_them(lakes, seed=0):
        guess = first_guess(budget.Physics.of(physics), given.traits, given.weather, given.days, {})
        surface = guess.water.surface[:, SPIN_UP:]
        target = np.clip(observed, surface - _LARGEST_MISS, surface + _LARGEST_MISS)
        none_held_out = np.zeros(len(lakes.days), bool)
        kinds.append(
            Examples(
                guess.series, guess.constants, (surface,), target, np.isfinite(target), none_held_out, weight
            )
        )
    kinds.append(kinds[0])
    members = [
        train_corrector(kinds, 0, InputUse(WEATHER_INPUTS, noise=0.25), UNITS, STEPS, seed)
        for seed in range(networks)
    ]
    return {name: np.stack([each[name].values for each in members]) for name in NETWORK_WEIGHTS}


def fit_model(lakes: Lakes, networks: int) -> dict[str, np.ndarray]:
    """The arrays of the heat budget and of the networks, by name."""
    physics = fit_physics(lakes)
    return {"physics": physics, **fit_networks(lakes, physics, networks)}
