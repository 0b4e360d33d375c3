"""Screen observations of water temperature."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from glst.kernels import screening as tests
from glst.period import Period
from glst.screening.expected import expected_water

_CODE_JUMP = 5.0  # degC in a day. Less would take a satellite's ice code for a missing code.
_FASTEST_DRIFT = 0.4  # degC per day, over weeks
_NEAR = 0.5  # degC
_FITTED_SPREADS = 3.5
_LEAST_FITTED_RANGE = 2.0  # degC


class Screened(NamedTuple):
    """Observations after screening. Each array is (place, day)."""

    water: np.ndarray  # what is kept, with ice at the freezing point
    reasons: np.ndarray  # why each value was rejected, or 0
    for_fitting: np.ndarray  # `water`, with far values drawn in so that none can pull a fit far


def screen_water(
    observed: np.ndarray,
    days: pd.DatetimeIndex,
    freezing_point: float,
    air: np.ndarray | None = None,
    *,
    on_mesh: bool = False,
) -> Screened:
    """Reject missing codes, stuck sensors, spikes, and values far from both expectation and their neighbours.

    Parameters
    ----------
    observed : numpy.ndarray
        Temperatures (place, day) in degC, NaN where there are none.
    days : pandas.DatetimeIndex
        In rising order.
    freezing_point : float
        In degC. Colder values that are kept are the top of the ice, and count as water at this temperature.
    air : numpy.ndarray, optional
        Air temperature on each day, if the days are consecutive. With it, less is left to chance.
        Scoring goes without, so that nothing like the model decides which of its errors count.
    on_mesh : bool
        Whether the places are a run of a mesh's nodes, which then vouch for each other.

    Returns
    -------
    Screened
    """
    every_day = Period.spanning(days).days
    if len(days) < len(every_day):
        given = every_day.get_indexer(days)
        padded = np.full((len(observed), len(every_day)), np.nan, np.float32)
        padded[:, given] = observed
        screened = screen_water(padded, every_day, freezing_point, on_mesh=on_mesh)
        return Screened(*(each[:, given] for each in screened))

    observed, floor = np.require(observed, np.float32, ["C", "W"]), float(freezing_point)
    reasons, each_place = np.zeros(observed.shape, np.uint8), np.ones(len(observed))
    tests.mark_missing_codes(
        observed, floor, _CODE_JUMP * each_place, _FASTEST_DRIFT, _NEAR * each_place, reasons
    )
    months = days.month.to_numpy(np.int64) - 1
    tests.mark_stuck_water(observed, months, floor, reasons)
    tests.mark_false_ice(observed, months, floor, reasons)

    water = np.maximum(observed, np.float32(floor))
    water[reasons > 0] = np.nan
    value, spread, step = expected_water(water, days, air)
    np.maximum(value, np.float32(floor), out=value)
    anomaly = water - value
    tests.mark_excursions(water, anomaly, spread, step, reasons)
    if on_mesh:
        tests.mark_lone_nodes(anomaly, spread, reasons)
    water[reasons > 0] = np.nan

    # Huber's estimator is least squares on observations that are held within a range of a robust fit.
    reach = np.maximum(np.float32(_FITTED_SPREADS) * spread, np.float32(_LEAST_FITTED_RANGE))
    return Screened(water, reasons, np.clip(water, value - reach, value + reach))
