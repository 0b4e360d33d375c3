"""Scores, whether two models differ, and partial correlations. All allow for the likeness of near days."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from glst.forecast.architectures import NETWORKS

COLDEST_FOR_MAPE = 1.0  # degC
BLOCK_DAYS = 14
COMPARISON = ["fill", "model", "other", "difference", "low", "high", "seed_noise", "sampling_noise", "p"]
_CORRELATION = ["variable", "other", "pcorr", "low", "high", "p", "p_independent", "n", "n_effective"]
_MEMORY_DAYS = 60
_FEWEST_SPARE_DAYS = 10


def scores_of(forecast: np.ndarray, observed: np.ndarray) -> dict[str, float]:
    """MAPE is a fraction, as in the paper."""
    errors = forecast - observed
    mean_square = np.mean(errors**2)
    return {
        "rmse": mean_square**0.5,
        "mape": np.mean(np.abs(errors) / observed) if observed.min() >= COLDEST_FOR_MAPE else np.nan,
        "nse": 1 - mean_square / (observed.var() or np.nan),
        "mae": np.abs(errors).mean(),
        "bias": errors.mean(),
        "n": len(errors),
    }


def compare_models(errors: pd.DataFrame) -> pd.DataFrame:
    """Each pair of models under each filling. `errors` has a column for each (model, fill, seed)."""
    blocks = (errors**2).groupby((errors.index - errors.index[0]).days // BLOCK_DAYS)
    sums, counts = blocks.sum(), blocks.size()
    whole = (sums.sum() / counts.sum()) ** 0.5
    without = (sums.sum() - sums).div(counts.sum() - counts, axis=0).T ** 0.5
    seeds = whole.groupby(["fill", "model"], sort=False).agg(["mean", "var", "count"])
    seeds.loc[~seeds.index.isin(NETWORKS, "model"), "var"] = 0
    without = without.groupby(["fill", "model"]).mean()
    rows = [
        (fill, pair[0][1], pair[1][1], *_difference(seeds.loc[[*pair]], without.loc[[*pair]].to_numpy()))
        for fill, own in seeds.groupby("fill", sort=False)
        for pair in combinations(own.sort_values("mean").index, 2)
    ]
    table = pd.DataFrame(rows, columns=COMPARISON)
    table["p_holm"] = table.groupby("fill").p.transform(_holm)
    return table.assign(exceeds_noise=(table.p_holm < 0.05).astype("boolean").mask(table.p.isna()))


def _difference(seeds: pd.DataFrame, without_each_block: np.ndarray) -> tuple[float, ...]:
    """Welch's test, with a third variance: the jackknife's over blocks of days, which the models share."""
    gaps, count = np.subtract(*without_each_block), seeds["count"].to_numpy()
    variances = np.append(seeds["var"].to_numpy() / count, (len(gaps) - 1) * gaps.var())
    difference, error = seeds["mean"].iloc[0] - seeds["mean"].iloc[1], variances.sum() ** 0.5
    if error == 0:
        return difference, difference, difference, 0, 0, float(difference == 0)
    freedom = error**4 / np.sum(variances**2 / np.maximum(np.append(count, len(gaps)) - 1, 1))
    margin, p = stats.t.isf(0.025, freedom) * error, 2 * stats.t.sf(abs(difference) / error, freedom)
    return (
        difference,
        difference - margin,
        difference + margin,
        variances[:2].sum() ** 0.5,
        variances[2] ** 0.5,
        p,
    )


def _holm(p: pd.Series) -> pd.Series:
    ordered = p.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def partial_correlations(table: pd.DataFrame) -> pd.DataFrame:
    """Correlate each pair of a daily table's columns, given the others, on days that have them all.

    `low`, `high` and `p` count `n_effective` days. `p_independent` counts all `n`, as the paper does.
    """
    known = table.dropna()
    known = known.loc[:, known.std() > 0]
    n, others, rows = len(known), known.shape[1] - 2, []
    for pair in combinations(known, 2) if n >= others + _FEWEST_SPARE_DAYS else []:
        residuals = _residuals(known[[*pair]].to_numpy(), known.drop(columns=[*pair]).to_numpy())
        r = np.clip(_correlation(residuals), -1 + 1e-12, 1 - 1e-12)
        if (residuals.std(axis=0) < 1e-5 * known[[*pair]].std()).any():
            r = np.nan  # the others determine one of the two
        effective = max(_effective_days(pd.DataFrame(residuals, known.index).asfreq("D")), others + 4)
        ends = np.tanh(
            np.arctanh(r) + np.array([-1, 1]) * stats.norm.isf(0.025) / (effective - others - 3) ** 0.5
        )
        rows.append(
            (*pair, r, *ends, _p(r, effective - others - 2), _p(r, n - others - 2), n, round(effective))
        )
    return pd.DataFrame(rows, columns=_CORRELATION)


def partial_autocorrelation(series: pd.Series, lags: int = 14) -> pd.DataFrame:
    """Correlate a daily series with its past, on stretches with no gap. `noise` is the 95% bound for none."""
    series, rows = series.asfreq("D"), []
    for lag in range(1, lags + 1):
        days = pd.concat([series.shift(each) for each in range(lag + 1)], axis=1).dropna().to_numpy()
        if len(days) >= lag + _FEWEST_SPARE_DAYS:
            r = _correlation(_residuals(days[:, [0, -1]], days[:, 1:-1]))
            rows.append((lag, r, stats.norm.isf(0.025) / (len(days) - lag) ** 0.5, len(days)))
    return pd.DataFrame(rows, columns=["lag", "pacf", "noise", "n"])


def _residuals(pair: np.ndarray, given: np.ndarray) -> np.ndarray:
    pair, given = pair - pair.mean(axis=0), given - given.mean(axis=0)
    return pair - given @ np.linalg.lstsq(given, pair)[0]


def _correlation(residuals: np.ndarray) -> float:
    return residuals.prod(axis=1).sum() / (np.linalg.norm(residuals, axis=0).prod() or np.nan)


def _effective_days(residuals: pd.DataFrame) -> float:
    """Bartlett's formula, with each lag weighted by the pairs of days that it has."""
    values, seen = residuals.fillna(0).to_numpy(), residuals[0].notna().to_numpy()
    n, squares, inflation = seen.sum(), (values**2).sum(axis=0).prod() or np.nan, 1.0
    for lag in range(1, _MEMORY_DAYS + 1):
        if pairs := (seen[lag:] & seen[:-lag]).sum():
            inflation += 2 * (values[lag:] * values[:-lag]).sum(axis=0).prod() / squares * n / pairs
    return n / np.fmax(inflation, 1)


def _p(r: float, freedom: float) -> float:
    return 2 * stats.t.sf(abs(r) * (freedom / (1 - r**2)) ** 0.5, freedom)
