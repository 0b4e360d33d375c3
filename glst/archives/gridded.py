"""What the gridded archives share: windows of a known grid, and the checks of a decoded reply."""

from abc import abstractmethod
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import ClassVar

import numpy as np
import xarray as xr

from glst.archives.choices import GREAT_LAKES, Box, Choices
from glst.archives.pieces import Archive, Download, Piece
from glst.archives.web import DownloadError, TooLargeError
from glst.errors import GlstError
from glst.period import Period
from glst.sources.canonical import from_files
from glst.sources.cf.quantities import ROLE_OF
from glst.sources.hints import Hints

_LARGEST_REQUEST = 64e6  # bytes
_LEAST_SPLIT = 8  # cells
_MARGIN_CELLS, _MARGIN_DEGREES = 2, 0.1  # interpolation to a shore node reaches this far


class Gridded(Archive):
    parameters: ClassVar[tuple[str, ...]] = ("box",)
    samples_per_day: ClassVar[int] = 1
    padding: ClassVar[float] = 0  # degrees asked for beyond a window

    @abstractmethod
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The whole grid's latitudes and longitudes, rising."""

    @abstractmethod
    def request(self, piece: Piece) -> Download:
        """A piece that is small enough to ask for at once."""

    def piece_name(self, variable: str, choices: Choices) -> str:
        return variable

    def open(self, variables: list[str], period: Period, choices: Choices) -> xr.Dataset:
        lat, lon = self.axes()
        box = choices.box or GREAT_LAKES
        wide = box.widened(max(_MARGIN_CELLS * (lon[1] - lon[0]), _MARGIN_DEGREES))
        window = cells_between(lat, wide.south, wide.north), cells_between(lon, wide.west, wide.east)
        if min(map(len, window)) < 2:
            raise GlstError(
                f"{self.name} covers longitudes {lon[0]:.2f} to {lon[-1]:.2f} and latitudes {lat[0]:.2f} to "
                f"{lat[-1]:.2f}, and not {np.round(box, 2).tolist()}. Choose another source or `box`."
            )
        coords = {"time": period.days, "lat": lat[window[0]], "lon": lon[window[1]]}
        arrays = {name: self.lazy(self.piece_name(name, choices), window, period) for name in variables}
        return xr.Dataset({name: (tuple(coords), array) for name, array in arrays.items()}, coords)

    def cells(self, piece: Piece) -> dict[str, np.ndarray]:
        (lat, lon), (rows, columns) = self.axes(), piece.window
        return {"lat": lat[rows], "lon": lon[columns]}

    def box(self, piece: Piece) -> Box:
        lat, lon = self.cells(piece).values()
        return Box(lon[0], lat[0], lon[-1], lat[-1]).widened(self.padding)

    def bytes_to_download(self, piece: Piece) -> float:
        lon = self.axes()[1]
        more = 2 * self.padding / (lon[1] - lon[0])
        return 4 * self.samples_per_day * piece.shape[0] * prod(len(axis) + more for axis in piece.window)

    def download(self, piece: Piece) -> Download:
        """A window that is too large, for us or for the server, is taken in halves."""
        axis = int(np.argmax(piece.shape[1:]))
        cells = piece.window[axis]
        if self.bytes_to_download(piece) <= _LARGEST_REQUEST:
            try:
                return self.request(piece)
            except TooLargeError:
                if len(cells) < _LEAST_SPLIT:
                    raise
        halves = [
            self.download(replace(piece, window=(*piece.window[:axis], half, *piece.window[axis + 1 :])))
            for half in (cells[: len(cells) // 2], cells[len(cells) // 2 :])
        ]
        values = np.concatenate([half.values for half in halves], axis + 1)
        return Download(values, all(half.whole for half in halves))

    def is_on_grid(self, field: xr.DataArray, piece: Piece) -> bool:
        return all((_positions(field, name, own) >= 0).all() for name, own in self.cells(piece).items())

    def fitted(self, field: xr.DataArray, piece: Piece) -> Download:
        """A decoded field on the piece's cells and days. It is whole if no day is empty."""
        if not self.is_on_grid(field, piece):
            raise DownloadError(f"{self.host} did not send the cells of {self.name} that were asked for.")
        field = field.isel({name: _positions(field, name, own) for name, own in self.cells(piece).items()})
        days = piece.period.days
        values = field.reindex(time=days, copy=False).transpose("time", "lat", "lon").values
        return Download(values, not np.isnan(values).all(axis=(1, 2))[days >= self.span.first].any())


def cells_between(axis: np.ndarray, low: float, high: float) -> range:
    return range(int(np.searchsorted(axis, low)), int(np.searchsorted(axis, high, "right")))


def _positions(field: xr.DataArray, name: str, wanted: np.ndarray) -> np.ndarray:
    # Coordinates differ in their last digits from one file to another.
    return field.indexes[name].get_indexer(wanted, "nearest", tolerance=(wanted[1] - wanted[0]) / 20)


def decode(variable: str, period: Period, path: Path) -> xr.DataArray:
    """A reply's daily values, in memory."""
    # Naming the variable passes over what else a reply holds, such as THREDDS's `reftime`.
    dataset = from_files([path], ROLE_OF.get(variable, "forcing"), Hints(variables={variable: variable}))
    if variable not in dataset or not period.holds(dataset.indexes["time"]).any():
        raise GlstError(f"{path} does not hold {variable} for {period}.")
    return dataset[variable].compute(scheduler="synchronous")
