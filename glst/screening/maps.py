"""Keep a map's missing codes from being blended with its temperatures, which would hide them."""

import numpy as np

from glst.kernels.screening import code_of_map
from glst.sources.cf.quantities import GLSEA_ICE_CODE


def coded_cells(maps: np.ndarray) -> np.ndarray | None:
    """The cells of `maps` (day, row, column) that hold a code for land or cloud; None if none do."""
    codes = np.array([code_of_map(each) for each in np.require(maps, np.float32, ["C", "W"])], np.float32)
    codes[np.isclose(codes, GLSEA_ICE_CODE, atol=0.005)] = np.nan
    if np.isnan(codes).all():
        return None
    # Land keeps its code on the days when the water is too cold for the edge to show.
    is_land = (maps == maps[0]).all(axis=0) & np.isin(maps[0], codes)
    return (maps == codes[:, None, None]) | is_land
