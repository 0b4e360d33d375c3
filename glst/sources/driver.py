"""Intake drivers. Intake's own ignore a parameter that they do not know, and return the default."""

from collections.abc import Collection, Iterable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from intake.source.base import DataSource, NoEntry, Schema

from glst.errors import GlstError
from glst.sources.canonical import from_files
from glst.sources.cf.axes import Box
from glst.sources.cf.quantities import Role
from glst.sources.formats.files import find_files, path_list
from glst.sources.hints import Hints
from glst.sources.problems import read_or_explain
from glst.sources.provenance import provenance_of, with_provenance


class Use(NamedTuple):
    """What a source is opened for. No more of it is read or fetched."""

    around: xr.Dataset | None = None  # a mesh
    needed: Collection[str] = ()  # variables, which may be more than an archive gives by default

    @property
    def box(self) -> Box | None:
        if self.around is None:
            return None
        prefix = "footprint_" if "footprint" in self.around.dims else ""
        lon, lat = (self.around[prefix + axis].values for axis in ("lon", "lat"))
        box = float(lon.min()), float(lat.min()), float(lon.max()), float(lat.max())
        return box if np.isfinite(box).all() else None  # a lake's mean need not have a place

    @property
    def lakes(self) -> dict[str, tuple[float, float]]:
        """Each lake's latitude and longitude, if the mesh has one node for each and knows where they are."""
        if self.around is None or self.box is None:
            return {}
        names, lat, lon = (self.around[each].values.tolist() for each in ("lake", "lat", "lon"))
        places = dict(zip(names, zip(lat, lon, strict=True), strict=True))
        return places if len(places) == len(names) else {}


class Entry(DataSource):
    """A source of canonical data."""

    container = "xarray"

    def __init__(self, metadata: dict | None = None) -> None:
        super().__init__(metadata=metadata)
        self._chosen: dict[str, Any] = {}

    def keywords(self) -> list[str]:
        """The driver's own parameters."""
        raise NotImplementedError

    def open(self, role: Role, hints: Hints, use: Use) -> xr.Dataset:
        """The variables that serve `role`, with `hints` laid over the entry's own."""
        raise NotImplementedError

    def open_with_metadata(self, role: Role, hints: Hints, use: Use) -> xr.Dataset:
        """As `open`, but with the `product` that the entry's metadata states, if it states one."""
        dataset = self.open(role, hints, use)
        if product := self.metadata.get("product"):
            return with_provenance(dataset, provenance_of(dataset)._replace(product=str(product).lower()))
        return dataset

    def refuse_unknown(self, parameters: Iterable[str], declared: Iterable[str] = ()) -> None:
        known = sorted({*declared, *self.keywords()})
        if unknown := sorted({*parameters} - {*known}):
            raise GlstError(f"{self.name} has no parameter {unknown[0]!r}. It takes {', '.join(known)}.")

    def configure_new(self, **parameters: Any) -> Self:
        """This source with other parameters. Those chosen in earlier calls stay chosen."""
        try:
            declared = [each["name"] for each in self.entry.describe()["user_parameters"]]
        except NoEntry:
            declared = []
        self.refuse_unknown(parameters, declared)
        chosen = self._chosen | parameters
        try:
            source = super().configure_new(**chosen)
        except ValueError as error:
            raise GlstError(f"{self.name}: {error}") from None
        source._chosen = chosen
        return source

    __call__ = get = configure_new

    def to_dask(self) -> xr.Dataset:
        """Weather and `lst`, or `depth` where the source holds neither."""
        return self.open_with_metadata("any", Hints(), Use())

    def read(self) -> xr.Dataset:
        return self.to_dask().load()

    def _get_schema(self) -> Schema:
        """Intake asks every driver to define this and `_close`."""
        dataset = self.to_dask()
        dtypes = dict.fromkeys(dataset.data_vars, "float32")
        return Schema(dtype=dtypes, shape=tuple(dataset.sizes.values()), npartitions=1, extra_metadata={})

    def _close(self) -> None:
        """Nothing stays open: each read opens its own file."""


class Files(Entry):
    """The Intake driver of local files.

    Parameters
    ----------
    path : path or list of paths
        Files or globs.
    metadata : dict, optional
        The entry's metadata. `product` names the product that the files hold, such as "cfsr".
    **hints
        What the files do not say about themselves, as for `glst.open_forcing`.
    """

    name = "glst"

    def __init__(self, path: Any = None, metadata: dict | None = None, **hints: Any) -> None:
        super().__init__(metadata=metadata)
        self.patterns = [] if path is None else path_list(path)
        self.hints = Hints.parse(hints)

    def keywords(self) -> list[str]:
        return ["path", *Hints.model_fields]

    def open(self, role: Role, hints: Hints, use: Use) -> xr.Dataset:
        if not self.patterns:
            raise GlstError(f"The catalog entry {self.name!r} needs a `path`: say which files to read.")
        more = f" and {len(self.patterns) - 1} more" if len(self.patterns) > 1 else ""
        label = self.patterns[0] + more
        read = partial(from_files, find_files(self.patterns), role, box=use.box, label=label)
        return read_or_explain(read, hints.over(self.hints), role, self.patterns)
