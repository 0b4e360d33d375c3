"""The seven networks. Each maps windows (sample, day, variable) to one number."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np


class NetworkShape(NamedTuple):
    name: str
    days: int
    variables: int
    units: int


def build_network(keras: Any, shape: NetworkShape) -> Any:
    windows = keras.Input((shape.days, shape.variables))
    return keras.Model(windows, keras.layers.Dense(1)(NETWORKS[shape.name](keras, windows, shape.units)))


def _mlp(keras: Any, windows: Any, units: int) -> Any:
    hidden = keras.layers.Dense(4 * units, "relu")(keras.layers.Flatten()(windows))
    return keras.layers.Dense(2 * units, "relu")(hidden)


def _last_states(keras: Any, windows: Any, units: int, kind: str) -> list[Any]:
    """Return the last state of each of two stacked recurrent layers."""
    layer = partial(getattr(keras.layers, kind), units, unroll=True)
    days, first, *_ = layer(return_sequences=True, return_state=True)(windows)
    return [first, layer()(days)]


def _recurrent(kind: str, keras: Any, windows: Any, units: int) -> Any:
    return _last_states(keras, windows, units, kind)[-1]


def _attention(keras: Any, tokens: Any, units: int, causal: bool) -> Any:
    """One head, as in the paper's equations 1 to 4."""
    ops, (_, count, width) = keras.ops, tokens.shape
    query, key, value = (keras.layers.Dense(size, use_bias=False)(tokens) for size in (units, units, width))
    scores = ops.einsum("sqk,stk->sqt", query, key) / units**0.5
    if causal:
        scores = scores + np.triu(np.full((count, count), -1e9, np.float32), 1)
    return ops.matmul(ops.softmax(scores), value)


def _encoder(keras: Any, tokens: Any, units: int, causal: bool = False) -> Any:
    """Two layers. As in the paper, the residual is added after the normalisation."""
    norm = partial(keras.layers.LayerNormalization, gamma_initializer=keras.initializers.Constant(0.1))
    for _ in range(2):
        tokens = tokens + norm()(_attention(keras, tokens, units, causal))
        hidden = keras.layers.Dense(units, "relu")(tokens)
        tokens = tokens + norm()(keras.layers.Dense(tokens.shape[-1])(hidden))
    return tokens


def _across_days(keras: Any, windows: Any, units: int, causal: bool = False) -> Any:
    day, place = np.ogrid[: windows.shape[1], :units]
    positions = np.sin(day / 1e4 ** (place // 2 * 2 / units) + place % 2 * np.pi / 2).astype(np.float32)
    tokens = keras.layers.Dense(units)(windows) + positions
    return keras.layers.Flatten()(_encoder(keras, tokens, units, causal))


def _gtn(keras: Any, windows: Any, units: int) -> Any:
    """The gated Transformer: a tower across days and one across variables, weighted by a learnt gate."""
    layers = keras.layers
    variables = layers.Dense(units)(layers.Permute((2, 1))(windows))
    towers = [_across_days(keras, windows, units, True), layers.Flatten()(_encoder(keras, variables, units))]
    gate = layers.Dense(2, "softmax")(layers.Concatenate()(towers))
    return layers.Concatenate()([tower * gate[:, index : index + 1] for index, tower in enumerate(towers)])


def _attention_gru(keras: Any, windows: Any, units: int) -> Any:
    """Each variable's days are one token; the encoded window is then read day by day."""
    encoded = _encoder(keras, keras.layers.Permute((2, 1))(windows), units)
    return keras.layers.Concatenate()(
        _last_states(keras, keras.layers.Permute((2, 1))(encoded), units, "GRU")
    )


NETWORKS: dict[str, Callable[[Any, Any, int], Any]] = {
    "mlp": _mlp,
    "rnn": partial(_recurrent, "SimpleRNN"),
    "lstm": partial(_recurrent, "LSTM"),
    "gru": partial(_recurrent, "GRU"),
    "transformer": _across_days,
    "gtn": _gtn,
    "attention-gru": _attention_gru,
}
