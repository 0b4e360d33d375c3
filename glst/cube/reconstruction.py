"""A lazy cube from a model and forcing."""

import logging
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple, get_args

import dask.array as da
import numpy as np
import xarray as xr

from glst.cluster.worker_files import to_worker_file
from glst.cube.description import describe, lake_coordinates
from glst.cube.inference import IceInputs, Inference, LakeModel
from glst.cube.variables import ICE_VARIABLES, SAME_EVERY_YEAR, VARIABLES, CubeVariable, with_bounds
from glst.errors import GlstError
from glst.forcing.adjustment import Adjustment, adjustment_for, describe_change
from glst.forcing.blocks import BLOCK_NODES, NodeForcing, regional_mean
from glst.forcing.extrapolation import extrapolation_margin, with_known_climate
from glst.forcing.preparation import prepare_forcing, rescaled
from glst.forcing.scenario import Scenario, describe_scenario, with_scenario
from glst.io.fingerprint import fingerprint
from glst.mesh.sampling import BATCH, node_groups
from glst.models.ice.cover import HISTORY, require_a_year
from glst.models.ice.nodes import LakeIce
from glst.models.method import Engine, LakeMethod, Method
from glst.models.model import Model
from glst.period import COMMON_YEAR, DAY, YEAR_DAYS, Period
from glst.sources.cf.quantities import AIR
from glst.version import __version__

log = logging.getLogger(__name__)
_DERIVATION = "glst_derivation"  # in a cube's encoding


class ScannedForcing(NamedTuple):
    """Forcing that has been read once, screened and checked, for a cube of `period`."""

    source: xr.Dataset
    period: Period
    needed: Period  # the period, and any later days that the model must see
    at_nodes: NodeForcing
    longest_gap: int
    chunk_nodes: int


class Column(NamedTuple):
    """A run of nodes that is one chunk wide."""

    blocks: list[list[da.Array]]  # the arguments of `Inference`; more than one block where lakes meet
    fingerprint: str  # of all that the values depend on


class Derivation(NamedTuple):
    """What a lazy cube's arrays are computed from.

    The arrays alone can only be computed from the first day on. To extend a store by a few days, a task must
    start from the state that the store holds, and so `write` needs the model's inputs themselves.
    """

    array_names: dict[str, str]  # Dask's; any change to an array changes its name
    chunk_nodes: int
    columns: list[Column]
    inference: Inference
    is_extendable: bool  # later days would leave these as they are
    has_network: bool


def derivation_of(cube: xr.Dataset) -> Derivation | None:
    """None unless the cube's arrays are exactly those that `reconstruct` made."""
    derivation = cube.encoding.get(_DERIVATION)
    names = {name: getattr(array.data, "name", None) for name, array in cube.items()}
    has_same_axes = all(array.dims == ("time", "node") for array in cube.values())
    return derivation if derivation and has_same_axes and names == derivation.array_names else None


def check_options(engine: Engine | None, chunk_nodes: int) -> None:
    """Refuse an engine or a chunk size that cannot be used."""
    if engine not in (None, *get_args(Engine)):
        raise GlstError(f"There is no engine '{engine}'. Choose one of: {', '.join(get_args(Engine))}.")
    if chunk_nodes < 1:
        raise GlstError(f"`chunk_nodes` must be 1 or more, not {chunk_nodes}.")


def days_needed(
    method: Method, forcing: xr.Dataset, period: Period, with_ice: bool
) -> tuple[Period, int | None]:
    """The days that must have forcing, and how many earlier ones are read: None for all."""
    needed, history = method.days_needed(forcing, period), method.history
    if not with_ice:
        return needed, history
    record = Period.spanning(forcing.indexes["time"])
    spin_up_end = min(record.first + (YEAR_DAYS - 1) * DAY, record.last)
    return Period(needed.first, max(needed.last, spin_up_end)), None if history is None else max(
        history, HISTORY
    )


def scan_forcing(
    forcing: xr.Dataset,
    mesh: xr.Dataset,
    method: Method,
    training: Period | None,
    period: Period,
    longest_gap: int,
    chunk_nodes: int = BLOCK_NODES,
    with_ice: bool = False,
) -> ScannedForcing:
    """Read the forcing that a cube needs, and refuse it if it cannot serve. This needs no trained model."""
    needed, history = days_needed(method, forcing, period, with_ice)
    at_nodes = prepare_forcing(
        forcing, mesh, needed, history, chunk_nodes, longest_gap=longest_gap, training=training
    )
    return ScannedForcing(forcing, period, needed, at_nodes, longest_gap, chunk_nodes)


def reconstruct_from(
    model: Model,
    forcing: ScannedForcing,
    same_product: bool | None,
    engine: Engine | None,
    scenario: Scenario | None = None,
) -> tuple[xr.Dataset, list[str]]:
    """The lazy cube, and the notes that its user should be shown."""
    prepared, adjustment = forcing.at_nodes, Adjustment("none: not needed", {})
    if training := model.training_forcing:
        adjustment = adjustment_for(training, forcing.source, prepared, same_product, forcing.longest_gap)
    if adjustment.rescalings:
        prepared = rescaled(prepared, model.mesh, adjustment.rescalings)
        adjustment = adjustment._replace(change=describe_change(forcing.at_nodes, prepared, model.variables))
    if scenario:
        lakes = {
            name: with_known_climate(own, prepared.lake_means[name]) for name, own in model.lakes.items()
        }
        model = replace(model, lakes=lakes)
        changes = with_scenario(
            adjustment.rescalings, scenario, forcing.at_nodes, model.mesh, model.variables
        )
        prepared = rescaled(forcing.at_nodes, model.mesh, changes)
    arrays, derivation = _map_blocks(model, forcing._replace(at_nodes=prepared), engine)
    cube, notes = describe(
        model.mesh.drop_vars(BATCH, errors="ignore").assign(arrays),
        model,
        forcing.source,
        prepared,
        forcing.period,
        adjustment,
    )
    if scenario:
        cube.attrs["scenario"] = describe_scenario(scenario, model.variables)
    cube.encoding[_DERIVATION] = derivation
    return cube, notes


def log_notes(notes: list[str]) -> None:
    """Show them as warnings, which a notebook displays too."""
    for note in notes:
        log.warning("%s", note)


def seasonal_cube(model: Model) -> xr.Dataset:
    """One lazy year of a model that reads no weather, and so is the same in every year."""
    period, model = COMMON_YEAR, replace(model, ice={})
    coords = {"time": period.days, "lake": list(model.lakes)}
    nothing = xr.DataArray(da.zeros((len(period.days), len(model.lakes)), dtype=np.float32), coords)
    scanned = scan_forcing(nothing.to_dataset(name="nothing"), model.mesh, model.method, period, period, 0)
    arrays, _ = _map_blocks(model, scanned, None)
    cube = model.mesh.assign(arrays).assign_attrs({SAME_EVERY_YEAR: True})
    return cube.assign_coords({"time": period.days, **lake_coordinates(model, period.days)})


def select_variables(needed: dict[str, str], forcing: xr.Dataset) -> xr.Dataset:
    """The forcing's variables that a model needs, in its order. `needed` gives the units of each."""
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
    model: Model, scanned: ScannedForcing, engine: Engine | None
) -> tuple[dict[str, xr.Variable], Derivation]:
    """The cube's lazy variables, and what they are computed from."""
    forcing, period, chunk_nodes = scanned.at_nodes, scanned.period, scanned.chunk_nodes
    lakes = {name: _lake_model(model, name, forcing) for name in model.lakes}
    boxes = {name: _boxed(lake, "model") for name, lake in lakes.items()}
    first_nodes = {name: nodes.start for name, nodes in node_groups(model.mesh).items()}
    inference = Inference(Period.spanning(forcing.days), period, scanned.needed, engine, _variables_of(model))
    regional = regional_mean(forcing.lake_means.values())
    shared = da.from_delayed(to_worker_file(regional, "regional-weather"), regional.shape, regional.dtype)
    blocks, parts = defaultdict(list), defaultdict(list)
    for block in forcing.blocks:
        first, stop = (end - first_nodes[block.lake] for end in (block.nodes.start, block.nodes.stop))
        patch, column = _boxed((block.patch, block.fingerprint), "weights"), block.nodes.start // chunk_nodes
        blocks[column].append(
            [da.arange(first, stop, chunks=-1), block.cells, shared, patch, boxes[block.lake]]
        )
        parts[column].append(
            (block.fingerprint, lakes[block.lake].fingerprint, lakes[block.lake].lake_wide())
        )
    of_other_lakes = None if isinstance(model.method, LakeMethod) else fingerprint(regional)
    common = __version__, repr(inference), of_other_lakes
    columns = [Column(blocks[index], fingerprint(common, parts[index])) for index in blocks]
    whole = da.concatenate([_apply(inference, *block) for column in columns for block in column.blocks])
    whole = whole.rechunk({0: chunk_nodes}, method="tasks")
    arrays: dict[str, xr.Variable] = {
        name: xr.Variable(("time", "node"), whole[:, index].T, variable.attributes)
        for index, (name, variable) in enumerate(inference.variables.items())
    }
    # A gap on the last day would be filled differently once the next days are known.
    is_extendable = scanned.needed == period and not forcing.filled.loc[period.last].any()
    names = {name: array.data.name for name, array in arrays.items()}
    return arrays, Derivation(names, chunk_nodes, columns, inference, is_extendable, model.method.has_network)


def _lake_model(model: Model, lake: str, forcing: NodeForcing) -> LakeModel:
    parameters = model.lakes[lake]
    beyond = extrapolation_margin(parameters, forcing.lake_means[lake])
    if not model.ice:
        return LakeModel(
            model.method, parameters, fingerprint(model.method.settings(), parameters), None, beyond
        )
    require_a_year(len(forcing.days))
    ice = LakeIce.of(model.ice[lake])
    lake_air = None if ice.pattern is None else forcing.lake_means[lake][AIR].to_numpy(np.float32)
    made_from = fingerprint(model.method.settings(), parameters, model.ice[lake])
    return LakeModel(
        model.method,
        parameters,
        made_from,
        IceInputs(ice, list(model.variables).index(AIR), lake_air),
        beyond,
    )


def _variables_of(model: Model) -> dict[str, CubeVariable]:
    """Those that its predictor gives, and the ends of its interval."""
    if unknown := [name for name in model.method.outputs if name not in VARIABLES]:
        raise GlstError(
            f"The model gives {unknown[0]}, which is not in glst.cube.variables.VARIABLES. Add it there."
        )
    names = {*model.method.outputs, *(with_bounds("lst") if model.has_interval else ())}
    names |= {*ICE_VARIABLES} if model.ice else set()
    return {name: variable for name, variable in VARIABLES.items() if name in names}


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
            "output_sizes": {"output": len(inference.variables), "time": len(inference.period.days)}
        },
    ).data
