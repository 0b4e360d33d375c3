"""From opened data to the canonical dataset."""

from collections import defaultdict
from pathlib import Path

import pandas as pd
import xarray as xr

from glst.errors import GlstError
from glst.sources.daily import refuse_sparse_forcing
from glst.sources.files import open_gridded
from glst.sources.grids import join_pieces, piece_of, rechunk_in_time
from glst.sources.hints import Hints
from glst.sources.quantities import OWN_NAME, QUANTITIES, Role
from glst.sources.tables import is_table, join_columns, read_table
from glst.sources.units import Converter, converter_for
from glst.sources.variables import Match, match_variables, recognise


def from_files(paths: list[Path], role: Role, hints: Hints) -> xr.Dataset:
    tabular = is_table(paths[0])
    if odd := [path for path in paths if is_table(path) != tabular]:
        raise GlstError(f"Only one of {paths[0]} and {odd[0]} is a table. Give tables or grids, not both.")
    datasets = {str(path): read_table(path, hints) if tabular else open_gridded(path) for path in paths}
    return _canonical(datasets, role, hints, tabular)


def from_xarray(data: xr.Dataset | xr.DataArray, role: Role, hints: Hints) -> xr.Dataset:
    origin = f"xarray {type(data).__name__}"
    source = str(data.attrs.get("source", origin))[:200]
    if isinstance(data, xr.DataArray):
        data = data.rename("unnamed" if data.name is None else data.name)
        # A lone array can only be the one variable asked for, unless it says that it is another.
        if role != "forcing" and not hints.variables and not recognise(data):
            hints = Hints(variables={"lst" if role == "target" else "depth": str(data.name)}).over(hints)
        data = data.to_dataset()
    return _canonical({origin: data}, role, hints, tabular=False).assign_attrs(source=source)


def _canonical(datasets: dict[str, xr.Dataset], role: Role, hints: Hints, tabular: bool) -> xr.Dataset:
    parts: dict[str, list[tuple[Match, Converter]]] = defaultdict(list)
    for match in sorted(match_variables(datasets, role, hints), key=lambda match: match.name):
        parts[match.name].append((match, converter_for(match, hints.missing)))
    if tabular:
        arrays = join_columns(parts)
    else:
        arrays = join_pieces(
            {
                name: [piece_of(match, datasets[match.origin], convert) for match, convert in each]
                for name, each in parts.items()
            }
        )
    for name, array in arrays.items():
        converters = [convert for _, convert in parts[name]]
        array.attrs = _attributes(name, converters)
        if role == "forcing":
            refuse_sparse_forcing(array["time"].values, converters[0].label)
    dataset = xr.Dataset(dict(zip(arrays, xr.align(*arrays.values(), join="outer", copy=False), strict=True)))
    if "lake" in dataset.coords:
        dataset["lake"] = pd.Index(dataset["lake"].values, dtype=object)
    labels = [each.attrs["synthetic"] for each in datasets.values() if "synthetic" in each.attrs]
    return rechunk_in_time(dataset).assign_attrs({"synthetic": labels[0]} if labels else {})


def _attributes(name: str, converters: list[Converter]) -> dict[str, str]:
    units, *others = dict.fromkeys(convert.quantity.units for convert in converters)
    if others:
        raise GlstError(f"{name} is in {units} in one file and {others[0]} in another. Convert one of them.")
    return {"units": units} if name in QUANTITIES else {"units": units, OWN_NAME: name}
