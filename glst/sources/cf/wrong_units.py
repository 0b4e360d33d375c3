"""Wrong units that keep every value within the physical limits, but are plain from a whole year."""

import dask.array as da
import numpy as np
import xarray as xr

from glst.errors import SourceKeyError
from glst.sources.cf.units import Converter, normalise

# What a year's highest daily mean exceeds anywhere, in canonical units; and the units that it otherwise has.
_LOWEST_PEAK = {
    "air_temperature": (0, "degC"),
    "cloud_area_fraction": (9, "oktas, which you must convert to %"),
    "lst": (0, "degC"),
    "surface_downwelling_shortwave_flux_in_air": (50, "MJ m-2 day-1 or kWh m-2 day-1"),
    "surface_net_downward_shortwave_flux": (35, "MJ m-2 day-1 or kWh m-2 day-1"),
}
_HIGHEST_MEAN_WIND = 13  # m s-1; the stormiest seas stay below this
_LEAST_DAYS_A_MONTH = 3


def checked_by_year(daily: xr.DataArray, convert: Converter) -> xr.Variable:
    """The same lazy values. A chunk that has values in all twelve months is checked when it is computed."""
    name = str(daily.name)
    # Ice and polar air may stay below 0 degC all year, so only Fahrenheit is doubted.
    is_sound_scale = convert.quantity.units == "degC" and normalise(convert.stated_units) != "degF"
    if name not in (*_LOWEST_PEAK, "wind_speed") or is_sound_scale:
        return daily.variable
    months = daily.time.dt.month.values.reshape(-1, *[1] * (daily.ndim - 1))
    by_chunk = da.from_array(months, (daily.data.chunks[0], *months.shape[1:]))
    return daily.variable.copy(
        data=da.map_blocks(_checked, daily.data, by_chunk, name, convert, meta=daily.data)
    )


def _checked(block: np.ndarray, months: np.ndarray, name: str, convert: Converter) -> np.ndarray:
    if np.unique(months).size < 12:
        return block
    peaks = np.fmax.reduce(block.reshape(len(block), -1), axis=1)
    if np.bincount(months.ravel() - 1, np.isfinite(peaks)).min() < _LEAST_DAYS_A_MONTH:
        return block
    units, peak = convert.quantity.units, np.nanmax(peaks)
    if name == "wind_speed":
        if (mean := np.nanmean(block)) <= _HIGHEST_MEAN_WIND:
            return block
        finding, likely = f"averages {mean:.3g} {units}", "km h-1 or knots"
    else:
        lowest, likely = _LOWEST_PEAK[name]
        if peak > lowest:
            return block
        finding = f"never exceeds {peak:.3g} {units}"
    raise SourceKeyError(
        f"Read in {convert.stated_units}, {convert.label} {finding} in a whole year, which no lake sees. "
        f"It is probably in {likely}. Write `units: {{{convert.name_in_file}: TRUE_UNITS}}`.",
        key="units",
    )
