"""How much less sure a model is in a climate beyond that of its training."""

import numpy as np
import pandas as pd
import xarray as xr

from glst.forcing.out_of_range import training_ranges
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


def with_known_climate(parameters: xr.Dataset, unchanged: pd.DataFrame) -> xr.Dataset:
    """For a scenario: a model that was not trained at this lake takes the unchanged weather as known."""
    if "forcing_climate" in parameters or "margin" not in parameters:
        return parameters
    if "forcing_normal" not in parameters:
        years = set(pd.DatetimeIndex(unchanged.index).year)
        parameters = parameters.assign(forcing_normal=training_ranges(unchanged, years).forcing_normal)
    normal = parameters.forcing_normal.values[0]
    return parameters.assign(training_climate(unchanged, normal, np.ones(len(unchanged), bool)))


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
    """The mean of the year up to each day. A mean of fewer days is shrunk, so that it is no noisier."""
    last_year = anomaly.rolling(YEAR_DAYS, min_periods=1)
    return last_year.sum() / np.sqrt(YEAR_DAYS * last_year.count())
