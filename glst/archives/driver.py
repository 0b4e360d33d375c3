"""The Intake driver of the remote archives."""

import os
from typing import Any
from urllib.parse import urlsplit

import xarray as xr
from pydantic import ValidationError

from glst.archives.choices import Choices
from glst.archives.pieces import Archive
from glst.archives.points import NasaPower, OpenMeteo
from glst.archives.reanalyses import Cfsr, Era5
from glst.archives.satellites import Glsea, GlseaAcspo, GlseaIce, Oisst
from glst.archives.series import GlseaMeans, Ndbc
from glst.errors import GlstError, explain_invalid
from glst.io.folders import cache_folder
from glst.period import Period
from glst.sources.cf.quantities import QUANTITIES, ROLE_OF, Role
from glst.sources.driver import Entry, Use
from glst.sources.hints import Hints
from glst.sources.provenance import Provenance, with_provenance

ARCHIVES = {
    each.name: each
    for each in (Cfsr, Era5, OpenMeteo, NasaPower, Glsea, GlseaAcspo, GlseaIce, GlseaMeans, Oisst, Ndbc)
}
HOSTS = {
    "GDEX": "https://tds.gdex.ucar.edu",
    "GLERL": "https://apps.glerl.noaa.gov",
    "NASA_POWER": "https://power.larc.nasa.gov",
    "OPEN_METEO": "https://archive-api.open-meteo.com",
    "NDBC": "https://www.ndbc.noaa.gov",
    "PSL": "https://psl.noaa.gov",
}


class Remote(Entry):
    """The Intake driver of a remote archive, which is read through the cache.

    Parameters
    ----------
    archive : str
        A key of `ARCHIVES`, such as "era5".
    metadata : dict, optional
        The entry's metadata.
    **choices
        `cache`, `host`, `period` and `variables`. Grids also take `box`, as west, south, east and north in
        degrees. Reanalyses take `land_mask`, and buoys take `station` and `positions`. Services of
        the weather at a point take `at`, as latitude and longitude.
    """

    name = "glst_archive"

    def __init__(self, archive: str, metadata: dict | None = None, **choices: Any) -> None:
        super().__init__(metadata=metadata)
        if archive not in ARCHIVES:
            raise GlstError(f"There is no archive {archive!r}. Choose from {', '.join(ARCHIVES)}.")
        self.kind = ARCHIVES[archive]
        self.refuse_unknown(choices)
        try:
            self.choices = Choices.model_validate(choices)
        except ValidationError as error:
            raise GlstError(explain_invalid(error, Choices)) from None

    def keywords(self) -> list[str]:
        return ["cache", "host", "period", "variables", *self.kind.parameters]

    def open(self, role: Role, hints: Hints, use: Use) -> xr.Dataset:
        stated = hints.model_dump(exclude_defaults=True)
        if use.box and "box" in self.kind.parameters and self.choices.box is None:
            stated["box"] = use.box
        if use.lakes and "at" in self.kind.parameters and not self.choices.at:
            stated["at"] = use.lakes
        choices = self(**stated).choices if stated else self.choices
        archive = self._archive()
        names = self._variables(role, choices.variables or self._defaults(use))
        dataset = archive.open(names, self._period(archive.span), choices)
        for name in names:
            dataset[name].attrs["units"] = QUANTITIES[name].units
        return with_provenance(dataset, Provenance(archive.name, True, archive.name, is_remote=True))

    def _archive(self) -> Archive:
        setting = f"GLST_{self.kind.service}_HOST"
        host = self.choices.host or os.environ.get(setting) or HOSTS[self.kind.service]
        if urlsplit(host).scheme not in ("http", "https"):
            raise GlstError(f"The host {host!r} is no web address. Start {setting} or `host` with https://.")
        cache = self.choices.cache or cache_folder()
        return self.kind(host.rstrip("/"), cache.expanduser().absolute() / "archives")

    def _defaults(self, use: Use) -> list[str]:
        return [*self.kind.variables, *(name for name in self.kind.on_request if name in use.needed)]

    def _variables(self, role: Role, asked: list[str]) -> list[str]:
        offered = (*self.kind.variables, *self.kind.on_request)
        if unknown := [name for name in asked if name not in offered]:
            raise GlstError(f"{self.kind.name} has no variable {unknown[0]!r}. It has {', '.join(offered)}.")
        if serving := sorted({name for name in asked if role in ("any", ROLE_OF.get(name, "forcing"))}):
            return serving
        raise GlstError(f"{self.kind.name} gives {', '.join(asked)}, so it cannot serve as {role}.")

    def _period(self, span: Period) -> Period:
        asked = self.choices.period or span
        if asked.first > span.last or asked.last < span.first:
            raise GlstError(f"{self.kind.name} covers {span}, and no day of {asked}. Change `period`.")
        return Period(max(asked.first, span.first), min(asked.last, span.last))
