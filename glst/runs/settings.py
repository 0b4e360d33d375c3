"""The run file."""

import re
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

import xarray as xr
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from glst.cluster.spec import ClusterSpec
from glst.exports.grids import spacing_of
from glst.forcing.gaps import SHORT_GAP, check_longest_gap
from glst.forcing.scenario import Scenario, read_scenario
from glst.io.settings_files import PeriodSetting, read_settings
from glst.mesh.depth import depth_source, with_depth
from glst.mesh.spec import MeshSpec
from glst.models.method import Engine, Method
from glst.models.registry import choose_method
from glst.screening.freezing import check_freezing_point
from glst.screening.listing import TARGET
from glst.sources import Source

_Names = Annotated[
    list[str], BeforeValidator(lambda given: given.split(",") if isinstance(given, str) else given)
]


def _read_grid(given: Any) -> str | Source | None:
    return given if given is None or spacing_of(given) else Source.parse(given)


def _read_depth(given: Any) -> float | Source | None:
    if isinstance(given, str) and re.fullmatch(r"\s*\d+\.?\d*\s*", given):
        return float(given)
    return given if given is None or type(given) in (int, float) else depth_source(given)


def _as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [] if given is None else [given]


def _read_observed(given: Any) -> Source | None:
    return None if given == TARGET else Source.parse(given)


class RunFile(BaseModel):
    """The checked keys of a run file. The manual's reference is made from their descriptions."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    # YAML reads a folder called 2020 as a number.
    output: Annotated[Path, BeforeValidator(str)]
    """The output folder. By default it has the run file's name, and is in the working folder."""
    mesh: MeshSpec = MeshSpec(path="great-lakes")
    """`great-lakes` (the default), `lake-means`, a table of lakes, outlines or a mesh file: see
    [Mesh](../mesh.md)."""
    lakes: _Names | None = None
    """The lakes to use. By default, all. A lake with no observation in `train` is left out, unless
    `general` serves it."""
    depth: Annotated[float | Source, PlainValidator(_read_depth)] | None = None
    """Bathymetry, as a grid or a GeoTIFF; or one lake's mean depth in metres."""
    forcing: Source
    """The weather: see [Inputs](../inputs.md)."""
    target: Source | None = None
    """The observed lake temperature. Without it, the model is [`general`](../any-lake.md)."""
    model: Annotated[Method, PlainValidator(choose_method)] = choose_method(None)
    """A [model's](../models.md) name, or `{name: ..., <settings>}`. The default is `hybrid`, or `general`
    for few observations."""
    train: PeriodSetting | None = None
    """The period to learn from. It is required with `target`."""
    test: PeriodSetting | None = None
    """A period that is scored, and that no fit sees. It may not overlap `train`."""
    reconstruct: PeriodSetting | None = None
    """The period of the cube. By default, all of the forcing."""
    seed: NonNegativeInt = 0
    """The same inputs and seed give the same model. The default is 0."""
    freezing_point: Annotated[float, AfterValidator(check_freezing_point)] | None = None
    """In °C, for a saline lake. By default it comes from the observations."""
    longest_gap: Annotated[int, AfterValidator(check_longest_gap)] = SHORT_GAP
    """The most days in a row of missing forcing that may be filled. The default is 3."""
    engine: Engine | None = None
    """`numba` or `keras`. By default, a worker with a GPU uses `keras`."""
    reconstruct_from: Source | None = None
    """[Other weather](../models.md#another-product-as-forcing) to drive the cube, in place of `forcing`."""
    same_product: bool | None = None
    """`true` uses that weather as it is, and `false` adjusts it. By default its values decide."""
    references: dict[str, Source] = Field({}, alias="validate")
    """More observations to [score](../validation.md) the cube against, each under a name."""
    # None stands for the target.
    observations: dict[str, Annotated[Source | None, PlainValidator(_read_observed)]] = {}
    """Sources to [assimilate](../assimilation.md), each under a name."""
    ice: Annotated[list[Source], BeforeValidator(_as_list)] = []
    """Charts or dates from which to [learn ice](../ice.md), or a list of such sources."""
    scenario: Annotated[Scenario, PlainValidator(read_scenario)] = {}
    """[Changes to the weather](../climate.md#scenarios), such as `{air_temperature: +3}`."""
    grid: Annotated[str | Source, PlainValidator(_read_grid)] | None = None
    """Also write `lst_grid.zarr` on this [grid](../exports.md), such as `1km`."""
    split: Annotated[int, Field(ge=1700, le=2260)] | None = None
    """The report compares the years from this one on with those before. By default 1998, or the middle
    year."""
    cluster: ClusterSpec | None = None
    """Such as `{kind: slurm, workers: 20}`: see [Clusters](../clusters.md). By default, local workers."""

    @field_validator("references", "observations", mode="before")
    @classmethod
    def _name_each_source(cls, given: Any, field: ValidationInfo) -> Any:
        if given is None:
            return {}
        if not isinstance(given, dict) or {"target", "path", "entry"} & given.keys():
            key = "validate" if field.field_name == "references" else field.field_name
            raise ValueError(
                f"give each source a name other than target, as in `{key}: {{buoy: 45004h*.txt.gz}}`"
            )
        return given

    @model_validator(mode="after")
    def _keep_test_unseen(self) -> Self:
        if self.test and self.train and self.train.holds(self.test.days).any():
            raise ValueError(f"`test` ({self.test}) overlaps `train` ({self.train}). Give them separate days")
        return self

    @model_validator(mode="after")
    def _pair_target_with_train(self) -> Self:
        if self.target and not self.train:
            raise ValueError(
                "`train` is missing. Give the period of the target to learn from, such as 1995/2016"
            )
        if self.scenario and self.observations:
            raise ValueError("`observations` did not see the `scenario`. Leave out one of the two")
        if self.ice and self.test and not self.train:
            raise ValueError(
                "`train` is missing. Give the winters of `ice` to learn from, such as 1981-09/2002-08"
            )
        if not self.target and None in self.observations.values():
            raise ValueError(
                "`observations` names the target, and there is none. Give `target`, or a path there"
            )
        if not self.target and self.train and "model" not in self.model_fields_set:
            raise ValueError(
                "`target` is missing. Give it; or, for a lake with no observations, `model: general`"
            )
        return self

    def build_mesh(self) -> xr.Dataset:
        mesh = self.mesh.build(self.lakes, self.forcing, self.target)
        return mesh if self.depth is None else with_depth(mesh, self.depth)


def read_run_file(path: str | PathLike[str], output: str | PathLike[str] | None = None) -> RunFile:
    """Read and check a run file. Its paths are relative to it; `output` is relative to the working folder."""
    overrides = {} if output is None else {"output": Path(output).expanduser()}
    return read_settings(RunFile, path, {"output": Path(path).stem}, overrides)
