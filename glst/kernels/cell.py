"""The LSTM cell that inference and training share. Each vector lane holds one node, or one sample.

With gates i, f, g, o = W [x, h] + b, as in Keras:

    c <- sigmoid(f) c + sigmoid(i) tanh(g)        h <- sigmoid(o) tanh(c)

Arrays here are rows of vectors. Row 4 u + k of the gates is gate k of unit u.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from glst.kernels.lanes import LANES, at_least, at_most, load, spread, store

BLOCK = 8  # sums that are kept in registers together: the four gates of two units
# The cell uses sigmoid(z) = (1 + tanh(z / 2)) / 2, so the weights of three gates are halved beforehand.
GATE_SCALES = np.array([0.5, 0.5, 1, 0.5], np.float32)


class Layer(NamedTuple):
    """One layer's weights as Keras holds them: (inputs, 4 units), (units, 4 units) and (4 units,)."""

    kernel: np.ndarray
    recurrent: np.ndarray
    bias: np.ndarray


def padded_units(layer: Layer) -> int:
    """A layer's units, rounded up to fill whole blocks. The added unit has no weights, and stays at 0."""
    return 2 * math.ceil(len(layer.recurrent) / 2)


def pad_rows(matrix: np.ndarray, rows: int) -> np.ndarray:
    """The matrix, with rows of zeros added to give it this many."""
    return np.pad(matrix, [(0, rows - len(matrix)), (0, 0)])


def gate_matrix(layer: Layer, inputs: int) -> np.ndarray:
    """The bias, the kernel and the recurrent kernel as rows of one padded matrix, with a column per gate."""
    units = padded_units(layer)
    rows = np.vstack([layer.bias, pad_rows(layer.kernel, inputs), pad_rows(layer.recurrent, units)])
    gates = rows.reshape(len(rows), 4, -1)
    gates = np.pad(gates, [(0, 0), (0, 0), (0, units - gates.shape[2])])
    return gates.swapaxes(1, 2).reshape(len(rows), -1)


def in_blocks(matrix: np.ndarray) -> np.ndarray:
    """A matrix in the order in which `add_rows` reads it: all rows of eight columns, then the next eight."""
    padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % BLOCK)])
    return padded.reshape(len(matrix), -1, BLOCK).swapaxes(0, 1).ravel()


@njit(forceinline=True)
def add_rows(sums: Any, weights: np.ndarray, at: int, rows: np.ndarray, first: int, count: int) -> Any:
    """Add `count` rows, each times its eight weights, to eight sums. The first row's weights are `at`."""
    for row in range(count):
        x, w = load(rows, first + row), spread_block(weights, at + BLOCK * row)
        a, b, c, d, e, f, g, h = sums
        a, b, c, d = a + x * w[0], b + x * w[1], c + x * w[2], d + x * w[3]
        sums = a, b, c, d, e + x * w[4], f + x * w[5], g + x * w[6], h + x * w[7]
    return sums


@njit(forceinline=True)
def spread_block(weights: np.ndarray, at: int) -> Any:
    """Eight weights, each repeated in every lane of a vector."""
    a, b = spread(weights, at), spread(weights, at + 1)
    c, d = spread(weights, at + 2), spread(weights, at + 3)
    e, f = spread(weights, at + 4), spread(weights, at + 5)
    return a, b, c, d, e, f, spread(weights, at + 6), spread(weights, at + 7)


@njit(forceinline=True)
def load_block(rows: np.ndarray, at: int) -> Any:
    """Eight rows, from row `at`."""
    a, b, c, d = load(rows, at), load(rows, at + 1), load(rows, at + 2), load(rows, at + 3)
    return a, b, c, d, load(rows, at + 4), load(rows, at + 5), load(rows, at + 6), load(rows, at + 7)


@njit(forceinline=True)
def store_block(rows: np.ndarray, at: int, values: Any) -> None:
    """Write eight rows, from row `at`."""
    for index in range(BLOCK):
        store(rows, at + index, values[index])


@njit(forceinline=True)
def read_day(series: np.ndarray, start: int, day: int, rows: np.ndarray, first_row: int) -> None:
    """Copy one day of `series` (node, day, input) into rows, for the nodes from `start`."""
    for lane in range(min(LANES, len(series) - start)):
        for column in range(series.shape[2]):
            rows[first_row + column, lane] = series[start + lane, day, column]


@njit(forceinline=True)
def _tanh_ratio(z: Any) -> tuple[Any, Any]:
    """Numerator and denominator of a minimax fit to tanh, within 1e-6 everywhere and never beyond 1."""
    z = at_least(at_most(z, 7.0), -7.0)
    s = z * z
    numerator = (((s * 2.7607804576e-2 + 15.995667636) * s + 864.22187482) * s + 7024.9239691) * z
    return numerator, ((s + 148.03074706) * s + 3205.7689753) * s + 7024.9542695


@njit(forceinline=True)
def _gated(rows: np.ndarray, gate: int, value: int, value_out: int, keep: bool) -> Any:
    """2 sigmoid(gate) tanh(value). With `keep`, the two factors are stored in rows `gate` and `value_out`."""
    p, q = _tanh_ratio(load(rows, gate))
    r, s = _tanh_ratio(load(rows, value))
    if not keep:
        return (p + q) * r / (q * s)
    inverse = 1.0 / (q * s)  # division is slow, so both factors share one
    twice_sigmoid, tanh = (p + q) * s * inverse, r * q * inverse
    store(rows, gate, twice_sigmoid * 0.5)
    store(rows, value_out, tanh)
    return twice_sigmoid * tanh


@njit(forceinline=True)
def activate(
    rows: np.ndarray, gates: int, old_cells: int, cells: int, hidden: int, units: int, fresh: bool, keep: bool
) -> None:
    """From the gates' sums, compute the new cell and hidden states. The integers are their first rows.

    A `fresh` state is all zeros. With `keep`, the activated gates replace their sums, and tanh of the cell
    state is stored after that state: the backward pass needs both.
    """
    # Short loops, each over all units, let the processor overlap the long chains of arithmetic.
    for unit in range(units):
        at = gates + 4 * unit
        store(rows, hidden + unit, _gated(rows, at, at + 2, at + 2, keep))
    for unit in range(units):
        twice = load(rows, hidden + unit)
        if not fresh:
            p, q = _tanh_ratio(load(rows, gates + 4 * unit + 1))
            twice_forget = (p + q) / q
            twice += twice_forget * load(rows, old_cells + unit)
            if keep:
                store(rows, gates + 4 * unit + 1, twice_forget * 0.5)
        store(rows, cells + unit, twice * 0.5)
    for unit in range(units):
        at = cells + unit
        store(rows, hidden + unit, _gated(rows, gates + 4 * unit + 3, at, at + units, keep) * 0.5)
