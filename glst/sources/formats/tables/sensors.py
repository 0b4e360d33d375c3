"""Choosing the sensor that stands for the surface, among those of a chain or a profile."""

import logging
import math
from pathlib import Path

import xarray as xr

from glst.sources.cf.variables import leave_out

log = logging.getLogger(__name__)
DEEPEST_SURFACE = 2.0  # m


def keep_shallowest(table: xr.Dataset, depths: dict[str, float], path: Path) -> bool:
    """Leave out all these columns but the shallowest, and that too if it is deep. Return whether it is kept.

    `depths` are in m. They are infinite for a sensor that is only known to be deep.
    """
    top = min(depths, key=depths.__getitem__)
    is_kept = depths[top] <= DEEPEST_SURFACE
    for name, depth in depths.items():
        if name != top or not is_kept:
            where = f"{depth:.3g} m deep" if math.isfinite(depth) else "not at the surface"
            leave_out(
                table[name], where if is_kept else f"{where}, and lst must be within {DEEPEST_SURFACE:g} m"
            )
    if is_kept and len(depths) > 1:
        log.info("%s: the shallowest of %d sensors, %s, is taken for the surface.", path, len(depths), top)
    return is_kept
