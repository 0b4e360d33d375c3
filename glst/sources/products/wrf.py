"""WRF's output. Its times are text, its positions repeat at each time, and its winds follow the grid."""

import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import GlstError
from glst.sources.cf.quantities import AIR, LATENT, LONGWAVE, SENSIBLE, SHORTWAVE
from glst.sources.products.product import Product, StoredField

_STATES = {"T2": AIR, "PSFC": "surface_air_pressure"}
_FLUXES = {"SWDOWN": SHORTWAVE, "GLW": LONGWAVE, "LH": LATENT, "HFX": SENSIBLE}  # the last two are upward
_GRID = ("south_north", "west_east")
_MERCATOR = 3  # a value of MAP_PROJ, under which the grid's axes point east and north


def _rewrite(dataset: xr.Dataset, origin: str) -> xr.Dataset | None:
    if not {"XLAT", "XLONG"} <= dataset.variables.keys() or not {*_GRID} <= {*dataset.dims}:
        return None
    lat, lon = (_fixed(dataset.variables[name], origin) for name in ("XLAT", "XLONG"))
    stamps = _stamps(dataset, origin)
    result = dataset.drop_vars(["XLAT", "XLONG", "XTIME", "Times"], errors="ignore")
    result = result.assign_coords(lat=(_GRID, lat), lon=(_GRID, lon))
    if stamps is not None:
        result = result.drop_vars(["Time", "time"], errors="ignore").assign_coords(time=stamps)
    for name, standard in (_STATES | _FLUXES).items():
        if name in result:
            result[name] = result[name].assign_attrs(standard_name=standard)
    # Without this attribute, U10 and V10 would pass for ERA5's eastward and northward winds.
    result = result.assign_attrs(MAP_PROJ=dataset.attrs.get("MAP_PROJ", 0))
    return result.assign(_without_start(result) | _winds(result) | _water(result))


def _fixed(coordinate: xr.Variable, origin: str) -> np.ndarray:
    along = [dim for dim in coordinate.dims if dim not in _GRID]
    first, last = (coordinate.isel(dict.fromkeys(along, at)).transpose(*_GRID).values for at in (0, -1))
    if not np.allclose(first, last, rtol=0, atol=1e-4):
        raise GlstError(f"{origin} is of a nest that moves. Give the output of a domain that stays in place.")
    return first


def _stamps(dataset: xr.Dataset, origin: str) -> xr.Variable | None:
    """`Times` is exact. `XTIME` is a float32 count of minutes, and is used only in its absence."""
    if "Times" not in dataset.variables or dataset["Times"].dtype.kind not in "SUO":
        minutes = dataset.variables.get("XTIME")
        return minutes.to_base_variable() if minutes is not None and "time" not in dataset.variables else None
    times = dataset.variables["Times"]
    dims = times.dims[:-1] if times.dtype == "S1" else times.dims
    rows = np.asarray(times.values).reshape(*(times.sizes[dim] for dim in dims), -1).astype(str)
    try:
        stamps = pd.to_datetime(["".join(row) for row in np.atleast_2d(rows)], format="%Y-%m-%d_%H:%M:%S")
    except ValueError:
        raise GlstError(
            f"{origin}: `Times` does not hold dates. If WRF was stopped, leave this file out."
        ) from None
    return xr.Variable(dims, stamps.to_numpy("datetime64[ns]").reshape(rows.shape[:-1]))


def _lazy(dataset: xr.Dataset, name: str) -> xr.Variable:
    variable = dataset.variables[name]
    if variable.chunks:
        return variable
    chunks = {dim: -1 if dim in _GRID else "auto" for dim in variable.dims}
    return xr.Dataset({name: variable}).chunk(chunks, token=variable.encoding.get("version")).variables[name]


def _without_start(dataset: xr.Dataset) -> dict[str, xr.Variable]:
    """At the start of a run WRF writes zeros for the fluxes, which it has not yet computed."""
    start = pd.to_datetime(
        dataset.attrs.get("SIMULATION_START_DATE"), format="%Y-%m-%d_%H:%M:%S", errors="coerce"
    )
    time = dataset.variables.get("time")
    if time is None or time.dtype.kind != "M" or pd.isna(start) or not (time == start.to_datetime64()).any():
        return {}
    later = (time != start.to_datetime64()).to_base_variable()
    fluxes = {name: _lazy(dataset, name).where(later) for name in _FLUXES if name in dataset}
    return {name: xr.Variable(each.dims, each.data, dataset[name].attrs) for name, each in fluxes.items()}


def _winds(dataset: xr.Dataset) -> dict[str, xr.Variable]:
    """The speed, and the components too if the file says how its grid is turned."""
    if "U10" not in dataset or "V10" not in dataset:
        return {}
    along, across = _lazy(dataset, "U10"), _lazy(dataset, "V10")
    winds = {"wind_speed": (along**2 + across**2) ** 0.5}
    if "COSALPHA" in dataset and "SINALPHA" in dataset:
        cosine, sine = _lazy(dataset, "COSALPHA"), _lazy(dataset, "SINALPHA")
        winds |= {
            "eastward_wind": along * cosine - across * sine,
            "northward_wind": across * cosine + along * sine,
        }
    elif dataset.attrs.get("MAP_PROJ") == _MERCATOR:
        winds |= {"eastward_wind": along, "northward_wind": across}
    units = {"units": dataset["U10"].attrs.get("units", "m s-1")}
    return {name: xr.Variable(wind.dims, wind.data, units) for name, wind in winds.items()}


def _water(dataset: xr.Dataset) -> dict[str, xr.Variable]:
    """Over land `SST` is 0 K, or whatever the input had there."""
    if "SST" not in dataset:
        return {}
    sst = _lazy(dataset, "SST")
    is_water = (sst > 0) & (_lazy(dataset, "LANDMASK") == 0 if "LANDMASK" in dataset else True)
    return {"SST": xr.Variable(sst.dims, sst.where(is_water).data, dataset["SST"].attrs)}


def _is_wrf(field: StoredField) -> bool:
    return "output from wrf" in field.file_text("TITLE")


PRODUCT = Product(identifies=_is_wrf, rewrite=_rewrite)
