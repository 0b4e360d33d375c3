"""The files of Lake Analyzer and rLakeAnalyzer. In a `.wtr` file, `wtr_0.5` is the water at 0.5 m."""

import re
from pathlib import Path

import xarray as xr

from glst.sources.cf.quantities import AIR
from glst.sources.formats.tables.cells import Cells
from glst.sources.formats.tables.forms import TableForm
from glst.sources.formats.tables.sensors import keep_shallowest
from glst.sources.products.product import Product

_HEIGHT = r"(_?\d+(_\d+)?_?m?)?"


def _with_top_sensor(table: xr.Dataset, cells: Cells, path: Path) -> xr.Dataset:
    water = [str(name) for name, column in table.items() if column.attrs.get("standard_name") == "lst"]
    if water:
        numbers = {name: re.findall(r"\d+", name) or ["0"] for name in water}
        keep_shallowest(table, {name: float(".".join(parts)) for name, parts in numbers.items()}, path)
    return table


PRODUCT = Product(
    table=TableForm(
        known_by=r"^(wtr|wnd)_\d|\.(wtr|wnd|airt)$",
        variables={
            f"wtr{_HEIGHT}": ("lst", "degC"),
            rf"temp(?=_?\d){_HEIGHT}": ("lst", "degC"),
            f"(wnd|wind_?speed){_HEIGHT}": ("wind_speed", "m s-1"),
            f"airt{_HEIGHT}": (AIR, "degC"),
        },
        finish=_with_top_sensor,
    )
)
