"""The quality levels of satellite temperatures, which GHRSST, ESA CCI Lakes and GloboLakes share.

They run from 0 to 5: no data, bad, worst, low, acceptable and best.
"""

import re

import numpy as np
import xarray as xr

from glst.errors import GlstError
from glst.sources.cf.quantities import fold
from glst.sources.cf.variables import Match
from glst.sources.hints import Hints

ACCEPTABLE, BEST = 4, 5
_NAMES = ("lswt_?quality_?level", "quality_?level")


def quality_levels(dataset: xr.Dataset) -> xr.DataArray | None:
    """The dataset's variable of quality levels. One of that name whose flags go beyond 5 is another scale."""
    found = (
        field for name in _NAMES for key, field in dataset.data_vars.items() if re.fullmatch(name, fold(key))
    )
    for field in found:
        flags = np.ravel(field.attrs.get("flag_values", BEST))
        if flags.dtype.kind not in "iuf" or flags.max() == BEST:
            return field
    return None


def levels_for(match: Match, dataset: xr.Dataset, hints: Hints) -> xr.DataArray | None:
    """The levels that decide which of a variable's values are kept; None if all are."""
    if match.name != "lst" or hints.quality == 0 or (levels := quality_levels(dataset)) is None:
        return None
    if set(levels.dims) != set(match.field.dims):
        raise GlstError(
            f"{match.origin}: {levels.name} has other dimensions than {match.field.name}. "
            "Give a level for every value, or keep all values with `quality: 0`."
        )
    return levels


def least_quality(hints: Hints) -> int:
    return ACCEPTABLE if hints.quality is None else hints.quality


def is_poor(levels: np.ndarray, least: int) -> np.ndarray:
    """A missing level, or a fill value in its place, does not vouch for a value."""
    return ~((levels >= least) & (levels <= BEST))
