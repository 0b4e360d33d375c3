"""The interface through which every model fits and predicts."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import BaseModel, ConfigDict

from glst.period import Period
from glst.training.data import LakeData
from glst.training.networks import Engine as Engine
from glst.training.networks import State as State

Advance = Callable[[float], None]


class Tile(NamedTuple):
    """The weather at some of a lake's nodes."""

    forcing: np.ndarray  # (node, day, variable)
    days: pd.DatetimeIndex
    nodes: np.ndarray  # numbered within the lake
    regional: np.ndarray  # (day, variable), the mean over all lakes; a LakeMethod may not use it
    # A model with memory leaves its last day's state here. One that it finds is the first day's.
    state: State | None = None


# Gives each of the method's `outputs` by name, as (node, day); or just the array, if `lst` is the only one.
# Water temperature is in degC above the lake's freezing point.
Predictor = Callable[[Tile], dict[str, np.ndarray] | np.ndarray]


def named_outputs(predicted: dict[str, np.ndarray] | np.ndarray) -> dict[str, np.ndarray]:
    """What a predictor gave, by name."""
    return predicted if isinstance(predicted, dict) else {"lst": predicted}


class Method(BaseModel):
    """A kind of model, with its settings as fields."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: ClassVar[str]
    revision: ClassVar[int] = 3  # raise it when the same inputs would now give another fit
    outputs: ClassVar[tuple[str, ...]] = ("lst",)  # names in `glst.cube.variables.VARIABLES`
    has_network: ClassVar[bool] = False
    is_pretrained: ClassVar[bool] = False  # it needs no observations, and so has `parameters_for`
    serves_any_lake: ClassVar[bool] = False  # however few its observations, given a year of weather
    loss_units: ClassVar[str] = "°C²"
    reads_weather: ClassVar[bool] = True
    uses_only: ClassVar[tuple[str, ...]] = ()  # of the variables that it is given; none for all of them
    history: ClassVar[int | None]  # earlier days that a day's value depends on; None for all

    def prepared_mesh(self, mesh: xr.Dataset) -> xr.Dataset:
        """The mesh as the model keeps it. A model that can fit many lakes at once puts them in batches."""
        return mesh

    def chosen_variables(self, forcing: xr.Dataset) -> xr.Dataset:
        """The forcing's variables that the model reads."""
        return forcing

    def parameters_for(self, name: str, nodes: xr.Dataset, variables: list[str]) -> xr.Dataset:
        """The parameters of a lake that has no observations."""
        raise NotImplementedError

    def days_needed(self, forcing: xr.Dataset, period: Period) -> Period:
        """The days that must have forcing, for `period` to be reconstructed."""
        return period

    def check(self, lake: LakeData) -> None:
        """Refuse data that cannot be fitted, before any lake trains."""

    @abstractmethod
    def fit(self, lakes: list[LakeData], seed: int, advance: Advance) -> list[xr.Dataset]:
        """Fit the lakes together, and return each one's parameters as plain arrays.

        This runs on the driver and submits its work through the lakes. It passes `advance` each share of
        the work as it is done. Years that it keeps out of the fit go in `validation_years`, and
        an interval in the arrays of `intervals.calibrate`.
        """

    @abstractmethod
    def predictor(self, parameters: xr.Dataset, engine: Engine) -> Predictor:
        """Load one lake's parameters. Called once a process; the result must be safe for threads."""

    def settings(self) -> dict[str, object]:
        return {"name": self.name, **self.model_dump(mode="json")}


class LakeMethod(Method):
    """A method whose lakes learn nothing from each other: each is fitted, saved and redone alone."""

    @abstractmethod
    def fit_lake(self, lake: LakeData, seed: int, advance: Advance) -> xr.Dataset: ...

    def fit(self, lakes: list[LakeData], seed: int, advance: Advance) -> list[xr.Dataset]:
        return [self.fit_lake(lake, seed, advance) for lake in lakes]
