"""CFSR with CFSv2, and ERA5, from NSF NCAR's Geoscience Data Exchange."""

import logging
import tempfile
from abc import abstractmethod
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import roots_legendre

from glst.archives import thredds, web
from glst.archives.choices import Box, Choices
from glst.archives.gridded import Gridded, cells_between, decode
from glst.archives.pieces import Download, Piece
from glst.period import DAY
from glst.sources.cf.quantities import LATENT, SENSIBLE
from glst.sources.formats.regrid import onto, over_water

log = logging.getLogger(__name__)
_FROM_WATER = (LATENT, SENSIBLE, "lwe_water_evaporation_rate")
_UNMASKED = ".unmasked"
_WITHOUT_MASK = "To use fluxes that mix land and water, set `land_mask: false`."
_HOUR = np.timedelta64(1, "h")

_AVERAGE = "_surface_Mixed_intervals_Average"
# The stem of the file's name, and the variable's name in it.
_CFSR = {
    "air_temperature": ("tmp2m", "Temperature_height_above_ground"),
    "eastward_wind": ("wnd10m", "u-component_of_wind_height_above_ground"),
    "northward_wind": ("wnd10m", "v-component_of_wind_height_above_ground"),
    "surface_downwelling_longwave_flux_in_air": ("dlwsfc", f"Downward_Long-Wave_Radp_Flux{_AVERAGE}"),
    "surface_downwelling_shortwave_flux_in_air": ("dswsfc", f"Downward_Short-Wave_Radiation_Flux{_AVERAGE}"),
    "surface_upward_latent_heat_flux": ("lhtfl", f"Latent_heat_net_flux{_AVERAGE}"),
    "surface_upward_sensible_heat_flux": ("shtfl", f"Sensible_heat_net_flux{_AVERAGE}"),
}
_SOIL = "Temperature_depth_below_surface_layer"
# Tables 128 and 235 are analyses and forecasts' mean rates.
_ERA5 = {
    "air_temperature": "128_167_2t",
    "cloud_area_fraction": "128_164_tcc",
    "dew_point_temperature": "128_168_2d",
    "eastward_wind": "128_165_10u",
    "lwe_precipitation_rate": "235_055_mtpr",
    "lwe_water_evaporation_rate": "235_043_mer",
    "northward_wind": "128_166_10v",
    "surface_air_pressure": "128_134_sp",
    "surface_downwelling_longwave_flux_in_air": "235_036_msdwlwrf",
    "surface_downwelling_shortwave_flux_in_air": "235_035_msdwswrf",
    "surface_net_downward_longwave_flux": "235_038_msnlwrf",
    "surface_net_downward_shortwave_flux": "235_037_msnswrf",
    "surface_upward_latent_heat_flux": "235_034_mslhf",
    "surface_upward_sensible_heat_flux": "235_033_msshf",
}
_ERA5_FOLDER = "files/g/d633000/e5.oper."
_ERA5_MASK = f"{_ERA5_FOLDER}invariant/197901/e5.oper.invariant.128_172_lsm.ll025sc.1979010100_1979010100.nc"
# The same objects each time, so that their replies are remembered.
_read_soil, _read_land = partial(thredds.map_in, _SOIL), partial(thredds.map_in, "LSM")


class Reanalysis(Gridded):
    service = "GDEX"
    variables = tuple(_CFSR)
    parameters = ("box", "land_mask")
    samples_per_day = 24
    published = "M"
    padding = 1.0  # so that a cell's value does not depend on the window that it was fetched in

    @abstractmethod
    def daily(self, variable: str, piece: Piece, box: Box) -> xr.DataArray: ...

    @abstractmethod
    def water(self, piece: Piece, box: Box) -> xr.DataArray: ...

    def piece_name(self, variable: str, choices: Choices) -> str:
        is_unmasked = variable in _FROM_WATER and not choices.land_mask
        return variable + _UNMASKED if is_unmasked else variable

    def field(self, piece: Piece) -> xr.DataArray:
        box = self.box(piece)
        field = thredds.across(box, partial(self.daily, piece.name.removesuffix(_UNMASKED), piece))
        if piece.name not in _FROM_WATER:
            return field
        try:
            water = thredds.across(box, partial(self.water, piece))
        except web.RefusedError as error:
            raise error.reworded(f"{error} That is the land mask. {_WITHOUT_MASK}") from None
        water = water.astype(float).reindex(lat=field.lat, lon=field.lon, method="nearest", tolerance=0.01)
        if water.isnull().any():
            raise web.DownloadError(f"The land mask is on another grid than the fluxes. {_WITHOUT_MASK}")
        if not water.any():
            _warn_of_no_water(self.name, box)
        return over_water(field, water).compute(scheduler="synchronous")

    def request(self, piece: Piece) -> Download:
        return self.fitted(self.field(piece), piece)


@cache
def _warn_of_no_water(name: str, box: Box) -> None:
    log.warning(
        "%s has no water in %s, so its heat fluxes are those of land.", name, np.round(box, 1).tolist()
    )


class Cfsr(Reanalysis):
    name = "cfsr"
    first = "1979-01-01"
    lag_days = 15
    layout_changes = ("2011-01", "2011-04")

    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        return _t574()

    def bytes_to_download(self, piece: Piece) -> float:
        """Until 2010 the files are on the T382 grid, which has 576 rows where T574 has 880."""
        return super().bytes_to_download(piece) * ((576 / 880) ** 2 if piece.step < "2011" else 1)

    def daily(self, variable: str, piece: Piece, box: Box) -> xr.DataArray:
        stem, name = _CFSR[variable]
        url = thredds.subset_url(self.host, _cfsr_file(stem, piece.step), name, box)
        return web.get(url, partial(decode, variable, piece.period))

    def water(self, piece: Piece, box: Box) -> xr.DataArray:
        """No mask is published with the series, but only land has soil. July keeps lake ice out of it."""
        month = "1980-07" if piece.step < "2011" else "2011-07"
        noon = f"{month}-01T12:00:00Z"
        url = thredds.subset_url(
            self.host, _cfsr_file("soilt1", month), _SOIL, box, time_start=noon, time_end=noon
        )
        return web.get_once(url, _read_soil).isnull()

    def request(self, piece: Piece) -> Download:
        field = self.field(piece)
        if not self.is_on_grid(field, piece):
            field = onto(field, *self.cells(piece).values()).compute(scheduler="synchronous")
            if field.isnull().all("time").any():
                raise web.DownloadError(f"{self.host} did not send all of the box that was asked for.")
        return self.fitted(field, piece)


@cache
def _t574() -> tuple[np.ndarray, np.ndarray]:
    """The Gaussian grid in use since 2011."""
    return np.degrees(np.arcsin(roots_legendre(880)[0])), np.arange(-880, 880) * 360 / 1760


def _cfsr_file(stem: str, month: str) -> str:
    """The folder changes with the grid, in January 2011, and the file's name in April."""
    folder, system = "d093001" if month < "2011" else "d094001", "gdas" if month < "2011-04" else "cdas1"
    return f"files/g/{folder}/{month[:4]}/{stem}.{system}.{month.replace('-', '')}.grb2"


class Era5(Reanalysis):
    name = "era5"
    on_request = tuple(name for name in _ERA5 if name not in _CFSR)
    first = "1940-02-01"  # no forecast covers the first hours of January
    lag_days = 120

    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(-360, 361) / 4, np.arange(-720, 720) / 4

    def water(self, piece: Piece, box: Box) -> xr.DataArray:
        return web.get_once(thredds.subset_url(self.host, _ERA5_MASK, "LSM", box), _read_land) < 0.5

    def daily(self, variable: str, piece: Piece, box: Box) -> xr.DataArray:
        code, period = _ERA5[variable], piece.period
        if code.startswith("128"):
            file = _era5_file("an.sfc", code, period.first, period.last + 23 * _HOUR)
            url = thredds.subset_url(self.host, file, _era5_name(code), box)
            return web.get(url, partial(decode, variable, period))
        rates = self._hourly_rates(code, piece, box)
        rates.attrs["units"] = "kg m**-2 s**-1" if variable.startswith("lwe") else "W m**-2"
        with tempfile.TemporaryDirectory(prefix="glst-", ignore_cleanup_errors=True) as folder:
            rates.to_netcdf(path := Path(folder) / "rates.nc", engine="scipy")
            return decode(variable, period, path)

    def _hourly_rates(self, code: str, piece: Piece, box: Box) -> xr.DataArray:
        """Forecasts of 12 hours, twice a day. The subset service cannot serve their two axes of time."""
        rows = cells_between(np.arange(-360, 361) / 4, -box.north, -box.south)  # from the north
        columns = cells_between(np.arange(1440) / 4, box.west, box.east)
        first, after = piece.period.first, piece.period.last + DAY
        edges = [(first - DAY).replace(day=16), first, first.replace(day=16), after]
        parts = []
        for start, stop in pairwise(edges):
            count = 2 * (stop - start).days
            # The month's first six hours are in the last forecast of the month before.
            runs = range(count - 1 if start < first else 0, count)
            file = _era5_file("fc.sfc.meanflux", code, start + 6 * _HOUR, stop + 6 * _HOUR)
            parts.append(thredds.slab(self.host, file, _era5_name(code), runs, range(12), rows, columns))
        rates = xr.concat(parts, "forecast_initial_time")
        rates = rates.where(abs(rates) < 1e20).stack(time=rates.dims[:2], create_index=False)
        stamps = (
            np.datetime64("1900", "ns") + (rates.forecast_initial_time + rates.forecast_hour).values * _HOUR
        )
        rates = rates.reset_coords(drop=True).assign_coords(time=stamps).transpose("time", ...)
        return rates.sel(time=slice(first + _HOUR, after))


def _era5_file(product: str, code: str, start: pd.Timestamp, end: pd.Timestamp) -> str:
    name = f"e5.oper.{product}.{code}.ll025sc.{start:%Y%m%d%H}_{end:%Y%m%d%H}.nc"
    return f"{_ERA5_FOLDER}{product}/{start:%Y%m}/{name}"


def _era5_name(code: str) -> str:
    short = code.split("_")[-1].upper()
    return f"VAR_{short}" if short[0].isdigit() else short
