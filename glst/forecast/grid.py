"""Models x fillings x seeds on the cluster. Each fit is kept under a fingerprint of what it depends on."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import xarray as xr
from distributed import Future, as_completed

from glst.cluster import Tasks, current_client
from glst.cluster.progress import Progress, gather
from glst.forecast.architectures import NETWORKS
from glst.forecast.cases import Filling, Prepared, fill_gaps
from glst.forecast.methods import ForecastModel
from glst.forecast.recipe import Recipe
from glst.forecast.settings import Study
from glst.io.fingerprint import fingerprint
from glst.io.saved_arrays import find_fit, save_fit

log = logging.getLogger(__name__)
FORMAT = 1  # of fits and saved models; it rises when the same inputs would give other numbers


class Combination(NamedTuple):
    method: ForecastModel
    filling: Filling


class StudyFits(NamedTuple):
    fits: dict[Combination, xr.Dataset]  # parameters, and forecasts for `validation` and `test`
    latest: pd.DataFrame  # see `Prepared`; a column for each filling
    trained: int  # fits that no earlier run had left


class _Summary(NamedTuple):
    fingerprints: list[dict[bool, str]]  # of each period
    latest: pd.Series


class _FitRequest(NamedTuple):
    method: ForecastModel
    made_from: str
    asked: str  # the fingerprint of the test cases


def run_grid(study: Study, table: pd.DataFrame, folder: Path) -> StudyFits:
    tasks = Tasks(current_client())
    try:
        return _run(tasks, study, table, folder)
    finally:
        tasks.abandon()


def _run(tasks: Tasks, study: Study, table: pd.DataFrame, folder: Path) -> StudyFits:
    fillings = [Filling(fill, whole) for whole in sorted({False, study.whole_series}) for fill in study.fills]
    shared, layout = tasks.submit(hold_table, table), ([*study.periods.values()], study.months, study.window)
    prepared = {each: tasks.submit(fill_gaps, shared, each, *layout) for each in fillings}
    described = gather([tasks.submit(summarise_cases, each) for each in prepared.values()], "Filling gaps")
    summaries = dict(zip(fillings, described, strict=True))
    cells = defaultdict(list)  # fillings that give the same inputs share a fit
    for method in _methods(study):
        for filling, summary in summaries.items():
            train, validation, test = (each[method.name == "air2water"] for each in summary.fingerprints)
            job = _FitRequest(method, fingerprint(FORMAT, method, train, validation), test)
            cells[job].append(Combination(method, filling))
    fits, trained = _complete(tasks, {job: prepared[own[0].filling] for job, own in cells.items()}, folder)
    latest = pd.DataFrame({str(filling): each.latest for filling, each in summaries.items()})
    return StudyFits({cell: fits[job] for job, own in cells.items() for cell in own}, latest, trained)


def _methods(study: Study) -> list[ForecastModel]:
    return [
        ForecastModel(name, study.recipe, seed)
        if name in NETWORKS
        else ForecastModel(name, Recipe(), depth=study.depth if name == "air2water" else None)
        for name in study.models
        for seed in (study.seeds if name in NETWORKS else [0])
    ]


def _complete(
    tasks: Tasks, jobs: dict[_FitRequest, Future], folder: Path
) -> tuple[dict[_FitRequest, xr.Dataset], int]:
    """Each result is stored as it comes. A fit whose test days have changed only forecasts again."""
    fits, running, trained = {}, {}, 0
    for job, prepared in jobs.items():
        stored = find_fit(folder, job.method.name, job.made_from)
        if stored is not None and stored.attrs["asked"] == job.asked:
            fits[job] = stored
            continue
        if stored is None:
            trained += 1
        resources = tasks.gpu if job.method.is_network else None
        running[tasks.submit(fit_and_forecast, job.method, prepared, stored, resources=resources)] = job
    log.info("Fits: %d, of which %d are new.", len(jobs), trained)
    with Progress("Fitting", len(running)) as progress:
        for future in as_completed(running):
            job = running[future]
            fits[job] = future.result().assign_attrs(made_from=job.made_from, asked=job.asked)
            save_fit(folder, job.method.name, fits[job])
            progress.advance()
    return fits, trained


def hold_table(table: pd.DataFrame) -> pd.DataFrame:
    """Puts the table in the graph once, from where any worker can fetch it."""
    return table


def summarise_cases(prepared: Prepared) -> _Summary:
    return _Summary([each.fingerprints() for each in prepared[:3]], prepared.latest)


def fit_and_forecast(method: ForecastModel, prepared: Prepared, stored: xr.Dataset | None) -> xr.Dataset:
    fit = method.fit(prepared.train, prepared.validation) if stored is None else parameters_of(stored)
    periods = {"validation": prepared.validation, "test": prepared.test}
    return fit.assign({name: (f"{name}_day", method.predict(fit, each)) for name, each in periods.items()})


def parameters_of(fit: xr.Dataset) -> xr.Dataset:
    return fit.drop_vars(["validation", "test"])
