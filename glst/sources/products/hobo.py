"""Onset's HOBO loggers, as HOBOware and HOBOconnect export them.

A logger does not know where it hangs. Its temperature is taken for the water's, unless it measures humidity.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import xarray as xr

from glst.errors import GlstError
from glst.sources.cf.quantities import AIR, SHORTWAVE
from glst.sources.formats.tables.cells import Cells, Row, Top
from glst.sources.formats.tables.columns import DECIMALS
from glst.sources.formats.tables.forms import TableForm
from glst.sources.formats.tables.headings import read_heading
from glst.sources.formats.tables.numbers import Decimals
from glst.sources.hints import Hints
from glst.sources.products.product import Product

_CHANNEL = re.compile(r"^Ch: ?\d+ ?- ?|^Avg: ?| ?(Avg ?)?: ?Avg", re.IGNORECASE)
_SERIAL_NUMBERS = re.compile(r" ?\((LGR |SEN )?S/N.*|(?<=\)),? ?(#|c:|\d{6}).*|(?<=\w)#.*")
_TEMPERATURE = re.compile(r"(?i)temp(erature|\.)?")


def _readings(top: Top, path: Path) -> Iterator[Row]:
    """Pass over the lists of events and the logger's details, which stand below or beside the readings."""
    headings = top.header[1]
    clocks = [at for at, text in enumerate(headings) if read_heading(text, Hints()).key] or [0]
    is_of_readings = True
    for line, cells in top.rest:
        if len(cells) <= clocks[-1] or not cells[clocks[0]].strip():
            continue
        if not cells[clocks[0]].strip()[0].isdigit():
            if read_heading(cells[clocks[0]], Hints()).key:
                is_of_readings = any(map(_TEMPERATURE.search, cells))
                if is_of_readings and _plain(cells)[: len(headings)] != _plain(headings):
                    raise GlstError(
                        f"{path}, line {line}: another download begins here, with another clock or other "
                        "columns. Keep each download in a file of its own, and name them all."
                    )
                continue
            if not cells[0].strip().isdigit():
                continue
        if is_of_readings:
            has_details = len(cells) > len(headings) and not cells[len(headings)].strip().isdigit()
            yield line, cells[: len(headings)] if has_details else cells


def _plain(headings: list[str]) -> list[str]:
    return [_CHANNEL.sub("", _SERIAL_NUMBERS.sub("", text.strip())) for text in headings]


def _with_plain_headings(cells: Cells, path: Path) -> Cells:
    """Make `Temp (°C)` of `Temp, °C (LGR S/N: 1, SEN S/N: 1)`. A second such sensor becomes `Temp 2`."""
    is_in_air = cells.column(r"(Ch:.*)?\b(RH|Dew ?P(oin)?t)\b.*") is not None
    headings, seen = [], Counter[str]()
    for plain in _plain(cells.header[1]):
        name, units = re.fullmatch(r"([^,(]*),? ?\(?([^)]*)\)?.*", plain).groups()  # type: ignore[union-attr]
        name = " ".join(name.split())
        if is_in_air and _TEMPERATURE.fullmatch(name):
            name = f"Air {name}"
        seen[name] += 1
        name = f"{name} {seen[name]}" if seen[name] > 1 and name else name
        headings.append(f"{name} ({units.strip()})" if units.strip() else name)
    return cells._replace(header=(cells.header[0], headings))


def _with_decimal_commas(table: xr.Dataset, cells: Cells, path: Path) -> xr.Dataset:
    """Temperatures have three decimals, so `15,125` would leave it open whether it is in thousands."""
    for name, column in table.items():
        if _TEMPERATURE.search(str(name)) and "," in "".join(column.values):
            column.attrs[DECIMALS] = Decimals(column.attrs[DECIMALS].stated or ",", frozenset())
    return table


PRODUCT = Product(
    table=TableForm(
        known_by=r"LGR S/N|^\W*Plot Title|^Date[ -]Time\W+GMT ?[-+]|^#\nDate[ -]Time|^Ch: ?\d",
        variables={
            r"water_temp(erature)?(_\d)?": ("lst", ""),
            r"temp(erature)?(_\d)?": ("lst", ""),
            r"air_temp(erature)?(_\d)?": (AIR, ""),
            "rh": ("relative_humidity", ""),
            "dew_?p(oin)?t": ("dew_point_temperature", ""),
            "solar_radiation": (SHORTWAVE, ""),
        },
        missing=(-888.88, -888.9),
        is_unbroken=True,
        has_short_rows=True,
        data_rows=_readings,
        prepare=_with_plain_headings,
        finish=_with_decimal_commas,
    )
)
