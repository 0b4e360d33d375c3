description: Weather, lake surface temperature and depth, as daily arrays with canonical names and units.
# Parameters are left to the drivers: a declared one has a single type, and these take several.
sources:
  cfsr:
    description: >-
      NCEP's CFSR and, from 2011, CFSv2: seven weather variables as one daily record on the T574 grid
      (0.2 degrees). Takes `box`, `period`, `variables` and `land_mask`.
    driver: &remote glst.archives.driver.Remote
    args: {archive: cfsr}
    metadata:
      span: 1979-01-01/present
      units: &seven
        air_temperature: degC
        eastward_wind: m s-1
        northward_wind: m s-1
        surface_downwelling_longwave_flux_in_air: W m-2
        surface_downwelling_shortwave_flux_in_air: W m-2
        surface_upward_latent_heat_flux: W m-2
        surface_upward_sensible_heat_flux: W m-2
      citation: >-
        Saha et al. (2010), The NCEP Climate Forecast System Reanalysis, Bull. Amer. Meteor. Soc. 91;
        Saha et al. (2014), The NCEP Climate Forecast System Version 2, J. Climate 27.
        NSF NCAR GDEX data sets d093001, doi:10.5065/D6513W89, and d094001, doi:10.5065/D6N877VB.
  era5:
    description: >-
      ECMWF's ERA5 (0.25 degrees): the seven variables of `cfsr`, with the same signs, and seven more on
      request. Takes `box`, `period`, `variables` and `land_mask`.
    driver: *remote
    args: {archive: era5}
    metadata:
      span: 1940-02-01/present
      units: *seven
      units_on_request:
        cloud_area_fraction: "%"
        dew_point_temperature: degC
        lwe_precipitation_rate: mm day-1
        lwe_water_evaporation_rate: mm day-1
        surface_air_pressure: Pa
        surface_net_downward_longwave_flux: W m-2
        surface_net_downward_shortwave_flux: W m-2
      citation: >-
        Hersbach et al. (2020), The ERA5 global reanalysis, Q. J. R. Meteorol. Soc. 146. Contains modified
        Copernicus Climate Change Service information. NSF NCAR GDEX data set d633000, doi:10.5065/BH6N-5N20.
  glsea:
    description: >-
      The Great Lakes Surface Environmental Analysis (0.014 degrees). Ice is written as 0.2 degC.
      Takes `box` and `period`.
    driver: *remote
    args: {archive: glsea}
    metadata:
      span: 1995-01-01/2023-12-31
      units: {lst: degC}
      citation: &glsea >-
        Schwab, Leshkevich and Muhr (1999), Automated mapping of surface water temperature in the Great
        Lakes, J. Great Lakes Res. 25. NOAA GLERL, CoastWatch Great Lakes.
  glsea_acspo:
    description: GLSEA3, made from ACSPO retrievals, on the grid of `glsea`. Takes `box` and `period`.
    driver: *remote
    args: {archive: glsea_acspo}
    metadata:
      span: 2006-12-11/present
      units: {lst: degC}
      citation: *glsea
  glsea_means:
    description: GLSEA's mean over each of the five lakes. Ice counts as 0.2 degC. Takes `period`.
    driver: *remote
    args: {archive: glsea_means}
    metadata:
      span: 1995-01-01/2023-12-31
      units: {lst: degC}
      citation: *glsea
  glsea_ice:
    description: >-
      Great Lakes ice concentration on the grid of `glsea`; missing on days with no chart, as in summer.
      Takes `box` and `period`.
    driver: *remote
    args: {archive: glsea_ice}
    metadata:
      span: 1995-01-01/present
      units: {ice_concentration: "%"}
      citation: NOAA GLERL, CoastWatch Great Lakes, from the charts of the U.S. National Ice Center.
  oisst:
    description: NOAA's Optimum Interpolation SST, version 2.1 (0.25 degrees). Takes `box` and `period`.
    driver: *remote
    args: {archive: oisst}
    metadata:
      span: 1981-09-01/present
      units: {lst: degC}
      citation: >-
        Huang et al. (2021), Improvements of the Daily Optimum Interpolation Sea Surface Temperature (DOISST)
        Version 2.1, J. Climate 34, doi:10.1175/JCLI-D-20-0166.1. Served by NOAA PSL.
  open_meteo:
    description: >-
      ERA5's daily weather at any point, from Open-Meteo, whose free service is for non-commercial use only.
      The general model was trained on it. Takes `at`, `period` and `variables`.
    driver: *remote
    args: {archive: open_meteo}
    metadata:
      span: 1940-01-01/present
      units: {air_temperature: degC, surface_downwelling_shortwave_flux_in_air: W m-2, wind_speed_max: m s-1}
      citation: Weather data by Open-Meteo.com (CC BY 4.0), from ERA5 of the Copernicus Climate Change Service.
  nasa_power:
    description: Daily weather at any point, from NASA's POWER project. Takes `at`, `period` and `variables`.
    driver: *remote
    args: {archive: nasa_power}
    metadata:
      span: 1984-01-01/present
      units: {air_temperature: degC, surface_downwelling_shortwave_flux_in_air: W m-2, wind_speed: m s-1}
      citation: The Prediction Of Worldwide Energy Resources (POWER) project of NASA's Langley Research Center.
  ndbc:
    description: >-
      Daily means of NDBC's buoys: by default the nine on the Great Lakes, 45001 to 45008 and 45012.
      Takes `station`, `positions`, `period` and `variables`.
    driver: *remote
    args: {archive: ndbc}
    metadata:
      span: 1970-01-01/present
      units: {lst: degC, air_temperature: degC, wind_speed: m s-1}
      units_on_request: {dew_point_temperature: degC, eastward_wind: m s-1, northward_wind: m s-1}
      citation: NOAA National Data Buoy Center, historical standard meteorological data.
  files:
    description: >-
      Your own files. Takes `path` (a path, a glob or a list of them), and what the files do not say about
      themselves, such as `variables`, `units` and `missing`.
    driver: glst.sources.driver.Files
