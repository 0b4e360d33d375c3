"""Which of a given mesh's nodes lie in which Great Lake."""

import numpy as np
import shapely
from scipy.spatial import KDTree

from glst.mesh.build import great_lake_outlines
from glst.mesh.outlines import Outline
from glst.mesh.surface import Surface
from glst.sources.cf.cells import DEGREE_KM, on_sphere

_ST_CLAIR = {"st. clair": shapely.box(-82.93, 42.28, -82.38, 42.70)}
_NEAR_KM = 10.0
_SLIVER = 0.02  # of a lake's area and of the mesh's: the mouth of a strait, and no lake of its own


def lakes_by_place(surface: Surface, otherwise: str) -> tuple[list[str], np.ndarray]:
    """The names, and each node's place among them. Bays and rivers belong to the nearest lake."""
    outlines = great_lake_outlines() | _ST_CLAIR
    owner = np.full(len(surface.lon), len(outlines))
    for index, outline in enumerate(outlines.values()):
        shapely.prepare(outline)
        inside = shapely.contains_xy(outline, surface.lon, surface.lat)
        if surface.area[inside].sum() > _SLIVER * min(surface.area.sum(), _area_km2(outline)):
            owner[inside] = index
    inside = owner < len(outlines)
    if surface.area[inside].sum() < surface.area.sum() / 2:
        return [otherwise], np.zeros_like(owner)
    points = on_sphere(surface.lon, surface.lat)
    distance, nearest = KDTree(points[inside]).query(points[~inside])
    pieces = surface.pieces()
    adjoining = np.isin(pieces[~inside], [*np.unique(pieces[inside]), *pieces[~inside][distance < _NEAR_KM]])
    owner[~inside] = np.where(adjoining, owner[inside][nearest], len(outlines))
    names = [*outlines, otherwise]
    return list(dict.fromkeys(names)), np.array([names.index(name) for name in names])[owner]


def _area_km2(outline: Outline) -> float:
    return outline.area * DEGREE_KM**2 * np.cos(np.radians(outline.centroid.y))
