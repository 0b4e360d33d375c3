"""The units that some numbers are likeliest to be in. They are suggested in messages, and never applied."""

import numpy as np

from glst.sources.cf.quantities import Quantity

UNKNOWN_UNITS = "TRUE_UNITS"
# For each canonical unit: other units, and the range in which the larger of a record's values then lie.
_USUAL_PEAKS: dict[str, dict[str, tuple[float, float]]] = {
    "degC": {"degC": (-60, 42), "degF": (42, 125), "K": (220, 330), "0.02 K": (11_000, 16_500)},
    "Pa": {"kPa": (50, 110), "hPa": (500, 1100), "Pa": (5e4, 1.1e5)},
    "%": {"fraction": (0, 1.01), "%": (1.01, 120)},
    "W m-2": {"MJ m-2 day-1": (0, 40), "W m-2": (40, 1600)},
    "m s-1": {"m s-1": (0, 20), "km h-1": (20, 150)},
    "mm day-1": {"kg m-2 s-1": (1e-9, 2e-3), "mm day-1": (0.2, 2000)},
    "m": {"m": (0, 2000)},
}


def is_usual_code(value: float) -> bool:
    """Whether a number is one that people write for no value, such as -999 or 99.99."""
    digits = f"{abs(value):.7g}".replace(".", "")
    return (
        abs(value) > 1e19 or abs(value) in (32767, 32768, 65535) or (len(digits) > 1 and {*digits} == {"9"})
    )


def likely_units(values: np.ndarray, quantity: Quantity) -> str:
    """Return the likeliest units of `values`, or `UNKNOWN_UNITS`."""
    distinct = np.unique(values[np.isfinite(values)])
    values = values[np.isin(values, [each for each in distinct if not is_usual_code(each)])]
    if not values.size:
        return UNKNOWN_UNITS
    peak, choices = np.percentile(values, 95), _USUAL_PEAKS.get(quantity.units, {})
    return next((units for units, (low, high) in choices.items() if low <= peak <= high), UNKNOWN_UNITS)
