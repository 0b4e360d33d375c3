"""Telling totals of single hours from running totals, by their values.

ERA5 and ERA5-Land use the same names and attributes. But a total of ERA5 covers the hour before its stamp,
and one of ERA5-Land covers all the time since 00 UTC: it grows through the day, and then starts again.
"""

from typing import Literal

import numpy as np

from glst.sources.cf.quantities import Quantity

type Kind = Literal["hourly", "running", "unclear"]

_NOISE = 0.25  # W m-2 or mm day-1, when read as one hour's total; packing moves a running total by less
LEAST_PER_DAY = 4


def kind_of_totals(values: np.ndarray, days: np.ndarray, per_day: int, quantity: Quantity) -> Kind | None:
    """What some totals look like. None if they show nothing either way, as in a dry spell.

    Parameters
    ----------
    values
        As (record, cell) in order of time, in the canonical units that they would have as hourly totals.
    days
        The number of each record's day, which runs from just after 00 UTC to the next 00 UTC.
    per_day
        The number of records in a whole day.
    quantity
        What the totals are of.
    """
    if per_day < LEAST_PER_DAY or len(values) < 2:
        return None
    size = np.abs(values)
    noise = max(_NOISE, 1e-3 * np.nan_to_num(size).max())
    change = np.nan_to_num(np.diff(size, axis=0))
    change[np.abs(change) <= noise] = 0
    same_day, nonzero = np.diff(days) == 0, size[:-1] > noise
    fall, reset = (-np.minimum(change[pairs], 0).sum() for pairs in (same_day, ~same_day))
    # Within part of a day, a morning's sunshine only grows, and an evening's flux only falls.
    running: Kind = "running" if len(values) >= per_day else "unclear"
    if fall:
        # Rain and downward radiation only add up. A flux that changes sign makes its running total fall too,
        # but by little beside the fall when the total starts again.
        if quantity.low >= -30 or reset < fall / 4:
            return "hourly"
        return running if per_day >= 24 and reset > fall else "unclear"
    if nonzero[~same_day].any() and not reset:
        return "hourly"
    # The most steps of one day through which a total was kept or grew.
    held = np.bincount(days[:-1] - days.min(), same_day & nonzero.any(axis=1)).max()
    if not change.any() or (per_day >= 24 and not held):
        return None  # both readings give the same daily totals, or nothing ever changes
    return running if held >= min(5, per_day / 2) else "unclear"
