"""Stored numbers to physical values: unpacking, units, and the refusal of what is impossible."""

import re
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from glst.errors import GlstError, SourceKeyError
from glst.kernels.samples import add_samples
from glst.sources.cf.accumulation import kind_of_totals
from glst.sources.cf.daily import Share
from glst.sources.cf.likely_units import UNKNOWN_UNITS, is_usual_code, likely_units
from glst.sources.cf.quantities import QUANTITIES, Quantity, quantity_of
from glst.sources.cf.times import PAST_HOUR_STATED, TOTAL
from glst.sources.cf.valid_range import UNLIMITED, packing_of, valid_range
from glst.sources.cf.variables import Match
from glst.sources.hints import Hints

# A degree sign is often garbled: those of Excel's CSV files for the Mac and for MS-DOS come as ¡ and ø.
_DEGREES = r"(deg(ree)?s?\.?|[°º˚o?\ufffd*¡ø]|\u030a)?[ _]*"
# Spellings that pint does not know, or takes for something else (farad, millibarn, per millisecond).
_SPELLINGS = {
    _DEGREES + "(c|celsius|℃)": "degC",
    _DEGREES + "(f|fahrenheit)": "degF",
    _DEGREES + "(k|kelvins?)": "K",
    r"fraction( \(between 0 and 1\))?|\(?0 ?- ?1\)?": "1",
    "mb|hpa": "hPa",
    "pa": "Pa",
    "kpa": "kPa",
    "kmh|kph|km/h(r|our)?": "km h-1",
    "mp/h": "mph",
    "kn|kts?": "knot",
    "m of water equivalent": "m",
    "m ?s-1": "m s-1",
    "w ?m-2|w/m2": "W m-2",
}
# UDUNITS, and so THREDDS, joins the factors of a product with dots, as in kg.m-2.s-1. pint does not.
_PRODUCT_DOT = re.compile(r"(?<=[A-Za-z\d])\.(?=[A-Za-z])")
_COMMON = {("K", "degC"): (1.0, -273.15), ("1", "%"): (100.0, 0.0)}  # these spare a reanalysis pint's import
_WITH_FACTOR = re.compile(r"(tenths of|\d*\.\d+) (.+)")  # as in 0.1 degC
_NETCDF_FILL = 9.969209968386869e36  # of what was never written
_RESTATE = "State the true ones under `units`, as in K, degF, m s-1, W m-2, hPa, % or fraction."


def normalise(units: str) -> str:
    """One spelling for units that differ only as text."""
    text = re.sub(r"\*\*|\^", "", units).replace("\N{MINUS SIGN}", "-")
    text = " ".join(_PRODUCT_DOT.sub(" ", text).split())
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
    valid: tuple[float, float] = UNLIMITED  # as stored
    total_of_hour: bool = False  # and so to be checked for being a running total
    unsigned: bool = False  # netCDF-3 has only signed types

    def __call__(self, stored: np.ndarray, per_day: int) -> np.ndarray:
        """Convert a block that has time first, and `per_day` samples to a day."""
        each = np.arange(len(stored))
        share = Share(each, each, np.ones(len(stored)), per_day)
        return self.day_sums(stored.reshape(len(stored), prod(stored.shape[1:])), share).reshape(stored.shape)

    def day_sums(self, stored: np.ndarray, share: Share) -> np.ndarray:
        """The weighted sums (day, cell) of a block (record, cell), in canonical units."""
        (scale, shift), (gain, offset) = self.packing, self.conversion
        stored = self._native(stored)
        if self.total_of_hour:
            self._refuse_running_totals(stored, share)
        _, low, high, daily_high = self.quantity
        limits = float(low), float(daily_high if share.per_day == 1 and daily_high else high)
        sums = np.zeros((share.days.max(initial=-1) + 1, stored.shape[1]), np.float32)
        linear = scale * gain, shift * gain + offset
        culprit = add_samples(stored, *share[:3], linear, self._no_value(), limits, sums)
        if culprit[0] >= 0:
            self._refuse_impossible(float(stored[culprit]) * scale + shift, limits, stored)
        if self.quantity.units == "%" and gain == 1 and self.quantity != QUANTITIES["ice_concentration"]:
            self._refuse_fraction(sums, share.per_day if share.weights.min(initial=1) == 1 else 1)
        return sums

    def unchecked(self, stored: np.ndarray) -> np.ndarray:
        """Stored numbers in canonical units, whether or not they are possible."""
        (scale, shift), (gain, offset) = self.packing, self.conversion
        stored, (first, last) = self._native(stored), self._no_value().T
        absent = ((stored[..., None] >= first) & (stored[..., None] <= last)).any(axis=-1)
        return np.where(absent, np.nan, (stored.astype(float) * scale + shift) * gain + offset)

    def blanked(self, stored: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
        """Stored numbers as floats, with NaN where they are `unwanted`."""
        stored = self._native(stored)
        return np.where(unwanted, np.nan, stored.astype(np.result_type(stored.dtype, np.float32), copy=False))

    def _native(self, stored: np.ndarray) -> np.ndarray:
        native = stored.dtype.newbyteorder("=")
        stored = np.ascontiguousarray(stored, np.float32 if native == np.float16 else native)
        return stored.view(f"u{stored.itemsize}") if self.unsigned and native.kind == "i" else stored

    def _no_value(self) -> np.ndarray:
        """Ranges of stored numbers."""
        scale, shift = self.packing
        codes = (np.outer(self.missing, [1 - 1e-6, 1 + 1e-6]) + np.array([-1e-8, 1e-8]) - shift) / scale
        invalid = np.column_stack([UNLIMITED, np.nextafter(self.valid, UNLIMITED)])[np.isfinite(self.valid)]
        return np.sort(np.vstack([np.outer([*self.fills, _NETCDF_FILL], [1, 1]), codes, invalid]))

    def _refuse_impossible(self, value: float, limits: tuple[float, float], stored: np.ndarray) -> None:
        scale, shift = self.packing
        cure: tuple[str, Any] = "missing", [value]
        likely = likely_units(stored.ravel()[:: max(1, stored.size // 10_000)] * scale + shift, self.quantity)
        if not is_usual_code(value) and likely not in (normalise(self.stated_units), UNKNOWN_UNITS):
            cure = "units", {self.name_in_file: likely}
        raise SourceKeyError(
            f"{self.label} holds {value:.7g}, which is impossible in {self.stated_units}: "
            f"the limits are {limits[0]:g} to {limits[1]:g} {self.quantity.units}. "
            f"If the units are wrong, write `units: {{{self.name_in_file}: TRUE_UNITS}}`; "
            f"if it stands for no value, write `missing: [{value:.7g}]`.",
            *cure,
        )

    def _refuse_fraction(self, values: np.ndarray, per_day: int) -> None:
        if (
            values.size
            and 0 < (most := np.fmax.reduce(values, axis=None)) <= 1
            and _days(values, per_day) >= 30
        ):
            raise SourceKeyError(
                f"{self.label} never exceeds {most:g} % in a month, so it is a fraction. "
                f"Write `units: {{{self.name_in_file}: fraction}}`.",
                "units",
                {self.name_in_file: "fraction"},
            )

    def _refuse_running_totals(self, stored: np.ndarray, share: Share) -> None:
        """Opening looks at only some records of one file to tell ERA5 from ERA5-Land."""
        some = self.unchecked(stored[share.records, :: max(1, stored.shape[1] // 200)])
        if kind_of_totals(some, share.days, share.per_day, self.quantity) == "running":
            raise SourceKeyError(
                f"{self.label} grows through each day, as the totals of ERA5-Land do, but other totals of "
                "this source do not. Give ERA5 or ERA5-Land, and not both. If all are of single hours, write "
                "`totals: hourly`.",
                key="totals",
            )


def _days(values: np.ndarray, per_day: int) -> float:
    return np.isfinite(values).reshape(len(values), -1).any(axis=1).sum() / per_day


def _sample(match: Match) -> np.ndarray:
    """Some of a table's numbers. A grid is not read for the sake of a suggestion."""
    if match.field.dims != ("line",):
        return np.empty(0)
    cells = pd.Series(match.field.values[:: max(1, match.field.size // 10_000)]).astype(str)
    plain = cells.str.replace(r",(?=.*\.)", "", regex=True).str.replace(",", ".")
    return pd.to_numeric(plain, errors="coerce").to_numpy(float)


def label_of(match: Match) -> str:
    return f"{match.origin}: {match.field.name}" + (
        f" ({match.name})" if match.field.name != match.name else ""
    )


def converter_for(match: Match, hints: Hints, summed_seconds: float = np.nan) -> Converter:
    """`summed_seconds` is the time that each value was gathered over, should it be a total."""
    attrs, name_in_file, label = match.field.attrs, str(match.field.name), label_of(match)
    units = normalise(match.units)
    quantity = quantity_of(match.name) or Quantity(units)
    if units == UNKNOWN_UNITS and hints.is_trial:  # the user is still to fill them in, so any values pass
        units, quantity = quantity.units, Quantity(quantity.units)
    if not units:
        raise SourceKeyError(
            f"{label} has no units. Write `units: {{{name_in_file}: TRUE_UNITS}}` or, in a table, "
            f"a heading such as `{name_in_file} ({quantity.units or 'm'})`.",
            "units",
            {name_in_file: likely_units(_sample(match), quantity)},
        )
    if match.name == "depth" and str(attrs.get("positive")).lower() == "up":
        raise GlstError(f"{label} is a height (positive up). Give depth below the lake's own surface.")
    unsigned = str(attrs.get("_Unsigned")).lower() == "true" and match.field.dtype.kind == "i"
    try:
        gain, offset = conversion(units, quantity.units, summed_seconds if summed_seconds > 0 else None)
    except GlstError as error:
        raise SourceKeyError(
            f"{label} is in {match.units!r}, {error}",
            "units",
            {name_in_file: likely_units(_sample(match), quantity)},
        ) from None
    scale, shift = packing_of(attrs)
    valid = valid_range(match.field, unsigned)
    lowest, highest = np.sort(match.sign * ((np.array(valid) * scale + shift) * gain + offset))
    if lowest > quantity.high or highest < quantity.low:
        valid = UNLIMITED  # it is left over from other units, as after subtracting 273.15 in xarray
    codes = (np.ravel(attrs.get(key, [])) for key in ("_FillValue", "missing_value"))
    fills = [fill for each in codes if each.dtype.kind in "iuf" for fill in each]
    if unsigned:
        fills = [np.asarray(fill).astype(f"u{match.field.dtype.itemsize}") for fill in fills]
    elif match.field.dtype.kind == "f":
        fills = [match.field.dtype.type(fill) for fill in fills]
    return Converter(
        label=label,
        name_in_file=name_in_file,
        stated_units=match.units,
        quantity=quantity,
        packing=(scale, shift),
        conversion=(match.sign * gain, match.sign * offset),
        fills=tuple(dict.fromkeys(fill.item() for fill in fills if not np.isnan(fill))),
        missing=tuple(hints.missing_numbers),
        valid=valid,
        total_of_hour=summed_seconds == 3600 and TOTAL in attrs and PAST_HOUR_STATED not in attrs,
        unsigned=unsigned,
    )


@cache
def conversion(units: str, canonical: str, seconds: float | None = None) -> tuple[float, float]:
    """Gain and offset from `units` to `canonical`. An error's text continues the caller's sentence."""
    if units == canonical:
        return 1.0, 0.0
    if (units, canonical) in _COMMON:
        return _COMMON[units, canonical]
    if seconds and (units, canonical) == ("J m-2", "W m-2"):
        return 1 / seconds, 0.0
    if found := _WITH_FACTOR.fullmatch(units):
        gain, offset = conversion(normalise(found[2]), canonical, seconds)
        return gain * (0.1 if found[1] == "tenths of" else float(found[1])), offset
    from cf_xarray.units import units as registry  # slow to import, and often not needed

    try:
        probe = registry.Quantity(np.array([0.0, 1.0]), registry.Unit(units))
    except Exception:  # pint's parser raises many kinds
        raise GlstError(f"which are not known units. {_RESTATE}") from None
    is_total = canonical in ("W m-2", "mm day-1") and any(
        map(probe.is_compatible_with, ("J m-2", "m", "kg m-2"))
    )
    if is_total and seconds:
        probe = probe / registry.Quantity(seconds, "s")
    if canonical == "mm day-1" and probe.is_compatible_with("kg m-2 s-1"):
        probe = probe / registry.Quantity(1000, "kg m-3")
    if probe.is_compatible_with(canonical):
        zero, one = probe.to(canonical).magnitude
        return float(one - zero), float(zero)
    if is_total and not seconds:
        raise SourceKeyError(
            "an accumulated amount, and the file does not settle over what time. Under `units`, write "
            f"'{units} day-1' for the total of a whole day, or '{units} h-1' for that of an hour, or for a "
            "mean of such totals. For ERA5-Land's records of 00 UTC, write `totals: running` instead.",
            key="units",
        )
    raise GlstError(f"which cannot be converted to {canonical}. {_RESTATE}")
