"""Open several sources of ice, and tell ice from temperature among the observations."""

from collections.abc import Iterable
from typing import Any, Unpack

import xarray as xr

from glst.errors import UnrecognisedError
from glst.sources.opening import Keywords, open_ice, open_target
from glst.sources.provenance import provenance_of, with_provenance


def open_ice_sources(given: Any, mesh: xr.Dataset) -> list[xr.Dataset]:
    """Open None, one source of ice, or a list of them."""
    sources = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return joined_by_places(open_ice(each, around=mesh) for each in sources)


def joined_by_places(sources: Iterable[xr.Dataset]) -> list[xr.Dataset]:
    """Join the sources that are by lake, and those on the same grid. On a shared day the earlier is used."""
    joined: list[xr.Dataset] = []
    for source in sources:
        at = next((at for at, earlier in enumerate(joined) if _have_like_places(earlier, source)), None)
        if at is None:
            joined.append(source)
            continue
        first = provenance_of(joined[at])
        label = f"{first.label}; {provenance_of(source).label}"
        joined[at] = with_provenance(joined[at].combine_first(source), first._replace(label=label))
    return joined


def open_observed(source: Any, **hints: Unpack[Keywords]) -> xr.Dataset:
    """Open a source's water temperature or, if it has none, its ice."""
    try:
        return open_target(source, **hints)
    except UnrecognisedError as of_temperature:
        try:
            return open_ice(source, **hints)
        except UnrecognisedError:
            raise of_temperature from None


def is_ice(source: xr.Dataset) -> bool:
    return "ice_concentration" in source


def _have_like_places(one: xr.Dataset, other: xr.Dataset) -> bool:
    if provenance_of(one).is_remote or provenance_of(other).is_remote:
        return False
    places = [each.drop_dims("time") for each in (one, other)]
    return all("lake" in each.dims for each in places) or places[0].equals(places[1])
