"""A cube's ice against charts of whole lakes, beside the seasonal cycle."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.ice import ice_dates
from glst.climate.means import lake_means
from glst.cluster import compute
from glst.cluster.progress import gather
from glst.cube.variables import ICE_VARIABLES
from glst.errors import GlstError
from glst.mesh.subsets import within_lakes
from glst.models.ice.charts import charted_cover, in_ice_season, normal_of
from glst.models.ice.cover import winter_numbers
from glst.models.ice.distribution import FROZEN_PERCENT
from glst.period import Period, calendar_day

MODEL, CYCLE = "ice model", "seasonal cycle"
_DATES = {"freeze_up_mae": "freeze_up_day", "break_up_mae": "break_up_day", "duration_mae": "duration"}
_COLUMNS = ["lake", "period", "model", "n", "rmse", "bias", "brier", "in_90", "winters", *_DATES]


class IceValidation(NamedTuple):
    """The scores of a cube's ice, and the series that were compared.

    Attributes
    ----------
    scores : pandas.DataFrame
        As in ice_scores.csv: a row for each lake and period, for the model and for the seasonal cycle.
    series : xarray.Dataset
        On (time, lake): the `observed` cover in %, and the cube's variables of ice.
    """

    scores: pd.DataFrame
    series: xr.Dataset


def validate_ice(cube: xr.Dataset, sources: list[xr.Dataset], test: Period | None) -> IceValidation | None:
    """None unless the cube has ice, and the sources chart some of its lakes and days."""
    if "ice_concentration" not in cube or not sources:
        return None
    training = cube.attrs.get("ice_training_period") and Period.parse(cube.ice_training_period)
    if training and test and training.holds(test.days).any():
        raise GlstError(
            f"The test period {test} overlaps that in which ice was learned, {training}. Give other days."
        )
    span = Period.spanning(cube.indexes["time"])
    read = Period(min(span.first, training.first), max(span.last, training.last)) if training else span
    charted = 100 * charted_cover(sources, cube.drop_dims("time"), read)
    lakes = list(charted.loc[cube.indexes["time"]].dropna(axis=1, how="all"))
    if not lakes:
        return None
    means = lake_means(within_lakes(cube, lakes))
    means = means[[name for name in ICE_VARIABLES if name in means]].drop_attrs(deep=False)
    if means.chunks:
        [arrays] = gather(compute([means.to_dataarray().data]), "Scoring the ice")
        means = means.copy(data=dict(zip(means, arrays, strict=True)))
    series = means.reset_coords(drop=True).reindex(time=read.days).assign_coords(lat=means.lat.variable)
    series["observed"] = ("time", "lake"), charted[lakes].to_numpy(np.float32).round(1)
    in_test = test.holds(read.days) if test else np.zeros(len(read.days), bool)
    in_training = training.holds(read.days) if training else np.zeros(len(read.days), bool)
    periods = np.select([in_training, in_test], ["train", "test"], "other")
    dates = xr.concat(
        [ice_dates(series[name].assign_attrs(units="%")) for name in ("observed", "ice_concentration")], "of"
    ).compute(scheduler="synchronous")
    rows = [row for lake in lakes for row in _rows(series.sel(lake=lake), dates.sel(lake=lake), periods)]
    return IceValidation(pd.DataFrame(rows, columns=_COLUMNS), series.sel(time=cube.indexes["time"]))


def _rows(lake: xr.Dataset, dates: xr.Dataset, periods: np.ndarray) -> Iterator[dict[str, Any]]:
    days, observed = lake.indexes["time"], lake.observed.values
    is_frozen = np.where(np.isnan(observed), np.nan, observed >= FROZEN_PERCENT)
    # A lake that was not charted in training has the cycle of all its other days but the test's.
    is_taught = periods == "train"
    if np.isnan(observed[is_taught]).all():
        is_taught = periods != "test"
    cycle, chance = (
        normal_of(each[is_taught], days[is_taught])[calendar_day(days)] for each in (observed, is_frozen)
    )
    in_season = in_ice_season(observed / 100, days) & np.isfinite(observed + lake.ice_concentration.values)
    winters = pd.DataFrame({"period": periods, "is_taught": is_taught}).groupby(
        winter_numbers(days, lake.lat < 0)
    )
    # A winter belongs to the period that holds its middle.
    winters = winters.agg(lambda own: own.iloc[min(len(own) - 1, 150)]).reindex(dates.year.values)
    seen, modelled = (
        dates[list(_DATES.values())].isel(of=at).to_pandas()[list(_DATES.values())] for at in (0, 1)
    )
    guesses = {
        MODEL: (lake.ice_concentration.values, lake.get("ice_probability", np.nan * cycle), modelled),
        CYCLE: (cycle, chance, seen[winters.is_taught.eq(True)].mean()),
    }
    for period in ("train", "test", "other"):
        used = in_season & (periods == period)
        for model, (cover, probability, guessed) in guesses.items() if used.any() else ():
            if model == CYCLE and np.isnan(observed[is_taught]).all():
                continue
            errors, misses = (cover - observed)[used], abs(seen - guessed)[winters.period == period]
            yield {
                "lake": str(lake.lake.values),
                "period": period,
                "model": model,
                "n": int(used.sum()),
                "rmse": np.sqrt(np.mean(errors**2)),
                "bias": errors.mean(),
                "brier": np.mean((np.asarray(probability) - is_frozen)[used] ** 2),
                "in_90": _share_inside(lake.isel(time=used)) if model == MODEL else np.nan,
                "winters": int(misses.notna().any(axis=1).sum()),
                **{score: misses[name].mean() for score, name in _DATES.items()},
            }


def _share_inside(lake: xr.Dataset) -> float:
    if "ice_lower" not in lake:
        return np.nan
    # The cube stores tenths of a percent, in single precision.
    return float(((lake.ice_lower - 0.01 <= lake.observed) & (lake.observed <= lake.ice_upper + 0.01)).mean())
