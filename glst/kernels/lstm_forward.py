"""The forward pass of training through one LSTM layer, which writes the tape."""

import numpy as np
from numba import njit, prange

from glst.kernels.cell import BLOCK, GATE_SCALES, activate, add_rows, read_day, spread_block, store_block
from glst.kernels.compiling import kernel
from glst.kernels.lanes import LANES, load, spread, store, zero_rows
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


@kernel(parallel=True)
def forward(
    layer: LayerPass, below: LayerPass, weights: np.ndarray, series: np.ndarray, outputs: np.ndarray
) -> None:
    """Run a layer on the output of that `below`, or the first layer on `series` (sample, day, input).

    The last layer writes `outputs` (sample, day).
    """
    _take_weights(layer, weights)
    for piece in prange(len(layer.sums)):
        _forward_piece(layer, below, series, outputs, np.int64(piece))  # type: ignore[arg-type]
    if layer.epsilon:
        _normalise(layer, weights)


@njit
def _take_weights(layer: LayerPass, weights: np.ndarray) -> None:
    for index, position in enumerate(layer.blocks_at):
        layer.blocks[index] = weights[position] * GATE_SCALES[index & 3]
    if layer.is_last:
        for unit in range(layer.units):
            layer.gain_and_offset[0, unit] = weights[layer.output_at[0, unit]]
            layer.gain_and_offset[1, unit] = weights[layer.output_at[1, unit]]


@njit(error_model="numpy")
def _normalise(layer: LayerPass, weights: np.ndarray) -> None:
    """Set the gain and the offset that standardise the layer's output by the batch's own moments."""
    count = layer.samples * layer.days
    for unit in range(layer.units):
        mean = batch_sum(layer, 0, unit) / count
        variance = batch_sum(layer, 1, unit) / count - mean * mean
        gain = weights[layer.output_at[0, unit]] / np.sqrt(variance + layer.epsilon)
        layer.moments[0, unit], layer.moments[1, unit] = mean, variance
        layer.gain_and_offset[0, unit] = gain
        layer.gain_and_offset[1, unit] = weights[layer.output_at[1, unit]] - gain * mean


@njit
def _forward_piece(
    layer: LayerPass, below: LayerPass, series: np.ndarray, outputs: np.ndarray, piece: int
) -> None:
    tape, weights, inputs, units = layer.tape, layer.blocks, layer.inputs, layer.units
    scratch = zero_rows(inputs)
    layer.sums[piece] = 0
    for tile in range(*tiles_of(layer, piece)):
        for day in range(layer.days):
            now = record(layer, tile, day)
            before = now - layer.record_size
            if layer.is_first:
                read_day(series, tile * LANES, day, tape, now + 1)
            else:
                _take_output(below, tile, day, scratch, tape, now + 1)
            for gate in range(0, 4 * units, BLOCK):
                fetch_rows(layer.tape, now + layer.record_size, layer.record_size, gate, 4 * units)
                if not layer.is_first:
                    fetch_rows(
                        below.tape, record(below, tile, day + 1) + below.hidden, inputs, gate, 4 * units
                    )
                at = gate * (1 + inputs + units)
                sums = add_rows(spread_block(weights, at), weights, at + BLOCK, tape, now + 1, inputs)
                at += BLOCK * (1 + inputs)
                sums = add_rows(sums, weights, at, tape, before + layer.hidden, units if day else 0)
                store_block(tape, now + layer.gates + gate, sums)
            cells, hidden = now + layer.cells, now + layer.hidden
            activate(tape, now + layer.gates, before + layer.cells, cells, hidden, units, day == 0, True)
            if layer.is_last:
                _write_head(layer, tile, day, scratch, outputs)
        if not layer.is_last:
            add_sums(layer, piece, tile, layer.hidden)


@njit(forceinline=True)
def _take_output(
    below: LayerPass, tile: int, day: int, mask: np.ndarray, rows: np.ndarray, first: int
) -> None:
    """Write a layer's output, normalised and with its dropout, into `rows`."""
    dropout_mask(below, tile, day, mask)
    hidden, table = record(below, tile, day) + below.hidden, below.gain_and_offset
    for unit in range(below.units):
        output = load(below.tape, hidden + unit) * table[0, unit] + table[1, unit]
        store(rows, first + unit, output * load(mask, unit))


@njit(forceinline=True)
def _write_head(layer: LayerPass, tile: int, day: int, scratch: np.ndarray, outputs: np.ndarray) -> None:
    hidden, table = record(layer, tile, day) + layer.hidden, layer.gain_and_offset
    total = spread(ZEROS, 0)
    for unit in range(layer.units):
        total += load(layer.tape, hidden + unit) * table[0, unit] + table[1, unit]
    store(scratch, 0, total)
    for lane in range(min(LANES, layer.samples - tile * LANES)):
        outputs[tile * LANES + lane, day] = scratch[0, lane]
