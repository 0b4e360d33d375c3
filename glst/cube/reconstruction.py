"""A lazy cube from a model and forcing."""

import json
import logging
from collections import defaultdict
from typing import Any, NamedTuple, get_args

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from glst.cube.inference import BlockInference, LakeModel
from glst.errors import GlstError
from glst.fingerprint import fingerprint
from glst.mesh.sampling import lake_nodes
from glst.models.data import synthetic_label
from glst.models.forcing import BLOCK_NODES, Block, NodeForcing, describe_filled, prepare_forcing
from glst.models.method import Engine
from glst.models.model import Model
from glst.period import Period, calendar_day, describe_days
from glst.sources import open_forcing
from glst.version import __version__

log = logging.getLogger(__name__)
_LONG_NAMES = {
    "lst": "lake surface temperature",
    "lst_lower": "lower end of the 90% interval of lake surface temperature",
    "lst_upper": "upper end of the 90% interval of lake surface temperature",
}


class Recipe(NamedTuple):
    """What `write` needs in order to resume a cube. It holds only while the arrays are the named ones."""

    array_names: dict[str, str]
    region_nodes: int
    regions: list[str]  # a fingerprint of all that each run of `region_nodes` nodes depends on


def reconstruct(
    model: Model,
    forcing: Any,
    period: str | int | Period | None = None,
    *,
    engine: Engine | None = None,
    chunk_nodes: int = BLOCK_NODES,
) -> xr.Dataset:
    """The lazy cube `lst(time, node)` for `period`, by default all of the forcing.

    The forcing is read and checked now; the temperatures are computed when they are asked for.
    Without an `engine`, workers with a `GPU` resource use "keras" and the others "numba".
    """
    cube, notes = reconstruct_quietly(model, open_forcing(forcing), period, engine, chunk_nodes)
    for note in notes:
        log.warning("%s", note)
    return cube


def reconstruct_quietly(
    model: Model,
    forcing: xr.Dataset,
    period: str | int | Period | None,
    engine: Engine | None = None,
    chunk_nodes: int = BLOCK_NODES,
) -> tuple[xr.Dataset, list[str]]:
    """The cube from canonical forcing, and what its user should be told."""
    if engine not in (None, *get_args(Engine)):
        raise GlstError(f"There is no engine '{engine}'. Choose one of: {', '.join(get_args(Engine))}.")
    if chunk_nodes < 1:
        raise GlstError(f"`chunk_nodes` must be 1 or more, not {chunk_nodes}.")
    forcing = select_variables(model.variables, forcing)
    span = Period.spanning(forcing.indexes["time"]) if period is None else Period.parse(period)
    prepared = prepare_forcing(forcing, model.mesh, span, model.method.history, chunk_nodes)
    arrays, regions = _map_blocks(model, prepared, span, engine, chunk_nodes)
    filled = prepared.filled.loc[span.days]
    cube = model.mesh.assign(arrays).assign_coords(
        time=("time", span.days, {"standard_name": "time", "long_name": "UTC day"}),
        forcing_filled=(
            "time",
            filled.any(axis=1).to_numpy(),
            {"long_name": "a gap in the forcing was filled"},
        ),
    )
    unknown = _describe_unknown_days(model, span.days)
    cube.attrs |= {
        "title": "Daily lake surface temperature, reconstructed from weather",
        "source": f"glst {__version__}",
        "model": json.dumps(model.method.settings()),
        "training_period": str(model.period),
        **model.provenance,
        **synthetic_label(forcing),
        "forcing": forcing.attrs.get("source", ""),
        "forcing_variables": " ".join(model.variables),
        "forcing_gaps_filled": describe_filled(filled, most=len(filled)),
        "days_left_missing": unknown,
    }
    cube.encoding["recipe"] = Recipe({name: cube[name].data.name for name in arrays}, chunk_nodes, regions)
    notes = [f"Training observed no such season, so these days are left missing: {unknown}."] * bool(unknown)
    if filled.any(axis=None):
        notes.append(f"Filled short gaps in the forcing ({describe_filled(filled)}).")
    return cube, notes


def select_variables(needed: dict[str, str], forcing: xr.Dataset) -> xr.Dataset:
    for name, units in needed.items():
        if name not in forcing:
            raise GlstError(
                f"The model was trained on {', '.join(needed)}, and the forcing lacks {name}. "
                "Add it (under `variables`, if it has another name), or train on what the forcing has."
            )
        if forcing[name].units != units:
            raise GlstError(f"The model knows {name} in {units}, not {forcing[name].units}. Convert it.")
    return forcing[list(needed)]


def _map_blocks(
    model: Model, forcing: NodeForcing, period: Period, engine: Engine | None, chunk_nodes: int
) -> tuple[dict[str, xr.Variable], list[str]]:
    """The lazy outputs, and each region's fingerprint."""
    lakes = {
        name: LakeModel(model.method, parameters, fingerprint(model.method.settings(), parameters))
        for name, parameters in model.lakes.items()
    }
    boxes = {name: _boxed(lake) for name, lake in lakes.items()}
    first_nodes = {name: nodes.start for name, nodes in lake_nodes(model.mesh).items()}
    read = Period.spanning(forcing.days)
    pieces, regions = [], defaultdict(list)
    for block in forcing.blocks:
        task = BlockInference(block.weights, block.has_gaps, block.fingerprint, read, period, engine)
        nodes = np.arange(block.nodes.start, block.nodes.stop) - first_nodes[block.lake]
        pieces.append(_apply(task, block, nodes, boxes[block.lake], len(model.method.outputs)))
        regions[block.nodes.start // chunk_nodes].append((block.fingerprint, lakes[block.lake].fingerprint))
    arrays = {
        name: xr.Variable(
            ("time", "node"),
            da.concatenate(parts).rechunk({0: chunk_nodes}, method="tasks").T,
            _attributes(name),
        )
        for name, parts in zip(model.method.outputs, zip(*pieces, strict=True), strict=True)
    }
    common = __version__, str(read), str(period), engine
    return arrays, [fingerprint(common, parts) for parts in regions.values()]


def _boxed(lake: LakeModel) -> xr.DataArray:
    """The model as a task of its own, which all of the lake's blocks share."""
    box = np.empty((), object)
    box[()] = lake
    return xr.DataArray(da.from_array(box, chunks=(), name=f"model-{lake.fingerprint}"))


def _apply(
    task: BlockInference, block: Block, nodes: np.ndarray, model: xr.DataArray, outputs: int
) -> list[da.Array]:
    results = xr.apply_ufunc(
        task,
        xr.DataArray(da.from_array(nodes, chunks=-1), dims="node"),
        xr.DataArray(block.cells, dims=("cell", "day", "variable")),
        model,
        input_core_dims=[[], ["cell", "day", "variable"], []],
        output_core_dims=[["time"]] * outputs,
        dask="parallelized",
        output_dtypes=[np.float32] * outputs,
        dask_gufunc_kwargs={"output_sizes": {"time": len(task.period.days)}},
    )
    return [result.data for result in (results if outputs > 1 else [results])]


def _attributes(name: str) -> dict[str, str]:
    attributes = {"long_name": _LONG_NAMES[name], "units": "degC", "mesh": "mesh", "location": "node"}
    if name == "lst":
        attributes["standard_name"] = "surface_temperature"
        attributes["cell_methods"] = "area: mean where lake_and_inland_sea time: mean"
    return attributes


def _describe_unknown_days(model: Model, days: pd.DatetimeIndex) -> str:
    year = Period.parse(2001).days
    lakes = defaultdict(list)
    for lake, parameters in model.lakes.items():
        unknown = ~parameters.known_days.values
        if unknown[calendar_day(days)].any():
            lakes[describe_days(year, unknown, "%d %b")].append(lake)
    return "; ".join(f"{spans} ({', '.join(names)})" for spans, names in lakes.items())
