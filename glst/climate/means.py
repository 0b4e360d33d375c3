"""Lake-wide means of a cube."""

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.series import refuse_path
from glst.cube.error_record import EXTRAPOLATION
from glst.cube.variables import ICE_VARIABLES, VARIABLES, variables_in, with_bounds
from glst.errors import GlstError
from glst.mesh.sampling import has_one_node_a_lake, lake_nodes
from glst.models.ice.distribution import ALL_OR_NOTHING, ice_variables
from glst.screening.freezing import freezing_points


def lake_means(cube: xr.Dataset) -> xr.Dataset:
    """Average a cube over each lake, with every node weighted by its area.

    Parameters
    ----------
    cube : xarray.Dataset
        A reconstruction, from `reconstruct` or `open_cube`.

    Returns
    -------
    xarray.Dataset
        `lst` in degC on (time, lake), lazy if the cube is. It is missing on a day when any node of the lake
        is missing. If the model gives intervals, `lst_lower` and `lst_upper` are the 90% interval of the
        lake's mean. They are missing for a lake of which the cube holds only some nodes. Any ice is given
        likewise, with the interval and the probability of the whole lake's cover.

    Examples
    --------
    >>> import glst, xarray as xr
    >>> nodes = {"lake": ["erie", "erie"], "area": [3.0, 1.0], "lat": [42.0, 42.1]}
    >>> coords = {name: ("node", values) for name, values in nodes.items()}
    >>> cube = xr.Dataset({"lst": (("time", "node"), [[10.0, 14.0]])}, coords)
    >>> glst.lake_means(cube).lst.sel(lake="erie").values
    array([11.])
    """
    refuse_path(cube)
    if not isinstance(cube, xr.Dataset) or "node" not in cube.dims:
        raise GlstError("Lake means need the whole cube on its mesh, and not one array of it or a grid.")
    lakes = lake_nodes(cube)
    # The mean of an interval's ends is no interval of the mean.
    averaged = [
        "lst",
        *(name for name in variables_in(cube) if name != "lst" and not VARIABLES[name].bound_of),
    ]
    means = xr.Dataset({name: area_means(cube[name], cube) for name in averaged}, attrs=cube.attrs)
    means = means.assign_coords({name: each for name, each in cube.coords.items() if each.dims == ("time",)})
    means.coords["lat"] = area_means(cube.lat, cube).variable  # `crossing_dates` needs the hemisphere
    means.coords["freezing_point"] = (
        "lake",
        freezing_points(cube)[[nodes.start for nodes in lakes.values()]],
        {"units": "degC"},
    )
    means.lst.attrs = {
        "long_name": "lake-wide mean surface temperature",
        "units": cube.lst.attrs.get("units", ""),
    }
    means = _with_errors_of_lakes(means, cube) if "lake_error_size" in cube.coords else means
    means = _with_ice_of_lakes(means, cube) if "ice_probability" in means else means
    if "lake_mean_margin" not in cube.coords:
        bounds = [name for name in with_bounds("lst")[1:] if name in cube and has_one_node_a_lake(cube)]
        return means.assign({name: area_means(cube[name], cube) for name in bounds})
    index, whole = _basins(cube)
    margin = cube.lake_mean_margin.transpose(..., "basin").values[..., index] * np.where(whole, 1, np.nan)
    return means.assign(
        lst_lower=(means.lst - margin).clip(
            min=xr.where(means.lst < means.freezing_point - 0.01, -np.inf, means.freezing_point)
        ),
        lst_upper=means.lst + margin,
    )


def _basins(cube: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Each lake's place along `basin`, and whether the cube holds all of its nodes."""
    lakes, area = lake_nodes(cube), cube.area.values
    index = pd.Index(cube.basin.values).get_indexer(list(lakes))
    return index, np.isclose(cube.basin_area.values[index], [area[nodes].sum() for nodes in lakes.values()])


def _with_errors_of_lakes(means: xr.Dataset, cube: xr.Dataset) -> xr.Dataset:
    """Carry over the cube's record of its model's errors. Part of a lake has no record of its own."""
    index, whole = _basins(cube)
    names = {
        "error_size": "lake_error_size",
        "error_persistence": "error_persistence",
        EXTRAPOLATION: EXTRAPOLATION,
    }
    for name, own in names.items():
        if own in cube.coords and whole.all():
            values = cube[own].variable.isel(basin=index).compute()
            means.coords[name] = (
                ["lake" if dim == "basin" else dim for dim in values.dims],
                values.values,
                values.attrs,
            )
    return means


def _with_ice_of_lakes(means: xr.Dataset, cube: xr.Dataset) -> xr.Dataset:
    """The interval of a lake's cover, and its chance of 15%, are not the means of its nodes'."""
    if has_one_node_a_lake(cube):
        return means.assign({name: area_means(cube[name], cube) for name in ICE_VARIABLES if name in cube})
    if "ice_spread" not in cube.coords or "ice_concentration" not in cube or not _basins(cube)[1].all():
        return means.drop_vars("ice_probability")
    spread = xr.DataArray(cube.ice_spread.values[_basins(cube)[0]], dims="lake")
    is_whole = spread > ALL_OR_NOTHING
    expected = means.ice_probability.where(is_whole, means.ice_concentration / 100)
    found = xr.apply_ufunc(
        lambda *arrays: tuple(ice_variables(*arrays).values()),
        *(expected.fillna(0), spread, is_whole),
        output_core_dims=[[]] * len(ICE_VARIABLES),
        dask="parallelized",
        output_dtypes=[np.float32] * len(ICE_VARIABLES),
        keep_attrs=False,
    )
    _, lower, upper, probability = (each.where(expected.notnull()) for each in found)
    cover = means.ice_concentration
    arrays = {
        "ice_lower": np.minimum(lower, cover),
        "ice_upper": np.maximum(upper, cover),
        "ice_probability": probability,
    }
    return means.assign(
        {name: each.assign_attrs(VARIABLES[name].attributes_of_lakes) for name, each in arrays.items()}
    )


def area_means(field: xr.DataArray, mesh: xr.Dataset) -> xr.DataArray:
    """Area-weighted means, with `lake` in place of `node`. A missing node makes its lake's mean missing."""
    lakes, values = lake_nodes(mesh), field.variable.transpose(..., "node")
    coords = {dim: field[dim].variable for dim in values.dims[:-1] if dim in field.coords}
    labels = {**coords, "lake": list(lakes)}, [*values.dims[:-1], "lake"]
    if len(lakes) == values.shape[-1]:
        return xr.DataArray(values.data.astype(float), *labels, attrs=field.attrs)
    member = mesh.lake.values[:, None] == np.array(list(lakes), object)
    shares = member * mesh.area.values[:, None] / (mesh.area.values @ member)
    if values.chunks:
        axes, weights = tuple(range(values.ndim)), da.from_array(shares, (values.chunks[-1], -1))
        parts = da.blockwise(
            *(_lake_sums, (*axes, -1), values.data, axes, weights, (axes[-1], -1)),
            adjust_chunks={axes[-1]: 1},
            meta=np.empty((0,) * (values.ndim + 1)),
        )
        means = parts.sum(axis=-2, split_every=64)
    else:
        means = _lake_sums(values.values, shares)[..., 0, :]
    return xr.DataArray(means, *labels, attrs=field.attrs)


def _lake_sums(block: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Weighted sums on (..., 1, lake). Each lake is summed alone, so that its gaps do not spread."""
    sums = np.zeros((*block.shape[:-1], 1, shares.shape[1]))
    for lake in np.flatnonzero(shares.any(axis=0)):
        own = np.flatnonzero(shares[:, lake])
        nodes = slice(own[0], own[-1] + 1)
        sums[..., 0, lake] = block[..., nodes] @ shares[nodes, lake]
    return sums
