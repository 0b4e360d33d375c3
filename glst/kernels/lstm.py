"""Stacked LSTM inference, with one node in each vector lane so that a tile's whole state stays in cache.

With gates i, f, g, o = W [x, h] + b, as in Keras:

    c <- sigmoid(f) c + sigmoid(i) tanh(g)        h <- sigmoid(o) tanh(c)

`run_windows` restarts the network for each day; `run_carried` keeps its state. Both use one cell.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from glst.kernels.lanes import LANES, at_least, at_most, load, store, zero_rows

_PAIR = 2  # units whose gates are summed together; a layer is padded to a whole number of pairs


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
    widths = [len(layers[0].kernel), *(-(-len(layer.recurrent) // _PAIR) * _PAIR for layer in layers)]
    weights = [_pack_layer(layer, *sizes) for layer, sizes in zip(layers, pairwise(widths), strict=True)]
    head = np.vstack([head_bias, _pad_rows(head_kernel, widths[-1])]).T
    return Network(np.concatenate(weights), np.cumsum([0, *widths]), np.ascontiguousarray(head, np.float32))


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
def _sum_gates(
    weights: np.ndarray, at: Any, tile: np.ndarray, first: Any, rows: Any, gates: np.ndarray, gate: Any
) -> None:
    """The eight gates of a pair of units: bias, then `rows` rows of the tile from `first`."""
    x, w = load(tile, first), at + np.uintp(8)
    a, b, c, d = _next_four(weights, w, x, _four(weights, at))
    e, f, g, h = _next_four(weights, w + np.uintp(4), x, _four(weights, at + np.uintp(4)))
    for row in range(first + 1, first + rows):
        x, w = load(tile, row), w + np.uintp(8)
        a, b, c, d = _next_four(weights, w, x, (a, b, c, d))
        e, f, g, h = _next_four(weights, w + np.uintp(4), x, (e, f, g, h))
    _store_four(gates, gate, (a, b, c, d))
    _store_four(gates, gate + 4, (e, f, g, h))


@njit(forceinline=True)
def _four(weights: np.ndarray, at: Any) -> Any:
    # Unsigned indices spare numba's test for negative ones.
    return weights[at], weights[at + np.uintp(1)], weights[at + np.uintp(2)], weights[at + np.uintp(3)]


@njit(forceinline=True)
def _next_four(weights: np.ndarray, at: Any, x: Any, sums: Any) -> Any:
    w = _four(weights, at)
    return x * w[0] + sums[0], x * w[1] + sums[1], x * w[2] + sums[2], x * w[3] + sums[3]


@njit(forceinline=True)
def _store_four(rows: np.ndarray, at: Any, values: Any) -> None:
    store(rows, at, values[0])
    store(rows, at + 1, values[1])
    store(rows, at + 2, values[2])
    store(rows, at + 3, values[3])


@njit(nogil=True, cache=True)
def _step(
    weights: np.ndarray, edges: np.ndarray, tile: np.ndarray, cells: np.ndarray, gates: np.ndarray, fresh: bool
) -> None:
    """Advance every layer by a day. A `fresh` state is all zeros, so its half of the work is skipped."""
    at = 0
    for layer in range(len(edges) - 2):
        first, own, end = edges[layer], edges[layer + 1], edges[layer + 2]
        for gate in range(0, 4 * (end - own), 4 * _PAIR):
            _sum_gates(weights, np.uintp(at), tile, first, (own if fresh else end) - first, gates, gate)
            at += 4 * _PAIR * (1 + end - first)
        # Short loops, each over all units, let the processor overlap the long chains of arithmetic.
        for unit in range(end - own):
            p, q = _tanh_ratio(load(gates, 4 * unit))
            r, s = _tanh_ratio(load(gates, 4 * unit + 2))
            store(gates, 4 * unit, (p + q) * r / (q * s))
        for unit in range(end - own):
            twice = load(gates, 4 * unit)
            if not fresh:
                p, q = _tanh_ratio(load(gates, 4 * unit + 1))
                twice += (p + q) / q * load(cells, own + unit)
            store(cells, own + unit, twice * 0.5)
        for unit in range(end - own):
            p, q = _tanh_ratio(load(gates, 4 * unit + 3))
            r, s = _tanh_ratio(load(cells, own + unit))
            store(tile, own + unit, (p + q) * r / (q * s) * 0.5)


@njit(forceinline=True)
def _read_day(series: np.ndarray, start: int, day: int, rows: np.ndarray, first_row: int) -> None:
    for lane in range(min(LANES, len(series) - start)):
        for column in range(series.shape[2]):
            rows[first_row + column, lane] = series[start + lane, day, column]


@njit(forceinline=True)
def _write_day(
    network: Network, tile: np.ndarray, scratch: np.ndarray, result: np.ndarray, start: int, day: int
) -> None:
    """Apply the dense head."""
    head, last = network.head, network.edges[-2]
    for output in range(len(head)):
        total = load(tile, last) * head[output, 1] + head[output, 0]
        for unit in range(1, head.shape[1] - 1):
            total += load(tile, last + unit) * head[output, 1 + unit]
        store(scratch, 0, total)
        for lane in range(min(LANES, len(result) - start)):
            result[start + lane, day, output] = scratch[0, lane]


@njit(forceinline=True)
def _workspace(network: Network) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = network.edges[-1]
    return zero_rows(rows), zero_rows(rows), zero_rows(4 * rows)


@njit(nogil=True, cache=True)
def run_windows(network: Network, series: np.ndarray, window: int) -> np.ndarray:
    """The output for the `window` days up to each day of `series` (node, day, input), as (node, day, output).

    The first day stands in for those before it.
    """
    nodes, days, inputs = series.shape
    result = np.empty((nodes, days, len(network.head)), np.float32)
    tile, cells, gates = _workspace(network)
    recent = zero_rows(window * inputs)
    for start in range(0, nodes, LANES):
        for day in range(days):
            _read_day(series, start, day, recent, day % window * inputs)
            for age in range(window):
                slot = max(day - window + 1 + age, 0) % window * inputs
                for column in range(inputs):
                    store(tile, column, load(recent, slot + column))
                _step(network.weights, network.edges, tile, cells, gates, age == 0)
            _write_day(network, tile, gates, result, start, day)
    return result


@njit(nogil=True, cache=True)
def run_carried(network: Network, series: np.ndarray, constants: np.ndarray, state: np.ndarray) -> np.ndarray:
    """The output on each day, as (node, day, output), with the state carried from day to day.

    A day's inputs are those of `series` (node, day, input), then `constants` (node, input).
    `state` (node, 2, units of all layers), hidden then cell, is advanced in place.
    """
    nodes, days, inputs = series.shape
    result = np.empty((nodes, days, len(network.head)), np.float32)
    tile, cells, gates = _workspace(network)
    hidden = network.edges[1]
    for start in range(0, nodes, LANES):
        lanes = min(LANES, nodes - start)
        mine = slice(start, start + lanes)
        tile[inputs:hidden, :lanes] = constants[mine].T
        tile[hidden:, :lanes], cells[hidden:, :lanes] = state[mine, 0].T, state[mine, 1].T
        for day in range(days):
            _read_day(series, start, day, tile, 0)
            _step(network.weights, network.edges, tile, cells, gates, False)
            _write_day(network, tile, gates, result, start, day)
        state[mine, 0], state[mine, 1] = tile[hidden:, :lanes].T, cells[hidden:, :lanes].T
    return result


def zero_state(network: Network, nodes: int) -> np.ndarray:
    return np.zeros((nodes, 2, network.edges[-1] - network.edges[1]), np.float32)
