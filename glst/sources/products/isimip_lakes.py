"""The observed temperature profiles of ISIMIP's lake sector, with a row for each time and depth."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import GlstError
from glst.sources.formats.tables.cells import Cells
from glst.sources.formats.tables.columns import DEPTHS, numbers_in
from glst.sources.formats.tables.forms import TableForm, with_headings
from glst.sources.formats.tables.sensors import DEEPEST_SURFACE
from glst.sources.products.product import Product

log = logging.getLogger(__name__)


def _with_top_rows(table: xr.Dataset, cells: Cells, path: Path) -> xr.Dataset:
    """Keep each day's shallowest depth that has a reading."""
    water = next((column for column in table.values() if column.attrs.get("standard_name") == "lst"), None)
    if water is None or DEPTHS not in water.attrs:
        return table
    if len(table["line"]) < len(cells.lines) and water.attrs[DEPTHS].nunique() == 1:
        return table  # the user has chosen this depth with `where`
    depth = water.attrs[DEPTHS].abs().where(np.isfinite(numbers_in(water, path))).reset_index(drop=True)
    places = pd.factorize(table["station"].values)[0] if "station" in table.coords else np.zeros(len(depth))
    top = depth.groupby([table["time"].values.astype("datetime64[D]"), places]).transform("min")
    kept = (depth == top) & (depth <= DEEPEST_SURFACE)
    if not kept.any():
        raise GlstError(
            f"{path} has no reading within {DEEPEST_SURFACE:g} m of the surface. "
            f"Its shallowest is at {depth.min():g} m. Give readings from nearer the surface.",
        )
    log.info(
        "%s: each day's shallowest depth is used, from %g to %g m.",
        path,
        depth[kept].min(),
        depth[kept].max(),
    )
    return table.isel(line=kept.to_numpy())


PRODUCT = Product(
    table=TableForm(
        known_by=with_headings("TIMESTAMP(_START|_END)?", "DEPTH", "WTEMP", "SITE_ID"),
        variables={"wtemp": ("lst", "degC")},
        keys={"site_id": "station"},
        missing=(-9999, -999),
        is_one_place=True,
        finish=_with_top_rows,
    )
)
