"""Train a method on every lake, side by side."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from glst.cluster.progress import Progress
from glst.errors import GlstError
from glst.forcing.adjustment import remember_forcing
from glst.forcing.gaps import SHORT_GAP, check_longest_gap
from glst.forcing.out_of_range import training_ranges
from glst.io.fingerprint import fingerprint
from glst.io.folders import claim, disk_errors
from glst.models import saving
from glst.models.method import LakeMethod, Method
from glst.models.model import Model, validation_years
from glst.models.registry import choose_method
from glst.period import Period
from glst.screening.freezing import check_freezing_point
from glst.sources import open_forcing, open_target
from glst.training.checkpoints import FOLDER, Checkpoints
from glst.training.data import LakeData, TrainingData
from glst.training.loading import load_training_data
from glst.version import __version__

log = logging.getLogger(__name__)
_MOST_LAKES_AT_ONCE = 64


def train(
    forcing: Any,
    target: Any,
    mesh: xr.Dataset,
    period: str | int,
    *,
    model: str | Mapping[str, Any] | Method | None = None,
    seed: int = 0,
    folder: str | PathLike[str] | None = None,
    freezing_point: float | None = None,
    longest_gap: int = SHORT_GAP,
) -> Model:
    """Fit a model of each lake to the target's observations in `period`, on the current Dask cluster.

    Parameters
    ----------
    forcing, target
        Weather and observed water temperature: xarray objects, paths, globs or catalog entries.
        Both are screened, and `Model.screened` lists what was rejected.
    mesh : xarray.Dataset
        The nodes. A lake that has no observation in `period` is left out.
    period : str or int
        The days to learn from, such as "1995/2016".
    model : str, mapping or Method, optional
        A name, or a mapping of `name` and settings. By default, `hybrid`.
    seed : int
        The same inputs and seed give the same model.
    folder : path, optional
        Where each lake is saved as it finishes. One that is already there from the same inputs is kept.
    freezing_point : float, optional
        In degC. By default 0, unless a lake's observations show liquid water below that.
    longest_gap : int
        The most days in a row of missing forcing that may be filled.

    Returns
    -------
    Model
    """
    method, span = choose_method(model), Period.parse(period)
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise GlstError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    screening = check_freezing_point(freezing_point), check_longest_gap(longest_gap)
    store = None if folder is None else claim(folder, saving.MARKER)
    sources = open_forcing(forcing, around=mesh), open_target(target, around=mesh)
    with disk_errors(store or Path()), load_training_data(*sources, mesh, span, *screening) as data:
        return fit(data, method, int(seed), store)


def fit(data: TrainingData, method: Method, seed: int, folder: Path | None) -> Model:
    recipes = _recipes(data, method, seed)
    saved = {name: saving.find_lake(folder, name, recipes[name]) for name in recipes} if folder else {}
    fitted = {name: parameters for name, parameters in saved.items() if parameters is not None}
    if fitted:
        log.info("%s is already trained for %s.", method.name, ", ".join(fitted))
    groups = [group for group in _groups(data, method) if any(lake.name not in fitted for lake in group)]
    if folder:
        places = {name: Checkpoints(folder / FOLDER / made_from) for name, made_from in recipes.items()}
        groups = [[replace(lake, checkpoints=places[group[0].name]) for lake in group] for group in groups]
    for lake, parameters in _fit_groups(groups, method, seed):
        _require_finite(lake, parameters)
        parameters["known_days"] = ("calendar_day", lake.known_days(validation_years(parameters)))
        parameters = parameters.assign(freezing_point=lake.freezing_point, rejected_count=lake.rejected_count)
        parameters = parameters.assign(training_ranges(lake, validation_years(parameters)))
        if method.reads_weather:
            parameters = parameters.assign(remember_forcing(lake))
        fitted[lake.name] = parameters.assign_attrs(made_from=recipes[lake.name])
        if folder:
            saving.save_lake(folder, lake.name, fitted[lake.name])
    provenance = {**data.provenance, "seed": str(seed), "trained_by": f"glst {__version__}"}
    lakes = {name: fitted[name] for name in recipes}
    model = Model(method, data.mesh, data.variables, data.period, lakes, provenance, data.rejected)
    if folder:
        saving.save_model(model, folder)
        shutil.rmtree(folder / FOLDER, ignore_errors=True)
    return model


def baseline_data(data: TrainingData, model: Model) -> TrainingData:
    """The observations that `model` was fitted to, so that its baseline is judged on the same terms."""
    lakes = [lake.without(model.validation_years(lake.name)) for lake in data.lakes]
    return replace(data, lakes=lakes, rejected=data.rejected[:0])


def is_fit_of(model: Model, data: TrainingData, method: Method, seed: int) -> bool:
    made_from = {lake: parameters.attrs["made_from"] for lake, parameters in model.lakes.items()}
    return made_from == _recipes(data, method, seed)


def _groups(data: TrainingData, method: Method) -> list[list[LakeData]]:
    return [[lake] for lake in data.lakes] if isinstance(method, LakeMethod) else [data.lakes]


def _recipes(data: TrainingData, method: Method, seed: int) -> dict[str, str]:
    """For each lake, a fingerprint of everything that its fit depends on."""
    common = data.variables, method.settings(), method.revision, seed
    return {
        lake.name: fingerprint(lake.name, [each.fingerprint for each in group], common)
        for group in _groups(data, method)
        for lake in group
    }


def _fit_groups(
    groups: list[list[LakeData]], method: Method, seed: int
) -> Iterator[tuple[LakeData, xr.Dataset]]:
    if not groups:
        return
    for lake in chain(*groups):
        method.check(lake)
    with (
        Progress(f"Training {method.name}", len(groups)) as progress,
        ThreadPoolExecutor(_MOST_LAKES_AT_ONCE) as drivers,
    ):

        def fit_group(lakes: list[LakeData]) -> Iterator[tuple[LakeData, xr.Dataset]]:
            shares: list[float] = []

            def advance(share: float) -> None:
                shares.append(share)
                progress.advance(share)

            parameters = method.fit(lakes, seed, advance)
            progress.advance(1 - sum(shares))
            return zip(lakes, parameters, strict=True)

        try:
            for done in as_completed([drivers.submit(fit_group, group) for group in groups]):
                yield from done.result()
        except BaseException:
            groups[0][0].tasks.abandon()
            raise


def _require_finite(lake: LakeData, parameters: xr.Dataset) -> None:
    # Loss curves and intervals may have gaps.
    fitted = [array for array in parameters.values() if not {"round", "margin_knot"} & set(array.dims)]
    if not all(np.isfinite(array).all() for array in fitted):
        raise GlstError(
            f"The fit of {lake.name} diverged. Check the inputs for wild values, or try another seed."
        )
