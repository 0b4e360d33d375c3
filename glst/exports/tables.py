"""Daily series as CSV: lakes' means, or the temperature at named places."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.means import lake_means
from glst.cube.variables import VARIABLES, variables_in
from glst.errors import GlstError
from glst.exports.points import BUOYS, Points, read_points
from glst.exports.selection import slabs
from glst.io.csv_files import write_csv
from glst.io.folders import replacing
from glst.mesh.locate import heaviest_nodes, located_weights
from glst.mesh.sampling import interpolate_cells, lake_nodes
from glst.sources.products.ndbc import POSITIONS

MOST_ROWS = 5_000_000


def write_means(cube: xr.Dataset, path: Path) -> None:
    _refuse_too_long(cube, len(lake_nodes(cube)), "lakes")
    means = xr.concat([lake_means(slab) for _, slab in slabs(cube, "Exporting", years_at_once=True)], "time")
    _write(cube, means, pd.DataFrame({"lake": means.lake.values}), path)


def write_points(cube: xr.Dataset, points: Points, path: Path) -> None:
    all_buoys = isinstance(points, str) and points == BUOYS
    places = read_points(
        {name: {"lat": lat, "lon": lon} for name, (lat, lon) in POSITIONS.items()} if all_buoys else points
    )
    _refuse_too_long(cube, len(places), "points")
    weights, afloat = located_weights(cube, places.lon, places.lat)
    if len(afloat) < (1 if all_buoys else len(places)):
        ashore = places.drop(afloat)
        shown = [
            f"{name} (lon {lon:g}, lat {lat:g})" for name, lon, lat in ashore.head(5).itertuples(index=False)
        ]
        raise GlstError(
            f"{len(ashore)} of the points lie on land, or outside the lakes exported: {', '.join(shown)}. "
            "Move them into the water, or leave them out. Longitudes west of Greenwich are negative."
        )
    places = places.iloc[afloat].assign(lake=cube.lake.values[heaviest_nodes(weights)])
    parts = [
        xr.Dataset(
            {name: (("time", "point"), interpolate_cells(weights, slab[name].values.T).T) for name in slab}
        )
        for _, slab in slabs(cube, "Exporting", years_at_once=True)
    ]
    _write(cube, xr.concat(parts, "time"), places, path)


def _refuse_too_long(cube: xr.Dataset, count: int, what: str) -> None:
    if count * cube.sizes["time"] > MOST_ROWS:
        raise GlstError(
            f"The table would pass {MOST_ROWS:,} rows. Choose fewer {what} or days, or export netCDF."
        )


def _write(cube: xr.Dataset, series: xr.Dataset, places: pd.DataFrame, path: Path) -> None:
    """A row for each day and place, with the cube's warnings about that day."""
    days = cube.indexes["time"].strftime("%Y-%m-%d")
    table = pd.DataFrame({"date": days}).merge(places, how="cross")
    for name in variables_in(series):
        variable = VARIABLES[name]
        decimals = 1 - math.floor(math.log10(variable.step))
        units = cube.get(name, cube.lst).attrs.get("units", variable.units)  # a mean has bounds of its own
        table[f"{name} [{units}]"] = series[name].values.astype(float).ravel().round(decimals)
    if "forcing_filled" in cube.coords:
        table["forcing_filled"] = np.repeat(cube.forcing_filled.values, len(places))
    if "forcing_unfamiliar" in cube.coords:
        table["forcing_unfamiliar"] = cube.forcing_unfamiliar.sel(basin=places.lake.tolist()).values.ravel()
    if "lake_unfamiliar" in cube.coords:
        table["lake_unfamiliar"] = np.tile(cube.lake_unfamiliar.sel(basin=places.lake.tolist()), len(days))
    if cube.attrs.get("scenario"):
        table["scenario"] = cube.scenario
    if "synthetic" in cube.attrs:
        table["synthetic"] = True
    with replacing(path) as partial:
        write_csv(table, partial)
