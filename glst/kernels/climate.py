"""Loops over daily series, for the climate analyses. NaN is a day with no value."""

import numpy as np

from glst.kernels.compiling import kernel

# Hobday et al. (2016)
_HALF_WINDOW = 5
_HALF_SMOOTHING = 15
_LEAST_DAYS = 5
_LONGEST_BREAK = 2
_LONGEST_HALF_SEASON = 270  # days from the peak to a crossing


@kernel()
def sum_groups(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Sums and counts (group, 2, cell) of `values` (day, cell). A day of group -1 is left out."""
    result = np.zeros((count, 2, values.shape[1]), np.float32)
    for day, group in enumerate(groups):
        if group >= 0:
            row, sums, counts = values[day], result[group, 0], result[group, 1]
            for k in range(len(row)):
                sums[k] += row[k] if row[k] == row[k] else np.float32(0)
                counts[k] += np.float32(row[k] == row[k])
    return result


@kernel()
def seasonal_thresholds(years: np.ndarray, share: float, least_share: float) -> np.ndarray:
    """The smoothed mean and quantile (2, calendar day) of `years` (calendar day, year)."""
    days, pool = len(years), np.empty((2 * _HALF_WINDOW + 1) * years.shape[1], np.float32)
    raw = np.full((2, days), np.nan)
    for day in range(days):
        count, total = 0, 0.0
        for other in range(day - _HALF_WINDOW, day + _HALF_WINDOW + 1):
            for value in years[other % days]:
                if value == value:
                    pool[count], count, total = value, count + 1, total + value
        if count >= least_share * len(pool) and count > 1:
            raw[0, day], raw[1, day] = total / count, _quantile(pool[:count], share, total / count)
    smooth = np.zeros((2, days))
    for day in range(days):
        for other in range(day - _HALF_SMOOTHING, day + _HALF_SMOOTHING + 1):
            smooth[0, day] += raw[0, other % days]
            smooth[1, day] += raw[1, other % days]
    return smooth / (2 * _HALF_SMOOTHING + 1)


@kernel()
def _quantile(pool: np.ndarray, share: float, mean: float) -> float:
    """Like numpy's quantile, but for a high one it sorts only the values above the mean. Alters `pool`."""
    position = share * (len(pool) - 1)
    below, kept = int(position), 0
    if np.sum(pool > mean) >= len(pool) - below:
        for value in pool:
            pool[kept] = value
            kept += value > mean
        below, pool = below - (len(pool) - kept), pool[:kept]
    ordered = np.partition(pool, below)
    return ordered[below] + (position % 1) * (ordered[below + 1 :].min() - ordered[below])


@kernel()
def mark_events(hot: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Runs of five hot days or more, joined across breaks of up to two known days."""
    marked, start, last_end = np.zeros(len(hot), np.bool_), 0, -1
    for day in range(len(hot) + 1):
        if day < len(hot) and hot[day]:
            continue
        if day - start >= _LEAST_DAYS:
            joined = last_end >= 0 and start - last_end <= _LONGEST_BREAK and known[last_end:start].all()
            marked[last_end if joined else start : day] = True
            last_end = day
        start = day + 1
    return marked


@kernel()
def crossings(values: np.ndarray, summers: np.ndarray, edges: np.ndarray, level: float) -> np.ndarray:
    """Each year's first day above `level`, first day below it again, and number of warm days, as (3, year).

    `summers` has the first day and the end of the weeks in which each year's peak lies. Year `k` runs from
    `edges[k]` to `edges[k + 1]`. A warm spell that lasts through a winter is divided between the years there.
    """
    result = np.full((3, len(summers)), np.nan, np.float32)
    for year, (first, end) in enumerate(summers):
        if first < 0 or end > len(values) or np.isnan(values[first:end]).any():
            continue
        start, stop = edges[year], edges[year + 1]
        peak = first + np.argmax(values[first:end])
        if values[peak] <= level:
            if not (values[max(start, 0) : stop] > level).any():
                result[2, year] = 0
            continue
        before, rose = _end_of_spell(values, peak, -1, level)
        after, fell = _end_of_spell(values, peak, 1, level)
        result[0, year] = before + 1 if rose else np.nan
        result[1, year] = after if fell else np.nan
        began_warm = not rose and before < start
        # A record that stops in January may only have missed the crossing, unless its whole year was warm.
        ended_warm = not fell and after >= stop and (before < start or after - peak == _LONGEST_HALF_SEASON)
        if rose and fell:
            result[2, year] = after - before - 1
        elif (rose or began_warm) and (fell or ended_warm):
            length = (after if fell else stop) - (before + 1 if rose else start)
            result[2, year] = min(length, stop - start)
    return result


@kernel()
def _end_of_spell(values: np.ndarray, peak: int, step: int, level: float) -> tuple[int, bool]:
    """The day on which a walk from the peak stops, and whether that is because the water is cold."""
    day = peak
    while 0 <= day < len(values) and abs(day - peak) < _LONGEST_HALF_SEASON and values[day] > level:
        day += step
    return day, 0 <= day < len(values) and values[day] <= level
