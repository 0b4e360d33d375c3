"""What a cube records of its model's errors, so that an analysis of it can allow for them."""

import numpy as np
import pandas as pd
import xarray as xr

from glst.models.model import Model
from glst.period import COMMON_YEAR
from glst.statistics.persistence import TERMS, USUAL_WEIGHTS, fit_weights
from glst.training.held_out import HeldOutErrors, has_held_out_errors
from glst.training.intervals import margins

NORMAL_90 = 1.645  # standard deviations, in the half-width of a 90% interval
DIMS = ("calendar_month", "error_term")  # no other variable of a cube has these
EXTRAPOLATION = "extrapolation_margin"
_MIDDLES = COMMON_YEAR.days[COMMON_YEAR.days.day == 15]


def error_coordinates(model: Model) -> dict[str, tuple]:
    """The size of the errors in each month, at nodes and in lakes' means, and how long they last."""
    if not model.has_interval:
        return {}
    at_nodes, of_lakes, weights = [], [], []
    for group, parameters in model.lakes.items():
        at_nodes.append(margins(parameters, parameters.margin.values, _MIDDLES) / NORMAL_90)
        is_one_lake = group in model.mesh.lake.values
        of_lake = margins(parameters, parameters.lake_margin.values, _MIDDLES)[None] / NORMAL_90
        of_lakes.append(of_lake if is_one_lake else at_nodes[-1])
        weights.append(np.tile(_persistence(parameters), (len(of_lakes[-1]), 1)))
    size = {"long_name": "standard deviation of the model's daily error", "units": "K"}
    of_means = size | {"long_name": f"{size['long_name']} in the lake's mean"}
    shares = {"long_name": f"share of the error's variance that: {'; '.join(TERMS)}", "units": "1"}
    return {
        "error_size": (("node", DIMS[0]), np.vstack(at_nodes).astype(np.float32), size),
        "lake_error_size": (("basin", DIMS[0]), np.vstack(of_lakes).astype(np.float32), of_means),
        "error_persistence": (("basin", DIMS[1]), np.vstack(weights).round(4).astype(np.float32), shares),
    }


def _persistence(parameters: xr.Dataset) -> np.ndarray:
    """The weights that fit the held-out errors of the lake's mean."""
    if not has_held_out_errors(parameters):
        return USUAL_WEIGHTS
    held_out = HeldOutErrors.of(parameters)
    mean = pd.DataFrame(held_out.error.T, held_out.days).mean(axis=1).asfreq("D")
    size = margins(parameters, parameters.lake_margin.values, pd.DatetimeIndex(mean.index))
    return fit_weights((mean / size).to_numpy())
