"""Check a cube's trends against those of each long reference: for drift, and for a step."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from glst.climate.climatology import ALL_SEASONS, months_of
from glst.forcing.steps import LEAST_YEARS
from glst.statistics.regression import first_coefficient

ALL_LAKES = "all lakes"
_ALPHA = 0.05
_LEAST_DAYS = 3  # observed in a season, for it to count
_LEAST_SIDE_YEARS = 3
_LEAST_DRIFT, _LEAST_STEP = 0.05, 0.1  # degC per decade, and degC; less does not matter
_LABELS = ["reference", "lake", "place", "season", "first_year", "last_year", "years"]
_SLOPES = [
    "observed_slope",
    "observed_margin",
    "cube_slope",
    "cube_margin",
    "drift",
    "drift_margin",
    "drift_p",
]
_STEPS = ["step_year", "step", "step_p"]


def check_trends(series: dict[tuple[str, str], xr.Dataset]) -> pd.DataFrame:
    """A row for each reference, place and season that has ten years. `series` is as in a `Validation`.

    A reference of several lakes also has rows for their mean, in which a fault that they share stands out.
    """
    has_means = {name for name, level in series if level == "lake_mean"}
    parts = [
        rows.assign(reference=name)
        for (name, level), paired in series.items()
        if level == "lake_mean" or name not in has_means
        for season in ALL_SEASONS
        if len(rows := _rows(paired, season))
    ]
    if not parts:
        return pd.DataFrame(columns=[*_LABELS, *_SLOPES, *_STEPS]).assign(drifts=False, steps=False)
    table = pd.concat(parts, ignore_index=True)[[*_LABELS, *_SLOPES, *_STEPS]]
    # Both tests are made in every row, so each has half of the false discoveries.
    q_values = table[["drift_p", "step_p"]].fillna(1)
    q_values = q_values.groupby(table.lake == ALL_LAKES).transform(stats.false_discovery_control)
    return table.assign(
        drifts=(q_values.drift_p <= _ALPHA / 2) & (table.drift.abs() >= _LEAST_DRIFT),
        steps=(q_values.step_p <= _ALPHA / 2) & (table.step.abs() >= _LEAST_STEP),
    )


def doubted_trends(checks: pd.DataFrame) -> set[tuple[str, str]]:
    """The lakes and seasons in which a reference disagrees, alone or in the mean of its lakes."""
    fails = checks.drifts | checks.steps
    of_mean = (fails & (checks.lake == ALL_LAKES)).groupby([checks.reference, checks.season]).transform("any")
    doubted = checks[fails | of_mean]
    return set(zip(doubted.lake, doubted.season, strict=True))


def _rows(paired: xr.Dataset, season: str) -> pd.DataFrame:
    observed, model = _seasonal_anomalies(paired, season)
    has_enough = (observed.count() >= LEAST_YEARS).to_numpy()
    if not has_enough.any():
        return pd.DataFrame()
    observed, model = observed.loc[:, has_enough], model.loc[:, has_enough]
    lakes, places = (paired[name].values[has_enough].tolist() for name in ("lake", "place"))
    if len(set(lakes)) > 1:
        # Each place's own mean is taken out, so that one which joins late makes no step.
        observed, model = (each.assign(mean=(each - each.mean()).mean(axis=1)) for each in (observed, model))
        lakes, places = [*lakes, ALL_LAKES], [*places, ALL_LAKES]
    years, errors = observed.index.to_numpy(), (model - observed).to_numpy().T
    columns = {
        "lake": lakes,
        "place": places,
        "season": season,
        "first_year": observed.apply(pd.Series.first_valid_index).to_numpy(),
        "last_year": observed.apply(pd.Series.last_valid_index).to_numpy(),
        "years": observed.count().to_numpy(),
    }
    for name, values in {"observed": observed.to_numpy().T, "cube": model.to_numpy().T}.items():
        fit = first_coefficient(values, years[:, None] / 10, LEAST_YEARS)
        columns |= {f"{name}_slope": fit.value, f"{name}_margin": fit.margin}
    drift = first_coefficient(errors, years[:, None] / 10, LEAST_YEARS)
    columns |= {"drift": drift.value, "drift_margin": drift.margin, "drift_p": drift.p_value}
    return pd.DataFrame(columns | _likeliest_step(errors, years))


def _seasonal_anomalies(paired: xr.Dataset, season: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The reference's and the cube's means (year, place), over the days that both have.

    The seasonal cycle is taken out first, so that a change in the dates of visits makes no trend.
    """
    days, (first, stop) = paired.indexes["time"], months_of(season)
    year, month = np.divmod(np.asarray(12 * days.year + days.month - 1 - first), 12)
    observed, model = (
        (paired[name] - paired.baseline_lst).transpose("time", "place").values
        for name in ("observed", "model_lst")
    )
    is_used = np.isfinite(observed + model) & (month < stop - first)[:, None]
    counts = pd.DataFrame(is_used).groupby(year).sum()
    is_seen = (counts >= _LEAST_DAYS) & (counts >= counts.where(counts > 0).median() / 2)
    means = (pd.DataFrame(np.where(is_used, each, np.nan)).groupby(year).mean() for each in (observed, model))
    one, other = (each.where(is_seen).reindex(range(year.min(), year.max() + 1)) for each in means)
    return one, other


def _likeliest_step(errors: np.ndarray, years: np.ndarray) -> dict[str, np.ndarray]:
    """The year from which each series (place, year) most likely has another mean, allowing for the search."""
    fits = [first_coefficient(errors, (years >= year)[:, None] * 1.0, LEAST_YEARS) for year in years]
    before = np.cumsum(np.isfinite(errors), axis=1) - np.isfinite(errors)
    after = np.isfinite(errors).sum(axis=1, keepdims=True) - before
    is_possible = (np.minimum(before, after) >= _LEAST_SIDE_YEARS) & np.isfinite(errors)
    chances = np.where(is_possible, np.nan_to_num(np.transpose([fit.p_value for fit in fits]), nan=1), np.inf)
    places, best = np.arange(len(errors)), chances.argmin(axis=1)
    return {
        "step_year": years[best],
        "step": np.array([fit.value for fit in fits])[best, places],
        "step_p": np.minimum(chances[places, best] * is_possible.sum(axis=1), 1),
    }
