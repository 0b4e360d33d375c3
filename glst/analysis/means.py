"""Lake-wide means of a cube."""

import numpy as np
import xarray as xr

from glst.mesh.sampling import lake_nodes


def lake_means(cube: xr.Dataset) -> xr.Dataset:
    """Lazy, area-weighted `lst` as (time, lake), with its own 90% interval where the model gives one.

    The interval is for whole lakes: it is missing for a lake of which the cube holds only some nodes.
    """
    lakes, area = lake_nodes(cube), cube.area.values
    means = xr.Dataset({"lst": area_means(cube.lst, cube)}, attrs=cube.attrs)
    means = means.assign_coords({name: each for name, each in cube.coords.items() if each.dims == ("time",)})
    means.lst.attrs = {
        "long_name": "lake-wide mean surface temperature",
        "units": cube.lst.attrs.get("units", ""),
    }
    if "lake_mean_margin" not in cube.coords:
        return means
    index = [cube.basin.values.tolist().index(lake) for lake in lakes]
    whole = np.isclose(cube.basin_area.values[index], [area[nodes].sum() for nodes in lakes.values()])
    margin = cube.lake_mean_margin.transpose(..., "basin").values[..., index] * np.where(whole, 1, np.nan)
    return means.assign(
        lst_lower=(means.lst - margin).clip(min=xr.where(means.lst < 0, -np.inf, 0)),
        lst_upper=means.lst + margin,
    )


def area_means(field: xr.DataArray, mesh: xr.Dataset) -> xr.DataArray:
    """With `lake` last, in place of `node`. A lake that lacks a value at any node has none."""
    lakes, values = lake_nodes(mesh), field.variable.transpose(..., "node")
    shares = (mesh.area.values[nodes] / mesh.area.values[nodes].sum() for nodes in lakes.values())
    parts = [
        np.tensordot(values.data[..., nodes], own.astype(np.float32), 1)
        for nodes, own in zip(lakes.values(), shares, strict=True)
    ]
    coords = {dim: field[dim].variable for dim in values.dims[:-1] if dim in field.coords}
    return xr.DataArray(
        np.stack(parts, -1), {**coords, "lake": list(lakes)}, [*values.dims[:-1], "lake"], attrs=field.attrs
    )
