"""MODIS daily surface temperature (MOD11A1 and MYD11A1), as HDF4 tiles or AppEEARS netCDF."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.base import tokenize

from glst.errors import GlstError
from glst.sources.cf.axes import Box
from glst.sources.cf.quantities import QUANTITIES, SEES_LAND
from glst.sources.products.product import Product

PASSES = {"day": ("LST_Day_1km", "QC_Day"), "night": ("LST_Night_1km", "QC_Night")}
MOST_PIXELS = 4 * 1200**2
_RADIUS = 6371007.181  # m; the projection is of a sphere
_PIXEL = np.pi * _RADIUS / (18 * 1200)
_KELVIN_STEP = 0.02
_READING = threading.Lock()  # the HDF4 library is not safe for threads


class _Granule(NamedTuple):
    path: Path
    row: int  # of its first pixel, counted from the equator southwards
    column: int
    rows: int
    columns: int


def checked(stored: np.ndarray, quality: np.ndarray) -> np.ndarray:
    """degC where there is no cloud, and errors are up to 0.04 in emissivity and 2 K in temperature."""
    bits = quality.astype(np.uint8)
    good = ((bits & 3) <= 1) & ((bits >> 4 & 3) <= 2) & ((bits >> 6) <= 1)
    celsius = (stored * _KELVIN_STEP - 273.15).astype(np.float32)
    _, low, high, _ = QUANTITIES["lst"]  # beyond these it is land, or the fill value
    return np.where(good & (celsius >= low) & (celsius <= high), celsius, np.float32(np.nan))


def _from_appeears(dataset: xr.Dataset, origin: str) -> xr.Dataset | None:
    if not any(temperature in dataset for temperature, _ in PASSES.values()):
        return None
    names = [name for pair in PASSES.values() for name in pair]
    if absent := [name for name in names if name not in dataset]:
        raise GlstError(f"{origin} lacks {absent[0]}. Order the layers {', '.join(names)} together.")
    if re.search("M[OY]D11A2|8-day", f"{Path(origin).name} {dataset[names[0]].attrs.get('long_name')}"):
        raise GlstError(f"{origin} holds means of eight days. Give the daily product, MOD11A1 or MYD11A1.")
    version = dataset[names[0]].encoding.get("version")
    lazy = dataset[names].chunk({"time": "auto"}, token=version)
    passes = {}
    for name, (temperature, quality) in PASSES.items():
        # Opened by xarray, temperatures are in kelvin, and a quality of 0, the best, may have become NaN.
        stored = lazy[temperature] / (1 if "scale_factor" in lazy[temperature].attrs else _KELVIN_STEP)
        data = da.map_blocks(checked, stored.data, lazy[quality].fillna(0).data, dtype=np.float32)
        passes[name] = xr.Variable(stored.dims, data)
    mapping = {key: value for key, value in dataset[names[0]].attrs.items() if key == "grid_mapping"}
    return _with_passes(dataset.drop_vars(set(dataset.data_vars) - {*mapping.values()}), passes, mapping)


def open_tiles(paths: list[Path], box: Box | None) -> xr.Dataset:
    """All tiles of each day, side by side, cut down to the box."""
    by_day: dict[pd.Timestamp, list[_Granule]] = defaultdict(list)
    for path in paths:
        day, tile = _describe(path)
        if twin := next((other for other in by_day[day] if other[1:] == tile[1:]), None):
            raise GlstError(f"{twin.path} and {path} hold the same tile and day. Keep one of the two.")
        by_day[day].append(tile)
    rows, columns = _window([tile for tiles in by_day.values() for tile in tiles], box)
    days = sorted(by_day)
    stack = da.map_blocks(
        partial(_mosaic, rows, columns),
        da.from_array(_boxed([by_day[day] for day in days]), 1, name=f"tiles-{_version(paths)}"),
        new_axis=[1, 2, 3],
        chunks=(1, len(PASSES), len(rows), len(columns)),
        meta=np.empty((0, 0, 0, 0), np.float32),
    )
    lat = -(np.array(rows) + 0.5)[:, None] * _PIXEL / _RADIUS
    lon = (np.array(columns) + 0.5) * _PIXEL / _RADIUS / np.cos(lat)
    north, east = np.degrees(np.broadcast_arrays(lat, lon))
    frame = xr.Dataset(coords={"time": days, "lat": (("y", "x"), north), "lon": (("y", "x"), east)})
    passes: dict[str, xr.Variable] = {
        name: xr.Variable(("time", "y", "x"), stack[:, index]) for index, name in enumerate(PASSES)
    }
    return _with_passes(frame, passes, {})


def _with_passes(frame: xr.Dataset, passes: dict[str, xr.Variable], attrs: dict[str, Any]) -> xr.Dataset:
    """One pass alone is too warm or too cold for the day, so `lst` needs both."""
    fields = passes | {"lst": (passes["day"] + passes["night"]) / 2}
    attrs = attrs | {"units": "degC", SEES_LAND: 1}
    return frame.assign({name: (field.dims, field.data, attrs) for name, field in fields.items()})


def _boxed(items: list[Any]) -> np.ndarray:
    return np.fromiter(items, object, len(items))


def _version(paths: list[Path]) -> str:
    return tokenize([f"{path} {path.stat().st_mtime_ns}" for path in paths])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        from pyhdf.error import HDF4Error
        from pyhdf.SD import SD
    except ImportError:
        raise GlstError(
            "HDF4 needs pyhdf. Install glst with its extra `modis`, or `pip install pyhdf`."
        ) from None
    try:
        with _READING:
            file = SD(str(path))
            try:
                yield file
            finally:
                file.end()
    except (HDF4Error, KeyError, TypeError, ValueError) as error:
        raise GlstError(
            f"{path} is no whole MOD11A1 or MYD11A1 tile ({error}). If it is cut off, download it again."
        ) from None


def _describe(path: Path) -> tuple[pd.Timestamp, _Granule]:
    with _opened(path) as file:
        header = file.attributes()
        rows, columns = file.datasets()[PASSES["day"][0]][1]
        [(left, top)] = re.findall(r"UpperLeftPointMtrs=\((.*),(.*)\)", header["StructMetadata.0"])
        [first, last] = (
            re.findall(rf'RANGE{end}DATE.*?"(.*?)"', header["CoreMetadata.0"], re.S)[0]
            for end in ("BEGINNING", "ENDING")
        )
    if first != last:
        raise GlstError(
            f"{path} is a mean over {first} to {last}. Give the daily product, MOD11A1 or MYD11A1."
        )
    return pd.Timestamp(first), _Granule(
        path, round(-float(top) / _PIXEL), round(float(left) / _PIXEL), rows, columns
    )


def _window(tiles: list[_Granule], box: Box | None) -> tuple[range, range]:
    rows = range(min(tile.row for tile in tiles), max(tile.row + tile.rows for tile in tiles))
    columns = range(min(tile.column for tile in tiles), max(tile.column + tile.columns for tile in tiles))
    if box:
        west, south, east, north = np.radians(box)
        across = np.outer([west, east], np.cos([south, north, np.clip(0, south, north)]))
        rows, columns = _overlap(rows, -np.array([south, north])), _overlap(columns, across)
    if not rows or not columns:
        raise GlstError(
            f"{tiles[0].path} and the other tiles lie away from the lakes. Give tiles that hold them."
        )
    if len(rows) * len(columns) > MOST_PIXELS:
        raise GlstError(
            f"The tiles span more than {MOST_PIXELS:,} pixels. Give those of one region at a time."
        )
    return rows, columns


def _overlap(pixels: range, radians: np.ndarray) -> range:
    wanted = radians * _RADIUS / _PIXEL
    return range(max(pixels.start, int(wanted.min()) - 3), min(pixels.stop, int(wanted.max()) + 4))


def _mosaic(rows: range, columns: range, days: np.ndarray) -> np.ndarray:
    result = np.full((1, len(PASSES), len(rows), len(columns)), np.nan, np.float32)
    for tile in days[0]:
        top, bottom = max(rows.start, tile.row), min(rows.stop, tile.row + tile.rows)
        left, right = max(columns.start, tile.column), min(columns.stop, tile.column + tile.columns)
        if top < bottom and left < right:
            own = np.s_[top - tile.row : bottom - tile.row, left - tile.column : right - tile.column]
            place = np.s_[
                top - rows.start : bottom - rows.start, left - columns.start : right - columns.start
            ]
            with _opened(tile.path) as file:
                for index, layers in enumerate(PASSES.values()):
                    result[0, index][place] = checked(*(file.select(layer)[own] for layer in layers))
    return result


PRODUCT = Product(rewrite=_from_appeears)
