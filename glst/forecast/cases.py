"""Which days can be forecast, and what is known before each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from glst.forecast.filling import FILLS, Stretches, window_rows
from glst.forecast.table import LST, temperature_columns, with_one_temperature
from glst.io.fingerprint import fingerprint
from glst.period import Period

AIR = "air_temperature"


class Filling(NamedTuple):
    method: str
    whole_series: bool = False

    def __str__(self) -> str:
        return f"{self.method} (whole series)" if self.whole_series else self.method


class Cases(NamedTuple):
    days: pd.DatetimeIndex  # that are forecast
    columns: list[str]  # `lst` first
    windows: np.ndarray  # (case, day, column), with no gaps
    observed: np.ndarray  # NaN where there is no observation
    training_target: np.ndarray  # equal to `observed`, or with its gaps filled as in the paper
    air: pd.Series  # on every day of the table, as Air2water may know it

    def where(self, chosen: np.ndarray) -> "Cases":
        days = self.days[chosen]
        parts = (each[chosen] for each in (self.windows, self.observed, self.training_target))
        return Cases(days, self.columns, *parts, air=self.air[: days[-1]])  # type: ignore[misc]

    def fingerprints(self) -> dict[bool, str]:
        """Fingerprints of all that a model sees: under True for Air2water, and under False for the others."""
        seen = np.isfinite(self.observed)
        return {
            False: fingerprint(self.days.values, self.columns, self.windows, self.training_target),
            True: fingerprint(self.days.values[seen], self.observed[seen], self.air.values),
        }


class Prepared(NamedTuple):
    train: Cases
    validation: Cases
    test: Cases
    latest: pd.Series  # each day's lake temperature, as the next day's forecast is given it


def in_months(table: pd.DataFrame, months: Sequence[int]) -> pd.DataFrame:
    return table[table.index.month.isin(months)]


def can_forecast(season: pd.DataFrame, window: int) -> np.ndarray:
    """Days whose window lies in one season and holds a value of each column, whatever fills the rest."""
    counts = season.notna().rolling(window).sum().shift()
    return (Stretches.of(season).age >= window) & (counts > 0).all(axis=1).to_numpy()


def scored_days(table: pd.DataFrame, months: Sequence[int], window: int) -> pd.DatetimeIndex:
    season = in_months(table, months)
    return season.index[can_forecast(season, window) & with_one_temperature(season)[LST].notna()]


def cases_of(
    table: pd.DataFrame, reference: pd.DataFrame, filling: Filling, months: Sequence[int], window: int
) -> Cases:
    """Every day of `table` that can be forecast. The filler learns from `reference` alone."""
    season, reference = in_months(table, months), in_months(reference, months)
    mean, spread = reference.mean().to_numpy(), reference.std().replace(0, 1).to_numpy()
    filler = FILLS[filling.method](Stretches.of((reference - mean) / spread))
    series, ends = Stretches.of((season - mean) / spread), np.flatnonzero(can_forecast(season, window))
    passes, known = len(temperature_columns(season)), with_one_temperature(season)

    def restored(filled: np.ndarray, rows: np.ndarray) -> np.ndarray:
        given = season.to_numpy()[rows]
        values = np.where(np.isnan(given), filled * spread + mean, given)
        return np.concatenate([values[..., :passes].mean(-1, keepdims=True), values[..., passes:]], -1)

    rows, observed = window_rows(ends, window), known[LST].to_numpy()[ends]
    air = table[AIR].ffill() if AIR in table else pd.Series(np.nan, table.index)
    if filling.whole_series:
        whole = restored(filler.whole(series), np.arange(len(season)))
        windows, training_target = whole[rows], whole[ends, 0]
    else:
        windows, training_target, air = (
            restored(filler.from_past(series, ends, window), rows),
            observed,
            air.shift(),
        )
    return Cases(
        season.index[ends], [*known], windows.astype(np.float32), observed, training_target, air.dropna()
    )


def fill_gaps(
    table: pd.DataFrame, filling: Filling, periods: Sequence[Period], months: Sequence[int], window: int
) -> Prepared:
    """`periods` are those of training, validation and test."""
    reference = table if filling.whole_series else table[periods[0].holds(table.index)]
    cases = cases_of(table, reference, filling, months, window)
    train, validation, test = (
        cases.where(period.holds(cases.days) & np.isfinite(needed))
        for period, needed in zip(
            periods, [cases.training_target, cases.observed, cases.observed], strict=True
        )
    )
    return Prepared(train, validation, test, pd.Series(cases.windows[:, -1, 0], cases.days.shift(-1, "D")))
