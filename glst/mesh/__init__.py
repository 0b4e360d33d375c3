"""Meshes of lakes, as UGRID datasets."""

from glst.mesh.build import MEAN_DEPTH_M, great_lakes_mesh, lake_means_mesh, mesh_from_outlines

__all__ = ["MEAN_DEPTH_M", "great_lakes_mesh", "lake_means_mesh", "mesh_from_outlines"]
