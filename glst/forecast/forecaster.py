"""A fitted model that forecasts the next day, and its folder. Its filler is fitted again on use."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import BaseModel, ValidationError

from glst.cluster import Tasks, current_client
from glst.errors import GlstError, SourceKeyError
from glst.forecast.cases import Filling, can_forecast, cases_of, in_months
from glst.forecast.grid import FORMAT
from glst.forecast.methods import ForecastModel, air2water_lacks
from glst.forecast.settings import Data, Study
from glst.forecast.table import LST, PASS_COLUMNS, read_table, screened
from glst.io.fingerprint import fingerprint
from glst.io.folders import claim
from glst.io.saved_arrays import Manifest, find_fit, save_fit
from glst.period import DAY, Period
from glst.screening.listing import describe_rejected
from glst.sources import Source
from glst.sources.formats.tables.spreadsheet import is_spreadsheet
from glst.sources.hints import Hints

log = logging.getLogger(__name__)
_MARKER, _ARRAYS = ".glst-forecaster", "forecaster"
_MANIFEST = Manifest("forecaster", "forecaster.json", FORMAT, "Give the output folder of `glst forecast`.")
_HISTORY_DAYS = 366  # more than any filler looks back
_NO_KEYS = (
    "Such keys go in a YAML file of `data` and `target`, given in the table's place. A table alone must hold "
    "both lake temperature and weather, like the study's one table or else its series.csv."
)


class Layout(BaseModel):
    """How to read a table of recent days."""

    hints: Hints
    passes: tuple[str, str] | None
    lake: str | None

    @classmethod
    def of(cls, study: Study, columns: list[str]) -> "Layout":
        """Return the layout of the study's table if it had just one, and otherwise that of series.csv."""
        [first, *others] = study.data
        if isinstance(first, Source) and not others and study.target is None and study.outline is None:
            return cls(hints=Hints().over(first), passes=study.passes, lake=study.lake)
        return cls.plain(columns, study.lake)

    @classmethod
    def plain(cls, columns: list[str], lake: str | None = None) -> "Layout":
        names = {name: name for name in columns if name not in PASS_COLUMNS}
        passes = None if LST in columns else PASS_COLUMNS
        return cls.model_validate({"hints": {"variables": names}, "passes": passes, "lake": lake})

    def read(self, recent: Any) -> pd.DataFrame:
        """The daily table of the recent days."""
        if isinstance(recent, Mapping) or (_is_path(recent) and str(recent).endswith((".yaml", ".yml"))):
            return read_table(Data.read(recent))
        is_frame = isinstance(recent, pd.DataFrame)
        # `lake_table` gives its result units, and canonical names in place of those in the study's file.
        layout = self.plain([*recent]) if is_frame and "units" in recent.attrs else self
        hints = layout.hints.model_dump() if is_frame or _is_path(recent) else {}
        if not (_is_path(recent) and is_spreadsheet(Path(recent))):
            hints["sheet"] = None  # the study may have read a spreadsheet, and this be its sheet as CSV
        data = {"path": recent} if _is_path(recent) else recent
        try:
            return read_table(Data.read({"data": data, "passes": layout.passes, "lake": layout.lake}), hints)
        except SourceKeyError as error:
            if error.key != "variables":
                raise
            raise GlstError(f"{error.problem} {_NO_KEYS}") from None


def _is_path(given: Any) -> bool:
    return isinstance(given, str | PathLike)


class Description(BaseModel):
    method: ForecastModel
    fill: str
    window: int
    months: list[int]
    units: list[tuple[str, str]]  # of each column, in order
    layout: Layout
    train: str
    hidden: float
    validation_rmse: float
    test_rmse: float


@dataclass(frozen=True, repr=False, eq=False)
class Forecaster:
    """The best model of a study. `glst.load_forecaster` opens a saved one.

    Attributes
    ----------
    about : Description
        The model's name, its filling and window, and its RMSE in degC.
    parameters : xarray.Dataset
        The fitted weights, and the scales of the inputs.
    reference : pandas.DataFrame
        The training days, from which the filling of gaps is learned.
    """

    about: Description
    parameters: xr.Dataset
    reference: pd.DataFrame

    def predict(self, recent: Any) -> pd.Series:
        """Forecast the day after the last day of `recent`.

        Parameters
        ----------
        recent : path, pandas.DataFrame, xarray.Dataset or mapping
            A table laid out like the study's. Or a mapping or YAML file with a study file's `data`,
            `target`, `passes`, `outline` and `lake`.

        Returns
        -------
        pandas.Series
            One lake surface temperature in degC, indexed by its date.
        """
        about, table = self.about, self._with_tomorrow(self.about.layout.read(recent))
        cases = cases_of(table, self.reference, Filling(about.fill), about.months, about.window)
        cases = cases.where(cases.days == table.index[-1])
        if about.method.is_network:
            tasks = Tasks(current_client())
            value = tasks.submit(about.method.predict, self.parameters, cases, resources=tasks.gpu).result()
        else:
            value = about.method.predict(self.parameters, cases)
        return pd.Series(value, cases.days, name=LST)

    def _with_tomorrow(self, table: pd.DataFrame) -> pd.DataFrame:
        about = self.about
        for name, units in about.units:
            if name not in table or table.attrs["units"].get(name) != units or not table[name].count():
                raise GlstError(f"The recent days lack `{name} ({units})`, which the model needs. Add it.")
        table = table[[*self.reference]].dropna(how="all")
        table = table.reindex(Period(table.index[0], table.index[-1] + DAY).days.rename("date"))
        table, rejected = screened(table, self.reference)
        if len(rejected):
            log.warning("Screening rejected %s.", describe_rejected(rejected))
        day, window = table.index[-1], table.iloc[-about.window - 1 :]
        if len(window) <= about.window:
            raise GlstError(f"The table has {len(window) - 1} days. Give the last {about.window} or more.")
        if len(in_months(window, about.months)) < len(window):
            raise GlstError(
                f"The model knows only months {', '.join(map(str, about.months))}. {day:%Y-%m-%d} and the "
                f"{about.window} days before it must lie in them. Run a study with other `months`."
            )
        if not can_forecast(window, about.window)[-1]:
            raise GlstError(
                f"There is no {window.count().idxmin()} in the {about.window} days before {day:%Y-%m-%d}. "
                "Give at least one value, or end the table earlier."
            )
        if about.method.name != "air2water":
            return table.iloc[-_HISTORY_DAYS:]
        if lack := air2water_lacks(table, day):
            raise GlstError(f"This model is Air2water, which needs {lack}. Give a longer table.")
        return table

    def save(self, folder: str | PathLike[str]) -> None:
        """Save the model in `folder`, which must be new or hold a forecaster that glst saved."""
        folder = Path(folder).expanduser()
        claim(folder, _MARKER)
        arrays = self.parameters.assign(reference=(("day", "column"), self.reference.to_numpy()))
        key = fingerprint(arrays)
        name = save_fit(folder, _ARRAYS, arrays.assign_attrs(made_from=key))
        _MANIFEST.write(folder, {"arrays": key, **self.about.model_dump(mode="json")}, [name])

    def __repr__(self) -> str:
        about = self.about
        seed = f", seed {about.method.seed}" if about.method.is_network else ""
        hidden = f" with {about.hidden:.0%} of days hidden" if about.hidden else ""
        return (
            f"<glst.Forecaster> {about.method.name}{seed}, {about.fill} filling; "
            f"trained on {about.train}{hidden}; "
            f"RMSE {about.validation_rmse:.3f} C in validation, {about.test_rmse:.3f} C in test"
        )


def load_forecaster(folder: str | PathLike[str]) -> Forecaster:
    """Open the best model of a study.

    Parameters
    ----------
    folder : path
        The study's output folder, or the `model` folder in it.

    Returns
    -------
    Forecaster
        The model. Its method `predict` forecasts the lake's temperature in degC from a table of recent days.
    """
    folder = Path(folder).expanduser()
    folder = folder / "model" if (folder / "model" / _MARKER).exists() else folder
    manifest = _MANIFEST.read(folder)
    damaged = GlstError(f"{folder} has changed since glst wrote it. Restore it, or run the study again.")
    try:
        about = Description.model_validate(manifest)
    except ValidationError:
        raise damaged from None
    if (arrays := find_fit(folder, _ARRAYS, str(manifest.get("arrays")))) is None:
        raise damaged
    days, columns = Period.parse(about.train).days, [name for name, _ in about.units]
    reference = pd.DataFrame(np.asarray(arrays.reference), days, columns)
    return Forecaster(about, arrays.drop_vars("reference"), reference)
