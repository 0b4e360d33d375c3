"""False readings of a logger or a buoy, found before a daily mean can hide them."""

import logging

import numpy as np
import pandas as pd

log = logging.getLogger(__name__)

# In K. A front or an upwelling is a step, which the median follows, and the sun warms calm water by less.
_LARGEST_DEPARTURE = {"lst": 8.0, "air_temperature": 15.0, "dew_point_temperature": 15.0}
_WINDOW = "9h"
_LEAST_READINGS = 3


def without_spikes(rows: pd.DataFrame, name: str, label: str) -> pd.DataFrame:
    """One place's rows, with no `value` where it is far from the median of the hours round its `time`."""
    if name not in _LARGEST_DEPARTURE:
        return rows
    readings = rows.sort_values("time", kind="stable")
    if not (readings["time"].diff() < pd.Timedelta(_WINDOW)).any():
        return rows
    median = readings.rolling(_WINDOW, _LEAST_READINGS, center=True, on="time")["value"].median()
    spikes = readings[(readings["value"] - median).abs() > _LARGEST_DEPARTURE[name]]
    if spikes.empty:
        return rows
    log.warning(
        "%s: %d readings differ by over %g K from those of the hours round them, and are left out. "
        "The first is %.4g degC at %s.",
        *(label, len(spikes), _LARGEST_DEPARTURE[name], spikes["value"].iloc[0], spikes["time"].iloc[0]),
    )
    return rows.assign(value=np.where(rows.index.isin(spikes.index), np.nan, rows["value"]))
