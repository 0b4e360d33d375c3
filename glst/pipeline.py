"""The stages of a run, from a run file to its output folder."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from glst.analysis.scores import daily_error_sums, score_table
from glst.archives import fetch, is_remote
from glst.cluster import compute, connect
from glst.config import RunFile, read_run_file
from glst.cube import store
from glst.cube.reconstruction import reconstruct, reconstruct_quietly
from glst.errors import GlstError
from glst.folders import exclusive, refuse_foreign, replacing
from glst.mesh.sampling import observations_on_nodes
from glst.models import saving, training
from glst.models.climatology import Climatology
from glst.models.data import TrainingData, load_training_data
from glst.models.forcing import days_read, fetch_beside_gaps, prepare_forcing
from glst.models.model import Model
from glst.period import Period, runs
from glst.progress import gather
from glst.sources import Source, open_any, open_forcing, open_target
from glst.spreadsheets import write_csv

log = logging.getLogger(__name__)
_MARKER = ".glst-run"
_SCORES = "scores.csv"


@dataclass(frozen=True)
class Results:
    output: Path
    model: Model
    cube: xr.Dataset
    scores: pd.DataFrame


def run(run_file: str | PathLike[str], output: str | PathLike[str] | None = None) -> Results:
    """Train, reconstruct and score as a run file says, on the current Dask cluster."""
    with open_job(read_run_file(run_file, output)) as job:
        return job.run()


@contextmanager
def open_job(settings: RunFile, scheduler: str | None = None, workers: int | None = None) -> Iterator["Job"]:
    """Check all that is quick to check, then hold the output folder and a cluster."""
    output = settings.output.absolute()
    _refuse_foreign_files(output)
    job = Job.of(settings)
    output.mkdir(parents=True, exist_ok=True)
    (output / _MARKER).touch()
    with exclusive(output / ".glst-lock", output), connect(scheduler, workers):
        yield job


@dataclass(frozen=True)
class Job:
    settings: RunFile
    output: Path
    forcing: xr.Dataset
    target: xr.Dataset
    mesh: xr.Dataset

    @classmethod
    def of(cls, settings: RunFile) -> "Job":
        mesh = settings.build_mesh()
        forcing, target = (
            open_forcing(settings.forcing, around=mesh),
            open_target(settings.target, around=mesh),
        )
        if settings.reconstruct is None and is_remote(forcing):
            given = [period for period in (settings.train, settings.test) if period]
            used = Period(min(period.first for period in given), max(period.last for period in given))
            log.warning("The cube will span %s. For more of the archive, give `reconstruct`.", used)
            settings = settings.model_copy(update={"reconstruct": used})
        return cls(settings, settings.output.absolute(), forcing, target, mesh)

    def fetch(self) -> int:
        """Download all that the other stages read of archives, and count the pieces. Needs no cluster."""
        method, periods = self.settings.model, (self._cube_period, *self._periods_beyond_cube)
        read = [
            days_read(self.forcing, method.days_needed(self.forcing, period), method.history)
            for period in periods
        ]
        others = _entries_in([value for key, value in self.settings if key not in ("forcing", "target")])
        references = [self.target, *(open_any(source, around=self.mesh) for source in others)]
        count = fetch(_on_days(self.forcing, read), [_on_days(each, periods) for each in references])
        return count + sum(fetch_beside_gaps(self.forcing, period) for period in (*read, self.settings.train))

    def run(self) -> Results:
        self.fetch()
        # Forcing that cannot give the cube is refused now, and not after hours of training.
        method = self.settings.model
        for period in (self._cube_period, *self._periods_beyond_cube):
            prepare_forcing(self.forcing, self.mesh, method.days_needed(self.forcing, period), method.history)
        return self._reconstruct(*self.train())

    def train(self) -> tuple[Model, Model]:
        """The chosen model, and the baseline that it is scored beside."""
        with self._training_data() as data:
            folder = saving.claim(self.output / "models")
            self._retire_results(data)
            model = training.fit(data, self.settings.model, self.settings.seed, folder)
            return model, training.fit(
                training.baseline_data(data, model), Climatology(), 0, saving.claim(folder / "baseline")
            )

    def reconstruct(self) -> Results:
        model, baseline = (saving.load_model(self.output / name) for name in ("models", "models/baseline"))
        self.fetch()
        with self._training_data() as data:
            current = training.is_fit_of(model, data, self.settings.model, self.settings.seed)
            current = current and training.is_fit_of(
                baseline, training.baseline_data(data, model), Climatology(), 0
            )
        if not current:
            raise GlstError(
                f"The model in {self.output / 'models'} was trained on other inputs or settings than "
                "the run file now gives. Run `glst train` or `glst run` with it."
            )
        return self._reconstruct(model, baseline)

    @property
    def _cube_period(self) -> Period:
        return self.settings.reconstruct or Period.spanning(self.forcing.indexes["time"])

    def _training_data(self) -> AbstractContextManager[TrainingData]:
        return load_training_data(self.forcing, self.target, self.mesh, self.settings.train)

    def _retire_results(self, data: TrainingData) -> None:
        """Before a model is replaced, drop its scores and say that its cube is the old model's."""
        with suppress(GlstError):
            if training.is_fit_of(
                saving.load_model(self.output / "models"), data, self.settings.model, self.settings.seed
            ):
                return
        (self.output / _SCORES).unlink(missing_ok=True)
        if (self.output / "lst.zarr").exists():
            log.warning("lst.zarr comes from an earlier model, until it is reconstructed again.")

    @property
    def _periods_beyond_cube(self) -> list[Period]:
        periods = (self.settings.train, self.settings.test)
        return [period for period in periods if period and not self._cube_period.holds(period.days).all()]

    def _reconstruct(self, model: Model, baseline: Model) -> Results:
        lazy = reconstruct(model, self.forcing, self._cube_period, engine=self.settings.engine)
        (self.output / _SCORES).unlink(missing_ok=True)  # they must not outlive the cube that they describe
        cube = store.write(lazy, self.output / "lst.zarr")
        scores = self._score(cube, model, baseline)
        with replacing(self.output / _SCORES) as partial:
            write_csv(scores.round(4), partial)
        return Results(self.output, model, cube, scores)

    def _score(self, cube: xr.Dataset, model: Model, baseline: Model) -> pd.DataFrame:
        """The stored cube's errors, and those of any training or test days that lie outside it."""
        stored = Period.spanning(cube.indexes["time"])
        parts = _on_days(self.target, (stored, *self._periods_beyond_cube))
        target = xr.concat(parts, "time", "minimal", "minimal", "override")
        observed = observations_on_nodes(target, self.mesh)

        def sums(scored: Model, period: Period) -> xr.DataArray:
            is_stored = scored is model and period is stored
            values = (
                cube
                if is_stored
                else reconstruct_quietly(scored, self.forcing, period, self.settings.engine)[0]
            )
            days = observed.indexes["time"]
            wanted = period.holds(days) & (period is stored or ~stored.holds(days))
            return daily_error_sums(values, observed.isel(time=wanted))

        models = [model] if model.method == baseline.method else [model, baseline]
        lazy = [
            xr.concat([sums(scored, period) for period in (stored, *self._periods_beyond_cube)], "time")
            for scored in models
        ]
        [computed] = gather([compute(dask.delayed(lazy))], "Scoring")
        reference = "synthetic target" if "synthetic" in self.target.attrs else "target"
        tables = [
            score_table(*pair, self.settings.test, reference, all(each.has_interval for each in models))
            for pair in zip(computed, models, strict=True)
        ]
        if self.settings.test and "test" not in set(tables[0].period):
            log.warning("The target has nothing to score in the test period, %s.", self.settings.test)
        return pd.concat(tables, ignore_index=True)


def _entries_in(value: Any) -> Iterator[Source]:
    if isinstance(value, Source) and value.entry:
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _entries_in(each)


def _on_days(source: xr.Dataset, periods: Iterable[Period]) -> list[xr.Dataset]:
    """Each run of the source's days that lie in any of the periods."""
    if "time" not in source.dims:
        return [source]
    used = np.any([period.holds(source.indexes["time"]) for period in periods], axis=0)
    return [source.isel(time=slice(first, last + 1)) for first, last in runs(used)]


def _refuse_foreign_files(output: Path) -> None:
    if output.exists() and not output.is_dir():
        raise GlstError(f"The output {output} is a file. Name a folder.")
    refuse_foreign(output / "models", saving.MARKER)
    refuse_foreign(output / "lst.zarr", store.MARKER)
    if (output / _SCORES).exists() and not (output / _MARKER).exists():
        raise GlstError(
            f"{output / _SCORES} exists and glst did not make it. Move it, or choose another output."
        )
