"""An order of points in which neighbours in the list are neighbours on the map."""

import numpy as np

LEVELS = 16


def hilbert_order(xy: np.ndarray) -> np.ndarray:
    """The indices that sort points along a Hilbert curve through their bounding square."""
    x, y = ((xy - xy.min(axis=0)) / np.ptp(xy, axis=0).max() * (2**LEVELS - 1)).astype(np.int64).T
    position = np.zeros_like(x)
    for level in reversed(range(LEVELS)):
        last = 2**level - 1
        east, north, x, y = x > last, y > last, x & last, y & last
        position = 4 * position + np.where(east, 3 - north, north)
        # The curve's copies in the two southern quadrants are mirrored, each in a diagonal.
        x, y = np.select([north, east], [(x, y), (last - y, last - x)], (y, x))
    return np.argsort(position, kind="stable")
