"""The list of rejected values, as in screened.csv."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from glst.kernels import screening as tests
from glst.period import Period, describe_days
from glst.sources.cf.cells import centres, is_grid

TARGET, FORCING = "target", "forcing"  # as names of sources
_REASONS = {
    tests.MISSING_CODE: "missing code",
    tests.STUCK: "run of one value",
    tests.SPIKE: "spike",
    tests.OUTLIER: "far from the expected value and from its neighbours",
    tests.FALSE_ICE: "freezing amid warm water",
    tests.CLOUD_EDGE: "cold at the edge of a cloud",
}
_COLUMNS = {"source": str, "place": str, "date": "datetime64[ns]", "value": np.float32, "reason": str}


class Rejected(NamedTuple):
    """The rejected values of an array (place, day), with their positions in it."""

    places: np.ndarray
    days: np.ndarray
    values: np.ndarray
    reasons: np.ndarray

    @classmethod
    def among(cls, series: np.ndarray, reasons: np.ndarray) -> "Rejected":
        where = np.nonzero(reasons)
        return cls(where[0], where[1], series[where], reasons[where])

    @classmethod
    def joined(cls, parts: Iterable["Rejected"]) -> "Rejected":
        """Those of several parts, whose positions already count from the same place and day."""
        none = cls.among(np.empty((0, 0), np.float32), np.empty((0, 0), np.uint8))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    def listed(self, source: str, places: Sequence[str], days: pd.Index, variable: str = "") -> pd.DataFrame:
        """Turn rejected values into rows of the list. A `variable` is named before each reason."""
        words = {code: f"{variable}: {text}" if variable else text for code, text in _REASONS.items()}
        columns = {
            "source": source,
            "place": np.array(places, object)[self.places],
            "date": days[self.days],
            "value": self.values,
            "reason": pd.Series(self.reasons).map(words).to_numpy(),
        }
        return pd.DataFrame(columns).astype(_COLUMNS)

    def listed_by_cell(self, name: str, source: xr.Dataset, days: pd.Index) -> pd.DataFrame:
        """As `listed`, where the places are the numbers of some of the source's cells."""
        cells, places = np.unique(self.places, return_inverse=True)
        return self._replace(places=places).listed(name, cell_names(source, cells), days)


def combined(lists: Iterable[pd.DataFrame] = ()) -> pd.DataFrame:
    """Join lists of rejected values in order of source and date. A value is listed only once."""
    empty = pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)
    rows = pd.concat([empty, *lists], ignore_index=True).astype(_COLUMNS)
    variable = rows.reason.str.extract(r"^(.*): ", expand=False).fillna("")
    repeated = rows[["source", "place", "date"]].assign(variable=variable).duplicated()
    return rows[~repeated].sort_values(["source", "date"], kind="stable", ignore_index=True)


def summary(rejected: pd.DataFrame) -> pd.DataFrame:
    """For each source and reason: the dates in words, and how many places and values."""
    rows = []
    for (source, reason), own in rejected.groupby(["source", "reason"], sort=False):
        days = Period(own.date.min(), own.date.max()).days
        dates = describe_days(days, days.isin(own.date), most=3)
        rows.append((source, reason, dates, own.place.nunique(), len(own)))
    return pd.DataFrame(rows, columns=["source", "reason", "dates", "places", "values"])


def describe_rejected(rejected: pd.DataFrame) -> str:
    """The summary in words, or nothing if no value was rejected."""
    return "; ".join(
        f"{count:,} value{'s' * (count > 1)} of {source} ({reason}) on {dates}"
        for source, reason, dates, _, count in summary(rejected).itertuples(index=False)
    )


def node_names(mesh: xr.Dataset) -> list[str]:
    """A lake's name if it has one node, and otherwise that with the node's number and position."""
    lakes = pd.Series(mesh.lake.values)
    return [
        f"{lake} node {node} at {_position(lon, lat)}" if several else lake
        for node, (lake, lon, lat, several) in enumerate(
            zip(lakes, mesh.lon.values, mesh.lat.values, lakes.duplicated(keep=False), strict=True)
        )
    ]


def cell_names(source: xr.Dataset, cells: np.ndarray) -> list[str]:
    """The positions of some of a grid's cells, or the names of a table's lakes or stations."""
    if is_grid(source):
        lons, lats = (each.flat[cells] for each in centres(source))
        return [_position(lon, lat) for lon, lat in zip(lons, lats, strict=True)]
    names = [source[dim].values for dim in ("station", "lake") if dim in source.dims]
    return list(map(str, names[0][cells])) if names else [""] * len(cells)


def _position(lon: float, lat: float) -> str:
    return f"{abs(lat):.4f} {'S' if lat < 0 else 'N'} {abs(lon):.4f} {'W' if lon < 0 else 'E'}"
