"""What the training passes through one LSTM layer share: the tape, the dropout, and sums over the batch.

A tile is as many samples as there are vector lanes. The forward pass writes a record for each tile and day on
a tape, which the backward pass reads in reverse. "Slope" means the derivative of the loss.

The batch is cut into pieces of a fixed size, which threads share out. Each piece has its own sums, so no
result depends on the number of threads.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from glst.kernels import cell
from glst.kernels.cell import BLOCK, Layer
from glst.kernels.lanes import LANES, lane_sum, load, prefetch, spread, zero_rows

PIECE = 256  # samples
ZEROS = np.zeros(BLOCK, np.float32)


class Stage(NamedTuple):
    """One LSTM layer with what follows it. Its arrays are positions in the vector of all weights.

    The output is gain * h + offset, with dropout. A dense head has the same form, summed over the units.
    """

    layer: Layer
    gain: np.ndarray | None = None  # a head's kernel, or the gamma of a batch normalisation
    offset: np.ndarray | None = None  # a head's bias, or beta
    epsilon: float = 0.0  # of the batch normalisation; 0 if there is none
    dropout: float = 0.0


class LayerPass(NamedTuple):
    """All that the passes through one layer read and write. Made by `layer_pass`."""

    samples: int
    days: int
    inputs: int
    units: int
    is_first: bool
    is_last: bool
    epsilon: float
    dropout: float
    # A record starts with a row of ones, for the bias, and the inputs. These are the first rows of the rest.
    gates: int  # the backward pass replaces them by their slopes
    cells: int  # followed by tanh of the cells
    hidden: int
    slopes: int  # of the output
    record_size: int
    tape: np.ndarray
    present: np.ndarray  # a row for each tile: 1 in the lanes that have a sample
    # Positions in the vector of all weights, whose first item is the zero that pads these.
    matrix_at: np.ndarray  # of the gate matrix
    blocks_at: np.ndarray  # of that, `in_blocks`
    transposed_at: (
        np.ndarray
    )  # of the transposed recurrent kernel and then the transposed kernel, `in_blocks`
    output_at: np.ndarray  # (2, unit): of the stage's gain and offset
    blocks: np.ndarray
    transposed: np.ndarray
    seed: np.ndarray  # of the dropout: a Keras seed generator's seed and count
    moments: np.ndarray  # (2, unit): the mean and the variance of h in this batch
    gain_and_offset: np.ndarray  # (2, unit), with the normalisation folded in
    correction: np.ndarray  # (2, unit): the slope of h is gain * the output's slope + these times h and 1
    sums: np.ndarray  # (piece, 2, unit): of h and h * h going forward; of slope and slope * h going back
    gradient: np.ndarray  # (piece, row, gate), as the gate matrix


def layer_pass(
    stage: Stage, samples: int, days: int, inputs: int, *, is_first: bool, is_last: bool
) -> LayerPass:
    """Allocate the arrays for batches of this size."""
    units, matrix = cell.padded_units(stage.layer), cell.gate_matrix(stage.layer, inputs)
    gates = 1 + inputs
    cells = gates + 4 * units
    hidden = cells + 2 * units
    slopes = hidden + units
    record_size = (slopes + units) | 1  # records of an odd size do not compete for the same cache lines
    tiles, pieces = -(-samples // LANES), -(-samples // PIECE)
    tape, present = zero_rows.py_func(tiles * days * record_size), zero_rows.py_func(tiles)
    tape[::record_size] = 1
    present.reshape(-1)[:samples] = 1
    transposed = np.concatenate([cell.in_blocks(part.T) for part in (matrix[gates:], matrix[1:gates])])
    output_at = np.zeros((2, units), np.uint32)
    for row, positions in zip(output_at, (stage.gain, stage.offset), strict=True):
        if positions is not None:
            row[: positions.size] = positions.ravel()
    return LayerPass(
        *(samples, days, inputs, units, is_first, is_last, float(stage.epsilon), float(stage.dropout)),
        *(gates, cells, hidden, slopes, record_size, tape, present),
        matrix_at=np.ascontiguousarray(matrix, np.uint32),
        blocks_at=cell.in_blocks(matrix).astype(np.uint32),
        transposed_at=transposed.astype(np.uint32),
        output_at=output_at,
        blocks=np.zeros(matrix.size, np.float32),
        transposed=np.zeros(transposed.size, np.float32),
        seed=np.zeros(2, np.uint32),
        moments=np.zeros((2, units), np.float32),
        gain_and_offset=np.array([np.ones(units), np.zeros(units)], np.float32),
        correction=np.zeros((2, units), np.float32),
        sums=np.zeros((pieces, 2, units), np.float32),
        gradient=np.zeros((pieces, *matrix.shape), np.float32),
    )


@njit(forceinline=True)
def tiles_of(layer: LayerPass, piece: int) -> tuple[int, int]:
    """The first tile of a piece, and the one after its last."""
    return piece * (PIECE // LANES), min((piece + 1) * (PIECE // LANES), len(layer.present))


@njit(forceinline=True)
def record(layer: LayerPass, tile: int, day: int) -> int:
    """The first row of a record."""
    return (tile * layer.days + day) * layer.record_size


@njit(error_model="numpy")
def dropout_mask(layer: LayerPass, tile: int, day: int, mask: np.ndarray) -> None:
    """Fill `mask` (unit, lane) with the factors of the layer's outputs: 0, or 1 / (1 - dropout).

    Each is a hash of the seed and its position, so both passes get the same one without storing it.
    """
    threshold, kept = np.uint32(layer.dropout * 2.0**32), np.float32(1 / (1 - layer.dropout))
    seed, flat = _hash(_hash(layer.seed[1], layer.seed[0]), layer.seed[0]), mask.reshape(-1)
    for unit in range(layer.units):
        first = np.uint32((day * layer.units + unit) * layer.samples + tile * LANES)
        for lane in range(LANES):
            flat[np.uint64(unit * LANES + lane)] = (
                kept if _hash(np.uint32(first + lane), seed) >= threshold else 0
            )


@njit(forceinline=True)
def _hash(position: np.uint32, seed: np.uint32) -> np.uint32:
    bits = np.uint32(np.uint32(position * np.uint32(0x9E3779B1)) ^ seed)
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    return np.uint32(np.uint32(bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))


@njit
def add_sums(layer: LayerPass, piece: int, tile: int, part: int) -> None:
    """Add to the piece's sums a part of the tile's records, and that part times the hidden state."""
    tape, present = layer.tape, load(layer.present, tile)
    for unit in range(layer.units):
        total = products = spread(ZEROS, 0)
        for day in range(layer.days):
            row = record(layer, tile, day) + unit
            total += load(tape, row + part)
            products += load(tape, row + part) * load(tape, row + layer.hidden)
        layer.sums[piece, 0, unit] += lane_sum(total * present)
        layer.sums[piece, 1, unit] += lane_sum(products * present)


@njit(forceinline=True, error_model="numpy")
def fetch_rows(tape: np.ndarray, first: int, count: int, done: int, total: int) -> None:
    """Prefetch one block's share of some rows, in a loop that has `done` so much of its `total`.

    A tape is larger than the cache. Fetched little by little, it arrives while the arithmetic goes on.
    """
    share = (count * BLOCK + total - 1) // total
    for row in range(share):
        prefetch(tape, first + share * (done // BLOCK) + row)


@njit(forceinline=True)
def batch_sum(layer: LayerPass, which: int, unit: int) -> float:
    """One of the layer's sums, over all pieces."""
    total = 0.0
    for piece in range(len(layer.sums)):
        total += layer.sums[piece, which, unit]
    return total
