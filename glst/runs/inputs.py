"""A run's inputs: opened, fetched, and where they are costly to read, copied as daily values."""

import logging
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from glst.assimilation.ice import NO_ICE_TO_CORRECT
from glst.cluster.machine import SMALL_JOB_VALUES
from glst.cube.regions import Region
from glst.cube.resumable import write_at_once
from glst.errors import GlstError
from glst.io.fingerprint import fingerprint
from glst.mesh.sampling import BATCH
from glst.mesh.weights import observation_weights
from glst.models.choosing import method_for
from glst.models.ice.fitting import ice_period_of
from glst.period import Period
from glst.runs.downloads import (
    download,
    needs_of_assimilation,
    needs_of_ice,
    needs_of_reconstruction,
    needs_of_training,
)
from glst.runs.settings import RunFile
from glst.screening.listing import TARGET
from glst.sources import Source, open_forcing, open_ice, open_target
from glst.sources.canonical import COSTLY
from glst.sources.cf.cells import is_grid
from glst.sources.formats.blocks import time_chunks
from glst.sources.formats.files import find_files, path_list, version_of
from glst.sources.ice import is_ice, open_observed
from glst.sources.provenance import provenance_of
from glst.training.intervals import LEAST_HELD_OUT_DAYS
from glst.training.loading import refuse_unusable_target
from glst.validation.importance import days_of_importance
from glst.version import __version__

log = logging.getLogger(__name__)
COPIES = ".daily"  # in the output folder; a copy is named after its source and glst's version
_COPY = "glst_copy"  # in a dataset's encoding: where its daily copy belongs


@dataclass(frozen=True)
class RunInputs:
    """The mesh and the sources that a run file names, opened lazily."""

    settings: RunFile
    mesh: xr.Dataset
    forcing: xr.Dataset
    reconstruction_forcing: xr.Dataset  # of the cube; the same object as `forcing`, unless it is another
    references: dict[str, xr.Dataset]  # any target first
    observations: dict[str, xr.Dataset]  # the same object as `target`, for a source that is the target
    ice: list[xr.Dataset]
    ice_period: Period | None  # from which ice is learned

    @classmethod
    def of(cls, settings: RunFile) -> "RunInputs":
        """Open the mesh and the sources, and refuse what is plainly wrong without reading any values."""
        mesh = settings.build_mesh()
        asked_for = settings.model if "model" in settings.model_fields_set else None
        method = method_for(asked_for, mesh, has_target=bool(settings.target))
        stated_training = settings.train
        settings = settings.model_copy(update={"model": method, "train": settings.target and settings.train})
        mesh = method.prepared_mesh(mesh)

        def opened(opener: Callable[..., xr.Dataset], source: Any, needed: Iterable[str] = ()) -> xr.Dataset:
            copy = _copy_path(settings.output, source, opener, mesh)
            if copy and Region.whole_store(copy).has_its_size():
                dataset = opener(copy).assign_attrs(xr.open_zarr(copy, consolidated=False).attrs)
            else:
                dataset = opener(source, around=mesh, needed=list(needed))
            dataset.encoding[_COPY] = copy
            return dataset

        forcing = method.chosen_variables(opened(open_forcing, settings.forcing))
        of_the_cube = (
            opened(open_forcing, settings.reconstruct_from, map(str, forcing))
            if settings.reconstruct_from
            else forcing
        )
        references = {name: opened(open_target, source) for name, source in _references(settings).items()}
        observations = {
            name: references[TARGET] if source in (None, settings.target) else opened(open_observed, source)
            for name, source in settings.observations.items()
        }
        for reference in (*references.values(), *observations.values()):
            if (
                not is_ice(reference)
                and not is_grid(reference)
                and ("station" not in reference.dims or "face" not in mesh.dims)
            ):
                observation_weights(reference, mesh, False, False)  # or it would be refused after training
        if settings.train:
            refuse_unusable_target(references[TARGET], mesh, settings.train)
        if settings.reconstruct is None and provenance_of(of_the_cube).is_remote:
            given = [period for period in (settings.train, settings.test) if period]
            if not given:
                raise GlstError(
                    "The forcing is an archive. Say which years to use, as in `reconstruct: 1979/2020`."
                )
            used = Period(min(period.first for period in given), max(period.last for period in given))
            log.warning("The cube will span %s. For more of the archive, give `reconstruct`.", used)
            settings = settings.model_copy(update={"reconstruct": used})
        ice = [opened(open_ice, source) for source in settings.ice]
        inputs = cls(
            settings,
            mesh,
            forcing,
            of_the_cube,
            references,
            observations,
            ice,
            stated_training or ice_period_of(ice, forcing),
        )
        if not inputs.may_have_ice and any(map(is_ice, observations.values())):
            raise GlstError(NO_ICE_TO_CORRECT)
        return inputs

    @property
    def may_have_ice(self) -> bool:
        """Whether the model will give ice, as far as that can be told before any value is read."""
        return bool(self.ice) or self.settings.model.is_pretrained

    @property
    def variables_in_use(self) -> dict[str, str]:
        """The units of the forcing's variables on which the model's results will depend."""
        method = self.settings.model
        names = (method.uses_only or self.forcing) if method.reads_weather else ()
        return {str(name): self.forcing[name].units for name in names if name in self.forcing}

    @property
    def weighs_weather(self) -> bool:
        """Whether the run measures which weather matters."""
        has_test = bool(self.settings.test and self.target)
        return has_test and len(self.variables_in_use) > 1 and BATCH not in self.mesh.variables

    @property
    def target(self) -> xr.Dataset | None:
        return self.references.get(TARGET)

    @property
    def independent_references(self) -> list[str]:
        """The names of the references that share no file and no archive with an assimilated source."""
        settings = self.settings
        named = _references(settings)
        used = set().union(*(_parts_of(each or named[TARGET]) for each in settings.observations.values()))
        return [name for name, source in named.items() if not used & _parts_of(source)]

    @property
    def trains_networks(self) -> bool:
        """Whether Keras may be needed. With only a few days observed, `hybrid` leaves all to `general`."""
        method = self.settings.model
        if self.target is None or method.is_pretrained or not method.has_network:
            return False
        if not method.serves_any_lake or is_grid(self.target) or not self.is_small:
            return True
        return bool(
            self.target.lst.count("time").max().compute(scheduler="synchronous") >= LEAST_HELD_OUT_DAYS
        )

    @property
    def is_small(self) -> bool:
        """Whether the cube and the sources are so small that workers would cost more time than they save."""
        sources = [
            self.forcing,
            self.reconstruction_forcing,
            *self.references.values(),
            *self.observations.values(),
            *self.ice,
        ]
        values = sum(field.size for source in sources for field in source.values())
        periods = filter(None, [self.cube_period, self.settings.train])
        values += self.mesh.sizes["node"] * sum(len(period.days) for period in periods)
        return values < SMALL_JOB_VALUES and not any(each.encoding.get(COSTLY) for each in sources)

    @property
    def cube_period(self) -> Period:
        return self.settings.reconstruct or Period.spanning(self.reconstruction_forcing.indexes["time"])

    @property
    def periods_beyond_cube(self) -> list[Period]:
        """Training and test periods that the cube cannot be scored for."""
        periods = [period for period in (self.settings.train, self.settings.test) if period]
        if self.reconstruction_forcing is not self.forcing:
            return periods
        return [period for period in periods if not self.cube_period.holds(period.days).all()]

    @property
    def reconstructions(self) -> list[tuple[xr.Dataset, Period]]:
        """Each forcing that the run reconstructs from, with its period. The cube's comes first."""
        beyond = [(self.forcing, period) for period in self.periods_beyond_cube]
        return [(self.reconstruction_forcing, self.cube_period), *beyond]

    def fetch(self, for_training_only: bool = False) -> int:
        """Download all that the stages read of archives, and count the pieces. This needs no cluster."""
        settings = self.settings
        forcing, observations = needs_of_training(self.forcing, self.target, settings.model, settings.train)
        of_ice = needs_of_ice(self.forcing, self.ice, self.ice_period)
        forcing, observations = forcing + of_ice[0], observations + of_ice[1]
        if not for_training_only:
            for source, period in self.reconstructions:
                forcing += needs_of_reconstruction(
                    source, settings.model, settings.train, period, settings.same_product, self.may_have_ice
                )
                observations += [(each, period) for each in (*self.references.values(), *self.ice)]
            if self.weighs_weather and settings.test:
                forcing.append((self.forcing, days_of_importance(self.forcing, settings.test)))
            observations += needs_of_assimilation(
                self.observations.values(), self.target, settings.train, self.cube_period
            )
        return download(forcing, observations, settings.longest_gap)

    def with_daily_copies(self) -> "RunInputs":
        """Decode sub-daily files once, on the current cluster, and not at each pass of each stage."""
        sources = [self.forcing, self.reconstruction_forcing, *self.references.values(), *self.ice]
        sources += self.observations.values()
        by_copy = {each.encoding[_COPY]: each for each in sources if each.encoding[_COPY]}
        costly = {path: each for path, each in by_copy.items() if each.encoding.get(COSTLY)}
        for path, dataset in costly.items():
            _write_copy(dataset, path)
        for stale in set((self.settings.output / COPIES).absolute().glob("*/")) - by_copy.keys():
            shutil.rmtree(stale)
        return (
            replace(RunInputs.of(self.settings), mesh=self.mesh, ice_period=self.ice_period)
            if costly
            else self
        )


def _references(settings: RunFile) -> dict[str, Source]:
    return ({TARGET: settings.target} if settings.target else {}) | settings.references


def _parts_of(source: Source) -> set[str]:
    if source.path is None:
        return {str(source.entry)}
    return {str(Path(each).resolve()) for each in find_files(path_list(source.path))}


def _copy_path(
    output: Path, source: Source, opener: Callable[..., xr.Dataset], mesh: xr.Dataset
) -> Path | None:
    if source.path is None:
        return None
    versions = [version_of(path) for path in find_files(path_list(source.path))]
    name = fingerprint(__version__, source.model_dump_json(), versions, opener.__name__, mesh)
    return (output / COPIES / f"{name}.zarr").absolute()


def _write_copy(dataset: xr.Dataset, path: Path) -> None:
    days = max(time_chunks([366], int(np.prod(next(iter(dataset.values())).shape[1:])), merge=False))
    copy = dataset.assign({name: array.variable.chunk({"time": days}) for name, array in dataset.items()})
    write_at_once(copy.drop_encoding(), path, "Making daily means")
