"""A lazy cube from a model and forcing."""

import logging
from collections import defaultdict
from typing import Any, NamedTuple, get_args

import dask.array as da
import numpy as np
import xarray as xr

from glst.cube.description import describe, lake_coordinates
from glst.cube.inference import BlockInference, LakeModel
from glst.errors import GlstError
from glst.fingerprint import fingerprint
from glst.mesh.sampling import lake_nodes
from glst.models.adjustment import adjustment_for
from glst.models.forcing import BLOCK_NODES, Block, NodeForcing, prepare_forcing, regional_mean
from glst.models.method import Engine, LakeMethod
from glst.models.model import Model
from glst.period import Period
from glst.sources import open_forcing
from glst.version import __version__

log = logging.getLogger(__name__)
_LONG_NAMES = {
    "lst": "lake surface temperature",
    "lst_lower": "lower end of the 90% interval of lake surface temperature",
    "lst_upper": "upper end of the 90% interval of lake surface temperature",
}


class Region(NamedTuple):
    """A run of nodes that one task writes."""

    pieces: list[da.Array]  # (node, output, time); more than one where lakes meet
    fingerprint: str  # of all that the values depend on


class Recipe(NamedTuple):
    """What `write` needs in order to resume a cube. It holds only while the arrays are the named ones."""

    array_names: dict[str, str]
    region_nodes: int
    regions: list[Region]


def reconstruct(
    model: Model,
    forcing: Any,
    period: str | int | Period | None = None,
    *,
    same_product: bool | None = None,
    engine: Engine | None = None,
    chunk_nodes: int = BLOCK_NODES,
) -> xr.Dataset:
    """The lazy cube `lst(time, node)` for `period`, by default all of the forcing.

    The forcing is read and checked now; the temperatures are computed when they are asked for.
    Forcing that is not the `same_product` as training's is adjusted to it; by default its values tell.
    Without an `engine`, workers with a `GPU` resource use "keras" and the others "numba".
    """
    opened = open_forcing(forcing, around=model.mesh, needed=model.variables)
    cube, notes = reconstruct_quietly(model, opened, period, engine, chunk_nodes, same_product)
    for note in notes:
        log.warning("%s", note)
    return cube


def reconstruct_quietly(
    model: Model,
    forcing: xr.Dataset,
    period: str | int | Period | None,
    engine: Engine | None = None,
    chunk_nodes: int = BLOCK_NODES,
    same_product: bool | None = None,
) -> tuple[xr.Dataset, list[str]]:
    """The cube from canonical forcing, and what its user should be told."""
    if engine not in (None, *get_args(Engine)):
        raise GlstError(f"There is no engine '{engine}'. Choose one of: {', '.join(get_args(Engine))}.")
    if chunk_nodes < 1:
        raise GlstError(f"`chunk_nodes` must be 1 or more, not {chunk_nodes}.")
    forcing = select_variables(model.variables, forcing)
    span = Period.spanning(forcing.indexes["time"]) if period is None else Period.parse(period)
    terms = forcing, model.mesh, model.method.days_needed(forcing, span), model.method.history, chunk_nodes
    prepared = prepare_forcing(*terms)
    adjustment = adjustment_for(model, forcing, prepared, same_product)
    if adjustment.rescalings:
        prepared = prepare_forcing(*terms, rescalings=adjustment.rescalings)
    arrays, regions = _map_blocks(model, prepared, span, engine, chunk_nodes)
    cube, notes = describe(model.mesh.assign(arrays), model, forcing, prepared, span, adjustment)
    cube.encoding["recipe"] = Recipe({name: cube[name].data.name for name in arrays}, chunk_nodes, regions)
    return cube, notes


def seasonal_cube(model: Model, period: Period) -> xr.Dataset:
    """The lazy cube of a model that reads no weather, which so needs none."""
    coords = {"time": period.days, "lake": list(model.lakes)}
    nothing = xr.DataArray(da.zeros((len(period.days), len(model.lakes)), dtype=np.float32), coords)
    prepared = prepare_forcing(nothing.to_dataset(name="nothing"), model.mesh, period)
    arrays, _ = _map_blocks(model, prepared, period, None, BLOCK_NODES)
    return model.mesh.assign(arrays).assign_coords(
        {"time": period.days, **lake_coordinates(model, period.days)}
    )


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
) -> tuple[dict[str, xr.Variable], list[Region]]:
    """The lazy outputs, and the same by region."""
    lakes = {
        name: LakeModel(model.method, parameters, fingerprint(model.method.settings(), parameters))
        for name, parameters in model.lakes.items()
    }
    boxes = {name: _boxed(lake) for name, lake in lakes.items()}
    first_nodes = {name: nodes.start for name, nodes in lake_nodes(model.mesh).items()}
    outputs = list(_LONG_NAMES) if model.has_interval else ["lst"]
    read = Period.spanning(forcing.days)
    regional = regional_mean(forcing.lake_means.values())
    shared = xr.DataArray(da.from_array(regional, chunks=-1), dims=("day", "variable"))
    common = __version__, outputs, str(read), str(period), engine
    pieces, parts = defaultdict(list), defaultdict(list)
    for block in forcing.blocks:
        task = BlockInference(block.patch, block.fingerprint, read, period, engine, len(outputs))
        nodes = np.arange(block.nodes.start, block.nodes.stop) - first_nodes[block.lake]
        region = block.nodes.start // chunk_nodes
        pieces[region].append(_apply(task, block, nodes, shared, boxes[block.lake]))
        parts[region].append((block.fingerprint, lakes[block.lake].fingerprint))
    used = None if isinstance(model.method, LakeMethod) else fingerprint(regional)
    regions = [Region(pieces[index], fingerprint(common, used, parts[index])) for index in pieces]
    whole = da.concatenate([piece for region in regions for piece in region.pieces])
    whole = whole.rechunk({0: chunk_nodes}, method="tasks")
    return {
        name: xr.Variable(("time", "node"), whole[:, index].T, _attributes(name))
        for index, name in enumerate(outputs)
    }, regions


def _boxed(lake: LakeModel) -> xr.DataArray:
    """The model as a task of its own, which all of the lake's blocks share."""
    box = np.empty((), object)
    box[()] = lake
    return xr.DataArray(da.from_array(box, chunks=(), name=f"model-{lake.fingerprint}"))


def _apply(
    task: BlockInference, block: Block, nodes: np.ndarray, regional: xr.DataArray, model: xr.DataArray
) -> da.Array:
    """One block, as (node, output, time)."""
    return xr.apply_ufunc(
        task,
        xr.DataArray(da.from_array(nodes, chunks=-1), dims="node"),
        xr.DataArray(block.cells, dims=("cell", "day", "variable")),
        regional,
        model,
        input_core_dims=[[], ["cell", "day", "variable"], ["day", "variable"], []],
        output_core_dims=[["output", "time"]],
        dask="parallelized",
        output_dtypes=[np.float32],
        dask_gufunc_kwargs={"output_sizes": {"output": task.outputs, "time": len(task.period.days)}},
    ).data


def _attributes(name: str) -> dict[str, str]:
    attributes = {"long_name": _LONG_NAMES[name], "units": "degC", "mesh": "mesh", "location": "node"}
    if name == "lst":
        attributes["standard_name"] = "surface_temperature"
        attributes["cell_methods"] = "area: mean where lake_and_inland_sea time: mean"
    return attributes
