"""A cube and a reference, paired at nodes, as lake means and at points."""

from collections.abc import Callable
from operator import getitem
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.means import lake_means
from glst.cluster.worker_files import to_worker_file
from glst.cube.variables import SAME_EVERY_YEAR, with_bounds
from glst.forcing.blocks import BLOCK_NODES, as_task
from glst.kernels.comparison import SUMS, paired_means
from glst.kernels.screening import ICE_BAND
from glst.mesh.locate import heaviest_nodes, located_weights, point_weights
from glst.mesh.sampling import interpolate_cells, lake_nodes, node_blocks, observations_on_nodes
from glst.mesh.weights import select
from glst.period import calendar_day
from glst.screening.freezing import freezing_points
from glst.screening.listing import Rejected
from glst.screening.observations import screen_water
from glst.sources.cf.cells import is_grid
from glst.validation.error_sums import Calendar, ErrorSums, added, sum_errors

SCORED = with_bounds("lst")
ICE_PERCENT = 15
_LEAST_COVER = 0.5  # of the area that a reference covers on its best day, for a day to have a lake mean
_WHOLE_LAKE = 0.9  # of its area, for the interval of the lake's mean to apply
_STEPS_A_DEGREE = 200
_NO_VALUE = np.iinfo(np.int16).min


class Cubes(NamedTuple):
    """The cubes of the model and the baseline, on the same nodes. A seasonal cycle holds only one year."""

    model: xr.Dataset
    baseline: xr.Dataset

    def on(self, days: pd.Index) -> "Cubes":
        return Cubes(*(cube if SAME_EVERY_YEAR in cube.attrs else on_days(cube, days) for cube in self))

    def rows(self, cube: xr.Dataset) -> np.ndarray | slice:
        """Where one of the two has each of the model's days."""
        return calendar_day(self.model.indexes["time"]) if SAME_EVERY_YEAR in cube.attrs else slice(None)


def on_days(source: xr.Dataset, days: pd.Index) -> xr.Dataset:
    """Select days by position, with a slice where possible, since Dask slices at no cost."""
    at = source.indexes["time"].get_indexer(days)
    return source.isel(time=slice(at[0], at[-1] + 1) if at[-1] - at[0] + 1 == len(at) else at)


class AtNodes(NamedTuple):
    """The lazy results of comparing the cubes with a gridded reference at the nodes."""

    error_sums: dict[str, Any]  # by lake
    seasonal_means: list[Any]  # by block of nodes
    rejected: list[Any]  # by block of nodes, which are numbered within the mesh
    packed: da.Array  # the observations that are kept, as (day, node)


def at_nodes(
    cubes: Cubes, reference: xr.Dataset, ice: xr.Dataset | None, calendars: dict[str, Calendar]
) -> AtNodes:
    """Compare the cubes lazily with a gridded reference, which is screened at the nodes."""
    mesh = cubes.model.drop_dims("time")
    observed = observations_on_nodes(reference, mesh, extend=False).data
    cover = (
        [_ice_on_nodes(ice, mesh, reference.indexes["time"]).rechunk(observed.chunks)]
        if ice and is_grid(ice)
        else []
    )
    # Held for every day at once, to be cut into blocks of nodes: so at two bytes a value.
    packed = da.map_blocks(_pack, observed, *cover, dtype=np.int16)
    packed = packed.T.rechunk({1: BLOCK_NODES}, method="tasks")
    parts: dict[str, Any] = {}
    seasons, maps = dask.delayed(season_numbers(reference.indexes["time"])), []
    rows = cubes.rows(cubes.baseline)
    days = {lake: to_worker_file((calendar, rows), "calendar") for lake, calendar in calendars.items()}
    dates, freezing, kept, rejected = (
        to_worker_file(reference.indexes["time"], "days"),
        freezing_points(mesh),
        [],
        [],
    )
    for lake, nodes in node_blocks(mesh, BLOCK_NODES, aligned=True):
        screened = dask.delayed(_screen_block, nout=2)(
            _block(packed, nodes), dates, freezing[nodes.start], nodes.start
        )
        kept.append(da.from_delayed(screened[0], (len(packed), nodes.stop - nodes.start), np.int16))
        rejected.append(screened[1])
        models = [[_block(cube[name].data, nodes) for name in SCORED if name in cube] for cube in cubes]
        terms = days[lake], seasons, mesh.area.values[nodes]
        result = dask.delayed(_compare_block, nout=2)(*terms, screened[0], *models)
        parts[lake] = dask.delayed(added)(parts[lake], result[0]) if lake in parts else result[0]
        maps.append(result[1])
    return AtNodes(parts, maps, rejected, da.concatenate(kept, axis=1))


def season_numbers(days: pd.DatetimeIndex) -> np.ndarray:
    """Number the seasons, four per year, from the first day's year. December starts the next winter."""
    return ((days.year - days.year[0]) * 12 + days.month).to_numpy() // 3


def means_over_shared_area(error_sums: dict[str, ErrorSums], cubes: Cubes) -> xr.Dataset:
    """Each day's means over the nodes that both products have on that day."""
    sums = xr.DataArray(
        np.stack([each.daily[0] for each in error_sums.values()], axis=1),
        {"time": cubes.model.time.values, "place": list(error_sums), "ice": [False, True], "sum": list(SUMS)},
    )
    total = sums.sum("ice").to_dataset("sum")
    area = total.w.where(total.w >= _LEAST_COVER * total.w.max("time"))
    series = xr.Dataset(
        {"observed": total.o / area, "ice": 100 * sums.sel(sum="w", drop=True)[..., 1] / area >= ICE_PERCENT}
    )
    lakes = lake_nodes(cubes.model)
    whole = area >= _WHOLE_LAKE * np.array([cubes.model.area.values[nodes].sum() for nodes in lakes.values()])
    freezing = xr.DataArray(
        freezing_points(cubes.model)[[nodes.start for nodes in lakes.values()]], dims="place"
    )
    for role, cube, mean in zip(Cubes._fields, cubes, (total.p / area, total.b / area), strict=True):
        series[f"{role}_lst"] = mean
        if "lake_mean_margin" in cube.coords:
            margins = cube.lake_mean_margin.sel(basin=list(lakes)).transpose("time", "basin")
            margin = margins.values[cubes.rows(cube)]
            series[f"{role}_lst_lower"] = (mean - margin).clip(min=freezing).where(whole)
            series[f"{role}_lst_upper"] = (mean + margin).where(whole)
    return series.reset_coords(drop=True).assign_coords(lake=("place", list(error_sums)))


def as_lakes(cubes: Cubes, reference: xr.Dataset, ice: xr.Dataset | None) -> xr.Dataset:
    """Pair lake means lazily, where the reference has one series per lake or the cube one node per lake."""
    mesh, lakes = cubes.model.drop_dims("time"), lake_nodes(cubes.model)
    one_a_lake = mesh.isel(node=[nodes.start for nodes in lakes.values()])
    observed = observations_on_nodes(reference, one_a_lake, extend=False).data.T
    cover = None
    if ice:
        places = mesh if is_grid(ice) else one_a_lake
        values = _ice_on_nodes(ice, places, reference.indexes["time"])
        shares = [(own, places.area.values[own]) for own in lake_nodes(places).values()]
        cover = da.stack([area @ values[own] / area.sum() for own, area in shares], axis=1)
    means = cubes if mesh.sizes["node"] == len(lakes) else Cubes(*map(lake_means, cubes))
    series = _series(reference, observed, cover, means, lambda array: array.transpose("time", ...).data)
    return series.assign_coords(place=list(lakes), lake=("place", list(lakes)))


def at_stations_of_means(
    cubes: Cubes, reference: xr.Dataset, ice: xr.Dataset | None, stations: pd.DataFrame
) -> xr.Dataset:
    """Pair each of these stations lazily with its lake's mean, for a cube of one node per lake."""
    series = as_lakes(cubes, reference, ice).isel(place=stations.node.to_numpy())
    own = reference.sel(station=list(stations.index))
    series = series.assign(observed=(("time", "place"), own.lst.data))
    return series.assign_coords(
        place=list(stations.index), lon=("place", own.lon.values), lat=("place", own.lat.values)
    )


def screen_series(series: xr.Dataset, freezing: np.ndarray) -> tuple[xr.Dataset, Rejected]:
    """Computed series (time, place) without their faulty observations, given each place's freezing point."""
    given = series.observed.values.T
    kept, reasons = np.empty(given.shape, np.float32), np.empty(given.shape, np.uint8)
    for point in np.unique(freezing):
        own = freezing == point
        kept[own], reasons[own], _ = screen_water(given[own], series.indexes["time"], point)
    screened = series.assign(observed=(("time", "place"), kept.T))
    return screened, Rejected.among(given, reasons)


def points_on_water(places: pd.DataFrame, mesh: xr.Dataset) -> pd.DataFrame:
    """Those of the places (name, `lon`, `lat`) that lie in the mesh's triangles, with their `lake`."""
    places = places.dropna()
    weights, afloat = located_weights(mesh, places.lon.to_numpy(), places.lat.to_numpy())
    return places.iloc[afloat].assign(lake=mesh.lake.values[heaviest_nodes(weights)])


def at_points(
    cubes: Cubes, reference: xr.Dataset, ice: xr.Dataset | None, points: pd.DataFrame, packed: da.Array | None
) -> xr.Dataset:
    """Pair the cubes lazily with a reference of these stations, or with one that is `packed` on the nodes."""
    weights, used = select(
        point_weights(cubes.model, points.lon.to_numpy(), points.lat.to_numpy()), slice(0, len(points))
    )

    def sampled(array: da.Array, decode: Callable[[np.ndarray], np.ndarray] = np.asarray) -> da.Array:
        some = array[:, used].rechunk({1: -1})
        chunks = some.chunks[0], len(points)
        return some.map_blocks(
            lambda block: interpolate_cells(weights, decode(block).T).T, chunks=chunks, dtype=np.float32
        )

    cover = None
    if packed is not None:
        observed = sampled(packed, lambda block: _unpack(block)[0])
        cover = sampled(packed, lambda block: 100 * _unpack(block)[1])
    else:
        observed = reference.lst.sel(station=list(points.index)).data
        if ice and is_grid(ice):
            nodes = xr.Dataset(coords={name: ("node", column.to_numpy()) for name, column in points.items()})
            cover = _ice_on_nodes(ice, nodes, reference.indexes["time"]).T
    series = _series(reference, observed, cover, cubes, lambda array: sampled(array.data))
    places = {str(name): ("place", column.to_numpy()) for name, column in points.items()}
    return series.assign_coords({"place": list(points.index), **places})


def _series(
    reference: xr.Dataset,
    observed: da.Array,
    cover: da.Array | None,
    cubes: Cubes,
    take: Callable[[xr.DataArray], da.Array],
) -> xr.Dataset:
    arrays = {
        "observed": observed,
        "ice": da.zeros_like(observed, bool) if cover is None else cover >= ICE_PERCENT,
    }
    for role, cube in zip(Cubes._fields, cubes, strict=True):
        rows = cubes.rows(cube)
        for name in (name for name in SCORED if name in cube):
            values = take(cube[name]).rechunk(-1)
            arrays[f"{role}_{name}"] = values.map_blocks(getitem, rows, chunks=observed.shape, meta=values)
    return xr.Dataset(
        {name: (("time", "place"), array) for name, array in arrays.items()}, {"time": reference.time.values}
    )


def _ice_on_nodes(ice: xr.Dataset, mesh: xr.Dataset, days: pd.DatetimeIndex) -> da.Array:
    """Ice cover in %, as (node, day). It is 0 on days that have no chart."""
    charted = ice.rename(ice_concentration="lst").reindex(time=days).chunk()
    return da.nan_to_num(observations_on_nodes(charted, mesh).data)


def _block(array: da.Array, nodes: slice) -> Any:
    return as_task(array[:, nodes].rechunk(-1, method="tasks"))


def _pack(observed: np.ndarray, cover: np.ndarray | int = 0) -> np.ndarray:
    """Pack observations as integers whose lowest bit marks ice."""
    frozen = cover >= ICE_PERCENT
    return np.fmax(2 * np.rint(observed * np.float32(_STEPS_A_DEGREE)) + frozen, _NO_VALUE).astype(np.int16)


def _unpack(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    observed = np.divide(packed >> 1, _STEPS_A_DEGREE, dtype=np.float32, order="C")
    observed[packed == _NO_VALUE] = np.nan
    return observed, np.ascontiguousarray(packed & 1, bool)


def _screen_block(
    packed: np.ndarray, days: pd.DatetimeIndex, freezing_point: float, first_node: int
) -> tuple[np.ndarray, Rejected]:
    observed, charted = _unpack(packed)
    water, reasons, _ = screen_water(observed.T, days, freezing_point, on_mesh=True)
    rejected = Rejected.among(observed.T, reasons)
    frozen = charted | (freezing_point + ICE_BAND > water.T)
    return _pack(water.T, 100 * frozen), rejected._replace(places=rejected.places + first_node)


def _compare_block(
    days: tuple[Calendar, np.ndarray | slice],
    seasons: np.ndarray,
    area: np.ndarray,
    packed: np.ndarray,
    model: list[np.ndarray],
    baseline: list[np.ndarray],
) -> tuple[ErrorSums, np.ndarray]:
    (calendar, baseline_rows), (observed, ice) = days, _unpack(packed)
    baseline = [np.ascontiguousarray(each)[baseline_rows] for each in baseline]
    modelled = np.require(model[0], np.float32, ["C", "W"])
    count = 4 * (seasons[-1] // 4 + 1)
    means = paired_means((observed, modelled), seasons, count)
    return sum_errors(calendar, area, observed, ice, model, baseline), means
