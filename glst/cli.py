"""The command line: a thin layer on the pipeline, which is imported only when a command runs."""

import gc
import json
import logging
import signal
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from glst.errors import GlstError
from glst.version import __version__

if TYPE_CHECKING:
    from glst.runs.stages import Job, Results

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

RunFile = Annotated[Path, typer.Argument(metavar="RUN.yaml", help="The run file.", show_default=False)]
Output = Annotated[Path | None, typer.Option(help="The output folder, in place of the run file's.")]
Scheduler = Annotated[
    str | None,
    typer.Option(
        help="A Dask scheduler's address or file; or local, slurm, pbs or allocation. "
        "Default: the run file's `cluster`, or else local."
    ),
]
Workers = Annotated[
    int | None,
    typer.Option(min=1, help="Workers to start (local default: one per core), or how many to wait for."),
]


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"glst {__version__}")
        raise typer.Exit


@app.callback()
def glst(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Reconstruct daily lake surface temperature from weather."""


@app.command()
def demo(
    output: Annotated[Path, typer.Option(help="The output folder.")] = Path("glst-demo"),
    workers: Workers = None,
    lakes: Annotated[str | None, typer.Option(help="Only these, as erie,ontario. Default: all five.")] = None,
) -> None:
    """Run the whole job offline, on synthetic weather and a synthetic lake response."""
    from glst.demo import run_demo

    _summarise(run_demo(output, workers, lakes.split(",") if lakes else None))
    typer.echo(f"Map:    {output.absolute() / 'synthetic-map.png'}")
    typer.echo("These data are SYNTHETIC. The scores say nothing of accuracy on real lakes.")


@app.command()
def lake(
    at: Annotated[str, typer.Option(metavar="LAT,LON", help="Degrees north and east, as 43.1,-89.4.")],
    depth: Annotated[float, typer.Option(help="The mean depth, in metres.")],
    area: Annotated[float | None, typer.Option(help="In square kilometres.")] = None,
    elevation: Annotated[float | None, typer.Option(help="In metres above the sea.")] = None,
    period: Annotated[str | None, typer.Option(help="first/last. Default: 1979 to last year.")] = None,
    observations: Annotated[
        Path | None, typer.Option(help="The lake's own temperatures, however few.")
    ] = None,
    forcing: Annotated[
        str, typer.Option(help="open_meteo (free for non-commercial use), nasa_power, or a file of weather.")
    ] = "open_meteo",
    name: Annotated[str | None, typer.Option(help="The lake's name.")] = None,
    output: Annotated[Path, typer.Option(help="The output folder.")] = Path("glst-lake"),
) -> None:
    """Reconstruct one lake anywhere, from its position and depth."""
    from glst.runs.one_lake import SERIES, run_lake

    gc.freeze()
    choices: dict[str, Any] = {"area": area, "elevation": elevation, "period": period, "name": name}
    results = run_lake(at, depth, observations=observations, forcing=forcing, output=output, **choices)
    _summarise(results)
    typer.echo(f"Series: {results.output / SERIES}")


@app.command()
def run(
    run_file: RunFile, output: Output = None, scheduler: Scheduler = None, workers: Workers = None
) -> None:
    """Train, reconstruct, score and report. Work that is already done is skipped."""
    with _job(run_file, output, scheduler, workers) as job:
        _summarise(job.run())


@app.command()
def fetch(
    run_file: RunFile, output: Output = None, scheduler: Scheduler = None, workers: Workers = None
) -> None:
    """Download the remote data that the other stages need. It starts no cluster, and writes no output."""
    from glst.runs.inputs import RunInputs
    from glst.runs.settings import read_run_file

    count = RunInputs.of(read_run_file(run_file, output)).fetch()
    typer.echo(f"Fetched {count} pieces. The other stages of {run_file} need no network.")


@app.command()
def train(
    run_file: RunFile, output: Output = None, scheduler: Scheduler = None, workers: Workers = None
) -> None:
    """Train the model, and save it in models/."""
    with _job(run_file, output, scheduler, workers) as job:
        typer.echo(f"{job.train()[0]!r}\nModels: {job.output / 'models'}")


@app.command()
def reconstruct(
    run_file: RunFile, output: Output = None, scheduler: Scheduler = None, workers: Workers = None
) -> None:
    """Write lst.zarr and scores.csv from the trained models."""
    with _job(run_file, output, scheduler, workers, trained=True) as job:
        _summarise(job.reconstruct())


@app.command()
def export(
    cube: Annotated[Path, typer.Argument(metavar="CUBE.zarr", help="A cube, or a run's output folder.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="*.nc, *.zarr, *.csv, or a folder for WPS.")],
    period: Annotated[str | None, typer.Option(help="first/last, as years or dates. Default: all.")] = None,
    lakes: Annotated[list[str] | None, typer.Option(help="As erie,ontario. Default: all.")] = None,
    grid: Annotated[
        str | None, typer.Option(help="1km, 500m, 0.02deg; or a file or catalog entry. Default: the mesh.")
    ] = None,
    format: Annotated[str | None, typer.Option(help="netcdf, zarr, csv or wps. Default: by OUT.")] = None,
    points: Annotated[
        str | None, typer.Option(help="CSV: a table of name, lon, lat; or `buoys`. Default: lake means.")
    ] = None,
    interval_hours: Annotated[int | None, typer.Option(help="WPS: hours between files. Default: 6.")] = None,
    prefix: Annotated[
        str | None, typer.Option(help="WPS: the start of the files' names. Default: GLST.")
    ] = None,
    ice: Annotated[str | None, typer.Option(help="WPS: ice cover, as files or a catalog entry.")] = None,
    open_water: Annotated[
        bool, typer.Option("--open-water", help="WPS: no ice where none is known.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing OUT.")] = False,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Write a cube as UGRID netCDF, a regular grid, WPS intermediate files or CSV."""
    from glst.cluster import connect
    from glst.exports.formats import export, is_small_export

    names = [name for each in lakes for name in each.split(",")] if lakes else None
    choices: dict[str, Any] = {"period": period, "lakes": names, "grid": grid, "points": points}
    choices |= {"interval_hours": interval_hours, "prefix": prefix, "ice": ice, "open_water": open_water}
    is_small = is_small_export(cube, period)
    with (
        connect(scheduler, workers, is_small=is_small) if scheduler or workers or is_small else nullcontext()
    ):
        typer.echo(f"Wrote {export(cube, out, format=format, overwrite=overwrite, **choices)}")


@app.command()
def report(
    run_file: RunFile, output: Output = None, scheduler: Scheduler = None, workers: Workers = None
) -> None:
    """Score the stored cube against the run file's references, and write report.html."""
    with _job(run_file, output, scheduler, workers, trained=True) as job:
        _summarise(job.report())


@app.command()
def plot(
    cube: Annotated[Path, typer.Argument(metavar="CUBE.zarr", help="A cube, or a run's output folder.")],
    output: Annotated[
        Path, typer.Option(help="*.png, *.pdf or *.svg; or *.gif, for an animation of daily maps.")
    ] = Path("glst-plot.png"),
    day: Annotated[str | None, typer.Option(help="The map of this day, as 2012-08-01.")] = None,
    at: Annotated[str | None, typer.Option(metavar="LAT,LON", help="The series at this point.")] = None,
    period: Annotated[str | None, typer.Option(help="first/last, of a series or an animation.")] = None,
    lakes: Annotated[str | None, typer.Option(help="As erie,ontario. Default: all.")] = None,
    variable: Annotated[str, typer.Option(help="Such as lst or ice_concentration.")] = "lst",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")] = False,
) -> None:
    """Draw the lakes' means, a point's series, a day's map or an animation."""
    from glst.cube.reading import open_cube
    from glst.exports.formats import store_in
    from glst.report.quick_look import plot_cube

    choices: dict[str, Any] = {
        "day": day,
        "at": at,
        "period": period,
        "variable": variable,
        "overwrite": overwrite,
    }
    drawn = plot_cube(open_cube(store_in(cube)), output, lakes=lakes.split(",") if lakes else None, **choices)
    typer.echo(f"Wrote {drawn}")


@app.command()
def inspect(
    files: Annotated[list[str], typer.Argument(metavar="FILE", help="Files of one source, or a glob.")],
    role: Annotated[
        str | None,
        typer.Option("--as", help="forcing, target, depth or ice. Default: all that is recognised."),
    ] = None,
    keys: Annotated[
        list[str] | None, typer.Option("--key", help="A key of the source, such as 'dates: day-first'.")
    ] = None,
) -> None:
    """Show what glst makes of a file: variables, units, dates, places, gaps, and what it leaves out."""
    from glst.io.yaml_files import parse_yaml
    from glst.sources import inspection

    stated = parse_yaml("\n".join(keys), "--key") if keys else {}
    typer.echo(repr(inspection.inspect(stated | {"path": files}, cast("Any", role))))


@app.command()
def air2water(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE",
            help="A CSV table with date, air_temperature (degC) and lst (degC); or five columns with no "
            "headings: year, month, day, air, water.",
        ),
    ],
    depth: Annotated[float | None, typer.Option(help="Mean depth in metres. Default: wide bounds.")] = None,
    validate: Annotated[Path | None, typer.Option(help="Another period's file, to score the fit on.")] = None,
    lake: Annotated[str | None, typer.Option(help="Which lake, in a table of several.")] = None,
    version: Annotated[int, typer.Option(help="How many parameters: 4, 6 or 8.")] = 6,
    scheme: Annotated[str, typer.Option(help="crank-nicolson, euler, rk2 or rk4.")] = "crank-nicolson",
    objective: Annotated[str, typer.Option(help="The score to optimise: rmse, nse or kge.")] = "rmse",
    ice: Annotated[
        float | None, typer.Option(help="The water never cools below this. Default: its freezing point.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Seed of the optimiser's starting points.")] = 0,
    screen: Annotated[bool, typer.Option(help="Leave out faulty values, such as spikes.")] = True,
    output: Annotated[Path | None, typer.Option(help="Write the simulated series to this CSV file.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")] = False,
) -> None:
    """Calibrate Air2water on one lake's series of air and water temperature."""
    from glst.air2water.fit import calibrate_air2water

    if output:
        _check_output(output, [file, validate] if validate else [file])
    choices: dict[str, Any] = {"version": version, "scheme": scheme, "objective": objective, "screen": screen}
    fit = calibrate_air2water(file, depth, validate=validate, lake=lake, ice=ice, seed=seed, **choices)
    if output:
        fit.to_csv(output)
    typer.echo(json.dumps(fit.to_dict()) if as_json else repr(fit))


@app.command()
def forecast(
    study_file: Annotated[Path, typer.Argument(metavar="STUDY.yaml", help="The study file.")],
    output: Annotated[Path | None, typer.Option(help="The output folder, in place of the study's.")] = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Compare one-day-ahead forecasts for one lake, and save the best model. Finished fits are kept."""
    from glst.forecast.study import run_study

    results = run_study(study_file, output, scheduler=scheduler, workers=workers)
    typer.echo(f"\n{repr(results).removeprefix('<glst.StudyResults> ')}\n")
    for label, name in {"Scores": "scores.csv", "Model": "model", "Report": "report.html"}.items():
        typer.echo(f"{label + ':':8}{results.output / name}")


@app.command()
def tomorrow(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The output folder of `glst forecast`.")],
    recent: Annotated[
        Path, typer.Argument(metavar="RECENT", help="A table of recent days, like the study's.")
    ],
) -> None:
    """Forecast the day after a table's last day, with a study's best model. It prints CSV."""
    from glst.cluster import connect
    from glst.forecast.forecaster import load_forecaster

    forecaster = load_forecaster(model)
    with connect(workers=1) if forecaster.about.method.is_network else nullcontext():
        typer.echo(forecaster.predict(recent).to_csv(header=["lst (degC)"], float_format="%.3f"), nl=False)


def _check_output(output: Path, inputs: list[Path]) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise GlstError(f"{output} cannot be written. Give --output a file's name, in a folder that exists.")
    if output.exists() and any(output.samefile(path.expanduser()) for path in inputs):
        raise GlstError(f"{output} is an input, and would be overwritten. Give --output another name.")


def _job(
    run_file: Path, output: Path | None, scheduler: str | None, workers: int | None, trained: bool = False
) -> AbstractContextManager["Job"]:
    from glst.runs.settings import read_run_file
    from glst.runs.stages import open_job

    gc.freeze()  # modules are never garbage, and searching them slows the exit
    return open_job(read_run_file(run_file, output), scheduler, workers, trained)


def _summarise(results: "Results") -> None:
    typer.echo(f"\n{repr(results.validation).removeprefix('<glst.Validation> ')}\n")
    for label, name in {
        "Cube": "lst.zarr",
        "Grid": "lst_grid.zarr",
        "Scores": "scores.csv",
        "Climate": "climate.csv",
        "Report": "report.html",
    }.items():
        if (results.output / name).exists():
            typer.echo(f"{label + ':':7} {results.output / name}")


def _stop(number: int, _: object) -> None:
    """Exit cleanly on SIGTERM, which a batch system sends before it kills a job."""
    signal.signal(number, signal.SIG_IGN)
    typer.echo("glst: stopped by SIGTERM. Repeat the command to go on from what is finished.", err=True)
    sys.exit(128 + number)


def main() -> None:
    """Run the `glst` command."""
    gc.set_threshold(50_000)  # or a fifth of the time to import goes to searching modules for garbage
    signal.signal(signal.SIGTERM, _stop)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logging.getLogger("glst").addHandler(handler)
    logging.getLogger("glst").setLevel(logging.INFO)
    try:
        app(prog_name="glst")
    except (GlstError, OSError) as error:
        sys.exit(f"glst: {error}")
