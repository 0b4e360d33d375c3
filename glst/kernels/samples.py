"""Turn stored samples into daily means in one pass: unpack, mask, check and add."""

import numpy as np

from glst.kernels.compiling import kernel


@kernel()
def add_samples(
    stored: np.ndarray,
    records: np.ndarray,
    days: np.ndarray,
    weights: np.ndarray,
    linear: tuple[float, float],
    no_value: np.ndarray,
    limits: tuple[float, float],
    sums: np.ndarray,
) -> tuple[int, int]:
    """Add `records` of `stored` (record, cell), weighted, to their `days` of `sums`.

    `linear` is the gain and offset to physical values. A stored number in any (low, high) row of `no_value`
    makes its sum NaN. Returns the record and cell of the first value beyond `limits`, or -1 twice.
    """
    gain, offset = linear
    low, high = np.float32(limits[0]), np.float32(limits[1])
    values = np.empty(stored.shape[1], np.float32)
    for index, record in enumerate(records):
        row, total, weight = stored[record], sums[days[index]], np.float32(weights[index])
        for k in range(len(row)):
            values[k] = row[k] * gain + offset
        for code in range(len(no_value)):
            first, last = no_value[code, 0], no_value[code, 1]
            for k in range(len(row)):
                values[k] = np.float32(np.nan) if (row[k] >= first) & (row[k] <= last) else values[k]
        impossible = False
        for k in range(len(row)):
            impossible |= (values[k] < low) | (values[k] > high)
            total[k] += weight * values[k]
        if impossible:
            return record, int(np.argmax((values < low) | (values > high)))
    return -1, -1
