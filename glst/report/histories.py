"""Figures of how training went, and of the lakes over the years."""

from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from glst.errors import GlstError
from glst.models.model import Model
from glst.report import style


def plot_loss(model: Model) -> Figure:
    """Plot the loss during training, on the training data and on the held-out years.

    Parameters
    ----------
    model : Model
        A trained model that has a neural network.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each lake, or one if the lakes share their networks. The axis gives the loss's units.
    """
    curves = dict(list(model.loss_curves.groupby("lake", sort=False))) if len(model.loss_curves) else {}
    if not curves:
        raise GlstError(f"The model {model.method.name} has no network, and so no loss curves.")
    first, *others = curves.values()
    if others and all(np.array_equal(first, each) for each in others):
        curves = {"all lakes": first}
    figure, axes = style.panels(
        list(curves), "Training step", f"Mean squared error ({model.method.loss_units})", sharex=False
    )
    for ax, curve in zip(axes, curves.values(), strict=False):
        marker = "." if len(curve) < 40 else ""
        ax.plot(curve.step, curve.loss, marker=marker, color=style.MODEL, label="training")
        ax.plot(
            curve.step, curve.validation_loss, marker=marker, color=style.OBSERVED, label="held-out years"
        )
    axes[0].set_ylim(bottom=0)
    style.legend(figure)
    return figure


def plot_years(means: xr.DataArray, trend: xr.Dataset | None = None) -> Figure:
    """Plot yearly values of each lake, such as its seasonal means or its days of ice.

    Temperatures are drawn as departures from their mean, and other quantities as they are.

    Parameters
    ----------
    means : xarray.DataArray
        Values along `year`, and perhaps `lake` and `season`: from `seasonal_means`, `crossing_dates`,
        `heatwaves` or `ice_dates`.
    trend : xarray.Dataset, optional
        Their `trend`. It is drawn with the band of its 95% interval, and its line is solid if it is
        significant and no step could explain it.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each lake and season, in the units of the values.
    """
    if (
        not isinstance(means, xr.DataArray)
        or "year" not in means.dims
        or {*means.dims} - {"year", "lake", "season"}
    ):
        raise GlstError(
            "Give one array along `year`, and perhaps `lake` and `season`. Of a cube, take `lake_means` "
            "first."
        )
    if means.dtype.kind not in "fiu":
        raise GlstError("Give numbers, such as `spring_day` in place of `spring`.")
    means, trend = means.compute(), None if trend is None else trend.compute()
    across = [dim for dim in ("lake", "season") if dim in means.dims]
    places = [
        dict(zip(across, labels, strict=True)) for labels in product(*(means[dim].values for dim in across))
    ]
    units = means.attrs.get("units", "degC")
    words = str(means.name or "value").replace("_", " ").capitalize()
    label = "Departure from the mean" if units == "degC" else words
    label += f" ({style.spoken_units(units)})" * (units != "1")
    names = [", ".join(style.capitalised(each) for each in place.values()) for place in places]
    columns = means.sizes["season"] if len(across) == 2 and means.sizes["lake"] > 1 else 3
    figure, axes = style.panels(
        names, y_label=label, columns=columns, height=2.1 if columns < 4 else 1.5, most=30
    )
    drawn = means - means.mean("year") if units == "degC" else means
    for ax, place in zip(axes, places, strict=False):
        own = drawn.sel(place).to_series()
        ax.plot(own, color=style.MODEL, marker=".", markersize=3, linewidth=0.8)
        ax.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        if trend is not None and own.count():
            _draw_trend(ax, trend.sel(place), own.dropna().index.to_numpy(), own.mean())
    if means.count():
        # The values set the scale, since the band of a short record can be many times as tall.
        low, high = float(drawn.min()), float(drawn.max())
        room = 0.15 * (high - low) or 1
        axes[0].set_ylim(max(low - room, -room / 5) if low >= 0 else low - room, high + room)
    return figure


def _draw_trend(ax: Axes, fit: xr.Dataset, years: np.ndarray, level: float) -> None:
    decades, slope, margin = (years - years.mean()) / 10, float(fit.slope), float(fit.margin)
    line = "-" if fit.significant and not fit.step_could_explain else "--"
    ax.plot(years, level + slope * decades, line, color=style.OBSERVED)
    # The band of a fitted line: the uncertainty of its slope, and of its mean.
    half = margin * np.sqrt(decades**2 + decades.var())
    band: dict[str, Any] = style.BAND | {"color": style.OBSERVED}
    ax.fill_between(
        years,
        level + slope * decades - half,
        level + slope * decades + half,
        **band,
    )
    for year in fit.attrs.get("steps", []):
        ax.axvline(year - 0.5, color=style.BASELINE, linestyle=":")
