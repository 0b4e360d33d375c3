"""The grid to export to: one made from a spacing, or the user's own."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyproj
import xarray as xr
from intake.source.base import DataSource

from glst.errors import GlstError
from glst.mesh.ugrid import POINT_ATTRS
from glst.sources import Source
from glst.sources.cf.axes import Space, space_of
from glst.sources.cf.cells import DEGREE_KM, centres, on_sphere
from glst.sources.formats.files import find_files, open_all, path_list

MOST_CELLS = 20_000_000  # the five Great Lakes have 17 million at 250 m
_MOST_KM = 3000  # from the map's centre, where cells are stretched by 3%
_SPACING = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-z°]*)\s*", re.IGNORECASE)
_UNITS = {"m": 1.0, "km": 1000.0, "deg": 1.0, "degree": 1.0, "degrees": 1.0, "°": 1.0}
_WRF_POSITIONS = (("XLONG_M", "XLAT_M"), ("XLONG", "XLAT"))
_AXIS_ATTRS = ("standard_name", "long_name", "units", "axis")


class CellSize(NamedTuple):
    step: float
    in_degrees: bool  # or else in metres

    @property
    def degrees(self) -> float:
        return self.step if self.in_degrees else self.step / 1000 / DEGREE_KM


class ExportGrid(NamedTuple):
    frame: xr.Dataset  # its coordinates, with `crs` where that is known
    dims: tuple[str, str]
    lon: np.ndarray  # of every cell
    lat: np.ndarray


def spacing_of(grid: Any) -> CellSize | None:
    """The cell size that names a grid, or None for a grid that is named in any other way."""
    found = _SPACING.fullmatch(str(grid)) if isinstance(grid, str | int | float) else None
    if not found:
        return None
    step, units = float(found[1]), found[2].lower()
    if units not in _UNITS or not 1e-9 < step < 1e9:
        raise GlstError(f"'{grid}' is no spacing. Give a positive one with its units: 1km, 500m or 0.02deg.")
    return CellSize(step * _UNITS[units], units not in ("m", "km"))


def grid_for(grid: Any, nodes: xr.Dataset, whole: xr.Dataset) -> ExportGrid:
    """A spacing's grid covers `nodes`, and lines up with that of the `whole` mesh, if one map holds that."""
    spacing = spacing_of(grid)
    if spacing is None:
        return _users_grid(_opened(grid))
    if spacing.in_degrees:
        return degree_grid(nodes, spacing.step)
    for mesh in (whole, nodes):
        lon, lat, reach_km = _middle(mesh)
        if reach_km <= _MOST_KM:
            return _projected_grid(nodes, spacing.step, lon, lat)
    raise GlstError("These lakes are too far apart for one map. Choose some with `lakes`, or use degrees.")


def degree_grid(nodes: xr.Dataset, step: float, margin: int = 0) -> ExportGrid:
    """A grid of longitudes and latitudes. Longitudes run on past 180 for a lake that crosses it."""
    east = nodes.lon.values - 360 * np.round((nodes.lon.values - _middle(nodes)[0]) / 360)
    lon, lat = _axes(east, nodes.lat.values, step, margin)
    lat = lat[np.abs(lat) <= 90]
    frame = xr.Dataset(
        coords={
            "lat": ("lat", lat, POINT_ATTRS["lat"] | {"axis": "Y"}),
            "lon": ("lon", lon, POINT_ATTRS["lon"] | {"axis": "X"}),
            "crs": _mapping(pyproj.CRS.from_epsg(4326).to_cf()),
        }
    )
    return ExportGrid(frame, ("lat", "lon"), *centres(frame))


def _middle(mesh: xr.Dataset) -> tuple[float, float, float]:
    """A round longitude and latitude amid the nodes, and the farthest node's distance."""
    points = on_sphere(mesh.lon.values, mesh.lat.values)
    x, y, z = (points.min(axis=0) + points.max(axis=0)) / 2
    lon, lat = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).round(1)
    return float(lon), float(lat), np.linalg.norm(points - on_sphere(lon, lat), axis=1).max()


def _projected_grid(nodes: xr.Dataset, metres: float, lon_0: float, lat_0: float) -> ExportGrid:
    """An equal-area grid, on which the plain mean of cells is the mean by area. North is the first row."""
    projection = pyproj.Proj(proj="laea", lon_0=lon_0, lat_0=lat_0, datum="WGS84", units="m")
    x, y = _axes(*projection(nodes.lon.values, nodes.lat.values), metres, 0)
    east, north = np.meshgrid(x, y[::-1])
    lon, lat = projection(east, north, inverse=True)
    axes = {
        name: (
            name,
            values,
            {"standard_name": f"projection_{name}_coordinate", "units": "m", "axis": name.upper()},
        )
        for name, values in {"y": y[::-1], "x": x}.items()
    }
    places = {name: (("y", "x"), values, POINT_ATTRS[name]) for name, values in [("lon", lon), ("lat", lat)]}
    frame = xr.Dataset(coords={**axes, **places, "crs": _mapping(projection.crs.to_cf())})
    return ExportGrid(frame, ("y", "x"), lon, lat)


def _mapping(attributes: dict[Any, Any]) -> xr.Variable:
    return xr.Variable((), np.int32(0), {"long_name": "coordinate reference system", **attributes})


def _axes(x: np.ndarray, y: np.ndarray, step: float, margin: int) -> list[np.ndarray]:
    """Centres of cells whose edges are multiples of `step`, with one of land all round."""
    spans = [(each.min() // step - 1 - margin, each.max() // step + 2 + margin) for each in (x, y)]
    _refuse_too_many([stop - start for start, stop in spans], "Use a wider spacing, or fewer lakes.")
    return [((np.arange(start, stop) + 0.5) * step).round(10) for start, stop in spans]


def _refuse_too_many(sides: Sequence[float], cure: str) -> None:
    columns, rows = sides
    if columns * rows > MOST_CELLS:
        raise GlstError(
            f"The grid has {columns:,.0f} by {rows:,.0f} cells; the limit is {MOST_CELLS:,}. {cure}"
        )


def _opened(grid: Any) -> xr.Dataset:
    if isinstance(grid, xr.Dataset | xr.DataArray):
        return grid.to_dataset(name="field") if isinstance(grid, xr.DataArray) else grid
    if isinstance(grid, DataSource):
        return grid.to_dask()
    source = Source.parse(grid)
    if not source.path:
        return source.driver().to_dask()
    return next(iter(open_all(find_files(path_list(source.path))[:1], None).values()))


def _users_grid(given: xr.Dataset) -> ExportGrid:
    """The user's grid, with its own axes in their own order, so that the result aligns with it."""
    given = _without_extras(given)
    largest = max(given.data_vars.values(), key=lambda array: array.size, default=xr.DataArray())
    sizes = largest.sizes if largest.ndim > 1 else given.sizes
    _refuse_too_many(sorted([1, 1, *sizes.values()])[-2:], "Cut it down to the lakes.")
    mappings = [
        name for name, each in given.variables.items() if {"grid_mapping_name", "crs_wkt"} & {*each.attrs}
    ]
    field = xr.DataArray(np.broadcast_to(0, list(sizes.values())), dims=list(sizes))
    space = space_of(field.assign_attrs(grid_mapping=next(iter(mappings), None)), given, "The grid")
    if len(space.dims) != 2 or not {*space.dims.values()} <= {*given.dims}:
        raise GlstError(
            "The grid has no rows and columns that can be placed. Give it latitude and longitude, "
            "or x and y with a `grid_mapping`. For single places, export CSV with `points`."
        )
    space = space.select(**{dim: np.argsort(order) for dim, order in space.orders.items()})
    frame = _own_frame(given, space)
    if mappings:
        frame = frame.assign_coords(crs=_mapping(given[mappings[0]].attrs))
    elif "lat" in space.dims:
        frame = frame.assign_coords(crs=_mapping(pyproj.CRS.from_epsg(4326).to_cf()))
    rows, columns = space.dims.values()
    return ExportGrid(frame, (rows, columns), *centres(xr.Dataset(coords=space.coords)))


def _without_extras(given: xr.Dataset) -> xr.Dataset:
    """Drop times and cell bounds. Of a WRF file, keep only the positions of the mass points."""
    given = given.isel({dim: 0 for dim in given.dims if "time" in str(dim).lower()}, drop=True)
    for names in _WRF_POSITIONS:
        if {*names} <= given.variables.keys():
            lon, lat = ((given[name].dims, given[name].values) for name in names)
            return xr.Dataset(coords={"lon": lon, "lat": lat})
    bounds = [str(each.attrs.get("bounds", each.encoding.get("bounds"))) for each in given.variables.values()]
    return given.drop_vars(bounds, errors="ignore")


def _own_frame(given: xr.Dataset, space: Space) -> xr.Dataset:
    coords: dict[Hashable, xr.Variable] = {}
    for axis, dim in space.dims.items():
        if dim in given.variables:
            own = xr.decode_cf(xr.Dataset({"axis": given[dim].variable.to_base_variable()}))["axis"]
            values = own.values[space.orders[axis]].astype(own.dtype.newbyteorder("="))
            coords[dim] = xr.Variable(
                dim, values, {key: own.attrs[key] for key in _AXIS_ATTRS if key in own.attrs}
            )
    for name, (axes, values) in space.coords.items():
        dims = [space.dims[axis] for axis in axes]
        axis_values = coords[dims[0]].values if len(dims) == 1 and dims[0] in coords else np.nan
        if np.allclose((axis_values - values + 180) % 360, 180):
            coords[dims[0]].attrs.update(POINT_ATTRS[name])
        else:
            coords[name] = xr.Variable(dims, values, POINT_ATTRS[name])
    return xr.Dataset(coords=coords)
