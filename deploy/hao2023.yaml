# Hao et al. (2023): Qinghai Lake one day ahead. Its data is not public: put your own at the paths below.
# See docs/forecast.md.
target: qinghai/MOD11A1.061_1km_aid0001.nc # from AppEEARS, with both LST and both QC layers; or a glob of tiles
outline: qinghai/outline.geojson
data:
  # The station, in GSOD's layout. Give whole years: Air2water runs through the winters.
  - path: qinghai/station/*.csv
    variables: {air_temperature: TEMP, lwe_precipitation_rate: PRCP, wind_speed: WDSP, surface_air_pressure: STP}
    units: {TEMP: degF, PRCP: inch day-1, WDSP: knot, STP: hPa}
    missing: [9999.9, 999.9, 99.99]
  # ERA5's tcc, ssr, str and e, averaged inside the outline.
  - path: qinghai/era5/*.nc
    variables:
      - cloud_area_fraction
      - surface_net_downward_shortwave_flux
      - surface_net_downward_longwave_flux
      - lwe_water_evaporation_rate
months: [7, 8, 9]
train: 2000/2014
validation: 2015/2017
test: 2018/2020
recipe: paper
whole_series: true # the paper's filling, which leaks, beside the one that does not
