"""The mesh in a UGRID netCDF file or Zarr store, such as a cube."""

import logging
from pathlib import Path

import numpy as np
import pyproj
import xarray as xr

from glst.errors import GlstError
from glst.mesh.stored import NO_NODE, StoredMesh, refuse_size
from glst.sources.formats.files import open_gridded
from glst.sources.lakes import lake_names

log = logging.getLogger(__name__)

_MOST_CORNERS = 12
_METRES = ("m", "meter", "meters", "metre", "metres")
_DEPTH_NAMES = ("depth", "node_depth", "h", "bathymetry", "node_z")


def read_ugrid(path: Path) -> StoredMesh:
    """Read the one mesh with faces that the file holds."""
    dataset = open_gridded(path, str(path))
    found = [
        each.attrs
        for each in dataset.variables.values()
        if each.attrs.get("cf_role") == "mesh_topology" and "face_node_connectivity" in each.attrs
    ]
    if len(found) != 1:
        raise GlstError(f"{path} has {len(found)} UGRID meshes with faces. Give a file that has one.")
    try:
        with dataset:
            return _stored(dataset, found[0], path)
    except GlstError:
        raise
    except (LookupError, ValueError, pyproj.exceptions.CRSError) as error:
        raise GlstError(f"{path} is not valid UGRID ({error!r}). Check its topology's attributes.") from None


def _stored(dataset: xr.Dataset, topology: dict, path: Path) -> StoredMesh:
    x, y = _coordinates([dataset[name] for name in topology["node_coordinates"].split()])
    connectivity = dataset[topology["face_node_connectivity"]]
    if topology.get("face_dimension") in connectivity.dims:
        connectivity = connectivity.transpose(topology["face_dimension"], ...)
    refuse_size(path, x.size, len(connectivity))
    if connectivity.ndim != 2 or not 3 <= connectivity.shape[1] <= _MOST_CORNERS:
        raise ValueError(f"a face must have 3 to {_MOST_CORNERS} corners")
    faces = _decoded(connectivity)
    faces = np.where(faces >= 0, faces, NO_NODE).astype(np.int64)
    # Files that count from 1 often fail to say so.
    start = int(connectivity.attrs.get("start_index", faces.max() == x.size))
    on_nodes = {str(name): dataset[name] for name, each in dataset.variables.items() if each.dims == x.dims}
    lakes, shore = on_nodes.get("lake"), on_nodes.get("shore_distance")
    projected = not _in_degrees(x) and ("units" in x.attrs or "standard_name" in x.attrs)
    names = None
    if lakes is not None and lakes.dtype.kind not in "iuf":
        names = np.array(lake_names(lakes.values, path), object)
    return StoredMesh(
        np.arange(x.size) + start,
        _decoded(x),
        _decoded(y),
        np.where(faces >= start, faces, NO_NODE),
        _depth(on_nodes, path),
        None if _in_degrees(x) else _crs(dataset, x),
        projected,
        names,
        _decoded(shore) if shore is not None and shore.attrs.get("units") == "km" else None,
    )


def _decoded(variable: xr.DataArray) -> np.ndarray:
    decoded = xr.decode_cf(xr.Dataset({"values": variable.variable}), decode_coords=False)
    return decoded["values"].values.astype(float)


def _name_and_units(variable: xr.DataArray) -> str:
    return f"{variable.attrs.get('standard_name')} {variable.attrs.get('units')}".lower()


def _in_degrees(variable: xr.DataArray) -> bool:
    words = _name_and_units(variable)
    return "grid_l" not in words and any(word in words for word in ("degree", "longitude", "latitude"))


def _coordinates(listed: list[xr.DataArray]) -> tuple[xr.DataArray, xr.DataArray]:
    """x, then y. A file may list both degrees and metres, in any order."""

    def is_y(variable: xr.DataArray) -> bool:
        words = f"{_name_and_units(variable)} {variable.name}".lower()
        return "lat" in words or "north" in words or "_y_" in words or words.endswith("y")

    in_degrees = [each for each in listed if _in_degrees(each)]
    x, y = sorted((in_degrees or listed)[:2], key=is_y)
    return x, y


def _crs(dataset: xr.Dataset, x: xr.DataArray) -> pyproj.CRS | None:
    mappings = [
        each.attrs
        for each in dataset.variables.values()
        if {"crs_wkt", "epsg", "grid_mapping_name"} & {*each.attrs}
    ]
    if x.attrs.get("grid_mapping") in dataset.variables:
        mappings = [dataset[x.attrs["grid_mapping"]].attrs]
    if len(mappings) != 1:
        return None
    try:
        code = mappings[0].get("epsg")
        crs = (
            pyproj.CRS(int(code))
            if code and "crs_wkt" not in mappings[0]
            else pyproj.CRS.from_cf(mappings[0])
        )
    except (pyproj.exceptions.CRSError, KeyError):  # Delft3D writes "Unknown projected"
        return None
    in_metres = crs.axis_info[0].unit_name == "metre"
    return None if in_metres and x.attrs.get("units", "m") not in _METRES else crs


def _depth(on_nodes: dict[str, xr.DataArray], path: Path) -> np.ndarray | None:
    for name, variable in on_nodes.items():
        short = name.lower().removeprefix("mesh2d_").removeprefix("mesh2_")
        if short in _DEPTH_NAMES or _name_and_units(variable).startswith("sea_floor_depth"):
            if variable.attrs.get("units") in _METRES:
                return _decoded(variable)
            log.warning("%s: %s is not used as depth, because its units are not m.", path, name)
    return None
