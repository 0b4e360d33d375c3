"""Stacked LSTM inference, with one node in each vector lane so that a tile's whole state stays in cache.

With gates i, f, g, o = W [x, h] + b, as in Keras:

    c <- sigmoid(f) c + sigmoid(i) tanh(g)        h <- sigmoid(o) tanh(c)

`run_windows` restarts the network for each day; `run_carried` keeps its state. Both use one cell.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from glst.kernels.compiling import kernel
from glst.kernels.lanes import LANES, at_least, at_most, load, spread, store, zero_rows

_PAIR = 2  # units whose gates are summed together; a layer is padded to a whole number of pairs
_GATES = 4 * _PAIR
_STRETCH = 128  # days whose inputs are copied into vectors once, for all members of an ensemble


class Layer(NamedTuple):
    """One layer's weights as Keras holds them: (inputs, 4 units), (units, 4 units) and (4 units,)."""

    kernel: np.ndarray
    recurrent: np.ndarray
    bias: np.ndarray


class Network(NamedTuple):
    """LSTM layers and a dense head, in the order in which the kernel reads them. Made by `pack`."""

    weights: np.ndarray
    edges: np.ndarray  # the inputs, then each layer's output, lie between these rows of a tile
    head: np.ndarray  # (outputs, 1 + units), bias first


def pack(layers: Sequence[Layer], head_kernel: np.ndarray, head_bias: np.ndarray) -> Network:
    """Arrange Keras's weights in the order in which the kernels read them."""
    widths = [len(layers[0].kernel), *(math.ceil(len(layer.recurrent) / _PAIR) * _PAIR for layer in layers)]
    weights = [_pack_layer(layer, *sizes) for layer, sizes in zip(layers, pairwise(widths), strict=True)]
    head = np.vstack([head_bias, _pad_rows(head_kernel, widths[-1])]).T
    return Network(np.concatenate(weights), np.cumsum([0, *widths]), np.ascontiguousarray(head, np.float32))


def ensemble(members: Sequence[Network]) -> Network:
    """Networks of one shape, stacked so that `run_carried` gives their mean."""
    heads = np.stack([member.head for member in members]) / np.float32(len(members))
    return Network(np.stack([member.weights for member in members]), members[0].edges, heads)


def _pad_rows(matrix: np.ndarray, rows: int) -> np.ndarray:
    return np.pad(matrix, [(0, rows - len(matrix)), (0, 0)])


def _pack_layer(layer: Layer, inputs: int, units: int) -> np.ndarray:
    rows = np.vstack([layer.bias, _pad_rows(layer.kernel, inputs), _pad_rows(layer.recurrent, units)])
    # sigmoid(z) = (1 + tanh(z / 2)) / 2, so the three sigmoid gates are halved once, here.
    gates = rows.reshape(len(rows), 4, -1) * np.array([0.5, 0.5, 1, 0.5])[:, None]
    gates = np.pad(gates, [(0, 0), (0, 0), (0, units - gates.shape[2])])
    return gates.reshape(len(rows), 4, -1, _PAIR).transpose(2, 0, 3, 1).astype(np.float32).ravel()


@njit(forceinline=True)
def _tanh_ratio(z: Any) -> tuple[Any, Any]:
    """Numerator and denominator of a minimax fit to tanh, within 1e-6 everywhere and never beyond 1."""
    z = at_least(at_most(z, 7.0), -7.0)
    s = z * z
    numerator = (((s * 2.7607804576e-2 + 15.995667636) * s + 864.22187482) * s + 7024.9239691) * z
    return numerator, ((s + 148.03074706) * s + 3205.7689753) * s + 7024.9542695


@njit(forceinline=True)
def _add_rows(sums: Any, weights: np.ndarray, at: int, tile: np.ndarray, first: int, stop: int) -> Any:
    """Add rows of the tile, each times its eight weights, to the eight gates of a pair of units."""
    for row in range(first, stop):
        x, w = load(tile, row), _eight(weights, at + _GATES * row)
        a, b, c, d, e, f, g, h = sums
        a, b, c, d = a + x * w[0], b + x * w[1], c + x * w[2], d + x * w[3]
        sums = a, b, c, d, e + x * w[4], f + x * w[5], g + x * w[6], h + x * w[7]
    return sums


@njit(forceinline=True)
def _eight(weights: np.ndarray, at: int) -> Any:
    """Eight weights, each repeated in every lane of a vector."""
    a, b, c, d = (
        spread(weights, at),
        spread(weights, at + 1),
        spread(weights, at + 2),
        spread(weights, at + 3),
    )
    return (
        a,
        b,
        c,
        d,
        spread(weights, at + 4),
        spread(weights, at + 5),
        spread(weights, at + 6),
        spread(weights, at + 7),
    )


@njit(forceinline=True)
def _load_eight(rows: np.ndarray, at: int) -> Any:
    a, b, c, d = load(rows, at), load(rows, at + 1), load(rows, at + 2), load(rows, at + 3)
    return a, b, c, d, load(rows, at + 4), load(rows, at + 5), load(rows, at + 6), load(rows, at + 7)


@njit(forceinline=True)
def _store_eight(rows: np.ndarray, at: int, values: Any) -> None:
    for index in range(_GATES):
        store(rows, at + index, values[index])


@njit(forceinline=True)
def _start_gates(network: Network, tile: np.ndarray, inputs: int, started: np.ndarray) -> None:
    """The first layer's bias and its first `inputs` inputs: the part of its gates that steps can share."""
    weights, edges = network.weights, network.edges
    for pair in range((edges[2] - edges[1]) // _PAIR):
        at = pair * _GATES * (1 + edges[2])
        _store_eight(
            started, pair * _GATES, _add_rows(_eight(weights, at), weights, at + _GATES, tile, 0, inputs)
        )


@njit(forceinline=True)
def _step(network: Network, space: Any, started: np.ndarray, inputs: int, fresh: bool) -> None:
    """Advance every layer by a day. A `fresh` state is all zeros, so its half of the work is skipped."""
    weights, edges = network.weights, network.edges
    tile, cells, gates = space
    at = 0
    for layer in range(len(edges) - 2):
        first, own, end = edges[layer], edges[layer + 1], edges[layer + 2]
        for gate in range(0, 4 * (end - own), _GATES):
            sums = _eight(weights, at) if layer else _load_eight(started, gate)
            at += _GATES * (1 - first)
            sums = _add_rows(sums, weights, at, tile, first if layer else inputs, own if fresh else end)
            _store_eight(gates, gate, sums)
            at += _GATES * end
        _activate(gates, cells, tile, own, end - own, fresh)


@njit(forceinline=True)
def _activate(
    gates: np.ndarray, cells: np.ndarray, tile: np.ndarray, own: int, units: int, fresh: bool
) -> None:
    # Short loops, each over all units, let the processor overlap the long chains of arithmetic.
    for unit in range(units):
        p, q = _tanh_ratio(load(gates, 4 * unit))
        r, s = _tanh_ratio(load(gates, 4 * unit + 2))
        store(gates, 4 * unit, (p + q) * r / (q * s))
    for unit in range(units):
        twice = load(gates, 4 * unit)
        if not fresh:
            p, q = _tanh_ratio(load(gates, 4 * unit + 1))
            twice += (p + q) / q * load(cells, own + unit)
        store(cells, own + unit, twice * 0.5)
    for unit in range(units):
        p, q = _tanh_ratio(load(gates, 4 * unit + 3))
        r, s = _tanh_ratio(load(cells, own + unit))
        store(tile, own + unit, (p + q) * r / (q * s) * 0.5)


@njit(forceinline=True)
def _read_day(series: np.ndarray, start: int, day: int, rows: np.ndarray, first_row: int) -> None:
    for lane in range(min(LANES, len(series) - start)):
        for column in range(series.shape[2]):
            rows[first_row + column, lane] = series[start + lane, day, column]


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


@njit(forceinline=True)
def _workspace(network: Network) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = network.edges[-1]
    return zero_rows(rows), zero_rows(rows), zero_rows(4 * rows)


@kernel()
def run_windows(network: Network, series: np.ndarray, window: int) -> np.ndarray:
    """The output for the `window` days up to each day of `series` (node, day, input), as (node, day, output).

    The first day's inputs are repeated for the days before it.
    """
    nodes, days, inputs = series.shape
    result = np.empty((nodes, days, len(network.head)), np.float32)
    space = _workspace(network)
    tile, outputs = space[0], zero_rows(len(network.head))
    # A day lies in several windows; its product with the first layer's weights is taken once.
    rows = 4 * (network.edges[2] - inputs)
    recent = zero_rows(window * rows).reshape(window, rows, LANES)
    for start in range(0, nodes, LANES):
        for day in range(days):
            _read_day(series, start, day, tile, 0)
            _start_gates(network, tile, inputs, recent[day % window])
            for age in range(window):
                _step(network, space, recent[max(day - window + 1 + age, 0) % window], inputs, age == 0)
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
    space = _workspace(members)
    tile, cells, started = space[0], space[1], zero_rows(len(space[2]))
    stretch, sums = zero_rows(_STRETCH * inputs), zero_rows(_STRETCH * outputs)
    fixed, hidden = constants.shape[1], members.edges[1]
    for start in range(0, nodes, LANES):
        _read_day(constants.reshape(nodes, 1, fixed), start, 0, tile, 0)
        for first in range(0, days, _STRETCH):
            count = min(_STRETCH, days - first)
            for day in range(count):
                _read_day(series, start, first + day, stretch, day * inputs)
            for member in range(len(state)):
                network = Network(members.weights[member], members.edges, members.head[member])
                own = state[member, :, :, start : start + LANES]
                _copy(own[0], tile[hidden:])
                _copy(own[1], cells[hidden:])
                _start_gates(network, tile, fixed, started)
                for day in range(count):
                    for column in range(inputs):
                        store(tile, fixed + column, load(stretch, day * inputs + column))
                    _step(network, space, started, fixed, False)
                    _add_head(network, tile, sums, day * outputs)
                _copy(tile[hidden:], own[0])
                _copy(cells[hidden:], own[1])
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
