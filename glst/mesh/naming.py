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
# An overlap under this share of both the lake's and the mesh's area is only the mouth of a strait.
_LEAST_OVERLAP = 0.02


def lakes_by_place(surface: Surface, default_name: str) -> tuple[list[str], np.ndarray]:
    """The lakes' names, and each node's index in that list. Bays and rivers join the nearest lake."""
    outlines = great_lake_outlines() | _ST_CLAIR
    owner = np.full(len(surface.lon), len(outlines))
    for index, outline in enumerate(outlines.values()):
        shapely.prepare(outline)
        inside = shapely.contains_xy(outline, surface.lon, surface.lat)
        if surface.area[inside].sum() > _LEAST_OVERLAP * min(surface.area.sum(), _area_km2(outline)):
            owner[inside] = index
    inside = owner < len(outlines)
    if surface.area[inside].sum() < surface.area.sum() / 2:
        return [default_name], np.zeros_like(owner)
    points = on_sphere(surface.lon, surface.lat)
    distance, nearest = KDTree(points[inside]).query(points[~inside])
    pieces = surface.pieces()
    adjoining = np.isin(pieces[~inside], [*np.unique(pieces[inside]), *pieces[~inside][distance < _NEAR_KM]])
    owner[~inside] = np.where(adjoining, owner[inside][nearest], len(outlines))
    names = [*outlines, default_name]
    return list(dict.fromkeys(names)), np.array([names.index(name) for name in names])[owner]


def _area_km2(outline: Outline) -> float:
    return outline.area * DEGREE_KM**2 * np.cos(np.radians(outline.centroid.y))
