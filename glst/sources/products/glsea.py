"""GLSEA's daily grids: netCDF files, and text files named `YYYY_DDD_glsea.asc` on a Mercator projection."""

import re
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import GlstError
from glst.sources.cf.quantities import GLSEA_ICE_CODE, ICE_CODE
from glst.sources.products.product import Product, StoredField

_FILE_NAME = re.compile(r"\d{4}_\d{3}_glsea")
_HEADER_LINES = 6
_LAND = 255  # whatever the header says
_ICE = 99  # plus the concentration in % over 1000


def _true_attributes(field: StoredField) -> dict[str, Any] | None:
    # A history lists paths, so there the word "glsea" alone may be just the name of a folder.
    if field.name in ("sst", "lst") and (
        "glsea" in field.file_text("title", "id", "summary")
        or _FILE_NAME.search(field.file_text("history", "source"))
    ):
        return {ICE_CODE: GLSEA_ICE_CODE}
    return None


def _open_text_grid(path: Path, start: bytes) -> xr.Dataset | None:
    if not start.lower().startswith(b"ncols"):
        return None
    import pyproj  # slow to import, and seldom needed

    date = re.search(r"(\d{4}_\d{3})_glsea", path.name, re.I)
    if not date:
        raise GlstError(
            f"{path} is a text grid with no date. glst reads those named like 2020_123_glsea.asc."
        )
    header = pd.read_csv(path, sep=r"\s+", header=None, nrows=_HEADER_LINES, index_col=0)[1].rename(str.lower)
    rows, columns, size = int(header["nrows"]), int(header["ncols"]), header["cellsize"]
    east = header["xllcorner"] + size * (np.arange(columns) + 0.5)
    north = header["yllcorner"] + size * (np.arange(rows)[::-1] + 0.5)
    to_degrees = pyproj.Transformer.from_crs(3395, 4326, always_xy=True).transform
    coords = {
        "time": [pd.to_datetime(date[1], format="%Y_%j")],
        "lat": to_degrees(0 * north, north)[1],
        "lon": to_degrees(east, 0 * east)[0],
    }
    read = dask.delayed(_fields, pure=True)(path, path.stat().st_mtime_ns, (rows, columns))
    lst, ice = da.from_delayed(read, (2, 1, rows, columns), np.float32)
    fields = {"lst": (lst, "degC"), "ice_concentration": (ice, "%")}
    return xr.Dataset(
        {name: (tuple(coords), data, {"units": units}) for name, (data, units) in fields.items()},
        coords,
        {"title": "GLSEA"},
    )


def _fields(path: Path, _version: int, shape: tuple[int, int]) -> np.ndarray:
    try:
        values = np.loadtxt(path, skiprows=_HEADER_LINES).reshape(1, *shape)
    except ValueError as error:
        raise GlstError(f"{path} cannot be read ({error}). If it is cut off, download it again.") from None
    values[np.isin(values, (_LAND, -9999))] = np.nan
    ice = np.maximum(1000 * (values - _ICE), 0).round(1)
    return np.stack([np.where(values >= _ICE, GLSEA_ICE_CODE, values), ice]).astype(np.float32)


PRODUCT = Product(true_attributes=_true_attributes, open_grid=_open_text_grid)
