"""A run's model and its baseline, against the target and the other references."""

import json
import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from glst.cube.reconstruction import seasonal_cube
from glst.cube.variables import variables_in
from glst.models.model import Model
from glst.runs.inputs import RunInputs
from glst.screening.listing import TARGET, combined
from glst.validation.validate import Validation, validate, with_best_estimate

log = logging.getLogger(__name__)


def score(
    cube: xr.Dataset, beyond: list[xr.Dataset], model: Model, baseline: Model | None, inputs: RunInputs
) -> Validation:
    """The stored cube's errors, and those of the cubes of training and test days that lie `beyond` it."""
    settings = inputs.settings
    references = {_label(name, each): each for name, each in inputs.references.items()}
    cycle = None if baseline is None else seasonal_cube(baseline)

    def validated(scored: xr.Dataset) -> Validation:
        return validate(scored, references, test=settings.test, baseline=cycle, ice=inputs.ice)

    if inputs.reconstruction_forcing is inputs.forcing:
        result = validated(_joined([cube, *beyond]))
        parts = [result]
    else:
        # The figures are the cube's, and the summary is of the model on the forcing of its training.
        name = f"{model.method.name} on other forcing"
        result = validated(cube.assign_attrs(model=json.dumps({"name": name})))
        parts = [validated(_joined(beyond)), replace(result, table=result.table[result.table.model == name])]
    table = pd.concat([part.table for part in parts], ignore_index=True)
    screened = combined(part.screened for part in parts)
    if inputs.target is None:
        return replace(result, table=table, screened=screened)
    target = _label(TARGET, inputs.target)
    table = _with_held_out_rows(table, target, [model, baseline] if baseline else [model])
    if settings.test and "test" not in set(table.period[table.reference == target]):
        log.warning("The target has nothing to score in the test period, %s.", settings.test)
    return replace(result, table=table, screened=screened.replace({"source": {target: TARGET}}))


def score_best_estimate(
    alone: Validation, best: xr.Dataset, baseline: Model | None, inputs: RunInputs
) -> Validation:
    """Add the scores of the cube that holds observations to those of the model `alone`."""
    references = {
        _label(name, inputs.references[name]): inputs.references[name]
        for name in inputs.independent_references
    }
    options = {
        "test": inputs.settings.test,
        "baseline": None if baseline is None else seasonal_cube(baseline),
        "ice": inputs.ice,
    }
    return with_best_estimate(alone, best, references, **options)


def _label(name: str, reference: xr.Dataset) -> str:
    return f"synthetic {name}" if name == TARGET and "synthetic" in reference.attrs else name


def _joined(cubes: list[xr.Dataset]) -> xr.Dataset:
    """Join cubes in order of time. A day that several have comes from the first."""
    if len(cubes) == 1:
        return cubes[0]
    unwanted = [
        name
        for name, each in cubes[0].coords.items()
        if "time" in each.dims and name not in ("time", "lake_mean_margin")
    ]
    parts = [cube.drop_vars(unwanted)[variables_in(cube)] for cube in cubes]
    joined = xr.concat(parts, "time", "minimal", "minimal", "override").drop_duplicates("time").sortby("time")
    return joined.assign_coords(cubes[0].drop_dims("time").coords)


def _with_held_out_rows(table: pd.DataFrame, target: str, models: list[Model]) -> pd.DataFrame:
    """Add the scores on held-out years, for a model that holds out each year in turn."""
    found = [row for model in models for row in _held_out_rows(model)]
    if not found or not all(model.has_interval for model in models):
        return table
    rows = pd.DataFrame(found).drop_duplicates(["lake", "model"])
    level = "node" if models[0].mesh.sizes["node"] > len(models[0].lakes) else "lake_mean"
    rows = rows.assign(reference=target, level=level, series="continuous", days="all", period="validation")
    return pd.concat([table, rows], ignore_index=True)


def _held_out_rows(model: Model) -> Iterator[dict[str, object]]:
    for lake, parameters in model.lakes.items():
        if "held_out_sums" not in parameters:
            continue
        n, area, error, absolute, squared = parameters.held_out_sums.values
        errors = {
            "rmse": np.sqrt(squared / area),
            "mse": squared / area,
            "bias": error / area,
            "mae": absolute / area,
        }
        counts = {"n": int(n), "left_out": int(parameters.get("rejected_count", 0))}
        yield {"lake": lake, "place": lake, "model": model.method.name, **counts, **errors}
