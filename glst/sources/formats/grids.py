"""Fields from files or xarray objects, joined into lazy daily arrays on one grid."""

import logging
from collections import Counter
from functools import reduce
from math import prod

import dask.array as da
import numpy as np
import xarray as xr

from glst.cluster.worker_files import chunked
from glst.errors import GlstError
from glst.sources.cf.axes import Box, Space, space_of, unplaced_cells, within
from glst.sources.cf.daily import Days, plan_days, refuse_sparse_records, samples_per_day
from glst.sources.cf.quality import least_quality, levels_for, quality_levels
from glst.sources.cf.quantities import LATENT, ROLE_OF, SENSIBLE
from glst.sources.cf.times import (
    CLOSING,
    PAST_HOUR,
    RUNNING,
    SINCE_MIDNIGHT,
    SNAPSHOT,
    TOTAL,
    Times,
    only_midnights,
    times_of,
    without_overlaps,
)
from glst.sources.cf.units import converter_for, label_of
from glst.sources.cf.variables import Match, is_land_mask
from glst.sources.cf.zones import parse_zone, to_utc
from glst.sources.formats.blocks import VERSIONS, FilePart, daily_array, time_chunks
from glst.sources.formats.regrid import onto, over_water
from glst.sources.formats.series import are_passes, are_readings, daily_passes, daily_readings
from glst.sources.hints import Hints
from glst.sources.lakes import BATCH_LAKES

log = logging.getLogger(__name__)
# GLSEA's south-east corner is in Maryland, on land, and in many files holds a false value.
_GLSEA_CORNER = (38.87499, -75.88164)
_NO_TIME = Times(("time",), np.zeros(1, int), np.zeros(1, "datetime64[ns]"), np.zeros(1))


def part_of(match: Match, dataset: xr.Dataset, hints: Hints, box: Box | None, among_days: bool) -> FilePart:
    field, label = match.field, label_of(match)
    if not field.size:
        raise GlstError(f"{label} has no values. Check the selection that made it.")
    space = space_of(field, dataset, label)
    times = _NO_TIME if match.name == "depth" else times_of(field, dataset, label, among_days)
    times = times if times.dims else times._replace(dims=("time",))
    dims = [*times.dims, *space.dims.values()]
    stored = _with_only(field.variable, dims, label)
    if match.name == "depth" and not space.dims:
        raise GlstError(f"{label} has no grid. Give it coordinates of latitude and longitude.")
    convert = converter_for(match, hints, _summed_seconds(field, times))
    space = within(space, box)
    piece = FilePart(
        match.origin,
        stored,
        space,
        times,
        convert,
        (*_false_cells(match.name, space), *unplaced_cells(field, dataset, space)),
        is_of_satellite=match.name == "lst" and quality_levels(dataset) is not None,
    )
    if (levels := levels_for(match, dataset, hints)) is None:
        return piece
    aligned = levels if levels.dims == field.dims else levels.transpose(*field.dims)
    return piece._replace(
        levels=_with_only(aligned.variable, dims, label), least_quality=least_quality(hints)
    )


def in_stated_zone(parts: list[tuple[Match, FilePart]], hints: Hints) -> list[tuple[Match, FilePart]]:
    """Move the times from the user's `time_zone` to UTC."""
    if not hints.time_zone or (zone := parse_zone(hints.time_zone)) is None:
        return parts
    if samples_per_day(np.concatenate([part.times.stamps for _, part in parts])) == 1:
        hints.refuse_unused(hints.stated - {"time_zone"}, parts[0][0].origin)
    moved = []
    for match, part in parts:
        times = part.times._replace(stamps=to_utc(part.times.stamps, zone, match.origin))
        moved.append((match, part._replace(times=times)))
    return moved


def by_grid(pieces: list[FilePart]) -> list[list[int]]:
    """The positions of the pieces, in one list for each grid."""
    groups: list[list[int]] = []
    for position, piece in enumerate(pieces):
        same = [group for group in groups if pieces[group[0]].space.matches(piece.space)]
        if same:
            same[0].append(position)
        else:
            groups.append([position])
    return groups


def daily_files(matches: list[Match], datasets: dict[str, xr.Dataset]) -> set[str]:
    """Variables of hourly products that come in several files, with no stamp but midnight."""
    hourly = [
        match for match in matches if match.field.attrs.get(PAST_HOUR) or match.field.attrs.get(SNAPSHOT)
    ]
    finer = {
        match.name
        for match in hourly
        if not only_midnights(match.field, datasets[match.origin], label_of(match))
    }
    return {name for name, files in Counter(match.name for match in hourly).items() if files > 1} - finer


def refuse_long_means(origin: str, dataset: xr.Dataset) -> None:
    """Refuse a dataset whose largest variable holds means over more than a day."""
    for field in sorted(dataset.values(), key=lambda field: field.size)[-1:]:
        try:
            times = times_of(field, dataset, origin)
        except GlstError:
            return
        refuse_sparse_records([times], False, origin)


def water_masks(datasets: dict[str, xr.Dataset], box: Box | None) -> list[tuple[Space, np.ndarray]]:
    """Each land mask among the datasets, as its grid and where that is water."""
    masks: list[tuple[Space, np.ndarray]] = []
    for origin, dataset in datasets.items():
        for field in filter(is_land_mask, dataset.values()):
            space = within(space_of(field, dataset, f"{origin}: {field.name}"), box)
            if len(space.dims) == 2 and not any(space.matches(known) for known, _ in masks):
                masks.append((space, _water(field, space)))
    return masks


def join_parts(
    pieces: dict[str, list[FilePart]], masks: list[tuple[Space, np.ndarray]]
) -> dict[str, xr.DataArray]:
    """Each variable's pieces as one array."""
    every = [piece for own in pieces.values() for piece in own]
    names = [name for name, own in pieces.items() for _ in own]
    members = by_grid(every)
    grids = [every[positions[0]] for positions in members]
    arrays: dict[str, list[xr.DataArray]] = {}
    for name in pieces:
        on_grids = ([every[at] for at in positions if names[at] == name] for positions in members)
        groups = {index: own for index, own in enumerate(on_grids) if own}
        arrays[name] = [_join(name, group, grids[index].space, masks) for index, group in groups.items()]
        masked = {any(grid.matches(grids[index].space) for grid, _ in masks) for index in groups}
        if name in (LATENT, SENSIBLE) and len(masked) > 1:
            raise GlstError(
                f"{name} is on several grids, and only some have a land mask, "
                "which would put a step into it. "
                "Give a mask for each grid, or none."
            )
    if len(grids) == 1:
        return {name: each[0] for name, each in arrays.items()}
    if all("station" in piece.space.dims for piece in grids):
        return _on_all_stations(arrays)
    finest = _finest(grids, all_forcing=not pieces.keys() & ROLE_OF.keys())
    return {name: _on_one_grid(name, each, finest) for name, each in arrays.items()}


def rechunk_in_time(dataset: xr.Dataset) -> xr.Dataset:
    """One chunking for all variables: whole grids, and runs of days. Runs of lakes stay as they are."""
    if all(len(array.chunksizes.get("lake", ())) > 1 for array in dataset.values()):
        return dataset
    chunks: dict = dict.fromkeys(dataset.dims, -1)
    if "time" in chunks:
        first = next(iter(dataset.data_vars.values()))
        sizes = first.chunksizes.get("time", first.shape[:1])
        chunks["time"] = time_chunks(sizes, prod(first.shape[1:]), merge=False)
    return dataset.assign({name: chunked(array.variable, chunks) for name, array in dataset.items()})


def _with_only(variable: xr.Variable, dims: list[str], label: str) -> xr.Variable:
    extra = [dim for dim in variable.dims if dim not in dims and dim != VERSIONS]
    if large := [dim for dim in extra if variable.sizes[dim] != 1]:
        raise GlstError(
            f"{label} has {variable.sizes[large[0]]} values along {large[0]!r}. Select one or, if they are "
            "places, give the field with its coordinates of latitude and longitude."
        )
    variable = variable.isel(dict.fromkeys(extra, 0))
    if absent := [dim for dim in dims if dim not in variable.dims]:  # left as scalars by a selection
        token = variable.encoding.get("version")
        lazy = (
            variable if variable.chunks else xr.Dataset({label: variable}).chunk(token=token)[label].variable
        )
        return lazy.set_dims([*absent, *variable.dims])
    return variable


def _summed_seconds(field: xr.DataArray, times: Times) -> float:
    """The time over which a total was gathered; NaN if the file does not settle that."""
    if field.attrs.get(SINCE_MIDNIGHT):
        return 86_400.0
    seconds = times.seconds[0] if np.ptp(times.seconds) == 0 else np.nan
    if field.attrs.get(TOTAL):  # over longer, a tool may have summed ECMWF's hours or averaged them
        return seconds if seconds == 3600 else np.nan
    return seconds if seconds and "time: sum" in str(field.attrs.get("cell_methods")) else np.nan


def _false_cells(name: str, space: Space) -> tuple[int, ...]:
    if name not in ROLE_OF or "lat" not in space.dims:
        return ()
    corner = space.coords["lat"][1][0], space.coords["lon"][1][-1]
    return (space.shape[1] - 1,) if np.allclose(corner, _GLSEA_CORNER, rtol=0, atol=1e-3) else ()


def _water(field: xr.DataArray, space: Space) -> np.ndarray:
    dims = list(space.dims.values())
    first = field.variable.isel({dim: 0 for dim in field.dims if dim not in dims}).load().transpose(*dims)
    land = first.values * field.attrs.get("scale_factor", 1) + field.attrs.get("add_offset", 0)
    return land[np.ix_(*space.orders.values())] < (50 if field.attrs.get("units") == "%" else 0.5)


def _join(
    name: str, pieces: list[FilePart], space: Space, masks: list[tuple[Space, np.ndarray]]
) -> xr.DataArray:
    if name == "depth" and len(pieces) > 1:
        raise GlstError(f"Both {pieces[0].origin} and {pieces[1].origin} hold {name}. Name one of them.")
    pieces = _without_overlaps(pieces)
    stamps = {piece.origin: piece.times.stamps for piece in pieces}
    if name != "depth":
        refuse_sparse_records([piece.times for piece in pieces], name not in ROLE_OF, pieces[0].convert.label)
    if name != "depth" and are_readings(pieces):
        dates, values = daily_readings(name, pieces)
    elif are_passes(pieces):
        dates, values = daily_passes(name, pieces)
    else:
        days = plan_days(stamps, name)
        dates, values = days.dates, _daily_values(name, pieces, days)
    array = xr.DataArray(values, {"time": dates, **space.coords}, ["time", *space.dims])
    if name in (LATENT, SENSIBLE):
        for water in (water for grid, water in masks if grid.matches(space)):
            array = over_water(array, water)
    return array.isel(time=0, drop=True) if name == "depth" else array


def _daily_values(name: str, pieces: list[FilePart], days: Days) -> da.Array:
    """A file that keeps each of many lakes' series together is read a run of lakes at a time."""
    stored, space = pieces[0].stored, pieces[0].space
    if "lake" not in space.dims or space.shape[0] <= BATCH_LAKES:
        return daily_array(name, pieces, days)
    along, count = space.dims["lake"], space.shape[0]
    native = stored.encoding.get("preferred_chunks", {}).get(along, 1 if stored.dims[0] == along else count)
    is_in_memory = "version" not in stored.encoding
    if is_in_memory or native > BATCH_LAKES or np.abs(np.diff(space.orders["lake"])).mean() > 2:
        return daily_array(name, pieces, days)
    runs = np.split(np.arange(count), range(BATCH_LAKES, count, BATCH_LAKES))
    return da.concatenate(
        [
            daily_array(name, [each._replace(space=each.space.select(lake=run)) for each in pieces], days)
            for run in runs
        ],
        axis=1,
    )


def _without_overlaps(pieces: list[FilePart]) -> list[FilePart]:
    cycled = {
        piece.origin: piece.times
        for piece in pieces
        if piece.stored.attrs.get(CLOSING) or piece.stored.attrs.get(RUNNING)
    }
    if len(cycled) < 2:
        return pieces
    times = dict(zip(cycled, without_overlaps(list(cycled.values())), strict=True))
    pieces = [piece._replace(times=times.get(piece.origin, piece.times)) for piece in pieces]
    return [piece for piece in pieces if piece.times.records.size]


def _on_all_stations(parts: dict[str, list[xr.DataArray]]) -> dict[str, xr.DataArray]:
    places = [array.coords.to_dataset().drop_vars("time") for each in parts.values() for array in each]
    stations = xr.concat(places, "station").drop_duplicates("station").sortby("station")
    return {
        name: reduce(xr.DataArray.combine_first, (array.reset_coords(drop=True) for array in each))
        .reindex(station=stations.station)
        .assign_coords(stations.coords)
        for name, each in parts.items()
    }


def _finest(grids: list[FilePart], all_forcing: bool) -> Space:
    if not all_forcing or any("lat" not in piece.space.dims or min(piece.space.shape) < 2 for piece in grids):
        raise GlstError(
            f"{grids[0].convert.label} and {grids[1].convert.label} are on different grids. "
            "Regrid one, or leave it out."
        )
    finest = min(grids, key=lambda piece: np.diff(piece.space.coords["lon"][1]).mean().round(4))
    log.warning("The files are on %d grids. All are put on that of %s.", len(grids), finest.origin)
    return finest.space


def _on_one_grid(name: str, parts: list[xr.DataArray], space: Space) -> xr.DataArray:
    lat, lon = space.coords["lat"][1], space.coords["lon"][1]
    parts = [
        part if np.array_equal(part.lat, lat) and np.array_equal(part.lon, lon) else onto(part, lat, lon)
        for part in sorted(parts, key=lambda part: part.time.values[0])
    ]
    joined = xr.concat(parts, "time")
    days = joined.indexes["time"]
    if days.has_duplicates:
        raise GlstError(
            f"{name} has {days[days.duplicated()][0]:%Y-%m-%d} twice, on different grids. Leave out one set "
            "of files: CFSR's with `.l.` in their names are coarse copies of the others."
        )
    return joined if days.is_monotonic_increasing else joined.sortby("time")
