"""Which of a file's variables is which canonical one."""

import logging
import re
from collections.abc import Mapping
from typing import NamedTuple

import xarray as xr

from glst.errors import GlstError, SourceKeyError
from glst.sources.cf.quantities import (
    CANONICAL_NAME,
    DOWNWARD,
    LAND_MASK,
    NAME_OF_ROLE,
    NEGATED,
    OWN_NAME,
    ROLE_OF,
    Role,
    canonical_name,
    fold,
)
from glst.sources.hints import Hints

log = logging.getLogger(__name__)
_STATISTIC_METHOD = re.compile(r"time: *(max|min|range|standard_deviation|variance)")
_EXTREME_NAME = re.compile(r"max|(?<!\d)(?<!\d_)min($|[^a-z]|imum|temp)|^(t(mm)?[xn]|m[xn]2t\d*)$")
_EXTREME_WORDS = (
    re.compile(r"\b(max(imum)?|highest|greatest|gusts?)\b"),
    re.compile(r"\bminimum\b|(?<!\d)(?<!\d[ -])\bmin\b"),  # not the minutes of "10 min mean"
)


class Match(NamedTuple):
    """A variable of one file, and what it is read as."""

    name: str
    field: xr.DataArray
    origin: str
    sign: int
    units: str


def match_variables(datasets: Mapping[str, xr.Dataset], role: Role, hints: Hints) -> list[Match]:
    """The variables that serve `role` in each of the datasets, which are keyed by their origin."""
    fields = [field for dataset in datasets.values() for field in dataset.data_vars.values()]
    present = list(dict.fromkeys(str(field.name) for field in fields))
    first = next(iter(datasets))
    if role == "any" and {*map(canonical_name, hints.variables or filter(None, map(recognise, fields)))} == {
        "depth"
    }:
        role = "depth"
    stated = _stated_for(role, hints)
    recognised = [
        str(each) for field in fields for each in (recognise(field), canonical_name(recognise(field)))
    ]
    _refuse_absent_names(stated, hints, present, recognised, first)
    matches = [
        match for origin, each in datasets.items() for match in _match_one(each, origin, role, stated, hints)
    ]
    if not matches:
        wanted = {"target": "lake temperature", "depth": "depth", "ice": "ice cover"}.get(role, "weather")
        extremes = ", ".join(dict.fromkeys(str(field.name) for field in fields if is_extreme(field)))
        problem = f"{first}: no {wanted} is recognised among its variables ({', '.join(present)})."
        if extremes:
            raise GlstError(
                f"{problem} A maximum or minimum ({extremes}) is never taken for the mean. "
                "Give the daily mean."
            )
        raise SourceKeyError(f"{problem} Say which is which, as in {_example(role)}.", key="variables")
    for own, name in {str(m.field.name): m.name for m in matches if is_extreme(m.field)}.items():
        if canonical_name(name):
            log.warning(
                "%s: %s is a maximum or minimum, but `variables` makes it the mean %s.", first, own, name
            )
    unrecognised = dict.fromkeys(str(field.name) for field in fields if _is_unused(field))
    if unrecognised and not stated and role in ("forcing", "any"):
        log.warning("%s: not recognised, so not used: %s", first, ", ".join(unrecognised))
    return matches


def is_land_mask(field: xr.DataArray) -> bool:
    return field.attrs.get("standard_name") in (LAND_MASK, "land_area_fraction")


def is_extreme(field: xr.DataArray) -> bool:
    """Whether its `cell_methods`, name or description says that it is a maximum, a minimum or a spread."""
    if _STATISTIC_METHOD.search(str(field.attrs.get("cell_methods"))) or _EXTREME_NAME.search(
        fold(field.name)
    ):
        return True
    texts = (str(field.attrs.get(key)).lower().replace("_", " ") for key in ("long_name", "description"))
    # A text with both words describes a mean, as in "average of the maximum and the minimum".
    return any(sum(bool(words.search(text)) for words in _EXTREME_WORDS) == 1 for text in texts)


def _is_unused(field: xr.DataArray) -> bool:
    describes_others = re.search("(^|_)(bnds|bounds|lat|lon|time|date|expver|hour)($|_)", fold(field.name))
    return bool(field.ndim) and not (recognise(field) or is_land_mask(field) or describes_others)


def _serves(name: str, role: Role) -> bool:
    own_role = ROLE_OF.get(name, "forcing")
    return own_role == role or (role == "any" and own_role != "depth")


def _stated_for(role: Role, hints: Hints) -> dict[str, str]:
    """The part of `variables` that concerns this role: one table may hold both weather and `lst`."""
    stated = {key: name for key, name in hints.variables.items() if _serves(canonical_name(key) or key, role)}
    if hints.variables and not stated and not any(map(canonical_name, hints.variables)):
        raise SourceKeyError(
            f"`variables` names {', '.join(hints.variables)}, but no {role}. Write {_example(role)}.",
            key="variables",
        )
    return stated


def _example(role: Role) -> str:
    name = NAME_OF_ROLE.get(role, "air_temperature")
    return f"`variables: {{{name}: NAME_IN_FILE}}`"


def _refuse_absent_names(
    stated: dict[str, str], hints: Hints, present: list[str], recognised: list[str], origin: str
) -> None:
    known = {*map(fold, present), *recognised}
    absent = [name for name in stated.values() if fold(name) not in known]
    known |= {*map(fold, hints.variables), *CANONICAL_NAME}
    absent += [name for name in hints.units if fold(name) not in known]
    if absent:
        raise SourceKeyError(
            f"{origin} has no variable {absent[0]!r}. In `variables` and `units`, "
            f"choose from: {', '.join(present)}.",
            key="variables",
        )


def recognise(field: xr.DataArray) -> str | None:
    """The standard name or own name under which a field is known, if any."""
    for label in (field.attrs.get("standard_name"), field.name):
        if canonical_name(label):
            return None if is_extreme(field) else fold(label)  # a daily extreme has the mean's standard name
    return str(field.name) if field.attrs.get(OWN_NAME) == str(field.name) else None


def _match_one(
    dataset: xr.Dataset, origin: str, role: Role, stated: dict[str, str], hints: Hints
) -> list[Match]:
    matches: dict[str, Match] = {}
    for field in dataset.data_vars.values():
        own_label = recognise(field)
        keys = [key for key, name in stated.items() if _is_called(field, name, dataset)]
        for label in keys if stated else filter(None, [own_label]):
            name = canonical_name(label) or label
            if not _serves(name, role):
                continue
            if name in matches:
                raise SourceKeyError(
                    f"{origin}: both {matches[name].field.name!r} and {field.name!r} could be {name}. "
                    f"Choose with `variables: {{{name}: {field.name}}}`.",
                    key="variables",
                )
            downward = name in (DOWNWARD.get(fold(label)), DOWNWARD.get(fold(own_label)))
            sign = -1 if downward or (field.attrs.get(NEGATED) and name == own_label) else 1
            matches[name] = Match(name, field, origin, sign, _units_of(field, [label, name], hints))
    return list(matches.values())


def _is_called(field: xr.DataArray, name: str, dataset: xr.Dataset) -> bool:
    # `t` and `T` may be two variables, so letter case is ignored only if nothing has the exact name.
    if name in dataset.data_vars:
        return field.name == name
    return fold(name) in (fold(field.name), recognise(field), canonical_name(recognise(field)))


def _units_of(field: xr.DataArray, other_names: list[str], hints: Hints) -> str:
    stated = {fold(name): units for name, units in hints.units.items()}
    choices = [hints.units.get(str(field.name)), *(stated.get(fold(n)) for n in (field.name, *other_names))]
    return str(next(filter(None, choices), field.attrs.get("units", ""))).strip()
