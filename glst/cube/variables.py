"""The table of a cube's variables. The store, the exports and validation all read it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr


class CubeVariable(NamedTuple):
    """One variable along `time` and `node`.

    Attributes
    ----------
    long_name, units : str
        As in the CF conventions.
    step : float
        It is stored as int16, in multiples of this.
    least, most : float
        A model's values are held within these limits.
    is_water_temperature : bool
        Models give such a variable, and its limits, in degrees above the lake's freezing point.
    bound_of : str
        For an end of an interval, the name of the variable that it bounds.
    more_attributes : tuple of (str, str)
        Any further CF attributes.
    """

    long_name: str
    units: str
    step: float
    least: float = -np.inf
    most: float = np.inf
    is_water_temperature: bool = False
    bound_of: str = ""
    more_attributes: tuple[tuple[str, str], ...] = ()

    @property
    def attributes(self) -> dict[str, str]:
        """What the variable carries in a cube."""
        on_the_mesh = {"mesh": "mesh", "location": "node"}
        return {"long_name": self.long_name, "units": self.units, **on_the_mesh, **dict(self.more_attributes)}

    @property
    def attributes_of_lakes(self) -> dict[str, str]:
        """What it carries if it has one value for each lake."""
        return {"long_name": self.long_name, "units": self.units}


BACKGROUND = "lst_background"
_LST = CubeVariable("lake surface temperature", "degC", step=0.01, least=0.0, is_water_temperature=True)
_ICE = CubeVariable("share of the area that ice covers", "%", step=0.1, least=0.0, most=100.0)

VARIABLES: dict[str, CubeVariable] = {
    "lst": _LST._replace(
        more_attributes=(
            ("standard_name", "surface_temperature"),
            ("cell_methods", "area: mean where lake_and_inland_sea time: mean"),
        )
    ),
    "lst_lower": _LST._replace(
        long_name=f"lower end of the 90% interval of {_LST.long_name}", bound_of="lst"
    ),
    "lst_upper": _LST._replace(
        long_name=f"upper end of the 90% interval of {_LST.long_name}", bound_of="lst"
    ),
    BACKGROUND: _LST._replace(long_name=f"{_LST.long_name} of the model alone"),
    "ice_concentration": _ICE._replace(more_attributes=(("standard_name", "sea_ice_area_fraction"),)),
    "ice_lower": _ICE._replace(
        long_name="lower end of the 90% interval of ice cover", bound_of="ice_concentration"
    ),
    "ice_upper": _ICE._replace(
        long_name="upper end of the 90% interval of ice cover", bound_of="ice_concentration"
    ),
    "ice_probability": CubeVariable(
        "chance that ice covers 15% or more", "1", step=0.001, least=0.0, most=1.0
    ),
}
ICE_VARIABLES = tuple(name for name in VARIABLES if name.startswith("ice_"))

# Coordinates along `time` and `basin` that assimilation computes with the variables.
OF_LAKES: dict[str, CubeVariable] = {
    "lake_mean_margin": CubeVariable("half-width of the 90% interval of the lake's mean", "K", step=0.001),
    "observed_share": CubeVariable(
        "share of the model's error variance that observations remove", "1", 0.001
    ),
}

# An attribute of a cube that holds one common year, and stands for the same values in every other year.
SAME_EVERY_YEAR = "glst_same_every_year"


def variables_in(cube: xr.Dataset | Mapping[str, object]) -> list[str]:
    """The names of the table's variables that a cube holds, in the table's order."""
    return [name for name in VARIABLES if name in cube]


def with_bounds(name: str) -> list[str]:
    """A variable's name, and then those of the lower and the upper end of its interval."""
    return [name, *(bound for bound, variable in VARIABLES.items() if variable.bound_of == name)]
