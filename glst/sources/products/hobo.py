"""Onset's HOBO loggers, as HOBOware and HOBOconnect export them.

A logger does not know where it hangs. Its temperature is taken for the water's, unless it measures humidity.
"""

import re
from collections import Counter
from pathlib import Path

from glst.sources.cf.quantities import AIR, SHORTWAVE
from glst.sources.formats.tables.cells import Cells
from glst.sources.formats.tables.forms import TableForm
from glst.sources.products.product import Product

_CHANNEL = re.compile(r"^Ch: ?\d+ ?- ?|^Avg: ?| ?(Avg ?)?: ?Avg", re.IGNORECASE)
_SERIAL_NUMBERS = re.compile(r" ?\((LGR |SEN )?S/N.*|(?<=\)),? ?(#|c:|\d{6}).*|(?<=\w)#.*")
_TEMPERATURE = re.compile(r"(?i)temp(erature)?\b")


def _with_plain_headings(cells: Cells, path: Path) -> Cells:
    """Make `Temp (°C)` of `Temp, °C (LGR S/N: 1, SEN S/N: 1)`. A second such sensor becomes `Temp 2`."""
    is_in_air = cells.column(r"(Ch:.*)?\b(RH|Dew ?P(oin)?t)\b.*") is not None
    headings, seen = [], Counter[str]()
    for text in cells.header[1]:
        plain = _CHANNEL.sub("", _SERIAL_NUMBERS.sub("", text))
        name, units = re.fullmatch(r"([^,(]*),? ?\(?([^)]*)\)?.*", plain).groups()  # type: ignore[union-attr]
        name = " ".join(name.split())
        if is_in_air and _TEMPERATURE.fullmatch(name):
            name = f"Air {name}"
        seen[name] += 1
        name = f"{name} {seen[name]}" if seen[name] > 1 and name else name
        headings.append(f"{name} ({units.strip()})" if units.strip() else name)
    return cells._replace(header=(cells.header[0], headings))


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
        prepare=_with_plain_headings,
    )
)
