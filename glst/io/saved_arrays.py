"""Folders of arrays, in which models and forecasters are saved: netCDF files and a JSON manifest. No pickle.

Each file is named after its fingerprint, and the manifest is written last. So a save that is interrupted
leaves the old model whole.
"""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from glst.errors import GlstError
from glst.io.fingerprint import fingerprint
from glst.io.folders import disk_errors, replacing

_ARRAY_FILE = re.compile(r".*-[0-9a-f]{32}\.nc")


class Manifest(NamedTuple):
    """The JSON file that describes a saved folder."""

    kind: str  # what the folder holds, as messages call it
    file_name: str
    format: int
    if_absent: str  # the advice for a folder that has no manifest

    def write(self, folder: Path, content: dict[str, Any], files: Collection[str]) -> None:
        """Write the manifest, then delete the array files that are not among `files`."""
        path = folder / self.file_name
        with disk_errors(path), replacing(path) as partial:
            partial.write_text(json.dumps({"format": self.format, **content}, indent=2), encoding="utf-8")
        for other in folder.iterdir():
            if _ARRAY_FILE.fullmatch(other.name) and other.name not in files:
                other.unlink()

    def read(self, folder: Path) -> dict[str, Any]:
        """The manifest's content. A missing or damaged one is refused, and so is another format."""
        path = folder / self.file_name
        try:
            content = json.loads(path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise GlstError(f"{folder} holds no finished {self.kind}. {self.if_absent}") from None
        except (OSError, ValueError) as error:
            raise GlstError(f"Cannot read {path} ({error}). Restore it, or train again.") from None
        if not isinstance(content, dict) or content.get("format") != self.format:
            raise GlstError(
                f"{folder} is not a {self.kind} of format {self.format}. If a newer glst made it, upgrade."
            )
        return content


def write_arrays(dataset: xr.Dataset, path: Path) -> str:
    """Write a dataset with a checksum, and return the name of the file."""
    # Made in memory: netCDF would report a full disk as an error of its own.
    content = dataset.drop_encoding().assign_attrs(checksum=fingerprint(dataset)).to_netcdf(engine="netcdf4")
    with disk_errors(path), replacing(path) as partial:
        partial.write_bytes(content)
    return path.name


def read_arrays(path: Path) -> xr.Dataset:
    """Read what `write_arrays` wrote. A file that has changed since then is refused."""
    try:
        dataset = xr.load_dataset(path, engine="netcdf4").drop_encoding()
    except (OSError, RuntimeError, ValueError) as error:
        raise GlstError(f"Cannot read {path} ({error}). Restore it, or train again.") from None
    if dataset.attrs.pop("checksum", None) != fingerprint(dataset):
        raise GlstError(f"{path} has changed since glst wrote it. Restore it, or train again.")
    if "lake" in dataset.coords:
        dataset.coords["lake"] = dataset.lake.astype(object)
    return dataset


def save_fit(folder: Path, name: str, parameters: xr.Dataset) -> str:
    """Save fitted parameters under `attrs["made_from"]`, the fingerprint of their inputs."""
    return write_arrays(parameters, _fit_path(folder, name, parameters.attrs["made_from"]))


def find_fit(folder: Path, name: str, made_from: str) -> xr.Dataset | None:
    """The parameters that an earlier run fitted from the same inputs. None if they are absent or damaged."""
    try:
        return read_arrays(_fit_path(folder, name, made_from))
    except GlstError:
        return None


def _fit_path(folder: Path, name: str, made_from: str) -> Path:
    return folder / f"{re.sub(r'[^a-z0-9]+', '_', name.lower())[:60]}-{made_from}.nc"
