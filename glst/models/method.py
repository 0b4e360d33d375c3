"""The interface through which every model fits and predicts."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import BaseModel, ConfigDict

from glst.models.data import LakeData

Engine = Literal["numba", "keras"]

# Takes forcing (node, day, variable), its days, and the nodes' numbers within the lake.
# Gives (output, node, day) in degC. The first day given is the first that the model knows of.
Predictor = Callable[[np.ndarray, pd.DatetimeIndex, np.ndarray], np.ndarray]


class Method(BaseModel):
    """A kind of model, with its settings as fields."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: ClassVar[str]
    revision: ClassVar[int] = 1  # raise it when the same inputs would now give another fit
    outputs: ClassVar[tuple[str, ...]] = ("lst",)
    history: ClassVar[int | None]  # earlier days that a day's value depends on; None for all

    def check(self, lake: LakeData) -> None:
        """Refuse data that cannot be fitted, before any lake trains."""

    @abstractmethod
    def fit(self, lake: LakeData, seed: int, advance: Callable[[float], None]) -> xr.Dataset:
        """Fit one lake, and return its parameters as plain arrays.

        This runs on the driver, a thread a lake, and submits its work through `lake`. It passes `advance`
        each share of the work as it is done. Years that it keeps out of the fit go in `validation_years`.
        """

    @abstractmethod
    def predictor(self, parameters: xr.Dataset, engine: Engine) -> Predictor:
        """Load one lake's parameters. Called once a process; the result must be safe for threads."""

    def settings(self) -> dict[str, object]:
        return {"name": self.name, **self.model_dump(mode="json")}
