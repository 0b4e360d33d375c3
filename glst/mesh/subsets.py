"""Select some of the lakes of a mesh or a cube."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from glst.mesh.locate import triangles
from glst.mesh.outlines import select_lakes


def within_lakes(cube: xr.Dataset, lakes: Sequence[str] | None) -> xr.Dataset:
    """Keep only the nodes of these lakes, and renumber the triangles and footprints."""
    if lakes is None:
        return cube
    names = select_lakes(list(dict.fromkeys(cube.lake.values.tolist())), lakes)
    kept = pd.Index(cube.lake.values).isin(names)
    number = np.cumsum(kept, dtype=np.int32) - 1
    if "face_nodes" in cube.variables:
        cube = cube.isel(face=kept[triangles(cube)[0]].all(axis=1))
        cube = cube.assign_coords(face_nodes=cube.face_nodes.variable.copy(data=number[cube.face_nodes]))
    if "footprint_node" in cube.variables and cube.footprint_node.max() + 1 == len(kept):
        cube = cube.isel(footprint=kept[cube.footprint_node])
        cube = cube.assign_coords(
            footprint_node=cube.footprint_node.variable.copy(data=number[cube.footprint_node])
        )
    if "basin" in cube.dims:
        cube = cube.isel(basin=cube.indexes["basin"].isin(names))
    return cube.isel(node=as_index(kept))


def as_index(kept: np.ndarray) -> slice | np.ndarray:
    """Turn a mask into a slice if possible, because Dask then keeps its chunks. Otherwise into indices."""
    where = np.flatnonzero(kept)
    return slice(where[0], where[-1] + 1) if np.ptp(where) < len(where) else where
