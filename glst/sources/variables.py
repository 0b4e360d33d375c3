"""The canonical variables, and which of a file's variables is which."""

import difflib
import logging
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

import xarray as xr
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from glst.errors import GlstError

log = logging.getLogger(__name__)

Role = Literal["forcing", "target", "depth", "any"]


class Quantity(NamedTuple):
    """Canonical units and the values possible in them. The limits shut out -99, -999 and 9999."""

    units: str
    low: float = -1e30
    high: float = 1e30
    daily_high: float | None = None  # where a day's mean stays far below an hour's


WEATHER = {
    "air_temperature": Quantity("degC", -95, 60),
    "cloud_area_fraction": Quantity("%", -1, 101),
    "dew_point_temperature": Quantity("degC", -95, 45),
    "eastward_wind": Quantity("m s-1", -90, 90),
    "lwe_precipitation_rate": Quantity("mm day-1", -0.5, 9000, daily_high=2000),
    "northward_wind": Quantity("m s-1", -90, 90),
    "relative_humidity": Quantity("%", -1, 120),
    "surface_air_pressure": Quantity("Pa", 30_000, 115_000),
    "surface_downwelling_longwave_flux_in_air": Quantity("W m-2", 20, 700),
    "surface_downwelling_shortwave_flux_in_air": Quantity("W m-2", -30, 1600, daily_high=600),
    "surface_upward_latent_heat_flux": Quantity("W m-2", -900, 3000),
    "surface_upward_sensible_heat_flux": Quantity("W m-2", -900, 3000),
    "wind_speed": Quantity("m s-1", -0.1, 90),
}
# A satellite sees the top of the ice, so `lst` may lie well below freezing.
QUANTITIES = WEATHER | {"lst": Quantity("degC", -45, 50), "depth": Quantity("m", 0, 2000)}

DOWNWARD = {name.replace("upward", "downward"): name for name in WEATHER if "upward" in name}
CANONICAL_NAME = {
    **{name: name for name in QUANTITIES},
    **DOWNWARD,
    "precipitation_flux": "lwe_precipitation_rate",
    "sst": "lst",
    "lake_surface_temperature": "lst",
    "lake_surface_water_temperature": "lst",
    "sea_surface_temperature": "lst",
    "sea_surface_foundation_temperature": "lst",
    "sea_surface_skin_temperature": "lst",
    "sea_surface_subskin_temperature": "lst",
    "sea_water_temperature": "lst",
    "sea_floor_depth_below_sea_surface": "depth",
}
# Lets a user's own variable be recognised a second time. It exempts the variable from no check.
OWN_NAME = "forcing_name"


class Hints(BaseModel):
    """What the user states about data that does not describe itself."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    variables: dict[str, str] = {}
    units: dict[str, str] = {}
    missing: list[float] = []

    @field_validator("missing", mode="before")
    @classmethod
    def _accept_one_number(cls, given: Any) -> Any:
        return [given] if isinstance(given, int | float) else given

    @field_validator("variables")
    @classmethod
    def _refuse_misspelt_names(cls, variables: dict[str, str]) -> dict[str, str]:
        for key, name in variables.items():
            if _canonical(key):
                continue
            close = difflib.get_close_matches(fold(key), CANONICAL_NAME, n=1, cutoff=0.89)
            close += [each for each in WEATHER if len(key) > 5 and each.startswith(fold(key))]
            if close:
                raise ValueError(f"{key!r} looks like a misspelling of {close[0]!r}; correct or rename it")
            if fold(name) in QUANTITIES:
                raise ValueError(f"the canonical name comes first: write {{{name}: {key}}}")
        return variables

    @classmethod
    def parse(cls, given: Any) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = [
                ": ".join([*map(str, fault["loc"][:1]), fault["msg"].removeprefix("Value error, ")])
                for fault in error.errors()
            ]
            raise GlstError(f"The source is not valid: {'; '.join(faults)}.") from None

    def over(self, other: "Hints") -> "Hints":
        """These hints, with `other` supplying what they leave out."""
        return Hints(
            variables=self.variables or other.variables,
            units=other.units | self.units,
            missing=other.missing + self.missing,
        )


class Match(NamedTuple):
    """A variable of one file, and what it is read as."""

    name: str
    field: xr.DataArray
    origin: str
    sign: int
    units: str


def fold(name: Any) -> str:
    """A name without regard to letter case or spaces."""
    return "_".join(str(name).lower().split())


def match_variables(datasets: Mapping[str, xr.Dataset], role: Role, hints: Hints) -> list[Match]:
    """The variables that serve `role` in each of the datasets, which are keyed by their origin."""
    fields = [field for dataset in datasets.values() for field in dataset.data_vars.values()]
    present = list(dict.fromkeys(str(field.name) for field in fields))
    first = next(iter(datasets))
    if role == "any" and {*map(_canonical, hints.variables or filter(None, map(recognise, fields)))} == {
        "depth"
    }:
        role = "depth"
    stated = _stated_for(role, hints)
    _refuse_absent_names(stated, hints, present, first)
    matches = [
        match for origin, each in datasets.items() for match in _match_one(each, origin, role, stated, hints)
    ]
    if not matches:
        wanted = {"target": "lake temperature", "depth": "depth"}.get(role, "weather")
        raise GlstError(
            f"{first}: no {wanted} is recognised among its variables ({', '.join(present)}). "
            f"Say which is which, as in {_example(role)}."
        )
    unrecognised = dict.fromkeys(str(field.name) for field in fields if field.ndim and not recognise(field))
    if unrecognised and not stated and role in ("forcing", "any"):
        log.warning("%s: not recognised, so not used: %s", first, ", ".join(unrecognised))
    return matches


def _canonical(name: Any) -> str | None:
    return CANONICAL_NAME.get(fold(name))


def _serves(name: str, role: Role) -> bool:
    own_role = {"lst": "target", "depth": "depth"}.get(name, "forcing")
    return own_role == role or (role == "any" and own_role != "depth")


def _stated_for(role: Role, hints: Hints) -> dict[str, str]:
    """The part of `variables` that concerns this role: one table may hold both weather and `lst`."""
    stated = {key: name for key, name in hints.variables.items() if _serves(_canonical(key) or key, role)}
    if hints.variables and not stated and not any(map(_canonical, hints.variables)):
        raise GlstError(
            f"`variables` names {', '.join(hints.variables)}, but no {role}. Write {_example(role)}."
        )
    return stated


def _example(role: Role) -> str:
    name = {"target": "lst", "depth": "depth"}.get(role, "air_temperature")
    return f"`variables: {{{name}: NAME_IN_FILE}}`"


def _refuse_absent_names(stated: dict[str, str], hints: Hints, present: list[str], origin: str) -> None:
    known = set(map(fold, present))
    absent = [name for name in stated.values() if fold(name) not in known]
    known |= {*map(fold, hints.variables), *CANONICAL_NAME}
    absent += [name for name in hints.units if fold(name) not in known]
    if absent:
        raise GlstError(
            f"{origin} has no variable {absent[0]!r}. In `variables` and `units`, "
            f"choose from: {', '.join(present)}."
        )


def recognise(field: xr.DataArray) -> str | None:
    """The standard name or own name under which a field is known, if any."""
    if re.search(r"time: *(max|min)imum", str(field.attrs.get("cell_methods"))):
        return None  # a daily extreme carries the standard name of the daily mean
    for label in (field.attrs.get("standard_name"), field.name):
        if _canonical(label):
            return fold(label)
    return str(field.name) if field.attrs.get(OWN_NAME) == str(field.name) else None


def _match_one(
    dataset: xr.Dataset, origin: str, role: Role, stated: dict[str, str], hints: Hints
) -> list[Match]:
    matches: dict[str, Match] = {}
    for field in dataset.data_vars.values():
        own_label = recognise(field)
        keys = [key for key, name in stated.items() if _is_called(field, name, dataset)]
        for label in keys if stated else filter(None, [own_label]):
            name = _canonical(label) or label
            if not _serves(name, role):
                continue
            if name in matches:
                raise GlstError(
                    f"{origin}: both {matches[name].field.name!r} and {field.name!r} could be {name}. "
                    f"Choose with `variables: {{{name}: {field.name}}}`."
                )
            sign = -1 if name in (DOWNWARD.get(fold(label)), DOWNWARD.get(fold(own_label))) else 1
            matches[name] = Match(name, field, origin, sign, _units_of(field, [label, name], hints))
    return list(matches.values())


def _is_called(field: xr.DataArray, name: str, dataset: xr.Dataset) -> bool:
    # `t` and `T` may be two variables, so letter case is ignored only if nothing has the exact name.
    return field.name == name if name in dataset.data_vars else fold(field.name) == fold(name)


def _units_of(field: xr.DataArray, other_names: list[str], hints: Hints) -> str:
    stated = {fold(name): units for name, units in hints.units.items()}
    choices = [hints.units.get(str(field.name)), *(stated.get(fold(n)) for n in (field.name, *other_names))]
    return str(next(filter(None, choices), field.attrs.get("units", ""))).strip()
