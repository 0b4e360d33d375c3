"""report.html: what a cube is worth, and what it shows."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import pandas as pd
import xarray as xr

from glst.climate.summary import Climate
from glst.errors import GlstError
from glst.mesh.sampling import lake_nodes
from glst.models.model import Model
from glst.period import Period
from glst.report import answers, climate, comparisons, observations, record, skill_summary
from glst.report.comparisons import TRAINING, UNSEEN, paired, shared_seasons
from glst.report.histories import plot_loss
from glst.report.maps import plot_mesh, plot_seasonal_bias
from glst.report.page import Part, Section, Table, Text, picture, write_page
from glst.report.style import describe_years, spoken
from glst.report.winter import winter
from glst.screening.listing import combined, summary
from glst.validation.validate import Validation, validate

_GROUPS = {"training years": TRAINING, "unseen years": UNSEEN}
_PROVENANCE = (
    "scenario model seed training_period validation_years training_forcing training_target "
    "training_gaps_filled training_screened lakes_left_out lakes_by_general lakes_unlike_training "
    "trained_by forcing_screened forcing_adjusted_by "
    "forcing forcing_variables forcing_adjustment forcing_gaps_filled forcing_steps forcing_outside_training "
    "ice_training_period ice_training_sources ice_from_size_alone ice_pattern_assumed "
    "days_left_missing observations observations_screened synthetic altered source glst_format glst_edition"
)


def write_report(
    cube: xr.Dataset,
    path: str | PathLike[str],
    *,
    model: Model | None = None,
    validation: Validation | None = None,
    split: int | None = None,
    screened: pd.DataFrame | None = None,
    control: xr.Dataset | None = None,
    importance: pd.DataFrame | None = None,
) -> Path:
    """Write one HTML page, which needs no network, of what a cube is worth and what it shows.

    Parameters
    ----------
    cube : xarray.Dataset
        As `reconstruct` or `open_cube` gives it.
    path : str or path
        A name that ends in .html.
    model : Model, optional
        For the loss curves.
    validation : Validation, optional
        What `validate` gives, for the scores and the comparisons.
    split : int, optional
        The years from this one on are compared with those before. By default 1998, or else the middle year.
    screened : pandas.DataFrame, optional
        The rejected values. By default, those of the model and of the validation.
    control : xarray.Dataset, optional
        If the cube is a scenario, the cube of the unchanged weather. The page then gives the response.
    importance : pandas.DataFrame, optional
        What `weather_importance` gives.

    Returns
    -------
    pathlib.Path
        The page.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir():
        raise GlstError(
            f"{path} cannot be the report. Give a name that ends in .html, in a folder that exists."
        )
    validation = validation or validate(cube, {})
    if screened is None:
        screened = combined([validation.screened, *([model.screened] if model else [])])
    write_sections(
        path, cube, report_sections(Climate.of(cube), model, validation, split, screened, control, importance)
    )
    return path


def report_sections(
    seasons: Climate,
    model: Model | None,
    validation: Validation,
    split: int | None,
    screened: pd.DataFrame,
    control: xr.Dataset | None,
    importance: pd.DataFrame | None,
) -> list[Section]:
    """The page's sections. `seasons` is the cube's climate, and the rest is as for `write_report`."""
    cube = seasons.cube
    return [
        skill_summary.opening_summary(cube, validation),
        *(
            [answers.response(seasons, Climate.of(control))]
            if control is not None and cube.attrs.get("scenario")
            else []
        ),
        *record.sections(cube),
        observations.observations(cube, validation),
        _screening(screened),
        _mesh(cube, validation),
        _training(model),
        Section("Lake means", list(_lake_means(validation)), "They need a gridded or lake-wide reference."),
        Section(
            "Seasonal bias",
            list(_seasonal_bias(cube, validation)),
            "It needs a mesh with triangles, "
            "and whole seasons of a gridded reference such as `validate: {oisst: oisst}`.",
        ),
        Section(
            "Buoys",
            list(_buoys(validation)),
            "Add `validate: {buoys: ndbc}`, or your own stations, on a full mesh.",
        ),
        skill_summary.coverage(validation),
        skill_summary.score_tables(validation),
        answers.importance(importance),
        climate.climatology(seasons),
        climate.change(seasons, validation, split),
        climate.trends(seasons, validation.trend_checks),
        answers.trend_checks(validation.trend_checks),
        answers.events(seasons),
        winter(seasons, validation.ice),
        _provenance(cube),
    ]


def write_sections(path: Path, cube: xr.Dataset, sections: list[Section]) -> None:
    span = Period.spanning(cube.indexes["time"])
    write_page(path, f"Lake surface temperature, {describe_years(span.days.year)}", sections)


def _screening(screened: pd.DataFrame) -> Section:
    if screened.empty:
        return Section("Screening", [Text("No value was rejected.")])
    caption = (
        "Rejected observations take no part in fits or scores, and rejected forcing is a gap. "
        "screened.csv lists each value."
    )
    return Section("Screening", [Table(summary(screened), caption, labels=3)])


def _mesh(cube: xr.Dataset, validation: Validation) -> Section:
    if "face_nodes" not in cube.variables:
        return Section(
            "Mesh", [], "This cube has one node a lake. For maps, use `mesh: great-lakes` or an outline."
        )
    points = [each.drop_dims("time") for (_, level), each in validation.series.items() if level == "point"]
    figure = plot_mesh(cube, xr.concat(points, "place").drop_duplicates("place") if points else None)
    counts = ", ".join(
        f"{lake} {nodes.stop - nodes.start:,}" for lake, nodes in list(lake_nodes(cube).items())[:12]
    )
    buoys = ", and the buoy positions that are scored" if points else ""
    caption = f"{cube.sizes['node']:,} nodes ({counts}){buoys}."
    return Section("Mesh", [picture(figure, caption)])


def _training(model: Model | None) -> Section:
    if model is None or model.loss_curves.empty:
        return Section("Training", [], "Loss curves need a model with a network, such as the default.")
    return Section("Training", [picture(plot_loss(model), f"Loss of the model {model.method.name}.")])


def _by_group(validation: Validation, reference: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Training years and unseen ones, in words and as periods, where the reference has any."""
    for words, periods in _GROUPS.items():
        if (series := paired(validation, reference, periods)).sizes["time"]:
            yield f"{words} ({describe_years(series.time.dt.year.values)})", periods


def _series_figures(validation: Validation, name: str, what: str) -> Iterator[Part]:
    for years, periods in _by_group(validation, name):
        caption = (
            f"Daily climatology of {what} against {spoken(name)}, {years}. "
            "Shading is the range over the years."
        )
        yield picture(comparisons.plot_climatology(validation, name, periods), caption)
        if periods == UNSEEN:
            yield picture(
                comparisons.plot_series(validation, name),
                f"The last unseen years of {spoken(name)}, day by day, less the seasonal cycle.",
            )


def _lake_means(validation: Validation) -> Iterator[Part]:
    for name, level in validation.series:
        if level == "lake_mean":
            what = (
                "the mean over the area that both cover"
                if name in validation.seasons
                else "the lake-wide mean"
            )
            yield from _series_figures(validation, name, what)


def _seasonal_bias(cube: xr.Dataset, validation: Validation) -> Iterator[Part]:
    for name in validation.seasons if "face_nodes" in cube.variables else ():
        for years, periods in _by_group(validation, name):
            if shared_seasons(validation, name, periods).model.count():
                caption = (
                    f"Seasonal means of the cube and {spoken(name)}, and the cube's bias, {years}. "
                    "Dark grey is not observed."
                )
                yield picture(plot_seasonal_bias(validation, cube, name, periods), caption)


def _buoys(validation: Validation) -> Iterator[Part]:
    for name, level in validation.series:
        if level == "point" and name not in validation.seasons:
            yield from _series_figures(validation, name, "the buoy's position")
            for years, periods in _by_group(validation, name):
                caption = (
                    f"Daily values at {name} by month, {years}: quartiles, with whiskers to the extremes."
                )
                yield picture(comparisons.plot_boxes(validation, name, periods), caption)


def _provenance(cube: xr.Dataset) -> Section:
    rows = [(key, str(cube.attrs[key])) for key in _PROVENANCE.split() if cube.attrs.get(key)]
    return Section("Provenance", [Table(pd.DataFrame(rows, columns=["attribute", "value"]), labels=2)])
