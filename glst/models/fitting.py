"""Train a method on every lake, side by side."""

import json
import logging
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from glst.cluster.progress import Progress
from glst.errors import GlstError, listed
from glst.forcing.adjustment import monthly_moments, remember_forcing
from glst.forcing.blocks import anchor_nodes, regional_mean
from glst.forcing.extrapolation import training_climate
from glst.forcing.out_of_range import training_ranges
from glst.io.fingerprint import fingerprint
from glst.io.saved_arrays import find_fit, save_fit
from glst.mesh.sampling import is_table_of_lakes, node_groups, node_table
from glst.models import saving
from glst.models.general.method import General, is_general
from glst.models.method import LakeMethod, Method, Tile, named_outputs
from glst.models.model import Model, validation_years
from glst.period import Period
from glst.screening.freezing import FRESH
from glst.training.checkpoints import FOLDER, Checkpoints
from glst.training.data import AIR, LakeData, Sample, TrainingData
from glst.training.held_out import HeldOutErrors, has_held_out_errors
from glst.training.intervals import calibration_nodes
from glst.training.loading import load_training_data
from glst.version import __version__

log = logging.getLogger(__name__)
_MOST_LAKES_AT_ONCE = 64


def training_data_for(
    method: Method,
    forcing: xr.Dataset,
    target: xr.Dataset,
    mesh: xr.Dataset,
    period: Period,
    freezing_point: float | None,
    longest_gap: int,
) -> AbstractContextManager[TrainingData]:
    """The data on the cluster. A lake with no observations is kept if the model can do without them."""
    keeps_all = method.is_pretrained or (
        method.serves_any_lake and is_table_of_lakes(mesh) and AIR in forcing
    )
    return load_training_data(
        forcing, target, mesh, period, freezing_point, longest_gap, keeps_all, method.serves_any_lake
    )


def fit(data: TrainingData, method: Method, seed: int, folder: Path | None) -> Model:
    """Fit every lake. With a `folder`, each is saved as it finishes, and those already there are kept."""
    fingerprints = _fingerprints(data, method, seed)
    saved = {name: find_fit(folder, name, fingerprints[name]) for name in fingerprints} if folder else {}
    fitted = {name: parameters for name, parameters in saved.items() if parameters is not None}
    if fitted:
        log.info("%s is already trained for %s.", method.name, ", ".join(fitted))
    groups = [group for group in _groups(data, method) if any(lake.name not in fitted for lake in group)]
    if folder:
        places = {name: Checkpoints(folder / FOLDER / made_from) for name, made_from in fingerprints.items()}
        groups = [[replace(lake, checkpoints=places[group[0].name]) for lake in group] for group in groups]
    regional = regional_mean(lake.mean_forcing for lake in data.lakes)
    for lake, parameters in _fit_groups(groups, method, seed):
        _require_finite(lake, parameters)
        if not has_held_out_errors(parameters) and not is_general(parameters):
            parameters = parameters.assign(_errors_of_fit(parameters, lake, method, regional))
        parameters = _with_training_facts(parameters, lake, method, data.period)
        fitted[lake.name] = parameters.assign_attrs(made_from=fingerprints[lake.name])
        if folder:
            save_fit(folder, lake.name, fitted[lake.name])
    provenance = {**data.provenance, "seed": str(seed), "trained_by": f"glst {__version__}"}
    lakes = {name: fitted[name] for name in fingerprints}
    if not method.is_pretrained and (others := [name for name, own in lakes.items() if is_general(own)]):
        log.warning(
            "There are too few observations for %s to do better in %s. The model there is `general`, "
            "adapted to the observations that there are.",
            method.name,
            listed(others),
        )
        provenance |= {
            "model_asked_for": json.dumps(method.settings()),
            "lakes_by_general": listed(others, len(others)),
        }
        method = General() if len(others) == len(lakes) else method
    model = Model(method, data.mesh, data.variables, data.period, lakes, provenance, data.rejected)
    if folder:
        saving.save_model(model, folder)
        shutil.rmtree(folder / FOLDER, ignore_errors=True)
    return model


def pretrained(method: Method, mesh: xr.Dataset, forcing: xr.Dataset, freezing_point: float | None) -> Model:
    """The model of lakes that have no observations. No value of the forcing is read."""
    variables, lakes = {str(name): each.units for name, each in forcing.items()}, {}
    for name, nodes in node_groups(mesh).items():
        parameters = method.parameters_for(name, node_table(mesh, nodes), list(variables))
        parameters = parameters.assign(freezing_point=FRESH if freezing_point is None else freezing_point)
        made_from = fingerprint(name, parameters, variables, method.settings(), method.revision)
        lakes[name] = parameters.assign_attrs(made_from=made_from)
    return Model(method, mesh, variables, None, lakes, {"trained_by": f"glst {__version__}"})


def _errors_of_fit(
    parameters: xr.Dataset, lake: LakeData, method: Method, regional: np.ndarray
) -> xr.Dataset:
    """For a model with no interval: its errors in its validation years, or in all years if it has none."""
    years = validation_years(parameters)
    wanted = lake.days_of(years) if len(years) else np.ones(len(lake.days), bool)
    sample = lake.draw(calibration_nodes(lake, lakes=1))
    return lake.submit(_errors_on, sample, method, parameters, lake.days, regional, wanted).result()


def _errors_on(
    sample: Sample,
    method: Method,
    parameters: xr.Dataset,
    days: pd.DatetimeIndex,
    regional: np.ndarray,
    wanted: np.ndarray,
) -> xr.Dataset:
    predicted = method.predictor(parameters, "numba")(Tile(sample.forcing, days, sample.nodes, regional, {}))
    values = named_outputs(predicted)["lst"][:, wanted], sample.observed[:, wanted]
    return HeldOutErrors.between(sample.nodes, days[wanted], *values).as_parameters()


def _with_training_facts(
    parameters: xr.Dataset, lake: LakeData, method: Method, period: Period
) -> xr.Dataset:
    """What every model keeps of its training: the season, the freezing point and the forcing that it saw."""
    held_out = validation_years(parameters)
    fitted_years = set(lake.days.year[lake.count_per_day > 0]) - set(held_out)
    parameters = parameters.assign(freezing_point=lake.freezing_point, rejected_count=lake.rejected_count)
    if not is_general(parameters):  # which has seen every season, and far more weather than this lake's
        parameters = parameters.assign(known_days=("calendar_day", lake.known_days(held_out)))
        parameters = parameters.assign(
            training_ranges(pd.DataFrame(lake.mean_forcing, lake.days), fitted_years)
        )
    if not method.reads_weather:
        return parameters
    if "margin" in parameters and not is_general(parameters):
        weather, normal = pd.DataFrame(lake.mean_forcing, lake.days), parameters.forcing_normal.values[0]
        parameters = parameters.assign(training_climate(weather, normal, lake.count_per_day > 0))
    anchors = lake.draw(anchor_nodes(lake.nodes.sizes["node"]))
    moments = lake.submit(_moments_of, anchors, lake.days, period).result()
    return parameters.assign(remember_forcing(lake.mean_forcing[period.holds(lake.days)], moments))


def _moments_of(sample: Sample, days: pd.DatetimeIndex, period: Period) -> np.ndarray:
    return monthly_moments(sample.forcing[:, period.holds(days)], period.days)


def baseline_data(data: TrainingData, model: Model) -> TrainingData:
    """The observations that `model` was fitted to, so that its baseline is judged on the same terms."""
    lakes = [lake.without(model.validation_years(lake.name)) for lake in data.lakes]
    return replace(data, lakes=lakes, rejected=data.rejected[:0])


def is_fit_of(model: Model, data: TrainingData, method: Method, seed: int) -> bool:
    """Whether training on these inputs would give this model."""
    made_from = {lake: parameters.attrs["made_from"] for lake, parameters in model.lakes.items()}
    return made_from == _fingerprints(data, method, seed)


def _groups(data: TrainingData, method: Method) -> list[list[LakeData]]:
    return [[lake] for lake in data.lakes] if isinstance(method, LakeMethod) else [data.lakes]


def _fingerprints(data: TrainingData, method: Method, seed: int) -> dict[str, str]:
    """For each lake, a fingerprint of everything that its fit depends on."""
    common = data.variables, method.settings(), method.revision, seed, str(data.period)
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
