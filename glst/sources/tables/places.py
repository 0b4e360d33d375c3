"""Where a table's rows are: in lakes, or at stations."""

import re

import numpy as np
import xarray as xr

from glst.sources.axes import lake_name
from glst.sources.hints import Hints

LAKES = ("superior", "michigan", "huron", "erie", "ontario", "st. clair")  # in GLERL's order
_SHORT_NAMES = {"sup": "superior", "mich": "michigan", "ont": "ontario", "stclr": "st. clair"}
_SPELLINGS = _SHORT_NAMES | {re.sub(r"\W", "", lake): lake for lake in LAKES}


def great_lake(heading: str) -> str | None:
    return _SPELLINGS.get(re.sub(r"[\W_]", "", lake_name(heading.replace("_", " "))))


def with_positions(table: xr.Dataset, hints: Hints) -> xr.Dataset:
    """The table, with stated positions in place of its own."""
    for station, position in hints.positions.items():
        here = np.char.lower(table["station"].values.astype(str)) == station.lower()
        for key, degrees in position:
            table.coords[key] = ("line", np.where(here, degrees, table[key].values))
    return table
