description: Weather, lake surface temperature and depth, as daily arrays with canonical names and units.
sources:
  # `path` is left to the driver: a declared parameter has one type, and this is a string or a list.
  files:
    description: >-
      Your own netCDF files, Zarr stores or CSV tables. Takes `path` (a path, a glob or a list of them),
      `variables`, `units` and `missing`.
    driver: glst.sources.driver.Files
