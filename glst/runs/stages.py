"""The stages of a run, from a run file to its output folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd
import xarray as xr

from glst.assimilation.best_cube import best_cube
from glst.cluster import connect
from glst.cube import storage, store
from glst.cube.reading import open_cube
from glst.cube.reconstruction import (
    ScannedForcing,
    log_notes,
    reconstruct_from,
    scan_forcing,
    select_variables,
)
from glst.cube.resumable import is_grid_store
from glst.exports.grid_store import refuse_other_than_grid, write_grid
from glst.exports.raster import check_grid
from glst.forcing.gaps import LongGapError
from glst.forcing.scenario import check_scenario
from glst.io.folders import disk_errors, exclusive
from glst.models import saving
from glst.models.model import Model
from glst.runs.folder import (
    BACKGROUND,
    CONTROL,
    CUBE,
    GRID,
    ICE_SCORES,
    MARKER,
    SCORES,
    SCREENED,
    VALIDATION,
    drop_scores,
    refuse_foreign_files,
    refuse_other_cube,
)
from glst.runs.inputs import RunInputs
from glst.runs.outputs import write_results, write_table
from glst.runs.scoring import score, score_best_estimate
from glst.runs.settings import RunFile, read_run_file
from glst.runs.training import TrainingStage
from glst.screening.listing import combined
from glst.validation.validate import Validation

log = logging.getLogger(__name__)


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
    refuse_foreign_files(output, settings)
    if trained:
        saving.read_manifest(output / "models")
    inputs = RunInputs.of(settings)
    select_variables(
        {str(name): each.units for name, each in inputs.forcing.items()}, inputs.reconstruction_forcing
    )
    check_scenario(settings.scenario, inputs.variables_in_use)
    if settings.grid:
        refuse_other_than_grid(output / GRID)
        check_grid(settings.grid, inputs.mesh)
    runs_keras = (not trained and inputs.trains_networks) or settings.engine == "keras"
    with disk_errors(output):
        output.mkdir(parents=True, exist_ok=True)
        (output / MARKER).touch()
        cluster = connect(scheduler, workers, settings.cluster, inputs.is_small and not runs_keras)
        with exclusive(output / ".glst-lock", output), cluster:
            try:
                yield Job(inputs.settings, output, inputs.with_daily_copies())
            except LongGapError as error:
                if len(error.rejected) and not (output / SCORES).exists():  # a finished run keeps its list
                    write_table(error.rejected, output / SCREENED)
                raise


@dataclass(frozen=True)
class Job(TrainingStage):
    """The stages of a run whose output folder and cluster are held."""

    def run(self) -> Results:
        """Do every stage."""
        self.inputs.fetch()
        # Forcing that cannot give the cube is refused now, and not after hours of training.
        scans = self._scan_forcing(self.inputs.mesh, self.inputs.may_have_ice)
        model, baseline = self.train()
        if model.lakes_left_out or bool(model.ice) != self.inputs.may_have_ice:
            scans = self._scan_forcing(model.mesh, bool(model.ice))
        return self._report(self._reconstruct(model, baseline, scans))

    def reconstruct(self) -> Results:
        """Write the cube and its scores, from the saved model."""
        model, baseline = self._saved()
        self.inputs.fetch()
        self._refuse_stale(model, baseline)
        return self._reconstruct(model, baseline, self._scan_forcing(model.mesh, bool(model.ice)))

    def report(self) -> Results:
        """Score the stored cube again, since the run file may name more references, and write the page."""
        model, baseline = self._saved()
        cube = open_cube(self.output / CUBE)
        refuse_other_cube(cube, model, self.inputs, self.output)
        self.inputs.fetch()
        if self.inputs.periods_beyond_cube:  # the model runs again, on forcing that must still be its own
            self._refuse_stale(model, baseline)
        of_observations = self._assimilate(model)[1] if self.inputs.observations else combined()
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
        return open_cube(self.output / CONTROL) if self.settings.scenario else None

    def _reconstruct(self, model: Model, baseline: Model | None, scans: list[ScannedForcing]) -> Results:
        settings = self.settings
        lazy, notes = reconstruct_from(model, scans[0], settings.same_product, settings.engine)
        if settings.scenario:
            store.write(lazy, self.output / CONTROL)
            lazy, notes = reconstruct_from(
                model, scans[0], settings.same_product, settings.engine, settings.scenario
            )
        log_notes(notes)
        self._move_model_cube()
        rejected = combined()
        if self.inputs.observations:
            store.write(lazy, self.output / BACKGROUND)
            lazy, rejected = self._assimilate(model)
        cube = store.write(lazy, self.output / CUBE)
        drop_scores(self.output)
        results = self._score(cube, model, baseline, scans, rejected)
        if settings.grid:
            write_grid(cube, self.output / GRID, settings.grid)
        elif is_grid_store(self.output / GRID):
            log.warning("%s is not kept current, since the run file has no `grid`.", GRID)
        return results

    def _move_model_cube(self) -> None:
        """Keep the model's own cube when a run gains or loses its observations, or loses its scenario."""
        cube, background, control = (self.output / name for name in (CUBE, BACKGROUND, CONTROL))
        if not self.settings.scenario and (control / storage.MARKER).exists():
            storage.take_place(control, cube)
        if not self.inputs.observations and (background / storage.MARKER).exists():
            storage.take_place(background, cube)
        elif self.inputs.observations and cube.exists() and not background.exists():
            storage.copy_store(cube, background)

    def _assimilate(self, model: Model) -> tuple[xr.Dataset, pd.DataFrame]:
        inputs = self.inputs
        return best_cube(open_cube(self.output / BACKGROUND), model, inputs.observations, inputs.target)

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
            alone = score(open_cube(self.output / BACKGROUND), beyond, model, baseline, self.inputs)
            validation = score_best_estimate(alone, cube, baseline, self.inputs)
        else:
            validation = score(self._control() or cube, beyond, model, baseline, self.inputs)
        of_forcing = [scan.at_nodes.rejected for scan in scans]
        if self.settings.reconstruct_from:
            of_forcing[0] = of_forcing[0].assign(source="reconstruct_from")
        screened = combined([model.screened, *of_forcing, validation.screened, of_observations])
        for name, table in {
            SCREENED: screened,
            SCORES: validation.scores,
            VALIDATION: validation.table,
        }.items():
            write_table(table, self.output / name)
        if validation.ice is not None:
            write_table(validation.ice.scores, self.output / ICE_SCORES)
        log.info("Screening rejected %s values in all: see %s.", f"{len(screened):,}", SCREENED)
        return Results(self.output, model, cube, validation, screened)
