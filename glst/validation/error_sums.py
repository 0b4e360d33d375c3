"""Sums of the errors at some nodes over all days. Those of a lake's blocks add up to the lake's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from glst.kernels.comparison import BINS, add_pairs, paired_means
from glst.period import YEAR_DAYS, calendar_day
from glst.validation.scores import scores_of

PERIODS = ("train", "validation", "test", "other")
_DAYS = {"all": [0, 1], "open water": [0], "ice": [1]}


class Calendar(NamedTuple):
    """The compared days of one lake, in groups: a group is one period's part of one year."""

    groups: np.ndarray  # by day
    periods: np.ndarray  # by group, as positions in PERIODS
    calendar_days: np.ndarray

    @classmethod
    def of(cls, days: pd.DatetimeIndex, periods: np.ndarray) -> "Calendar":
        codes, groups = np.unique(days.year.to_numpy() * len(PERIODS) + periods, return_inverse=True)
        return cls(groups, codes % len(PERIODS), calendar_day(days))


class ErrorSums(NamedTuple):
    """Sums from which scores are computed. The first axis of each is the model, then the baseline."""

    daily: np.ndarray  # (day, ice, sum)
    histograms: np.ndarray  # (group, ice, bin)
    climatology: np.ndarray  # (period, sum)
    climatology_histograms: np.ndarray  # (period, bin)


def sum_errors(
    calendar: Calendar,
    area: np.ndarray,
    observed: np.ndarray,
    ice: np.ndarray,
    *models: Sequence[np.ndarray],
) -> ErrorSums:
    """Compare the model and the baseline with observations at some nodes.

    Arrays are (day, node). Each of the two `models` is its values, then any lower and upper bounds.
    """
    observed, area = _plain(observed), area.astype(float)
    values = [_plain(model[0]) for model in models]
    by_day = calendar.periods[calendar.groups] * YEAR_DAYS + calendar.calendar_days
    *normals, _ = paired_means((observed, *values), by_day, len(PERIODS) * YEAR_DAYS)
    periods, no_ice = np.arange(len(normals[0])) // YEAR_DAYS, np.zeros(normals[0].shape, bool)
    parts = []
    for index, model in enumerate(models):
        histograms, of_normals = np.zeros((len(calendar.periods), 2, BINS)), np.zeros((len(PERIODS), 2, BINS))
        bounds = _bounds(model[1:], observed)
        daily = add_pairs(observed, values[index], values[1], bounds, ice, area, calendar.groups, histograms)
        unbounded = _bounds((), normals[0])
        sums = add_pairs(
            normals[0], normals[1 + index], normals[2], unbounded, no_ice, area, periods, of_normals
        )
        parts.append(
            (daily, histograms, sums.reshape(len(PERIODS), -1, sums.shape[2]).sum(axis=1), of_normals[:, 0])
        )
    return ErrorSums(*map(np.stack, zip(*parts, strict=True)))


def added(*error_sums: ErrorSums) -> ErrorSums:
    return ErrorSums(*(np.sum(parts, axis=0) for parts in zip(*error_sums, strict=True)))


def score_rows(total: ErrorSums, calendar: Calendar, models: Sequence[str]) -> Iterator[dict[str, object]]:
    """A row for each model, period and kind of series; and, where there is ice, for days with and without."""
    for index, model in enumerate(models):
        grouped = np.zeros((len(calendar.periods), *total.daily.shape[2:]))
        np.add.at(grouped, calendar.groups, total.daily[index])
        for code, period in enumerate(PERIODS):
            sums, histograms = (each[calendar.periods == code] for each in (grouped, total.histograms[index]))
            counts = sums[..., 0].sum(axis=0)
            for days, kinds in _DAYS.items():
                if counts[kinds].sum() and (days == "all" or counts[1]):
                    yearly = sums[:, kinds].sum(axis=1)
                    labels = {
                        "period": period,
                        "model": model,
                        "days": days,
                        "years": np.count_nonzero(yearly[:, 0]),
                    }
                    yield (
                        labels
                        | {"series": "continuous"}
                        | scores_of(yearly, histograms[:, kinds].sum(axis=(0, 1)))
                    )
                    if days == "all":
                        normals = (
                            total.climatology[index, code, None],
                            total.climatology_histograms[index, code],
                        )
                        yield labels | {"series": "climatology"} | scores_of(*normals, resample=False)


def _plain(values: np.ndarray) -> np.ndarray:
    """Convert to the one array type that the kernels take, so that each is compiled only once."""
    return np.require(values, np.float32, ["C", "W"])


def _bounds(given: Sequence[np.ndarray], like: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lower, upper = map(_plain, given) if len(given) else [np.full_like(like, np.nan)] * 2
    return lower, upper
