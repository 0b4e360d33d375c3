"""The steps that follow a model's prediction. Each changes the values of one tile of nodes in place."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from glst.cube.variables import CubeVariable
from glst.models.model import freezing_point
from glst.training.intervals import margins


class Prediction(NamedTuple):
    """The values at some of a lake's nodes, and what a step may need to know of them."""

    values: dict[str, np.ndarray]  # (node, day), for each of the cube's variables
    variables: dict[str, CubeVariable]
    parameters: xr.Dataset  # the lake's
    nodes: np.ndarray  # numbered within the lake
    days: pd.DatetimeIndex


def add_interval(prediction: Prediction) -> None:
    """Fill the ends of the 90% interval, if the model has one."""
    values, variables, parameters, nodes, days = prediction
    if "lst_lower" in values:
        margin = margins(parameters, parameters.margin.values[nodes], days)
        np.maximum(values["lst"] - margin, variables["lst_lower"].least, out=values["lst_lower"])
        np.add(values["lst"], margin, out=values["lst_upper"])


def add_freezing_point(prediction: Prediction) -> None:
    """Turn degrees above the lake's freezing point into degrees Celsius."""
    if freezing := np.float32(freezing_point(prediction.parameters)):
        for name, values in prediction.values.items():
            if prediction.variables[name].is_water_temperature:
                values += freezing


STEPS: tuple[Callable[[Prediction], None], ...] = (add_interval, add_freezing_point)
