"""The two ways in which a THREDDS server cuts a subset: its netCDF subset service, and OPeNDAP."""

import re
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from urllib.parse import quote, urlencode

import numpy as np
import xarray as xr

from glst.archives import web
from glst.archives.choices import Box
from glst.errors import GlstError
from glst.sources.formats.files import open_gridded

_DAP_TYPES = {"Float32": ">f4", "Float64": ">f8", "Int32": ">i4"}


def subset_url(host: str, file: str, variable: str, box: Box, **times: str) -> str:
    """Return the address of part of a file. Without `times`, it asks for all of the file's times."""
    edges = {edge: f"{degrees:.3f}" for edge, degrees in box._asdict().items()}
    query = {"var": variable, **edges, **(times or {"temporal": "all"}), "accept": "netcdf"}
    return f"{host}/thredds/ncss/grid/{file}?{urlencode(query)}"


def across(box: Box, part: Callable[[Box], xr.DataArray]) -> xr.DataArray:
    """A field from a grid whose longitudes start at Greenwich."""
    return xr.concat(map(part, box.eastward()), "lon").drop_duplicates("lon").sortby("lon")


def map_in(variable: str, path: Path) -> xr.DataArray:
    """The first (lat, lon) field of a reply."""
    dataset = open_gridded(path, str(path))
    if variable not in dataset:
        raise GlstError(f"{path} does not hold {variable}.")
    field = xr.decode_cf(dataset[[variable]], decode_times=False)[variable]
    *others, lat, lon = field.dims
    coords = {
        "lat": field[lat].values.astype(float),
        "lon": (field[lon].values.astype(float) + 180) % 360 - 180,
    }
    return xr.DataArray(field.isel(dict.fromkeys(others, 0)).values, coords, list(coords)).sortby("lat")


def slab(host: str, file: str, variable: str, *indices: range) -> xr.DataArray:
    """Part of a variable by OPeNDAP, as stored, with its coordinates."""
    constraint = variable + "".join(f"[{axis[0]}:1:{axis[-1]}]" for axis in indices)
    url = f"{host}/thredds/dodsC/{file}.dods?{quote(constraint, safe=':')}"
    return web.get(url, partial(_read_dods, variable, tuple(map(len, indices))))


def _read_dods(variable: str, shape: tuple[int, ...], path: Path) -> xr.DataArray:
    """netCDF's own client has no time-out or retry. The reply declares its arrays, then gives their bytes."""
    header, _, data = path.read_bytes().partition(b"\nData:\n")
    declared = re.findall(rf"({'|'.join(_DAP_TYPES)}) (\w+)((?:\[\w+ = \d+\])+);", header.decode("latin-1"))
    arrays, at = {}, 0
    for kind, name, axes in declared:
        sizes = {dim: int(size) for dim, size in re.findall(r"(\w+) = (\d+)", axes)}
        start = at + 8  # the length comes first, twice
        at = start + prod(sizes.values()) * np.dtype(_DAP_TYPES[kind]).itemsize
        if at > len(data):
            raise GlstError(f"{path} is cut off.")
        values = np.frombuffer(data[start:at], _DAP_TYPES[kind]).astype(_DAP_TYPES[kind][1:])
        arrays[name] = xr.Variable(list(sizes), values.reshape(*sizes.values()))
    field = arrays.pop(variable, None)
    if field is None or field.shape != shape or field.dtype.kind != "f" or set(arrays) != set(field.dims):
        raise GlstError(f"{path} is not the part of {variable} that was asked for.")
    return xr.DataArray(field, arrays, name=variable)
