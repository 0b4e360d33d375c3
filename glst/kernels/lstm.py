"""Stacked LSTM inference, with one node in each vector lane so that a tile's whole state stays in cache.

`run_windows` restarts the network for each day, and `run_carried` keeps its state.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from glst.kernels.cell import (
    BLOCK,
    GATE_SCALES,
    Layer,
    activate,
    add_rows,
    gate_matrix,
    in_blocks,
    load_block,
    pad_rows,
    padded_units,
    read_day,
    spread_block,
    store_block,
)
from glst.kernels.compiling import kernel
from glst.kernels.lanes import LANES, load, store, zero_rows

_STRETCH = 128  # days whose inputs are copied into vectors once, for all members of an ensemble


class Network(NamedTuple):
    """LSTM layers and a dense head, in the order in which the kernel reads them. Made by `pack`."""

    weights: np.ndarray
    edges: np.ndarray  # the inputs, then each layer's output, lie between these rows of a tile
    head: np.ndarray  # (outputs, 1 + units), bias first


def pack(layers: Sequence[Layer], head_kernel: np.ndarray, head_bias: np.ndarray) -> Network:
    """Arrange Keras's weights in the order in which the kernels read them."""
    widths = [len(layers[0].kernel), *map(padded_units, layers)]
    weights = [
        in_blocks(gate_matrix(layer, inputs) * np.tile(GATE_SCALES, padded_units(layer)))
        for layer, inputs in zip(layers, widths, strict=False)
    ]
    head = np.vstack([head_bias, pad_rows(head_kernel, widths[-1])]).T
    return Network(
        np.concatenate(weights, dtype=np.float32),
        np.cumsum([0, *widths]),
        np.ascontiguousarray(head, np.float32),
    )


def ensemble(members: Sequence[Network]) -> Network:
    """Networks of one shape, stacked so that `run_carried` gives their mean."""
    heads = np.stack([member.head for member in members]) / np.float32(len(members))
    return Network(np.stack([member.weights for member in members]), members[0].edges, heads)


@njit(forceinline=True)
def _new_tile(network: Network) -> np.ndarray:
    """Rows for the inputs and hidden states, then as many for the cell states, then one layer's gates."""
    return zero_rows(6 * network.edges[-1])


@njit(forceinline=True)
def _start_gates(network: Network, tile: np.ndarray, inputs: int, started: np.ndarray) -> None:
    """The first layer's bias and its first `inputs` inputs: the part of its gates that steps can share."""
    weights, edges = network.weights, network.edges
    for gate in range(0, 4 * (edges[2] - edges[1]), BLOCK):
        at = gate * (1 + edges[2])
        store_block(started, gate, add_rows(spread_block(weights, at), weights, at + BLOCK, tile, 0, inputs))


@njit(forceinline=True)
def _step(network: Network, tile: np.ndarray, started: np.ndarray, inputs: int, fresh: bool) -> None:
    """Advance every layer by a day. A `fresh` state is all zeros, so its half of the work is skipped."""
    weights, edges = network.weights, network.edges
    cells, gates, at = edges[-1], 2 * edges[-1], 0
    for layer in range(len(edges) - 2):
        first, own, end = edges[layer], edges[layer + 1], edges[layer + 2]
        done = 0 if layer else inputs
        count = (own if fresh else end) - first - done
        for gate in range(0, 4 * (end - own), BLOCK):
            sums = spread_block(weights, at) if layer else load_block(started, gate)
            sums = add_rows(sums, weights, at + BLOCK * (1 + done), tile, first + done, count)
            store_block(tile, gates + gate, sums)
            at += BLOCK * (1 + end - first)
        activate(tile, gates, cells + own, cells + own, own, end - own, fresh, False)


@njit(forceinline=True)
def _add_head(network: Network, tile: np.ndarray, rows: np.ndarray, first_row: int) -> None:
    head, last = network.head, network.edges[-2]
    for output in range(len(head)):
        total = load(rows, first_row + output) + head[output, 0]
        for unit in range(head.shape[1] - 1):
            total += load(tile, last + unit) * head[output, 1 + unit]
        store(rows, first_row + output, total)


@njit(forceinline=True)
def _write_day(rows: np.ndarray, first_row: int, result: np.ndarray, start: int, day: int) -> None:
    """Move the outputs from their rows, which are left at zero."""
    for output in range(result.shape[2]):
        for lane in range(min(LANES, len(result) - start)):
            result[start + lane, day, output] = rows[first_row + output, lane]
        store(rows, first_row + output, 0.0)


@kernel()
def run_windows(network: Network, series: np.ndarray, window: int) -> np.ndarray:
    """The output for the `window` days up to each day of `series` (node, day, input), as (node, day, output).

    The first day's inputs are repeated for the days before it.
    """
    nodes, days, inputs = series.shape
    result = np.empty((nodes, days, len(network.head)), np.float32)
    tile, outputs = _new_tile(network), zero_rows(len(network.head))
    # A day lies in several windows; its product with the first layer's weights is taken once.
    rows = 4 * (network.edges[2] - inputs)
    recent = zero_rows(window * rows).reshape(window, rows, LANES)
    for start in range(0, nodes, LANES):
        for day in range(days):
            read_day(series, start, day, tile, 0)
            _start_gates(network, tile, inputs, recent[day % window])
            for age in range(window):
                _step(network, tile, recent[max(day - window + 1 + age, 0) % window], inputs, age == 0)
            _add_head(network, tile, outputs, 0)
            _write_day(outputs, 0, result, start, day)
    return result


@kernel()
def run_carried(members: Network, series: np.ndarray, constants: np.ndarray, state: np.ndarray) -> np.ndarray:
    """An `ensemble`'s output on each day, as (node, day, output), with the state carried from day to day.

    A day's inputs are `constants` (node, input), then those of `series` (node, day, input).
    `state` (member, 2, unit, node), hidden then cell, is advanced in place.
    """
    (nodes, days, inputs), outputs = series.shape, members.head.shape[1]
    result = np.empty((nodes, days, outputs), np.float32)
    tile, rows = _new_tile(members), members.edges[-1]
    started = zero_rows(4 * rows)
    stretch, sums = zero_rows(_STRETCH * inputs), zero_rows(_STRETCH * outputs)
    fixed = constants.shape[1]
    hidden, cells = tile[members.edges[1] : rows], tile[rows + members.edges[1] : 2 * rows]
    for start in range(0, nodes, LANES):
        read_day(constants.reshape(nodes, 1, fixed), start, 0, tile, 0)
        for first in range(0, days, _STRETCH):
            count = min(_STRETCH, days - first)
            for day in range(count):
                read_day(series, start, first + day, stretch, day * inputs)
            for member in range(len(state)):
                network = Network(members.weights[member], members.edges, members.head[member])
                own = state[member, :, :, start : start + LANES]
                _copy(own[0], hidden)
                _copy(own[1], cells)
                _start_gates(network, tile, fixed, started)
                for day in range(count):
                    for column in range(inputs):
                        store(tile, fixed + column, load(stretch, day * inputs + column))
                    _step(network, tile, started, fixed, False)
                    _add_head(network, tile, sums, day * outputs)
                _copy(hidden, own[0])
                _copy(cells, own[1])
            for day in range(count):
                _write_day(sums, day * outputs, result, start, first + day)
    return result


@njit
def _copy(source: np.ndarray, destination: np.ndarray) -> None:
    for row in range(len(source)):
        for lane in range(min(source.shape[1], destination.shape[1])):
            destination[row, lane] = source[row, lane]


def zero_state(members: Network, nodes: int) -> np.ndarray:
    """The state from which `run_carried` starts."""
    return np.zeros((len(members.weights), 2, members.edges[-1] - members.edges[1], nodes), np.float32)
