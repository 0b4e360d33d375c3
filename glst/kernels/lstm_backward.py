"""The backward pass of training through one LSTM layer, which reads the tape in reverse."""

import numpy as np
from numba import njit, prange

from glst.kernels.cell import BLOCK, add_rows, spread_block, store_block
from glst.kernels.compiling import kernel
from glst.kernels.lanes import LANES, lane_sum, load, store, zero_rows
from glst.kernels.tape import (
    ZEROS,
    LayerPass,
    add_sums,
    batch_sum,
    dropout_mask,
    fetch_rows,
    record,
    tiles_of,
)

_RECORDS = 40  # whose weights' slopes are summed together, while they are still in the cache


@kernel(parallel=True)
def backward(
    layer: LayerPass, below: LayerPass, weights: np.ndarray, output_slopes: np.ndarray, gradient: np.ndarray
) -> None:
    """Put the slopes of a stage's weights in `gradient`, and pass on those of the layer `below`'s output.

    The last layer starts from `output_slopes` (sample, day).
    """
    _take_transposed(layer, weights)
    if layer.epsilon:
        _back_through_normalisation(layer, gradient)
    for piece in prange(len(layer.sums)):
        _backward_piece(layer, below, output_slopes, np.int64(piece))  # type: ignore[arg-type]
    _join_pieces(layer, gradient)


@njit
def _take_transposed(layer: LayerPass, weights: np.ndarray) -> None:
    for index, position in enumerate(layer.transposed_at):
        layer.transposed[index] = weights[position]


@njit(error_model="numpy")
def _back_through_normalisation(layer: LayerPass, gradient: np.ndarray) -> None:
    """Each value also moves the batch's moments, which adds a linear correction to its slope."""
    for unit in range(layer.units):
        mean, deviation = layer.moments[0, unit], np.sqrt(layer.moments[1, unit] + layer.epsilon)
        beta_slope = batch_sum(layer, 0, unit)
        gamma_slope = (batch_sum(layer, 1, unit) - mean * beta_slope) / deviation
        gradient[layer.output_at[0, unit]], gradient[layer.output_at[1, unit]] = gamma_slope, beta_slope
        share = -layer.gain_and_offset[0, unit] / (layer.samples * layer.days)
        layer.correction[0, unit] = share * gamma_slope / deviation
        layer.correction[1, unit] = share * (beta_slope - gamma_slope * mean / deviation)


@njit
def _join_pieces(layer: LayerPass, gradient: np.ndarray) -> None:
    pieces, positions = layer.gradient.reshape(len(layer.sums), -1), layer.matrix_at.reshape(-1)
    total = pieces[0]
    for piece in pieces[1:]:
        for index in range(len(total)):
            total[index] += piece[index]
    for index, position in enumerate(positions):
        gradient[position] = total[index]
    if layer.is_last:
        for unit in range(layer.units):
            gradient[layer.output_at[0, unit]] = batch_sum(layer, 1, unit)
        gradient[layer.output_at[1, 0]] = batch_sum(layer, 0, 0)


@njit
def _backward_piece(layer: LayerPass, below: LayerPass, output_slopes: np.ndarray, piece: int) -> None:
    inputs, units = layer.inputs, layer.units
    # The slopes that come back from the next day.
    hidden_slopes, cell_slopes = zero_rows(units + BLOCK), zero_rows(units)
    input_slopes, mask = zero_rows(inputs + BLOCK), zero_rows(inputs)
    kernel_weights = -(-units // BLOCK) * BLOCK * 4 * units
    layer.gradient[piece] = 0
    if layer.is_last:
        layer.sums[piece] = 0
    if not layer.is_first:
        below.sums[piece] = 0
    first_tile, end_tile = tiles_of(layer, piece)
    unsummed = end_tile * layer.days  # the records from here on are in the gradient
    for tile in range(end_tile - 1, first_tile - 1, -1):
        hidden_slopes[:] = 0
        cell_slopes[:] = 0
        for day in range(layer.days - 1, -1, -1):
            now = record(layer, tile, day)
            if layer.is_last:
                _read_head_slopes(layer, tile, day, output_slopes)
            _gate_slopes(layer, tile, day, hidden_slopes, cell_slopes)
            if day:
                _times_transposed(layer, 0, now, hidden_slopes, units)
            if not layer.is_first:
                _times_transposed(layer, kernel_weights, now, input_slopes, inputs)
                dropout_mask(below, tile, day, mask)
                first = record(below, tile, day) + below.slopes
                for unit in range(inputs):
                    store(below.tape, first + unit, load(input_slopes, unit) * load(mask, unit))
            number = tile * layer.days + day
            if unsummed - number == _RECORDS or (tile == first_tile and day == 0):
                _add_gradient(layer, piece, number, unsummed)
                unsummed = number
        if layer.is_last:
            add_sums(layer, piece, tile, layer.slopes)
        if not layer.is_first:
            add_sums(below, piece, tile, below.slopes)


@njit(forceinline=True)
def _read_head_slopes(layer: LayerPass, tile: int, day: int, output_slopes: np.ndarray) -> None:
    """The head adds up the units' outputs, so each has the slope of the sum."""
    tape, first = layer.tape, record(layer, tile, day) + layer.slopes
    for lane in range(min(LANES, layer.samples - tile * LANES)):
        tape[first, lane] = output_slopes[tile * LANES + lane, day]
    for unit in range(1, layer.units):
        store(tape, first + unit, load(tape, first))


@njit(forceinline=True)
def _gate_slopes(
    layer: LayerPass, tile: int, day: int, hidden_slopes: np.ndarray, cell_slopes: np.ndarray
) -> None:
    """Replace a record's gates by their slopes, and move `cell_slopes` back by a day."""
    tape, now, present = layer.tape, record(layer, tile, day), load(layer.present, tile)
    gains, correction, units = layer.gain_and_offset, layer.correction, layer.units
    for unit in range(units):
        row, at = now + unit, now + layer.gates + 4 * unit
        i, f, g, o = load(tape, at), load(tape, at + 1), load(tape, at + 2), load(tape, at + 3)
        h, tanh_c = load(tape, row + layer.hidden), load(tape, row + layer.cells + units)
        from_above = load(tape, row + layer.slopes) * gains[0, unit] + h * correction[0, unit]
        dh = (from_above + correction[1, unit]) * present + load(hidden_slopes, unit)
        dc = load(cell_slopes, unit) + dh * (o - h * tanh_c)
        store(tape, at, dc * g * (i - i * i))
        store(tape, at + 2, dc * i * (1.0 - g * g))
        store(tape, at + 3, dh * (h - h * o))
        if day:
            store(tape, at + 1, dc * load(tape, row - layer.record_size + layer.cells) * (f - f * f))
            store(cell_slopes, unit, dc * f)
        else:
            store(tape, at + 1, 0.0)


@njit(forceinline=True)
def _times_transposed(layer: LayerPass, at: int, now: int, result: np.ndarray, count: int) -> None:
    """Multiply a record's gate slopes by a transposed kernel of `count` rows, whose weights start `at`."""
    tape, gates, size = layer.tape, 4 * layer.units, layer.record_size
    for first in range(0, count, BLOCK):
        sums = spread_block(ZEROS, 0)
        for gate in range(0, gates, BLOCK):
            done = first * gates // BLOCK + gate
            fetch_rows(tape, now - 2 * size, size, done, count * gates // BLOCK)
            sums = add_rows(sums, layer.transposed, at + done * BLOCK, tape, now + layer.gates + gate, BLOCK)
        store_block(result, first, sums)


@njit
def _add_gradient(layer: LayerPass, piece: int, first: int, end: int) -> None:
    """Add the products of these records' gate slopes with what the gates read."""
    gradient, size, inputs = layer.gradient[piece], layer.record_size, layer.inputs
    numbers = np.arange(first, end)
    records, with_yesterday = numbers * size, numbers[numbers % layer.days > 0] * size
    for gate in range(0, 4 * layer.units, 4):
        at = layer.gates + gate
        _add_products(gradient, 0, gate, layer.tape, records, 0, 1 + inputs, at)
        _add_products(
            gradient, 1 + inputs, gate, layer.tape, with_yesterday, layer.hidden - size, layer.units, at
        )


@njit(forceinline=True)
def _add_products(
    gradient: np.ndarray,
    first_row: int,
    gate: int,
    tape: np.ndarray,
    records: np.ndarray,
    operands: int,
    count: int,
    slopes: int,
) -> None:
    """Sum over records and lanes `count` operands times four gates' slopes. Both are rows of a record."""
    for row in range(0, count, 2):
        a, b, c, d, e, f, g, h = spread_block(ZEROS, 0)
        for index in range(len(records)):
            at = records[index] + slopes
            p, q, r, s = load(tape, at), load(tape, at + 1), load(tape, at + 2), load(tape, at + 3)
            at = records[index] + operands + row
            x, y = load(tape, at), load(tape, at + 1)
            a, b, c, d = a + x * p, b + x * q, c + x * r, d + x * s
            e, f, g, h = e + y * p, f + y * q, g + y * r, h + y * s
        for column, total in enumerate((lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(d))):
            gradient[first_row + row, gate + column] += total
        if row + 1 < count:
            for column, total in enumerate((lane_sum(e), lane_sum(f), lane_sum(g), lane_sum(h))):
                gradient[first_row + row + 1, gate + column] += total
