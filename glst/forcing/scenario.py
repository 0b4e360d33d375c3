"""A scenario: the forcing changed by stated amounts, after any adjustment of its biases."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from glst.errors import GlstError
from glst.forcing.blocks import NodeForcing, Rescaling
from glst.forcing.preparation import limits_of
from glst.kernels.interpolation import weights_of
from glst.mesh.sampling import node_groups

type Scenario = dict[str, str]  # by variable: an amount in its own units, such as "+3", or one such as "-10%"
_AMOUNT = re.compile(r"([-+]?\d*\.?\d+) ?(%?)")
_LARGEST_WARMING = 15  # degC
_EXAMPLE = "`{air_temperature: +3, wind_speed: -10%}`"


def read_scenario(given: Any) -> Scenario:
    """The changes in one spelling. None is no scenario."""
    if given is not None and not isinstance(given, Mapping):
        raise GlstError(f"A scenario gives the change of each variable, as in {_EXAMPLE}.")
    scenario = {}
    for name, amount in (given or {}).items():
        if not (found := _AMOUNT.fullmatch(str(amount).strip())):
            raise GlstError(f"The scenario changes {name} by {amount!r}. Give a number, as in {_EXAMPLE}.")
        scenario[str(name)] = f"{float(found[1]):+g}{found[2]}"
    return scenario


def check_scenario(scenario: Scenario, units: Mapping[str, str]) -> None:
    """Refuse a change that would do nothing, or has no meaning. `units` has the variables that are used."""
    for name, amount in scenario.items():
        if name not in units:
            raise GlstError(
                f"The scenario changes {name}, which the model does not use. Choose from: {', '.join(units)}."
            )
        gain, offset = _gain_and_offset(amount)
        if units[name] == "degC" and (gain != 1 or abs(offset) > _LARGEST_WARMING):
            raise GlstError(
                f"Change {name} by up to {_LARGEST_WARMING} degrees, such as +3, and not by {amount}."
            )
        if units[name] == "%" and gain != 1:
            raise GlstError(
                f"{name} is itself in %, so {amount} is ambiguous. Give points, as in {amount[:-1]}."
            )
        if gain < 0:
            raise GlstError(f"The scenario changes {name} by {amount}. It cannot fall by more than 100%.")


def describe_scenario(scenario: Scenario, units: Mapping[str, str]) -> str:
    """The changes in words, as a cube records them."""
    return ", ".join(
        f"{name} {amount}" if amount.endswith("%") else f"{name} {amount} {units[name]}"
        for name, amount in scenario.items()
    )


def with_scenario(
    adjustment: Mapping[str, Rescaling],
    scenario: Scenario,
    forcing: NodeForcing,
    mesh: xr.Dataset,
    units: dict[str, str],
) -> dict[str, Rescaling]:
    """Each lake's rescaling that does its `adjustment`, if it has one, and then the scenario's changes."""
    gain, offset = np.array([_gain_and_offset(scenario.get(name, "0")) for name in units], np.float32).T
    rescalings = {}
    for lake, nodes in node_groups(mesh).items():
        first = adjustment.get(lake) or _unchanged(nodes.stop - nodes.start, forcing, units)
        table = first.table * gain
        table[:, 1] += offset
        rescalings[lake] = first._replace(table=table)
    return rescalings


def _gain_and_offset(amount: str) -> tuple[float, float]:
    return (1 + float(amount[:-1]) / 100, 0) if amount.endswith("%") else (1, float(amount))


def _unchanged(nodes: int, forcing: NodeForcing, units: dict[str, str]) -> Rescaling:
    table = np.zeros((1, 2, 12, len(units)), np.float32)
    table[:, 0] = 1
    months, warming = (
        (forcing.days.month.to_numpy() - 1).astype(np.int8),
        np.zeros((len(forcing.days), len(units))),
    )
    weights = weights_of(sparse.csr_array(np.ones((nodes, 1))))
    return Rescaling(weights, table, limits_of(units), months, warming.astype(np.float32))
