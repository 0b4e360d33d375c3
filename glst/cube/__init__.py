"""Reconstruct a cube and store it."""
