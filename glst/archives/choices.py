"""What a user may choose of an archive."""

import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainValidator, field_validator

from glst.period import Period
from glst.sources.hints import Position


class Box(NamedTuple):
    """The edges of an area in degrees, with longitudes from -180 to 180."""

    west: float
    south: float
    east: float
    north: float

    def widened(self, degrees: float) -> "Box":
        limits = (-180, -90, -180, -90), (179.999, 90, 179.999, 90)
        return Box(*np.clip(np.add(self, [-degrees, -degrees, degrees, degrees]), *limits).tolist())

    def eastward(self) -> list["Box"]:
        """Return the box with longitudes from 0 to 360. One across Greenwich becomes two, western first."""
        boxes = []
        if self.west < 0:
            boxes.append(self._replace(west=self.west + 360, east=min(self.east + 360, 359.999)))
        if self.east >= 0:
            boxes.append(self._replace(west=max(self.west, 0)))
        return boxes


GREAT_LAKES = Box(-92.5, 41.0, -75.5, 49.25)


class Choices(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    host: str | None = None
    cache: Path | None = None
    period: Annotated[Period, PlainValidator(Period.parse)] | None = None
    variables: list[str] = []
    box: Box | None = None
    land_mask: bool = True
    station: list[str] = []
    positions: dict[str, Position] = {}
    at: dict[str, tuple[float, float]] = {}  # by lake; one point for any lake has the name ""

    @field_validator("at", mode="before")
    @classmethod
    def _accept_one_point(cls, given: Any) -> Any:
        return (
            given if isinstance(given, dict) else {"": given.split(",") if isinstance(given, str) else given}
        )

    @field_validator("at")
    @classmethod
    def _check_points(cls, places: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        if not all(abs(lat) <= 90 and abs(lon) <= 360 for lat, lon in places.values()):
            raise ValueError("write [latitude, longitude] in degrees")
        return {name: (lat, (lon + 180) % 360 - 180) for name, (lat, lon) in places.items()}

    @field_validator("variables", mode="before")
    @classmethod
    def _accept_other_forms(cls, given: Any) -> Any:
        if isinstance(given, dict) and any(key != name for key, name in given.items()):
            raise ValueError("an archive's variables have their canonical names already; give a list of them")
        return [given] if isinstance(given, str) else list(given) if isinstance(given, dict) else given

    @field_validator("box")
    @classmethod
    def _order_box(cls, box: Box | None) -> Box | None:
        if box is None:
            return None
        if box.west >= 180:
            box = box._replace(west=box.west - 360, east=box.east - 360)
        if not (-180 <= box.west <= box.east <= 180 and -90 <= box.south <= box.north <= 90):
            raise ValueError("write [west, south, east, north] in degrees, not across the date line")
        return box

    @field_validator("station", mode="before")
    @classmethod
    def _accept_ids(cls, given: Any) -> Any:
        names = [str(name).lower() for name in (given if isinstance(given, list | tuple) else [given])]
        if odd := [name for name in names if not re.fullmatch("[0-9a-z]{5}", name)]:
            raise ValueError(f"{odd[0]!r} is not an id of five letters and digits, such as 45004")
        return sorted(set(names))
