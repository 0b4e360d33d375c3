"""Lake-wide means of a cube."""

import numpy as np
import xarray as xr

from glst.mesh.sampling import lake_nodes


def lake_means(cube: xr.Dataset) -> xr.Dataset:
    """Lazy, area-weighted `lst` as (time, lake), with its own 90% interval where the model gives one.

    The interval is for whole lakes: it is missing for a lake of which the cube holds only some nodes.
    """
    lakes = lake_nodes(cube)
    area = cube.area.reset_coords(drop=True)
    parts = [
        cube.lst.isel(node=nodes).weighted(area[nodes]).mean("node", skipna=False) for nodes in lakes.values()
    ]
    lst = xr.concat([part.reset_coords(drop=True) for part in parts], "lake").assign_coords(lake=list(lakes))
    means = xr.Dataset({"lst": lst.transpose(..., "lake")}, attrs=cube.attrs)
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
