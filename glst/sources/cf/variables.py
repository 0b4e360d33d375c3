"""Which of a file's variables is which canonical one."""

import logging
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import xarray as xr

from glst.errors import GlstError, SourceKeyError, UnrecognisedError
from glst.sources.cf.extremes import air_extreme, is_extreme
from glst.sources.cf.quantities import (
    AIR,
    CANONICAL_NAME,
    DESCRIBES_OTHERS,
    DOWNWARD,
    FILLED_BY_EXTREMES,
    GREATEST_WIND,
    HIGHEST_AIR,
    LAND_MASK,
    LEFT_OUT,
    LOWEST_AIR,
    NAME_OF_ROLE,
    NEGATED,
    OWN_NAME,
    ROLE_OF,
    UNUSABLE,
    Role,
    canonical_name,
    fold,
)
from glst.sources.hints import Hints

log = logging.getLogger(__name__)
_NAMES_SHOWN = 30
# Words in a name that make a column the likeliest one to suggest.
_SUGGESTIVE = {
    "target": ("wat|wt|lswt|sst|lst", "temp|^t$"),
    "depth": ("dep|bath", "^z"),
    "ice": ("ice", "cover"),
    "forcing": ("air|^ta$|^t2|tavg|tmean", "temp|^t$"),
}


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
    first = next(iter(datasets))
    if role == "any" and {*map(canonical_name, hints.variables or filter(None, map(recognise, fields)))} == {
        "depth"
    }:
        role = "depth"
    stated = _stated_for(role, hints)
    has_extremes = {HIGHEST_AIR, LOWEST_AIR} <= {*map(air_extreme, fields)}
    _refuse_absent_names(stated, hints, fields, has_extremes, first)
    matches = [
        match for origin, each in datasets.items() for match in _match_one(each, origin, role, stated, hints)
    ]
    if has_extremes and _serves(AIR, role) and (not stated or fold(stated.get(AIR)) == AIR):
        matches += _extremes(datasets, matches, hints)
    if not matches:
        raise _nothing_recognised(fields, role, first)
    for match in matches:
        if UNUSABLE in match.field.attrs:
            raise GlstError(f"{match.origin}: {match.field.name} {match.field.attrs[UNUSABLE]}.")
    for own, name in {str(m.field.name): m.name for m in matches if is_extreme(m.field)}.items():
        if canonical_name(name) not in (None, GREATEST_WIND):
            log.warning(
                "%s: %s is a maximum or minimum, but `variables` makes it the mean %s.", first, own, name
            )
    if not stated and role in ("forcing", "any") and (unused := left_out(fields, matches)):
        log.warning(
            "%s: not recognised, so not used: %s", first, _listed(unused), extra={"lists_left_out": True}
        )
    return matches


def left_out(fields: list[xr.DataArray], matches: list[Match]) -> list[str]:
    """The names of the fields that are neither used nor recognised, each with the reason if there is one."""
    used = {match.field.name for match in matches}
    return list(
        dict.fromkeys(_with_reason(each) for each in fields if each.name not in used and _is_unused(each))
    )


def leave_out(field: xr.DataArray, reason: str) -> None:
    """Stop a product's field from being recognised. The user can still name it under `variables`."""
    field.attrs.pop("standard_name", None)
    field.attrs[LEFT_OUT] = reason


def is_land_mask(field: xr.DataArray) -> bool:
    return field.attrs.get("standard_name") in (LAND_MASK, "land_area_fraction")


def _extremes(datasets: Mapping[str, xr.Dataset], matches: list[Match], hints: Hints) -> list[Match]:
    """The maxima and minima of the air, if there is no mean or if its product fills its gaps with them."""
    if not all(FILLED_BY_EXTREMES in match.field.attrs for match in matches if match.name == AIR):
        return []
    found: dict[tuple[str, str], Match] = {}
    for origin, dataset in datasets.items():
        for field in dataset.data_vars.values():
            if name := air_extreme(field):
                found.setdefault(
                    (origin, name), Match(name, field, origin, 1, _units_of(field, [name, AIR], hints))
                )
    return list(found.values())


def _nothing_recognised(fields: list[xr.DataArray], role: Role, origin: str) -> GlstError:
    wanted = {"target": "lake temperature", "depth": "depth", "ice": "ice cover", "forcing": "weather"}.get(
        role, "weather or lake temperature"
    )
    fields = [field for field in fields if DESCRIBES_OTHERS not in field.attrs]
    problem = (
        f"{origin}: no {wanted} is recognised among its variables ({_listed(map(_with_reason, fields))})."
    )
    extremes = [field for field in fields if is_extreme(field)]
    others = [field for field in fields if _is_unused(field) and not is_extreme(field)]
    if extremes:
        names = _listed(str(field.name) for field in extremes)
        problem += f" A maximum or minimum ({names}) is never taken for the mean."
    others = [field for field in others if LEFT_OUT not in field.attrs]
    if role == "any":
        role = (
            "target"
            if any(re.search(_SUGGESTIVE["target"][0], fold(each.name)) for each in others)
            else "forcing"
        )
    likeliest = _likeliest(others, role)
    if extremes and not likeliest:
        pair = f" Or name both of the air's, as {HIGHEST_AIR} and {LOWEST_AIR} under `variables`."
        return GlstError(f"{problem} Give the daily mean.{pair if _serves(AIR, role) else ''}")
    suggestion = {NAME_OF_ROLE.get(role, AIR): likeliest} if likeliest else None
    return UnrecognisedError(
        f"{problem} Say which is which, as in {_example(role)}.", "variables", suggestion
    )


def _likeliest(fields: list[xr.DataArray], role: Role) -> str | None:
    names = list(dict.fromkeys(str(field.name) for field in fields if _has_numbers(field)))
    for words in _SUGGESTIVE[role]:
        if found := [name for name in names if re.search(words, fold(name))]:
            return found[0]
    return names[0] if len(names) == 1 else None


def _has_numbers(field: xr.DataArray) -> bool:
    if field.dims != ("line",):
        return field.dtype.kind in "iuf"
    return any(re.fullmatch(r"\W?\d+([.,]\d+)*", str(cell)) for cell in field.values[:1000])


def _with_reason(field: xr.DataArray) -> str:
    reason = field.attrs.get(LEFT_OUT)
    return f"{field.name} [{reason}]" if reason else str(field.name)


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _NAMES_SHOWN} more" if len(distinct) > _NAMES_SHOWN else ""
    return ", ".join(distinct[:_NAMES_SHOWN]) + more


def _is_unused(field: xr.DataArray) -> bool:
    describes_others = DESCRIBES_OTHERS in field.attrs or re.search(
        "(^|_)(bnds|bounds|lat|lon|time|date|expver|hour|quality_?level)($|_)", fold(field.name)
    )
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
    stated: dict[str, str], hints: Hints, fields: list[xr.DataArray], has_extremes: bool, origin: str
) -> None:
    present, labels = list(dict.fromkeys(str(field.name) for field in fields)), list(map(recognise, fields))
    known = {*map(fold, present), *labels, *map(canonical_name, labels), AIR if has_extremes else None}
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
    if fold(field.name) == GREATEST_WIND:
        return GREATEST_WIND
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
                    "variables",
                    {name: str(field.name)},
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
