"""`glst lake`: the record of one lake, from its position and depth."""

import logging
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from glst.errors import GlstError
from glst.exports.formats import export
from glst.io.csv_files import write_csv
from glst.io.folders import claim, disk_errors
from glst.mesh.locate import parse_position
from glst.mesh.table import mesh_from_table
from glst.period import Period
from glst.runs.settings import read_run_file
from glst.runs.stages import Results, open_job
from glst.sources import Source, catalog, open_forcing, open_target

log = logging.getLogger(__name__)
SERIES = "lst.csv"
_MARKER = ".glst-lake"
_FIRST_YEAR = 1979  # by default; reanalyses are less sure before the satellites
_NAME = "lake"


def run_lake(
    at: tuple[float, float] | str,
    depth: float,
    *,
    area: float | None = None,
    elevation: float | None = None,
    period: str | int | None = None,
    observations: str | PathLike[str] | None = None,
    forcing: str | PathLike[str] = "open_meteo",
    name: str | None = None,
    output: str | PathLike[str] = "glst-lake",
) -> Results:
    """Reconstruct one lake anywhere, and write its series, its cube and a report.

    Parameters
    ----------
    at : pair of floats, or str
        The latitude and the longitude, in degrees north and east.
    depth : float
        The mean depth, in m.
    area, elevation : float, optional
        In km2, and in m above the sea.
    period : str or int, optional
        Such as "1980/2020". By default, all of a file, or an archive from 1979 to the last whole year.
    observations : path, optional
        The lake's own surface temperatures, however few. They adapt the model, and are assimilated.
    forcing : str or path
        "open_meteo", whose free service is for non-commercial use; "nasa_power"; or a file of weather.
    name : str, optional
        The lake's name. It is needed if a file holds several lakes.
    output : str or path
        A new folder, or one that this function wrote. It also gets run.yaml, from which `run` can go on.

    Returns
    -------
    Results
        The model, the cube and its scores.
    """
    lat, lon = parse_position(at)
    row = {
        "lake": _NAME,
        "lat": lat,
        "lon": lon,
        "depth (m)": depth,
        "area (km2)": area,
        "elevation (m)": elevation,
    }
    mesh = mesh_from_table(pd.DataFrame([row]))
    weather = open_forcing(_absolute(forcing), around=mesh)
    record = Period.spanning(weather.indexes["time"])
    if Source.parse(_absolute(forcing)).entry:
        record = Period.parse(f"{max(_FIRST_YEAR, record.first.year)}/{record.last.year - 1}")
    span = record if period is None else Period.parse(period)
    settings: dict[str, Any] = {"mesh": "lake.csv", "forcing": _absolute(forcing), "reconstruct": str(span)}
    of_files = [] if Source.parse(settings["forcing"]).entry else [weather]
    if observations is not None:
        of_files.append(open_target(_absolute(observations), around=mesh))
        visits = Period.spanning(of_files[-1].indexes["time"])
        known = Period.spanning(weather.indexes["time"])
        if visits.last < known.first or visits.first > known.last:
            raise GlstError(
                f"The observations cover {visits}, and the weather {known}. Give weather for them."
            )
        train = Period(max(visits.first, known.first), min(visits.last, known.last))
        settings |= {
            "target": _absolute(observations),
            "train": str(train),
            "observations": {"visits": "target"},
        }
    if entry := Source.parse(settings["forcing"]).entry:
        log.info("%s", catalog()[entry].description)
    row["lake"] = name or _name_in(of_files)

    folder = claim(output, _MARKER)
    with disk_errors(folder):
        write_csv(pd.DataFrame([row]), folder / "lake.csv")
        (folder / "run.yaml").write_text(yaml.safe_dump(settings, allow_unicode=True), encoding="utf-8")
        (folder / SERIES).unlink(missing_ok=True)
    with open_job(read_run_file(folder / "run.yaml", folder)) as job:
        results = job.run()
        export(results.cube, folder / SERIES)
    return results


def _absolute(source: str | PathLike[str]) -> str:
    """The run file lies in another folder than the user's."""
    return str(source) if Source.parse(source).entry else str(Path(source).expanduser().absolute())


def _name_in(files: list[Any]) -> str:
    """The one lake that the files name, if they name any."""
    names = list(dict.fromkeys(name for each in files if "lake" in each.dims for name in each.lake.values))
    if len(names) > 1:
        raise GlstError(
            f"The files hold several lakes, such as {names[0]} and {names[1]}. Choose with --name."
        )
    return names[0] if names else _NAME
