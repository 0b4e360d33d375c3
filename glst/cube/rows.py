"""A cube that is made a row of chunks at a time: all nodes, over a year's days. Assimilation makes one."""

import uuid
from pathlib import Path
from typing import NamedTuple

import dask
import numpy as np
import xarray as xr
from dask.delayed import Delayed

from glst.cube.regions import Region
from glst.cube.resumable import StorePlan
from glst.cube.storage import pack
from glst.cube.variables import OF_LAKES, VARIABLES, CubeVariable
from glst.forcing.blocks import BLOCK_NODES, as_task
from glst.io.fingerprint import fingerprint
from glst.period import Period

ROW_DAYS = 366
_ROWS = "glst_rows"  # in a cube's encoding


class _Rows(NamedTuple):
    array_names: dict[str, str | None]  # Dask's; any change to an array changes its name
    fingerprints: list[str]  # of all that each row's values depend on


def row_periods(cube: xr.Dataset) -> list[Period]:
    """The days of each row."""
    days = cube.indexes["time"]
    return [Period.spanning(days[first : first + ROW_DAYS]) for first in range(0, len(days), ROW_DAYS)]


def row_task(array: xr.DataArray, row: int) -> Delayed:
    """The task that gives one row of a lazy array (time, ...)."""
    return as_task(array.data[row * ROW_DAYS : (row + 1) * ROW_DAYS].rechunk(-1, method="tasks"))


def with_row_fingerprints(cube: xr.Dataset, fingerprints: list[str]) -> xr.Dataset:
    """Mark a lazy cube, so that `write` keeps the rows of a store that have the same fingerprints."""
    cube.encoding = {_ROWS: _Rows(_array_names(cube), fingerprints)}
    return cube


def has_row_fingerprints(cube: xr.Dataset) -> bool:
    """Whether the cube was marked, and its arrays have not been changed since."""
    return _ROWS in cube.encoding and cube.encoding[_ROWS].array_names == _array_names(cube)


def plan_of_rows(cube: xr.Dataset, path: Path) -> StorePlan:
    """How a marked cube is stored."""
    variables = {name: (VARIABLES | OF_LAKES)[name] for name in _array_names(cube)}

    def task_for(region: Region, made_from: str) -> Delayed:
        rows = [row_task(cube[name], int(region.key)) for name in variables]
        write = dask.delayed(_write_row)
        return write(
            region,
            made_from,
            dask.delayed(variables, traverse=False),
            rows,
            dask_key_name=f"store-{uuid.uuid4().hex}",
        )

    return StorePlan(
        dataset=cube.reset_coords([name for name in variables if name in OF_LAKES]),
        variables=variables,
        chunks=(ROW_DAYS, min(BLOCK_NODES, cube.sizes["node"])),
        origin=fingerprint(cube.drop_dims("time"), str(cube.indexes["time"][0])),
        regions={
            Region.of_days(path, list(variables), row): each
            for row, each in enumerate(cube.encoding[_ROWS].fingerprints)
        },
        task_for=task_for,
        title="Assimilating",
        kind="rows",
    )


def _array_names(cube: xr.Dataset) -> dict[str, str | None]:
    names = [name for name in (*map(str, cube), *OF_LAKES) if name in cube.variables and cube[name].ndim]
    return {name: getattr(cube[name].data, "name", None) for name in names}


def _write_row(
    region: Region, made_from: str, variables: dict[str, CubeVariable], rows: list[np.ndarray]
) -> None:
    region.forget()
    first = int(region.key) * ROW_DAYS
    for (name, variable), values in zip(variables.items(), rows, strict=True):
        region.array(name)[first : first + len(values)] = pack(values, variable)
    region.finish({"fingerprint": made_from})
