"""Gaps in the forcing: which may be filled, and how a long one is."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from glst.errors import GlstError
from glst.kernels.interpolation import Weights, fill_long_gaps
from glst.mesh.sampling import interpolate_cells
from glst.period import Period, calendar_day, describe_days
from glst.screening.listing import describe_rejected
from glst.statistics.seasons import fit_cycles, whole_year

SHORT_GAP = 3  # days. Gaps this short are filled linearly, and by default no others are filled.
LONGEST_ALLOWED = 366
_MOST_SHOWN = 8


class LongGapError(GlstError):
    """The forcing has a gap that is too long to fill."""

    def __init__(self, message: str, in_gap: pd.Series, rejected: pd.DataFrame) -> None:
        super().__init__(message)
        self.in_gap = in_gap  # by day
        self.rejected = rejected  # what screening took out of the forcing, which may be the cause

    def __reduce__(self) -> tuple[type, tuple[str, pd.Series, pd.DataFrame]]:
        return type(self), (str(self), self.in_gap, self.rejected)


class Normals(NamedTuple):
    """The seasonal normals from which long gaps are filled."""

    cycles: np.ndarray  # (cell, variable, knot)
    calendar_days: np.ndarray  # of each day of the forcing
    limits: np.ndarray  # (low or high, variable)

    @classmethod
    def of(cls, cells: np.ndarray, days: pd.DatetimeIndex, limits: np.ndarray) -> "Normals":
        """Fit normals to forcing (cell, day, variable). A cell that has no value has no normal."""
        cycles = np.stack([fit_cycles(cells[:, :, column], days) for column in range(cells.shape[2])], axis=1)
        cycles[np.isnan(cells).all(axis=1)] = np.nan
        return cls(cycles.astype(np.float32), calendar_day(days), limits)

    def fill(self, series: np.ndarray, weights: Weights, nodes: np.ndarray) -> None:
        """Fill the long gaps of `series` (node, day, variable) in place."""
        normal = whole_year(interpolate_cells(weights, self.cycles, nodes))
        fill_long_gaps(series, normal, self.calendar_days, self.limits, SHORT_GAP)


def check_longest_gap(days: object) -> int:
    if isinstance(days, bool) or not isinstance(days, int | np.integer) or not 0 <= days <= LONGEST_ALLOWED:
        raise GlstError(
            f"`longest_gap` must be a whole number of days from 0 to {LONGEST_ALLOWED}, not {days!r}."
        )
    return int(days)


def describe_filled(filled: pd.DataFrame, most: int = _MOST_SHOWN) -> str:
    """Describe in words which values were filled, given flags by day and variable."""
    days = pd.DatetimeIndex(filled.index)
    return "; ".join(
        f"{name}: {describe_days(days, flags.to_numpy(), most=most)}"
        for name, flags in filled.items()
        if flags.any()
    )


def refuse_long_gaps(gaps: pd.DataFrame, period: Period, longest_gap: int, rejected: pd.DataFrame) -> None:
    """Raise LongGapError if a gap is too long to fill.

    `gaps` has, for each day and variable, the length of the gap that the day lies in.
    """
    too_long = gaps > longest_gap
    if not too_long[period.holds(gaps.index)].any(axis=None):
        return
    in_gap, needed = too_long.any(axis=1), gaps[period.holds(gaps.index)].max(axis=None)
    causes = describe_rejected(rejected[rejected.date.isin(gaps.index[in_gap])])
    sentences = [
        f"The forcing has gaps of more than {longest_gap} days over the lakes ({describe_filled(too_long)}).",
        f"Screening rejected {causes}." if causes else "",
        "Supply those days, choose a period without them, "
        "or leave the variable out by listing the others under `variables`.",
        f"To fill them from the seasonal normal, state `longest_gap: {needed}`."
        * int(needed <= LONGEST_ALLOWED),
    ]
    raise LongGapError(" ".join(filter(None, sentences)), in_gap, rejected)
