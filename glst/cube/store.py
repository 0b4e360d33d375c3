"""Write a cube to Zarr."""

import shutil
import uuid
from functools import partial
from itertools import pairwise
from os import PathLike
from pathlib import Path

import dask
import numpy as np
import xarray as xr
from dask.delayed import Delayed

from glst.cluster import current_client, gpu_request
from glst.cluster.worker_files import chunked
from glst.cube.error_record import DIMS as ERROR_DIMS
from glst.cube.inference import BlockInputs, Inference, joined_states
from glst.cube.reading import open_cube, with_loaded_coordinates
from glst.cube.reconstruction import Derivation, derivation_of
from glst.cube.regions import Region
from glst.cube.resumable import StorePlan, write_at_once, write_resumably
from glst.cube.rows import ROW_DAYS, has_row_fingerprints, plan_of_rows
from glst.cube.storage import FORMAT, MARKER, beside, local_path, pack
from glst.errors import GlstError
from glst.forcing.blocks import BLOCK_NODES, as_task
from glst.io.fingerprint import fingerprint
from glst.io.folders import disk_errors, exclusive, refuse_foreign
from glst.models.method import State


def write(cube: xr.Dataset | xr.DataArray, path: str | PathLike[str]) -> xr.Dataset:
    """Compute a cube into a Zarr store, on the current Dask cluster.

    A cube straight from `reconstruct` or `assimilate` keeps whatever regions and days of the store are
    already right. So a killed write resumes, and new weather or observations compute only the days that they
    affect. An altered cube is written whole.

    Parameters
    ----------
    cube : xarray.Dataset or xarray.DataArray
        The cube. It may be lazy.
    path : str or path
        A new folder, or a store that glst wrote. Every worker must be able to write to it.

    Returns
    -------
    xarray.Dataset
        The stored cube, opened lazily as by `open_cube`.
    """
    path = local_path(path)
    refuse_foreign(path, MARKER)
    cube = cube.to_dataset(name=cube.name or "lst") if isinstance(cube, xr.DataArray) else cube
    if cube.attrs.get("complete") is False:
        raise GlstError("This cube comes from an unfinished store. Finish that one first.")
    with disk_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with exclusive(beside(path, "lock"), path):
            if derivation := derivation_of(cube):
                write_resumably(_plan(cube, derivation, path), path)
            elif has_row_fingerprints(cube):
                write_resumably(plan_of_rows(_ugrid_layout(cube), path), path)
            else:
                write_at_once(_as_altered(cube), path, "Writing")
                shutil.rmtree(beside(path, "next"), ignore_errors=True)
    return open_cube(path)


def _ugrid_layout(cube: xr.Dataset) -> xr.Dataset:
    """UGRID readers look for the topology among the data variables."""
    return cube.reset_coords("mesh") if {"mesh", "face_nodes"} <= set(cube.coords) else cube


def _as_altered(cube: xr.Dataset) -> xr.Dataset:
    sizes = {"time": ROW_DAYS, "node": BLOCK_NODES}
    cube = _ugrid_layout(cube.drop_encoding())
    arrays = {
        name: chunked(array.variable, {dim: sizes.get(str(dim), -1) for dim in array.dims})
        for name, array in cube.items()
    }
    labels = {"glst_format": FORMAT, "complete": True, "altered": "after reconstruction"}
    return with_loaded_coordinates(cube.assign(arrays)).assign_attrs(labels, glst_edition=uuid.uuid4().hex)


def _plan(cube: xr.Dataset, derivation: Derivation, path: Path) -> StorePlan:
    inference = derivation.inference
    names = list(inference.variables)
    gpu = gpu_request(current_client()) if derivation.has_network and inference.engine != "numba" else None

    def task_for(region: Region, made_from: str) -> Delayed:
        column = int(region.key)
        chunks = [[as_task(array) for array in block] for block in derivation.columns[column].blocks]
        terms = region, made_from, column * derivation.chunk_nodes, inference, derivation.is_extendable
        with dask.annotate(**({"resources": gpu} if gpu else {})):
            return dask.delayed(partial(_write_region, *terms))(
                *chunks, dask_key_name=f"reconstruct-{uuid.uuid4().hex}"
            )

    return StorePlan(
        dataset=_ugrid_layout(cube),
        variables=inference.variables,
        chunks=(ROW_DAYS, min(derivation.chunk_nodes, cube.sizes["node"])),
        origin=fingerprint(
            cube.drop_dims(["time", *ERROR_DIMS], errors="ignore"), str(inference.period.first)
        ),
        regions={
            Region.of_nodes(path, names, index): each.fingerprint
            for index, each in enumerate(derivation.columns)
        },
        task_for=task_for,
        title="Reconstructing",
    )


def _write_region(
    region: Region,
    made_from: str,
    first_node: int,
    inference: Inference,
    is_extendable: bool,
    *chunks: list[np.ndarray],
) -> None:
    """Compute and store a run of nodes. Days that are stored from the same inputs are not computed again."""
    blocks = [BlockInputs.gathered(*each) for each in chunks]
    done, state = _stored_days(region, inference, blocks)
    edges = np.cumsum([0, *(len(block.nodes) for block in blocks)])
    states = [{name: each[start:stop] for name, each in state.items()} for start, stop in pairwise(edges)]
    pieces = [inference.run(block, done, own) for block, own in zip(blocks, states, strict=True)]
    region.forget()
    for index, (name, variable) in enumerate(inference.variables.items()):
        packed = np.concatenate([pack(piece[:, index].T, variable) for piece in pieces], axis=1)
        region.array(name)[done:, first_node : first_node + edges[-1]] = packed
    notes = {"fingerprint": made_from, "computed_from": done}
    if not is_extendable:
        region.finish(notes)
        return
    days, state = len(inference.period.days), joined_states(states)
    region.finish(
        notes | {"days": days, "basis": _basis(inference, blocks, days), "state": fingerprint(state)}, state
    )


def _stored_days(region: Region, inference: Inference, blocks: list[BlockInputs]) -> tuple[int, State]:
    """How many days are stored and still right, and the model's state at their end."""
    record = region.record
    days = record.get("days", np.inf)
    if days >= len(inference.period.days) or record["basis"] != _basis(inference, blocks, days):
        return 0, {}
    state = region.state()
    return (days, state) if region.is_whole() and fingerprint(state) == record["state"] else (0, {})


def _basis(inference: Inference, blocks: list[BlockInputs], days: int) -> str:
    return fingerprint([inference.basis(block, days) for block in blocks])
