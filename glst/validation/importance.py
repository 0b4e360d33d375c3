"""Which weather matters: a model's error on unseen days, when each variable is replaced by its normal."""

import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.climatology import ALL_SEASONS, months_of
from glst.cluster.progress import gather
from glst.errors import GlstError
from glst.forcing.blocks import regional_mean
from glst.mesh.sampling import BATCH
from glst.models.method import Method, Tile, named_outputs
from glst.models.model import Model, freezing_point
from glst.period import DAY, YEAR_DAYS, Period, calendar_day
from glst.statistics.seasons import evaluate_cycles, projection
from glst.training.data import Sample
from glst.training.loading import load_training_data

_NODES = 64  # of each lake
_KNOTS = 8
_COLUMNS = ["lake", "season", "variable", "n", "rmse", "rmse_without", "increase"]


def days_of_importance(forcing: xr.Dataset, period: Period) -> Period:
    """The days of weather that are read: the period's, and a year before it for the lake's memory."""
    return Period(max(forcing.indexes["time"][0], period.first - YEAR_DAYS * DAY), period.last)


def importance_table(
    model: Model, forcing: xr.Dataset, target: xr.Dataset, period: Period, longest_gap: int
) -> pd.DataFrame:
    """A row for each lake, season and variable."""
    if model.period and model.period.holds(period.days).any():
        raise GlstError(
            f"{period} overlaps training, {model.period}. Give years that the model has not seen."
        )
    if not model.method.reads_weather or BATCH in model.mesh.variables:
        raise GlstError(
            "This needs a model that reads the weather, of up to 100 lakes. Choose some with `lakes`."
        )
    scored = target.sel(time=slice(period.first, period.last))
    if not scored.sizes["time"]:
        raise GlstError(f"The target has no day in {period}. Give years that it covers.")
    span = days_of_importance(forcing, period)
    with load_training_data(
        forcing, scored, model.mesh, span, None, longest_gap, True, True, is_quiet=True
    ) as data:
        days = data.lakes[0].days
        means = [lake.mean_forcing for lake in data.lakes]
        normals = [_normal(model.lakes[lake.name], lake.mean_forcing, days) for lake in data.lakes]
        regional, tasks = (regional_mean(means), regional_mean(normals)), {}
        for lake, mean, normal in zip(data.lakes, means, normals, strict=True):
            if lake.count_per_node.any():
                usable = np.flatnonzero(lake.well_observed)
                nodes = usable[np.unique(np.linspace(0, len(usable) - 1, _NODES).astype(int))]
                parameters = model.lakes[lake.name]
                offset = lake.freezing_point - freezing_point(parameters)
                terms = (
                    model.method,
                    parameters,
                    days,
                    (mean, normal),
                    regional,
                    lake.nodes.area.values[nodes],
                    offset,
                )
                tasks[lake.name] = lake.submit(_squared_errors, lake.draw(nodes), *terms)
        found = dict(zip(tasks, gather(list(tasks.values()), "Leaving out each variable"), strict=True))
    rows = []
    for label, (count, weight, *squares) in found.items():
        for season in ALL_SEASONS:
            inside = days.month.isin(np.arange(*months_of(season)) % 12 + 1)
            if count[inside].any():
                rmse, *without = (np.sqrt(each[inside].sum() / weight[inside].sum()) for each in squares)
                rows += [
                    (label, season, name, int(count[inside].sum()), rmse, own, own - rmse)
                    for name, own in zip(model.variables, without, strict=True)
                ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def _normal(parameters: xr.Dataset, mean: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    """A lake's normal weather (day, variable): that of its training if it had any, or else of these days."""
    if "forcing_normal" in parameters and parameters.known_days.all():
        return evaluate_cycles(parameters.forcing_normal.values[0], days).T
    return _smoothed(mean.T, days).T


def _smoothed(series: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    return evaluate_cycles(series @ projection(days, _KNOTS, np.ones(len(days))), days)


def _squared_errors(
    sample: Sample,
    method: Method,
    parameters: xr.Dataset,
    days: pd.DatetimeIndex,
    of_lake: tuple[np.ndarray, np.ndarray],
    regional: tuple[np.ndarray, np.ndarray],
    area: np.ndarray,
    offset: float,
) -> list[np.ndarray]:
    """By day: the observations' count and area; the squared errors with all weather; and without each.

    `of_lake` and `regional` each have the mean weather and its normal.
    """
    predict = method.predictor(parameters, "numba")
    observed = np.where(parameters.known_days.values[calendar_day(days)], sample.observed + offset, np.nan)
    sums = [np.isfinite(observed).sum(axis=0), area @ np.isfinite(observed)]
    for column in (None, *range(sample.forcing.shape[2])):
        forcing, around = sample.forcing.copy(), regional[0].copy()
        if column is not None:
            mean, normal = (each[:, column] for each in of_lake)
            forcing[..., column] = normal + _smoothed(forcing[..., column] - mean, days)
            around[:, column] = regional[1][:, column]
        lst = named_outputs(predict(Tile(forcing, days, sample.nodes, around, {})))["lst"]
        sums.append(area @ np.nan_to_num((np.maximum(lst, 0) - observed) ** 2))
    return sums
