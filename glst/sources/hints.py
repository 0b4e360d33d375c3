"""What a user states about data that does not describe itself."""

import difflib
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from glst.errors import GlstError, explain_invalid
from glst.sources.quantities import CANONICAL_NAME, QUANTITIES, WEATHER, canonical_name, fold


class Position(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    lat: float = Field(ge=-90, le=90)
    lon: float = Field(ge=-180, le=360)


class Hints(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    variables: dict[str, str] = {}
    units: dict[str, str] = {}
    missing: list[float] = []
    positions: dict[str, Position] = {}  # by station
    # For tables only.
    columns: dict[Literal["date", "time", "lake", "station", "lat", "lon"], str] = {}
    dates: str | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    where: dict[str, str] = {}
    wide: str | None = None

    @field_validator("dates")
    @classmethod
    def _refuse_unknown_date_forms(cls, form: str | None) -> str | None:
        if form not in (None, "day-first", "month-first", "excel") and "%y" not in str(form).lower():
            raise ValueError('write day-first, month-first, excel, or a format with a year, as "%d/%m/%y"')
        return form

    @field_validator("missing", mode="before")
    @classmethod
    def _accept_one_number(cls, given: Any) -> Any:
        return [given] if isinstance(given, int | float) else given

    @field_validator("variables")
    @classmethod
    def _refuse_misspelt_names(cls, variables: dict[str, str]) -> dict[str, str]:
        for key, name in variables.items():
            if canonical_name(key):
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
            raise GlstError(f"The source is not valid. {explain_invalid(error, cls)}") from None

    def over(self, other: "Hints") -> "Hints":
        """These hints, with `other` supplying what they leave out."""
        merged = {name: getattr(self, name) or getattr(other, name) for name in Hints.model_fields}
        merged["units"], merged["positions"] = other.units | self.units, other.positions | self.positions
        return Hints(**merged | {"missing": other.missing + self.missing})
