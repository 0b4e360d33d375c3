"""From opened data to the canonical dataset."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import GlstError, SourceKeyError
from glst.sources.cf.axes import Box
from glst.sources.cf.daily import refuse_sparse_forcing
from glst.sources.cf.extremes import is_extreme, with_mean_of_extremes
from glst.sources.cf.quality import quality_levels
from glst.sources.cf.quantities import (
    AIR,
    HIGHEST_AIR,
    ICE_CODE,
    LATENT,
    LOWEST_AIR,
    NAME_OF_ROLE,
    OWN_NAME,
    QUANTITIES,
    SEES_LAND,
    SENSIBLE,
    Role,
)
from glst.sources.cf.times import TOTAL
from glst.sources.cf.units import Converter, converter_for
from glst.sources.cf.variables import Match, left_out, match_variables, recognise
from glst.sources.cf.wrong_units import checked_by_year
from glst.sources.formats.blocks import FilePart
from glst.sources.formats.files import open_all
from glst.sources.formats.grids import (
    daily_files,
    in_stated_zone,
    join_parts,
    part_of,
    rechunk_in_time,
    refuse_long_means,
    water_masks,
)
from glst.sources.formats.tables.flags import without_poor_values
from glst.sources.formats.tables.forms import STEP_SECONDS
from glst.sources.formats.tables.joining import join_columns
from glst.sources.formats.tables.places import without_lone_place
from glst.sources.formats.tables.reading import PRODUCT, is_table, read_frame, read_tables, refuse_unused_keys
from glst.sources.formats.totals import with_totals_settled
from glst.sources.hints import Hints
from glst.sources.products.registry import product_of, rewritten, with_true_attributes
from glst.sources.provenance import Provenance, provenance_of, synthetic_label, with_provenance

# A key of a dataset's encoding: reading it again takes much longer than reading a daily copy.
COSTLY = "glst_costly"
# Two more: the names and units that each variable had in the source, and the names that are not used.
READ_FROM, NOT_READ = "glst_read_from", "glst_not_read"


def from_files(
    paths: list[Path], role: Role, hints: Hints, box: Box | None = None, label: str | None = None
) -> xr.Dataset:
    """Read files. A grid is cut down to the cells that places in `box` need. `label` names the source."""
    provenance = Provenance(label or str(paths[0]), is_named=True)
    tabular = is_table(paths[0])
    if odd := [path for path in paths if is_table(path) != tabular]:
        raise GlstError(f"Only one of {paths[0]} and {odd[0]} is a table. Give tables or grids, not both.")
    if not tabular:
        return _from_grids(open_all(paths, box), role, hints, box, provenance)
    tables = {origin: table for path in paths for origin, table in read_tables(path, hints, role).items()}
    product = next(iter(tables.values())).attrs[PRODUCT]
    return with_provenance(_from_tables(tables, role, hints), provenance._replace(product=product))


def from_pandas(data: pd.DataFrame | pd.Series, role: Role, hints: Hints) -> xr.Dataset:
    """The data is read as its CSV file would be, with the same checks."""
    origin = type(data).__name__
    if isinstance(data, pd.Series):
        data = data.rename("unnamed" if data.name is None else data.name)
    table = read_frame(data, hints, role)
    if isinstance(data, pd.Series) and len(table) == 1:
        hints = _for_lone_variable(next(iter(table.values())), role, hints)
    dataset = _from_tables({origin: table}, role, hints)
    provenance = Provenance(f"xarray Dataset from a pandas {origin}", is_named=False)
    return with_provenance(dataset.assign_attrs(synthetic_label(data)), provenance)


def from_xarray(
    data: xr.Dataset | xr.DataArray, role: Role, hints: Hints, box: Box | None = None
) -> xr.Dataset:
    origin = f"xarray {type(data).__name__}"
    provenance = provenance_of(data)
    if isinstance(data, xr.DataArray):
        data = data.rename("unnamed" if data.name is None else data.name)
        hints, data = _for_lone_variable(data, role, hints), data.to_dataset()
    return _from_grids({origin: data}, role, hints, box, provenance)


def as_their_products(datasets: dict[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """The datasets, with what their products leave unsaid or get wrong put right."""
    return {origin: with_true_attributes(rewritten(dataset, origin)) for origin, dataset in datasets.items()}


def read_parts(
    datasets: dict[str, xr.Dataset], role: Role, hints: Hints, box: Box | None = None
) -> list[tuple[Match, FilePart]]:
    """The fields that serve `role`, with their places, times and conversions, before they are made daily.

    `datasets` must have been through `as_their_products`.
    """
    try:
        matches = _matches(datasets, role, hints)
    except GlstError:
        refuse_long_means(*next(iter(datasets.items())))  # naming the variables would not help
        raise
    hints.refuse_unused(_keys_for_grids(datasets), next(iter(datasets)))
    if texts := [code for code in hints.missing if isinstance(code, str)]:
        raise SourceKeyError(
            f"{next(iter(datasets))} holds numbers, so {texts[0]!r} cannot be `missing`. Leave it out.",
            "missing",
        )
    daily = daily_files(matches, datasets)

    def read(match: Match) -> FilePart:
        return part_of(match, datasets[match.origin], hints, box, match.name in daily)

    return in_stated_zone(with_totals_settled(matches, read, hints), hints)


def _matches(datasets: dict[str, xr.Dataset], role: Role, hints: Hints) -> list[Match]:
    return sorted(match_variables(datasets, role, hints), key=lambda match: match.name)


def _for_lone_variable(field: xr.DataArray, role: Role, hints: Hints) -> Hints:
    """A lone array can only be the one variable asked for, unless it says that it is another."""
    if role == "forcing" or hints.variables or recognise(field) or is_extreme(field):
        return hints
    return Hints(variables={NAME_OF_ROLE.get(role, "lst"): str(field.name)}).over(hints)


def _keys_for_grids(datasets: dict[str, xr.Dataset]) -> Iterator[str]:
    yield "time_zone"  # `in_stated_zone` refuses it, if the records turn out to be daily
    for dataset in datasets.values():
        if quality_levels(dataset) is not None:
            yield "quality"
        if any(TOTAL in variable.attrs for variable in dataset.variables.values()):
            yield "totals"


def _from_tables(tables: dict[str, xr.Dataset], role: Role, hints: Hints) -> xr.Dataset:
    refuse_unused_keys(tables, hints)
    tables = without_lone_place(tables, hints)
    columns: dict[str, list[tuple[Match, Converter]]] = defaultdict(list)
    for match in _matches(tables, role, hints):
        kept = without_poor_values(match, tables[match.origin], hints)
        convert = converter_for(match, hints, match.field.attrs.get(STEP_SECONDS, np.nan))
        columns[match.name].append((kept, convert))
    return _canonical(join_columns(columns), columns, tables, role)


def _from_grids(
    datasets: dict[str, xr.Dataset], role: Role, hints: Hints, box: Box | None, provenance: Provenance
) -> xr.Dataset:
    datasets = as_their_products(datasets)
    pieces: dict[str, list[FilePart]] = defaultdict(list)
    parts: dict[str, list[tuple[Match, Converter]]] = defaultdict(list)
    for match, piece in read_parts(datasets, role, hints, box):
        pieces[match.name].append(piece)
        parts[match.name].append((match, piece.convert))
    masks = water_masks(datasets, box) if pieces.keys() & {LATENT, SENSIBLE} else []
    dataset = _canonical(join_parts(pieces, masks), parts, datasets, role)
    dataset.encoding[COSTLY] = any(piece.is_costly for each in pieces.values() for piece in each)
    product = provenance.product or _stated_product(
        [match for each in parts.values() for match, _ in each], datasets
    )
    dataset.attrs |= synthetic_label(*reversed(datasets.values()))
    return with_provenance(dataset, provenance._replace(product=product))


def _stated_product(matches: list[Match], datasets: dict[str, xr.Dataset]) -> str:
    """The product that the files say they hold. A daily copy has kept glst's own record of it."""
    for match in matches:
        dataset = datasets[match.origin]
        if product := provenance_of(dataset).product or product_of(match.field, dataset):
            return product
    return ""


def _canonical(
    arrays: dict[str, xr.DataArray],
    parts: dict[str, list[tuple[Match, Converter]]],
    datasets: dict[str, xr.Dataset],
    role: Role,
) -> xr.Dataset:
    matches = [match for each in parts.values() for match, _ in each]
    if extremes := [*parts.get(LOWEST_AIR, []), *parts.get(HIGHEST_AIR, [])]:
        names = " and ".join(dict.fromkeys(str(match.field.name) for match, _ in extremes))
        arrays = with_mean_of_extremes(arrays, names, extremes[0][0].origin)
        parts = {**parts, AIR: [*parts.get(AIR, []), *extremes]}
    for name, array in arrays.items():
        array.attrs = _attributes(name, parts[name])
        if role == "forcing":
            refuse_sparse_forcing(array["time"].values, parts[name][0][1].label)
    dataset = xr.Dataset(dict(zip(arrays, xr.align(*arrays.values(), join="outer", copy=False), strict=True)))
    for names in {"lake", "station"} & set(dataset.dims):
        dataset[names] = pd.Index(dataset[names].values, dtype=object)
    dataset = rechunk_in_time(dataset)
    dataset = dataset.assign({name: checked_by_year(dataset[name], parts[name][0][1]) for name in arrays})
    dataset.encoding[READ_FROM] = {
        name: list(dict.fromkeys(f"{match.field.name} ({match.units})" for match, _ in parts[name]))
        for name in arrays
    }
    dataset.encoding[NOT_READ] = left_out(
        [field for each in datasets.values() for field in each.values()], matches
    )
    return dataset


def _attributes(name: str, parts: list[tuple[Match, Converter]]) -> dict[str, Any]:
    units, *others = dict.fromkeys(convert.quantity.units for _, convert in parts)
    if others:
        raise GlstError(f"{name} is in {units} in one file and {others[0]} in another. Convert one of them.")
    kept = {
        key: match.field.attrs[key]
        for match, _ in parts
        for key in {ICE_CODE, SEES_LAND} & {*match.field.attrs}
    }
    return {"units": units} | (kept if name in QUANTITIES else {OWN_NAME: name})
