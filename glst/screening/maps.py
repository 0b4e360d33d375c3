"""Find a map's faulty cells before interpolation blends them with good ones, which would hide them."""

import numpy as np

from glst.kernels.screening import CLOUD_EDGE, code_of_map, cold_edges
from glst.screening.listing import Rejected
from glst.sources.cf.quantities import GLSEA_ICE_CODE

_LEAST_CLOUD = 0.02  # of the open water


def coded_cells(maps: np.ndarray) -> np.ndarray | None:
    """The cells of `maps` (day, row, column) that hold a code for land or cloud; None if none do."""
    codes = np.array([code_of_map(each) for each in np.require(maps, np.float32, ["C", "W"])], np.float32)
    codes[np.isclose(codes, GLSEA_ICE_CODE, atol=0.005)] = np.nan
    if np.isnan(codes).all():
        return None
    # Land keeps its code on the days when the water is too cold for the edge to show.
    is_land = (maps == maps[0]).all(axis=0) & np.isin(maps[0], codes)
    return (maps == codes[:, None, None]) | is_land


def cloudy_days(maps: np.ndarray, open_water: np.ndarray) -> np.ndarray:
    """The days on which `maps` (day, row, column) have gaps among the cells numbered `open_water`."""
    gaps = np.isnan(maps.reshape(len(maps), -1).take(open_water, axis=1)).sum(axis=1)
    return np.flatnonzero(gaps > _LEAST_CLOUD * len(open_water))


def without_cloud_edges(maps: np.ndarray, open_water: np.ndarray) -> tuple[np.ndarray, Rejected]:
    """Blank the cells of `maps` (day, row, column) that hold a code, or that a cloud's edge has cooled.

    Only a map that has gaps among the cells numbered `open_water` has clouds. On any other, cold cells beside
    a gap are upwelling at the coast.
    """
    maps = np.array(maps, np.float32)
    if (coded := coded_cells(maps)) is not None:
        maps[coded] = np.nan
    flat = maps.reshape(len(maps), -1)
    cloudy = cloudy_days(maps, open_water)
    edges = [cold_edges(maps[day]) for day in cloudy]
    cells, days = np.concatenate([np.empty(0, int), *edges]), np.repeat(cloudy, list(map(len, edges)))
    rejected = Rejected(cells, days, flat[days, cells], np.full(len(days), CLOUD_EDGE, np.uint8))
    flat[days, cells] = np.nan
    return maps, rejected
