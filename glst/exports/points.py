"""The named places at which a series is exported."""

from collections.abc import Mapping

import pandas as pd

from glst.errors import GlstError
from glst.sources.named_places import PlaceTable, read_places

type Points = PlaceTable | Mapping[str, Mapping[str, float]]
BUOYS = "buoys"
# The first of these headings that a table has gives the names.
_NAME_HEADINGS = ("name", "station", "site", "station name", "site name", "id", "station id", "site id")
_ADVICE = f"Give a table with the columns name, lon and lat, in degrees, or `{BUOYS}`."


def read_points(points: Points) -> pd.DataFrame:
    """Each point's `name`, `lon` and `lat`, in the order given."""
    if isinstance(points, Mapping):
        points = pd.DataFrame([{"name": name, **place} for name, place in points.items()])
    try:
        table = read_places(points, _NAME_HEADINGS)
    except GlstError as error:
        raise GlstError(f"Cannot read the points. {error} {_ADVICE}") from None
    return pd.DataFrame({"name": table.station.values, "lon": table.lon.values, "lat": table.lat.values})
