"""A mesh from a table that has a row for each lake."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import xarray as xr

from glst.errors import GlstError
from glst.mesh.outlines import select_lakes
from glst.mesh.stored import MOST_NODES
from glst.mesh.ugrid import Points, footprint_dataset
from glst.sources.cf.quantities import fold
from glst.sources.cf.units import conversion, normalise
from glst.sources.formats.tables.columns import numbers_in
from glst.sources.lakes import lake_names
from glst.sources.named_places import PlaceTable, read_places

log = logging.getLogger(__name__)
DEEPEST_OVER_MEAN = 2.4  # in the usual lake
_NAME_HEADINGS = ("lake", "lake name", "name", "lake id", "id", "hylak_id")
# Each coordinate's headings, units, description and possible values.
_COLUMNS = {
    "depth": ("(mean_?|avg_?|average_)?depth|depth_(mean|avg)|z_?mean", "m", "mean depth", 0.05, 800),
    "max_depth": ("(max(imum)?_?|greatest_)depth|depth_max|z_?max", "m", "greatest depth", 0.05, 1700),
    "lake_area": ("(lake_|surface_)?area", "km2", "area", 1e-5, 400_000),
    "elevation": ("elev(ation)?|altitude", "m", "elevation", -450, 6500),
}
_ADVICE = "Give the columns lake, lat, lon and depth (m); and if you can, area (km2) and elevation (m)."


def mesh_from_table(table: PlaceTable, lakes: Sequence[str] | None = None) -> xr.Dataset:
    """A mesh with one node for each row of a table of lakes.

    Parameters
    ----------
    table : path or pandas.DataFrame
        With the columns `lake`, `lat` and `lon`. It may also have `depth (m)`, which is the mean depth,
        `max_depth (m)`, `area (km2)` and `elevation (m)`, in these or other units and with blanks.
    lakes : sequence of str, optional
        The lakes to include. The default is all.

    Returns
    -------
    xarray.Dataset
        A UGRID mesh without triangles, in the table's order.

    Examples
    --------
    >>> import glst, pandas as pd
    >>> table = pd.DataFrame({"lake": ["Mendota"], "lat": [43.1], "lon": [-89.42], "depth (ft)": [42]})
    >>> glst.mesh_from_table(table).depth.values.round(1).tolist()
    [12.8]
    """
    try:
        rows = read_places(table, _NAME_HEADINGS)
    except GlstError as error:
        raise GlstError(f"Cannot read the table of lakes. {error} {_ADVICE}") from None
    if rows.sizes["line"] > MOST_NODES:
        raise GlstError(
            f"The table has {rows.sizes['line']:,} lakes, and the limit is {MOST_NODES:,}. Divide it."
        )
    names = lake_names(rows.station.values, "The table of lakes")
    if len(set(names)) < len(names):
        raise GlstError("Two rows of the table of lakes have the same name, but for letter case. Rename one.")
    is_chosen = np.isin(names, select_lakes(names, lakes))
    rows, names = rows.isel(line=is_chosen), np.array(names, object)[is_chosen].tolist()
    columns = {name: _column(rows, name, names) for name in _COLUMNS}
    if np.isfinite(columns["depth"]).any() or np.isfinite(columns["max_depth"]).any():
        columns["depth"] = _mean_depths(columns["depth"], columns["max_depth"], names)
    else:
        del columns["depth"]
    area = np.nan_to_num(columns["lake_area"], nan=1.0)
    values = (rows.lon.values + 180) % 360 - 180, rows.lat.values, area, np.sqrt(area / np.pi)
    points = {name: Points(*own) for name, own in zip(names, np.transpose(values)[..., None], strict=True)}
    mesh = footprint_dataset(points, points)
    mesh.area.attrs = mesh.area.attrs | {"comment": "1 where the lake's area is unknown: see lake_area"}
    return mesh.assign_coords(
        {
            name: (
                "node",
                each,
                {"long_name": f"{_COLUMNS[name][2]} of the lake", "units": _COLUMNS[name][1]},
            )
            for name, each in columns.items()
        }
    )


def _column(rows: xr.Dataset, name: str, lakes: list[str]) -> np.ndarray:
    """In canonical units, and NaN where it is blank or absent."""
    headings, units, what, least, most = _COLUMNS[name]
    found = [each for heading, each in rows.items() if re.fullmatch(headings, fold(heading))]
    if len(found) > 1:
        raise GlstError(f"Both {found[0].name} and {found[1].name} could be the lakes' {what}. Keep one.")
    if not found:
        return np.full(len(lakes), np.nan)
    [column] = found
    if not column.units:
        raise GlstError(f"The lakes' {column.name} has no units. Head it as in `{column.name} ({units})`.")
    try:
        gain, _ = conversion(normalise(column.units.lower()), units)
    except GlstError:
        raise GlstError(f"The lakes' {column.name} is in {column.units!r}. Give it in {units}.") from None
    values = gain * numbers_in(column, "The table of lakes").astype(float)
    for at in np.flatnonzero((values < least) | (values > most)):
        raise GlstError(
            f"No lake has the {what} {values[at]:g} {units}, as {lakes[at]} has. "
            "Check the units, and leave an unknown value blank."
        )
    return values


def _mean_depths(mean: np.ndarray, greatest: np.ndarray, lakes: list[str]) -> np.ndarray:
    """Where the mean is blank, or no less than the greatest depth, it is made from that."""
    is_impossible = mean >= greatest
    if (mean > greatest).mean() > 0.5:
        raise GlstError("Most of the lakes' mean depths exceed their greatest. Check the two headings.")
    if is_impossible.any():
        log.warning(
            "The mean depth is no less than the greatest in %d lakes, such as %s. The greatest is used.",
            *(is_impossible.sum(), lakes[is_impossible.argmax()]),
        )
    return np.where(np.isnan(mean) | is_impossible, greatest / DEEPEST_OVER_MEAN, mean)
