"""The best estimate of ice: the model's, corrected by charts, and in agreement with the best temperature.

A chart is taken to be right on its day. The model's error then fades on each side of it, as a Markov process.
"""

from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed

from glst.cluster import compute
from glst.cluster.progress import gather
from glst.cluster.worker_files import to_worker_file
from glst.cube.rows import row_periods
from glst.errors import GlstError
from glst.forcing.blocks import as_task
from glst.io.fingerprint import fingerprint
from glst.mesh.sampling import has_one_node_a_lake, lake_nodes
from glst.models.ice.charts import charted_cover, shares_on_nodes
from glst.models.ice.distribution import WARM_WATER, ice_variables, warmest_water
from glst.models.ice.nodes import LakeIce
from glst.models.model import Model
from glst.period import DAY, Period
from glst.sources.cf.cells import is_grid

NO_ICE_TO_CORRECT = (
    "The observations include ice, and the model gives none to correct. Give the same source as `ice` too, "
    "with two charted winters or more in the training period; or use `model: general`."
)
_MEMORY_DAYS = 12.0  # of the model's error
_REACH_DAYS = 60


class IceEvidence(NamedTuple):
    """What the charts say of the days of one row of the cube, and of those within reach of it."""

    wanted: slice  # the row's own days, among those of `maps`
    lakes: dict[str, np.ndarray]  # the model's cover, the best cover and the share of variance left; by day
    maps: np.ndarray | None  # at each of the cube's nodes, the chart less the best cover's pattern


def ice_evidence(cube: xr.Dataset, model: Model, sources: dict[str, xr.Dataset]) -> list[tuple[Delayed, Any]]:
    """Read the charts now. For each row of the cube, give its lazy `IceEvidence` and a fingerprint's task."""
    mesh, span = cube.drop_dims("time"), Period.spanning(cube.indexes["time"])
    charted = charted_cover(list(sources.values()), mesh, span)
    if sources and charted.empty:
        raise GlstError(
            f"The ice of '{next(iter(sources))}' shares no lake and day with the cube ({span}). "
            "Check its lakes' names and its dates, or leave it out."
        )
    lakes = {
        lake: _analysed_cover(cover, charted[lake])
        for lake, cover in _model_cover(cube, model, charted).items()
    }
    maps = [
        shares_on_nodes(own, mesh)
        for each in sources.values()
        if is_grid(each) and not has_one_node_a_lake(mesh)
        if (own := each.sel(time=slice(span.first, span.last))).sizes["time"]
    ]
    patterns = {
        lake: (nodes, LakeIce.of(model.ice_of(lake))) for lake, nodes in lake_nodes(cube).items() if maps
    }
    layout, rows = to_worker_file(patterns, "patterns"), []
    for period in row_periods(cube):
        near = Period(
            max(span.first, period.first - _REACH_DAYS * DAY), min(span.last, period.last + _REACH_DAYS * DAY)
        )
        wanted = slice((period.first - near.first).days, (period.last - near.first).days + 1)
        series = {lake: each[:, near.holds(span.days)] for lake, each in lakes.items()}
        own_maps = [
            (near.days.get_indexer(part.indexes["time"]), as_task(part.data.rechunk(-1, method="tasks")))
            for each in maps
            if (part := each.sel(time=slice(near.first, near.last))).sizes["time"]
        ]
        evidence = dask.delayed(_evidence)(to_worker_file((wanted, series), "ice"), layout, own_maps)
        rows.append((evidence, dask.delayed(_fingerprint_of)(evidence)))
    return rows


def best_ice(
    evidence: IceEvidence,
    lakes: dict[str, tuple[slice, float, LakeIce]],
    first_node: int,
    model: dict[str, np.ndarray],
    best: dict[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """The `best` arrays (day, node) of one row, with their ice.

    `lakes` gives each lake's nodes in those arrays, its freezing point and its ice.
    """
    best = best | {name: np.array(best[name]) for name in model}
    for lake, (nodes, freezing_point, ice) in lakes.items():
        own = np.arange(nodes.stop - nodes.start)
        water = best["lst"][:, nodes].T - np.float32(freezing_point)
        is_whole = ice.is_whole_at(own)
        expected = np.where(
            is_whole, model["ice_probability"][:, nodes].T, model["ice_concentration"][:, nodes].T / 100
        )
        # Water that is observed to be warmer than the model's has less ice, unless a chart says otherwise.
        is_warmer = best["lst"][:, nodes].T > model["lst"][:, nodes].T
        excess = np.where(is_warmer, np.maximum(expected - np.maximum(1 - water / WARM_WATER, 0), 0), 0)
        share_left, spread = np.ones((1, 1)), ice.spread_at(own)
        if lake in evidence.lakes:
            before, after, share_left = evidence.lakes[lake][:, evidence.wanted]
            expected = expected + _at_nodes(ice, after) - _at_nodes(ice, before)
            spread = ice.spread_at(own, share_left)
        if evidence.maps is not None:
            departures = evidence.maps[first_node + nodes.start : first_node + nodes.stop]
            increment, left_at_nodes = (each[:, evidence.wanted] for each in interpolated(departures))
            expected = np.where(
                left_at_nodes < 1, _blended(ice, evidence, lake, expected, increment, left_at_nodes), expected
            )
            spread = spread * left_at_nodes
        variables = ice_variables(np.clip(expected - excess * share_left, 0, 1), spread, is_whole)
        is_changed = (excess > 0) | (spread < ice.spread_at(own))
        for name, values in variables.items():
            np.copyto(best[name][:, nodes], values.T, where=is_changed.T)
        warmest = warmest_water(best["ice_concentration"][:, nodes]) + np.float32(freezing_point)
        for name in {"lst", "lst_lower"} & model.keys():
            np.minimum(best[name][:, nodes], warmest, out=best[name][:, nodes])
    return best


def interpolated(departures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each day's expected departure (series, day), and the share of its variance that is left."""
    day, known = np.arange(departures.shape[1]), np.isfinite(departures)
    before = np.maximum.accumulate(np.where(known, day, -_REACH_DAYS - 1), axis=1)
    after = np.minimum.accumulate(np.where(known, day, len(day) + _REACH_DAYS)[:, ::-1], axis=1)[:, ::-1]
    # The correlation with the chart before and with the chart after. On a chart's day only the first counts.
    a = np.exp((before - day) / _MEMORY_DAYS) * (day - before <= _REACH_DAYS)
    b = np.exp((day - after) / _MEMORY_DAYS) * (after - day <= _REACH_DAYS) * ~known
    values = [
        np.take_along_axis(np.nan_to_num(departures), each.clip(0, day[-1]), 1) for each in (before, after)
    ]
    shared = 1 - (a * b) ** 2
    increment = (a * (1 - b**2) * values[0] + b * (1 - a**2) * values[1]) / shared
    return increment, (1 - a**2) * (1 - b**2) / shared


def _blended(
    ice: LakeIce,
    evidence: IceEvidence,
    lake: str,
    expected: np.ndarray,
    increment: np.ndarray,
    left: np.ndarray,
) -> np.ndarray:
    """Maps are compared with the best cover's pattern, so near them that pattern is what they correct."""
    if lake not in evidence.lakes:
        return expected
    return left * expected + (1 - left) * _at_nodes(ice, evidence.lakes[lake][1, evidence.wanted]) + increment


def _at_nodes(ice: LakeIce, cover: np.ndarray) -> np.ndarray:
    return cover[None] if ice.pattern is None else ice.pattern.at_nodes(cover)


def _model_cover(cube: xr.Dataset, model: Model, charted: pd.DataFrame) -> dict[str, np.ndarray]:
    """The expected cover of each charted lake."""
    lazy, lakes = [], lake_nodes(cube)
    for lake in charted:
        own = cube.isel(node=lakes[lake])
        is_whole = LakeIce.of(model.ice_of(lake)).is_whole_at(np.zeros(1, int)).item()
        shares = own.ice_probability if is_whole else own.ice_concentration / 100
        lazy.append(shares.data @ (own.area.values / own.area.values.sum()))
    return dict(zip(charted, gather(compute(lazy), "Reading the model's ice") if lazy else [], strict=True))


def _analysed_cover(cover: np.ndarray, charted: pd.Series) -> np.ndarray:
    increment, share_left = interpolated((charted.to_numpy() - cover)[None])
    return np.array([cover, np.clip(cover + increment[0], 0, 1), share_left[0]], np.float32)


def _evidence(
    row: tuple[slice, dict[str, np.ndarray]],
    patterns: dict[str, tuple[slice, LakeIce]],
    maps: list[tuple[np.ndarray, np.ndarray]],
) -> IceEvidence:
    wanted, lakes = row
    if not maps:
        return IceEvidence(wanted, lakes, None)
    departures = np.full((len(maps[0][1]), next(iter(lakes.values())).shape[1]), np.nan, np.float32)
    for days, shares in reversed(maps):
        departures[:, days] = np.where(np.isnan(shares), departures[:, days], shares)
    for lake, (nodes, ice) in patterns.items():
        departures[nodes] -= _at_nodes(ice, lakes[lake][1]) if lake in lakes else np.nan
    return IceEvidence(wanted, lakes, departures)


def _fingerprint_of(evidence: IceEvidence) -> str:
    return fingerprint(
        {lake: each[:, evidence.wanted] for lake, each in evidence.lakes.items()}, evidence.maps
    )
