"""The first positions of the nodes: along the shore, in rows beside it, and on a lattice offshore."""

import math
from itertools import pairwise

import numpy as np
import shapely
from scipy.spatial import KDTree

from glst.mesh.outlines import Outline, polygons_in
from glst.mesh.spacing import GROWTH, ROW_HEIGHT, EdgeLengths

# As shares of the coastal spacing. Anything narrower could only be meshed with very thin triangles.
NARROWEST_WATER = 0.4
NARROWEST_LAND = 0.2


def shoreline(water: Outline, step: float) -> Outline:
    """The water as the mesh will cover it: a polygon whose edges are about `step` long."""
    land, channel = step * NARROWEST_LAND / 2, step * NARROWEST_WATER / 2
    resolved = water.simplify(step / 100)
    for distance in (land, -land - channel, channel):
        resolved = resolved.buffer(distance, quad_segs=4)
    parts = [
        shapely.Polygon(
            _shore_points(part.exterior, step),
            [_shore_points(island, step) for island in part.interiors if island.length > 1.5 * step],
        )
        for part in polygons_in(resolved)
        if part.area > step**2
    ]
    # Straightening the two sides of a spit can make them cross.
    return shapely.union_all(shapely.make_valid(parts, method="structure", keep_collapsed=False))


def inner_points(water: Outline, spacing: EdgeLengths) -> np.ndarray:
    """The nodes that are not on the shore. Their spacing grows with the distance from it."""
    rows = []
    step, remaining = spacing.coast, water
    while step * GROWTH < spacing.offshore and not remaining.is_empty:
        remaining = _shrunk(remaining, ROW_HEIGHT * step * math.sqrt(GROWTH))
        step *= GROWTH
        rings = shapely.get_rings(polygons_in(remaining) or None)
        row = np.vstack([np.empty((0, 2)), *(_evenly_along(ring, step) for ring in rings)])
        rows.append(row[spread_out(row, 0.65 * step)])
    return np.vstack([*rows, lattice(_shrunk(remaining, 0.5 * spacing.offshore), spacing.offshore)])


def lattice(water: Outline, step: float) -> np.ndarray:
    """The corners of equilateral triangles that fall in the water."""
    rows = [np.empty((0, 2))]
    for part in polygons_in(water):
        shapely.prepare(part)
        west, south, east, north = part.bounds
        for row in _multiples_covering(south, north, step * ROW_HEIGHT):
            x, y = (_multiples_covering(west, east, step) + row % 2 / 2) * step, row * step * ROW_HEIGHT
            x = x[shapely.contains_xy(part, x, y)]
            rows.append(np.column_stack([x, np.full_like(x, y)]))
    return np.vstack(rows)


def spread_out(xy: np.ndarray, gap: float | np.ndarray) -> np.ndarray:
    """Which points to keep so that none lies within the gap of an earlier one."""
    keep = np.ones(len(xy), bool)
    for point, near in enumerate(KDTree(xy).query_ball_point(xy, gap)):
        if keep[point]:
            keep[[other for other in near if other > point]] = False
    return keep


def _shore_points(ring: shapely.LinearRing, step: float) -> np.ndarray:
    """Points on the headlands and at the heads of bays, and evenly between them."""
    along = []
    for start, end in pairwise(_corner_positions(ring, step)):
        steps = (end - start) / step
        along.append(np.linspace(start, end, max(round(steps), math.ceil(steps * 0.75)), endpoint=False))
    if sum(map(len, along)) < 4:
        return _points_at(ring, np.linspace(0, ring.length, 4, endpoint=False))
    return _points_at(ring, np.concatenate(along) % ring.length)


def _corner_positions(ring: shapely.LinearRing, step: float) -> list[float]:
    """The distances along the ring to its main corners. The last is the first plus the ring's length."""
    corners = shapely.get_coordinates(ring.simplify(step / 4))
    vertices = KDTree(shapely.get_coordinates(ring)[:-1]).query(corners)[1]
    first, *others = np.sort(_distances_along(ring)[vertices])
    kept, lap = [first], first + ring.length
    for position in others:
        if min(position - kept[-1], lap - position) >= 0.8 * step:
            kept.append(position)
    return [*kept, lap]


def _evenly_along(ring: shapely.LinearRing, step: float) -> np.ndarray:
    return _points_at(ring, np.linspace(0, ring.length, math.ceil(ring.length / step), endpoint=False))


def _points_at(ring: shapely.LinearRing, positions: np.ndarray) -> np.ndarray:
    along = _distances_along(ring)
    return np.column_stack([np.interp(positions, along, axis) for axis in shapely.get_coordinates(ring).T])


def _distances_along(ring: shapely.LinearRing) -> np.ndarray:
    return np.r_[0, np.hypot(*np.diff(shapely.get_coordinates(ring), axis=0).T).cumsum()]


def _shrunk(water: Outline, distance: float) -> Outline:
    return water.simplify(distance / 20).buffer(-distance, quad_segs=3)


def _multiples_covering(low: float, high: float, step: float) -> np.ndarray:
    return np.arange(low // step, high // step + 1)
