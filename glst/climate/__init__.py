"""Normals, trends, heatwaves and other lazy reductions of a cube."""
