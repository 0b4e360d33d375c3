"""Maps of a field on the mesh."""

from typing import Any

import cmocean
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.tri import Triangulation

from glst.errors import GlstError


def plot_map(field: xr.DataArray, mesh: xr.Dataset, ax: Axes | None = None, **style: Any) -> Collection:
    """Draw one value a node, such as `cube.lst.sel(time="2012-08-01")`. A cube serves as `mesh`.

    `style` goes to matplotlib's `tripcolor`.
    """
    if "face_nodes" not in mesh.variables:
        raise GlstError("This mesh has no triangles to draw. Plot a lake-means cube as time series.")
    if dict(field.sizes) != {"node": mesh.sizes["node"]}:
        raise GlstError(
            f"A map needs one value for each of {mesh.sizes['node']} nodes, not {dict(field.sizes)}."
        )
    ax = ax or plt.subplots(figsize=(9, 5.2), layout="constrained")[1]
    values, faces = field.values, mesh.face_nodes.values
    triangles = Triangulation(
        mesh.lon.values, mesh.lat.values, faces, mask=np.isnan(values[faces]).any(axis=1)
    )
    drawn = ax.tripcolor(triangles, values, **{"shading": "gouraud", "cmap": cmocean.cm.thermal, **style})
    ax.set(
        aspect=1 / np.cos(np.radians(mesh.lat.values.mean())), xlabel="Longitude (°E)", ylabel="Latitude (°N)"
    )
    units = field.attrs.get("units", "").replace("degC", "°C")
    label = field.attrs.get("long_name", field.name or "")
    ax.figure.colorbar(drawn, ax=ax, label=f"{label} ({units})" if units else label, shrink=0.8)
    return drawn
