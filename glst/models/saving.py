"""Save and load trained models."""

from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from glst.io.fingerprint import fingerprint
from glst.io.folders import claim
from glst.io.saved_arrays import Manifest, read_arrays, save_fit, write_arrays
from glst.models.model import Model
from glst.models.registry import own_class, saved_method
from glst.period import Period
from glst.screening.listing import combined

MARKER = ".glst-model"
_MANIFEST = Manifest("model", "model.json", 1, "Train one first: `glst run` leaves it in OUTPUT/models.")


def save_model(model: Model, folder: str | PathLike[str]) -> None:
    """Save a trained model as netCDF files and a manifest, model.json.

    Parameters
    ----------
    model : Model
        The model, as `train` returns it.
    folder : str or path
        A new or empty folder, or one that holds a model which glst saved. That model is replaced.
    """
    folder = claim(folder, MARKER)
    files = {lake: save_fit(folder, lake, parameters) for lake, parameters in model.lakes.items()}
    manifest: dict[str, Any] = {
        "model": model.method.settings(),
        "period": model.period and str(model.period),
        "variables": list(model.variables.items()),
        "mesh": write_arrays(model.mesh, folder / f"mesh-{fingerprint(model.mesh)}.nc"),
        "lakes": list(files.items()),
        "provenance": model.provenance,
    }
    ice = {lake: save_fit(folder, f"ice {lake}", parameters) for lake, parameters in model.ice.items()}
    if ice:
        manifest["ice"] = list(ice.items())
    if class_name := own_class(model.method):
        manifest["class"] = class_name
    if len(model.screened):
        screened = xr.Dataset({name: ("row", column.to_numpy()) for name, column in model.screened.items()})
        manifest["screened"] = write_arrays(screened, folder / f"screened-{fingerprint(screened)}.nc")
    kept = [manifest["mesh"], manifest.get("screened", ""), *files.values(), *ice.values()]
    _MANIFEST.write(folder, manifest, kept)


def read_manifest(folder: Path) -> dict[str, Any]:
    """The content of a saved model's model.json."""
    return _MANIFEST.read(folder)


def load_model(folder: str | PathLike[str]) -> Model:
    """Load a model that `save_model`, `glst train` or `glst run` saved.

    Parameters
    ----------
    folder : str or path
        The model's folder. A run leaves it in OUTPUT/models.

    Returns
    -------
    Model
        The model, with its mesh and the parameters of each lake.

    Raises
    ------
    GlstError
        If the folder holds no finished model, or one of its files has changed.
    """
    folder = Path(folder).expanduser()
    manifest = read_manifest(folder)
    return Model(
        method=saved_method(manifest["model"], manifest.get("class")),
        mesh=read_arrays(folder / manifest["mesh"]),
        variables=dict(manifest["variables"]),
        period=manifest["period"] and Period.parse(manifest["period"]),
        lakes={lake: read_arrays(folder / name) for lake, name in manifest["lakes"]},
        provenance=manifest["provenance"],
        screened=combined(
            [read_arrays(folder / manifest["screened"]).to_dataframe()] if "screened" in manifest else []
        ),
        ice={lake: read_arrays(folder / name) for lake, name in manifest.get("ice", [])},
    )
