"""Lazy reductions of a cube."""
