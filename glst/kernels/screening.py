"""Tests for faulty values in daily series, as (place, day) with NaN where there is no value.

Each test writes its reason into `reasons`, which has the shape of the series, and passes over values that
already have one. docs/screening.md explains the thresholds.
"""

import numpy as np

from glst.kernels.compiling import kernel

KEPT, MISSING_CODE, STUCK, SPIKE, OUTLIER, FALSE_ICE, CLOUD_EDGE = range(7)
ICE_BAND = 0.21  # degC; water this close to its freezing point counts as ice
LEAST_RUN = 5  # equal values in a row, for a sensor to be suspected

_SAME = 1e-4  # interpolation leaves rounding errors on equal values
_LEAST_CODE_JUMPS = 3
CHANCE = 1e-7  # of a run of one value, below which the sensor is stuck
_STUCK_CHANGE = 3.0  # degC that the water must have moved, for a run to do harm
_DENSEST = 4.0  # degC; water under ice is no warmer
_LONGEST_WEATHER_FAULT = 92  # days
_SPREADS = 5  # standard deviations, for a value to be far from what is expected
_LEAST_ANOMALY = 2.0  # degC
_MEMORY_DAYS = 20  # of a lake's temperature anomalies
_LONGEST_UPWELLING_DAYS = 40
_STRONGEST_UPWELLING = 16.0  # degC
_UPWELLING_STEPS = 8  # times the usual daily change; a coast that has upwelling has large ones
_COLDEST_UPWELLING = 3.5  # degC; the deep water of a stratified lake is no colder
_LONGEST_EXCURSION = 400  # values
_STEEP_EDGE = 6.0  # degC between two cells
_LEAST_EDGES = 5
_COLD_EDGE, _EDGE_REACH = 2.0, 2  # degC, and cells on each side
_NEARBY_NODES = 4  # on each side, along the mesh's numbering


@kernel()
def _usable_days(values: np.ndarray, reasons: np.ndarray) -> np.ndarray:
    days, count = np.empty(len(values), np.int64), 0
    for day in range(len(values)):
        days[count] = day
        count += (values[day] == values[day]) & (reasons[day] == KEPT)
    return days[:count]


@kernel()
def _run_edges(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values starts, and then the length of the series."""
    edges, count = np.zeros(len(values) + 1, np.int64), 1
    for index in range(1, len(values)):
        edges[count] = index
        count += abs(values[index] - values[index - 1]) > _SAME
    edges[count] = len(values)
    return edges[: count + 1]


@kernel()
def _is_beyond_chance(lengths: np.ndarray, run: int, reach: int, chance: float = CHANCE) -> bool:
    """Whether a run is too long for chance, given how often the runs within `reach` of it repeat a value.

    Each side is judged alone, since an instrument may have been changed for a finer one.
    """
    repeats = -1.0
    for side in (lengths[max(0, run - reach) : run], lengths[run + 1 : run + 1 + reach]):
        side = side[side > 0]
        if len(side) >= LEAST_RUN:
            # Another stuck run must not count for much. A calm season repeats more than the runs nearby.
            repeats = max(repeats, 1.5 * (1 - len(side) / (np.minimum(side, 30).sum() + 1)))
    return bool(0 < repeats < 1 and repeats ** (lengths[run] - 1) < chance)


@kernel()
def _missing_codes(values: np.ndarray, edges: np.ndarray, jumped_to: np.ndarray) -> list[float]:
    """Values that the series often jumps to and back from, and that are far more common than similar ones."""
    codes = [0.0][:0]
    targets = np.sort(values[edges[:-1]][jumped_to])
    target_edges = _run_edges(targets)
    suspects = np.flatnonzero(np.diff(target_edges) >= _LEAST_CODE_JUMPS)
    if not len(suspects):
        return codes
    ordered, run_values = np.sort(values), values[edges[:-1]]
    distinct = _run_edges(ordered)
    counts = np.diff(distinct)
    for suspect in suspects:
        value, jumps = targets[target_edges[suspect]], target_edges[suspect + 1] - target_edges[suspect]
        rank = np.searchsorted(ordered[distinct[:-1]], value, side="right") - 1
        beside = np.sort(np.concatenate((counts[max(0, rank - 5) : rank], counts[rank + 1 : rank + 6])))
        usual = beside[max(0, len(beside) - 2)]  # the most common of them may be an ice code
        visits = np.count_nonzero(np.abs(run_values - value) <= _SAME)
        if jumps >= visits / 5 and counts[rank] >= 3 * usual + 5:
            codes.append(float(value))
    return codes


@kernel()
def mark_missing_codes(
    series: np.ndarray, floor: float, jump: np.ndarray, drift: float, near: np.ndarray, reasons: np.ndarray
) -> None:
    """Mark the numbers that stand for no value, except where a neighbour is `near` enough to bear one out.

    A change is a jump if it passes `jump`, plus `drift` for each day skipped. Both `jump` and `near` are by
    place. Changes below `floor` do not count.
    """
    for place in range(len(series)):
        days = _usable_days(series[place], reasons[place])
        if len(days) < 2 * _LEAST_CODE_JUMPS:
            continue
        values = series[place][days]
        edges = _run_edges(values)
        jumps = np.zeros(len(edges), np.int8)  # up or down, into each run
        for run in range(1, len(edges) - 1):
            at = edges[run]
            change = max(values[at], floor) - max(values[at - 1], floor)
            if abs(change) > jump[place] + drift * (days[at] - days[at - 1] - 1):
                jumps[run] = np.sign(change)
        for code in _missing_codes(values, edges, jumps[:-1] * jumps[1:] < 0):
            for run in range(len(edges) - 1):
                start, stop = edges[run], edges[run + 1]
                if abs(values[start] - code) > _SAME:
                    continue
                before = abs(values[start - 1] - code) if start else np.inf
                after = abs(values[stop] - code) if stop < len(values) else np.inf
                if min(before, after) > near[place]:
                    reasons[place][days[start:stop]] = MISSING_CODE


@kernel()
def mark_stuck_water(series: np.ndarray, months: np.ndarray, floor: float, reasons: np.ndarray) -> None:
    """Mark runs of one value over which open water would have moved far, as it does in that month."""
    for place in range(len(series)):
        days = _usable_days(series[place], reasons[place])
        values = np.maximum(series[place][days], np.float32(floor))
        edges = _run_edges(values)
        lengths = np.diff(edges)
        runs = [
            run
            for run in range(len(lengths))
            if lengths[run] >= LEAST_RUN and values[edges[run]] > floor + ICE_BAND
        ]
        if not len(runs) or len(lengths) < 2:
            continue
        steps, counts = np.zeros(12), np.zeros(12)
        for index in range(1, len(days)):
            # A fault's own jump must not count for much.
            steps[months[days[index]]] += min(abs(values[index] - values[index - 1]), _STUCK_CHANGE)
            counts[months[days[index]]] += 1
        for run in runs:
            start, stop = edges[run], edges[run + 1]
            own = np.bincount(months[days[start + 1 : stop]], minlength=12)
            usual = (steps + 3 * steps.sum() / counts.sum()) / (counts - own + 3)
            if (own * usual).sum() <= _STUCK_CHANGE:
                continue
            jump = 0.0
            for edge in (start, stop):
                if 0 < edge < len(days) and days[edge] - days[edge - 1] <= 3:
                    jump = max(jump, abs(values[edge] - values[edge - 1]))
            # Under ice, a logger may read any cold value for months, but it gets there gently.
            is_open_water = values[start] > _DENSEST
            if jump > _STUCK_CHANGE or (is_open_water and _is_beyond_chance(lengths, run, 20)):
                reasons[place][days[start:stop]] = STUCK


@kernel()
def _months_too_warm_for_ice(values: np.ndarray, months: np.ndarray, floor: float) -> np.ndarray:
    """The lake's warmest month, and any other in which its open water is warm."""
    is_open = values > floor + ICE_BAND
    open_counts, counts = np.bincount(months, is_open * 1.0, 12), np.bincount(months, minlength=12)
    # A few spikes in a month of ice must not make it a warm one.
    warmth = np.bincount(months, (values - floor) * is_open, 12) / np.maximum(open_counts, 1 + counts / 5)
    is_peak = (warmth == warmth.max()) & (np.roll(warmth, 1) > 0) & (np.roll(warmth, -1) > 0)
    return (warmth > 14) | (is_peak & (warmth > 5))


@kernel()
def mark_false_ice(series: np.ndarray, months: np.ndarray, floor: float, reasons: np.ndarray) -> None:
    """Mark stretches at or below freezing that lie next to water too warm to freeze, or in high summer."""
    for place in range(len(series)):
        days = _usable_days(series[place], reasons[place])
        values, stop = series[place][days], 0
        if not (values <= floor + ICE_BAND).any():
            continue
        is_summer = _months_too_warm_for_ice(values, months[days], floor)
        while stop < len(days):
            start, in_summer = stop, False
            while stop < len(days) and values[stop] <= floor + ICE_BAND:
                in_summer |= is_summer[months[days[stop]]]
                stop += 1
            if stop == start:
                stop += 1
                continue
            # How warm the water is on each side, less what it could lose in the days between.
            before = after = -np.inf
            if start:
                before = values[max(0, start - 3) : start].min() - 0.5 * (days[start] - days[start - 1] - 1)
            if stop < len(days):
                after = values[stop : stop + 3].min() - 0.5 * (days[stop] - days[stop - 1] - 1)
            is_cloud = (
                0 < start < stop < min(start + 3, len(days))
                and days[stop] - days[start - 1] < 7
                and values[start:stop].max() < floor - 1
                and min(values[start - 1], values[stop]) > floor + 1.5
            )
            if in_summer or is_cloud or max(before, after) > floor + 8:
                reasons[place][days[start:stop]] = FALSE_ICE


@kernel()
def _surprise(anomaly: np.ndarray, days: np.ndarray, at: int, by: int, spread: float, step: float) -> float:
    """How far one value is from what another foretells, where 1 is the most that real water manages."""
    if not 0 <= by < len(days):
        return anomaly[at] / max(6.0, _SPREADS * spread)
    kept = np.exp(-abs(days[at] - days[by]) / _MEMORY_DAYS)
    unknown = np.sqrt(1 - kept**2)
    return (anomaly[at] - kept * anomaly[by]) / max(2 + 4 * unknown, _SPREADS * max(spread * unknown, step))


@kernel()
def _could_be_upwelling(
    water: np.ndarray, anomaly: np.ndarray, days: np.ndarray, first: int, last: int, step: float
) -> bool:
    """Upwelling takes more than a day to come or to go, and lasts for days or weeks."""
    span, depth = days[last] - days[first] + 1, -anomaly[first : last + 1].min()
    if span > _LONGEST_UPWELLING_DAYS or water[first : last + 1].min() < _COLDEST_UPWELLING:
        return False
    if span > 2 or depth < _UPWELLING_STEPS * step:
        return True
    if first == 0 or last + 1 == len(days) or days[last + 1] - days[first - 1] > span + 2:
        return depth < _STRONGEST_UPWELLING  # its start and end may lie in the days that are not observed
    # After a cloud the water is at once as it was before.
    level = max(anomaly[max(0, first - 3) : first].max(), anomaly[last + 1 : last + 4].max())
    return level - min(anomaly[first - 1], anomaly[last + 1]) > 0.2 * (depth + level)


@kernel()
def _end_of_excursion(
    anomaly: np.ndarray, days: np.ndarray, first: int, trusted: int, spread: np.ndarray, step: np.ndarray
) -> int:
    """If `first` jumps away from the `trusted` value, the last value before the jump back; or else -1."""
    away = _surprise(anomaly, days, first, trusted, spread[days[first]], step[days[first]])
    if abs(away) <= 1:
        return -1
    sign, follows_gap = np.sign(away), trusted < 0 or days[first] - days[trusted] > _MEMORY_DAYS
    for at in range(first, min(first + _LONGEST_EXCURSION, len(days))):
        # Jumps tell a spike, but a longer stretch must also be unusual for the season.
        unusual = _LEAST_ANOMALY if at <= first + 1 else max(_LEAST_ANOMALY, 2 * spread[days[at]])
        if sign * anomaly[at] < unusual:
            return -1
        if sign * _surprise(anomaly, days, at, at + 1, spread[days[at]], step[days[at]]) > 1:
            # No jump in was seen, so the jump back must undo most of the anomaly.
            is_partial = follows_gap and at + 1 < len(days) and anomaly[at + 1] / anomaly[at] > 0.4
            return -1 if is_partial else at
    return -1


@kernel()
def mark_excursions(
    water: np.ndarray, anomaly: np.ndarray, spread: np.ndarray, step: np.ndarray, reasons: np.ndarray
) -> None:
    """Mark stretches that jump away from their neighbours, stay far from what is expected, and jump back.

    `spread` and `step` are the standard deviations of the anomaly, and of its change in a day.
    """
    for place in range(len(water)):
        days = _usable_days(water[place], reasons[place])
        values, own = water[place][days], anomaly[place][days]
        first, trusted = 0, -1
        while first < len(days):
            last = -1
            if abs(own[first]) >= _LEAST_ANOMALY:
                last = _end_of_excursion(own, days, first, trusted, spread[place], step[place])
            if last >= 0 and (
                own[first] > 0
                or not _could_be_upwelling(values, own, days, first, last, step[place, days[first]])
            ):
                reasons[place][days[first : last + 1]] = SPIKE if days[last] - days[first] < 3 else OUTLIER
                first = last + 1
            else:
                first, trusted = first + 1, first


@kernel()
def mark_lone_nodes(anomaly: np.ndarray, spread: np.ndarray, reasons: np.ndarray) -> None:
    """Mark large anomalies that neither the nodes nearby nor the days before and after share."""
    nodes, days = anomaly.shape
    for node in range(nodes):
        for day in range(days):
            own = anomaly[node, day]
            if not abs(own) > max(4, 3 * spread[node, day]) or reasons[node, day]:
                continue
            seen = shared = 0
            for other in range(max(0, node - _NEARBY_NODES), min(nodes, node + _NEARBY_NODES + 1)):
                if other != node and not np.isnan(anomaly[other, day]):
                    seen += 1
                    shared += anomaly[other, day] / own > 0.4
            for other in range(max(0, day - 2), min(days, day + 3)):
                shared += other != day and anomaly[node, other] / own > 0.4
            if seen >= 3 and not shared:
                reasons[node, day] = OUTLIER


@kernel()
def mark_stuck_weather(
    series: np.ndarray, at_rest: np.ndarray, least_run: int, chance: float, reasons: np.ndarray
) -> None:
    """Mark runs of one value that are too long for chance, given how often the series repeats itself.

    Values that are `at_rest`, as rain is on a dry day, may repeat for any time.
    """
    for place in range(len(series)):
        days = _usable_days(series[place], reasons[place])
        if len(days) <= LEAST_RUN:
            continue
        edges = _run_edges(series[place][days])
        lengths = np.diff(edges) * ~at_rest[place][days[edges[:-1]]]
        for run in np.flatnonzero(lengths >= least_run):
            if _is_beyond_chance(lengths, int(run), 150, chance):
                reasons[place][days[edges[run] : edges[run + 1]]] = STUCK


@kernel()
def mark_weather_spikes(series: np.ndarray, least: float, reasons: np.ndarray) -> None:
    """Mark stretches that jump out and back by `least` or more, and far more than those weeks do."""
    for place in range(len(series)):
        days = _usable_days(series[place], reasons[place])
        values = series[place][days]
        for first in range(1, len(days) - 1):
            away = values[first] - values[first - 1]
            if abs(away) < least or reasons[place, days[first - 1]]:
                continue
            steps = np.abs(np.diff(values[max(0, first - 20) : first + 21]))
            limit = max(least, 5 * np.sort(steps)[3 * len(steps) // 4])
            if abs(away) < limit or days[first] - days[first - 1] > 3:
                continue
            for last in range(first, min(first + _LONGEST_WEATHER_FAULT, len(days) - 1)):
                if np.sign(away) * (values[last] - values[first - 1]) < limit / 2:
                    break  # it came back gently, as weather does
                if np.sign(away) * (values[last] - values[last + 1]) >= limit:
                    reasons[place][days[first : last + 1]] = SPIKE if last - first < 3 else OUTLIER
                    break


@kernel()
def code_of_map(field: np.ndarray) -> float:
    """The one value that lies on one side of nearly all of a map's steep edges, or NaN if there is none.

    Real fronts have other temperatures all along them. Land or cloud that is written as a number has one.
    """
    sides = []
    for row in range(field.shape[0]):
        for column in range(field.shape[1]):
            here = field[row, column]
            for beside in (field[max(row - 1, 0), column], field[row, max(column - 1, 0)]):
                if abs(here - beside) > _STEEP_EDGE:
                    sides.append(here)
                    sides.append(beside)
    if len(sides) < 2 * _LEAST_EDGES:
        return np.nan
    ordered = np.sort(np.array(sides))
    edges = _run_edges(ordered)
    counts = np.diff(edges)
    most, next_most = np.sort(counts)[-1], np.sort(counts)[-2]
    return ordered[edges[counts.argmax()]] if most >= max(0.4 * len(sides), 2 * next_most) else np.nan


@kernel()
def cold_edges(field: np.ndarray) -> np.ndarray:
    """The numbers of a map's cells that touch a gap, and are far colder than most of the cells round them."""
    rows, columns = field.shape
    found = [0][:0]
    for row in range(rows):
        for column in range(columns):
            here = field[row, column]
            if here != here:
                continue
            known = warmer = 0
            touches_gap = False
            for near_row in range(max(row - _EDGE_REACH, 0), min(row + _EDGE_REACH + 1, rows)):
                for near_column in range(
                    max(column - _EDGE_REACH, 0), min(column + _EDGE_REACH + 1, columns)
                ):
                    value = field[near_row, near_column]
                    known += value == value
                    warmer += value > here + _COLD_EDGE
                    touches_gap |= (
                        value != value and abs(near_row - row) <= 1 and abs(near_column - column) <= 1
                    )
            if touches_gap and 2 * warmer >= max(known - 1, 1):
                found.append(row * columns + column)
    return np.array(found)
