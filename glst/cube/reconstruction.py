"""A lazy cube from a model and forcing."""

import logging
from collections import defaultdict
from typing import Any, NamedTuple, get_args

import dask.array as da
import numpy as np
import xarray as xr

from glst.cluster.worker_files import to_worker_file
from glst.cube.description import describe, lake_coordinates
from glst.cube.inference import Inference, LakeModel
from glst.errors import GlstError
from glst.forcing.adjustment import adjustment_for, describe_change
from glst.forcing.gaps import SHORT_GAP, check_longest_gap
from glst.forcing.preparation import BLOCK_NODES, NodeForcing, prepare_forcing, regional_mean, rescaled
from glst.io.fingerprint import fingerprint
from glst.mesh.sampling import lake_nodes
from glst.models.method import Engine, LakeMethod
from glst.models.model import Model
from glst.period import COMMON_YEAR, Period
from glst.sources import open_forcing
from glst.validation.pairing import CYCLIC
from glst.version import __version__

log = logging.getLogger(__name__)
_LONG_NAMES = {
    "lst": "lake surface temperature",
    "lst_lower": "lower end of the 90% interval of lake surface temperature",
    "lst_upper": "upper end of the 90% interval of lake surface temperature",
}


class Region(NamedTuple):
    """A run of nodes that one task writes."""

    blocks: list[list[da.Array]]  # the arguments of `Inference`; more than one block where lakes meet
    fingerprint: str  # of all that the values depend on


class Recipe(NamedTuple):
    """What `write` needs in order to resume a cube. It holds only while the arrays are the named ones."""

    array_names: dict[str, str]
    region_nodes: int
    regions: list[Region]
    inference: Inference
    resumable: bool  # later days would leave these as they are
    has_network: bool


def reconstruct(
    model: Model,
    forcing: Any,
    period: str | int | Period | None = None,
    *,
    same_product: bool | None = None,
    engine: Engine | None = None,
    chunk_nodes: int = BLOCK_NODES,
    longest_gap: int = SHORT_GAP,
) -> xr.Dataset:
    """The lazy cube `lst(time, node)` for `period`, by default all of the forcing.

    The forcing is read and screened now. The temperatures are computed when they are asked for.

    Parameters
    ----------
    model : Model
    forcing
        The weather: an xarray object, a path, a glob or a catalog entry.
    period : str or int, optional
        Such as "1979/2020".
    same_product : bool, optional
        True uses the forcing as it is, and False adjusts it to training's. By default its values tell.
    engine : {"numba", "keras"}, optional
        By default, workers with a `GPU` resource use "keras" and the others "numba".
    chunk_nodes : int
        The nodes in a chunk.
    longest_gap : int
        The most days in a row of missing forcing that may be filled.

    Returns
    -------
    xarray.Dataset
        `lst` in degC, with the bounds of its 90% interval if the model has them.
    """
    opened = open_forcing(forcing, around=model.mesh, needed=model.variables)
    cube, notes = reconstruct_quietly(model, opened, period, engine, chunk_nodes, same_product, longest_gap)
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
    longest_gap: int = SHORT_GAP,
) -> tuple[xr.Dataset, list[str]]:
    """The cube from canonical forcing, and what its user should be told."""
    if engine not in (None, *get_args(Engine)):
        raise GlstError(f"There is no engine '{engine}'. Choose one of: {', '.join(get_args(Engine))}.")
    if chunk_nodes < 1:
        raise GlstError(f"`chunk_nodes` must be 1 or more, not {chunk_nodes}.")
    forcing = select_variables(model.variables, forcing)
    span = Period.spanning(forcing.indexes["time"]) if period is None else Period.parse(period)
    needed = model.method.days_needed(forcing, span)
    terms = forcing, model.mesh, needed, model.method.history, chunk_nodes
    prepared = prepare_forcing(*terms, longest_gap=check_longest_gap(longest_gap), training=model.period)
    adjustment = adjustment_for(model, forcing, prepared, same_product, longest_gap)
    if adjustment.rescalings:
        unadjusted, prepared = prepared, rescaled(prepared, model.mesh, adjustment.rescalings)
        adjustment = adjustment._replace(change=describe_change(unadjusted, prepared, model.variables))
    arrays, recipe = _map_blocks(model, prepared, span, needed, engine, chunk_nodes)
    cube, notes = describe(model.mesh.assign(arrays), model, forcing, prepared, span, adjustment)
    cube.encoding["recipe"] = recipe
    return cube, notes


def seasonal_cube(model: Model) -> xr.Dataset:
    """One lazy year of a model that reads no weather, and so is the same in every year."""
    period = COMMON_YEAR
    coords = {"time": period.days, "lake": list(model.lakes)}
    nothing = xr.DataArray(da.zeros((len(period.days), len(model.lakes)), dtype=np.float32), coords)
    prepared = prepare_forcing(nothing.to_dataset(name="nothing"), model.mesh, period)
    arrays, _ = _map_blocks(model, prepared, period, period, None, BLOCK_NODES)
    cube = model.mesh.assign(arrays).assign_attrs({CYCLIC: True})
    return cube.assign_coords({"time": period.days, **lake_coordinates(model, period.days)})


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
    model: Model,
    forcing: NodeForcing,
    period: Period,
    needed: Period,
    engine: Engine | None,
    chunk_nodes: int,
) -> tuple[dict[str, xr.Variable], Recipe]:
    """The lazy outputs, and how to write them by region."""
    lakes = {
        name: LakeModel(model.method, parameters, fingerprint(model.method.settings(), parameters))
        for name, parameters in model.lakes.items()
    }
    boxes = {name: _boxed(lake, "model") for name, lake in lakes.items()}
    first_nodes = {name: nodes.start for name, nodes in lake_nodes(model.mesh).items()}
    outputs = list(_LONG_NAMES) if model.has_interval else ["lst"]
    inference = Inference(Period.spanning(forcing.days), period, needed, engine, len(outputs))
    regional = regional_mean(forcing.lake_means.values())
    shared = da.from_delayed(to_worker_file(regional, "regional-weather"), regional.shape, regional.dtype)
    blocks, parts = defaultdict(list), defaultdict(list)
    for block in forcing.blocks:
        first, stop = (end - first_nodes[block.lake] for end in (block.nodes.start, block.nodes.stop))
        patch, region = _boxed((block.patch, block.fingerprint), "weights"), block.nodes.start // chunk_nodes
        blocks[region].append(
            [da.arange(first, stop, chunks=-1), block.cells, shared, patch, boxes[block.lake]]
        )
        parts[region].append((block.fingerprint, lakes[block.lake].fingerprint))
    common = (
        __version__,
        repr(inference),
        None if isinstance(model.method, LakeMethod) else fingerprint(regional),
    )
    regions = [Region(blocks[index], fingerprint(common, parts[index])) for index in blocks]
    whole = da.concatenate([_apply(inference, *block) for region in regions for block in region.blocks])
    whole = whole.rechunk({0: chunk_nodes}, method="tasks")
    arrays: dict[str, xr.Variable] = {
        name: xr.Variable(("time", "node"), whole[:, index].T, _attributes(name))
        for index, name in enumerate(outputs)
    }
    # A gap on the last day would be filled differently once the next days are known.
    resumable = needed == period and not forcing.filled.loc[period.last].any()
    names = {name: array.data.name for name, array in arrays.items()}
    return arrays, Recipe(names, chunk_nodes, regions, inference, resumable, model.method.has_network)


def _boxed(value: Any, kind: str) -> da.Array:
    """Any object as an array of no dimension, which `apply_ufunc` can pass."""
    box = np.empty((), object)
    box[()] = value
    return da.from_delayed(to_worker_file(box, kind), (), object)


def _apply(inference: Inference, *arrays: da.Array) -> da.Array:
    """One block, as (node, output, time)."""
    dims = [["node"], ["cell", "day", "variable"], ["day", "variable"], [], []]
    return xr.apply_ufunc(
        inference,
        *(xr.DataArray(array, dims=own) for array, own in zip(arrays, dims, strict=True)),
        input_core_dims=[[], *dims[1:]],
        output_core_dims=[["output", "time"]],
        dask="parallelized",
        output_dtypes=[np.float32],
        dask_gufunc_kwargs={
            "output_sizes": {"output": inference.outputs, "time": len(inference.period.days)}
        },
    ).data


def _attributes(name: str) -> dict[str, str]:
    attributes = {"long_name": _LONG_NAMES[name], "units": "degC", "mesh": "mesh", "location": "node"}
    if name == "lst":
        attributes["standard_name"] = "surface_temperature"
        attributes["cell_methods"] = "area: mean where lake_and_inland_sea time: mean"
    return attributes
