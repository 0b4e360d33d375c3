"""Correct a model's cube with observations. docs/assimilation.md gives the method."""
