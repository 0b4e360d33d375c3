"""The last stage of a run: its tables of climate, and its report."""

import logging
from pathlib import Path

import pandas as pd
import xarray as xr

from glst.climate.summary import Climate
from glst.forcing.gaps import LongGapError
from glst.io.csv_files import write_csv
from glst.io.folders import replacing
from glst.models.model import Model
from glst.runs.inputs import RunInputs
from glst.validation.importance import importance_table
from glst.validation.validate import Validation

log = logging.getLogger(__name__)
RESULT_FILES = "climate.csv", "trends.csv", "trend_checks.csv", "importance.csv", "report.html"


def write_results(
    folder: Path,
    cube: xr.Dataset,
    model: Model,
    validation: Validation,
    screened: pd.DataFrame,
    inputs: RunInputs,
    control: xr.Dataset | None,
) -> None:
    """Write the `RESULT_FILES`. A table that has no row is left out, but for climate.csv."""
    from glst.report.reconstruction import report_sections, write_sections  # matplotlib is slow to import

    log.info("Writing the report.")
    climate, importance = Climate.of(cube), _importance(model, inputs)
    tables = [climate.yearly_table(), climate.trend_table(), validation.trend_checks, importance]
    for name, table in zip(RESULT_FILES, tables, strict=False):
        (folder / name).unlink(missing_ok=True)
        if table is not None and (len(table) or name == RESULT_FILES[0]):
            write_table(table, folder / name)
    sections = report_sections(
        climate, model, validation, inputs.settings.split, screened, control, importance
    )
    write_sections(folder / RESULT_FILES[-1], cube, sections)


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file whole or not at all, with numbers to four decimals."""
    with replacing(path) as unfinished:
        write_csv(table.round(dict.fromkeys(table.select_dtypes("number"), 4)), unfinished)


def _importance(model: Model, inputs: RunInputs) -> pd.DataFrame | None:
    test, target = inputs.settings.test, inputs.target
    if (
        not inputs.weighs_weather
        or test is None
        or target is None
        or not test.holds(target.indexes["time"]).any()
    ):
        return None
    try:
        return importance_table(model, inputs.forcing, target, test, inputs.settings.longest_gap)
    except LongGapError as error:  # in the year before the test, which nothing else needs
        log.warning("importance.csv is left out. %s", error)
        return None
