"""What a study found."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from glst.forecast import statistics
from glst.forecast.cases import Filling, in_months, scored_days
from glst.forecast.forecaster import Description, Forecaster, Layout
from glst.forecast.grid import StudyFits, parameters_of
from glst.forecast.settings import Study
from glst.forecast.table import LST, with_one_temperature

KEYS = ["model", "fill", "seed"]
METRICS = {"mape": "MAPE", "rmse": "RMSE (°C)", "nse": "NSE"}


@dataclass(frozen=True, repr=False, eq=False)
class StudyResults:
    """The result of `glst.run_study`. Temperatures and RMSE are in degC.

    Attributes
    ----------
    study : Study
        The settings.
    output : pathlib.Path
        The output folder.
    table : pandas.DataFrame
        The study's days, without those that were hidden.
    grid : StudyFits
        The fit of each model, filling and seed.
    notes : list of str
        What a reader must know to judge the scores.
    """

    study: Study
    output: Path
    table: pd.DataFrame
    grid: StudyFits
    notes: list[str]

    @cached_property
    def season(self) -> pd.DataFrame:
        """The days of the chosen months, with one lake temperature."""
        return with_one_temperature(in_months(self.table, self.study.months))

    def observed(self, period: str = "test") -> pd.Series:
        """Return the lake temperature in degC on the days of `period` on which every model is scored."""
        days = scored_days(self.table, self.study.months, self.study.window)
        return self.season[LST][days[self.study.periods[period].holds(days)]]

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        """Test days, with a column for each (model, fill, seed)."""
        columns = {
            (method.name, str(filling), method.seed): fit.test.values
            for (method, filling), fit in self.grid.fits.items()
        }
        return pd.DataFrame(columns, self.observed().index).rename_axis(columns=KEYS)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The scores on the test days, with a row for each model, filling and seed."""
        test, validation = (self.observed(period).to_numpy() for period in ("test", "validation"))
        return pd.DataFrame(
            dict(zip(KEYS, (method.name, str(filling), method.seed), strict=True))
            | statistics.scores_of(fit.test.values, test)
            | {
                "validation_rmse": statistics.scores_of(fit.validation.values, validation)["rmse"],
                "epochs": fit.attrs.get("epochs", 0),
                "leaks": filling.whole_series,
                "hidden": self.study.hide.share if self.study.hide else 0.0,
            }
            for (method, filling), fit in self.grid.fits.items()
        )

    @property
    def fills(self) -> list[str]:
        return list(self.grid.latest)

    def summary(self, metric: str = "rmse", statistic: str = "mean") -> pd.DataFrame:
        """Summarise a test score over the seeds.

        Parameters
        ----------
        metric : {"rmse", "mape", "nse"}
            RMSE is in degC.
        statistic : {"mean", "std"}

        Returns
        -------
        pandas.DataFrame
            A row for each model, and a column for each filling.
        """
        table = self.scores.groupby(["model", "fill"])[metric].agg(statistic).unstack()
        return table.loc[self.study.models, self.fills]

    @property
    def leak(self) -> pd.DataFrame:
        """How far whole-series filling lowers the test RMSE, in degC. Empty without `whole_series`."""
        rmse, fills = self.summary(), self.study.fills if self.study.whole_series else []
        return pd.DataFrame({fill: rmse[fill] - rmse[str(Filling(fill, True))] for fill in fills})

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        return statistics.compare_models(self.forecasts.sub(self.observed(), axis=0))

    @cached_property
    def partial_correlations(self) -> pd.DataFrame:
        return statistics.partial_correlations(self.season)

    @cached_property
    def partial_autocorrelation(self) -> pd.DataFrame:
        return statistics.partial_autocorrelation(self.season[LST], 2 * self.study.window)

    @cached_property
    def best(self) -> Forecaster:
        """The model and filling with the least mean validation RMSE, then their best seed. It never leaks."""
        fair = self.scores[~self.scores.leaks]
        means = fair.groupby(["model", "fill"]).validation_rmse.transform("mean")
        row = fair.iloc[np.lexsort((fair.validation_rmse, means))[0]]
        (method, filling), fit = list(self.grid.fits.items())[row.name]
        about = Description(
            method=method,
            fill=filling.method,
            window=self.study.window,
            months=self.study.months,
            units=list(self.table.attrs["units"].items()),
            layout=Layout.of(self.study, [*self.table]),
            train=str(self.study.train),
            hidden=row.hidden,
            validation_rmse=row.validation_rmse,
            test_rmse=row.rmse,
        )
        return Forecaster(about, parameters_of(fit), self.table[self.study.train.holds(self.table.index)])

    def __repr__(self) -> str:
        heading = f"Test RMSE (C) on {len(self.observed()):,} days of {self.study.test}, mean over seeds"
        table = (
            self.summary().rename_axis(index=None, columns="filling:").to_string(float_format="{:.3f}".format)
        )
        best = repr(self.best).replace("<glst.Forecaster>", "Best in validation:")
        return "\n".join([f"<glst.StudyResults> {heading}", table, best, *self.notes])
