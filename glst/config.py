"""The run file."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    NonNegativeInt,
    PlainValidator,
    ValidationError,
    model_validator,
)

from glst.errors import GlstError, explain_invalid
from glst.models.method import Engine, Method
from glst.models.registry import choose_method
from glst.period import Period
from glst.sources import Source

BUILT_IN_MESHES = ("great-lakes", "lake-means")
_Period = Annotated[Period, PlainValidator(Period.parse)]
_Names = Annotated[
    list[str], BeforeValidator(lambda given: given.split(",") if isinstance(given, str) else given)
]


class RunFile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    output: Path
    mesh: str = "great-lakes"
    lakes: _Names | None = None
    depth: Source | None = None
    forcing: Source
    target: Source
    model: Annotated[Method, PlainValidator(choose_method)] = choose_method(None)
    train: _Period
    test: _Period | None = None
    reconstruct: _Period | None = None
    seed: NonNegativeInt = 0
    engine: Engine | None = None

    @model_validator(mode="after")
    def _keep_test_unseen(self) -> Self:
        if self.test and self.train.holds(self.test.days).any():
            raise ValueError(f"`test` ({self.test}) overlaps `train` ({self.train}). Give them separate days")
        return self


def read_run_file(path: str | PathLike[str], output: str | PathLike[str] | None = None) -> RunFile:
    """Read and check a run file. Its paths are relative to it; `output` is relative to the working folder."""
    path = Path(path).expanduser()
    folder = path.absolute().parent
    settings = read_yaml(path)
    if output is not None:
        settings["output"] = Path(output).expanduser()
    elif settings.get("output") is not None:
        settings["output"] = folder / Path(str(settings["output"])).expanduser()
    else:
        settings["output"] = Path(path.stem)
    try:
        run = RunFile.model_validate(settings)
    except ValidationError as error:
        raise GlstError(f"{path}: {explain_invalid(error, RunFile)}") from None
    sources = {key: source.relative_to(folder) for key, source in run if isinstance(source, Source)}
    mesh = run.mesh if run.mesh in BUILT_IN_MESHES else str(folder / Path(run.mesh).expanduser())
    return run.model_copy(update={**sources, "mesh": mesh})


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.load(path.read_bytes(), _NoRepeatsLoader)
    except OSError as error:
        raise GlstError(f"Cannot read {path}: {error.strerror}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise GlstError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(settings, dict):
        raise GlstError(f"{path} must hold lines of the form `key: value`, such as `train: 1995/2016`.")
    return settings


class _NoRepeatsLoader(yaml.SafeLoader):
    """PyYAML would silently keep the last of two `train:` lines."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.YAMLError(f"`{key.value}` is given again on line {key.start_mark.line + 1}.")
        return super().construct_mapping(node, deep)
