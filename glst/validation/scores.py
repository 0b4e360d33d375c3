"""Scores from sums over pairs, with confidence intervals from resampling whole years."""

import numpy as np
from scipy import stats

from glst.kernels.comparison import BIN_WIDTH, SUMS

LEAST_YEARS = 3  # for an interval
_RESAMPLES = 1000
_WITH_INTERVAL = {  # and the range of each
    "rmse": (0, np.inf),
    "bias": (-np.inf, np.inf),
    "mae": (0, np.inf),
    "mse": (0, np.inf),
    "correlation": (-1, 1),
    "anomaly_correlation": (-1, 1),
    "r2": (0, 1),
    "nse": (-np.inf, 1),
    "skill": (-np.inf, 1),
}


def scores_of(yearly_sums: np.ndarray, histogram: np.ndarray, resample: bool = True) -> dict[str, float]:
    """Scores and their confidence intervals, from `yearly_sums` (year, sum).

    Days and nodes are far from independent, so only whole years are resampled.
    """
    years = yearly_sums[yearly_sums[:, 0] > 0]
    row = {name: float(value) for name, value in _scores(years.sum(axis=0)).items()}
    row |= {"median_absolute_error": _median(histogram), "n": int(years[:, 0].sum())}
    if resample and len(years) >= LEAST_YEARS:
        draws = np.random.default_rng(0).multinomial(
            len(years), np.full(len(years), 1 / len(years)), _RESAMPLES
        )
        resampled = _scores(draws @ years)
        ends = np.quantile([resampled[name] for name in _WITH_INTERVAL], [0.025, 0.975], axis=1)
        # Resampling few years understates their spread, and takes it for known. Student's t mends both.
        widening = (
            np.sqrt(len(years) / (len(years) - 1))
            * stats.t.isf(0.025, len(years) - 1)
            / stats.norm.isf(0.025)
        )
        for name, own in zip(_WITH_INTERVAL, ends.T, strict=True):
            low, high = np.clip(row[name] + widening * (own - row[name]), *_WITH_INTERVAL[name])
            row |= {f"{name}_low": low, f"{name}_high": high}
    return row


def score_columns() -> list[str]:
    """The columns of a row of scores, with the most used first."""
    first = ["rmse", "bias", "mae", "n", "in_90", "interval_score", "years", "median_absolute_error"]
    ends = [f"{name}_{end}" for name in _WITH_INTERVAL for end in ("low", "high")]
    return list(dict.fromkeys([*first, *_WITH_INTERVAL, *ends, "left_out"]))


def _scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = dict(zip(SUMS, (sums / sums[..., 1:2]).T, strict=True))
        o, p, b = mean["o"], mean["p"], mean["b"]
        oo, pp, bb, op, ob, pb = (mean[pair] - mean[pair[0]] * mean[pair[1]] for pair in SUMS[5:11])
        mse = np.maximum(oo + pp - 2 * op, 0) + (p - o) ** 2
        correlation = op / np.sqrt(_varying(oo) * _varying(pp))
        return {
            "rmse": np.sqrt(mse),
            "bias": p - o,
            "mae": mean["absolute"],
            "mse": mse,
            "correlation": correlation,
            "anomaly_correlation": (op - ob - pb + bb)
            / np.sqrt(_varying(oo + bb - 2 * ob) * _varying(pp + bb - 2 * pb)),
            "r2": correlation**2,
            "nse": 1 - mse / _varying(oo),
            "skill": 1 - mse / _varying(oo + bb - 2 * ob + (b - o) ** 2),
            "in_90": mean["inside"] / mean["bounded"],
            "interval_score": mean["interval"] / mean["bounded"],
        }


def _varying(variance: np.ndarray) -> np.ndarray:
    """Give NaN where a series is constant apart from rounding, as GLSEA is under ice."""
    return np.where(variance > 1e-5, variance, np.nan)


def _median(histogram: np.ndarray) -> float:
    total = np.cumsum(histogram)
    middle = np.searchsorted(total, total[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(middle.mean() * BIN_WIDTH)
