"""A trained model: one set of parameters a lake, and what is needed to use them rightly."""

import json
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import listed
from glst.forcing.adjustment import TrainingForcing
from glst.io.fingerprint import fingerprint
from glst.mesh.sampling import BATCH, lake_nodes, node_groups
from glst.models.method import Method
from glst.period import Period
from glst.screening.freezing import FRESH
from glst.screening.listing import combined


@dataclass(frozen=True, repr=False)
class Model:
    """A trained model, as `train` and `load_model` give it.

    Parameters
    ----------
    method : Method
        The kind of model, with its settings.
    mesh : xarray.Dataset
        The nodes at which it gives temperatures.
    variables : dict
        The units of each forcing variable, by name, in the order that the parameters expect.
    period : Period or None
        The days that it was trained on. None for the general model as it ships.
    lakes : dict
        Each lake's fitted parameters, as a dataset of plain arrays. Many lakes are kept in batches.
    provenance : dict
        How it was made. A cube carries these as attributes.
    screened : pandas.DataFrame
        The values that screening kept out of training, as in screened.csv.
    ice : dict
        The parameters of each lake's ice, as for `lakes`. It is empty if the model gives no ice.
    """

    method: Method
    mesh: xr.Dataset
    variables: dict[str, str]
    period: Period | None
    lakes: dict[str, xr.Dataset]
    provenance: dict[str, str]
    screened: pd.DataFrame = field(default_factory=combined)
    ice: dict[str, xr.Dataset] = field(default_factory=dict)

    @property
    def loss_curves(self) -> pd.DataFrame:
        """Training and validation loss against step, by lake. Empty if the method has no network."""
        columns = ["step", "loss", "validation_loss"]
        curves = {
            lake: parameters[columns].to_dataframe().dropna()
            for lake, parameters in self.lakes.items()
            if "loss" in parameters
        }
        return pd.concat(curves, names=["lake"]) if curves else pd.DataFrame(columns=columns)

    @property
    def fingerprint(self) -> str:
        """A hash of the data, the settings and the seed that it was trained with."""
        return fingerprint([parameters.attrs["made_from"] for parameters in self.lakes.values()])

    @property
    def ice_fingerprint(self) -> str:
        """A hash of the parameters of its ice, or nothing if it gives no ice."""
        return fingerprint([each.attrs["made_from"] for each in self.ice.values()]) if self.ice else ""

    @property
    def variables_in_use(self) -> dict[str, str]:
        """Those of `variables` on which its results depend."""
        return {name: self.variables[name] for name in self.method.uses_only or self.variables}

    @property
    def training_forcing(self) -> TrainingForcing | None:
        """What it remembers of the forcing that it was trained on, if it was trained on the user's."""
        if self.period is None or not self.method.reads_weather:
            return None
        return TrainingForcing(
            self.provenance["training_forcing"], self.period, self.mesh, self.variables, self.lakes
        )

    @property
    def has_interval(self) -> bool:
        """Whether the model's cubes have a 90% interval."""
        return all("margin" in parameters for parameters in self.lakes.values())

    @property
    def lakes_left_out(self) -> list[str]:
        """The lakes of the mesh that had no observation to train on."""
        return json.loads(self.provenance.get("lakes_left_out", "[]"))

    def freezing_point(self, lake: str) -> float:
        """The lake's freezing point, in degC. Its water is never colder."""
        return freezing_point(self.lakes[self._batches[lake][0]] if self._batches else self.lakes[lake])

    def parameters_of(self, lake: str) -> xr.Dataset:
        """One lake's parameters, even if it is kept in a batch."""
        if not self._batches:
            return self.lakes[lake]
        batch, node = self._batches[lake]
        return self.lakes[batch].isel(node=[node])

    def ice_of(self, lake: str) -> xr.Dataset:
        """The parameters of one lake's ice, even if it is kept in a batch."""
        if not self._batches:
            return self.ice[lake]
        batch, node = self._batches[lake]
        return self.ice[batch].isel(basin=[node])

    @cached_property
    def _batches(self) -> dict[str, tuple[str, int]]:
        """Each lake's batch, and its node there. It is empty if the lakes are not in batches."""
        groups = node_groups(self.mesh) if BATCH in self.mesh.variables else {}
        return {
            lake: (batch, node)
            for batch, nodes in groups.items()
            for node, lake in enumerate(self.mesh.lake.values[nodes])
        }

    def validation_years(self, lake: str) -> np.ndarray:
        """The years of the training period that were kept out of this lake's fit."""
        return validation_years(self.lakes[lake] if lake in self.lakes else self.parameters_of(lake))

    def __repr__(self) -> str:
        nodes = self.mesh.sizes["node"]
        size = "1 node" if nodes == 1 else f"{nodes:,} nodes"
        return (
            f"<glst.Model {self.method.name}>\n"
            f"  lakes:      {listed(lake_nodes(self.mesh))} ({size})\n"
            f"  trained on: {self.period or 'other lakes'}\n"
            f"  forcing:    {', '.join(self.variables)}"
        )


def freezing_point(parameters: xr.Dataset) -> float:
    """The freezing point in one lake's parameters, in degC."""
    return float(parameters.get("freezing_point", FRESH))


def validation_years(parameters: xr.Dataset) -> np.ndarray:
    """The years that one lake's fit did not see."""
    return np.asarray(parameters.get("validation_years", []), int)
