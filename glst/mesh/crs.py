"""Coordinate reference systems: which one a file is in, and its coordinates in degrees."""

import logging
from typing import Any

import numpy as np
import pyproj

from glst.errors import GlstError

log = logging.getLogger(__name__)

WGS84 = pyproj.CRS("EPSG:4326")
WIDEST_LAKE_DEGREES = 30  # the Caspian spans 11; beyond this one plane would distort distances
STATE_CRS = "as in `{path: ..., crs: EPSG:32617}` (`crs=` in Python)"


def parse_crs(given: Any) -> pyproj.CRS | None:
    """The CRS that an EPSG code, WKT or PROJ text names."""
    try:
        return None if given is None else pyproj.CRS(given)
    except pyproj.exceptions.CRSError:
        raise GlstError(f"{given!r} is no known CRS. Give an EPSG code or PROJ text, {STATE_CRS}.") from None


def chosen_crs(stated: Any, in_file: Any, origin: Any) -> pyproj.CRS | None:
    """The horizontal CRS that the user states, or else the file's own."""
    own = parse_crs(in_file or None)
    # A GeoPackage that has no CRS names an "undefined" one.
    if own is not None and (own.is_engineering or own.name.lower().startswith("undefined")):
        own = None
    crs = parse_crs(stated) or own
    if crs and own and own.is_projected and not crs.equals(own, ignore_axis_order=True):
        log.warning(
            "%s says that it is in %s. It is read in %s, as `crs` states.", origin, own.name, crs.name
        )
    return crs and crs.to_2d()


def check_crs(
    x: np.ndarray, y: np.ndarray, crs: pyproj.CRS | None, origin: Any, is_projected: bool = False
) -> None:
    """Refuse coordinates that cannot be in this CRS. With no CRS, they must be degrees."""
    beyond = (np.abs(x) > 360) | (np.abs(y) > 90)
    may_be_degrees = not is_projected and not beyond.any()
    if not may_be_degrees and (crs is None or crs.is_geographic):
        at = beyond.argmax()
        raise GlstError(
            f"{origin} is not in longitude and latitude: ({x[at]:.8g}, {y[at]:.8g}) is "
            f"not longitude then latitude in degrees (EPSG:4326). State its projection, {STATE_CRS}."
        )
    in_metres = crs and crs.is_projected and crs.axis_info[0].unit_conversion_factor < 100
    if crs and in_metres and may_be_degrees and np.ptp(y) < WIDEST_LAKE_DEGREES:
        raise GlstError(
            f"{origin} seems to be in degrees, and not in {crs.name}. Leave out `crs`, or state EPSG:4326."
        )


def to_degrees(
    x: np.ndarray, y: np.ndarray, crs: pyproj.CRS | None, origin: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Longitudes and latitudes in WGS 84. With no CRS, the coordinates are those already."""
    try:
        return pyproj.Transformer.from_crs(crs or WGS84, WGS84, always_xy=True).transform(x, y, errcheck=True)
    except pyproj.exceptions.ProjError as error:
        name = (crs or WGS84).name
        raise GlstError(f"{origin} cannot be placed with the CRS {name} ({error}). Check it.") from None


def from_degrees(
    lon: np.ndarray, lat: np.ndarray, crs: pyproj.CRS | None, origin: Any, middle_x: float
) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates in a file's CRS, which are infinite where it does not reach.

    Longitudes are put within 180 degrees of `middle_x`, since a file may count them up to 360.
    """
    crs = crs or WGS84
    try:
        x, y = pyproj.Transformer.from_crs(WGS84, crs, always_xy=True).transform(lon, lat)
    except pyproj.exceptions.ProjError as error:
        raise GlstError(f"{origin} cannot be placed with the CRS {crs.name} ({error}). Check it.") from None
    return (x - 360 * np.round((x - middle_x) / 360) if crs.is_geographic else x), y
