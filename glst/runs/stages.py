"""The stages of a run, from a run file to its output folder."""

import json
import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import pandas as pd
import xarray as xr

from glst.assimilation.best_cube import best_cube
from glst.cluster import connect
from glst.cube import storage, store
from glst.cube.background import assimilated_sources, source_label
from glst.cube.reading import open_cube
from glst.cube.reconstruction import (
    ScannedForcing,
    log_notes,
    reconstruct_from,
    scan_forcing,
    select_variables,
)
from glst.cube.resumable import is_grid_store
from glst.errors import GlstError
from glst.exports.grid_store import refuse_other_than_grid, write_grid
from glst.exports.raster import check_grid
from glst.forcing.gaps import LongGapError
from glst.forcing.scenario import check_scenario, describe_scenario
from glst.io.fingerprint import fingerprint
from glst.io.folders import claim, disk_errors, exclusive, refuse_foreign
from glst.mesh.sampling import lake_nodes
from glst.mesh.subsets import within_lakes
from glst.models import fitting, saving
from glst.models.climatology import Climatology
from glst.models.general.method import is_general
from glst.models.ice.fitting import with_ice
from glst.models.method import Method
from glst.models.model import Model, freezing_point
from glst.models.registry import choose_method
from glst.period import Period
from glst.runs.inputs import COPIES, RunInputs
from glst.runs.outputs import RESULT_FILES, write_results, write_table
from glst.runs.scoring import score, score_best_estimate
from glst.runs.settings import RunFile, read_run_file
from glst.screening.listing import combined
from glst.sources.provenance import provenance_of
from glst.training.data import TrainingData
from glst.validation.validate import Validation

log = logging.getLogger(__name__)
_CUBE, _GRID = "lst.zarr", "lst_grid.zarr"
_BACKGROUND = "background.zarr"  # the model's own cube, in a run that has observations
_CONTROL = "control.zarr"  # the cube of the unchanged weather, in a run that has a scenario
_MARKER = ".glst-run"
_SCREENED = "screened.csv"
_SCORES, _VALIDATION, _ICE_SCORES = "scores.csv", "validation.csv", "ice_scores.csv"
_OF_THE_CUBE = _SCORES, _VALIDATION, _ICE_SCORES, *RESULT_FILES


@dataclass(frozen=True, repr=False)
class Results:
    """What `run` gives.

    Parameters
    ----------
    output : pathlib.Path
        The output folder.
    model : Model
        The trained model.
    cube : xarray.Dataset
        The stored cube, opened lazily.
    validation : Validation
        Its errors. `scores` is the table of scores.csv.
    screened : pandas.DataFrame
        The values that screening rejected, as in screened.csv.
    """

    output: Path
    model: Model
    cube: xr.Dataset
    validation: Validation
    screened: pd.DataFrame

    @property
    def scores(self) -> pd.DataFrame:
        return self.validation.scores

    def __repr__(self) -> str:
        return f"<glst.Results> in {self.output}\n{self.model!r}\n{self.validation!r}"


def run(run_file: str | PathLike[str], output: str | PathLike[str] | None = None) -> Results:
    """Train, reconstruct, validate and report as a run file says.

    It uses the Dask client that you have open, or else the file's `cluster`, or else local workers.
    Work that is already done in the output folder is skipped.

    Parameters
    ----------
    run_file : str or path
        The YAML file that names the inputs and the periods.
    output : str or path, optional
        The output folder, in place of the run file's.

    Returns
    -------
    Results
        The model, the cube and its scores.
    """
    with open_job(read_run_file(run_file, output)) as job:
        return job.run()


@contextmanager
def open_job(
    settings: RunFile, scheduler: str | None = None, workers: int | None = None, trained: bool = False
) -> Iterator["Job"]:
    """Check all that is quick to check, then hold the output folder and a cluster.

    With `trained`, a missing model is refused before any wait in a batch queue.
    """
    output = settings.output.absolute()
    _refuse_foreign_files(output, settings)
    if trained:
        saving.read_manifest(output / "models")
    inputs = RunInputs.of(settings)
    select_variables(
        {str(name): each.units for name, each in inputs.forcing.items()}, inputs.reconstruction_forcing
    )
    check_scenario(settings.scenario, inputs.variables_in_use)
    if settings.grid:
        refuse_other_than_grid(output / _GRID)
        check_grid(settings.grid, inputs.mesh)
    runs_keras = (not trained and inputs.trains_networks) or settings.engine == "keras"
    with disk_errors(output):
        output.mkdir(parents=True, exist_ok=True)
        (output / _MARKER).touch()
        cluster = connect(scheduler, workers, settings.cluster, inputs.is_small and not runs_keras)
        with exclusive(output / ".glst-lock", output), cluster:
            try:
                yield Job(inputs.settings, output, inputs.with_daily_copies())
            except LongGapError as error:
                if len(error.rejected) and not (output / _SCORES).exists():  # a finished run keeps its list
                    write_table(error.rejected, output / _SCREENED)
                raise


@dataclass(frozen=True)
class Job:
    """The stages of a run whose output folder and cluster are held."""

    settings: RunFile
    output: Path
    inputs: RunInputs

    def run(self) -> Results:
        """Do every stage."""
        self.inputs.fetch()
        # Forcing that cannot give the cube is refused now, and not after hours of training.
        scans = self._scan_forcing(self.inputs.mesh, self.inputs.may_have_ice)
        model, baseline = self.train()
        if model.lakes_left_out or bool(model.ice) != self.inputs.may_have_ice:
            scans = self._scan_forcing(model.mesh, bool(model.ice))
        return self._report(self._reconstruct(model, baseline, scans))

    def train(self) -> tuple[Model, Model | None]:
        """The chosen model, and the baseline that it is scored beside. Few observations give no baseline."""
        self.inputs.fetch(for_training_only=True)
        earlier = self._earlier_model()
        model, baseline = (self._pretrained(), None) if self.inputs.target is None else self._fit(earlier)
        model = self._with_ice(model)
        if not earlier or (earlier.fingerprint, earlier.ice_fingerprint) != (
            model.fingerprint,
            model.ice_fingerprint,
        ):
            self._drop_scores()
            if (self.output / _CUBE).exists():
                log.warning("lst.zarr comes from an earlier model, until it is reconstructed again.")
        if model.ice or self.inputs.target is None:
            saving.save_model(model, self.output / "models")
        return model, model if model.method == Climatology() else baseline

    def _fit(self, earlier: Model | None) -> tuple[Model, Model | None]:
        with self._training_data() as data:
            folder = claim(self.output / "models", saving.MARKER)
            if not earlier or not self._is_fit_of(earlier, data):
                self._drop_scores()  # now, since a run that is killed may have replaced the model
            model = fitting.fit(data, self.settings.model, self.settings.seed, folder)
            if not (self.output / _SCORES).exists():
                write_table(model.screened, self.output / _SCREENED)
            if model.method == Climatology() or not _has_baseline(model):
                return model, None
            baseline = fitting.baseline_data(data, model)
            return model, fitting.fit(baseline, Climatology(), 0, claim(folder / "baseline", saving.MARKER))

    def reconstruct(self) -> Results:
        """Write the cube and its scores, from the saved model."""
        model, baseline = self._saved()
        self.inputs.fetch()
        self._refuse_stale(model, baseline)
        return self._reconstruct(model, baseline, self._scan_forcing(model.mesh, bool(model.ice)))

    def report(self) -> Results:
        """Score the stored cube again, since the run file may name more references, and write the page."""
        model, baseline = self._saved()
        cube = open_cube(self.output / _CUBE)
        settings, inputs = self.settings, self.inputs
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
                    f"The cube in {self.output} has another {what} than the run file gives. Run `glst run`."
                )
        inputs.fetch()
        if inputs.periods_beyond_cube:  # the model runs again, on forcing that must still be its own
            self._refuse_stale(model, baseline)
        of_observations = self._assimilate(model)[1] if inputs.observations else combined()
        return self._report(
            self._score(
                cube, model, baseline, self._scan_forcing(model.mesh, bool(model.ice)), of_observations
            )
        )

    def _scan_forcing(self, mesh: xr.Dataset, has_ice: bool) -> list[ScannedForcing]:
        """Read, once, the forcing of the cube and then that of any scored days beyond it."""
        settings = self.settings
        units = {str(name): each.units for name, each in self.inputs.forcing.items()}
        return [
            scan_forcing(
                select_variables(units, source),
                mesh,
                settings.model,
                settings.train,
                period,
                settings.longest_gap,
                with_ice=has_ice,
            )
            for source, period in self.inputs.reconstructions
        ]

    def _report(self, results: Results) -> Results:
        write_results(
            self.output,
            results.cube,
            results.model,
            results.validation,
            results.screened,
            self.inputs,
            self._control(),
        )
        return results

    def _control(self) -> xr.Dataset | None:
        return open_cube(self.output / _CONTROL) if self.settings.scenario else None

    def _saved(self) -> tuple[Model, Model | None]:
        model = saving.load_model(self.output / "models")
        if model.method == Climatology():
            return model, model
        return model, saving.load_model(self.output / "models/baseline") if _has_baseline(model) else None

    def _refuse_stale(self, model: Model, baseline: Model | None) -> None:
        if self.inputs.target is None:
            current = model.fingerprint == self._pretrained().fingerprint
        else:
            with self._training_data() as data:
                current = self._is_fit_of(model, data) and (
                    baseline is None
                    or baseline is model
                    or fitting.is_fit_of(baseline, fitting.baseline_data(data, model), Climatology(), 0)
                )
        if not current or self._with_ice(replace(model, ice={})).ice_fingerprint != model.ice_fingerprint:
            raise GlstError(
                f"The model in {self.output / 'models'} was trained on other inputs or settings than "
                "the run file now gives. Run `glst train` or `glst run` with it."
            )

    def _is_fit_of(self, model: Model, data: TrainingData) -> bool:
        return fitting.is_fit_of(model, data, self.settings.model, self.settings.seed)

    def _pretrained(self) -> Model:
        inputs, settings = self.inputs, self.settings
        return fitting.pretrained(settings.model, inputs.mesh, inputs.forcing, settings.freezing_point)

    def _training_data(self) -> AbstractContextManager[TrainingData]:
        inputs, settings = self.inputs, self.settings
        assert inputs.target is not None and settings.train is not None
        sources = inputs.forcing, inputs.target, inputs.mesh
        screening = settings.freezing_point, settings.longest_gap
        return fitting.training_data_for(settings.model, *sources, settings.train, *screening)

    def _earlier_model(self) -> Model | None:
        with suppress(GlstError):
            return saving.load_model(self.output / "models")
        return None

    def _with_ice(self, model: Model) -> Model:
        inputs = self.inputs
        return with_ice(model, inputs.ice, inputs.forcing, inputs.ice_period, self.settings.longest_gap)

    def _drop_scores(self) -> None:
        """Remove the scores, which must not outlive the cube that they describe."""
        for name in _OF_THE_CUBE:
            (self.output / name).unlink(missing_ok=True)

    def _reconstruct(self, model: Model, baseline: Model | None, scans: list[ScannedForcing]) -> Results:
        settings = self.settings
        lazy, notes = reconstruct_from(model, scans[0], settings.same_product, settings.engine)
        if settings.scenario:
            store.write(lazy, self.output / _CONTROL)
            lazy, notes = reconstruct_from(
                model, scans[0], settings.same_product, settings.engine, settings.scenario
            )
        log_notes(notes)
        self._move_model_cube()
        rejected = combined()
        if self.inputs.observations:
            store.write(lazy, self.output / _BACKGROUND)
            lazy, rejected = self._assimilate(model)
        cube = store.write(lazy, self.output / _CUBE)
        self._drop_scores()
        results = self._score(cube, model, baseline, scans, rejected)
        if settings.grid:
            write_grid(cube, self.output / _GRID, settings.grid)
        elif is_grid_store(self.output / _GRID):
            log.warning("%s is not kept current, since the run file has no `grid`.", _GRID)
        return results

    def _move_model_cube(self) -> None:
        """When a run gains its first observations or loses its last, the model's cube is kept."""
        cube, background = self.output / _CUBE, self.output / _BACKGROUND
        if not self.inputs.observations and (background / storage.MARKER).exists():
            storage.take_place(background, cube)
        elif self.inputs.observations and cube.exists() and not background.exists():
            storage.copy_store(cube, background)

    def _assimilate(self, model: Model) -> tuple[xr.Dataset, pd.DataFrame]:
        inputs = self.inputs
        return best_cube(open_cube(self.output / _BACKGROUND), model, inputs.observations, inputs.target)

    def _score(
        self,
        cube: xr.Dataset,
        model: Model,
        baseline: Model | None,
        scans: list[ScannedForcing],
        of_observations: pd.DataFrame,
    ) -> Results:
        beyond = [reconstruct_from(model, scan, True, self.settings.engine)[0] for scan in scans[1:]]
        if self.inputs.observations:
            alone = score(open_cube(self.output / _BACKGROUND), beyond, model, baseline, self.inputs)
            validation = score_best_estimate(alone, cube, baseline, self.inputs)
        else:
            validation = score(self._control() or cube, beyond, model, baseline, self.inputs)
        of_forcing = [scan.at_nodes.rejected for scan in scans]
        if self.settings.reconstruct_from:
            of_forcing[0] = of_forcing[0].assign(source="reconstruct_from")
        screened = combined([model.screened, *of_forcing, validation.screened, of_observations])
        for name, table in {
            _SCREENED: screened,
            _SCORES: validation.scores,
            _VALIDATION: validation.table,
        }.items():
            write_table(table, self.output / name)
        if validation.ice is not None:
            write_table(validation.ice.scores, self.output / _ICE_SCORES)
        log.info("Screening rejected %s values in all: see %s.", f"{len(screened):,}", _SCREENED)
        return Results(self.output, model, cube, validation, screened)


def _has_baseline(model: Model) -> bool:
    """A lake that the general model serves has too few observations for a seasonal cycle of its own."""
    return not any(map(is_general, model.lakes.values()))


def _method_asked_for(model: Model) -> Method:
    asked_for = model.provenance.get("model_asked_for")
    return choose_method(json.loads(asked_for)) if asked_for else model.method


def _refuse_foreign_files(output: Path, settings: RunFile) -> None:
    if output.exists() and not output.is_dir():
        raise GlstError(f"The output {output} is a file. Name a folder.")
    refuse_foreign(output / "models", saving.MARKER)
    refuse_foreign(output / _CUBE, storage.MARKER)
    if settings.scenario:
        refuse_foreign(output / _CONTROL, storage.MARKER)
    if settings.observations:
        refuse_foreign(output / _BACKGROUND, storage.MARKER)
    for name in (*_OF_THE_CUBE, _SCREENED, COPIES):
        if (output / name).exists() and not (output / _MARKER).exists():
            raise GlstError(
                f"{output / name} exists and glst did not make it. Move it, or choose another output."
            )
