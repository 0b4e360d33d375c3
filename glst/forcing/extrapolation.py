"""How much less sure a model is in a climate beyond that of its training."""

import numpy as np
import pandas as pd
import xarray as xr

from glst.period import YEAR_DAYS
from glst.sources.cf.quantities import AIR
from glst.statistics.seasons import evaluate_cycles

# In degC of the interval's half-width, for each degree by which a year's air lies beyond training's range.
# It keeps the coverage of a model that was trained on cold years, and spans the models' disagreement at +6.
_WIDENING = 0.7
_USUAL_AIR_SPREAD = 4.0  # degC, of daily anomalies


def training_climate(mean_forcing: pd.DataFrame, normal: np.ndarray, is_fitted: np.ndarray) -> xr.Dataset:
    """For each variable: the least and greatest yearly anomaly before a fitted day, and the daily spread."""
    anomaly = _anomaly(mean_forcing, normal)
    yearly = _last_year(anomaly)[is_fitted]
    spread = np.maximum(anomaly.std(), 1e-3 * mean_forcing.abs().mean() + 1e-12)
    return xr.Dataset({"forcing_climate": (("statistic", "variable"), [yearly.min(), yearly.max(), spread])})


def extrapolation_margin(parameters: xr.Dataset, mean_forcing: pd.DataFrame) -> np.ndarray | None:
    """A half-width in degC on each day, to add in quadrature. None if the model does not know its climate."""
    if "forcing_climate" not in parameters:
        return None
    least, greatest, spread = parameters.forcing_climate.values
    yearly = _last_year(_anomaly(mean_forcing, parameters.forcing_normal.values[0])).to_numpy()
    # Another variable counts as the air would, if that moved by as many of its own standard deviations.
    air_spread = spread[list(mean_forcing).index(AIR)] if AIR in mean_forcing else _USUAL_AIR_SPREAD
    degrees = np.linalg.norm((yearly - yearly.clip(least, greatest)) / spread, axis=1) * air_spread
    return (_WIDENING * degrees).round(3).astype(np.float32)


def _anomaly(mean_forcing: pd.DataFrame, normal: np.ndarray) -> pd.DataFrame:
    return mean_forcing - evaluate_cycles(normal, pd.DatetimeIndex(mean_forcing.index)).T


def _last_year(anomaly: pd.DataFrame) -> pd.DataFrame:
    """The mean of the year up to each day. Days before the record are normal, as in a model's spin-up."""
    return anomaly.rolling(YEAR_DAYS, min_periods=1).sum() / YEAR_DAYS
