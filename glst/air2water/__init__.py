"""Air2water: running it, its bounds, its calibration, and the fit to one series."""
