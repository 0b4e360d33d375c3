"""The one interpolation kernel, and the filling of gaps in its results."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from glst.kernels.compiling import kernel

_STRIP = 2048  # columns summed at once, so that the running sums stay in cache
_TRANSPOSED_ROWS = 64  # rows transposed at once, for the same reason
_WEATHER_DAYS = 4  # the time scale on which one day's anomaly fades


class Weights(NamedTuple):
    """Sparse weights from cells to nodes, with a row for each node.

    Row n is `cells[starts[n]:starts[n + 1]]`. Its entries from `spares[n]` on are used only
    where the valid cells before them hold no more than `least_share` of the weight.
    """

    starts: np.ndarray
    spares: np.ndarray
    cells: np.ndarray
    shares: np.ndarray
    least_share: float = 0.0


def sparse_shares(
    shares: np.ndarray, rows: np.ndarray, cells: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    """A matrix of the positive shares. The three arrays are broadcast."""
    shares, rows, cells = np.broadcast_arrays(shares, rows, cells)
    kept = shares > 0
    return sparse.csr_array((shares[kept], (rows[kept], cells[kept])), shape=shape)


def weights_of(own: sparse.csr_array, spare: sparse.csr_array | None = None) -> Weights:
    """Make `Weights` from a matrix (node, cell), and another of the cells to use where those are missing."""
    both = own if spare is None else sparse.hstack([own, spare], format="csr")
    both.sort_indices()
    starts = both.indptr.astype(np.int64)
    cells = (both.indices % own.shape[1]).astype(np.int32)
    return Weights(starts, starts[:-1] + np.diff(own.indptr), cells, both.data.astype(np.float32))


@kernel(error_model="numpy")
def _weighted_mean(
    cells: np.ndarray, shares: np.ndarray, least: float, values: np.ndarray, first: int, sums: np.ndarray
) -> int:
    """Leave the mean over valid cells in `sums[0]`, and count the columns that have none."""
    total, weight = sums[0], sums[1]
    sums[:] = 0
    for cell, share in zip(cells, shares):  # noqa: B905 (numba's zip has no `strict`)
        row = values[cell, first : first + len(total)]
        for k in range(len(row)):
            valid = row[k] == row[k]
            total[k] += share * row[k] if valid else np.float32(0)
            weight[k] += share if valid else np.float32(0)
    missing = 0
    for k in range(len(total)):
        total[k] = total[k] / weight[k] if weight[k] > np.float32(least) else np.float32(np.nan)
        missing += total[k] != total[k]
    return missing


@kernel()
def interpolate(weights: Weights, values: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Interpolate `values` (cell, column) to `nodes`. Cells that are NaN are left out of the mean."""
    columns = values.shape[1]
    result = np.empty((len(nodes), columns), np.float32)
    for first in range(0, columns, _STRIP):
        width = min(_STRIP, columns - first)
        sums = np.empty((2, width), np.float32)
        for index, node in enumerate(nodes):
            own = slice(weights.starts[node], weights.spares[node])
            spare = slice(weights.spares[node], weights.starts[node + 1])
            out = result[index, first : first + width]
            missing = _weighted_mean(
                weights.cells[own], weights.shares[own], weights.least_share, values, first, sums
            )
            for k in range(width):
                out[k] = sums[0, k]
            if missing and spare.stop > spare.start:
                _weighted_mean(weights.cells[spare], weights.shares[spare], 0.0, values, first, sums)
                for k in range(width):
                    out[k] = out[k] if out[k] == out[k] else sums[0, k]
    return result


@kernel()
def scatter(values: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """Do `out[:, places] = values.T`, faster than numpy does."""
    for first in range(0, len(places), _TRANSPOSED_ROWS):
        some, rows = places[first : first + _TRANSPOSED_ROWS], values[first : first + _TRANSPOSED_ROWS]
        for column in range(len(out)):
            line = out[column]
            for row in range(len(some)):
                line[np.uint32(some[row])] = rows[row, column]


@kernel()
def fill_gaps(series: np.ndarray) -> np.ndarray:
    """Fill NaN in `series` (node, day, variable) in place: linearly, and with a constant at the two ends.

    Returns the length of the longest gap, at any node, that each (day, variable) lay in.
    """
    nodes, days, variables = series.shape
    longest = np.zeros((days, variables), np.int32)
    for node in range(nodes):
        for variable in range(variables):
            values = series[node, :, variable]
            start = 0
            for stop in range(days + 1):
                if stop < days and np.isnan(values[stop]):
                    continue
                if stop > start:
                    before = values[start - 1] if start > 0 else values[min(stop, days - 1)]
                    after = values[stop] if stop < days else before
                    for day in range(start, stop):
                        values[day] = before + (after - before) * (day - start + 1) / (stop - start + 1)
                        longest[day, variable] = max(longest[day, variable], stop - start)
                start = stop + 1
    return longest


@kernel()
def fill_long_gaps(
    series: np.ndarray, normal: np.ndarray, calendar: np.ndarray, limits: np.ndarray, short: int
) -> None:
    """Fill the gaps of more than `short` days in `series` (node, day, variable), in place.

    A gap of n days gets the `normal` (node, variable, calendar day) plus an anomaly. The anomaly changes
    linearly from its mean over the n days before the gap to its mean over the n days after. Near each end,
    the anomaly of the nearest known day is blended in, so that the series has no jump.
    """
    nodes, days, variables = series.shape
    for node in range(nodes):
        for variable in range(variables):
            usual = normal[node, variable][calendar]
            anomaly, start = series[node, :, variable] - usual, 0
            for stop in range(days + 1):
                if stop < days and np.isnan(anomaly[stop]):
                    continue
                length = stop - start
                if short < length < days:
                    before, after = (
                        anomaly[max(0, start - length) : start][::-1],
                        anomaly[stop : stop + length],
                    )
                    before, after = before if start else after, after if stop < days else before
                    first, last = np.nanmean(before), np.nanmean(after)
                    for step in range(1, length + 1):
                        share, day = step / (length + 1), start + step - 1
                        fade_before = np.exp(-step / _WEATHER_DAYS) if start > 0 else 0.0
                        fade_after = np.exp((step - length - 1) / _WEATHER_DAYS) if stop < days else 0.0
                        from_before = first + (before[0] - first) * fade_before
                        from_after = last + (after[0] - last) * fade_after
                        value = usual[day] + (1 - share) * from_before + share * from_after
                        series[node, day, variable] = min(
                            max(value, limits[0, variable]), limits[1, variable]
                        )
                start = stop + 1
