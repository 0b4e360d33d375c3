"""GLERL's text layouts of lake-wide temperature and ice cover."""

import re
from pathlib import Path

from glst.errors import GlstError
from glst.sources.formats.tables.cells import cells_under, require_width
from glst.sources.formats.tables.numbers import NO_VALUE
from glst.sources.lakes import GREAT_LAKES, great_lake
from glst.sources.products.product import Product, ProductTable

_ROW = re.compile(r"\s*\d{4} +\d{1,3}( +-?\d+\.\d+){5,7}\s*$", re.M)
_STARTS_WITH_YEAR = re.compile(r"\s*\d{4}\s+\d")
_HEADER = re.compile(r"^ *Year +Day +(Sup.*)", re.M | re.I)
_YEARS = re.compile(r"(,(19|20)\d\d)+\s*\n")
_YEARS_NAME = re.compile(r"glsea_avg_([smheo])_([cfk])\b", re.I)
_TOP = 4000  # characters that hold any title


def _split_text(text: str, path: Path) -> ProductTable | None:
    if _YEARS.match(text):
        return _column_per_year(text, path)
    if _HEADER.search(text[:_TOP]) or _ROW.match(text[:_TOP]):
        return _column_per_lake(text, path)
    return None


def _column_per_lake(text: str, path: Path) -> ProductTable:
    lines = enumerate(text.splitlines(), 1)
    rows = [(number, line.split()) for number, line in lines if _STARTS_WITH_YEAR.match(line)]
    if header := _HEADER.search(text[:_TOP]):
        headings = re.sub(r"(?i)(gl|st\.) +", r"\1", header[1]).split()
    else:
        headings = [*GREAT_LAKES, "total"][: len(rows[0][1]) - 2]
    name, units = _quantity(text[: header.start()] if header else "", path)
    # The table reader passes over a column with no heading, such as the total of all lakes.
    lakes = [f"{lake} ({units})" if (lake := great_lake(heading)) else "" for heading in headings]
    checked = (require_width(row, len(lakes) + 2, path) for row in rows)
    return ProductTable(cells_under((1, ["year", "day_of_year", *lakes]), checked, path), wide=name)


def _quantity(title: str, path: Path) -> tuple[str, str]:
    """What the numbers are, by the title or else by GLERL's name for the file."""
    if re.search(r"ice concentration", title, re.I):
        return "ice_concentration", "%"
    if found := re.search(r"water temp.*\((degrees \w+)\)", title, re.I):
        return "lst", found[1]
    if "glsea-temps" in path.name.lower():
        return "lst", "degC"
    if re.search(r"g\d{4}_\d{4}_ice", path.name.lower()):
        return "ice_concentration", "%"
    return "value", ""


def _column_per_year(text: str, path: Path) -> ProductTable:
    header, *body = text.splitlines()
    years = header.strip().split(",")[1:]
    if len(set(years)) < len(years):
        raise GlstError(f"{path}, line 1: two columns have the same year. Keep one.")
    headings, lake = ["value"], []
    if named := _YEARS_NAME.search(path.name):
        headings = [f"lst ({named[2]})", "lake"]
        lake = [next(each for each in GREAT_LAKES if each[0] == named[1].lower())]
    lines = ((number, line.split(",")) for number, line in enumerate(body, 2) if line.strip(", "))
    rows = (
        (number, [year, day, value, *lake])
        for number, (day, *values) in (require_width(row, len(years) + 1, path) for row in lines)
        for year, value in zip(years, values, strict=True)
        if value.strip().lower() not in NO_VALUE  # such as day 366 of a common year
    )
    return ProductTable(cells_under((1, ["year", "day_of_year", *headings]), rows, path))


PRODUCT = Product(split_text=_split_text)
