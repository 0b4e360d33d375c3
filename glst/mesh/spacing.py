"""How far apart a lake's nodes are."""

import math
from typing import NamedTuple

from glst.errors import GlstError
from glst.mesh.outlines import Outline

GREAT_LAKES_COAST_KM = 1.5
OFFSHORE_PER_COAST = 2.5
GROWTH = 1.4  # the factor by which edges grow from one row of nodes to the next one offshore
ROW_HEIGHT = math.sqrt(3) / 2  # of an equilateral triangle with sides of 1


class EdgeLengths(NamedTuple):
    """The lengths of the triangles' edges, in km."""

    coast: float
    offshore: float

    def node_count(self, water: Outline) -> float:
        """Estimate the number of nodes: those of the offshore lattice, and of the rows along the shore."""
        lattice = water.area / ROW_HEIGHT / self.offshore / self.offshore
        return lattice + water.length * (1 / self.coast - 1 / self.offshore) / (1 - 1 / GROWTH)


def choose_spacing(water: Outline, coast_km: float | None, offshore_km: float | None) -> EdgeLengths:
    """Check the edge lengths that the user gave, and choose those that were not given."""
    for name, value in (("coast_km", coast_km), ("offshore_km", offshore_km)):
        if value is not None and not 0 < value < math.inf:
            raise GlstError(f"{name} is {value}. Give a positive number of km, or leave it out.")
    coast = coast_km or (offshore_km / OFFSHORE_PER_COAST if offshore_km else _default_coast_km(water))
    offshore = offshore_km or coast * OFFSHORE_PER_COAST
    if offshore < coast:
        raise GlstError(
            f"offshore_km ({offshore}) is less than coast_km ({coast}). Make it at least as large."
        )
    return EdgeLengths(coast, offshore)


def _default_coast_km(water: Outline) -> float:
    """Fine enough for a small lake's size, and for a narrow lake's width."""
    mean_width = 2 * water.area / water.length
    return min(GREAT_LAKES_COAST_KM, math.sqrt(water.area) / 30, mean_width / 4)
