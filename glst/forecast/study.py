"""The study from end to end: read, check, fit, score and write."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import pandas as pd

from glst.cluster import connect
from glst.errors import GlstError
from glst.forecast.cases import in_months, scored_days
from glst.forecast.grid import run_grid
from glst.forecast.methods import air2water_lacks
from glst.forecast.report import write_study_report
from glst.forecast.results import KEYS, StudyResults
from glst.forecast.settings import Study
from glst.forecast.table import clouded, read_table, screened
from glst.io.csv_files import write_csv
from glst.io.folders import claim, exclusive, refuse_foreign, replacing
from glst.io.settings_files import SettingsLike
from glst.period import DAY, Period
from glst.screening.listing import TARGET, combined, describe_rejected
from glst.sources import Source
from glst.sources.formats.files import find_files, path_list
from glst.sources.formats.tables.frames import with_units

_MARKER = ".glst-study"
_TABLES = ("comparisons", "partial_correlations", "partial_autocorrelation", "scores")
_SERIES, _FORECASTS, _REPORT = "series.csv", "forecasts.nc", "report.html"
_SCREENED = "screened.csv"
_FEWEST_DAYS = 30


def run_study(
    study: SettingsLike,
    output: str | PathLike[str] | None = None,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
) -> StudyResults:
    """Compare one-day-ahead forecasts for one lake, and save the best model. Finished fits are kept.

    Parameters
    ----------
    study : path or mapping
        A study file, or a mapping of its keys.
    output : path, optional
        The output folder, in place of the study's.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    workers : int, optional
        The number of local workers to start. With neither this nor `scheduler`, the study runs on your Dask
        client, or else on its own `cluster`.

    Returns
    -------
    StudyResults
        The forecasts in degC, their scores, and the best model.
    """
    settings = Study.read(study)
    default = "study" if isinstance(study, Mapping) else Path(study).stem
    folder = Path(output or settings.output or default).expanduser().absolute()
    refuse_foreign(folder, _MARKER)
    _refuse_to_replace_an_input(settings, folder / _SERIES)
    with connect(scheduler, workers, settings.cluster):
        series = read_table(settings).reindex(
            Period(settings.train.first, settings.test.last).days.rename("date")
        )
        sound, rejected = _screened_by_period(settings, series)
        table = clouded(sound, settings.hide) if settings.hide else sound
        _require_enough_days(settings, table)
        settings, notes = _runnable(settings, table)
        claim(folder, _MARKER)
        (folder / "fits").mkdir(exist_ok=True)
        with exclusive(folder / ".glst-lock", folder):
            for name in (*(f"{each}.csv" for each in _TABLES), _FORECASTS, _REPORT):
                (folder / name).unlink(missing_ok=True)  # or a killed run would leave the last one's results
            _write_table(with_units(series).reset_index(), folder / _SERIES)
            _write_table(rejected, folder / _SCREENED)
            notes += _screening_notes(settings, rejected)
            grid = run_grid(settings, table, folder / "fits")
            results = StudyResults(settings, folder, table, grid, [*notes, *_labels(settings, sound, table)])
            _write(results)
    return results


def _refuse_to_replace_an_input(study: Study, written: Path) -> None:
    for origin in (*study.data, study.target):
        if (
            isinstance(origin, Source)
            and origin.path
            and written.resolve() in find_files(path_list(origin.path))
        ):
            raise GlstError(f"{written} is an input, and would be overwritten. Choose another output.")


def _screened_by_period(study: Study, series: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each period is screened without the later ones, so that no test day decides what is learned from."""
    training, kept, lists, first = series[: study.train.last], series.copy(), [], study.train.first
    for period in study.periods.values():
        sound, rejected = screened(series[: period.last], training)
        kept[first : period.last] = sound[first:]
        lists.append(rejected[rejected.date >= first])
        first = period.last + DAY
    return kept, combined(lists)


def _screening_notes(study: Study, rejected: pd.DataFrame) -> list[str]:
    if rejected.empty:
        return []
    test_days = rejected.date[
        (rejected.source == TARGET) & study.test.holds(pd.Index(rejected.date))
    ].nunique()
    return [f"Screening rejected {describe_rejected(rejected)}. Test days left out: {test_days}."]


def _require_enough_days(study: Study, table: pd.DataFrame) -> None:
    days = scored_days(table, study.months, study.window)
    for name, period in study.periods.items():
        if (count := period.holds(days).sum()) < _FEWEST_DAYS:
            known = in_months(table[period.holds(table.index)], study.months).count()
            raise GlstError(
                f"`{name}` ({period}) has {count} observed days to forecast, and needs {_FEWEST_DAYS}. Its "
                f"scarcest column is {known.idxmin()}, with {known.min()} values. Change the period or "
                "`months`, or leave scarce weather out with `variables`."
            )


def _runnable(study: Study, table: pd.DataFrame) -> tuple[Study, list[str]]:
    """Air2water is left out of the default models where it cannot run."""
    days = scored_days(table, study.months, study.window)
    lack = "air2water" in study.models and air2water_lacks(table, days[study.train.holds(days)][-1])
    if not lack:
        return study, []
    if "models" in study.model_fields_set:
        raise GlstError(f"Air2water needs {lack}, from the training years on. Take it out of `models`.")
    models = [name for name in study.models if name != "air2water"]
    return study.model_copy(update={"models": models}), [f"Air2water is left out: it needs {lack}."]


def _labels(study: Study, series: pd.DataFrame, table: pd.DataFrame) -> list[str]:
    labels = []
    if "synthetic" in series.attrs:
        labels.append("The data are SYNTHETIC. The scores say nothing of accuracy on real lakes.")
    if study.hide:
        before, after = (in_months(each, study.months).iloc[:, 0].count() for each in (series, table))
        labels.append(
            f"{1 - after / before:.0%} of the observed days were HIDDEN on purpose, in runs of "
            f"{study.hide.run:g} days on average (seed {study.hide.seed}). "
            "They are neither inputs nor scored."
        )
    if study.whole_series:
        labels.append(
            "Fillings marked (whole series) LEAK: as in the paper, later days, even the one being forecast, "
            "reach the inputs. No real forecast can have their scores."
        )
    return labels


def _write(results: StudyResults) -> None:
    results.best.save(results.output / "model")
    forecasts = results.forecasts.stack(KEYS).to_xarray().to_dataset(name="forecast")
    forecasts["observed"] = results.observed().to_xarray()
    for field in forecasts.values():
        field.attrs = {"units": "degC"}
    with replacing(results.output / _FORECASTS) as partial:
        forecasts.assign_attrs(comment=" ".join(results.notes)).to_netcdf(partial, engine="netcdf4")
    for name in _TABLES:
        _write_table(getattr(results, name), results.output / f"{name}.csv")
    write_study_report(results, results.output / _REPORT)


def _write_table(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as partial:
        write_csv(table, partial)
