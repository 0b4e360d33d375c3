"""Axes, time, names and units, made canonical."""
