"""The Intake driver. Intake's own ignore a parameter that they do not know, and return the default."""

from typing import Any

import xarray as xr
from intake.source.base import DataSource, Schema

from glst.errors import GlstError
from glst.sources.canonical import from_files
from glst.sources.files import find_files, path_list
from glst.sources.hints import Hints
from glst.sources.quantities import Role


class Files(DataSource):
    """netCDF files, Zarr stores or CSV tables. Takes `path`, `variables`, `units` and `missing`."""

    name = "glst"
    container = "xarray"

    def __init__(self, path: Any = None, metadata: dict | None = None, **hints: Any) -> None:
        super().__init__(metadata=metadata)
        self.patterns = [] if path is None else path_list(path)
        self.hints = Hints.parse(hints)
        self._chosen: dict[str, Any] = {}

    def configure_new(self, **parameters: Any) -> "Files":
        """This source with other parameters. Those chosen in earlier calls stay chosen."""
        declared = [each["name"] for each in self.describe()["user_parameters"]] if self._entry else []
        known = sorted({*declared, "path", *Hints.model_fields})
        if unknown := sorted(parameters.keys() - known):
            raise GlstError(f"{self.name} has no parameter {unknown[0]!r}. It takes {', '.join(known)}.")
        chosen = self._chosen | parameters
        try:
            source = super().configure_new(**chosen)
        except ValueError as error:
            raise GlstError(f"{self.name}: {error}") from None
        source._chosen = chosen
        return source

    __call__ = get = configure_new

    def open(self, role: Role, hints: Hints) -> xr.Dataset:
        """The variables that serve `role`, with `hints` laid over the entry's own."""
        if not self.patterns:
            raise GlstError(f"The catalog entry {self.name!r} needs a `path`: say which files to read.")
        dataset = from_files(find_files(self.patterns), role, hints.over(self.hints))
        more = f" and {len(self.patterns) - 1} more" if len(self.patterns) > 1 else ""
        return dataset.assign_attrs(source=self.patterns[0] + more)

    def to_dask(self) -> xr.Dataset:
        """Weather and `lst`, or `depth` where the files hold neither."""
        return self.open("any", Hints())

    def read(self) -> xr.Dataset:
        return self.to_dask().load()

    def _get_schema(self) -> Schema:
        dataset = self.to_dask()
        dtypes = dict.fromkeys(dataset.data_vars, "float32")
        return Schema(dtype=dtypes, shape=tuple(dataset.sizes.values()), npartitions=1, extra_metadata={})

    def _close(self) -> None:
        """Nothing stays open: each read opens its own file."""
