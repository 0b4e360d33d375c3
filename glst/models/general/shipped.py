"""The general model's fitted numbers, and the file in which they ship."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from glst.models.general.adaptation import Prior
from glst.models.general.physics import Physics
from glst.models.general.widths import Widths
from glst.training.correctors import Corrector, corrector
from glst.training.networks import Engine, weights_dataset

FILE = Path(__file__).parent / "data" / "general.npz"
NETWORK_WEIGHTS = ("lstm_kernel", "lstm_recurrent_kernel", "lstm_bias", "head_kernel", "head_bias")


class Shipped(NamedTuple):
    """All that was learned across lakes, as plain arrays by name. A saved model keeps its own copy."""

    arrays: xr.Dataset

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> "Shipped":
        return cls(weights_dataset(arrays))

    @property
    def physics(self) -> Physics:
        return Physics.of(self.arrays.physics.values)

    @property
    def widths(self) -> Widths:
        return Widths(*(self.arrays[f"width_{name}"].values for name in Widths._fields))

    @property
    def prior(self) -> Prior:
        return Prior(self.arrays.prior_covariance.values, float(self.arrays.prior_noise))

    def corrector(self, engine: Engine) -> Corrector:
        """The mean of the networks, which lie along the first axis of their weights."""
        weights = zip(*(self.arrays[name].values for name in NETWORK_WEIGHTS), strict=True)
        return corrector(
            [weights_dataset(dict(zip(NETWORK_WEIGHTS, own, strict=True))) for own in weights], engine
        )


@cache
def shipped() -> Shipped:
    """What scripts/general_model/train.py wrote."""
    with np.load(FILE) as arrays:
        return Shipped.of(dict(arrays))
