"""What a table says about the quality of its values: a satellite's quality levels, or a product's flags."""

import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from glst.sources.cf.quality import is_poor, least_quality, levels_for, quality_levels
from glst.sources.cf.quantities import DESCRIBES_OTHERS
from glst.sources.cf.variables import Match
from glst.sources.formats.tables.forms import Flags, matches, slug
from glst.sources.formats.tables.numbers import read_small_numbers
from glst.sources.hints import Hints

log = logging.getLogger(__name__)
FLAGGED_BY = "flagged_by"  # an attribute of a column: the column of its flags, and the pattern of bad ones
_FLAG_NAME = re.compile(r"(^|_)(flags?|qc|qa|qaqc|quality|qualifiers?)($|_)")


def with_flags(table: xr.Dataset, flags: Flags) -> xr.Dataset:
    """The table, with each column tied to the column of its flags."""
    for name, own in {name: slug(name) for name in table}.items():
        if other := next((each for each in table if matches(own + flags.suffix, each)), None):
            table.variables[name].attrs[FLAGGED_BY] = other, flags.bad
            table.variables[other].attrs[DESCRIBES_OTHERS] = True
    return table


def warn_of_unknown_flags(table: xr.Dataset, origin: Path, hints: Hints) -> None:
    """Only its author knows what the flags of an ordinary table mean."""
    levels, chosen = quality_levels(table), {slug(name) for name in hints.where}
    for name, column in table.items():
        is_applied = slug(name) in chosen or (levels is not None and name == levels.name)
        if _FLAG_NAME.search(slug(name)) and not is_applied and len(kinds := pd.unique(column.values)) > 1:
            log.warning(
                "%s: glst does not know what the flags in %s mean (%s), and keeps every row. "
                "To keep only the good rows, write `where: {%s: GOOD_FLAG}`.",
                *(origin, name, ", ".join(map(repr, kinds[:6])), name),
            )


def without_poor_values(match: Match, table: xr.Dataset, hints: Hints) -> Match:
    """The column, with empty cells where the row's flag is bad or its quality level is too low."""
    if FLAGGED_BY in match.field.attrs and hints.quality != 0:
        name, pattern = match.field.attrs[FLAGGED_BY]
        codes, flags = pd.factorize(table[name].values)
        poor = np.array([bool(re.search(pattern, flag)) for flag in flags])[codes] & (
            match.field.values != ""
        )
        cure = "`quality: 0` keeps them"
    elif (column := levels_for(match, table, hints)) is not None:
        name, cure = column.name, "`quality` sets the lowest level that is kept"
        levels = read_small_numbers(column.values, column.line.values, Path(match.origin), str(name))
        poor = is_poor(levels, least_quality(hints))
    else:
        return match
    if poor.any():
        log.warning(
            "%s: %d of %d rows are left out for their %s. %s.",
            match.origin,
            poor.sum(),
            len(poor),
            name,
            cure,
        )
    empty = "" if match.field.dtype == object else np.nan
    return match._replace(field=match.field.copy(data=np.where(poor, empty, match.field.values)))
