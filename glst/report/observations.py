"""The report's section on the observations that a cube holds."""

import dask
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from glst.cluster import compute
from glst.cluster.progress import gather
from glst.cube.background import recorded_table
from glst.cube.variables import BACKGROUND
from glst.report import style
from glst.report.maps import plot_map
from glst.report.page import Part, Section, Table, Text, picture
from glst.validation.validate import WITH_OBSERVATIONS, Validation

_LEAST_CHANGE = 0.005  # degC; a smaller one is lost when the cube is stored


def observations(cube: xr.Dataset, validation: Validation) -> Section:
    """Where and when the record rests on observations, and what they gain."""
    if BACKGROUND not in cube:
        return Section("Observations", [], "None are assimilated. Name sources under `observations:`.")
    parts: list[Part] = [
        Text(
            "`lst` is the model corrected by observations. The other sections describe the model alone, "
            "`lst_background`, since changing coverage makes false trends."
        )
    ]
    if len(gains := gains_of(validation)):
        caption = (
            "RMSE (°C). An assimilated source is scored only on blocks of days that were withheld from the "
            "analysis, and its own noise is part of both errors."
        )
        parts.append(Table(gains, caption, labels=3))
    if len(errors := recorded_table(cube, "observation_errors")):
        parts.append(
            Table(
                errors[["source", "lake", "learned from", "bias", "noise"]], "Each source's errors (°C).", 3
            )
        )
    caption = "The share of the model's error variance that observations remove, as a mean over each lake."
    parts.append(picture(_plot_observed_share(cube), caption))
    if "face_nodes" in cube.variables:
        caption = "How far observations move the record: the root mean square over the days that they change."
        parts.append(picture(_plot_corrections(cube), caption))
    return Section("Observations", parts)


def gains_of(validation: Validation) -> pd.DataFrame:
    """The RMSE of the best estimate beside that of the model alone, wherever both are scored."""
    scores, keys = validation.scores, ["reference", "period", "lake"]
    is_best = scores.model.str.endswith(WITH_OBSERVATIONS)
    best = scores[is_best].rename(columns={"rmse": "best estimate"})
    alone = scores[~is_best].rename(columns={"rmse": "model alone"})
    alone = alone[alone.model.isin(best.model.str.removesuffix(WITH_OBSERVATIONS))]
    return best[[*keys, "best estimate", "n"]].merge(alone[[*keys, "model alone"]])[
        [*keys, "best estimate", "model alone", "n"]
    ]


def _plot_observed_share(cube: xr.Dataset) -> Figure:
    share = pd.DataFrame(cube.observed_share.transpose("time", "basin").to_pandas())
    figure, axes = style.panels(share.columns, y_label="Share removed (%)", columns=1, height=1.1)
    for ax, (_, own) in zip(axes, share.items(), strict=False):
        ax.fill_between(own.index, 100 * own, color=style.OBSERVED, linewidth=0)
        ax.set(xlim=own.index[[0, -1]], ylim=(0, 100))
    return figure


def _plot_corrections(cube: xr.Dataset) -> Figure:
    change = cube.lst - cube[BACKGROUND]
    days = (abs(change) > _LEAST_CHANGE).sum("time")
    lazy = np.sqrt((change**2).sum("time") / days.clip(min=1))
    [values] = gather(compute([dask.delayed(lazy.chunk().data)]), "Measuring the corrections")
    field = xr.DataArray(values, dims="node", attrs={"long_name": "Correction", "units": "degC"})
    figure = plot_map(field, cube, cmap=style.colour_map("amp"), vmin=0).figure
    assert isinstance(figure, Figure)
    return figure
