"""The record of where data came from. It is stored in the dataset's attributes, and so travels with it."""

from enum import StrEnum
from typing import NamedTuple

import pandas as pd
import xarray as xr

# Anyone may write an attribute called `source`, and two unrelated datasets may both say "model output".
# So glst repeats the label under one of these two attributes, and trusts only them.
_NAME, _DESCRIPTION = "glst_source", "glst_unnamed_source"
_OPENED_FROM = "glst_opened_from"


class _OpenedFrom(StrEnum):
    """A file stores this as plain text. That is how a saved copy is told from the archive itself."""

    ARCHIVE = "archive"


class Provenance(NamedTuple):
    """Where a dataset came from.

    Attributes
    ----------
    label : str
        What the user is shown: the path, the catalog entry, or the kind of object.
    is_named : bool
        Whether the label identifies the data. False for an xarray or pandas object that glst did not open.
    product : str
        The name of a known product, such as "cfsr". Empty if it is not known.
    is_remote : bool
        Whether computing the values reads an archive. False once they are loaded, and for a saved copy.
    """

    label: str
    is_named: bool
    product: str = ""
    is_remote: bool = False


def provenance_of(data: xr.Dataset | xr.DataArray) -> Provenance:
    """The record that glst made when it opened the data. Other data has no name and no product."""
    attrs = data.attrs
    if _NAME not in attrs and _DESCRIPTION not in attrs:
        return Provenance(f"xarray {type(data).__name__}", is_named=False)
    fields = data.values() if isinstance(data, xr.Dataset) else [data]
    return Provenance(
        label=str(attrs.get(_NAME, attrs.get(_DESCRIPTION))),
        is_named=_NAME in attrs,
        product=str(attrs.get("product", "")),
        is_remote=attrs.get(_OPENED_FROM) is _OpenedFrom.ARCHIVE and any(field.chunks for field in fields),
    )


def with_provenance(dataset: xr.Dataset, provenance: Provenance) -> xr.Dataset:
    """The dataset with this record in place of any earlier one."""
    label, recorded = provenance.label, dataset.copy()
    for key in (_NAME, _DESCRIPTION, _OPENED_FROM):
        recorded.attrs.pop(key, None)
    recorded.attrs |= {"source": label, "product": provenance.product}
    recorded.attrs[_NAME if provenance.is_named else _DESCRIPTION] = label
    if provenance.is_remote:
        recorded.attrs[_OPENED_FROM] = _OpenedFrom.ARCHIVE
    return recorded


def synthetic_label(*sources: xr.Dataset | xr.DataArray | pd.DataFrame | pd.Series) -> dict[str, str]:
    """The attribute that marks a result as synthetic, taken from the last source that has one."""
    return {key: label for source in sources for key, label in source.attrs.items() if key == "synthetic"}
