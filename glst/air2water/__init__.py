"""Air2water on plain arrays: running it, its bounds, and its calibration."""
