"""Archives that give the weather at any point: Open-Meteo and NASA POWER. A piece is a year at one lake."""

import logging
import re
import threading
from collections import defaultdict, deque
from functools import partial
from pathlib import Path
from time import monotonic, sleep
from typing import ClassVar
from urllib.parse import urlencode

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr

from glst.archives import web
from glst.archives.choices import Choices
from glst.archives.pieces import Archive, Download, Piece
from glst.errors import GlstError
from glst.period import DAY, Period
from glst.sources.canonical import from_files
from glst.sources.cf.quantities import AIR, GREATEST_WIND, SHORTWAVE
from glst.sources.hints import Hints

log = logging.getLogger(__name__)
MOST_POINTS = 200  # a day's allowance of Open-Meteo covers some 30 lakes for 42 years
_spent: dict[str, deque[tuple[float, float]]] = defaultdict(deque)  # by host: when, and how many calls
_spending = threading.Lock()


class _AtPoints(Archive):
    """A piece holds the variables side by side."""

    parameters = ("at",)
    piece_length = "Y"
    limits: ClassVar[dict[int, float]]  # the most calls in so many seconds
    hints: ClassVar[Hints] = Hints()

    def open(self, variables: list[str], period: Period, choices: Choices) -> xr.Dataset:
        if not choices.at:
            raise GlstError(
                f"{self.name} gives the weather at a point. Give `at: [LAT, LON]`, or a mesh that has one "
                "node for each lake and knows their positions, such as `mesh: lakes.csv`."
            )
        if len(choices.at) > MOST_POINTS:
            raise GlstError(
                f"{self.name} is asked lake by lake, so it serves up to {MOST_POINTS} and not "
                f"{len(choices.at):,}. Use a grid, such as `era5`."
            )
        window, places = (range(len(self.variables)),), choices.at.values()
        values = da.stack([self.lazy(f"{lat:.3f}_{lon:.3f}", window, period) for lat, lon in places], 1)
        fields = {name: (("time", "lake"), values[..., self.variables.index(name)]) for name in variables}
        dataset = xr.Dataset(fields, {"time": period.days, "lake": pd.Index(choices.at, dtype=object)})
        return dataset.isel(lake=0, drop=True) if list(choices.at) == [""] else dataset

    def bytes_to_download(self, piece: Piece) -> float:
        return 1.2e4

    def address(self, lat: str, lon: str, days: Period) -> str:
        raise NotImplementedError

    def calls(self, days: Period) -> float:
        """What one request counts for against the `limits`."""
        return 1

    def download(self, piece: Piece) -> Download:
        days = Period(max(piece.period.first, self.span.first), min(piece.period.last, self.span.last))
        _wait_for_allowance(self.host, self.calls(days), self.limits)
        lat, lon = piece.name.split("_")
        return web.get(self.address(lat, lon, days), partial(self._decode, piece, days), "reply.csv")

    def _decode(self, piece: Piece, asked: Period, path: Path) -> Download:
        record = from_files([path], "forcing", self.hints).compute(scheduler="synchronous")
        # Text has no length of its own. Only the latest days may be absent, and no row may be cut short.
        last, ends_whole = record.indexes["time"][-1], re.search(rb"(\n|\.\d\d)$", path.read_bytes())
        may_end_early = asked.last + self.settling_days * DAY > self.span.last
        if not ends_whole or last > asked.last or (last < asked.last and not may_end_early):
            raise GlstError(f"{path} is cut off, or is not that of {asked}.")
        table = record.to_dataframe().reindex(index=piece.period.days, columns=list(self.variables))
        return Download(table.to_numpy(np.float32), bool(table.iloc[-1].notna().all()))


class OpenMeteo(_AtPoints):
    name = "open_meteo"
    service = "OPEN_METEO"
    variables = (AIR, SHORTWAVE, GREATEST_WIND)
    first = "1940-01-01"
    lag_days, settling_days = 7, 90
    limits: ClassVar[dict[int, float]] = {60: 600, 3600: 5000, 86_400: 10_000}
    _NAMES = ("temperature_2m_mean", "shortwave_radiation_sum", "wind_speed_10m_max")
    hints = Hints(variables=dict(zip(variables, _NAMES, strict=True)))
    terms = (
        "Weather data by Open-Meteo.com, from Copernicus's ERA5, under CC BY 4.0. "
        "Open-Meteo's free service is for non-commercial use only."
    )

    def address(self, lat: str, lon: str, days: Period) -> str:
        query = {
            "latitude": lat,
            "longitude": lon,
            "start_date": f"{days.first:%Y-%m-%d}",
            "end_date": f"{days.last:%Y-%m-%d}",
            "daily": ",".join(self._NAMES),
            "models": "era5",  # by default it changes product in 2017
            "wind_speed_unit": "ms",
            "timezone": "UTC",
            "format": "csv",
        }
        return f"{self.host}/v1/archive?{urlencode(query, safe=',')}"

    def calls(self, days: Period) -> float:
        return max(1, len(days.days) / 14 * len(self.variables) / 10)


class NasaPower(_AtPoints):
    name = "nasa_power"
    service = "NASA_POWER"
    variables = (AIR, SHORTWAVE, "wind_speed")
    first = "1984-01-01"  # of the shortwave
    lag_days, settling_days = 7, 120
    limits: ClassVar[dict[int, float]] = {60: 30}
    terms = "Weather data from the POWER project of NASA's Langley Research Center, under CC BY 4.0."

    def address(self, lat: str, lon: str, days: Period) -> str:
        query = {
            "parameters": "T2M,ALLSKY_SFC_SW_DWN,WS10M",
            "community": "sb",
            "latitude": lat,
            "longitude": lon,
            "start": f"{days.first:%Y%m%d}",
            "end": f"{days.last:%Y%m%d}",
            "format": "csv",
            "time-standard": "UTC",
        }
        return f"{self.host}/api/temporal/daily/point?{urlencode(query, safe=',')}"


def _wait_for_allowance(host: str, calls: float, limits: dict[int, float]) -> None:
    """Wait until this process may make so many more calls, and count them."""
    with _spending:
        now, wait = monotonic(), 0.0
        for seconds, most in limits.items():
            total = calls
            for then, count in reversed(_spent[host]):
                if (total := total + count) > most:
                    wait = max(wait, then + seconds - now)
                    break
        if wait > 600:
            raise web.OutageError(f"This would pass the limit on calls to {host}.", wait)
        if wait > 0:
            log.info("Waiting %.0f s, to keep within the limit on calls to %s.", wait, host)
            sleep(wait)
        _spent[host].append((monotonic(), calls))
