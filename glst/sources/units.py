"""Stored numbers to physical values: unpacking, units, and the refusal of what is impossible."""

import re
from dataclasses import dataclass
from functools import cache

import numpy as np

from glst.errors import GlstError
from glst.sources.quantities import QUANTITIES, Quantity
from glst.sources.variables import Match

# Spellings that pint does not know, or takes for something else (farad, millibarn, per millisecond).
_DEGREES = r"(deg(ree)?s?|°)?[ _]*"
_SPELLINGS = {
    _DEGREES + "(c|celsius)": "degC",
    _DEGREES + "(f|fahrenheit)": "degF",
    _DEGREES + "(k|kelvins?)": "K",
    r"fraction|\(?0 ?- ?1\)?": "1",
    "mb|hpa": "hPa",
    "pa": "Pa",
    "m ?s-1": "m s-1",
    "w ?m-2|w/m2": "W m-2",
}
_PACKING = {"scale_factor": 1, "add_offset": 0}
_RESTATE = "State the true ones under `units`, as in K, degF, m s-1, W m-2, hPa, % or fraction."


def normalise(units: str) -> str:
    """One spelling for units that differ only as text."""
    text = " ".join(re.sub(r"\*\*|\^", "", units).split())
    return next((to for pattern, to in _SPELLINGS.items() if re.fullmatch(pattern, text, re.I)), text)


@dataclass(frozen=True)
class Converter:
    """Turns blocks of one file's variable into canonical float32 values."""

    label: str
    name_in_file: str
    stated_units: str
    quantity: Quantity
    packing: tuple[float, float]  # stored -> stated units, as gain and offset
    conversion: tuple[float, float]  # stated -> canonical units
    fills: tuple[float, ...]  # as stored
    missing: tuple[float, ...]  # in stated units

    def __call__(self, stored: np.ndarray, per_day: int) -> np.ndarray:
        """Convert a block that has time first, and `per_day` samples to a day."""
        (scale, shift), (gain, offset) = self.packing, self.conversion
        values = np.empty(stored.shape, np.float32)
        with np.errstate(over="ignore"):  # a fill value may be too large for float32
            np.multiply(stored, np.float64(scale * gain), out=values, casting="same_kind")
        if constant := shift * gain + offset:
            values += constant
        for fill in self.fills:
            np.putmask(values, stored == fill, np.nan)
        for code in self.missing:
            np.putmask(values, np.isclose(stored * np.float64(scale) + shift, code, rtol=1e-6), np.nan)
        if values.size:
            self._refuse_impossible(stored, values, per_day)
        return values

    def _refuse_impossible(self, stored: np.ndarray, values: np.ndarray, per_day: int) -> None:
        units, low, high, daily_high = self.quantity
        if per_day == 1 and daily_high:
            high = daily_high
        least, most = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        if least < low or most > high:
            culprit = stored[values == (least if least < low else most)][0]
            value = f"{float(culprit) * self.packing[0] + self.packing[1]:.7g}"
            raise GlstError(
                f"{self.label} holds {value}, which is impossible in {self.stated_units}: "
                f"the limits are {low:g} to {high:g} {units}. If the units are wrong, write "
                f"`units: {{{self.name_in_file}: TRUE_UNITS}}`; if it stands for no value, "
                f"write `missing: [{value}]`."
            )
        if units == "%" and 0 < most <= 1 and self.conversion[0] == 1 and _days(values, per_day) >= 30:
            raise GlstError(
                f"{self.label} never exceeds {most:g} % in a month, so it is a fraction. "
                f"Write `units: {{{self.name_in_file}: fraction}}`."
            )


def _days(values: np.ndarray, per_day: int) -> float:
    return np.isfinite(values).reshape(len(values), -1).any(axis=1).sum() / per_day


def converter_for(match: Match, missing: list[float]) -> Converter:
    attrs, name_in_file = match.field.attrs, str(match.field.name)
    label = f"{match.origin}: {name_in_file}" + (f" ({match.name})" if name_in_file != match.name else "")
    units = normalise(match.units)
    quantity = QUANTITIES.get(match.name, Quantity(units))
    if not units:
        raise GlstError(
            f"{label} has no units. Write `units: {{{name_in_file}: TRUE_UNITS}}` or, in a table, "
            f"a heading such as `{name_in_file} ({quantity.units or 'm'})`."
        )
    if match.name == "depth" and str(attrs.get("positive")).lower() == "up":
        raise GlstError(f"{label} is a height (positive up). Give depth below the lake's own surface.")
    if str(attrs.get("_Unsigned")).lower() == "true":
        raise GlstError(f"{label} holds unsigned values in a signed type. Pass it as opened by xarray.")
    try:
        gain, offset = _conversion(units, quantity.units)
    except GlstError as error:
        raise GlstError(f"{label} is in {match.units!r}, {error}") from None
    # Through text, so that a float32 scale of 0.01 unpacks GLSEA's ice code to exactly 0.2.
    scale, shift = (float(str(np.ravel(attrs.get(key, unset))[0])) for key, unset in _PACKING.items())
    codes = (np.ravel(attrs.get(key, [])) for key in ("_FillValue", "missing_value"))
    fills = [fill for each in codes if each.dtype.kind in "iuf" for fill in each]
    return Converter(
        label=label,
        name_in_file=name_in_file,
        stated_units=match.units,
        quantity=quantity,
        packing=(scale, shift),
        conversion=(match.sign * gain, match.sign * offset),
        fills=tuple(dict.fromkeys(fill.item() for fill in fills if not np.isnan(fill))),
        missing=tuple(missing),
    )


@cache
def _conversion(units: str, canonical: str) -> tuple[float, float]:
    """Gain and offset from `units` to `canonical`. An error's text continues the caller's sentence."""
    if units == canonical:
        return 1.0, 0.0
    from cf_xarray.units import units as registry  # slow to import, and often not needed

    try:
        probe = registry.Quantity(np.array([0.0, 1.0]), registry.Unit(units))
    except Exception:  # pint's parser raises many kinds
        raise GlstError(f"which are not known units. {_RESTATE}") from None
    if canonical == "mm day-1" and probe.is_compatible_with("kg m-2 s-1"):
        probe = probe / registry.Quantity(1000, "kg m-3")
    if probe.is_compatible_with(canonical):
        zero, one = probe.to(canonical).magnitude
        return float(one - zero), float(zero)
    if canonical in ("W m-2", "mm day-1") and any(map(probe.is_compatible_with, ("J m-2", "m", "kg m-2"))):
        raise GlstError(
            f"an accumulated amount, which glst does not read yet: convert it to {canonical}, "
            "or leave it out by listing the others under `variables`. If it is a total for each whole day, "
            f"state its units as '{units} day-1' under `units`."
        )
    raise GlstError(f"which cannot be converted to {canonical}. {_RESTATE}")
