"""The lazy cube of best estimates, from a model's cube and named sources."""

import json
import logging
from collections.abc import Sequence
from operator import getitem
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed
from distributed import Future, wait

from glst.assimilation.error_model import ErrorModel, learn_errors
from glst.assimilation.estimate import LakeYear, best_estimate
from glst.assimilation.ice import NO_ICE_TO_CORRECT, best_ice, ice_evidence
from glst.assimilation.scanning import YearSummary, plan_scan
from glst.assimilation.withheld import withheld_scores, withheld_sums
from glst.cluster import compute
from glst.cluster.progress import gather
from glst.cluster.worker_files import chunked, to_worker_file
from glst.cube.background import refuse_scenario, source_label
from glst.cube.rows import ROW_DAYS, row_periods, row_task, with_row_fingerprints
from glst.cube.variables import BACKGROUND, ICE_VARIABLES, OF_LAKES, VARIABLES, with_bounds
from glst.errors import GlstError
from glst.forcing.blocks import BLOCK_NODES
from glst.io.fingerprint import fingerprint
from glst.mesh.sampling import lake_nodes
from glst.mesh.subsets import within_lakes
from glst.models.general.method import is_general
from glst.models.ice.nodes import LakeIce
from glst.models.model import Model
from glst.period import Period
from glst.screening.listing import combined, describe_rejected
from glst.sources.ice import is_ice
from glst.sources.provenance import synthetic_label
from glst.training.held_out import HeldOutErrors, has_held_out_errors
from glst.version import __version__

log = logging.getLogger(__name__)
_REVISION = 2  # raise it when the same inputs would now give another analysis
_SCORED_NODE_YEARS = 100_000  # each source is scored on withheld days in this many, and in one year at least


class _Scanned(NamedTuple):
    """One source, held on the cluster."""

    operators: Future
    years: dict[int, Future]
    summaries: dict[int, YearSummary]

    def round(self, year: int) -> tuple[Future, list[Future]]:
        return self.operators, [self.years[each] for each in (year - 1, year, year + 1) if each in self.years]

    def fingerprints_round(self, year: int) -> list[str]:
        """Of all that can affect the year."""
        parts = {year - 1: "end", year: "whole", year + 1: "start"}
        return [getattr(self.summaries.get(each), part, "") for each, part in parts.items()]


def best_cube(
    cube: xr.Dataset, model: Model, sources: dict[str, xr.Dataset], target: xr.Dataset | None
) -> tuple[xr.Dataset, pd.DataFrame]:
    """Read the sources now. Give the lazy cube, and the values that screening rejected."""
    check_cube(cube, model)
    labels = {name: source_label(each) for name, each in sources.items()}
    charts = {name: each for name, each in sources.items() if is_ice(each)}
    sources = {name: each for name, each in sources.items() if name not in charts}
    has_ice = all(name in cube for name in ICE_VARIABLES)
    if charts and not has_ice:
        raise GlstError(NO_ICE_TO_CORRECT)
    cube = cube.assign(
        {
            name: chunked(each.variable, each.chunksizes).transpose("time", "node")
            for name, each in cube.items()
        }
    )
    parts, periods = _parts(cube), row_periods(cube)
    changed = [name for name in (*with_bounds("lst"), *(ICE_VARIABLES if has_ice else ())) if name in cube]
    learned = [dask.delayed(_learn)(to_worker_file(_error_inputs(model, lakes), "errors")) for lakes in parts]
    errors = dask.delayed(_merged)(learned)
    plans = {name: plan_scan(source, cube, errors, target, model.period) for name, source in sources.items()}
    ice, of_charts = zip(*ice_evidence(cube, model, charts), strict=True) if has_ice else ((), ())
    of_model = [
        dask.delayed(fingerprint)(
            [row_task(each, year) for each in cube.values()], of_charts[year : year + 1]
        )
        for year in range(len(periods))
    ]
    # Every year needs these. Until they are done, the years that Dask read ahead would pile up in memory.
    shared = compute([errors, *(plan.operators for plan in plans.values())])
    wait(shared)
    held = [errors, *(each for plan in plans.values() for each in (plan.operators, *plan.years.values()))]
    *futures, summaries = compute(
        [*held, dask.delayed([of_model, [plan.summaries for plan in plans.values()]])]
    )
    [(of_model, by_source)] = gather([summaries], "Reading the observations")
    remaining = iter(futures)
    held_errors = next(remaining)
    scans = {
        name: _Scanned(next(remaining), {year: next(remaining) for year in plan.years}, own)
        for (name, plan), own in zip(plans.items(), by_source, strict=True)
    }
    _require_observations(scans, sources, cube)

    def work(year: int) -> Delayed:
        return dask.delayed(LakeYear)(
            to_worker_file(periods[year], "period"),
            held_errors,
            [scan.round(year) for scan in scans.values()],
        )

    works = [work(year) for year in range(len(periods))]
    best = cube.assign({BACKGROUND: cube.lst.assign_attrs(VARIABLES[BACKGROUND].attributes)})
    best = _with_estimates(best, cube, model, changed, parts, works, ice)
    rejected = _rejected(scans, sources, periods)
    best.attrs = {
        key: value
        for key, value in cube.attrs.items()
        if key not in ("complete", "glst_edition", "glst_format")
    } | {
        "title": "Daily lake surface temperature, from weather and observations",
        **synthetic_label(*sources.values(), *charts.values()),
        "observations": json.dumps(labels),
        "ice_observations": ", ".join(charts),
        "observation_errors": json.dumps(_source_statistics(scans)),
        "observations_screened": describe_rejected(rejected),
        "withheld_scores": json.dumps(_withheld(scans, works, parts, periods, model, cube)),
    }
    if charts:  # a lake's cover is then surer than the model's spread says
        best = best.drop_vars("ice_spread")
    common = __version__, _REVISION, model.fingerprint, list(cube)
    made_from = []
    for year, own in enumerate(of_model):
        evidence = [each for scan in scans.values() if any(each := scan.fingerprints_round(year))]
        made_from.append(fingerprint(common, own, evidence))
    return with_row_fingerprints(best, made_from), rejected


def check_cube(cube: xr.Dataset, model: Model) -> None:
    """Refuse a cube that is not this model's own, over whole lakes and consecutive days."""
    if (
        not isinstance(cube, xr.Dataset)
        or cube.attrs.get("model_fingerprint") != model.fingerprint
        or cube.attrs.get("ice_fingerprint", "") != model.ice_fingerprint
    ):
        raise GlstError("The cube is not this model's. Give it as `reconstruct` or `open_cube` gives it.")
    refuse_scenario(cube)
    if BACKGROUND in cube:
        raise GlstError(
            "This cube already holds observations. Give the model's own cube, with all the sources at once. "
            "A run keeps that cube as background.zarr."
        )
    days, lakes = cube.indexes.get("time"), list(dict.fromkeys(np.ravel(cube.lake.values).tolist()))
    if days is None or not len(days) or not days.equals(Period.spanning(days).days):
        raise GlstError("Observations can be assimilated only into a cube of consecutive days.")
    if not np.array_equal(cube.lon, within_lakes(model.mesh, lakes).lon, equal_nan=True):
        raise GlstError("Observations can be assimilated only into a cube that has all of each lake's nodes.")
    if not all(has_held_out_errors(each) or is_general(each) for each in model.lakes.values()):
        raise GlstError("This model keeps no record of its errors, which assimilation needs. Train it again.")


def _parts(cube: xr.Dataset) -> list[dict[str, slice]]:
    """The lakes of each task, with their nodes. Small lakes share a task."""
    parts: list[dict[str, slice]] = [{}]
    for lake, nodes in lake_nodes(cube).items():
        if parts[-1] and nodes.stop - next(iter(parts[-1].values())).start > BLOCK_NODES:
            parts.append({})
        parts[-1][lake] = nodes
    return parts


def _error_inputs(model: Model, lakes: dict[str, slice]) -> tuple[xr.Dataset, dict[str, HeldOutErrors]]:
    return within_lakes(model.mesh, list(lakes)), {
        lake: HeldOutErrors.of(model.parameters_of(lake)) for lake in lakes
    }


def _learn(inputs: tuple[xr.Dataset, dict[str, HeldOutErrors]]) -> dict[str, ErrorModel]:
    mesh, errors = inputs
    return {lake: learn_errors(own, within_lakes(mesh, [lake])) for lake, own in errors.items()}


def _merged(parts: list[dict[str, ErrorModel]]) -> dict[str, ErrorModel]:
    return {lake: each for part in parts for lake, each in part.items()}


def _require_observations(
    scans: dict[str, _Scanned], sources: dict[str, xr.Dataset], cube: xr.Dataset
) -> None:
    period = Period.spanning(cube.indexes["time"])
    for name, scan in scans.items():
        if any(each.whole for each in scan.summaries.values()):
            continue
        if not scan.summaries:
            span = Period.spanning(sources[name].indexes["time"])
            log.warning(
                "%s covers %s and has no day of the cube (%s), so it is not used.", name, span, period
            )
        elif not scan.operators.result():
            lakes = ", ".join(list(lake_nodes(cube))[:8])
            raise GlstError(
                f"The observations '{name}' lie in none of the cube's lakes ({lakes}). "
                "Check their positions or their lakes' names, or leave them out."
            )
        else:
            log.warning("%s has no value on a day that the model covers, so it is not used.", name)


def _with_estimates(
    best: xr.Dataset,
    cube: xr.Dataset,
    model: Model,
    changed: list[str],
    parts: list[dict[str, slice]],
    works: list[Delayed],
    ice: Sequence[Delayed],
) -> xr.Dataset:
    """Replace the `changed` variables, and the coordinates by lake, by lazy best estimates."""
    has_interval = "lake_mean_margin" in cube.coords
    names = [*changed, *(name for name in OF_LAKES if has_interval or name != "lake_mean_margin")]
    blocks: dict[str, list[list[da.Array]]] = {name: [[] for _ in works] for name in names}
    for lakes in parts:
        first, stop = next(iter(lakes.values())).start, next(reversed(lakes.values())).stop
        own = {
            lake: (slice(nodes.start - first, nodes.stop - first), model.freezing_point(lake))
            for lake, nodes in lakes.items()
        }
        arrays = {name: cube[name][:, first:stop] for name in changed}
        if has_interval:
            arrays["lake_mean_margin"] = cube.lake_mean_margin.sel(basin=list(lakes)).chunk()
        where = to_worker_file(own, "lakes")
        of_ice = {lake: (*each, LakeIce.of(model.ice_of(lake))) for lake, each in own.items() if ice}
        with_ice = to_worker_file(of_ice, "lakes")
        for year, work in enumerate(works):
            row = {name: row_task(each, year) for name, each in arrays.items()}
            result = dask.delayed(best_estimate)(work, where, row)
            if ice:
                result = dask.delayed(best_ice)(ice[year], with_ice, first, row, result)
            days = min(ROW_DAYS, cube.sizes["time"] - year * ROW_DAYS)
            for name in names:
                shape = days, len(lakes) if name in OF_LAKES else stop - first
                blocks[name][year].append(
                    da.from_delayed(dask.delayed(getitem)(result, name), shape, np.float32)
                )
    best = best.sel(basin=list(lake_nodes(cube)))
    of_lakes = {
        name: (("time", "basin"), da.block(blocks[name]), OF_LAKES[name].attributes_of_lakes)
        for name in names
        if name in OF_LAKES
    }
    return best.assign(
        {name: best[name].copy(data=da.block(blocks[name])) for name in changed}
    ).assign_coords(of_lakes)


def _rejected(
    scans: dict[str, _Scanned], sources: dict[str, xr.Dataset], periods: list[Period]
) -> pd.DataFrame:
    lists = []
    for name, scan in scans.items():
        for year, summary in scan.summaries.items():
            days = pd.date_range(periods[year].first, periods=ROW_DAYS, unit="ns")
            lists.append(summary.rejected.listed_by_cell(name, sources[name], days))
    return combined(lists)


def _source_statistics(scans: dict[str, _Scanned]) -> list[dict[str, Any]]:
    """Each source's mean bias and noise in each lake, and what they were learned from."""
    rows = [
        {"source": name, **row}
        for name, scan in scans.items()
        for summary in scan.summaries.values()
        for row in summary.statistics
        if row["count"]
    ]
    totals = pd.DataFrame(rows).groupby(["source", "lake"], sort=False).sum().iterrows() if rows else []
    return [
        {
            "source": source,
            "lake": lake,
            "bias": round(total.bias / total["count"], 2),
            "noise": round((total.variance / total["count"]) ** 0.5, 2),
            "learned from": "the target" if total.from_target > total["count"] / 2 else "its departures",
        }
        for (source, lake), total in totals
    ]


def _withheld(
    scans: dict[str, _Scanned],
    works: list[Delayed],
    parts: list[dict[str, slice]],
    periods: list[Period],
    model: Model,
    cube: xr.Dataset,
) -> list[dict[str, Any]]:
    """Each source's scores on withheld days: of the latest years, and outside training if it can be."""
    tasks = []
    for index, scan in enumerate(scans.values()):
        observed = [year for year, summary in scan.summaries.items() if summary.whole]
        unseen = [
            year
            for year in observed
            if not model.period or model.period.holds(periods[year].days).mean() < 0.5
        ]
        years = (unseen or observed)[-max(1, _SCORED_NODE_YEARS // cube.sizes["node"]) :]
        tasks.append(
            [
                dask.delayed(withheld_sums)(works[year], lakes, index, row_task(cube.lst, year))
                for year in years
                for lakes in parts
            ]
        )
    [sums] = gather(compute([dask.delayed(tasks)]), "Scoring on withheld days")
    return [
        {"source": name, **row}
        for name, own in zip(scans, sums, strict=True)
        for row in withheld_scores([row for rows in own for row in rows])
    ]
