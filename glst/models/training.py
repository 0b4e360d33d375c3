"""Train a method on every lake, side by side."""

import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from glst.errors import GlstError
from glst.fingerprint import fingerprint
from glst.models import saving
from glst.models.data import LakeData, TrainingData, load_training_data
from glst.models.method import Method
from glst.models.model import Model, validation_years
from glst.models.registry import choose_method
from glst.period import YEAR_DAYS, Period, calendar_day
from glst.progress import Progress
from glst.sources import open_forcing, open_target
from glst.version import __version__

log = logging.getLogger(__name__)
SEASON_MARGIN_DAYS = 7
_MOST_LAKES_AT_ONCE = 64


def train(
    forcing: Any,
    target: Any,
    mesh: xr.Dataset,
    period: str | int,
    *,
    model: str | Mapping[str, Any] | None = None,
    seed: int = 0,
    folder: str | PathLike[str] | None = None,
) -> Model:
    """Fit one model a lake to the target's observations in `period`, on the current Dask cluster.

    `forcing` and `target` are xarray objects, paths, globs or catalog entries. `model` is a name, or a
    mapping of `name` and settings. With `folder`, each lake is saved as it finishes, and a lake that is
    already there from the same inputs is not trained again.
    """
    method, span = choose_method(model), Period.parse(period)
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise GlstError(f"The seed must be a whole number from 0 up, not {seed!r}.")
    store = None if folder is None else saving.claim(folder)
    with load_training_data(open_forcing(forcing), open_target(target), mesh, span) as data:
        return fit(data, method, int(seed), store)


def fit(data: TrainingData, method: Method, seed: int, folder: Path | None) -> Model:
    recipes = {lake.name: made_from(data, lake, method, seed) for lake in data.lakes}
    fitted = {}
    for name, recipe in recipes.items():
        if folder and (found := saving.find_lake(folder, name, recipe)) is not None:
            fitted[name] = found
    if fitted:
        log.info("%s is already trained for %s.", method.name, ", ".join(fitted))
    for lake, parameters in _fit_lakes(
        [lake for lake in data.lakes if lake.name not in fitted], method, seed
    ):
        parameters["known_days"] = ("calendar_day", _known_days(lake, parameters))
        fitted[lake.name] = parameters.assign_attrs(made_from=recipes[lake.name])
        if folder:
            saving.save_lake(folder, lake.name, fitted[lake.name])
    provenance = {**data.provenance, "seed": str(seed), "trained_by": f"glst {__version__}"}
    lakes = {name: fitted[name] for name in recipes}
    model = Model(method, data.mesh, data.variables, data.period, lakes, provenance)
    if folder:
        saving.save_model(model, folder)
    return model


def is_fit_of(model: Model, data: TrainingData, method: Method, seed: int) -> bool:
    wanted = {lake.name: made_from(data, lake, method, seed) for lake in data.lakes}
    return wanted == {lake: parameters.attrs["made_from"] for lake, parameters in model.lakes.items()}


def made_from(data: TrainingData, lake: LakeData, method: Method, seed: int) -> str:
    """A fingerprint of everything that a lake's fit depends on."""
    return fingerprint(lake.fingerprint, data.variables, method.settings(), method.revision, seed)


def _fit_lakes(lakes: list[LakeData], method: Method, seed: int) -> Iterator[tuple[LakeData, xr.Dataset]]:
    if not lakes:
        return
    for lake in lakes:
        method.check(lake)
    with (
        Progress(f"Training {method.name}", len(lakes)) as progress,
        ThreadPoolExecutor(_MOST_LAKES_AT_ONCE) as drivers,
    ):

        def fit_one(lake: LakeData) -> tuple[LakeData, xr.Dataset]:
            shares: list[float] = []

            def advance(share: float) -> None:
                shares.append(share)
                progress.advance(share)

            parameters = method.fit(lake, seed, advance)
            progress.advance(1 - sum(shares))
            _require_finite(lake, parameters)
            return lake, parameters

        try:
            yield from (
                done.result() for done in as_completed([drivers.submit(fit_one, lake) for lake in lakes])
            )
        except BaseException:
            for lake in lakes:
                lake.abandoned.set()
            raise


def _require_finite(lake: LakeData, parameters: xr.Dataset) -> None:
    if not all(np.isfinite(array).all() for array in parameters.values() if "round" not in array.dims):
        raise GlstError(
            f"The fit of {lake.name} diverged. Check the inputs for wild values, or try another seed."
        )


def _known_days(lake: LakeData, parameters: xr.Dataset) -> np.ndarray:
    """Calendar days near one that the fit saw observed. The model knows nothing of the rest."""
    fitted = (lake.count_per_day > 0) & ~np.isin(lake.days.year, validation_years(parameters))
    seen = np.isin(np.arange(YEAR_DAYS), calendar_day(lake.days)[fitted])
    return np.any(
        [np.roll(seen, shift) for shift in range(-SEASON_MARGIN_DAYS, SEASON_MARGIN_DAYS + 1)], axis=0
    )
