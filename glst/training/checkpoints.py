"""The finished parts of a fit, on disk until the whole is saved, so that training can resume."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from glst.io.folders import replacing

FOLDER = ".checkpoints"


class Checkpoints(NamedTuple):
    """The checkpoints of one fit, whose fingerprint names the folder. With no folder, nothing is kept."""

    folder: Path | None = None

    def load(self, name: str) -> xr.Dataset | None:
        """Read a part. One that is absent or damaged gives None, and is then made again."""
        if self.folder is None:
            return None
        try:
            with np.load(self.folder / f"{name}.npz") as arrays:
                labels = {key: key.split() for key in arrays}
                return xr.Dataset({own: (dims, arrays[key]) for key, (own, *dims) in labels.items()})
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None

    def save(self, name: str, part: xr.Dataset) -> None:
        if self.folder is not None:
            self.folder.mkdir(parents=True, exist_ok=True)
            arrays: dict[str, Any] = {
                " ".join(map(str, [key, *each.dims])): each.values for key, each in part.items()
            }
            with replacing(self.folder / f"{name}.npz") as partial:
                np.savez(partial, **arrays)

    def kept(self, name: str, function: Callable[..., xr.Dataset]) -> "Kept":
        return Kept(self, name, function)


class Kept:
    """A task that is done only if its result is not on disk."""

    def __init__(self, checkpoints: Checkpoints, name: str, function: Callable[..., xr.Dataset]) -> None:
        self._checkpoints, self._name, self._function = checkpoints, name, function
        self.__name__ = function.__name__

    def __call__(self, *arguments: Any) -> xr.Dataset:
        part = self._checkpoints.load(self._name)
        if part is None:
            part = self._function(*arguments)
            self._checkpoints.save(self._name, part)
        return part
