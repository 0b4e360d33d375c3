"""Open-Meteo's CSV files and workbooks: a table of the places, then an hourly table, a daily one or both."""

from pathlib import Path

import pandas as pd

from glst.errors import GlstError
from glst.sources.cf.quantities import AIR, HIGHEST_AIR, LOWEST_AIR, PRECIPITATION, SHORTWAVE
from glst.sources.formats.tables.cells import Cells
from glst.sources.formats.tables.forms import TableForm
from glst.sources.products.product import Product


def _with_places(cells: Cells, path: Path) -> Cells:
    """Give each row its place's position and offset from UTC.

    The offset holds for the whole file, even where the zone that the file names has summer time.
    """
    title = [[cell.strip() for cell in row] for row in cells.title]
    first = next((at for at, row in enumerate(title) if "utc_offset_seconds" in row), None)
    if first is None:
        return cells
    places = pd.DataFrame([dict(zip(title[first], row, strict=False)) for row in title[first + 1 :]])
    ids = cells.column("location_id")
    try:
        rows = (
            places.iloc[[0] * len(cells.lines)] if ids is None else places.set_index("location_id").loc[ids]
        )
        zones = {each: f"UTC{float(each) / 3600:+g}" for each in places["utc_offset_seconds"]}
        added = {name: rows[name].to_numpy(object) for name in ("latitude", "longitude")}
    except (LookupError, ValueError):
        raise GlstError(
            f"{path}: the table of places at its top is damaged. Download the file again."
        ) from None
    return cells.with_columns(added | {"time_zone": rows["utc_offset_seconds"].map(zones).to_numpy(object)})


PRODUCT = Product(
    table=TableForm(
        known_by=r"utc_offset_seconds|"
        r"^(temperature_2m|wind_?speed_10m|shortwave_radiation)(_mean|_max|_sum)?( \(|$)",
        variables={
            "temperature_2m(_mean)?": (AIR, ""),
            "temperature_2m_max": (HIGHEST_AIR, ""),
            "temperature_2m_min": (LOWEST_AIR, ""),
            "dew_?point_2m(_mean)?": ("dew_point_temperature", ""),
            "relative_?humidity_2m(_mean)?": ("relative_humidity", ""),
            "wind_?speed_10m(_mean)?": ("wind_speed", ""),
            "cloud_?cover(_mean)?": ("cloud_area_fraction", ""),
            "surface_pressure(_mean)?": ("surface_air_pressure", ""),
            "shortwave_radiation(_sum)?": (SHORTWAVE, ""),
            "shortwave_radiation_instant": (SHORTWAVE, ""),
            "precipitation(_sum)?": (PRECIPITATION, ""),
        },
        amounts="precipitation(_sum)?|shortwave_radiation_sum",
        of_past_step="precipitation|shortwave_radiation",
        is_one_place=True,
        has_sections=True,
        prepare=_with_places,
    )
)
