"""File formats: netCDF, Zarr, GRIB and tables."""
