"""A lake's depth from GeoTIFF files, which seldom say what their values mean."""

import logging
import math
import warnings
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pyproj
import xarray as xr
from pydantic import FiniteFloat, PositiveInt, field_validator, model_validator

from glst.errors import GlstError
from glst.mesh.crs import check_crs, chosen_crs, from_degrees
from glst.sources import Source
from glst.sources.cf.quantities import QUANTITIES
from glst.sources.cf.units import conversion
from glst.sources.formats.files import find_files, path_list

log = logging.getLogger(__name__)

LEAST_COVER = 0.8
_MOST_PIXELS = 4096  # along each side of a lake; of a finer raster, only some rows and columns are read
_USUAL_CODES = (99, 99.9, 255, 999, 999.9)  # of either sign; larger ones are impossible depths
_DEEPEST_SHORE_M = 30  # a flat bed that lies deeper than this is taken for a height above sea level


def is_geotiff(path: str | Path) -> bool:
    """Whether the name is that of a GeoTIFF."""
    return str(path).lower().endswith((".tif", ".tiff"))


class GeoTiff(Source):
    """GeoTIFF files of depth, and what the user states about them. docs/mesh.md describes each key."""

    band: PositiveInt | None = None
    crs: Any = None
    positive: Literal["down", "up"] | None = None
    surface: FiniteFloat | None = None

    @field_validator("units", mode="before")
    @classmethod
    def _accept_plain_units(cls, given: Any) -> Any:
        return {"depth": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> Self:
        if unused := self.stated - {"units", "missing"}:
            raise ValueError(f"`{min(unused)}` does not apply to a GeoTIFF. Leave it out")
        if self.units.keys() - {"depth"}:
            raise ValueError("a GeoTIFF has only `depth`. Write its units as in `units: {depth: ft}`")
        if any(isinstance(code, str) for code in self.missing):
            raise ValueError("a GeoTIFF holds only numbers. Leave out the text under `missing`")
        if self.surface is not None and self.positive == "down":
            raise ValueError("`surface` is for heights, which are positive up. Leave out `positive`")
        return self


def depth_at(points: xr.Dataset, lake: str, source: GeoTiff) -> np.ndarray:
    """The depth in m at one lake's points, which is 0 on land and NaN where the files have no value."""
    samples = {path: _sample(path, points, source) for path in find_files(path_list(source.path))}
    # Files of neighbouring lakes overlap, each with its own datum, so the one that covers most comes first.
    first, *others = sorted(samples, key=lambda path: np.isnan(samples[path][0]).sum())
    values, has_units = samples[first]
    for path in others:
        values = np.where(np.isnan(values), samples[path][0], values)
    # An outline and a raster never agree on just where the shore is, so the checks are made off it.
    shore_km = points.shore_distance.values
    is_shore = shore_km <= np.quantile(shore_km, 0.1)
    inner = ~is_shore if not is_shore.all() else is_shore
    if (cover := np.isfinite(values[inner]).mean()) < LEAST_COVER:
        raise GlstError(
            f"{first} covers only {cover:.0%} of the nodes of {lake}. Give a file that covers the lake, "
            "or its mean depth. If the file does cover it, check its CRS and its nodata value."
        )
    depth = _as_depth(values, inner, is_shore, source, f"{first}: the values in {lake}")
    if not has_units:
        log.warning(
            "%s states no units, so they are taken as metres: %s is up to %.1f m deep. "
            "State them, as in `units: {depth: m}` or `units: {depth: ft}`.",
            *(first, lake, np.nanmax(depth)),
        )
    return depth


def _as_depth(
    values: np.ndarray, inner: np.ndarray, is_shore: np.ndarray, source: GeoTiff, label: str
) -> np.ndarray:
    """Values in m may be depths, heights above the lake's surface, or heights above sea level."""
    is_stated = source.surface is not None or source.positive is not None
    is_height = source.positive != "down" if is_stated else np.nanmedian(values[inner]) < 0
    depth = (source.surface or 0) - values if is_height else values
    known = np.isfinite(depth)
    water, shore = depth[inner & known], depth[is_shore & known]
    span = f"{label} run from {np.nanmin(values):.4g} to {np.nanmax(values):.4g} m"
    cure = "If they are heights above sea level, give the height of the lake's surface in m: `surface: 176`."
    if (wet := (water > 0).mean()) < LEAST_COVER or water.max() > QUANTITIES["depth"].high:
        raise GlstError(
            f"{span}, which puts water at {wet:.0%} of its nodes, up to {water.max():.4g} m deep. {cure} "
            "If 0 stands for no value, write `missing: [0]`. Otherwise check `positive` and the outline."
        )
    at_shore = np.median(shore) if len(shore) else 0
    if not is_stated and at_shore >= np.quantile(water, 0.9) / 2:
        complaint = f"{span}, and do not come near 0 at the shore. {cure}"
        stated = f"`positive: {'up' if is_height else 'down'}`"
        if at_shore > min(np.quantile(water, 0.75) + 1e-3, _DEEPEST_SHORE_M):
            raise GlstError(f"{complaint} If they do count from the lake's surface, write {stated}.")
        log.warning("%s They are taken to count from the lake's surface; %s confirms it.", complaint, stated)
    return np.maximum(depth, 0)


def _sample(path: Path, points: xr.Dataset, source: GeoTiff) -> tuple[np.ndarray, bool]:
    """One file's values in m, interpolated bilinearly over the pixels that have one; and if it has units."""
    import rasterio  # it loads GDAL, which most runs do not need

    try:
        with (
            warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
            rasterio.open(path, driver="GTiff") as raster,
        ):
            band, crs = _band(raster, source, path), _crs(raster, source, path)
            x, y = from_degrees(points.lon.values, points.lat.values, crs, path, np.mean(raster.bounds[::2]))
            with np.errstate(invalid="ignore"):  # the CRS may not reach the lake
                stored, shares = _corners(raster, band, *(~raster.transform @ (x, y)))
            values = stored * raster.scales[band - 1] + raster.offsets[band - 1]
            metres = _metres_per_unit(raster, band, source, path)
    except rasterio.errors.RasterioError as error:
        raise GlstError(
            f"{path} cannot be read as a GeoTIFF ({error}). If it is cut off, copy or download it again."
        ) from None
    for code in source.missing_numbers:
        shares[np.isclose(stored, code, 1e-6, 0) | np.isclose(values, code, 1e-6, 0)] = 0
    used = shares > 0
    _refuse_codes(stored[used], values[used] * (metres or 1) - (source.surface or 0), path)
    with np.errstate(invalid="ignore"):
        mean = (np.where(used, values, 0) * shares).sum(axis=0) / shares.sum(axis=0)
    return mean * (metres or 1), metres is not None


def _band(raster: Any, source: GeoTiff, path: Path) -> int:
    kinds = [kind.name for kind in raster.colorinterp]
    if "red" in kinds and raster.dtypes[0] == "uint8":
        raise GlstError(f"{path} is a picture in colours. Give the raster that holds the depths as numbers.")
    if (source.band or 0) > raster.count or (not source.band and raster.count - kinds.count("alpha") > 1):
        bands = ", ".join(f"{at} ({name or 'unnamed'})" for at, name in enumerate(raster.descriptions, 1))
        raise GlstError(f"{path} has the bands {bands}. Choose that of depth, as in `band: 1`.")
    return source.band or 1


def _crs(raster: Any, source: GeoTiff, path: Path) -> pyproj.CRS | None:
    if raster.transform.is_identity:
        raise GlstError(f"{path} does not say where its pixels lie. Export it from a GIS as a GeoTIFF.")
    crs = chosen_crs(source.crs, raster.crs, path)
    # The centres of the corner pixels: the edges of a global raster may lie beyond the poles.
    x, y = raster.transform @ (np.array([0.5, raster.width - 0.5]), np.array([0.5, raster.height - 0.5]))
    check_crs(x.round(6), y.round(6), crs, path)
    return crs


def _corners(raster: Any, band: int, column: np.ndarray, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The four pixels around each point, as (corner, point), and their shares, which are 0 for nodata."""
    inside = (column >= 0) & (column <= raster.width) & (row >= 0) & (row <= raster.height)
    stored, shares = np.zeros((2, 4, len(inside)))
    if not inside.any():
        return stored, shares
    row_window, height, rows, row_shares = _along_axis(row[inside], raster.height)
    column_window, width, columns, column_shares = _along_axis(column[inside], raster.width)
    pixels = raster.read(band, window=(row_window, column_window), out_shape=(height, width), masked=True)
    corners = pixels[rows[:, None], columns].astype(float).filled(np.nan).reshape(4, -1)
    stored[:, inside] = corners
    shares[:, inside] = (row_shares[:, None] * column_shares).reshape(4, -1) * np.isfinite(corners)
    return stored, shares


def _along_axis(position: np.ndarray, size: int) -> tuple[tuple[int, int], int, np.ndarray, np.ndarray]:
    """The window to read and its size once read; and each point's two pixels in it, with their shares."""
    start, stop = max(math.floor(position.min()) - 1, 0), min(math.ceil(position.max()) + 1, size)
    count = min(stop - start, _MOST_PIXELS)
    before, share = np.divmod((position - start) * count / (stop - start) - 0.5, 1)
    pixels = np.array([before, before + 1], int).clip(0, count - 1)
    return (start, stop), count, pixels, np.array([1 - share, share])


def _metres_per_unit(raster: Any, band: int, source: GeoTiff, path: Path) -> float | None:
    """None if nothing states the units."""
    tags = {key.lower(): value for key, value in (raster.tags() | raster.tags(band)).items()}
    units = source.units.get("depth") or raster.units[band - 1] or tags.get("units")
    cure = "State the units of its values, as in `units: {depth: m}` or `units: {depth: ft}`."
    if not units:
        crs = chosen_crs(source.crs or raster.crs, None, path)
        if crs and "foot" in crs.axis_info[0].unit_name.lower():
            raise GlstError(f"{path} is on a map in feet, so its depths may be in feet too. {cure}")
        return None
    try:
        return conversion(units.strip().lower().replace("us survey foot", "survey_foot"), "m")[0]
    except GlstError:
        raise GlstError(f"{path} is in {units!r}, which is no unit of length. {cure}") from None


def _refuse_codes(stored: np.ndarray, metres: np.ndarray, path: Path) -> None:
    """Refuse a number that stands for no value, if the file does not declare it."""
    for at in (metres.argmin(), metres.argmax()) if len(metres) else ():
        gap = np.abs(metres[metres != metres[at]] - metres[at]).min(initial=np.inf)
        is_code = np.isclose(abs(stored[at]), _USUAL_CODES).any() and abs(metres[at]) / 5 < gap < np.inf
        if is_code or abs(metres[at]) > 9000 or (abs(metres[at]) > QUANTITIES["depth"].high and gap > 1000):
            raise GlstError(
                f"{path} holds {stored[at]:.8g} in the lake or at its shore, which seems to be no depth. "
                f"If it stands for no value, write `missing: [{stored[at]:.8g}]`. If not, state its `units`."
            )
