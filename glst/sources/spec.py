"""A source as a run file states it."""

import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from glst.sources.catalog import catalog
from glst.sources.files import path_list
from glst.sources.hints import Hints


class Source(Hints):
    """Files (`path`) or a catalog `entry`, and whatever the data does not say about itself."""

    path: str | list[str] | None = None
    entry: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_short_forms(cls, given: Any) -> Any:
        if isinstance(given, str) and given in catalog():
            return {"entry": given}
        if isinstance(given, str | os.PathLike | list | tuple):
            given = {"path": given}
        if isinstance(given, Mapping) and given.get("path") is not None:
            paths = path_list(given["path"])
            return {**given, "path": paths if isinstance(given["path"], list | tuple) else paths[0]}
        return given

    @model_validator(mode="after")
    def _name_one_origin(self) -> Self:
        if bool(self.path) == bool(self.entry):
            raise ValueError("give either `path` or `entry`")
        if self.entry and self.entry not in catalog():
            raise ValueError(f"the catalog has no entry {self.entry!r}; it has {', '.join(catalog())}")
        return self

    def relative_to(self, folder: str | os.PathLike) -> Self:
        """The same source, with `~` expanded and relative paths anchored at `folder`."""
        if self.path is None:
            return self
        paths = [_anchor(path, Path(folder).expanduser().absolute()) for path in path_list(self.path)]
        return self.model_copy(update={"path": paths[0] if isinstance(self.path, str) else paths})


def _anchor(pattern: str, folder: Path) -> str:
    if "://" in pattern:
        return pattern
    path = Path(pattern).expanduser()
    return str(folder / path if (folder / path).exists() else glob.escape(str(folder)) / path)
