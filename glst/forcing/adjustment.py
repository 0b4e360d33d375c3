"""Forcing from another product than training's. Its biases would pass for lake change, so they are taken out.

At anchor nodes, each variable is given training's mean and spread in each calendar month, over the days
that both cover. A model keeps its training forcing's moments at the anchors, and each lake's daily mean.
"""

from functools import partial
from typing import NamedTuple

import dask
import numpy as np
import pandas as pd
import xarray as xr

from glst.cluster import compute
from glst.cluster.progress import gather
from glst.cluster.worker_files import to_worker_file
from glst.errors import GlstError
from glst.forcing.blocks import NodeForcing, Patch, Rescaling, anchor_nodes, as_task
from glst.forcing.gaps import LongGapError
from glst.forcing.preparation import limits_of, prepare_forcing
from glst.mesh.sampling import node_groups
from glst.mesh.weights import neighbour_weights
from glst.period import Period, runs
from glst.sources.provenance import provenance_of

LEAST_OVERLAP_DAYS = 730
_LEAST_COMPARED_DAYS = 20
_SAME_WITHIN = 0.003  # of a variable's spread: room for packing, but not for a bias
_LEAST_CLIMATE_YEARS = 20  # in a shorter record, a change of climate cannot be told from the weather
_SMOOTHING_YEARS = 5
_LEAST_FREE_RUNNING_DAYS = 3652
# Correlations of day-to-day changes with the training forcing's. Two real products lie between these.
_UNRELATED, _COPIED = 0.3, 0.999
_CURE = "state `same_product: true` (in Python, `same_product=True`)"


class Adjustment(NamedTuple):
    """What is done to forcing that may be another product than training's."""

    statement: str  # for the cube to record
    rescalings: dict[str, Rescaling]  # by lake; none if the forcing is used as it is
    change: str = ""  # what they do to the forcing, in words


class TrainingForcing(NamedTuple):
    """What a model remembers of the forcing that it was trained on."""

    label: str
    period: Period
    mesh: xr.Dataset
    units: dict[str, str]  # by variable
    lakes: dict[str, xr.Dataset]  # each holds the arrays of `remember_forcing`


def remember_forcing(lake_mean: np.ndarray, moments: np.ndarray) -> xr.Dataset:
    """A lake's mean forcing (day, variable) and the `monthly_moments` at its anchors, to be stored."""
    return xr.Dataset(
        {
            "forcing_series": (("training_day", "variable"), lake_mean.astype(np.float32)),
            "forcing_moments": (("anchor", "moment", "month", "variable"), moments),
        }
    )


def overlap_with_training(training: Period, forcing: xr.Dataset) -> Period | None:
    """The forcing's days within the training period, if it has any."""
    days = forcing.indexes["time"][training.holds(forcing.indexes["time"])]
    return Period.spanning(days) if len(days) else None


def adjustment_for(
    training: TrainingForcing,
    forcing: xr.Dataset,
    prepared: NodeForcing,
    same_product: bool | None,
    longest_gap: int,
) -> Adjustment:
    """Whether and how to adjust the forcing.

    Unless the user says which product it is, its values on the training days decide; without any, its name.
    """
    if same_product:
        return Adjustment("none: stated to be the training product", {})
    provenance = provenance_of(forcing)
    source, same_name = provenance.label, provenance.is_named and provenance.label == training.label
    agrees, wanted = _agrees(training, prepared), prepared
    overlap = overlap_with_training(training.period, forcing)
    # An archive's name is taken at its word: its training years would have to be downloaded.
    if overlap and not (same_product is None and (agrees or (same_name and provenance.is_remote))):
        prepared = _longest_whole_run(forcing, training.mesh, overlap, longest_gap)
        overlap, agrees = Period.spanning(prepared.days), _agrees(training, prepared)
    if same_product is None and same_name and agrees is None:
        return Adjustment("none: the same source as in training", {})
    if same_product is None and agrees:
        return Adjustment("none: equal to the training forcing on the days that they share", {})
    if same_product is None and same_name:
        raise GlstError(
            f"{source} no longer holds the values that the model was trained on. "
            f"If you changed them on purpose, {_CURE}. "
            "If it is another product, state false, and it is adjusted."
        )
    if same_product is None and overlap and _weather_likeness(training, prepared).min() > _COPIED:
        raise GlstError(
            f"{source} has the training forcing's own weather, day by day, but shifted or scaled. "
            f"If that is a scenario, {_CURE}: an adjustment would take it out again. "
            "If it is a bias to be taken out, state false."
        )
    if overlap is None or len(overlap.days) < LEAST_OVERLAP_DAYS:
        raise GlstError(
            f"{source} is not known to be the product that the model was trained on, and its biases "
            f"would pass for lake change. To have it adjusted, include two years or more of "
            f"{training.period}. If it is the same product, {_CURE}."
        )
    if (
        len(overlap.days) < _LEAST_FREE_RUNNING_DAYS
        and _weather_likeness(training, prepared).max() < _UNRELATED
    ):
        raise GlstError(
            f"{source} does not follow the real weather of {overlap}, as a climate model's does not. Chance "
            "would then pass for bias in so few years. Share ten years or more with the training period, "
            f"better twenty; or correct its biases yourself, and {_CURE}."
        )
    statement = f"monthly mean and spread matched to the training forcing over {overlap}"
    return Adjustment(statement, _rescalings(training, prepared, wanted))


def _longest_whole_run(
    forcing: xr.Dataset, mesh: xr.Dataset, period: Period, longest_gap: int
) -> NodeForcing:
    prepare = partial(prepare_forcing, forcing, mesh, for_training=True, longest_gap=longest_gap)
    try:
        return prepare(period)
    except LongGapError as error:
        spans = runs(~error.in_gap.loc[period.days].to_numpy())
        if not spans:
            raise
    first, last = max(spans, key=lambda span: span[1] - span[0])
    return prepare(Period.spanning(period.days[first : last + 1]))


def _training_series(training: TrainingForcing, lake: str) -> pd.DataFrame:
    return pd.DataFrame(training.lakes[lake].forcing_series.values, training.period.days)


def _agrees(training: TrainingForcing, prepared: NodeForcing) -> bool | None:
    """Whether the forcing is the training forcing, or None if too few days are shared to tell.

    A few revised days do not make it another product.
    """
    shared = prepared.days[training.period.holds(prepared.days)]
    if len(shared) < _LEAST_COMPARED_DAYS:
        return None
    for lake, means in prepared.lake_means.items():
        known = _training_series(training, lake)
        difference = np.abs(means.loc[shared].to_numpy() - known.loc[shared].to_numpy())
        allowed = _SAME_WITHIN * known.std().to_numpy() + 1e-6 * known.abs().mean().to_numpy()
        if (np.quantile(difference, 0.9, axis=0) > allowed).any():
            return False
    return True


def _weather_likeness(training: TrainingForcing, prepared: NodeForcing) -> np.ndarray:
    """For each variable that varies, how its changes from day to day correlate with the training forcing's.

    It is the median over lakes and months, since a scenario may differ by month.
    """
    shared = prepared.days[training.period.holds(prepared.days)]
    correlations = []
    for lake, means in prepared.lake_means.items():
        given, known = (
            pd.DataFrame(each.loc[shared].to_numpy(float)).diff()[shared.day > 1]
            for each in (means, _training_series(training, lake))
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            correlations += [own.corrwith(known) for _, own in given.groupby(shared.month[shared.day > 1])]
    likeness = pd.DataFrame(correlations).median().dropna().to_numpy()
    return likeness if len(likeness) else np.ones(1)


def describe_change(unadjusted: NodeForcing, adjusted: NodeForcing, units: dict[str, str]) -> str:
    """How far the adjustment moves each variable's mean, and the range of that over lakes and months."""
    change = pd.concat(
        {lake: means - unadjusted.lake_means[lake] for lake, means in adjusted.lake_means.items()}
    )
    monthly = change.groupby(
        [change.index.get_level_values(0), np.tile(adjusted.days.month, len(adjusted.lake_means))]
    ).mean()
    return "; ".join(
        f"{name} by {change[name].mean():+z.2f} {unit} "
        f"({monthly[name].min():+z.2f} to {monthly[name].max():+z.2f}, by lake and month)"
        for name, unit in units.items()
    )


def monthly_moments(series: np.ndarray, days: pd.DatetimeIndex) -> np.ndarray:
    """Mean and spread of (node, day, variable), as (node, moment, month, variable)."""
    moments = np.zeros((len(series), 2, 12, series.shape[2]), np.float32)
    for month in np.unique(days.month):
        own = series[:, days.month == month].astype(float)
        moments[:, :, month - 1] = np.stack([own.mean(axis=1), own.std(axis=1)], axis=1)
    return moments


def _block_moments(patch: Patch, cells: np.ndarray, nodes: np.ndarray, period: Period) -> np.ndarray:
    return monthly_moments(patch._replace(cells=cells).at(nodes), period.days)


def _rescalings(training: TrainingForcing, overlap: NodeForcing, wanted: NodeForcing) -> dict[str, Rescaling]:
    where, period = node_groups(training.mesh), Period.spanning(overlap.days)
    anchors = {lake: anchor_nodes(nodes.stop - nodes.start) for lake, nodes in where.items()}
    tasks = []
    for block in overlap.blocks:
        own = anchors[block.lake] + where[block.lake].start - block.nodes.start
        own = own[(own >= 0) & (own < block.nodes.stop - block.nodes.start)]
        patch = to_worker_file(block.patch, "weights")
        tasks.append(dask.delayed(_block_moments)(patch, as_task(block.cells), own, period))
    parts = gather(compute(tasks), "Comparing the forcing with training's")
    limits = limits_of(training.units)
    rescalings, months = {}, (wanted.days.month.to_numpy() - 1).astype(np.int8)
    for lake, nodes in where.items():
        own = [part for part, block in zip(parts, overlap.blocks, strict=True) if block.lake == lake]
        table = _gain_and_offset(np.concatenate(own), _training_moments(training, lake, period))
        weights = neighbour_weights(training.mesh.isel(node=nodes), anchors[lake])
        warming = _warming(overlap.lake_means[lake], wanted.lake_means[lake])
        rescalings[lake] = Rescaling(weights, table, limits, months, warming)
    return rescalings


def _warming(overlap: pd.DataFrame, wanted: pd.DataFrame) -> np.ndarray:
    """How far the product's climate on each wanted day is from that of the overlap, as (day, variable).

    It is for temperatures alone: a product with twice the wind also has twice the change in it.
    """
    warming, record = np.zeros(wanted.shape, np.float32), wanted.combine_first(overlap)[wanted.columns]
    days = pd.DatetimeIndex(record.index)
    if days.year[-1] - days.year[0] < _LEAST_CLIMATE_YEARS:
        return warming
    normal = overlap.groupby(pd.DatetimeIndex(overlap.index).month).mean()
    yearly = (record - normal.loc[days.month].to_numpy()).groupby(days.year).mean()
    nearness = np.exp(-((np.subtract.outer(*[yearly.index.to_numpy()] * 2) / _SMOOTHING_YEARS) ** 2) / 2)
    smooth = pd.DataFrame(nearness @ yearly.to_numpy() / nearness.sum(axis=1, keepdims=True), yearly.index)
    wanted_climate, shared_climate = (
        smooth.loc[pd.DatetimeIndex(each.index).year] for each in (wanted, overlap)
    )
    is_temperature = wanted.columns.isin(["air_temperature", "dew_point_temperature"])
    warming[:, is_temperature] = (wanted_climate - shared_climate.mean()).to_numpy()[:, is_temperature]
    return warming


def _training_moments(training: TrainingForcing, lake: str, overlap: Period) -> np.ndarray:
    """The training forcing's monthly means and spreads at the anchor nodes, during the overlap.

    They are taken to differ from those of all training years as much as the whole lake's do.
    """
    series = _training_series(training, lake)
    whole, part = (
        monthly_moments(each.to_numpy()[None], pd.DatetimeIndex(each.index))[0]
        for each in (series, series.loc[overlap.days])
    )
    mean, spread = training.lakes[lake].forcing_moments.values.swapaxes(0, 1)
    return np.stack([mean + part[0] - whole[0], spread * _ratio(part, whole)], axis=1)


def _ratio(wanted: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The ratio of two spreads. It is 1 where values hardly vary, as sunshine in a polar night."""
    varies = given[1] > 1e-5 * np.abs(given[0]) + 1e-3 * wanted[1]
    return np.where(varies, wanted[1] / np.where(varies, given[1], 1), 1)


def _gain_and_offset(given: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    gain = _ratio(wanted.swapaxes(0, 1), given.swapaxes(0, 1))
    return np.stack([gain, wanted[:, 0] - gain * given[:, 0]], axis=1).astype(np.float32)
