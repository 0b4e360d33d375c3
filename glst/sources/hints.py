"""What a user states about data that does not describe itself."""

import difflib
from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from glst.errors import GlstError, SourceKeyError, explain_invalid
from glst.sources.cf.quantities import CANONICAL_NAME, QUANTITIES, WEATHER, canonical_name, fold
from glst.sources.cf.zones import HOW_TO_STATE, parse_zone

# The keys that only some sources take.
_APPLIES_TO = {
    "columns": "tables of your own, with headings",
    "dates": "tables that have their dates in one column",
    "decimal": "tables of your own, with headings",
    "positions": "tables of stations",
    "quality": "lake temperatures that come with `quality_level` or `lswt_quality_level`, and the flags of "
    "known products",
    "sheet": "spreadsheets",
    "time_zone": "records that have times of day, on a local clock",
    "totals": "the accumulated variables of ERA5 and ERA5-Land",
    "where": "tables of your own, with headings",
    "wide": "tables of your own that have a column for each lake",
}
_DATE_FORMS = ("day-first", "month-first", "year-first", "excel", "unix")
_MOST_SLIPS = 2  # letters; `upwelling` is four from `downwelling`, and is another word


class Position(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    lat: float = Field(ge=-90, le=90)
    lon: float = Field(ge=-180, le=360)


class Hints(BaseModel):
    """The keys of a source that say how to read it. docs/inputs.md and docs/tables.md describe each."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    variables: dict[str, str] = {}
    units: dict[str, str] = {}
    missing: list[float | str] = []
    positions: dict[str, Position] = {}  # by station
    quality: int | None = Field(None, ge=0, le=5)  # the lowest quality level that is kept
    time_zone: str | None = None
    totals: Literal["hourly", "running"] | None = None  # of ECMWF's accumulated variables
    # For tables only.
    columns: dict[Literal["date", "time", "lake", "station", "lat", "lon"], str] = {}
    dates: str | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    where: dict[str, str] = {}
    wide: str | None = None
    _skipped_rows: frozenset[tuple[str, int]] | None = None

    @field_validator("dates")
    @classmethod
    def _refuse_unknown_date_forms(cls, form: str | None) -> str | None:
        if form is not None and form not in _DATE_FORMS and "%y" not in form.lower():
            raise ValueError(f'write {", ".join(_DATE_FORMS)}, or a format with a year, as "%d/%m/%y"')
        return form

    @field_validator("time_zone")
    @classmethod
    def _refuse_unknown_zones(cls, name: str | None) -> str | None:
        if name is not None and parse_zone(name) is None:
            raise ValueError(f"{name!r} is no known time zone. State it {HOW_TO_STATE}")
        return name

    @field_validator("missing", mode="before")
    @classmethod
    def _accept_one_code(cls, given: Any) -> Any:
        codes = [given] if isinstance(given, int | float | str) else given
        if not isinstance(codes, list | tuple):
            return codes
        # YAML reads `null` as None, and an empty cell has no value anyway.
        return [_number_or_text(code) for code in codes if code is not None]

    @field_validator("variables")
    @classmethod
    def _refuse_misspelt_names(cls, variables: dict[str, str]) -> dict[str, str]:
        for key, name in variables.items():
            if canonical_name(key):
                continue
            similar = difflib.get_close_matches(fold(key), CANONICAL_NAME, cutoff=0.89)
            close = [each for each in similar if _is_slip(fold(key), each)]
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
            raise GlstError(f"The source is not valid. {explain_invalid(error, cls)}") from None

    @property
    def stated(self) -> set[str]:
        """The keys that were given a value."""
        return {name for name in Hints.model_fields if getattr(self, name) not in (None, {}, [], "")}

    @property
    def missing_numbers(self) -> list[float]:
        return [code for code in self.missing if not isinstance(code, str)]

    def skipping(self, rows: Iterable[tuple[str, int]]) -> Self:
        """These hints for a trial reading, which passes over bad rows to find the problems after them."""
        trial = self.model_copy()
        trial._skipped_rows = frozenset(rows)
        return trial

    @property
    def is_trial(self) -> bool:
        return self._skipped_rows is not None

    def skipped_lines(self, origin: str) -> set[int]:
        return {line for table, line in self._skipped_rows or () if table == origin}

    def refuse_unused(self, applicable: Iterable[str], origin: str) -> None:
        """Refuse a key that would be ignored. `variables`, `units` and `missing` apply to every source."""
        if unused := sorted(self.stated & _APPLIES_TO.keys() - {*applicable}):
            raise SourceKeyError(
                f"`{unused[0]}` does not apply to {origin}: it is for {_APPLIES_TO[unused[0]]}. "
                "Leave it out.",
                key=unused[0],
            )

    def over(self, other: "Hints") -> "Hints":
        """These hints, with `other` supplying what they leave out."""
        merged = {name: getattr(self if name in self.stated else other, name) for name in Hints.model_fields}
        merged["units"], merged["positions"] = other.units | self.units, other.positions | self.positions
        return Hints(**merged | {"missing": other.missing + self.missing})


def _number_or_text(code: Any) -> Any:
    try:
        return float(code)
    except (TypeError, ValueError):
        return code


def _is_slip(written: str, name: str) -> bool:
    """Whether only a letter or two differ. A number is added on purpose, as in `air_temperature_2`."""
    edits = difflib.SequenceMatcher(None, written, name).get_opcodes()
    letters = sum(
        max(end - start, last - first) for kind, start, end, first, last in edits if kind != "equal"
    )
    return letters <= _MOST_SLIPS and not any(map(str.isdigit, written))
