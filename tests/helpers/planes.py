"""A cube whose temperature is a known plane in each of two lakes: a ring, and a pond close beside it."""

from functools import cache

import numpy as np
import pandas as pd
import shapely

import glst

ISLAND = shapely.box(-84.2, 45.07, -84.1, 45.13)
OUTLINES = {
    "ring": shapely.box(-84.3, 45.0, -84.0, 45.2).difference(ISLAND),
    "=pond": shapely.box(-83.98, 45.0, -83.8, 45.1),
}


@cache
def mesh():
    return glst.mesh_from_outlines(OUTLINES, coast_km=2, offshore_km=3)


def truth(days, lon, lat):
    """As (day, ...). The pond is 10 C warmer, so that any mixing of the lakes shows."""
    lon, lat = np.broadcast_arrays((np.asarray(lon) + 180) % 360 - 180, lat)
    plane = 8 + 10 * (lon + 84) + 20 * (lat - 45) + 10 * (lon > -83.99)
    return np.add.outer(pd.DatetimeIndex(days).day.to_numpy() / 10, plane)


def cube(days=5, first="2011-06-28"):
    time = pd.date_range(first, periods=days)
    lst = truth(time, mesh().lon, mesh().lat).astype("f4")
    fields = {"lst": lst, "lst_lower": lst - 1, "lst_upper": lst + 2}
    fields = {name: (("time", "node"), values, {"units": "degC"}) for name, values in fields.items()}
    return mesh().assign(fields).assign_coords(time=time).assign_attrs(model="planes", synthetic="yes")


def inland_km(lon, lat):
    """Roughly how far from the mesh's triangles; negative in them."""
    points = shapely.points(*np.broadcast_arrays((np.asarray(lon) + 180) % 360 - 180, lat))
    nodes = np.column_stack([mesh().lon, mesh().lat])
    water = shapely.union_all(shapely.polygons(nodes[mesh().face_nodes]))
    return 90 * shapely.distance(points, water.boundary) * np.where(shapely.contains(water, points), -1, 1)


def assert_known(values, days, lon, lat, tolerance=2e-3):
    """The truth on all the water, and nothing on land."""
    values, inland = np.asarray(values), inland_km(lon, lat)
    assert (inland < -0.002).sum() > 10
    assert np.isfinite(values[:, inland < -0.002]).all()
    assert np.isnan(values[:, inland > 0.002]).all()
    assert np.nanmax(np.abs(values - truth(days, lon, lat))) < tolerance
