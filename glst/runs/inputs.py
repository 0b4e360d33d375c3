"""A run's inputs: opened, fetched, and where they are costly to read, copied as daily values."""

import logging
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr

from glst.archives import fetch, is_remote
from glst.cluster import compute
from glst.cluster.progress import gather
from glst.cube.storage import is_sealed, seal, take_place
from glst.forcing.adjustment import overlap_with_training
from glst.forcing.preparation import days_read, fetch_beside_gaps
from glst.io.fingerprint import fingerprint
from glst.mesh.weights import observation_weights
from glst.period import Period, runs
from glst.runs.settings import RunFile
from glst.screening.listing import TARGET
from glst.sources import Source, open_forcing, open_ice, open_target
from glst.sources.canonical import COSTLY
from glst.sources.cf.cells import is_grid
from glst.sources.formats.blocks import time_chunks
from glst.sources.formats.files import find_files, path_list, version_of
from glst.training.loading import refuse_points_as_means
from glst.version import __version__

log = logging.getLogger(__name__)
COPIES = ".daily"  # in the output folder; a copy is named after its source and glst's version
_COPY = "glst_copy"  # in a dataset's encoding: where its daily copy belongs


@dataclass(frozen=True)
class Inputs:
    settings: RunFile
    mesh: xr.Dataset
    forcing: xr.Dataset
    driver: xr.Dataset  # the forcing of the cube
    references: dict[str, xr.Dataset]  # the target first
    ice: xr.Dataset | None

    @classmethod
    def of(cls, settings: RunFile) -> "Inputs":
        mesh = settings.build_mesh()

        def opened(
            opener: Callable[..., xr.Dataset], source: Source, needed: Iterable[str] = ()
        ) -> xr.Dataset:
            copy = _copy_path(settings.output, source, opener, mesh)
            if copy and is_sealed(copy):
                dataset = opener(copy).assign_attrs(xr.open_zarr(copy, consolidated=False).attrs)
            else:
                dataset = opener(source, around=mesh, needed=list(needed))
            dataset.encoding[_COPY] = copy
            return dataset

        forcing = opened(open_forcing, settings.forcing)
        driver = (
            opened(open_forcing, settings.reconstruct_from, map(str, forcing))
            if settings.reconstruct_from
            else forcing
        )
        named = {TARGET: settings.target, **settings.references}
        references = {name: opened(open_target, source) for name, source in named.items()}
        for reference in references.values():
            if not is_grid(reference) and ("station" not in reference.dims or "face" not in mesh.dims):
                observation_weights(reference, mesh, False, False)  # or it would be refused after training
        refuse_points_as_means(references[TARGET], mesh)
        if settings.reconstruct is None and is_remote(driver):
            given = [period for period in (settings.train, settings.test) if period]
            used = Period(min(period.first for period in given), max(period.last for period in given))
            log.warning("The cube will span %s. For more of the archive, give `reconstruct`.", used)
            settings = settings.model_copy(update={"reconstruct": used})
        return cls(
            settings,
            mesh,
            forcing,
            driver,
            references,
            opened(open_ice, settings.ice) if settings.ice else None,
        )

    @property
    def target(self) -> xr.Dataset:
        return self.references[TARGET]

    @property
    def cube_period(self) -> Period:
        return self.settings.reconstruct or Period.spanning(self.driver.indexes["time"])

    @property
    def periods_beyond_cube(self) -> list[Period]:
        """Training and test periods that the cube cannot be scored for."""
        periods = [period for period in (self.settings.train, self.settings.test) if period]
        if self.driver is not self.forcing:
            return periods
        return [period for period in periods if not self.cube_period.holds(period.days).all()]

    @property
    def reconstructions(self) -> list[tuple[xr.Dataset, Period]]:
        """Each forcing that the run reconstructs from, with the days that it must cover."""
        wanted = [
            (self.driver, self.cube_period),
            *((self.forcing, each) for each in self.periods_beyond_cube),
        ]
        return [(forcing, self.settings.model.days_needed(forcing, period)) for forcing, period in wanted]

    def fetch(self) -> int:
        """Download all that the other stages read of archives, and count the pieces. Needs no cluster."""
        settings = self.settings
        read = [
            (each, days_read(each, period, settings.model.history)) for each, period in self.reconstructions
        ]
        read.append((self.forcing, settings.train))
        if not settings.same_product and (overlap := overlap_with_training(settings.train, self.driver)):
            read.append((self.driver, overlap))
        scored = [self.cube_period, *self.periods_beyond_cube]
        observed = [_on_days(each, scored) for each in (*self.references.values(), self.ice) if each]
        count = fetch([_on_days(each, [period]) for each, period in read], observed)
        return count + sum(fetch_beside_gaps(*each, settings.longest_gap) for each in read)

    def with_daily_copies(self) -> "Inputs":
        """Hourly files are decoded once, on the current cluster, and not at each pass of each stage."""
        sources = [self.forcing, self.driver, *self.references.values(), *([self.ice] if self.ice else [])]
        costly = {
            each.encoding[_COPY]: each
            for each in sources
            if each.encoding.get(COSTLY) and each.encoding[_COPY]
        }
        for path, dataset in costly.items():
            _write_copy(dataset, path)
        for stale in set((self.settings.output / COPIES).absolute().glob("*/")) - {
            each.encoding[_COPY] for each in sources
        }:
            shutil.rmtree(stale)
        return replace(Inputs.of(self.settings), mesh=self.mesh) if costly else self


def _copy_path(
    output: Path, source: Source, opener: Callable[..., xr.Dataset], mesh: xr.Dataset
) -> Path | None:
    if source.path is None:
        return None
    versions = [version_of(path) for path in find_files(path_list(source.path))]
    name = fingerprint(__version__, source.model_dump_json(), versions, opener.__name__, mesh)
    return (output / COPIES / f"{name}.zarr").absolute()


def _write_copy(dataset: xr.Dataset, path: Path) -> None:
    partial = path.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    days = max(time_chunks([366], int(np.prod(next(iter(dataset.values())).shape[1:])), merge=False))
    copy = dataset.assign({name: array.variable.chunk({"time": days}) for name, array in dataset.items()})
    gather(compute([copy.drop_encoding().to_zarr(partial, compute=False, consolidated=False)]), "Making days")
    seal(partial)
    take_place(partial, path)


def _on_days(source: xr.Dataset, periods: Iterable[Period]) -> list[xr.Dataset]:
    """Each run of the source's days that lie in any of the periods."""
    used = np.any([period.holds(source.indexes["time"]) for period in periods], axis=0)
    return [source.isel(time=slice(first, last + 1)) for first, last in runs(used)]
