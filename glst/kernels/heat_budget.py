"""A lake as four layers of water and a cover of ice, driven by daily weather. Each vector lane holds a lake.

Heat is counted in degC m: what warms a metre of water by a degree. Ice is the heat that would melt it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from glst.kernels.cell import read_day
from glst.kernels.compiling import kernel
from glst.kernels.lanes import LANES, at_least, at_most, load, store, zero_rows

LAYERS = 4
LAYER_BOTTOMS = (1.0, 2.2, 5.0)  # times the depth of the top layer
# The rows of a tile: the layers' temperatures and the ice; the lake's constants; and the day's weather.
ICE = LAYERS
STATE = LAYERS + 1
_THICKNESS = STATE
_SHELTER, _STIRRING, _PSYCHROMETRIC = range(_THICKNESS + LAYERS, _THICKNESS + LAYERS + 3)
_AIR, _SHORTWAVE, _CLEARNESS, _WIND = range(_PSYCHROMETRIC + 1, _PSYCHROMETRIC + 5)

_HEAT_OF_A_WATT = 86_400 / 4.18e6  # in degC m, for 1 W m-2 over a day
_RADIATION = 0.97 * 5.67e-8  # water's emissivity, times Stefan and Boltzmann's constant
_DENSEST = 4.0  # degC
_TINY = 1e-4


class Coefficients(NamedTuple):
    """What all lakes share. Fluxes are in W m-2, and vapour pressures in hPa."""

    absorbed: float  # of the shortwave, by open water
    absorbed_by_ice: float
    humidity: float  # relative, under a clear sky
    cloud_humidity: float  # added by full cloud
    clear_emissivity: float  # of dry air
    vapour_emissivity: float  # added for each hPa, at first
    cloud_emissivity: float  # the share of what is left that full cloud adds
    calm_exchange: float  # the latent heat flux for each hPa, with no wind
    wind_exchange: float  # added for each m/s
    convective_exchange: float  # added for each degree by which the water is warmer than the air
    insulation: float  # by each degC m of ice
    weakest_stratification: float  # in squared degrees from the densest water
    diffusion: float  # between layers, in m a day


@kernel(error_model="numpy")
def run_heat_budget(
    shared: Coefficients, lakes: np.ndarray, weather: np.ndarray, state: np.ndarray
) -> np.ndarray:
    """The temperatures of the top and the bottom layer, and the ice, as (quantity, node, day).

    Parameters
    ----------
    shared : Coefficients
    lakes : numpy.ndarray
        (node, constant): the layers' thicknesses in m; the share of the wind that reaches the water; the rate
        at which wind mixes the layers; and the psychrometric constant in hPa per degree.
    weather : numpy.ndarray
        (node, day, variable): air temperature, shortwave, its share of that above the air, and wind.
    state : numpy.ndarray
        (node, STATE) before the first day. It is advanced in place.
    """
    nodes, days = weather.shape[:2]
    result, tile = np.empty((3, nodes, days), np.float32), zero_rows(_WIND + 1)
    for start in range(0, nodes, LANES):
        count = min(LANES, nodes - start)
        read_day(state.reshape(nodes, 1, STATE), start, 0, tile, 0)
        read_day(lakes.reshape(nodes, 1, lakes.shape[1]), start, 0, tile, _THICKNESS)
        for day in range(days):
            read_day(weather, start, day, tile, _AIR)
            _exchange_with_air(shared, tile)
            _mix(shared, tile)
            _freeze_or_melt(tile)
            for lane in range(count):
                result[0, start + lane, day] = tile[0, lane]
                result[1, start + lane, day] = tile[LAYERS - 1, lane]
                result[2, start + lane, day] = tile[ICE, lane]
        for lane in range(count):
            for row in range(STATE):
                state[start + lane, row] = tile[row, lane]
    return result


@njit(forceinline=True)
def _share(value: Any) -> Any:
    return at_most(at_least(value, 0.0), 1.0)


@njit(forceinline=True)
def _saturation(temperature: Any) -> Any:
    """Vapour pressure over water in hPa, by Lowe's (1977) polynomial."""
    t = at_least(temperature, -45.0)
    cubic = 2.650648e-4 + t * (3.031240e-6 + t * (2.034081e-8 + t * 6.136821e-11))
    return 6.107800 + t * (0.4436519 + t * (1.428946e-2 + t * cubic))


@njit(forceinline=True)
def _emitted(temperature: Any) -> Any:
    square = (temperature + 273.15) * (temperature + 273.15)
    return square * square * _RADIATION


@njit(forceinline=True)
def _ice_cover(tile: np.ndarray) -> Any:
    return _share(load(tile, ICE) * 0.5)


@njit(forceinline=True)
def _exchange_with_air(shared: Coefficients, tile: np.ndarray) -> None:
    water, air, psychrometric = load(tile, 0), load(tile, _AIR), load(tile, _PSYCHROMETRIC)
    cloud = _share((0.78 - load(tile, _CLEARNESS)) * (1 / 0.65))
    vapour = _saturation(air) * (shared.humidity + cloud * shared.cloud_humidity)
    emissivity = shared.clear_emissivity + vapour * shared.vapour_emissivity / (1.0 + vapour * 0.06)
    emissivity += (1.0 - emissivity) * cloud * shared.cloud_emissivity
    warmer = at_least(water - air, 0.0)
    exchange = (
        shared.calm_exchange
        + load(tile, _WIND) * load(tile, _SHELTER) * shared.wind_exchange
        + warmer * shared.convective_exchange / (1.0 + warmer * 0.15)
    )
    absorbed = shared.absorbed + _ice_cover(tile) * (shared.absorbed_by_ice - shared.absorbed)
    saturation = _saturation(water)
    flux = load(tile, _SHORTWAVE) * absorbed + emissivity * _emitted(air) - _emitted(water)
    flux = flux - exchange * (saturation - vapour + psychrometric * (water - air))
    flux = at_least(flux, 0.0) + at_most(flux, 0.0) / (1.0 + load(tile, ICE) * shared.insulation)
    # The flux falls as the water warms. Allowing for that keeps a shallow pond stable.
    damping = (5.0 + exchange * (saturation * 0.062 + psychrometric)) * (0.5 * _HEAT_OF_A_WATT)
    store(tile, 0, water + flux * _HEAT_OF_A_WATT / (load(tile, _THICKNESS) + damping))


@njit(forceinline=True)
def _mix(shared: Coefficients, tile: np.ndarray) -> None:
    """Each layer mixes with the next: wholly if it is the denser, and else as far as the wind can do it."""
    wind = load(tile, _WIND)
    stirring = load(tile, _STIRRING) * wind * wind * (1.0 - _ice_cover(tile))
    for layer in range(LAYERS - 1):
        upper, lower = load(tile, layer), load(tile, layer + 1)
        above, below = load(tile, _THICKNESS + layer), load(tile, _THICKNESS + layer + 1)
        # Water's lightness goes nearly as the square of its distance from the densest.
        stability = (upper - lower) * (upper + lower - 2 * _DENSEST)
        # As Kato and Phillips (1969) found, entrainment falls with both the stability and the depth.
        resistance = (at_least(stability, 0.0) + shared.weakest_stratification) * LAYER_BOTTOMS[layer]
        rate = stirring / resistance + shared.diffusion
        most = above * below / (above + below + _TINY)
        share = at_least(rate / (rate + most), _share(stability * -2.0))
        heat = (upper - lower) * share / (above + below + _TINY)
        store(tile, layer, upper - heat * below)
        store(tile, layer + 1, lower + heat * above)


@njit(forceinline=True)
def _freeze_or_melt(tile: np.ndarray) -> None:
    thickness = load(tile, _THICKNESS)
    heat = load(tile, 0) * thickness - load(tile, ICE)
    store(tile, 0, at_least(heat, 0.0) / (thickness + _TINY))
    store(tile, ICE, at_least(0.0 - heat, 0.0))
    for layer in range(1, LAYERS):  # water that mixing has cooled below freezing turns to ice too
        water = load(tile, layer)
        store(tile, ICE, load(tile, ICE) - at_most(water, 0.0) * load(tile, _THICKNESS + layer))
        store(tile, layer, at_least(water, 0.0))
