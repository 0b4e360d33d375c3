"""The steps that follow a model's prediction. Each changes the values of one tile of nodes in place."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from glst.cube.variables import CubeVariable
from glst.models.ice.distribution import WARM_WATER, ice_variables, warmest_water
from glst.models.model import freezing_point
from glst.training.intervals import margins

_THAWING = 2.0  # degrees below `WARM_WATER`, from which the water limits the ice
_SURE_MARGIN = 1.5  # degC
_TRACE = 0.02


class ExpectedIce(NamedTuple):
    """What `ice_variables` takes, before the water's temperature is considered."""

    share: np.ndarray
    spread: np.ndarray
    is_whole: np.ndarray
    follows_water: np.ndarray


class Prediction(NamedTuple):
    """The values at some of a lake's nodes, and what a step may need to know of them."""

    values: dict[str, np.ndarray]  # (node, day), for each of the cube's variables
    variables: dict[str, CubeVariable]
    parameters: xr.Dataset  # the lake's
    nodes: np.ndarray  # numbered within the lake
    days: pd.DatetimeIndex
    ice: ExpectedIce | None = None
    extrapolation: np.ndarray | None = None  # a further half-width of the interval, by day


def add_interval(prediction: Prediction) -> None:
    """Fill the ends of the 90% interval, if the model has one."""
    values, variables, parameters, nodes, days, _, extrapolation = prediction
    if "lst_lower" in values:
        margin = margins(parameters, parameters.margin.values[nodes], days)
        if extrapolation is not None:
            beyond = np.flatnonzero(extrapolation)
            margin[:, beyond] = np.hypot(margin[:, beyond], extrapolation[beyond])
        np.maximum(values["lst"] - margin, variables["lst_lower"].least, out=values["lst_lower"])
        np.add(values["lst"], margin, out=values["lst_upper"])


def add_ice(prediction: Prediction) -> None:
    """Fill the variables of ice, if the model has them. Warm water loses its ice, and ice cools the water."""
    values, ice = prediction.values, prediction.ice
    if ice is None:
        return
    water = values["lst"]
    if "lst_lower" in values:  # an unsure temperature gives way to more than a trace of ice
        doubt = np.maximum(water - values["lst_lower"] - np.float32(_SURE_MARGIN), 0)
        water = water - doubt * np.minimum(ice.share / np.float32(_TRACE), 1)
    most = np.maximum((np.float32(WARM_WATER) - water) / np.float32(_THAWING), 0)
    if ice.follows_water.any():
        # A lake that freezes as a whole is then frozen only where its water is within `_SURE_MARGIN` of that.
        open_water = np.where(ice.is_whole, 2 * _SURE_MARGIN, WARM_WATER).astype(np.float32)
        most = np.where(ice.follows_water, np.maximum(1 - water / open_water, 0), most)
    for name, array in ice_variables(np.fmin(ice.share, most), ice.spread, ice.is_whole).items():
        values[name][:] = array
    warmest = warmest_water(values["ice_concentration"])
    for name in {"lst", "lst_lower"} & values.keys():
        np.minimum(values[name], warmest, out=values[name])


def add_freezing_point(prediction: Prediction) -> None:
    """Turn degrees above the lake's freezing point into degrees Celsius."""
    if freezing := np.float32(freezing_point(prediction.parameters)):
        for name, values in prediction.values.items():
            if prediction.variables[name].is_water_temperature:
                values += freezing


STEPS: tuple[Callable[[Prediction], None], ...] = (add_interval, add_ice, add_freezing_point)
