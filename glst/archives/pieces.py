"""An archive's pieces, and the cache that holds each one as a zipped Zarr array of daily values."""

import logging
import re
import time
import zipfile
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import dask.array as da
import filelock
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from dask.base import tokenize
from zarr.storage import ZipStore

from glst.archives.choices import Choices
from glst.archives.web import DownloadError
from glst.errors import GlstError
from glst.io.folders import replacing
from glst.period import DAY, Period

log = logging.getLogger(__name__)
FORMAT_VERSION = 1  # raise it when the same reply would now give other values
Window = tuple[range, ...]  # along each axis but time
_FILE_NAME = re.compile(r"(?P<window>\d+-\d+(_\d+-\d+)*)(?P<provisional>\.provisional)?\.zarr\.zip")
_PROVISIONAL_SECONDS = 86_400
_TILE = 256
_not_renewable: set["Piece"] = set()


class Download(NamedTuple):
    values: np.ndarray  # on every day of the piece
    whole: bool  # whether the archive has nothing to add


def today() -> pd.Timestamp:
    return pd.Timestamp.now("UTC").tz_localize(None).normalize().as_unit("ns")


@dataclass(frozen=True)
class Archive(ABC):
    """One product, at one host and in one cache. Tasks carry it, so workers need no settings."""

    host: str
    cache: Path

    name: ClassVar[str]
    service: ClassVar[str]  # who runs the host
    variables: ClassVar[tuple[str, ...]]  # those given by default
    on_request: ClassVar[tuple[str, ...]] = ()
    parameters: ClassVar[tuple[str, ...]] = ()  # besides those that every archive takes
    terms: ClassVar[str] = ""  # of use, if the user must be told of them
    first: ClassVar[str]
    last: ClassVar[str | None] = None  # None while it grows
    lag_days: ClassVar[int] = 2  # until a day is published
    published: ClassVar[str] = "D"  # a day, a month or a year at a time
    settling_days: ClassVar[int] = 30  # until it is no longer revised
    piece_length: ClassVar[str] = "M"
    layout_changes: ClassVar[tuple[str, ...]] = ()  # the first steps that are in other folders or files

    @property
    def span(self) -> Period:
        newest = pd.Period(today() - (self.lag_days - 1) * DAY, self.published) - 1
        return Period.parse(f"{self.first}/{self.last or newest}")

    @abstractmethod
    def open(self, variables: list[str], period: Period, choices: Choices) -> xr.Dataset:
        """The lazy dataset. Nothing is downloaded."""

    @abstractmethod
    def download(self, piece: "Piece") -> Download: ...

    @abstractmethod
    def bytes_to_download(self, piece: "Piece") -> float: ...

    def lazy(self, name: str, window: Window, period: Period) -> da.Array:
        """The days of `period`, with a piece to each chunk."""
        steps = pd.period_range(period.first, period.last, freq=self.piece_length)
        pieces = [Piece(self, name, str(step), window) for step in steps]
        key = f"{self.name}-{tokenize(repr(pieces[0]), len(pieces))}"
        graph = {(key, index, *(0 for _ in window)): (Piece.read, each) for index, each in enumerate(pieces)}
        starts = pd.period_range(steps[0], steps[-1] + 1).start_time
        chunks = (tuple((starts[1:] - starts[:-1]).days.tolist()), *((len(axis),) for axis in window))
        array = da.Array(graph, key, chunks, meta=np.empty((0,) * len(chunks), np.float32))
        return array[(period.first - starts[0]).days : (period.last - starts[0]).days + 1]


class _Held(NamedTuple):
    """A file of the cache. The best one sorts first."""

    expired: bool
    provisional: bool
    path: Path
    origin: list[int]


@dataclass(frozen=True)
class Piece:
    """A month or a year of one variable or station, in a window of the archive's cells."""

    archive: Archive
    name: str
    step: str
    window: Window

    def __str__(self) -> str:
        return f"{self.archive.name} {self.name} for {self.step}"

    @property
    def period(self) -> Period:
        return Period.parse(self.step)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.period.days), *map(len, self.window)

    @property
    def folder(self) -> Path:
        return self.archive.cache / f"v{FORMAT_VERSION}" / self.archive.name / self.name / self.step

    def is_cached(self) -> bool:
        held = self._held()
        return bool(held) and (not held[0].expired or self in _not_renewable)

    def fetch(self) -> None:
        """Put the piece in the cache. Whoever else wants it waits, and then finds it there."""
        if self.is_cached():
            return
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            # The system drops the lock if this process is killed.
            with filelock.FileLock(self.folder / ".lock", mode=0o666):
                if not self.is_cached():
                    self._store(self.archive.download(self))
        except (DownloadError, OSError) as error:
            if not self._held():
                message = f"The cache {self.archive.cache} lacks {self}: {error}"
                if isinstance(error, DownloadError):
                    raise error.reworded(message) from None
                raise DownloadError(f"{message}. Run `glst fetch` with a writable GLST_CACHE.") from None
            log.warning("%s may have grown since it was fetched, but cannot be renewed: %s", self, error)
            _not_renewable.add(self)

    def read(self) -> np.ndarray:
        self.fetch()
        _, _, path, origin = self._held()[0]
        cells = (slice(axis.start - at, axis.stop - at) for axis, at in zip(self.window, origin, strict=True))
        try:
            # ZipStore hides the error of a file that it cannot open.
            with zipfile.ZipFile(path), ZipStore(path, mode="r") as store:
                return np.asarray(zarr.open_array(store, mode="r")[(slice(None), *cells)])
        except (zipfile.BadZipFile, ValueError) as error:
            raise GlstError(f"{path} is damaged ({error}). Delete it, and run `glst fetch`.") from None

    def _held(self) -> list[_Held]:
        """The files whose window holds this one."""
        found = []
        for path in self.folder.glob("*.zip"):
            if not (name := _FILE_NAME.fullmatch(path.name)):
                continue
            ends = [[*map(int, axis.split("-"))] for axis in name["window"].split("_")]
            if all(a <= own.start and own.stop <= b for (a, b), own in zip(ends, self.window, strict=True)):
                provisional = bool(name["provisional"])
                expired = provisional and time.time() - path.stat().st_mtime > _PROVISIONAL_SECONDS
                found.append(_Held(expired, provisional, path, [start for start, _ in ends]))
        return sorted(found)

    def _store(self, download: Download) -> None:
        final = download.whole and self.period.last + self.archive.settling_days * DAY < today()
        window = "_".join(f"{axis.start}-{axis.stop}" for axis in self.window)
        path = self.folder / f"{window}{'' if final else '.provisional'}.zarr.zip"
        with replacing(path) as partial, ZipStore(partial, mode="w") as store:
            zarr.create_array(
                store,
                data=download.values.astype(np.float32, copy=False),
                chunks=(len(download.values), *(min(_TILE, len(axis)) for axis in self.window)),
                fill_value=np.nan,
                attributes={
                    "format_version": FORMAT_VERSION,
                    "period": str(self.period),
                    "fetched": f"{today():%Y-%m-%d}",
                },
            )
