"""Synthetic GRIB2 messages, laid out as NCEP's are."""

import struct

import eccodes
import numpy as np
import pandas as pd

CODES = {
    "tmp2m": (0, 0, 0, 103, 2),
    "u": (0, 2, 2, 103, 10),
    "v": (0, 2, 3, 103, 10),
    "dswsfc": (0, 4, 192, 1, 0),
    "lhtfl": (0, 0, 10, 1, 0),
    "land": (2, 0, 0, 1, 0),
}
_KEYS = "discipline parameterCategory parameterNumber typeOfFirstFixedSurface scaledValueOfFirstFixedSurface"


def message(name, cycle, step, values, mean=False, shape=(2, 3), packing="grid_simple", **more):
    """On a grid of whole degrees from 42 N southwards and 83 W eastwards, finer if it is large."""
    cycle, spacing = pd.Timestamp(cycle), 1 if max(shape) < 10 else 0.25
    handle = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    keys = {
        "centre": 7,
        "localTablesVersion": 1,
        "productDefinitionTemplateNumber": 8 * mean,
        **dict(zip(_KEYS.split(), CODES[name], strict=True)),
        "scaleFactorOfFirstFixedSurface": 0,
        "dataDate": int(f"{cycle:%Y%m%d}"),
        "dataTime": 100 * cycle.hour,
        **({"typeOfStatisticalProcessing": 0, "stepRange": f"0-{step}"} if mean else {"step": step}),
        "Nj": shape[0],
        "Ni": shape[1],
        "latitudeOfFirstGridPointInDegrees": 42.0,
        "latitudeOfLastGridPointInDegrees": 42.0 - spacing * (shape[0] - 1),
        "longitudeOfFirstGridPointInDegrees": 277.0,
        "longitudeOfLastGridPointInDegrees": (277.0 + spacing * (shape[1] - 1)) % 360,
        "iDirectionIncrementInDegrees": float(spacing),
        "jDirectionIncrementInDegrees": float(spacing),
        "packingType": packing,
        "bitsPerValue": 14,
    }
    for key, value in [*keys.items(), *more.items()]:
        eccodes.codes_set(handle, key, value)
    values = np.broadcast_to(values, shape).astype(float).ravel()
    if np.isnan(values).any():
        eccodes.codes_set(handle, "bitmapPresent", 1)
    eccodes.codes_set_values(handle, np.nan_to_num(values, nan=9999))
    content = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return content


def together(first, second):
    """One message that holds both fields: the second's sections 4 to 7 follow the first's."""
    start = 16
    while second[start + 4] != 4:
        start += struct.unpack_from(">I", second, start)[0]
    body = first[16:-4] + second[start:]
    return first[:8] + struct.pack(">Q", 16 + len(body)) + body


def cycles(days, start="2020-01-01"):
    return pd.date_range(start, periods=4 * days, freq="6h")
