"""Meshes of lakes, as UGRID datasets."""

from glst.mesh.build import (
    MEAN_DEPTH_M,
    great_lakes_mesh,
    lake_means_mesh,
    mesh_from_outlines,
    named_lakes_mesh,
)
from glst.mesh.reading import read_mesh
from glst.mesh.table import mesh_from_table

__all__ = [
    "MEAN_DEPTH_M",
    "great_lakes_mesh",
    "lake_means_mesh",
    "mesh_from_outlines",
    "mesh_from_table",
    "named_lakes_mesh",
    "read_mesh",
]
