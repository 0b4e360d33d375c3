"""A source as a run file states it."""

import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from intake.source.base import DataSource
from pydantic import Field, model_validator

from glst.sources.catalog import catalog
from glst.sources.driver import Files
from glst.sources.formats.files import path_list
from glst.sources.hints import Hints


class Source(Hints):
    """A source as a run file states it. It also takes every key of `Hints`.

    Attributes
    ----------
    path : str or list of str, optional
        Files or globs. Give either this or `entry`.
    entry : str, optional
        The name of a catalog entry.
    parameters : dict
        The entry's parameters, such as `box`. A run file writes them beside `entry`.
    """

    path: str | list[str] | None = None
    entry: str | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _accept_short_forms(cls, given: Any) -> Any:
        if isinstance(given, str) and given in catalog():
            return {"entry": given}
        if isinstance(given, str | os.PathLike | list | tuple):
            given = {"path": given}
        if not isinstance(given, Mapping):
            return given
        given = with_listed_variables(given)
        if given.get("entry") and (others := given.keys() - cls.model_fields.keys()):
            given["parameters"] = {key: given.pop(key) for key in sorted(others, key=str)}
        if given.get("path") is not None:
            paths = path_list(given["path"])
            return {**given, "path": paths if isinstance(given["path"], list | tuple) else paths[0]}
        return given

    @model_validator(mode="after")
    def _name_one_origin(self) -> Self:
        if bool(self.path) == bool(self.entry):
            raise ValueError("give either `path` or `entry`")
        if self.entry and self.entry not in catalog():
            raise ValueError(f"the catalog has no entry {self.entry!r}; it has {', '.join(catalog())}")
        if self.parameters and not self.entry:
            raise ValueError("only an `entry` has parameters")
        if self.parameters:
            self.driver()
        return self

    def driver(self) -> DataSource:
        if not self.entry:
            return Files(self.path)
        entry = catalog()[self.entry]
        return entry(**self.parameters) if self.parameters else entry

    def relative_to(self, folder: str | os.PathLike) -> Self:
        """The same source, with `~` expanded and relative paths anchored at `folder`."""
        if isinstance(cache := self.parameters.get("cache"), str):
            anchored = {"cache": str(Path(folder).absolute() / Path(cache).expanduser())}
            return self.model_copy(update={"parameters": self.parameters | anchored})
        if self.path is None:
            return self
        paths = [_anchor(path, Path(folder).expanduser().absolute()) for path in path_list(self.path)]
        return self.model_copy(update={"path": paths[0] if isinstance(self.path, str) else paths})


def with_listed_variables(given: Mapping[str, Any]) -> dict[str, Any]:
    """A list of `variables` names those that are called by their canonical names already."""
    names = given.get("variables")
    return (
        {**given, "variables": {str(name): name for name in names}} if isinstance(names, list) else {**given}
    )


def _anchor(pattern: str, folder: Path) -> str:
    if "://" in pattern:
        return pattern
    path = Path(pattern).expanduser()
    return str(folder / path if (folder / path).exists() else glob.escape(str(folder)) / path)
