"""Ice cover at a cube's nodes, and the days on which it must be known."""

import numpy as np
import xarray as xr

from glst.archives import fetch
from glst.errors import GlstError
from glst.exports.selection import slabs
from glst.mesh.sampling import lake_nodes
from glst.mesh.weights import nearest_among
from glst.models.ice.charts import CHARTED, shares_on_nodes
from glst.period import Period, describe_days
from glst.sources import open_ice
from glst.sources.opening import SourceLike

FREEZING = 1.0  # degC. Under ice the target is 0 to 0.2, and a model is off by several tenths.


def with_ice(cube: xr.Dataset, source: SourceLike) -> xr.Dataset:
    """The cube with `ice`, a lazy fraction that is NaN where there is no chart."""
    mesh = cube.drop_dims("time")
    charts = open_ice(source, around=mesh)
    charted, exported = charts.indexes["time"], cube.indexes["time"]
    charts = charts.sel(time=charted.intersection(exported))
    if not charts.sizes["time"]:
        raise GlstError(
            f"The ice source covers {Period.spanning(charted)} and the export {Period.spanning(exported)}, "
            "so they have no date in common. Give a source for those days; or, if the lakes had no ice, "
            "leave out `ice` and ask for `open_water` (--open-water)."
        )
    fetch(charts)
    return cube.assign(ice=shares_on_nodes(charts, mesh).reindex(time=cube.time.values).variable.T)


def ice_cover(slab: xr.Dataset) -> np.ndarray:
    """A loaded slab's ice, as (day, node): the charts', carried into the bays; or else the cube's own."""
    own = slab.get("ice_concentration", slab.lst * np.nan).values / 100
    if "ice" not in slab:
        return own
    cover = slab.ice.values.copy()
    for nodes in lake_nodes(slab).values():
        lake, known = slab[["lon", "lat"]].isel(node=nodes), np.isfinite(cover[:, nodes])
        for day in np.flatnonzero((known.mean(axis=1) >= CHARTED) & ~known.all(axis=1)):
            cover[day, nodes] = cover[day, nodes][nearest_among(lake, known[day])]
    return np.where(np.isnan(cover), own, cover)


def refuse_unknown_surface(cube: xr.Dataset, open_water: bool) -> None:
    """Refuse a surface that is not known.

    A weather model would take a missing temperature from elsewhere, and would take ice for open water.
    """
    missing, unknown = [], []
    for _, slab in slabs(cube, "Checking"):
        missing.append(np.isnan(slab.lst.values).any(axis=1))
        unknown.append(((slab.lst.values < FREEZING) & np.isnan(ice_cover(slab))).any(axis=1))
    days = cube.indexes["time"]
    if (flags := np.concatenate(missing)).any():
        raise GlstError(
            f"The cube has no temperature on {describe_days(days, flags)}. Choose other days or lakes."
        )
    if (flags := np.concatenate(unknown)).any() and not open_water:
        cure = (
            "The ice source has no chart there and then. Give one that has"
            if "ice" in cube
            else "This cube has no ice. Give `ice`, such as glsea_ice, here or in the run file"
        )
        raise GlstError(
            f"Some water is below {FREEZING:g} C, and may be frozen, on {describe_days(days, flags)}. "
            f"{cure}; or ask for `open_water` (--open-water)."
        )
