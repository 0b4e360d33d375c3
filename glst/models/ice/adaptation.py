"""Fit one lake's ice to its charts, and measure the errors of winters that the fit has not seen."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from glst.models.ice.charts import in_ice_season, with_open_summers
from glst.models.ice.cover import IceWeather, expected_cover, winter_numbers
from glst.models.ice.distribution import ALL_OR_NOTHING, SPREADS, ice_variables
from glst.models.ice.prior import WIDTHS

_WEIGHT_OF_A_DAY = 2.0  # against the prior; it is low because one day's error is much like the next's
_FOLDS = 4
_STEP = 0.02  # of the widths, for derivatives
_PRIOR_WINTERS = 0.5  # the weight of the spread that a lake has without charts


class Adapted(NamedTuple):
    """One lake's fit."""

    coefficients: np.ndarray
    spread: float
    held_out: np.ndarray  # each day's expected cover, by a fit that has not seen its winter


def adapt_ice(
    air: np.ndarray,
    charted: np.ndarray,
    days: pd.DatetimeIndex,
    latitude: float,
    prior: np.ndarray,
    spread: float,
) -> Adapted:
    """`charted` is each day's share of ice, or NaN. `prior` and `spread` are the lake's without charts."""
    weather = IceWeather.of(air[None], np.array([latitude]), days)
    observed, winters = with_open_summers(charted, air, days), winter_numbers(days, latitude < 0)
    in_season = in_ice_season(charted, days) & np.isfinite(charted)
    scored = np.unique(winters[in_season])
    held_out = np.full(len(days), np.nan)
    for fold in range(min(_FOLDS, len(scored))):
        is_held = np.isin(winters, scored[fold::_FOLDS])
        fitted = fit_coefficients(weather, np.where(is_held, np.nan, observed), prior)
        held_out[is_held] = expected_cover(fitted[None], weather)[0, is_held]
    if len(scored):
        own = measured_spread(held_out[in_season], charted[in_season])
        spread = (len(scored) * own + _PRIOR_WINTERS * spread / len(scored)) / (
            len(scored) + _PRIOR_WINTERS / len(scored)
        )
    return Adapted(fit_coefficients(weather, observed, prior), spread, held_out)


def measured_spread(expected: np.ndarray, observed: np.ndarray) -> float:
    """The least spread whose interval holds 90% of these charts; or the most, if the lake freezes whole."""
    if observed.mean() > 0 and np.mean(observed * (1 - observed)) < 0.1 * observed.mean() * (
        1 - observed.mean()
    ):
        return float(SPREADS[-1])
    for spread in SPREADS[SPREADS < ALL_OR_NOTHING]:
        bounds = ice_variables(expected, np.array(spread), np.array(False))
        percent = (100 * observed).round(1).astype(np.float32)
        if np.mean((bounds["ice_lower"] <= percent) & (percent <= bounds["ice_upper"])) >= 0.9:
            break
    return float(spread)


def fit_coefficients(weather: IceWeather, observed: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The coefficients of least squared error, held near the prior."""
    known = np.isfinite(observed)

    def errors(coefficients: np.ndarray) -> np.ndarray:
        misses = expected_cover(coefficients[None], weather)[0, known] - observed[known]
        return np.concatenate([_WEIGHT_OF_A_DAY * misses, (coefficients - prior) / WIDTHS])

    def slopes(coefficients: np.ndarray) -> np.ndarray:
        steps = _STEP * WIDTHS
        covers = expected_cover(np.vstack([coefficients, coefficients + np.diag(steps)]), weather)[:, known]
        of_days = (covers[1:] - covers[0]).T / steps
        return np.vstack([_WEIGHT_OF_A_DAY * of_days, np.diag(1 / WIDTHS)])

    return least_squares(errors, prior, slopes, method="lm", x_scale=WIDTHS, ftol=1e-4, max_nfev=30).x
