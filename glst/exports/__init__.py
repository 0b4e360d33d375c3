"""Cubes in the forms that other tools open."""
