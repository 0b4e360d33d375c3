"""Maps of the mesh, and of fields on it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.tri import Triangulation

from glst.errors import GlstError
from glst.mesh.locate import triangles
from glst.report.comparisons import TRAINING, shared_seasons
from glst.report.style import OBSERVED, TEMPERATURE, WIDTH, colour_map, plain, reference_label, spoken_units
from glst.validation.validate import Validation

_NO_VALUE = "#969696"  # a paler grey would pass for a bias near 0
_DOTS_ACROSS = 70


class _Canvas:
    """Draws one mesh in any number of panels, in its true shape."""

    def __init__(self, mesh: xr.Dataset) -> None:
        if "face_nodes" not in mesh.variables:
            raise GlstError("This mesh has no triangles to draw. Plot a lake-means cube as time series.")
        self.faces, self.lat = triangles(mesh)[0], mesh.lat.values
        self.lon = mesh.lon.values % 360 if np.ptp(mesh.lon.values) > 180 else mesh.lon.values
        self.stretch = 1 / np.cos(np.radians((self.lat.min() + self.lat.max()) / 2))
        self._aspect = float(self.stretch * np.ptp(self.lat) / np.ptp(self.lon))
        self.height = float(np.clip(self._aspect, 0.25, 1.6))
        whole = Triangulation(self.lon, self.lat, self.faces)
        face, side = np.nonzero(whole.neighbors < 0)
        self._shore = _line_with_gaps(
            self.lon, self.lat, self.faces[face, side], self.faces[face, (side + 1) % 3]
        )

    def frame(self, ax: Axes, ticks: int = 6) -> None:
        ax.plot(*self._shore, color="#333333", linewidth=0.4)
        ax.set_aspect(self.stretch)
        ax.margins(0.02)
        across = max(1, int(ticks / max(1, self._aspect)))  # a narrow lake has room for fewer labels
        for axis, signs, most in [(ax.xaxis, "EW", across), (ax.yaxis, "NS", ticks)]:
            axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=min(most, 2)))
            axis.set_major_formatter(FuncFormatter(lambda value, _, signs=signs: _degrees(value, signs)))

    def check(self, sizes: Mapping[Any, int]) -> None:
        if dict(sizes) != {"node": len(self.lon)}:
            cure = "Select one day, or take a mean" if "time" in sizes else "Give values on this mesh's nodes"
            raise GlstError(
                f"A map needs one value for each of {len(self.lon)} nodes, not {dict(sizes)}. {cure}."
            )

    def field(self, ax: Axes, values: np.ndarray, **style: Any) -> Collection:
        missing = np.isnan(values[self.faces]).any(axis=1)
        if missing.any():
            gaps = Triangulation(self.lon, self.lat, self.faces[missing])
            ax.tripcolor(
                gaps, 0 * self.lon, shading="gouraud", cmap=ListedColormap([_NO_VALUE]), rasterized=True
            )
        known = Triangulation(self.lon, self.lat, self.faces, mask=missing)
        return ax.tripcolor(
            known,
            values,
            **{"shading": "gouraud", "cmap": colour_map("thermal"), "rasterized": True, **style},
        )

    def dots(self, ax: Axes, marked: np.ndarray, **style: Any) -> None:
        """Choose evenly spread nodes, and draw a symbol at those that are `marked`."""
        step = np.ptp(self.lon) * max(1, self.height) / _DOTS_ACROSS
        places = np.column_stack([self.lon, self.lat * self.stretch]) / step
        order = np.argsort(np.abs(places - places.round()).sum(axis=1))
        chosen = order[np.unique(places.round()[order], axis=0, return_index=True)[1]]
        ax.plot(
            self.lon[chosen[marked[chosen]]],
            self.lat[chosen[marked[chosen]]],
            linestyle="",
            color="#111111",
            path_effects=[withStroke(linewidth=0.9, foreground="white")],  # or dark colours would hide them
            **style,
        )


def plot_map(field: xr.DataArray, mesh: xr.Dataset, ax: Axes | None = None, **style: Any) -> Collection:
    """Draw a map of one value at each node.

    Parameters
    ----------
    field : xarray.DataArray
        Values along `node`, such as `cube.lst.sel(time="2012-08-01")`. Its `units` label the colour bar.
    mesh : xarray.Dataset
        A mesh with triangles, or a cube on one.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.
    **style
        Options of matplotlib's `tripcolor`, such as `vmin` and `cmap`.

    Returns
    -------
    matplotlib.collections.Collection
        The coloured triangles. Its attribute `figure` is the whole figure.
    """
    canvas = _Canvas(mesh)
    canvas.check(field.sizes)
    ax = ax or plt.subplots(figsize=(9, 5.2), layout="constrained")[1]
    drawn = canvas.field(ax, field.values, **style)
    canvas.frame(ax)
    units = spoken_units(field.attrs.get("units", ""))
    label = field.attrs.get("long_name", field.name or "")
    ax.figure.colorbar(drawn, ax=ax, label=plain(f"{label} ({units})" if units else label), shrink=0.8)
    return drawn


def plot_mesh(mesh: xr.Dataset, points: xr.Dataset | None = None) -> Figure:
    """Draw a mesh's triangles, over its depth in m if it has one.

    Parameters
    ----------
    mesh : xarray.Dataset
        A mesh with triangles, or a cube on one.
    points : xarray.Dataset, optional
        Places to mark, such as buoys: `lon` and `lat` in degrees, along a dimension of names.

    Returns
    -------
    matplotlib.figure.Figure
        One map.
    """
    canvas = _Canvas(mesh)
    width = WIDTH / max(1, canvas.height * 1.4)
    figure, ax = plt.subplots(figsize=(width, 0.86 * width * canvas.height + 0.4), layout="constrained")
    if "depth" in mesh.variables:
        drawn = canvas.field(ax, mesh.depth.values, cmap=colour_map("deep", 0.75), vmin=0)
        figure.colorbar(drawn, ax=ax, label="Depth (m)", shrink=0.7).ax.invert_yaxis()
    thickness = float(np.clip(25 / len(canvas.faces) ** 0.5, 0.1, 0.5))
    ax.triplot(canvas.lon, canvas.lat, canvas.faces, color="#1d3c55", linewidth=thickness, rasterized=True)
    canvas.frame(ax)
    if points is None:
        return figure
    for name, place in points.reset_coords()[["lon", "lat"]].to_dataframe().iterrows():
        at = place.lon % 360 if canvas.lon.max() > 180 else place.lon, place.lat
        ax.plot(*at, "^", color=OBSERVED, markeredgecolor="white", markersize=9)
        box = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 1.5}
        ax.annotate(plain(name), at, (7, 4), textcoords="offset points", fontsize=9, bbox=box)
    return figure


def plot_seasons(means: xr.DataArray, mesh: xr.Dataset) -> Figure:
    """Draw a map of each season's mean temperature.

    Parameters
    ----------
    means : xarray.DataArray
        Temperatures in degC on (season, node), such as the result of `seasonal_climatology`.
    mesh : xarray.Dataset
        A mesh with triangles, or a cube on one.

    Returns
    -------
    matplotlib.figure.Figure
        A map for each season that has values, on one colour scale.
    """
    return _grid({"": means}, mesh, [("Temperature", [""])])[0]


def plot_response(change: xr.DataArray, mesh: xr.Dataset) -> Figure:
    """Draw a map of a scenario's response (season, node) in each season."""
    return _grid({"": change}, mesh, [("Response (°C)", [""])])[0]


def plot_seasonal_bias(
    validation: Validation, mesh: xr.Dataset, reference: str, periods: Sequence[str] = TRAINING
) -> Figure:
    """Draw maps of the seasonal means of the cube and a gridded reference, and of their difference.

    Parameters
    ----------
    validation : Validation
        The result of `validate`.
    mesh : xarray.Dataset
        A mesh with triangles, or a cube on one.
    reference : str
        The name of gridded observations, as in `validation.scores`.
    periods : sequence of str
        Which days to use: any of "train", "validation", "test" and "other".

    Returns
    -------
    matplotlib.figure.Figure
        Rows for the cube, the reference and the bias, in degC. Only seasons that both cover are used.
    """
    means = shared_seasons(validation, reference, periods).mean("year")
    rows = {
        "glst": means.model,
        reference_label(reference): means.observed,
        "Bias": means.model - means.observed,
    }
    return _grid(rows, mesh, [("Temperature", list(rows)[:2]), ("Bias (°C)", ["Bias"])])[0]


def plot_change(changes: xr.Dataset | Mapping[str, xr.Dataset], mesh: xr.Dataset) -> Figure:
    """Draw maps of the change between two periods.

    Dots mark where it is not significant. Crosses mark where a step in the forcing could explain it.

    Parameters
    ----------
    changes : xarray.Dataset or mapping
        The result of `period_change`, or several results by name.
    mesh : xarray.Dataset
        A mesh with triangles, or a cube on one.

    Returns
    -------
    matplotlib.figure.Figure
        A map for each season and result, in degC.
    """
    named = {"": changes} if isinstance(changes, xr.Dataset) else dict(changes)
    return _maps_with_significance(named, "change", "Change (°C)", mesh)


def plot_trend(trend: xr.Dataset, mesh: xr.Dataset) -> Figure:
    """Draw maps of a trend.

    Dots mark where it is not significant. Crosses mark where a step in the forcing could explain it.

    Parameters
    ----------
    trend : xarray.Dataset
        The result of `trend`.
    mesh : xarray.Dataset
        A mesh with triangles, or a cube on one.

    Returns
    -------
    matplotlib.figure.Figure
        A map for each season, in the data's units per decade.
    """
    units = spoken_units(trend.slope.attrs.get("units", ""))
    if "season" not in trend.dims:  # of yearly values, or of one season
        trend = trend.expand_dims("season") if "season" in trend.coords else trend.expand_dims(season=[""])
    return _maps_with_significance({"": trend}, "slope", f"Trend ({units.removeprefix('1 ')})", mesh)


def _maps_with_significance(
    results: dict[str, xr.Dataset], name: str, label: str, mesh: xr.Dataset
) -> Figure:
    results = {row: result.compute() for row, result in results.items()}
    figure, canvas, axes = _grid(
        {row: result[name] for row, result in results.items()}, mesh, [(label, list(results))]
    )
    for (row, season), ax in axes.items():
        own = results[row].sel(season=season)
        canvas.dots(
            ax, (~own.significant & own[name].notnull()).values, marker=".", markersize=1.6, markeredgewidth=0
        )
        canvas.dots(
            ax,
            (own.significant & own.step_could_explain).values,
            marker="x",
            markersize=2.2,
            markeredgewidth=0.4,
        )
    return figure


def _grid(
    rows: dict[str, xr.DataArray], mesh: xr.Dataset, scales: list[tuple[str, list[str]]]
) -> tuple[Figure, _Canvas, dict[tuple[str, str], Axes]]:
    """Maps with a row for each field and a column for each season. `scales` lists rows that share colours."""
    canvas, rows = _Canvas(mesh), {name: field.compute() for name, field in rows.items()}
    for field in rows.values():
        canvas.check({dim: size for dim, size in field.sizes.items() if dim != "season"})
    seasons = [
        each
        for each in next(iter(rows.values())).season.values
        if any(field.sel(season=each).count() for field in rows.values())
    ]
    if not seasons:
        raise GlstError("No season is whole, so there is nothing to draw.")
    places = [(row, season) for row in rows for season in seasons]
    # A single row or column is wrapped, so that each map stays large.
    across = (
        len(seasons) if len(rows) > 1 and len(seasons) > 1 else min(len(places), 2 if len(places) == 4 else 3)
    )
    down = math.ceil(len(places) / across)
    map_width = min((WIDTH - 1.4) / across, 6.0, 4.5 / canvas.height)
    side = "bottom" if down == 1 and len(scales) > 1 else "right"  # of the colour bars
    room_below = 0.6 if side == "bottom" else 0
    size = across * map_width + 1.4, down * (map_width * canvas.height + 0.3) + 0.3 + room_below
    figure, grid = plt.subplots(
        down, across, figsize=size, layout="compressed", squeeze=False, sharex=True, sharey=True
    )
    axes = dict(zip(places, grid.flat, strict=False))
    for ax in grid.flat[len(places) :]:
        ax.remove()
    for label, names in scales:
        values = np.concatenate([rows[name].values.ravel() for name in names])
        low, high = np.nanpercentile(values, [0.1, 99.9])
        reach = max(np.nanpercentile(np.abs(values), 99.5), 1.0 if label.startswith("Bias") else 0.05)
        style = (
            {"vmin": low, "vmax": high}
            if label == "Temperature"
            else {"vmin": -reach, "vmax": reach, "cmap": colour_map("balance")}
        )
        own = {place: ax for place, ax in axes.items() if place[0] in names}
        for (row, season), ax in own.items():
            drawn = canvas.field(ax, rows[row].sel(season=season).values, **style)
            canvas.frame(ax, 4)
            ax.set_title(plain(", ".join(filter(None, [row, season]))), loc="left", fontsize=10)
            ax.tick_params(labelsize=8)
        text = TEMPERATURE if label == "Temperature" else label
        figure.colorbar(
            drawn,
            ax=list(own.values()),
            label=text,
            location=side,
            extend="both",
            shrink=0.85,
            aspect=12 * (len(own) if side == "bottom" else math.ceil(len(own) / across)) + 2,
            pad=0.02,
        )
    return figure, canvas, axes


def _line_with_gaps(
    lon: np.ndarray, lat: np.ndarray, first: np.ndarray, second: np.ndarray
) -> list[np.ndarray]:
    """Many edges as one line with gaps, which draws far faster."""
    return [
        np.column_stack([axis[first], axis[second], np.full(len(first), np.nan)]).ravel()
        for axis in (lon, lat)
    ]


def _degrees(value: float, signs: str) -> str:
    value = (value + 180) % 360 - 180
    return f"{abs(value):.6g}°{signs[int(value < 0)]}"
