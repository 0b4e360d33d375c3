"""The study file."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
import xarray as xr
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    model_validator,
)

from glst.cluster.spec import ClusterSpec
from glst.forecast.architectures import NETWORKS
from glst.forecast.filling import FILLS
from glst.forecast.recipe import Recipe
from glst.io.settings_files import PeriodSetting, SettingsLike, read_settings
from glst.period import Period
from glst.sources import Source
from glst.sources.cf.quantities import QUANTITIES

MODELS = ("persistence", "linear", "air2water", *NETWORKS)
MOST_SEEDS = 200
_LONGEST_LIST = 10_000
type Origin = Source | xr.Dataset | xr.DataArray | pd.DataFrame


def _origin(given: Any) -> Origin:
    return given if isinstance(given, Origin.__value__) else Source.parse(given)


def _listed(given: Any) -> list[Any]:
    if not isinstance(given, list | tuple | range):
        return [given]
    if given[_LONGEST_LIST:]:
        raise ValueError(f"give a list of at most {_LONGEST_LIST:,} items")
    return list(given)


def _chosen(known: Sequence[str], given: Any) -> list[str]:
    words = given.split(",") if isinstance(given, str) else _listed(given)
    names = [str(word).strip().lower().replace("_", "-") for word in words]
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"there is no {unknown[0]!r}; choose from {', '.join(known)}")
    return list(dict.fromkeys(names))


def _seeds(given: Any) -> Any:
    if not isinstance(given, int):
        return _listed(given)
    if not 1 <= given <= MOST_SEEDS:
        raise ValueError(f"give a count from 1 to {MOST_SEEDS}, or a list of seeds")
    return list(range(given))


_Seed = Annotated[int, Field(ge=0, lt=2**63)]  # results store seeds as 64-bit integers
_Origin = Annotated[Origin, PlainValidator(_origin)]


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Clouds(_Settings):
    """Days of lake temperature to hide, as clouds hide them from a satellite."""

    share: float = Field(gt=0, lt=1)
    run: float = Field(3, ge=1, le=366)  # its mean length, in days
    seed: _Seed = 0

    @model_validator(mode="before")
    @classmethod
    def _accept_a_share(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping) else {"share": given}

    @model_validator(mode="after")
    def _leave_a_clear_day_between_runs(self) -> Self:
        if self.share > self.run / (self.run + 1):
            raise ValueError(f"runs of {self.run:g} days cannot cover so much. Give a longer `run`")
        return self


class Data(_Settings):
    """Where one lake's days come from."""

    data: Annotated[list[_Origin], BeforeValidator(_listed), Field(min_length=1)]
    target: _Origin | None = None
    passes: tuple[str, str] | None = None
    outline: Path | None = None
    lake: str | None = None

    @classmethod
    def read(cls, given: SettingsLike) -> Self:
        """From a YAML file, to which its paths are relative, or from a mapping of the same keys."""
        return read_settings(cls, given)


class Study(Data):
    output: Path | None = None
    train: PeriodSetting
    validation: PeriodSetting
    test: PeriodSetting
    months: Annotated[
        list[Annotated[int, Field(ge=1, le=12)]], BeforeValidator(_listed), Field(min_length=1)
    ] = list(range(1, 13))
    window: int = Field(7, ge=2, le=60)
    models: Annotated[list[str], BeforeValidator(partial(_chosen, MODELS)), Field(min_length=1)] = [*MODELS]
    fills: Annotated[list[str], BeforeValidator(partial(_chosen, [*FILLS])), Field(min_length=1)] = [*FILLS]
    seeds: Annotated[list[_Seed], BeforeValidator(_seeds), Field(min_length=1, max_length=MOST_SEEDS)] = list(
        range(10)
    )
    recipe: Recipe = Recipe()
    whole_series: bool = False
    hide: Clouds | None = None
    depth: float | None = Field(None, gt=0, le=QUANTITIES["depth"].high)
    cluster: ClusterSpec | None = None

    @property
    def periods(self) -> dict[str, Period]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    @model_validator(mode="after")
    def _keep_the_future_unseen(self) -> Self:
        for (first, earlier), (second, later) in pairwise(self.periods.items()):
            if later.first <= earlier.last:
                raise ValueError(f"`{second}` ({later}) must start after `{first}` ({earlier}) ends")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("`seeds` lists a seed twice. Give each once")
        return self
