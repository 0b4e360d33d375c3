"""Archives of text files, one a year: NDBC's buoys and GLSEA's lake means."""

import re
from functools import partial
from pathlib import Path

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
from glst.sources.hints import Hints
from glst.sources.products.ndbc import POSITIONS

_LAKES = pd.Index(["erie", "huron", "michigan", "ontario", "superior"], dtype=object)


class Ndbc(Archive):
    """A piece holds one station's variables, side by side."""

    name = "ndbc"
    service = "NDBC"
    variables = ("lst", "air_temperature", "wind_speed")
    on_request = ("dew_point_temperature", "eastward_wind", "northward_wind")
    columns = variables + on_request
    parameters = ("station", "positions")
    first = "1970-01-01"
    published = piece_length = "Y"
    lag_days, settling_days = 1, 180

    def open(self, variables: list[str], period: Period, choices: Choices) -> xr.Dataset:
        stations = choices.station or list(POSITIONS)
        known = POSITIONS | {name.lower(): (at.lat, at.lon) for name, at in choices.positions.items()}
        lat, lon = np.transpose([known.get(name, (np.nan, np.nan)) for name in stations])
        lon = np.where(lon > 180, lon - 360, lon)
        values = da.stack([self.lazy(name, (range(len(self.columns)),), period) for name in stations], 1)
        return xr.Dataset(
            {name: (("time", "station"), values[..., self.columns.index(name)]) for name in variables},
            {
                "time": period.days,
                "station": pd.Index(stations, dtype=object),
                "lat": ("station", lat),
                "lon": ("station", lon),
            },
        )

    def bytes_to_download(self, piece: Piece) -> float:
        return 1e5

    def download(self, piece: Piece) -> Download:
        # The list of files says which years exist. A 404 might pass.
        folder = f"{self.host}/data/historical/stdmet/"
        listed = web.get_once(folder, _read_listing, "index.html")
        if piece.name not in listed:
            raise web.DownloadError(f"{folder} has no station {piece.name}. Check `station`.")
        if piece.step not in listed[piece.name]:
            return Download(np.full(piece.shape, np.nan, np.float32), True)
        file = f"{piece.name}h{piece.step}.txt.gz"
        return Download(web.get(folder + file, partial(self._decode, piece), file), True)

    def _decode(self, piece: Piece, path: Path) -> np.ndarray:
        record = from_files([path], "any", Hints()).compute(scheduler="synchronous").isel(station=0)
        table = record.to_dataframe().reindex(index=piece.period.days, columns=list(self.columns))
        return table.to_numpy(np.float32)


def _read_listing(path: Path) -> dict[str, set[str]]:
    """Each station's years."""
    page, years = path.read_text("latin-1").lower(), dict[str, set[str]]()
    for station, year in re.findall(r"(\w{5})h(\d{4})\.txt\.gz", page):
        years.setdefault(station, set()).add(year)
    if not years or "</html>" not in page:
        raise GlstError(f"{path} is not a whole list of files.")
    return years


class GlseaMeans(Archive):
    name = "glsea_means"
    service = "GLERL"
    variables = ("lst",)
    first, last = "1995-01-01", "2023-12-31"
    piece_length = "Y"

    def open(self, variables: list[str], period: Period, choices: Choices) -> xr.Dataset:
        values = self.lazy("lst", (range(len(_LAKES)),), period)
        return xr.Dataset({"lst": (("time", "lake"), values)}, {"time": period.days, "lake": _LAKES})

    def bytes_to_download(self, piece: Piece) -> float:
        return 2e4

    def download(self, piece: Piece) -> Download:
        file = f"glsea-temps{piece.step}_1024.dat"
        url = f"{self.host}/coastwatch/ftp/glsea/avgtemps/{piece.step}/{file}"
        return web.get(url, partial(_decode_means, piece.period), file)


def _decode_means(year: Period, path: Path) -> Download:
    means = from_files([path], "target", Hints()).lst.compute(scheduler="synchronous")
    last = means.indexes["time"][-1]
    # Text has no length of its own. A file may end a few days early, but not within a number.
    if not year.last - 7 * DAY <= last <= year.last or not re.search(rb"\.\d\d\s*$", path.read_bytes()):
        raise GlstError(f"{path} is cut off, or is not that of {year}.")
    return Download(means.reindex(time=year.days, lake=_LAKES).values, last == year.last)
