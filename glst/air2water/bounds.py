"""Ranges of the eight parameters, from the physical ranges of the heat fluxes and a lake's mean depth."""

import numpy as np

_WATER_COLUMN = 1000 * 4186 / 86400  # W day m-2 K-1 for each metre
_ANY_DEPTH_M = (1.0, 1000.0)


def depth_bounds(depth: np.ndarray | float) -> np.ndarray:
    """Lower and upper bounds, as (2, ..., 8)."""
    depth = np.maximum(depth, 0.1)
    least, most = _WATER_COLUMN * (1 + depth / 20), _WATER_COLUMN * np.maximum(10, depth)
    lower = [-69.811410 / least, 5.690108 / most, 9.664797 / most, 1, 0, 0, 0, 0]
    upper = [np.minimum(2, 1554.319654 / least), 20.516073 / least, 81.179776 / least]
    upper += [100 * depth**-0.35, 1195.221639 / least, 1, 150, 0.5]
    return np.stack([np.stack(np.broadcast_arrays(*side), axis=-1) for side in (lower, upper)])


def widest(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.stack([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])


def lake_bounds(depth: float | None) -> np.ndarray:
    """Return the parameters' bounds for a mean depth in m. With no depth, they hold for any lake."""
    return widest(*map(depth_bounds, _ANY_DEPTH_M)) if depth is None else depth_bounds(depth)
