"""Daymet's single-pixel tables and netCDF files. Its `srad` is a mean over the hours of daylight alone."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from glst.sources.cf.quantities import (
    DESCRIBES_OTHERS,
    HIGHEST_AIR,
    LOWEST_AIR,
    PRECIPITATION,
    SHORTWAVE,
    UNUSABLE,
)
from glst.sources.cf.times import times_of
from glst.sources.cf.variables import leave_out
from glst.sources.formats.tables.cells import Cells
from glst.sources.formats.tables.columns import numbers_in
from glst.sources.formats.tables.forms import TableForm, matches
from glst.sources.products.earth_engine import with_dates_of_images
from glst.sources.products.product import Product, StoredField

_DAY_LENGTH, _RADIATION = "dayl(_s)?", "srad(_w_m_2)?"  # R's read.csv runs the units into the names
_NO_DAY_LENGTH = "is a mean over daylight alone, and needs `dayl` or a latitude. Download `dayl` too"


def daylight_share(lat: Any, day_of_year: Any) -> Any:
    """The share of the day for which the sun is up. It matched Daymet's `dayl` to within 0.1%."""
    declination = -0.4092797 * np.cos((day_of_year + 10.25) * 2 * np.pi / 365)
    return np.arccos((-np.tan(np.radians(lat)) * np.tan(declination)).clip(-1, 1)) / np.pi


def _with_whole_days(table: xr.Dataset, cells: Cells, path: Path) -> xr.Dataset:
    lengths = [column for name, column in table.items() if matches(_DAY_LENGTH, name)]
    for name in [name for name in table if matches(_RADIATION, name)]:
        if lengths:
            share = numbers_in(lengths[0], path) / 86_400
            lengths[0].attrs[DESCRIBES_OTHERS] = True
        elif "lat" in table.coords and table["lat"].notnull().all():
            share = daylight_share(table["lat"].values, table["time"].dt.dayofyear.values)
        else:
            leave_out(table[name], "a mean over daylight, with no `dayl`")
            table[name].attrs[UNUSABLE] = _NO_DAY_LENGTH
            continue
        attrs = {"standard_name": SHORTWAVE, "units": table[name].attrs["units"]}
        table[name] = "line", numbers_in(table[name], path) * share, attrs
    return table


def _rewrite(dataset: xr.Dataset, origin: str) -> xr.Dataset | None:
    """Each variable has files of its own, so the length of the day is worked out from the latitude."""
    if "srad" not in dataset or not re.search("daylight", str(dataset["srad"].attrs.get("long_name")), re.I):
        return None
    stored = dataset["srad"]
    lat = next((dataset.variables[name] for name in ("lat", "latitude") if name in dataset.variables), None)
    if lat is None:
        return dataset.assign(srad=stored.assign_attrs({"standard_name": "", UNUSABLE: _NO_DAY_LENGTH}))
    times = times_of(stored, dataset, origin)
    day = (times.stamps - times.stamps.astype("datetime64[Y]")) // np.timedelta64(1, "D") + 1
    lazy = xr.decode_cf(
        dataset[["srad"]].chunk({times.dims[0]: "auto"}, token=stored.encoding.get("version")),
        decode_times=False,
    )["srad"].variable
    days = xr.Variable(times.dims, day).chunk({times.dims[0]: lazy.chunksizes[times.dims[0]]})
    whole_day = (lazy * daylight_share(lat.to_base_variable(), days)).astype(np.float32)
    attrs = {"standard_name": SHORTWAVE} | {
        key: stored.attrs[key] for key in ("units", "grid_mapping") if key in stored.attrs
    }
    return dataset.assign(srad=(whole_day.dims, whole_day.data, attrs))


def _is_daymet(field: StoredField) -> bool:
    return "daymet" in field.file_text("source", "title", "citation")


def _true_attributes(field: StoredField) -> dict[str, Any] | None:
    return {"standard_name": PRECIPITATION} if field.name == "prcp" and _is_daymet(field) else None


PRODUCT = Product(
    table=TableForm(
        known_by=r"daymet software|^dayl\b|^yday\n(.*\n)*(srad \(W/m\^2\)|tmax \(deg c\))|"
        r"^system:\w+\n(.*\n)*srad\n(.*\n)*tmax$",
        variables={
            "tmax(_deg_c)?": (HIGHEST_AIR, "degC"),
            "tmin(_deg_c)?": (LOWEST_AIR, "degC"),
            "prcp(_mm_day)?": (PRECIPITATION, "mm day-1"),
            _RADIATION: (SHORTWAVE, "W m-2"),
        },
        missing=(-9999,),
        position=r"latitude:\W*?(?P<lat>-?[\d.]+)\W+longitude:\W*?(?P<lon>-?[\d.]+)",
        is_one_place=True,
        prepare=with_dates_of_images,
        finish=_with_whole_days,
    ),
    true_attributes=_true_attributes,
    identifies=_is_daymet,
    rewrite=_rewrite,
)
