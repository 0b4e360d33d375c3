"""A product's tables, described as data: what its columns mean, and what its title and flags say."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import xarray as xr

from glst.sources.cf.units import normalise
from glst.sources.cf.zones import StatedZone
from glst.sources.formats.tables.cells import Cells, Row, Top
from glst.sources.formats.tables.headings import Heading, spell_units
from glst.sources.hints import Hints

# Attributes of a column, in seconds: the time step whose amount it holds, and the step that ends at its time.
STEP_SECONDS, OF_PAST_STEP = "step_seconds", "of_past_step"
_NOTHING: Mapping = MappingProxyType({})


class Flags(NamedTuple):
    """How a product marks the values that must not be used."""

    suffix: str  # a column's flags are in the column whose `slug` is its own and then this pattern
    bad: str  # a pattern that is found in the flags of such values


class TableForm(NamedTuple):
    """What the tables of one product leave unsaid. Every field but the first is optional.

    Patterns are regular expressions, in any letter case. Those of columns must match the whole `slug` of a
    heading: `Mean Temp (°C)` has the slug `mean_temp`. What the user states goes before all of this.

    Attributes
    ----------
    known_by : str
        A pattern that is found in the file's name, the title or the headings. Each has a line of its own.
    variables : mapping
        From a column's pattern to its canonical name, and the units that it has if the file states none.
        If two patterns give the same variable, the first that the table has is used.
    keys : mapping
        From a column's pattern to what it says of the row: "datetime", "station", "lat" and so on.
    missing : tuple
        The numbers and texts that stand for no value.
    flags : Flags
    units_in_title : str
        A pattern whose first group is a column's units. `{name}` stands for the heading.
    spellings : mapping
        From the product's own spellings of units to those that glst reads.
    amounts : str
        The pattern of the columns whose amounts, such as mm, are those of one time step.
    of_past_step : str
        The pattern of the columns that describe the time step which ends at the row's time.
    zone : callable
        Takes the cells and the path. Returns the zone of the times, or None to go by headings and title.
    position : str
        A pattern that finds the groups `lat` and `lon` in the title.
    is_one_place : bool
        Whether a file usually describes one place. Files of a single place then open as a plain series.
    is_unbroken : bool
        Whether the rows follow each other closely, so that they settle the order of day, month and year.
    has_short_rows : bool
        Whether a row may leave out empty cells at its end.
    has_sections : bool
        Whether a file may hold several tables, each under its own headings.
    decimal : str
        The decimal mark, if commas in numbers are always thousands marks.
    data_rows : callable
        Takes the `Top` of a table and the path, and returns the rows that hold readings.
    prepare : callable
        Takes the cells and the path, and returns other cells.
    finish : callable
        Takes the dated table, its cells and the path, and returns another table.
    """

    known_by: str
    variables: Mapping[str, tuple[str, str]] = _NOTHING
    keys: Mapping[str, str] = _NOTHING
    missing: tuple[float | str, ...] = ()
    flags: Flags | None = None
    units_in_title: str = ""
    spellings: Mapping[str, str] = _NOTHING
    amounts: str = ""
    of_past_step: str = ""
    zone: Callable[[Cells, Path], StatedZone | None] | None = None
    position: str = ""
    is_one_place: bool = False
    is_unbroken: bool = False
    has_short_rows: bool = False
    has_sections: bool = False
    decimal: str | None = None
    data_rows: Callable[[Top, Path], Iterator[Row]] | None = None
    prepare: Callable[[Cells, Path], Cells] | None = None
    finish: Callable[[xr.Dataset, Cells, Path], xr.Dataset] | None = None


ORDINARY = TableForm("")


def with_headings(*patterns: str) -> str:
    """Return a pattern for `known_by` that needs all of these headings, in any order."""
    return r"\A" + "".join(rf"(?=(?s:.*)^(?:{pattern})$)" for pattern in patterns)


def slug(name: object) -> str:
    """A heading in lower case, with one underscore in place of each run of blanks and punctuation."""
    return re.sub(r"[\W_]+", "_", str(name).lower()).strip("_")


def matches(pattern: str, name: object) -> bool:
    return bool(pattern and re.fullmatch(pattern, slug(name), re.I))


def described(headings: list[Heading], title: str, form: TableForm, hints: Hints) -> list[Heading]:
    """Return the headings with the keys, meanings and units that their product gives them."""
    headings = [_with_stated_units(heading, title, form) for heading in headings]
    for pattern, key in form.keys.items():
        if key not in hints.columns:
            headings = [each._replace(key=key) if matches(pattern, each.name) else each for each in headings]
    taken: set[str] = set()
    for pattern, (meaning, units) in form.variables.items():
        found = [at for at, heading in enumerate(headings) if matches(pattern, heading.name)]
        for at in found:
            # A later pattern still gives its units, since the user may choose its column.
            own = headings[at]
            headings[at] = own._replace(
                meaning=None if meaning in taken else meaning, units=own.units or units
            )
        if found:
            taken.add(meaning)
    return headings


def _with_stated_units(heading: Heading, title: str, form: TableForm) -> Heading:
    units = heading.units
    if form.units_in_title and heading.name and not (units or heading.key):
        found = re.search(form.units_in_title.format(name=re.escape(heading.name)), title, re.I | re.M)
        units = spell_units(found[1]) if found else ""
    return heading._replace(units=form.spellings.get(normalise(units), units))
