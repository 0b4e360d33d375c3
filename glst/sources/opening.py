"""The way in: anything that names or holds data becomes a canonical dataset."""

import os
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, TypedDict, Unpack

import pandas as pd
import xarray as xr
from intake.source.base import DataSource

from glst.sources.canonical import from_pandas, from_xarray
from glst.sources.cf.quantities import Role
from glst.sources.driver import Entry, Use
from glst.sources.hints import Hints
from glst.sources.problems import read_or_explain
from glst.sources.spec import Source, with_listed_variables

type SourceLike = (
    Source
    | Mapping
    | str
    | os.PathLike
    | Sequence
    | DataSource
    | xr.Dataset
    | xr.DataArray
    | pd.DataFrame
    | pd.Series
)


class Keywords(TypedDict, total=False):
    variables: Mapping[str, str] | Sequence[str] | None
    units: Mapping[str, str] | None
    missing: Sequence[float | str] | None
    positions: Mapping[str, Mapping[str, float]] | None
    quality: int | None
    time_zone: str | None
    totals: str | None
    columns: Mapping[str, str] | None
    dates: str | None
    decimal: str | None
    sheet: str | None
    wide: str | None
    where: Mapping[str, Any] | None
    around: xr.Dataset | None
    needed: Collection[str]


def open_forcing(source: SourceLike, **hints: Unpack[Keywords]) -> xr.Dataset:
    """Open daily weather lazily: every recognised variable, or exactly those in `variables`.

    Parameters
    ----------
    source : path, list of paths, str, mapping, xarray object or pandas object
        Files, a glob, the name of a catalog entry, a source as a run file states it, or data in memory.
        A pandas object is read as its CSV file would be.
    **hints
        The keys of a source in a run file. `variables` maps canonical names to those in the data, `units`
        states or overrides units, and `missing` lists what stands for no value. A key that does
        not apply to the source is refused. Of a grid, only the box `around` a mesh is taken. Variables that
        are `needed` are added to those that an archive gives by default.

    Returns
    -------
    xarray.Dataset
        Daily float32 values with canonical names and units, such as degC, m s-1 and W m-2. The attributes
        `source` and `product` say where they came from.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"date": ["2024-07-01", "2024-07-02"], "T": [50, 68]})
    >>> weather = open_forcing(table, variables={"air_temperature": "T"}, units={"T": "degF"})
    >>> weather.air_temperature.values.round(1).tolist()
    [10.0, 20.0]
    """
    return open_source(source, "forcing", hints)


def open_target(source: SourceLike, **hints: Unpack[Keywords]) -> xr.Dataset:
    """Open lake surface temperature lazily.

    Parameters
    ----------
    source : path, list of paths, str, mapping, xarray object or pandas object
        As for `open_forcing`.
    **hints
        The keys of a source in a run file, as for `open_forcing`.

    Returns
    -------
    xarray.Dataset
        `lst` in degC, for each day, on the source's own grid, lakes or stations.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"date": ["2024-07-04"] * 2, "lake": ["Erie", "Huron"], "lst (K)": [295, 290]})
    >>> round(float(open_target(table).lst.sel(lake="erie")[0]), 2)
    21.85
    """
    return open_source(source, "target", hints)


def open_depth(source: SourceLike, **hints: Unpack[Keywords]) -> xr.Dataset:
    """Open bathymetry lazily.

    Parameters
    ----------
    source : path, list of paths, str, mapping, xarray object or pandas object
        As for `open_forcing`.
    **hints
        The keys of a source in a run file, as for `open_forcing`.

    Returns
    -------
    xarray.Dataset
        `depth` in m, positive down, on a grid or for each lake.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"lake": ["Mendota"], "depth (ft)": [42]})
    >>> round(float(open_depth(table).depth[0]), 1)
    12.8
    """
    return open_source(source, "depth", hints)


def open_ice(source: SourceLike, **hints: Unpack[Keywords]) -> xr.Dataset:
    """Open ice cover lazily: maps, series, or a table of the dates of ice-on and ice-off.

    Parameters
    ----------
    source : path, list of paths, str, mapping, xarray object or pandas object
        As for `open_forcing`.
    **hints
        The keys of a source in a run file, as for `open_forcing`.

    Returns
    -------
    xarray.Dataset
        `ice_concentration` in % of the area, for each day.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"date": ["2024-02-10"], "ice cover (fraction)": [0.25]})
    >>> open_ice(table).ice_concentration.values.tolist()
    [25.0]
    """
    return open_source(source, "ice", hints)


def open_source(source: Any, role: Role, keywords: Mapping[str, Any]) -> xr.Dataset:
    """Open the variables of a source that serve `role`. `keywords` are those of `open_forcing`."""
    given = {key: value for key, value in keywords.items() if value is not None}
    use = Use(**{key: given.pop(key) for key in Use._fields if key in given})
    hints = Hints.parse(with_listed_variables(given))
    if isinstance(source, xr.Dataset | xr.DataArray):
        return read_or_explain(partial(from_xarray, source, role, box=use.box), hints, role)
    if isinstance(source, pd.DataFrame | pd.Series):
        return read_or_explain(partial(from_pandas, source, role), hints, role)
    if not isinstance(source, DataSource):
        spec = Source.parse(source)
        source, hints = spec.driver(), hints.over(spec)
    if isinstance(source, Entry):
        return source.open_with_metadata(role, hints, use)
    return from_xarray(source.to_dask(), role, hints, use.box)
