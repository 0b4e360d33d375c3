"""Figures of how training went, and of the lakes over the years."""

import numpy as np
import xarray as xr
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
    """Plot one season's lake-wide means over the years, as departures from their mean.

    Parameters
    ----------
    means : xarray.DataArray
        One season of `seasonal_means`, in degC on (year, lake).
    trend : xarray.Dataset, optional
        The same season of `trend`. Its line is solid if it is significant and no step could explain it.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each lake, in degC.
    """
    means = means.compute()
    figure, axes = style.panels(means.lake.values, y_label="Departure from the mean (°C)", height=2.1)
    for ax, lake in zip(axes, means.lake.values, strict=False):
        own = means.sel(lake=lake).to_series()
        ax.plot(own - own.mean(), color=style.MODEL, marker=".", linewidth=1)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        if trend is not None:
            fit, years = trend.sel(lake=lake), own.dropna().index.to_numpy()
            line = "-" if fit.significant and not fit.step_could_explain else "--"
            ax.plot(years, float(fit.slope) * (years - years.mean()) / 10, line, color=style.OBSERVED)
            for year in trend.attrs["steps"]:
                ax.axvline(year - 0.5, color=style.BASELINE, linestyle=":")
    return figure
