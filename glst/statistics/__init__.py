"""Seasonal splines and regressions, on plain arrays."""
