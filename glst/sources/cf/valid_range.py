"""CF's `valid_range`, `valid_min` and `valid_max`, as limits on the numbers that a field holds."""

import numpy as np
import xarray as xr

UNLIMITED = (-np.inf, np.inf)


def packing_of(attrs: dict) -> tuple[float, float]:
    """The gain and offset from stored numbers to the file's units."""
    # Through text, so that a float32 scale of 0.01 unpacks GLSEA's ice code to exactly 0.2.
    scale, shift = (str(np.ravel(attrs.get(*each))[0]) for each in (("scale_factor", 1), ("add_offset", 0)))
    return float(scale), float(shift)


def valid_range(field: xr.DataArray, unsigned: bool) -> tuple[float, float]:
    """The lowest and highest valid number, as the field holds them: packed if it is packed."""
    stated = np.ravel(field.attrs.get("valid_range", []))
    ends = (
        stated if stated.size == 2 else [field.attrs.get(key, np.nan) for key in ("valid_min", "valid_max")]
    )
    limits = []
    for end, unset in zip(ends, UNLIMITED, strict=True):
        number = np.ravel(end)[:1]
        is_number = number.size == 1 and number.dtype.kind in "iuf" and not np.isnan(number).any()
        limits.append(_as_held(number, np.sign(unset), field, unsigned) if is_number else unset)
    # A negative `scale_factor` turns the ends round.
    return min(limits), max(limits)


def _as_held(limit: np.ndarray, side: float, field: xr.DataArray, unsigned: bool) -> float:
    """CF wants a limit in packed numbers. Many files give it unpacked, which its floating type shows."""
    if field.dtype.kind in "iu":
        if limit.dtype.kind != "f":
            return float((limit.astype(f"u{field.dtype.itemsize}") if unsigned else limit)[0])
        scale, shift = packing_of(field.attrs)
        return float(np.round((float(limit[0]) - shift) / scale))
    was_packed = np.dtype(field.encoding.get("dtype", field.dtype)).kind in "iu"
    if limit.dtype.kind != "f" and was_packed:  # xarray has unpacked the values, but not their limits
        scale, shift = packing_of(field.encoding)
        number = limit.astype(f"u{limit.itemsize}") if field.encoding.get("_Unsigned") == "true" else limit
        return (float(number[0]) + side / 2) * scale + shift
    if limit.dtype.kind != "f" and limit.itemsize <= 2 and "scale_factor" not in field.attrs:
        return side * np.inf  # it is left over from a packing that is no longer known
    return float(limit[0]) + side * 1e-6 * abs(float(limit[0]))  # float32 may round a value past it
