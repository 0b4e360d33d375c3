"""Where a field's values lie: on a regular grid, on any other, at stations, or by lake."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from glst.errors import GlstError
from glst.sources.cf.cells import is_global
from glst.sources.cf.quantities import fold
from glst.sources.lakes import lake_key, lake_names

Box = tuple[float, float, float, float]  # west, south, east, north, in degrees
_SIGNS = {
    "lat": {"lat", "latitude", "degrees_north", "degree_north"},
    "lon": {"lon", "longitude", "degrees_east", "degree_east"},
    "lake": {"lake"},
    "station": {"station", "station_id", "timeseries_id"},
    "y": {"y", "ydim", "projection_y_coordinate", "grid_latitude"},
    "x": {"x", "xdim", "projection_x_coordinate", "grid_longitude"},
}
_MARGIN_CELLS = 8  # round a box: as far as any interpolation reaches


class Space(NamedTuple):
    dims: dict[str, str]  # the file's name for each canonical dimension
    orders: dict[str, np.ndarray]  # where each canonical position lies in the file
    coords: dict[str, tuple[tuple[str, ...], np.ndarray]]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.orders.values()))

    def select(self, **positions: np.ndarray) -> "Space":
        kept = {dim: positions.get(dim, np.arange(len(order))) for dim, order in self.orders.items()}
        return Space(
            self.dims,
            {dim: order[kept[dim]] for dim, order in self.orders.items()},
            {
                name: (dims, values[np.ix_(*(kept[dim] for dim in dims))])
                for name, (dims, values) in self.coords.items()
            },
        )

    def matches(self, other: "Space") -> bool:
        if "lake" in self.coords and "lake" in other.coords:
            return np.array_equal(_lake_keys(self.coords["lake"][1]), _lake_keys(other.coords["lake"][1]))
        return (self.shape, list(self.coords)) == (other.shape, list(other.coords)) and all(
            same_axis(values, other.coords[name][1]) for name, (_, values) in self.coords.items()
        )


def same_axis(one: np.ndarray, other: np.ndarray) -> bool:
    """Equal, but for the last digits of a coordinate."""
    if one.shape != other.shape or one.dtype == object:
        return np.array_equal(one, other)
    tolerance = np.clip(0.02 * np.abs(np.diff(one)).min(initial=1), 5e-5, 1e-3)
    return np.allclose(one, other, rtol=0, atol=tolerance, equal_nan=True)


def space_of(field: xr.DataArray, dataset: xr.Dataset, label: str) -> Space:
    lat, lon, lake, station, y, x = (_coordinate(axis, field, dataset) for axis in _SIGNS)
    placed = any(each is not None and each.ndim for each in (lat, lon))
    if lake is not None and (lake.dims == ("lake",) or not (lake.ndim or placed)):
        names = np.array(lake_names(lake.values.ravel(), label), object)
        _, order = _sorted(_lake_keys(names), "lake", label)
        return _regular({"lake": ("lake", names[order], order)})
    if not placed and y is not None and x is not None and y.ndim == x.ndim == 1:
        return _curvilinear(*_unprojected(y, x, field, dataset, label), (_dim(y), _dim(x)), label)
    if lat is None or lon is None or not (placed or station is not None):
        return Space({}, {}, {})
    north, east = _degrees(lat, 90, label), _degrees(lon, 720, label)
    if lat.ndim == lon.ndim == 2 and set(lat.dims) == set(lon.dims):
        east = east if lon.dims == lat.dims else east.T
        return _swath(north, east, (str(lat.dims[0]), str(lat.dims[1])), label)
    if lat.ndim > 1 or lon.ndim > 1:
        raise GlstError(
            f"{label}: {lat.name} has the dimensions {lat.dims}. Give positions that do not move."
        )
    if lat.dims == lon.dims:
        return _stations(north.ravel(), east.ravel(), station, _dim(lat, "station"), label)
    return _grid(north.ravel(), east.ravel(), (_dim(lat, "lat"), _dim(lon, "lon")), label)


def unplaced_cells(field: xr.DataArray, dataset: xr.Dataset, space: Space) -> list[int]:
    """The numbers of the cells of `space` to which the file gives no position. Their values are not used."""
    lat, lon = (_coordinate(axis, field, dataset) for axis in ("lat", "lon"))
    if lat is None or lon is None or lat.ndim != 2 or len(space.dims) != 2:
        return []
    north, east = (_unpacked(each.transpose(*space.dims.values())) for each in (lat, lon))
    return np.flatnonzero(np.isnan(north + east)[np.ix_(*space.orders.values())]).tolist()


def within(space: Space, box: Box | None) -> Space:
    """The part of a grid that places in the box depend on. A grid that misses the box is left whole."""
    if box is None or len(space.dims) != 2:
        return space
    west, south, east, north = box
    lat, lon = space.coords["lat"][1], space.coords["lon"][1]
    lon = lon - 360 * np.round((lon - (west + east) / 2) / 360)
    beyond = [np.abs(lat - lat.clip(south, north)), np.abs(lon - lon.clip(west, east))]
    if lat.ndim == 2:
        beyond = [np.hypot(*beyond).min(axis=axis) for axis in (1, 0)]
    if max(each.min() for each in beyond) > 3:
        return space
    nearest = (np.flatnonzero(each == each.min()) for each in beyond)
    spans = (
        np.arange(max(0, near[0] - _MARGIN_CELLS), min(size, near[-1] + 1 + _MARGIN_CELLS))
        for near, size in zip(nearest, space.shape, strict=True)
    )
    rows, columns = spans
    if lat.ndim == 1 and is_global(space.coords["lon"][1]) and {columns[0], columns[-1]} & {0, len(lon) - 1}:
        columns = np.arange(len(lon))  # the neighbours at one end of the axis are at its other end
    return space.select(**dict(zip(space.dims, (rows, columns), strict=True)))


def _lake_keys(names: np.ndarray) -> np.ndarray:
    return np.array([lake_key(name) for name in names], object)


def _text(name: Any) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)


def _coordinate(axis: str, field: xr.DataArray, dataset: xr.Dataset) -> xr.DataArray | None:
    def describes(name: Any, variable: xr.Variable) -> bool:
        signs = {
            fold(name),
            *(fold(variable.attrs.get(key)) for key in ("standard_name", "units", "cf_role")),
        }
        dims = variable.dims[:-1] if variable.dtype == "S1" else variable.dims
        rotated = axis in ("lat", "lon") and any(sign.startswith("grid_l") for sign in signs)
        return bool(signs & _SIGNS[axis]) and set(dims) <= set(field.dims) and not rotated

    names = [name for name, variable in dataset.variables.items() if describes(name, variable)]
    if not names:
        return None
    found = dataset[max(names, key=lambda name: dataset.variables[name].ndim)]
    if found.dtype == "S1" and found.ndim:  # netCDF-3 keeps text a letter at a time
        return xr.DataArray(np.array(found.values).view(f"S{found.shape[-1]}")[..., 0], dims=found.dims[:-1])
    return found


def _dim(coordinate: xr.DataArray, if_scalar: str = "") -> str:
    return str(coordinate.dims[0]) if coordinate.ndim else if_scalar


def _unpacked(coordinate: xr.DataArray) -> np.ndarray:
    attrs, stored = coordinate.attrs, coordinate.values
    codes = (np.ravel(attrs.get(key, [])) for key in ("_FillValue", "missing_value"))
    fills = [fill for each in codes if each.dtype.kind in "iuf" for fill in each]
    values = np.where(np.isin(stored, fills), np.nan, stored.astype(float))
    return values * attrs.get("scale_factor", 1) + attrs.get("add_offset", 0)


def _degrees(coordinate: xr.DataArray, limit: float, label: str) -> np.ndarray:
    values, units = _unpacked(coordinate), fold(coordinate.attrs.get("units", "degrees"))
    if (
        (np.abs(values) > limit).any()
        or not units.startswith(("deg", "°"))
        or units.endswith(("west", "south"))
    ):
        raise GlstError(f"{label}: {coordinate.name} is not in degrees north or east. Correct its values.")
    return values


def _sorted(values: np.ndarray, dim: str, label: str) -> tuple[np.ndarray, np.ndarray]:
    labels, order, counts = np.unique(values, return_index=True, return_counts=True)
    if (counts > 1).any():
        raise GlstError(f"{label} has {labels[counts > 1][0]} twice along {dim!r}. Remove one.")
    return labels, order


def _regular(axes: dict[str, tuple[str, np.ndarray, np.ndarray]]) -> Space:
    return Space(
        {name: dim for name, (dim, _, _) in axes.items()},
        {name: order for name, (_, _, order) in axes.items()},
        {name: ((name,), labels) for name, (_, labels, _) in axes.items()},
    )


def _grid(north: np.ndarray, east: np.ndarray, dims: tuple[str, str], label: str) -> Space:
    _require_positions(north, east, label)
    east, order = _sorted(east, dims[1], label)
    once = east < east[:1] + 360 - 1e-4  # a global grid may repeat its first meridian
    east, order = east[once], order[once]
    turns = np.floor((east + 180) / 360)
    wrapped = np.sort(east - 360 * turns)
    gaps = np.diff(wrapped)
    if gaps.size and gaps.max() > 1.5 * (wrapped[0] + 360 - wrapped[-1]):  # a region across the date line
        turns -= east - 360 * turns <= wrapped[gaps.argmax()]
    east, position = _sorted(east - 360 * turns, dims[1], label)
    return _regular(
        {"lat": (dims[0], *_sorted(north, dims[0], label)), "lon": (dims[1], east, order[position])}
    )


def _require_positions(north: np.ndarray, east: np.ndarray, label: str) -> None:
    if not (np.isfinite(north).all() and np.isfinite(east).all()):
        raise GlstError(
            f"{label} has cells with no latitude or longitude. Cut the grid down to those that do."
        )


def _swath(north: np.ndarray, east: np.ndarray, dims: tuple[str, str], label: str) -> Space:
    """A grid cut from a satellite's swath has no positions outside the area that was asked for."""
    placed = np.isfinite(north + east)
    if placed.all() or not placed.any():
        return _curvilinear(north, east, dims, label)
    rows, columns = (np.arange(at.min(), at.max() + 1) for at in np.nonzero(placed))
    north, east = north[np.ix_(rows, columns)], east[np.ix_(rows, columns)]
    middle = east[np.isfinite(east)][0]
    east = (east - middle + 180) % 360 - 180 + middle  # with no jump at the date line
    space = _curvilinear(_continued(north), _continued(east), dims, label)
    orders = {
        dim: kept[order] for (dim, order), kept in zip(space.orders.items(), (rows, columns), strict=True)
    }
    return space._replace(orders=orders)


def _continued(degrees: np.ndarray) -> np.ndarray:
    """Continue a coordinate from the nearest cell that has it, along the plane that fits all such cells."""
    from scipy.ndimage import distance_transform_edt  # slow to import, and seldom needed

    known, places = np.isfinite(degrees), np.indices(degrees.shape)
    slopes = np.linalg.lstsq(np.column_stack([*places[:, known], np.ones(known.sum())]), degrees[known])[0][
        :2
    ]
    nearest = distance_transform_edt(~known, return_distances=False, return_indices=True)
    return degrees[*nearest] + np.tensordot(slopes, places - nearest, 1)


def _curvilinear(north: np.ndarray, east: np.ndarray, dims: tuple[str, str], label: str) -> Space:
    if np.ptp(north, axis=1).max() < 1e-7 and np.ptp(east, axis=0).max() < 1e-7:
        return _grid(north[:, 0], east[0], dims, label)
    _require_positions(north, east, label)
    return Space(
        dict(zip("yx", dims, strict=True)),
        dict(zip("yx", map(np.arange, north.shape), strict=True)),
        {"lat": (("y", "x"), north), "lon": (("y", "x"), (east + 180) % 360 - 180)},
    )


def _stations(north: np.ndarray, east: np.ndarray, ids: xr.DataArray | None, dim: str, label: str) -> Space:
    if ids is None or ids.size != north.size:
        names = [f"{lat:.5f},{lon:.5f}" for lat, lon in zip(north, east, strict=True)]
    else:
        names = [_text(name).strip() for name in ids.values.ravel()]
    space = _regular({"station": (dim, *_sorted(np.array(names, object), dim, label))})
    order = space.orders["station"]
    positions = {"lat": north[order], "lon": (east[order] + 180) % 360 - 180}
    return space._replace(
        coords=space.coords | {name: (("station",), each) for name, each in positions.items()}
    )


def _unprojected(
    y: xr.DataArray, x: xr.DataArray, field: xr.DataArray, dataset: xr.Dataset, label: str
) -> tuple[np.ndarray, np.ndarray]:
    """Latitude and longitude from the field's `grid_mapping`."""
    import pyproj  # slow to import, and seldom needed

    mapping = str(field.attrs.get("grid_mapping", field.encoding.get("grid_mapping"))).split(":")[0]
    try:
        crs = pyproj.CRS.from_cf(dataset[mapping].attrs)
    except (KeyError, pyproj.exceptions.CRSError):
        raise GlstError(
            f"{label} lies on {y.name} and {x.name}, with no `grid_mapping` that says where those are. "
            "Add one, or the latitude and longitude of every cell."
        ) from None
    scale = 1.0
    if crs.is_projected:
        metres = {"m": 1, "me": 1, "km": 1000, "ki": 1000}.get(fold(x.attrs.get("units", ""))[:2])
        if metres is None:
            raise GlstError(f"{label}: give {x.name} and {y.name} the units m or km.")
        scale = metres / crs.axis_info[0].unit_conversion_factor
    base = crs.source_crs if crs.is_derived else crs.geodetic_crs
    east, north = pyproj.Transformer.from_crs(crs, base, always_xy=True).transform(
        *np.meshgrid(_unpacked(x) * scale, _unpacked(y) * scale)
    )
    return north, east
