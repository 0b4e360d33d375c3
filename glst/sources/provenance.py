"""Where data came from, as attributes that travel with it.

`source` names the files or the archive. Anyone may write an attribute of that name, and two unlike datasets
may both say "model output". So glst repeats the name under an attribute of its own, and trusts only that.
`product` says which known product the data is, or is empty.
"""

from collections.abc import Mapping

import xarray as xr

from glst.sources.cf.variables import Match
from glst.sources.products.known import is_cfsr

_OWN_SOURCE = "glst_source"


def named(dataset: xr.Dataset, source: str) -> xr.Dataset:
    return dataset.assign_attrs({"source": source, _OWN_SOURCE: source})


def name_of(data: xr.Dataset | xr.DataArray) -> str:
    """The name that glst gave the data when it opened it. Any other name starts with "xarray "."""
    return str(data.attrs.get(_OWN_SOURCE, f"xarray {type(data).__name__}"))


def product_of(matches: list[Match], datasets: Mapping[str, xr.Dataset]) -> str:
    """What the files of the variables that are read say of themselves. A daily copy keeps glst's record."""
    for match in matches:
        header = datasets[match.origin].attrs
        if _OWN_SOURCE in header and header.get("product"):
            return str(header["product"])
        if is_cfsr(match.field.attrs, header):
            return "cfsr"
    return ""
