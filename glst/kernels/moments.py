"""The sums from which a network's inputs and target are standardised."""

import numpy as np

from glst.kernels.compiling import kernel


@kernel(fastmath={"reassoc", "contract"})
def add_moments(forcing: np.ndarray, target: np.ndarray, used: np.ndarray, moments: np.ndarray) -> None:
    """Add the `used` (node, day) pairs to `moments`: the count, the sum and the sum of squares.

    Its columns are the variables of `forcing` (node, day, variable), and then the target.
    """
    nodes, days, variables = forcing.shape
    for node in range(nodes):
        for column in range(variables + 1):
            values = forcing[node, :, column] if column < variables else target[node, ::1]
            count = total = squares = 0.0
            for day in range(days):
                value = np.float64(values[day]) if used[node, day] else 0.0
                count, total, squares = count + used[node, day], total + value, squares + value * value
            moments[0, column] += count
            moments[1, column] += total
            moments[2, column] += squares
