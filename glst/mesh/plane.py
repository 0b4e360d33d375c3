"""Project a lake onto a flat map in km."""

from collections.abc import Iterable

import numpy as np
import pyproj
import shapely

from glst.mesh.outlines import Outline

# A GeoJSON edge is straight in degrees, so a long one must bend on the map.
LONGEST_EDGE_DEGREES = 0.02


class PlanarLake:
    """One lake in an equal-area projection about its centre, so that areas on the map are true."""

    def __init__(self, outline: Outline, every_outline: Iterable[Outline]) -> None:
        centre = outline.centroid
        self._projection = equal_area_map(centre.x, centre.y)
        self.water = self._projected(outline)
        # Where the outline meets another lake's, as at Mackinac, there is water on both sides: no shore.
        joined = shapely.union_all([other for other in every_outline if other.intersects(outline)])
        self._joined_water = self._projected(joined)

    def to_map(self, lonlat: np.ndarray) -> np.ndarray:
        """Turn points (point, 2) in degrees into km on the map."""
        return np.column_stack(self._projection(*lonlat.T))

    def to_degrees(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The longitudes and latitudes of points on the map."""
        lon, lat = self._projection(xy[:, 0], xy[:, 1], inverse=True)
        return lon.clip(-180, 180), lat  # PROJ lets rounding carry a point just past the date line

    def shore_distance(self, xy: np.ndarray) -> np.ndarray:
        """The distance in km from points on the map to the nearest land."""
        return _distance_to_edge(self._joined_water, xy)

    def outline_distance(self, xy: np.ndarray) -> np.ndarray:
        """The distance in km to this lake's outline, which includes its border with a joined lake."""
        return _distance_to_edge(self.water, xy)

    def _projected(self, outline: Outline) -> Outline:
        bent = outline.segmentize(LONGEST_EDGE_DEGREES)
        mapped = shapely.transform(bent, self._projection, interleaved=False)
        return shapely.make_valid(mapped, method="structure", keep_collapsed=False)


def equal_area_map(lon: float, lat: float) -> pyproj.Proj:
    """An equal-area projection in km, centred on this point."""
    return pyproj.Proj(proj="laea", lon_0=lon, lat_0=lat, ellps="WGS84", units="km")


def ring_edges(water: Outline) -> np.ndarray:
    """The edges of every ring, as (edge, end, xy)."""
    xy, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(water)), return_index=True)
    return np.stack([xy[:-1], xy[1:]], axis=1)[ring[:-1] == ring[1:]]


def nearest_edges(edges: np.ndarray, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the nearest edge and the distance to it."""
    tree = shapely.STRtree(shapely.linestrings(edges), node_capacity=4)
    (_, nearest), distance = tree.query_nearest(shapely.points(xy), return_distance=True, all_matches=False)
    return nearest, distance


def _distance_to_edge(water: Outline, xy: np.ndarray) -> np.ndarray:
    return nearest_edges(ring_edges(water), xy)[1]
