"""A sample of a model's errors, which it keeps so that observations can be assimilated later."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from glst.forcing.blocks import anchor_nodes
from glst.period import Period
from glst.training.timing import fit_timing

_TIMING_NODES = 64
_MOST_VALUES = 1_000_000  # for a lake; the latest days are kept
_MARGIN_OVER_MEAN_ERROR = 2.06  # for normal errors
_STEP = 0.01  # degC
_NO_VALUE = np.iinfo(np.int16).min


class HeldOutErrors(NamedTuple):
    """The model less the target, at some of a lake's nodes, on days that the fit did not see."""

    nodes: np.ndarray  # numbered within the lake
    days: pd.DatetimeIndex
    error: np.ndarray  # (node, day) in degC, NaN where there is no observation
    timing: np.ndarray  # the weights for `timing_correction`
    usual_size: np.ndarray | None = None  # (node, knot): the mean absolute error, if it is known otherwise

    @classmethod
    def between(
        cls, nodes: np.ndarray, days: pd.DatetimeIndex, predicted: np.ndarray, observed: np.ndarray
    ) -> "HeldOutErrors":
        """From values (node, day) in degrees above freezing. The days may have gaps, and any order."""
        every_day = Period(days.min(), days.max()).days
        modelled, error = np.full((2, len(nodes), len(every_day)), np.nan, np.float32)
        positions = every_day.get_indexer(days)
        modelled[:, positions] = np.maximum(predicted, 0)
        error[:, positions] = modelled[:, positions] - observed
        some = slice(None, None, 1 + len(nodes) // _TIMING_NODES)
        return cls(nodes, every_day, error, fit_timing(modelled[some], error[some]))

    def as_parameters(self) -> xr.Dataset:
        """The arrays that a model saves."""
        observed = np.flatnonzero(np.isfinite(self.error).any(axis=0))
        kept = observed[-_MOST_VALUES // len(self.nodes) :]
        steps = np.rint(self.error[:, kept] / _STEP).clip(_NO_VALUE + 1, -(_NO_VALUE + 1))
        return xr.Dataset(
            {
                "error_nodes": ("error_node", self.nodes),
                "error_days": ("error_day", self.days[kept].to_numpy("datetime64[D]").astype(np.int32)),
                "errors": (("error_node", "error_day"), np.fmax(steps, _NO_VALUE).astype(np.int16)),
                "timing": ("timing_filter", self.timing),
            }
        )

    @classmethod
    def of(cls, parameters: xr.Dataset) -> "HeldOutErrors":
        """The errors that one lake's parameters hold. A model of other lakes has only its interval."""
        if "errors" not in parameters:
            nodes = anchor_nodes(parameters.sizes["node"])
            size = parameters.margin.values[nodes] / _MARGIN_OVER_MEAN_ERROR
            return cls(nodes, pd.DatetimeIndex([]), np.empty((len(nodes), 0)), np.zeros(2), size)
        days = pd.DatetimeIndex(parameters.error_days.values.astype("datetime64[D]")).as_unit("ns")
        steps = parameters.errors.values
        error = np.where(steps == _NO_VALUE, np.nan, steps * _STEP)
        return cls(parameters.error_nodes.values, days, error, parameters.timing.values)


def has_held_out_errors(parameters: xr.Dataset) -> bool:
    """Whether one lake's parameters hold a sample of errors."""
    return "errors" in parameters
