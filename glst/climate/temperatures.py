"""Convert the temperatures given to a climate analysis to Celsius, and check them."""

import numpy as np
import xarray as xr

from glst.errors import GlstError
from glst.sources.cf.quantities import QUANTITIES
from glst.sources.cf.units import conversion, normalise

_SCALES = ("degC", "K", "degF")
_DIFFERENCE = "temperature: difference"  # CF's value of `units_metadata`
_POSSIBLE = QUANTITIES["air_temperature"]  # the analyses may be given air temperatures too


def in_celsius(daily: xr.DataArray, required: bool) -> xr.DataArray:
    """A lazy array of temperatures in degC. An impossible value raises an error when it is computed.

    Parameters
    ----------
    daily
        Float32 values in a Dask array, with or without the attribute `units`.
    required
        Whether the analysis compares values with a fixed temperature. Values with no units are then taken
        for Celsius, and other quantities are refused. Otherwise both are returned as they are.
    """
    stated = str(daily.attrs.get("units") or ("degC" if required else ""))
    units = normalise(stated)
    if units not in _SCALES:
        if required:
            raise GlstError(
                f"This analysis needs temperatures in degC, K or degF, but the data is in {stated!r}."
            )
        return daily
    gain, offset = conversion(units, "degC")
    if daily.attrs.get("units_metadata") == _DIFFERENCE:
        offset = 0.0
    values = daily.data.map_blocks(_converted, gain, offset, stated, meta=daily.data)
    return daily.copy(data=values).assign_attrs(units="degC")


def _converted(block: np.ndarray, gain: float, offset: float, stated: str) -> np.ndarray:
    celsius = block if (gain, offset) == (1, 0) else (block.astype(float) * gain + offset).astype(np.float32)
    impossible = (celsius < _POSSIBLE.low) | (celsius > _POSSIBLE.high)
    if impossible.any():
        raise GlstError(
            f"The data holds {block[impossible][0]:g}, which is no temperature of water or air in {stated}. "
            "Correct the attribute `units`, or put NaN where there is no value. If the values are "
            f"differences, set the attribute `units_metadata` to {_DIFFERENCE!r}."
        )
    return celsius
