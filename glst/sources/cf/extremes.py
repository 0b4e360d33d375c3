"""Daily maxima and minima. Neither is taken for a mean, but the air's two together stand in for one."""

import logging
import re

import xarray as xr

from glst.errors import SourceKeyError
from glst.sources.cf.quantities import AIR, HIGHEST_AIR, LOWEST_AIR, canonical_name, fold

log = logging.getLogger(__name__)

_STATISTIC_METHOD = re.compile(r"time: *(max|min|range|standard_deviation|variance)")
_EXTREME_NAME = re.compile(r"max|(?<!\d)(?<!\d_)min($|[^a-z]|imum|temp)|^(t(mm)?[xn]|m[xn]2t\d*)$")
_EXTREME_WORDS = (
    re.compile(r"\b(max(imum)?|highest|greatest|gusts?)\b"),
    re.compile(r"\bminimum\b|(?<!\d)(?<!\d[ -])\bmin\b"),  # not the minutes of "10 min mean"
)
# A bare "temp_max" is left out, since it may be the water's.
_AIR_NAME = r"(t|ta|tas|tair|t2m|air_?temp(erature)?|temperature_2m|2m_air_temperature)"
_AIR_EXTREMES = {
    HIGHEST_AIR: re.compile(rf"{_AIR_NAME}_?max(imum)?|max(imum)?_?{_AIR_NAME}|t(mm)?x|mx2t"),
    LOWEST_AIR: re.compile(rf"{_AIR_NAME}_?min(imum)?|min(imum)?_?{_AIR_NAME}|t(mm)?n|mn2t"),
}


def is_extreme(field: xr.DataArray) -> bool:
    """Whether its `cell_methods`, name or description says that it is a maximum, a minimum or a spread."""
    methods = str(field.attrs.get("cell_methods"))
    if _STATISTIC_METHOD.search(methods) or _EXTREME_NAME.search(fold(field.name)):
        return True
    # A text with both words describes a mean, as in "average of the maximum and the minimum".
    return any(sum(bool(words.search(text)) for words in _EXTREME_WORDS) == 1 for text in _texts(field))


def _texts(field: xr.DataArray) -> list[str]:
    return [str(field.attrs.get(key)).lower().replace("_", " ") for key in ("long_name", "description")]


def air_extreme(field: xr.DataArray) -> str | None:
    """Return `HIGHEST_AIR` or `LOWEST_AIR` if the field is one of them."""
    standard, name = field.attrs.get("standard_name"), fold(field.name)
    if standard in _AIR_EXTREMES or name in _AIR_EXTREMES:
        return standard if standard in _AIR_EXTREMES else name
    if canonical_name(standard) not in (None, AIR):
        return None
    if named := [extreme for extreme, form in _AIR_EXTREMES.items() if form.fullmatch(name)]:
        return named[0]
    if AIR not in (canonical_name(standard), name) or not is_extreme(field):
        return None
    words = " ".join([*re.findall(r"time: *(\w+)", str(field.attrs.get("cell_methods"))), *_texts(field)])
    is_highest, is_lowest = "max" in words, "min" in words
    return None if is_highest == is_lowest else HIGHEST_AIR if is_highest else LOWEST_AIR


def with_mean_of_extremes(
    arrays: dict[str, xr.DataArray], names: str, origin: str
) -> dict[str, xr.DataArray]:
    """Replace the daily extremes by their mean, on the days that have no mean of their own.

    `names` says what the source calls the two.
    """
    arrays = dict(arrays)
    if (HIGHEST_AIR in arrays) != (LOWEST_AIR in arrays):
        raise SourceKeyError(f"{origin}: give both {HIGHEST_AIR} and {LOWEST_AIR}, or neither.", "variables")
    highest, lowest = xr.align(arrays.pop(HIGHEST_AIR), arrays.pop(LOWEST_AIR), join="outer")
    middle = (highest + lowest) / 2
    if AIR not in arrays:
        log.warning("%s has no mean air temperature, so the mean of %s is used.", origin, names)
        return dict(sorted((arrays | {AIR: middle}).items()))
    own, middle = xr.align(arrays[AIR], middle, join="outer")
    if filled := int((own.isnull() & middle.notnull()).sum()):
        apart = (middle - own).stack(values=own.dims).dropna("values")
        log.warning(
            "%s has no mean air temperature on %d days, so there the mean of %s is used.%s",
            *(origin, filled, names),
            f" Where both exist, it differs from the mean by {float(apart.mean()):+.2f} K."
            if apart.size
            else "",
        )
    return arrays | {AIR: own.fillna(middle)}
