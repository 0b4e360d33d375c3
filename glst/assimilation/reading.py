"""Read a source at its places, and screen it."""

import numpy as np
import pandas as pd

from glst.assimilation.operators import Operator
from glst.kernels.interpolation import weights_of
from glst.mesh.sampling import interpolate_cells
from glst.screening.listing import Rejected
from glst.screening.maps import without_cloud_edges
from glst.screening.observations import screen_water


def read_chunk(
    field: np.ndarray, operators: dict[str, Operator], open_water: np.ndarray | None
) -> tuple[dict[str, np.ndarray], Rejected]:
    """Some days of a source (day, ...) at each lake's places. For a map, give its cells of `open_water`."""
    rejected = Rejected.joined([])
    if open_water is not None:
        field, rejected = without_cloud_edges(field, open_water)
    flat = field.reshape(len(field), -1)
    values = {
        lake: interpolate_cells(each.reading, flat.take(each.cells, axis=1).T)
        for lake, each in operators.items()
    }
    return values, rejected


def group_means(operator: Operator, values: np.ndarray) -> np.ndarray:
    """The mean (group, day) of those of each group's places that have a value."""
    return interpolate_cells(weights_of(operator.grouping), values)


def screen_groups(
    operator: Operator, values: np.ndarray, days: pd.DatetimeIndex, freezing_point: float
) -> Rejected:
    """Test each group's mean as any series of water temperature. Rejected `values` become NaN."""
    reasons = screen_water(group_means(operator, values), days, freezing_point).reasons
    rejected = reject_groups(operator, values, reasons)
    np.maximum(values, np.float32(freezing_point), out=values)  # colder is the top of the ice
    return rejected


def reject_groups(operator: Operator, values: np.ndarray, reasons: np.ndarray) -> Rejected:
    """Blank the `values` (place, day) whose group has a reason (group, day), and list them by cell."""
    of_places = reasons[operator.group_of_place] * np.isfinite(values)
    rejected = Rejected.among(values, of_places)
    values[rejected.places, rejected.days] = np.nan
    return rejected._replace(
        places=operator.cells[operator.reading.cells[operator.reading.starts[rejected.places]]]
    )
