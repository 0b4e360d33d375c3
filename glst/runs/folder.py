"""The names in a run's output folder, and checks of what is already there."""

import json
from pathlib import Path

import xarray as xr

from glst.cube import storage
from glst.cube.background import assimilated_sources, source_label
from glst.errors import GlstError
from glst.forcing.scenario import describe_scenario
from glst.io.fingerprint import fingerprint
from glst.io.folders import refuse_foreign
from glst.mesh.sampling import lake_nodes
from glst.mesh.subsets import within_lakes
from glst.models import saving
from glst.models.method import Method
from glst.models.model import Model, freezing_point
from glst.models.registry import choose_method
from glst.period import Period
from glst.runs.inputs import COPIES, RunInputs
from glst.runs.outputs import RESULT_FILES
from glst.runs.settings import RunFile
from glst.sources.provenance import provenance_of

CUBE, GRID = "lst.zarr", "lst_grid.zarr"
BACKGROUND = "background.zarr"  # the model's own cube, in a run that has observations
CONTROL = "control.zarr"  # the cube of the unchanged weather, in a run that has a scenario
MARKER = ".glst-run"
SCREENED = "screened.csv"
SCORES, VALIDATION, ICE_SCORES = "scores.csv", "validation.csv", "ice_scores.csv"
_OF_THE_CUBE = SCORES, VALIDATION, ICE_SCORES, *RESULT_FILES


def refuse_foreign_files(output: Path, settings: RunFile) -> None:
    """Refuse a folder in which a run would replace something that glst did not make."""
    if output.exists() and not output.is_dir():
        raise GlstError(f"The output {output} is a file. Name a folder.")
    refuse_foreign(output / "models", saving.MARKER)
    refuse_foreign(output / CUBE, storage.MARKER)
    if settings.scenario:
        refuse_foreign(output / CONTROL, storage.MARKER)
    if settings.observations:
        refuse_foreign(output / BACKGROUND, storage.MARKER)
    for name in (*_OF_THE_CUBE, SCREENED, COPIES):
        if (output / name).exists() and not (output / MARKER).exists():
            raise GlstError(
                f"{output / name} exists and glst did not make it. Move it, or choose another output."
            )


def drop_scores(output: Path) -> None:
    """Remove the scores, which must not outlive the cube that they describe."""
    for name in _OF_THE_CUBE:
        (output / name).unlink(missing_ok=True)


def refuse_other_cube(cube: xr.Dataset, model: Model, inputs: RunInputs, output: Path) -> None:
    """Refuse a stored cube that the run file no longer describes."""
    settings = inputs.settings
    lakes = [lake for lake in lake_nodes(inputs.mesh) if lake not in model.lakes_left_out]
    mesh = within_lakes(inputs.mesh, lakes if model.lakes_left_out and lakes else None)
    freezing = set(map(freezing_point, model.lakes.values()))
    stored_and_stated = {
        "model": (cube.attrs.get("model_fingerprint"), model.fingerprint),
        "ice": (cube.attrs.get("ice_fingerprint", ""), model.ice_fingerprint),
        "scenario": (
            cube.attrs.get("scenario", ""),
            describe_scenario(settings.scenario, inputs.variables_in_use),
        ),
        "training": (
            (model.period, _method_asked_for(model), model.provenance.get("seed", str(settings.seed))),
            (settings.train, settings.model, str(settings.seed)),
        ),
        "freezing point": (
            freezing,
            freezing if settings.freezing_point is None else {settings.freezing_point},
        ),
        "mesh": (fingerprint(model.mesh), fingerprint(mesh)),
        "target": (
            model.provenance.get("training_target"),
            inputs.target and provenance_of(inputs.target).label,
        ),
        "forcing": (cube.attrs.get("forcing"), provenance_of(inputs.reconstruction_forcing).label),
        "period": (Period.spanning(cube.indexes["time"]), inputs.cube_period),
        "set of observations": (
            assimilated_sources(cube),
            {name: source_label(each) for name, each in inputs.observations.items()},
        ),
    }
    for what, (stored, stated) in stored_and_stated.items():
        if stored != stated:
            raise GlstError(
                f"The cube in {output} has another {what} than the run file gives. Run `glst run`."
            )


def _method_asked_for(model: Model) -> Method:
    asked_for = model.provenance.get("model_asked_for")
    return choose_method(json.loads(asked_for)) if asked_for else model.method
