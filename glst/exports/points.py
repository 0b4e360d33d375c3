"""The named places at which a series is exported."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import pandas as pd
import xarray as xr

from glst.errors import GlstError, SourceKeyError
from glst.sources.formats.tables.reading import read_frame, read_table
from glst.sources.hints import Hints

type Points = str | PathLike[str] | pd.DataFrame | Mapping[str, Mapping[str, float]]
BUOYS = "buoys"
# The first of these headings that a table has gives the names.
_NAME_HEADINGS = ("name", "station", "site", "station name", "site name", "id", "station id", "site id")
_ADVICE = f"Give a table with the columns name, lon and lat, in degrees, or `{BUOYS}`."


def read_points(points: Points) -> pd.DataFrame:
    """Each point's `name`, `lon` and `lat`, in the order given."""
    if isinstance(points, Mapping):
        points = pd.DataFrame([{"name": name, **place} for name, place in points.items()])
    try:
        table = _named_table(points)
    except GlstError as error:
        raise GlstError(f"Cannot read the points. {error} {_ADVICE}") from None
    if not {"lon", "lat"} <= table.coords.keys():
        raise GlstError(f"The points have no positions. {_ADVICE}")
    places = pd.DataFrame({"name": table.station.values, "lon": table.lon.values, "lat": table.lat.values})
    if (unplaced := places.name[places.isna().any(axis=1)]).size:
        raise GlstError(f"The point {unplaced.iloc[0]!r} lacks its longitude or latitude. {_ADVICE}")
    if (twice := places.name[places.name.duplicated()]).size:
        raise GlstError(f"Two points are named {twice.iloc[0]!r}. Rename one.")
    return places


def _named_table(points: str | PathLike[str] | pd.DataFrame) -> xr.Dataset:
    """Read the points as a table of stations."""
    for heading in _NAME_HEADINGS:
        hints = Hints(columns={"station": heading})
        try:
            if isinstance(points, pd.DataFrame):
                return read_frame(points, hints, "any")
            return read_table(Path(points).expanduser(), hints)
        except SourceKeyError as error:
            if error.key != "columns":
                raise GlstError(f"{error} Points take no such keys, so remove that column.") from None
    raise GlstError(f"No column is headed {', '.join(_NAME_HEADINGS[:-1])} or {_NAME_HEADINGS[-1]}.")
