"""numba on plain arrays."""
