"""Finding a field's axes, and putting them in canonical order."""

import unicodedata
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from glst.errors import GlstError
from glst.sources.daily import DAY
from glst.sources.quantities import fold

_SIGNS = {
    "lat": {"lat", "latitude", "degrees_north", "degree_north"},
    "lon": {"lon", "longitude", "degrees_east", "degree_east"},
    "time": {"time", "valid_time", "date"},
    "lake": {"lake"},
}


class Axis(NamedTuple):
    dim: str  # the name in the file
    labels: np.ndarray  # canonical
    order: np.ndarray  # where each label lies in the file


def lake_name(name: Any) -> str:
    text = name.decode() if isinstance(name, bytes) else str(name)
    return " ".join(unicodedata.normalize("NFKC", text).lower().split()).removeprefix("lake ")


def arrange(
    field: xr.DataArray, dataset: xr.Dataset, label: str, timed: bool
) -> tuple[xr.Variable, dict[str, Axis]]:
    """The field with its dimensions in canonical order and no others, and its axes by canonical name."""
    found = {axis: _coordinate(axis, field, dataset) for axis in _SIGNS}
    axes = {"time": _time_axis(found["time"], dataset, label)} if timed else {}
    axes |= _space_axes(found["lat"], found["lon"], found["lake"], label)
    dims = [axis.dim for axis in axes.values()]
    extra = [dim for dim in field.dims if dim not in dims]
    if large := [dim for dim in extra if field.sizes[dim] != 1]:
        raise GlstError(
            f"{label} has {field.sizes[large[0]]} values along {large[0]!r}. Select one, or give a "
            "latitude-longitude grid with its coordinates: stations and projected grids are not read yet."
        )
    if not field.size or not dims:
        raise GlstError(f"{label} has no {'values' if dims else 'grid'}. Check the selection that made it.")
    variable = field.variable.isel(dict.fromkeys(extra, 0))
    if absent := [dim for dim in dims if dim not in variable.dims]:  # left as scalars by a selection
        variable = (variable if variable.chunks else variable.chunk()).set_dims([*absent, *variable.dims])
    return variable, axes


def _coordinate(axis: str, field: xr.DataArray, dataset: xr.Dataset) -> xr.DataArray | None:
    def describes(name: Any, variable: xr.Variable) -> bool:
        signs = {fold(name), fold(variable.attrs.get("standard_name")), fold(variable.attrs.get("units"))}
        return bool(signs & _SIGNS[axis]) and set(variable.dims) <= set(field.dims)

    names = [name for name, variable in dataset.variables.items() if describes(name, variable)]
    # A forecast's `time` is when it began.
    names.sort(key=lambda name: (name != "valid_time", -dataset.variables[name].ndim))
    return dataset[names[0]] if names else None


def _dim(coordinate: xr.DataArray, axis: str) -> str:
    return str(coordinate.dims[0]) if coordinate.ndim else axis


def _space_axes(
    lat: xr.DataArray | None, lon: xr.DataArray | None, lake: xr.DataArray | None, label: str
) -> dict[str, Axis]:
    gridded = any(each is not None and each.ndim for each in (lat, lon))
    if lake is not None and (lake.dims == ("lake",) or not (lake.ndim or gridded)):
        names = np.array([lake_name(name) for name in lake.values.ravel()], dtype=object)
        return {"lake": _sorted_axis("lake", names, label)}
    if lat is None or lon is None or lat.ndim == lon.ndim == 0:
        return {}
    if lat.ndim > 1 or lon.ndim > 1 or lat.dims == lon.dims:
        kind = "stations or mesh nodes" if lat.ndim == 1 else "a curvilinear or projected grid"
        raise GlstError(
            f"{label} is on {kind}, which glst does not read yet. Regrid it to latitude-longitude."
        )
    north, east = _degrees(lat, 90, label), _degrees(lon, 720, label)
    return {
        "lat": _sorted_axis(_dim(lat, "lat"), north, label),
        "lon": _lon_axis(_dim(lon, "lon"), east, label),
    }


def _degrees(coordinate: xr.DataArray, limit: float, label: str) -> np.ndarray:
    attrs = coordinate.attrs
    values = coordinate.values.ravel().astype(float) * attrs.get("scale_factor", 1) + attrs.get(
        "add_offset", 0
    )
    units = fold(attrs.get("units", "degrees"))
    if (
        not (np.abs(values) <= limit).all()
        or not units.startswith(("deg", "°"))
        or units.endswith(("west", "south"))
    ):
        raise GlstError(f"{label}: {coordinate.name} is not in degrees north or east. Correct its values.")
    return values


def _sorted_axis(dim: str, values: np.ndarray, label: str) -> Axis:
    labels, order, counts = np.unique(values, return_index=True, return_counts=True)
    if (counts > 1).any():
        raise GlstError(f"{label} has {labels[counts > 1][0]} twice along {dim!r}. Remove one.")
    return Axis(dim, labels, order)


def _lon_axis(dim: str, east: np.ndarray, label: str) -> Axis:
    _, east, order = _sorted_axis(dim, east, label)
    once = east < east[:1] + 360 - 1e-4  # a global grid may repeat its first meridian
    east, order = east[once], order[once]
    turns = np.floor((east + 180) / 360)
    wrapped = np.sort(east - 360 * turns)
    gaps = np.diff(wrapped)
    if gaps.size and gaps.max() > 1.5 * (wrapped[0] + 360 - wrapped[-1]):  # a region across the date line
        turns -= east - 360 * turns <= wrapped[gaps.argmax()]
    _, labels, position = _sorted_axis(dim, east - 360 * turns, label)
    return Axis(dim, labels, order[position])


def same_axis(one: np.ndarray, other: np.ndarray) -> bool:
    """Equal, but for the last digits of a coordinate."""
    if one.shape != other.shape or one.dtype == object:
        return np.array_equal(one, other)
    tolerance = np.clip(0.02 * np.diff(one).min(initial=1), 5e-5, 1e-3)
    return np.allclose(one, other, rtol=0, atol=tolerance)


def _time_axis(time: xr.DataArray | None, dataset: xr.Dataset, label: str) -> Axis:
    if time is None or time.ndim > 1:
        raise GlstError(f"{label} has no single time axis. Give it one coordinate of dates, named `time`.")
    stamps = _dates(time, time, label).ravel()
    bounds = time.attrs.get("bounds", time.encoding.get("bounds"))
    if isinstance(bounds, str) and bounds in dataset.variables:
        start, end = _dates(dataset[bounds], time, label).reshape(-1, 2).T
        if (end - start > 1.5 * DAY).any():
            raise GlstError(f"{label} holds means over more than a day, such as months. Give daily values.")
        # A mean stamped at the end of its interval belongs to the day before midnight.
        stamps = np.where((start <= stamps) & (stamps <= end), start + (end - start) / 2, stamps)
    return Axis(_dim(time, "time"), stamps, np.arange(stamps.size))


def _dates(values: xr.DataArray, time: xr.DataArray, label: str) -> np.ndarray:
    attrs = {key: time.attrs[key] for key in ("units", "calendar") if key in time.attrs}
    first = next(values.values.flat, None)  # a cftime object knows its calendar
    calendar = str(attrs.get("calendar", getattr(first, "calendar", "standard")))
    if calendar.lower() not in ("standard", "gregorian", "proleptic_gregorian"):
        raise GlstError(
            f"{label} is in the {calendar} calendar, which glst does not read yet. "
            "Convert it with xarray's `convert_calendar`."
        )
    try:
        dates = xr.coders.CFDatetimeCoder().decode(xr.Variable(values.dims, values.values, attrs)).values
    except (ValueError, OverflowError):
        dates = values.values
    if dates.dtype.kind != "M" or np.isnat(dates).any():
        raise GlstError(
            f"{label}: {values.name} does not hold a date at every step. "
            "Give datetime64 values in UTC, or numbers with units such as 'days since 1970-01-01'."
        )
    # To the millisecond: times stored as floats may fall a hair short of midnight.
    return (dates + np.timedelta64(500, "us")).astype("datetime64[ms]").astype("datetime64[ns]")
