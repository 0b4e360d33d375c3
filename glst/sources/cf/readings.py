"""Daily means of the readings of a logger, a station or a buoy. One rule serves them all.

Each reading counts for the time that is nearer to it than to any other reading of its day. So a missed
reading, or a change of rate, does not pull the mean towards night or noon. For a day with a long gap, the
record's own daily cycle tells the bias that the gap causes. Water is corrected for it. Weather, whose cycle
changes more from day to day, is kept only if that bias is small.
"""

import logging

import numpy as np
import pandas as pd

from glst.sources.cf.quantities import PRECIPITATION, SHORTWAVE, quantity_of

log = logging.getLogger(__name__)

_HOUR, _DAY = 3600, 86_400
_SHORT_GAP = 3 * _HOUR + 60  # a logger's clock may be a little off
_REACHES = (15, 45)  # days either side; the second serves where the first holds too few whole days
_DAYS_FOR_A_CORRECTION = 5  # the cycle of fewer whole days is mostly chance
_DENSEST = 4.0  # degC; colder water sinks as the sun warms it, so its surface has no daily cycle
_LARGEST_BIAS = {"degC": 0.25, "W m-2": 5.0, "m s-1": 0.25, "%": 2.0, "Pa": 50.0}
_FAST = (SHORTWAVE, "surface_net_downward_shortwave_flux", PRECIPITATION)  # most falls within a few hours
_SLOW = ("lst", "ice_concentration")


class _Readings:
    """Readings in order of time, grouped by their UTC day."""

    def __init__(self, seconds: np.ndarray, values: np.ndarray) -> None:
        self.values, self.clock = values.astype(float), seconds % _DAY
        self.numbers, self.starts, self.counts = np.unique(
            seconds // _DAY, return_index=True, return_counts=True
        )
        self.day = np.repeat(np.arange(len(self.starts)), self.counts)  # of each reading
        # The clock is taken as a circle, so the gap after a day's last reading ends at its first.
        last = self.starts + self.counts - 1
        after = np.roll(self.clock, -1) - self.clock
        after[last] = self.clock[self.starts] + _DAY - self.clock[last]
        before = np.roll(after, 1)
        before[self.starts] = after[last]
        self.longest_gap = np.maximum.reduceat(after, self.starts)
        self.weights = (before + after) / (2 * _DAY)

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(self.weights * values, self.starts)

    def are_whole(self, fewest: int) -> np.ndarray:
        """Whether each day has only short gaps, or at least `fewest` readings spread evenly."""
        even_gap = np.where(self.counts == 2, 13 * _HOUR, 1.25 * _DAY / self.counts)
        return (self.longest_gap <= _SHORT_GAP) | ((self.counts >= fewest) & (self.longest_gap <= even_gap))

    def have_all_quarters(self) -> np.ndarray:
        return np.bitwise_or.reduceat(1 << self.clock // (6 * _HOUR), self.starts) == 0b1111

    def are_daily_steps(self) -> np.ndarray:
        """Whether each day has one reading, at the same time as the only one of a day beside it."""
        alone = self.counts == 1
        paired = alone[:-1] & alone[1:] & (np.abs(np.diff(self.clock[self.starts])) <= _HOUR)
        return np.append(paired, False) | np.append(False, paired)

    def biases(self, whole: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What each wanted day's hours would make of the usual daily cycle of the whole days nearby.

        Returns the biases, which are NaN where no whole day is near, and the numbers of those whole days.
        """
        biases, whole_days = np.full(len(whole), np.nan), np.zeros(len(whole), int)
        if not (whole.any() and wanted.any()):
            return biases, whole_days
        known, departures = whole[self.day], self.values - self.means(self.values)[self.day]
        slots, size = (24 * self.day + self.clock // _HOUR)[known], 24 * len(whole)
        with np.errstate(invalid="ignore"):
            cycles = (
                np.bincount(slots, departures[known], size) / np.bincount(slots, minlength=size)
            ).reshape(-1, 24)
        for day in np.flatnonzero(wanted):
            for reach in _REACHES:
                near = slice(*np.searchsorted(self.numbers, self.numbers[day] + [-reach, reach + 1]))
                whole_days[day] = whole[near].sum()
                if whole_days[day] >= _DAYS_FOR_A_CORRECTION:
                    break
            if whole_days[day]:
                hours = np.flatnonzero(np.isfinite(cycles[near]).any(axis=0))
                # A median, so that a storm or a day on deck does not count.
                cycle = np.nanmedian(cycles[near][whole[near]][:, hours], axis=0)
                own = slice(self.starts[day], self.starts[day] + self.counts[day])
                biases[day] = self.weights[own] @ np.interp(self.clock[own] // _HOUR, hours, cycle, period=24)
        return biases, whole_days


def daily_values(
    stamps: np.ndarray, values: np.ndarray, name: str, label: str, are_instants: bool = False
) -> pd.Series:
    """Reduce one place's rows to a value for each UTC day that has a row.

    Parameters
    ----------
    stamps, values : numpy.ndarray
        The rows, in any order. The values are in canonical units, and NaN where there is no reading.
    name : str
        The canonical variable.
    label : str
        What the log calls the record.
    are_instants : bool
        Whether it is known that no row is a daily mean.

    Returns
    -------
    pandas.Series
        By date. NaN on a day that its readings do not cover.
    """
    order = np.argsort(stamps, kind="stable")
    seconds, values = stamps[order].astype("datetime64[s]").astype(np.int64), values[order]
    numbers = np.unique(seconds // _DAY)
    dates = numbers.astype("datetime64[D]").astype("datetime64[ns]")
    if len(numbers) == len(seconds) and not are_instants:
        return pd.Series(values, dates)
    result, present = np.full(len(dates), np.nan), ~np.isnan(values)
    if present.any():
        days = _Readings(seconds[present], values[present])
        # Rows with no reading show that a lone reading is what is left of a day, and not the day's mean.
        are_instants = are_instants or len(seconds) >= 2 * len(numbers) > present.sum()
        result[np.searchsorted(numbers, days.numbers)] = means = _means(days, name, are_instants)
        if len(lost := days.numbers[np.isnan(means)].astype("datetime64[D]")):
            log.warning("%s: %d incomplete days are left missing, first %s", label, len(lost), lost[0])
    return pd.Series(result, dates)


def _means(days: _Readings, name: str, are_instants: bool) -> np.ndarray:
    whole, spread = days.are_whole(4 if name in _FAST else 2), days.have_all_quarters()
    # Samples from one part of a day say nothing of the rest, so none of them counts for more.
    days.weights = np.where((whole | spread)[days.day], days.weights, 1 / days.counts[days.day])
    alone, daily = days.counts == 1, days.are_daily_steps()
    if are_instants:
        daily[:] = False
    elif alone.mean() > 0.5 and not whole.any():
        daily = alone
    dated = daily & (days.clock[days.starts] == 0)  # these are labels of days, and not times
    doubtful = ~whole & ~dated & (daily | spread | (name in _SLOW))
    biases, whole_days = days.biases(whole, doubtful)
    is_corrected = (whole_days >= _DAYS_FOR_A_CORRECTION) & (name == "lst")
    units = quantity.units if (quantity := quantity_of(name)) else ""
    is_small = np.abs(biases) <= _LARGEST_BIAS.get(units, 0 if name == PRECIPITATION else np.inf)
    is_trusted = np.where(np.isnan(biases), daily | (name not in _FAST), is_small)
    means = days.means(days.values)
    means -= np.where(is_corrected & (means > _DENSEST), biases, 0)
    return np.where(whole | dated | is_corrected | (doubtful & is_trusted), means, np.nan)
