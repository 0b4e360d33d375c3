"""A table's column of quality levels, as in an extract of a satellite product."""

import logging
from pathlib import Path

import numpy as np
import xarray as xr

from glst.sources.cf.quality import is_poor, least_quality, levels_for
from glst.sources.cf.variables import Match
from glst.sources.formats.tables.numbers import read_small_numbers
from glst.sources.hints import Hints

log = logging.getLogger(__name__)


def without_poor_values(match: Match, table: xr.Dataset, hints: Hints) -> Match:
    """The column, with empty cells where the row's quality level is too low."""
    if (column := levels_for(match, table, hints)) is None:
        return match
    levels = read_small_numbers(column.values, column.line.values, Path(match.origin), str(column.name))
    poor = is_poor(levels, least_quality(hints))
    if poor.any():
        log.warning(
            "%s: %d of %d rows are left out for their %s. `quality` sets the lowest level that is kept.",
            *(match.origin, poor.sum(), len(poor), column.name),
        )
    return match._replace(field=match.field.copy(data=np.where(poor, "", match.field.values)))
