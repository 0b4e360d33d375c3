"""Gridded analyses of the water's surface: GLSEA and its ice from GLERL's ERDDAP, and OISST."""

from functools import partial
from pathlib import Path
from typing import ClassVar
from urllib.parse import quote

import numpy as np
import pandas as pd
import xarray as xr

from glst.archives import thredds, web
from glst.archives.choices import Choices
from glst.archives.gridded import Gridded, decode
from glst.archives.pieces import Download, Piece
from glst.errors import GlstError
from glst.period import Period
from glst.sources.cf.quantities import GLSEA_ICE_CODE, ICE_CODE
from glst.sources.formats.files import open_gridded


class Erddap(Gridded):
    service = "GLERL"
    dataset: ClassVar[str]
    own_name: ClassVar[str]

    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linspace(38.8749872, 50.6059752, 838), np.linspace(-92.4199507, -75.8816403, 1181)

    def request(self, piece: Piece) -> Download:
        # The time axis says which days exist. A 404 might pass, and a bound snaps to the nearest day.
        address = f"{self.host}/erddap/griddap/{self.dataset}.nc"
        stamps = web.get_once(f"{address}?time", _read_stamps)
        whole = stamps[-1].normalize() >= piece.period.last
        stamps = stamps[piece.period.holds(stamps.normalize())]
        if stamps.empty:
            return Download(np.full(piece.shape, np.nan, np.float32), whole)
        box = self.box(piece).widened(-0.001)  # inwards: a bound beyond the grid is an error
        ends = [stamps[[0, -1]].strftime("%Y-%m-%dT%H:%M:%SZ"), np.round(box[1::2], 4), np.round(box[::2], 4)]
        query = self.own_name + "".join(f"[({low}):1:({high})]" for low, high in ends)
        field = web.get(f"{address}?{quote(query, safe=':()')}", partial(_decode_days, piece, stamps))
        return self.fitted(field, piece)._replace(whole=whole)


def _read_stamps(path: Path) -> pd.DatetimeIndex:
    stamps = xr.decode_cf(open_gridded(path, str(path))).indexes.get("time")
    if not isinstance(stamps, pd.DatetimeIndex) or stamps.empty:
        raise GlstError(f"{path} is not a list of days.")
    return stamps


def _decode_days(piece: Piece, stamps: pd.DatetimeIndex, path: Path) -> xr.DataArray:
    field = decode(piece.name, piece.period, path)
    if not stamps.normalize().isin(field.indexes["time"]).all():
        raise GlstError(f"{path} lacks days that the server lists.")
    return field


class GlseaAcspo(Erddap):
    name = "glsea_acspo"
    dataset, own_name, variables = "GLSEA_ACSPO_GCS", "sst", ("lst",)
    first = "2006-12-11"

    def open(self, variables: list[str], period: Period, choices: Choices) -> xr.Dataset:
        dataset = super().open(variables, period, choices)
        dataset.lst.attrs[ICE_CODE] = GLSEA_ICE_CODE
        return dataset


class Glsea(GlseaAcspo):
    name = "glsea"
    dataset = "GLSEA_GCS"
    first, last = "1995-01-01", "2023-12-31"


class GlseaIce(Erddap):
    name = "glsea_ice"
    dataset, own_name, variables = "GL_Ice_Concentration_GCS", "ice_concentration", ("ice_concentration",)
    first = "1995-01-01"


class Oisst(Gridded):
    name = "oisst"
    service = "PSL"
    variables = ("lst",)
    first = "1981-09-01"
    piece_length = "Y"
    padding = 0.1

    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(-360, 360) / 4 + 0.125, np.arange(-720, 720) / 4 + 0.125

    def request(self, piece: Piece) -> Download:
        file = f"Datasets/noaa.oisst.v2.highres/sst.day.mean.{piece.step}.nc"
        read = partial(decode, piece.name, piece.period)
        field = thredds.across(
            self.box(piece), lambda box: web.get(thredds.subset_url(self.host, file, "sst", box), read)
        )
        # Land has no values, so the days are counted and not the values.
        return self.fitted(field, piece)._replace(whole=field.indexes["time"][-1] >= piece.period.last)
