"""`glst plot`: a day's map, a series or an animation of a cube, as a file."""

from os import PathLike
from pathlib import Path
from typing import Any, cast

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from glst.climate.means import lake_means
from glst.cube.variables import VARIABLES, variables_in, with_bounds
from glst.errors import GlstError
from glst.exports.selection import as_cube, within_period
from glst.io.folders import disk_errors, replacing
from glst.mesh.locate import located_weights, parse_position
from glst.mesh.sampling import interpolate_cells
from glst.mesh.subsets import within_lakes
from glst.mesh.weights import select
from glst.report import style
from glst.report.fonts import choose_fonts
from glst.report.maps import plot_map

MOST_FRAMES = 400
_SUFFIXES = (".png", ".pdf", ".svg", ".gif")
_MOST_LAKES = 8


def plot_cube(
    cube: xr.Dataset,
    out: str | PathLike[str],
    *,
    day: str | None = None,
    at: tuple[float, float] | str | None = None,
    period: str | int | None = None,
    lakes: list[str] | None = None,
    variable: str = "lst",
    overwrite: bool = False,
) -> Path:
    """Draw a cube into a file: the lakes' means, one point's series, one day's map, or an animation.

    Parameters
    ----------
    cube : xarray.Dataset
        From `open_cube`.
    out : str or path
        A name that ends in .png, .pdf or .svg; or in .gif, for an animation of up to 400 daily maps.
    day : str, optional
        Draw the map of this day, such as "2012-08-01".
    at : pair of floats, or str, optional
        Draw the series at this latitude and longitude. Without this or `day`, the lakes' means are drawn.
    period : str or int, optional
        The days of a series or an animation. By default, all.
    lakes : list of str, optional
        By default, all. A series shows the first eight.
    variable : str
        Such as "lst" or "ice_concentration".
    overwrite : bool
        Replace an existing file.

    Returns
    -------
    pathlib.Path
        The file.
    """
    out, cube = Path(out).expanduser().absolute(), as_cube(cube)
    is_animation = out.suffix.lower() == ".gif"
    if out.suffix.lower() not in _SUFFIXES or not out.parent.is_dir():
        raise GlstError(
            f"{out} cannot be the figure. End its name in {', '.join(_SUFFIXES)}, in a folder that exists."
        )
    if out.exists() and not overwrite:
        raise GlstError(f"{out} exists. Choose another output, or ask to `overwrite` it (--overwrite).")
    if variable not in variables_in(cube):
        raise GlstError(f"The cube has no {variable}. Choose from: {', '.join(variables_in(cube))}.")
    if (day and (at or period or is_animation)) or (at and is_animation):
        raise GlstError(
            "Ask for one thing: a map with `day`, a series with `at`, or an animation with a .gif."
        )
    chosen = within_lakes(within_period(cube, day or period), lakes)
    if day and chosen.sizes["time"] > 1:
        raise GlstError(f"{day} is not one day. Write it as 2012-08-01.")
    if is_animation and chosen.sizes["time"] > MOST_FRAMES:
        raise GlstError(
            f"An animation has up to {MOST_FRAMES} days. Give a shorter `period`, such as 2012-05/2012-10."
        )
    with disk_errors(out), replacing(out) as unfinished:
        if day or is_animation:
            _draw_maps(chosen, variable, unfinished, out.suffix.lower())
        else:
            series = lake_means(chosen) if at is None else _at_point(chosen, variable, at)
            _save(_series_figure(series, variable, _caution(cube)), unfinished, out.suffix)
    return out


def _require_values(field: xr.DataArray) -> None:
    if not field.count():
        raise GlstError(
            "The cube has no value on those days, since training observed no such season. Choose others."
        )


def _caution(cube: xr.Dataset) -> str:
    words = [
        "SYNTHETIC" * ("synthetic" in cube.attrs),
        cube.attrs.get("scenario") and f"scenario: {cube.scenario}",
    ]
    return ", ".join(filter(None, words))


def _save(figure: Figure, path: Path, suffix: str) -> None:
    choose_fonts(figure)
    figure.savefig(path, format=suffix[1:].lower(), dpi=200)
    plt.close(figure)


def _at_point(cube: xr.Dataset, variable: str, at: tuple[float, float] | str) -> xr.Dataset:
    lat, lon = parse_position(at)
    weights, afloat = located_weights(cube, np.array([lon]), np.array([lat]))
    if not len(afloat):
        raise GlstError(
            f"Latitude {lat:g}, longitude {lon:g} is in none of the cube's lakes. West is negative."
        )
    weights, corners = select(weights, slice(0, 1))
    near = cube[[name for name in with_bounds(variable) if name in cube]].isel(node=corners).compute()
    arrays = {
        name: (("lake", "time"), interpolate_cells(weights, each.values.T)) for name, each in near.items()
    }
    return xr.Dataset(
        arrays,
        {
            "time": cube.indexes["time"],
            "lake": [f"{style.capitalised(near.lake.values[0])}, at {lat:g}, {lon:g}"],
        },
    )


def _series_figure(series: xr.Dataset, variable: str, caution: str) -> Figure:
    if variable not in series:
        raise GlstError(f"A lake's mean has no {variable}. Draw it at a point, or as a map.")
    name, *bounds = (each for each in with_bounds(variable) if each in series)
    series = series[[name, *bounds]].isel(lake=slice(_MOST_LAKES)).compute()
    _require_values(series[name])
    label = f"{VARIABLES[name].long_name.capitalize()} ({style.spoken_units(VARIABLES[name].units)})"
    figure, axes = style.panels(
        series.lake.values, y_label=label, columns=1, height=1.99 if series.sizes["lake"] < 3 else 1.4
    )
    for index, ax in enumerate(axes):
        own = series.isel(lake=index)
        ax.plot(
            own.time,
            own[name],
            color=style.MODEL,
            linewidth=0.8,
            label=f"glst ({caution})" if caution else "glst",
        )
        if bounds:
            ax.fill_between(own.time, own[bounds[0]], own[bounds[1]], **style.BAND, label="90% interval")
    style.legend(figure)
    return figure


def _draw_maps(cube: xr.Dataset, variable: str, path: Path, suffix: str) -> None:
    field = cube[variable].compute()
    _require_values(field)
    limits: dict[str, Any] = {"vmin": float(field.min()), "vmax": float(field.max())}
    if not VARIABLES[variable].is_water_temperature:
        limits = {"vmin": 0, "vmax": VARIABLES[variable].most}
    colours = style.colour_map("ice" if variable.startswith("ice") else "thermal")
    first = int(field.count("node").values.argmax())
    drawn = plot_map(field[first], cube, cmap=colours, **limits)
    figure, ax = cast(Figure, drawn.figure), cast(Axes, drawn.axes)

    def show(index: int) -> None:
        drawn.set_array(field.values[index])
        ax.set_title(
            f"{pd.Timestamp(field.time.values[index]):%d %B %Y}  {style.plain(_caution(cube))}", loc="left"
        )

    show(first)
    if suffix != ".gif":
        return _save(figure, path, suffix)
    writer, frames = PillowWriter(fps=8), path.with_name(path.name + ".gif")  # Pillow goes by the name
    with writer.saving(figure, frames, dpi=80):
        for index in range(len(field)):
            show(index)
            writer.grab_frame()
            figure.set_layout_engine("none")  # the first frame's layout serves all
    frames.replace(path)
    plt.close(figure)
