"""Models on disk: netCDF files of plain arrays, listed by model.json. No pickle.

A file is named after its fingerprint and the list is written last, so old and new never mix.
"""

import json
import re
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from glst.errors import GlstError
from glst.io.fingerprint import fingerprint
from glst.io.folders import claim, disk_errors, replacing
from glst.models.model import Model
from glst.models.registry import own_class, saved_method
from glst.period import Period
from glst.screening.listing import combined

FORMAT = 1
MARKER = ".glst-model"
_MANIFEST = "model.json"
_OWN_FILE = re.compile(r".*-[0-9a-f]{32}\.nc")


def save_model(model: Model, folder: str | PathLike[str]) -> None:
    """Save to a new folder, or over a model that glst saved."""
    folder = claim(folder, MARKER)
    files = {lake: save_lake(folder, lake, parameters) for lake, parameters in model.lakes.items()}
    manifest = {
        "format": FORMAT,
        "model": model.method.settings(),
        "period": str(model.period),
        "variables": list(model.variables.items()),
        "mesh": _write(model.mesh, folder / f"mesh-{fingerprint(model.mesh)}.nc"),
        "lakes": list(files.items()),
        "provenance": model.provenance,
    }
    if class_name := own_class(model.method):
        manifest["class"] = class_name
    if len(model.screened):
        screened = xr.Dataset({name: ("row", column.to_numpy()) for name, column in model.screened.items()})
        manifest["screened"] = _write(screened, folder / f"screened-{fingerprint(screened)}.nc")
    listed = manifest["mesh"], manifest.get("screened"), *files.values()
    with replacing(folder / _MANIFEST) as partial:
        partial.write_text(json.dumps(manifest, indent=2), encoding="utf-8")
    for path in folder.iterdir():
        if _OWN_FILE.fullmatch(path.name) and path.name not in listed:
            path.unlink()


def read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise GlstError(
            f"{folder} holds no finished model. Train one first: `glst run` leaves it in OUTPUT/models."
        ) from None
    except (OSError, ValueError) as error:
        raise GlstError(f"Cannot read {folder / _MANIFEST} ({error}). Restore it, or train again.") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise GlstError(f"{folder} is not a model of format {FORMAT}. If a newer glst made it, upgrade.")
    return manifest


def load_model(folder: str | PathLike[str]) -> Model:
    """Open what `save_model` or `glst train` wrote."""
    folder = Path(folder).expanduser()
    manifest = read_manifest(folder)
    return Model(
        method=saved_method(manifest["model"], manifest.get("class")),
        mesh=_read(folder / manifest["mesh"]),
        variables=dict(manifest["variables"]),
        period=Period.parse(manifest["period"]),
        lakes={lake: _read(folder / name) for lake, name in manifest["lakes"]},
        provenance=manifest["provenance"],
        screened=combined(
            [_read(folder / manifest["screened"]).to_dataframe()] if "screened" in manifest else []
        ),
    )


def save_lake(folder: Path, lake: str, parameters: xr.Dataset) -> str:
    return _write(parameters, _lake_path(folder, lake, parameters.attrs["made_from"]))


def find_lake(folder: Path, lake: str, made_from: str) -> xr.Dataset | None:
    """The parameters that an earlier run fitted from the same inputs, if they are whole."""
    try:
        return _read(_lake_path(folder, lake, made_from))
    except GlstError:
        return None


def _lake_path(folder: Path, lake: str, made_from: str) -> Path:
    return folder / f"{re.sub(r'[^a-z0-9]+', '_', lake.lower())[:60]}-{made_from}.nc"


def _write(dataset: xr.Dataset, path: Path) -> str:
    # Made in memory: netCDF would report a full disk as an error of its own.
    content = dataset.drop_encoding().assign_attrs(checksum=fingerprint(dataset)).to_netcdf(engine="netcdf4")
    with disk_errors(path), replacing(path) as partial:
        partial.write_bytes(content)
    return path.name


def _read(path: Path) -> xr.Dataset:
    try:
        dataset = xr.load_dataset(path, engine="netcdf4").drop_encoding()
    except (OSError, RuntimeError, ValueError) as error:
        raise GlstError(f"Cannot read {path} ({error}). Restore it, or train again.") from None
    if dataset.attrs.pop("checksum", None) != fingerprint(dataset):
        raise GlstError(f"{path} has changed since glst wrote it. Restore it, or train again.")
    if "lake" in dataset.coords:
        dataset.coords["lake"] = dataset.lake.astype(object)
    return dataset
