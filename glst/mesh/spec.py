"""The `mesh` section of a run file."""

import os
from pathlib import Path
from typing import Any, Self

import xarray as xr
from pydantic import model_validator

from glst.errors import GlstError
from glst.mesh.build import (
    MEAN_DEPTH_M,
    great_lakes_mesh,
    lake_means_mesh,
    mesh_from_outlines,
    named_lakes_mesh,
)
from glst.mesh.gis_files import is_gis_file
from glst.mesh.picking import Choice
from glst.mesh.reading import read_mesh
from glst.mesh.table import mesh_from_table
from glst.sources import Source, open_target
from glst.sources.formats.files import find_files, path_list
from glst.sources.formats.tables.reading import is_table, read_table
from glst.sources.lakes import find_lakes, lake_key, lake_name, lake_names

BUILT_IN_MESHES = ("great-lakes", "lake-means")


class MeshSpec(Choice):
    """Which mesh to use: a built-in one, a table of lakes, a GIS file's outlines, or a model's mesh file."""

    path: str  # or the name of a built-in mesh
    coast_km: float | None = None
    offshore_km: float | None = None
    means: bool = False

    @model_validator(mode="before")
    @classmethod
    def _accept_a_name_or_path(cls, given: Any) -> Any:
        if not isinstance(given, str | os.PathLike):
            return given
        name = "-".join(str(given).lower().replace("_", " ").split())
        return {"path": name if name in BUILT_IN_MESHES else str(given)}

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> Self:
        allowed: set[str]
        if self.path in BUILT_IN_MESHES:
            kind, allowed = self.path, set()
        elif _is_table_of_lakes(self.path):
            kind, allowed = "a table of lakes", set()
        elif not is_gis_file(self.path):
            kind, allowed = "a mesh file", {"crs", "name"}
        elif self.means:
            kind, allowed = "lake means", {"means", *Choice.model_fields}
        else:
            kind, allowed = "outlines", {"coast_km", "offshore_km", *Choice.model_fields}
        if extra := self.model_dump(exclude_defaults=True).keys() - {"path", *allowed}:
            raise ValueError(f"`{min(extra)}` does not apply to {kind}. Leave it out")
        return self

    def relative_to(self, folder: Path) -> Self:
        """Take a relative path to start in `folder`."""
        if self.path in BUILT_IN_MESHES:
            return self
        return self.model_copy(update={"path": str(folder / Path(self.path).expanduser())})

    def build(self, lakes: list[str] | None, forcing: Source, target: Source | None) -> xr.Dataset:
        """Make the mesh. For `lake-means`, the lakes' names may come from the target or the forcing."""
        if self.path == "great-lakes":
            return great_lakes_mesh(lakes)
        if self.path == "lake-means":
            return _lake_means(lakes, forcing, target) if target else lake_means_mesh(lakes)
        if not Path(self.path).exists():
            raise GlstError(
                f"There is no mesh {self.path}. "
                f"Give a mesh file, a table of lakes, a GIS file of outlines, {' or '.join(BUILT_IN_MESHES)}."
            )
        if _is_table_of_lakes(self.path):
            return mesh_from_table(self.path, lakes)
        if not is_gis_file(self.path):
            return read_mesh(self.path, self.crs, lakes, name=self.name)
        choice = {key: getattr(self, key) for key in Choice.model_fields}
        if self.means:
            return lake_means_mesh(lakes, self.path, **choice)
        return mesh_from_outlines(
            self.path, lakes, coast_km=self.coast_km, offshore_km=self.offshore_km, **choice
        )


def _is_table_of_lakes(path: str) -> bool:
    return path.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt", ".xlsx"))


def _lake_means(lakes: list[str] | None, forcing: Source, target: Source) -> xr.Dataset:
    """One node for each lake. If the target is a table, the lakes need not be Great Lakes."""
    great = MEAN_DEPTH_M.keys()
    names = None if lakes is None else lake_names(lakes, "`lakes`")
    if (names is not None and {*names} <= great) or not (tables := _tables(target)):
        return lake_means_mesh(lakes)
    in_data = _lakes_in(open_target(target))
    if names is None:
        if great <= {*in_data}:
            return lake_means_mesh()
        if not in_data and (weather := _tables(forcing)):
            # Not `open_forcing`, whose warnings would be given twice.
            read = (read_table(path, forcing, "forcing") for path in weather)
            by_key = {lake_key(name): name for table in read for name in dict.fromkeys(_lakes_in(table))}
            in_data = [by_key[key] for key in sorted(by_key)]
            in_data = in_data or [lake_name(tables[0].name.partition(".")[0])]
        names = in_data or list(great)
    elif in_data:
        if (found := find_lakes(names, in_data)).min(initial=0) < 0:
            raise GlstError(
                f"The target has no lake {names[found.argmin()]!r}. Choose from: {', '.join(in_data)}."
            )
        names = [in_data[at] for at in found]  # as the data spells them
    return lake_means_mesh(names) if {*names} <= great else named_lakes_mesh(names)


def _tables(source: Source) -> list[Path]:
    return [] if source.entry else [path for path in find_files(path_list(source.path)) if is_table(path)]


def _lakes_in(source: xr.Dataset) -> list[str]:
    return source["lake"].values.tolist() if "lake" in source.coords else []
