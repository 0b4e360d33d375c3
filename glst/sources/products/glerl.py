"""GLERL's text layouts of lake-wide temperature and ice cover."""

import re
from pathlib import Path

import numpy as np
import xarray as xr

from glst.errors import GlstError
from glst.sources.formats.blank_separated import dates_from_parts, read_rows
from glst.sources.lakes import GREAT_LAKES, great_lake

_ROW = re.compile(r"\s*\d{4} +\d{1,3}( +-?\d+\.\d+){5,7}\s*$", re.M)
_STARTS_WITH_YEAR = re.compile(r"\s*\d{4}\s+\d")
_HEADER = re.compile(r"^ *Year +Day +(Sup.*)", re.M | re.I)
_YEARS = re.compile(r"(,(19|20)\d\d)+\s*\n")
_YEARS_NAME = re.compile(r"glsea_avg_([smheo])_([cfk])\b", re.I)
_TOP = 4000  # characters that hold any title


def read_glerl(text: str, path: Path) -> xr.Dataset | None:
    """None if the text is in neither layout."""
    if _YEARS.match(text):
        return _column_a_year(text, path)
    if _HEADER.search(text[:_TOP]) or _ROW.match(text[:_TOP]):
        return _column_a_lake(text, path)
    return None


def _column_a_lake(text: str, path: Path) -> xr.Dataset:
    lines = {
        number: line for number, line in enumerate(text.splitlines(), 1) if _STARTS_WITH_YEAR.match(line)
    }
    if header := _HEADER.search(text[:_TOP]):
        headings = re.sub(r"(?i)(gl|st\.) +", r"\1", header[1]).split()
    else:
        headings = [*GREAT_LAKES, "total"][: len(next(iter(lines.values())).split()) - 2]
    rows = read_rows(lines, ["year", "day_of_year", *headings], path)
    days = dates_from_parts(rows[["year", "day_of_year"]], path)
    lakes = {heading: lake for heading in headings if (lake := great_lake(heading))}
    name, units = _quantity(text[: header.start()] if header else "", path)
    return xr.Dataset(
        {name: ("line", rows[list(lakes)].to_numpy().ravel(), {"units": units})},
        {
            "line": rows.index.repeat(len(lakes)),
            "time": ("line", days.repeat(len(lakes))),
            "lake": ("line", np.tile(np.array(list(lakes.values()), object), len(rows))),
        },
    )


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


def _column_a_year(text: str, path: Path) -> xr.Dataset:
    header, *body = text.splitlines()
    years = header.strip().split(",")[1:]
    if len(set(years)) < len(years):
        raise GlstError(f"{path}, line 1: a year heads two columns. Keep one.")
    lines = {
        number: " ".join(cell.strip() or "MM" for cell in line.split(","))
        for number, line in enumerate(body, 2)
        if line.strip(", ")
    }
    wide = read_rows(lines, ["day_of_year", *years], path)
    rows = wide.melt("day_of_year", var_name="year", ignore_index=False).dropna(subset="value")
    days = dates_from_parts(rows[["year", "day_of_year"]].astype(float), path)
    table = xr.Dataset(coords={"line": rows.index, "time": ("line", days)})
    if not (named := _YEARS_NAME.search(path.name)):
        return table.assign(value=("line", rows["value"].to_numpy()))
    lake = next(lake for lake in GREAT_LAKES if lake[0] == named[1].lower())
    table["lst"] = ("line", rows["value"].to_numpy(), {"units": named[2]})
    return table.assign_coords(lake=("line", np.full(len(rows), lake, object)))
