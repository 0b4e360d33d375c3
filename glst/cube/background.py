"""What a cube of best estimates says of its observations, and the model's own cube within it."""

import json

import pandas as pd
import xarray as xr
from dask.base import tokenize

from glst.cube.variables import BACKGROUND, ICE_VARIABLES, OF_LAKES, with_bounds
from glst.errors import GlstError
from glst.sources.provenance import provenance_of

_RECORDS = (
    "observations",
    "observation_errors",
    "observations_screened",
    "withheld_scores",
    "ice_observations",
)


def source_label(source: xr.Dataset) -> str:
    """What a cube records of a source: its path or catalog entry, or else a token of its values."""
    provenance = provenance_of(source)
    if provenance.is_named:
        return provenance.label
    return f"{provenance.label} {tokenize(next(iter(source.values())).data)[:8]}"


def assimilated_sources(cube: xr.Dataset) -> dict[str, str]:
    """The label of each source that the cube holds, by name."""
    return json.loads(cube.attrs.get("observations", "{}"))


def recorded_table(cube: xr.Dataset, name: str) -> pd.DataFrame:
    """`observation_errors` or `withheld_scores`, which the cube keeps among its attributes."""
    return pd.DataFrame(json.loads(cube.attrs.get(name, "[]")))


def refuse_scenario(cube: xr.Dataset) -> None:
    """Observations are of the real weather, so they can neither score nor correct a scenario."""
    if cube.attrs.get("scenario"):
        raise GlstError(
            f"This cube is a scenario ({cube.scenario}), which observations did not see. Give the cube of "
            "the unchanged weather. A run keeps it as control.zarr."
        )


def model_alone(cube: xr.Dataset) -> xr.Dataset:
    """The cube without its observations. The interval goes too, and so does any ice that charts corrected."""
    if BACKGROUND not in cube:
        return cube
    alone = cube.drop_vars([*with_bounds("lst"), *OF_LAKES], errors="ignore").rename({BACKGROUND: "lst"})
    if cube.attrs.get("ice_observations"):
        alone = alone.drop_vars(ICE_VARIABLES)
    alone.attrs = {key: value for key, value in cube.attrs.items() if key not in _RECORDS}
    return alone
