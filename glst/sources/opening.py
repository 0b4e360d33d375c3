"""The way in: anything that names or holds data becomes a canonical dataset."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypedDict, Unpack

import xarray as xr
from intake.source.base import DataSource

from glst.sources.canonical import from_xarray
from glst.sources.catalog import catalog
from glst.sources.driver import Files
from glst.sources.hints import Hints
from glst.sources.quantities import Role
from glst.sources.spec import Source

SourceLike: TypeAlias = (
    Source | Mapping | str | os.PathLike | Sequence | DataSource | xr.Dataset | xr.DataArray
)


class Keywords(TypedDict, total=False):
    variables: Mapping[str, str] | None
    units: Mapping[str, str] | None
    missing: Sequence[float] | None


def open_forcing(source: SourceLike, **hints: Unpack[Keywords]) -> xr.Dataset:
    """Open daily weather lazily: every recognised variable, or exactly those in `variables`.

    `variables` maps canonical names to those in the data, `units` states or overrides units, and
    `missing` lists the numbers that stand for no value.
    """
    return _open(source, "forcing", hints)


def open_target(source: SourceLike, **hints: Unpack[Keywords]) -> xr.Dataset:
    """Open lake surface temperature lazily, as `lst` in degC. Keywords as for `open_forcing`."""
    return _open(source, "target", hints)


def open_depth(source: SourceLike, **hints: Unpack[Keywords]) -> xr.Dataset:
    """Open bathymetry lazily, as `depth` in m, positive down. Keywords as for `open_forcing`."""
    return _open(source, "depth", hints)


def open_ice(source: SourceLike, **hints: Unpack[Keywords]) -> xr.Dataset:
    """Open ice cover lazily, as `ice_concentration` in %. Keywords as for `open_forcing`."""
    return _open(source, "ice", hints)


def _open(source: Any, role: Role, keywords: Mapping[str, Any]) -> xr.Dataset:
    hints = Hints.parse({key: value for key, value in keywords.items() if value is not None})
    if isinstance(source, xr.Dataset | xr.DataArray):
        return from_xarray(source, role, hints)
    if not isinstance(source, DataSource):
        spec = Source.parse(source)
        source = catalog()[spec.entry] if spec.entry else Files(spec.path)
        hints = hints.over(spec)
    if isinstance(source, Files):
        return source.open(role, hints)
    return from_xarray(source.to_dask(), role, hints)
