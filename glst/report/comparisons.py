"""Figures that compare a cube with observations, from the result of `validate`."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from glst.errors import GlstError
from glst.period import DAY, YEAR_DAYS, calendar_day
from glst.report import style
from glst.report.style import legend, panels, plain
from glst.validation.comparison import BASELINE
from glst.validation.pairing import season_numbers
from glst.validation.validate import Validation

TRAINING, UNSEEN = ("train", "validation"), ("test", "other")
_WHOLE_SEASON_DAYS = 85
_LEAST_SHARED = 0.8  # another reference is drawn only if it has this share of a buoy's days
_LEAST_MONTH_DAYS = 20


def paired(
    validation: Validation, reference: str, periods: Sequence[str], level: str | None = None
) -> xr.Dataset:
    """The series on (time, place), on the days in `periods` that have both values. It may be empty."""
    levels = [each for name, each in validation.series if name == reference and level in (None, each)]
    if not levels:
        raise GlstError(f"There is no such series for {reference!r}. There are: {list(validation.series)}.")
    series = validation.series[reference, levels[0]]
    used = series.period.isin(list(periods)) & series.observed.notnull() & series.model_lst.notnull()
    return (
        series.where(used)
        .transpose("time", ...)
        .isel(place=used.any("time").values, time=used.any("place").values)
    )


def shared_seasons(validation: Validation, reference: str, periods: Sequence[str]) -> xr.Dataset:
    """Seasonal means (year, season, node) of a gridded reference and the cube, for complete seasons."""
    seasons, labels = validation.seasons[reference], validation.series[reference, "lake_mean"].period
    outside = ~labels.isin(list(periods)).all("place").values
    mixed = np.bincount(season_numbers(labels.indexes["time"]), outside, 4 * seasons.sizes["year"]).reshape(
        -1, 4
    )
    whole = (seasons.days >= _WHOLE_SEASON_DAYS) & xr.DataArray(mixed == 0, dims=("year", "season"))
    return seasons[["observed", "model"]].where(whole)


def plot_skill(validation: Validation, reference: str, period: str = "test") -> Figure:
    """Plot each lake's RMSE beside the RMSE of the mean seasonal cycle.

    Parameters
    ----------
    validation : Validation
        The result of `validate`.
    reference : str
        The name of the observations to compare with, as in `validation.scores`.
    period : str
        Which days to score: "train", "validation", "test" or "other".

    Returns
    -------
    matplotlib.figure.Figure
        Bars in degC, with 95% intervals where there are enough years.
    """
    rows = validation.scores.query("reference == @reference and period == @period")
    if rows.empty:
        raise GlstError(f"Nothing is scored against {reference!r} in the period {period!r}.")
    lakes, models = list(rows.lake.unique())[: style.MOST_PANELS], list(rows.model.unique())
    figure, [ax] = panels([""], y_label="RMSE (°C)", height=2.2)
    colours, width = cycle([style.MODEL, *style.OTHERS]), 0.76 / len(models)
    for index, model in enumerate(models):
        own = rows[rows.model == model].set_index("lake").reindex(lakes)
        x, is_cycle = np.arange(len(lakes)) + width * (index - (len(models) - 1) / 2), model == BASELINE
        ax.bar(
            x,
            own.rmse,
            width,
            color=style.BASELINE if is_cycle else next(colours),
            label="seasonal cycle" if is_cycle else model,
        )
        ax.vlines(x, own.rmse_low, own.rmse_high, color="black", linewidth=1)
    ax.set_xticks(range(len(lakes)), list(map(style.titled, lakes)), rotation=90 if len(lakes) > 6 else 0)
    legend(figure)
    return figure


def plot_climatology(
    validation: Validation, reference: str, periods: Sequence[str] = TRAINING, level: str | None = None
) -> Figure:
    """Plot the mean and the range of each date of the year, for the cube and the observations.

    Only days that both have are used.

    Parameters
    ----------
    validation : Validation
        The result of `validate`.
    reference : str
        The name of the observations to compare with, as in `validation.scores`.
    periods : sequence of str
        Which days to use: any of "train", "validation", "test" and "other".
    level : str, optional
        "lake_mean" for lakes or "point" for buoys. The default is the first that the reference has.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each lake or buoy, in degC.
    """
    series = _paired_or_error(validation, reference, periods, level)
    figure, axes = panels(series.place.values, y_label=style.TEMPERATURE)
    for ax, place in zip(axes, series.place.values, strict=False):
        table, colours = _side_by_side(validation, reference, series.sel(place=place))
        by_day = table.groupby(calendar_day(pd.DatetimeIndex(table.index)) + 1)
        counts = by_day.count()
        shown = counts.ge(_LEAST_SHARED * counts.iloc[:, 0], axis=0)
        mean, low, high = (
            each.where(shown).reindex(range(1, YEAR_DAYS + 1))
            for each in (by_day.mean(), by_day.min(), by_day.max())
        )
        for index, (name, colour) in enumerate(colours.items()):
            is_alone = (mean[name].shift(1).isna() & mean[name].shift(-1).isna()).tolist()
            ax.plot(mean[name], ".-", markevery=is_alone, color=colour, linewidth=1.3, label=plain(name))
            if index < 2:
                ax.fill_between(low.index, low[name], high[name], color=colour, alpha=0.17, linewidth=0)
        style.mark_months(ax)
    days = calendar_day(series.indexes["time"])
    axes[0].set_xlim(days.min(), days.max() + 2)
    legend(figure)
    return figure


def plot_boxes(validation: Validation, reference: str, periods: Sequence[str] = TRAINING) -> Figure:
    """Plot each month's daily values as boxes, for the cube and the observations.

    Parameters
    ----------
    validation : Validation
        The result of `validate`.
    reference : str
        The name of the observations to compare with, as in `validation.scores`.
    periods : sequence of str
        Which days to use: any of "train", "validation", "test" and "other".

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each lake or buoy, in degC. Boxes show the quartiles, and whiskers the extremes.
    """
    series = _paired_or_error(validation, reference, periods, None)
    figure, axes = panels(series.place.values, y_label=style.TEMPERATURE)
    for ax, place in zip(axes, series.place.values, strict=False):
        table, colours = _side_by_side(validation, reference, series.sel(place=place))
        months, width = list(table.groupby(pd.DatetimeIndex(table.index).month)), 0.78 / len(colours)
        for index, (name, colour) in enumerate(colours.items()):
            least = {month: max(_LEAST_MONTH_DAYS, _LEAST_SHARED * len(own)) for month, own in months}
            boxes = {month: own[name].dropna() for month, own in months if own[name].count() >= least[month]}
            if boxes:
                ax.boxplot(
                    list(boxes.values()),
                    positions=np.array(list(boxes)) + width * (index - (len(colours) - 1) / 2),
                    widths=0.85 * width,
                    whis=(0, 100),
                    patch_artist=True,
                    manage_ticks=False,
                    boxprops={"facecolor": colour, "linewidth": 0},
                    medianprops={"color": "white"},
                    label=plain(name),
                    whiskerprops={"color": colour},
                    capprops={"color": colour},
                )
    axes[0].set_xticks(range(1, 13), style.MONTHS)
    axes[0].autoscale(axis="x")
    legend(figure)
    return figure


def plot_series(
    validation: Validation,
    reference: str,
    periods: Sequence[str] = UNSEEN,
    years: int = 4,
    *,
    anomalies: bool = True,
) -> Figure:
    """Plot the daily values of the cube and the observations, as departures from the seasonal cycle.

    Parameters
    ----------
    validation : Validation
        The result of `validate`.
    reference : str
        The name of the observations to compare with, as in `validation.scores`.
    periods : sequence of str
        Which days to use: any of "train", "validation", "test" and "other".
    years : int
        How many years to show, counted back from the end of these periods.
    anomalies : bool
        With False, the temperatures themselves are drawn. The seasonal cycle then dwarfs the errors.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each lake or buoy, in degC, with the 90% interval if the cube has one.
    """
    series = _paired_or_error(validation, reference, periods, None)
    days = series.indexes["time"]
    series = series.isel(time=days.year > days.year[-1] - years)
    if anomalies:
        series = series.drop_vars("ice") - series.baseline_lst
    figure, axes = panels(
        series.place.values,
        y_label="Departure from the seasonal cycle (°C)" if anomalies else style.TEMPERATURE,
        columns=1,
        height=1.9 if series.sizes["place"] < 3 else 1.4,
    )
    for ax, place in zip(axes, series.place.values, strict=False):
        own = _broken_at_gaps(series.sel(place=place))
        if "model_lst_lower" in own and own.model_lst_lower.count():
            ax.fill_between(
                own.time,
                own.model_lst_lower,
                own.model_lst_upper,
                color=style.MODEL,
                alpha=0.22,
                linewidth=0,
                label="90% interval",
            )
        ax.plot(own.time, own.baseline_lst, color=style.BASELINE, linewidth=0.7, label="seasonal cycle")
        ax.plot(
            own.time,
            own.observed,
            ".-",
            color=style.OBSERVED,
            markersize=1,
            linewidth=0.8,
            label=plain(reference),
        )
        ax.plot(own.time, own.model_lst, color=style.MODEL, linewidth=0.8, label="glst")
        ax.margins(x=0.01)
    legend(figure)
    return figure


def _broken_at_gaps(series: xr.Dataset) -> xr.Dataset:
    """The observed days, and a missing day in each unusually long gap, so that no line is drawn across it."""
    days = series.indexes["time"][series.observed.notnull().values]
    gaps = days[1:] - days[:-1]
    breaks = days[:-1][gaps > 3 * gaps.median()] + DAY if len(gaps) else days[:0]
    return series.sel(time=days).reindex(time=days.union(breaks))


def plot_coverage(validation: Validation, reference: str, periods: Sequence[str] = UNSEEN) -> Figure:
    """Plot how often the observations lie within the cube's 90% interval, by month.

    Parameters
    ----------
    validation : Validation
        The result of `validate`.
    reference : str
        The name of the observations to compare with, as in `validation.scores`.
    periods : sequence of str
        Which days to use: any of "train", "validation", "test" and "other".

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each lake or buoy, in % of the days.
    """
    series = _paired_or_error(validation, reference, periods, None)
    if "model_lst_lower" not in series:
        raise GlstError("This cube has no interval. The default model gives one.")
    inside = (series.model_lst_lower - 1e-5 <= series.observed) & (
        series.observed <= series.model_lst_upper + 1e-5
    )
    table = inside.where(series.model_lst_lower.notnull()).to_pandas()
    months = table.groupby(table.index.month)
    shares = (100 * months.mean()).where(months.count() >= _LEAST_MONTH_DAYS)
    figure, axes = panels(series.place.values, y_label="Inside the interval (%)", columns=5, height=2.0)
    for ax, place in zip(axes, series.place.values, strict=False):
        ax.bar(shares.index, shares[place], color=style.MODEL)
        for month in {*range(1, 13)} - {*shares[place].dropna().index}:
            ax.axvspan(
                month - 0.4,
                month + 0.4,
                fill=False,
                hatch="////",
                edgecolor="#cccccc",
                linewidth=0,
                label="too few observations",
            )
        ax.axhline(90, color=style.OBSERVED, linewidth=1)
        ax.set(ylim=(0, 100), xlim=(0.4, 12.6))
        ax.set_xticks(range(1, 13), style.MONTHS, fontsize=8)
    if shares.reindex(range(1, 13)).isna().any(axis=None):
        legend(figure)
    return figure


def _paired_or_error(
    validation: Validation, reference: str, periods: Sequence[str], level: str | None
) -> xr.Dataset:
    series = paired(validation, reference, periods, level)
    if not series.sizes["place"]:
        raise GlstError(f"{reference} has no day in the periods {', '.join(periods)}. Choose others.")
    return series


def _side_by_side(
    validation: Validation, reference: str, own: xr.Dataset
) -> tuple[pd.DataFrame, dict[str, str]]:
    """A table of one place's observations and cube, and its colours. A buoy's also has gridded references."""
    columns = {style.reference_label(reference): own.observed.to_series(), "glst": own.model_lst.to_series()}
    table = pd.DataFrame(columns).dropna()
    for name in validation.seasons:
        points = validation.series.get((name, "point"))
        if (
            name != reference
            and "lon" in own.coords
            and points
            and own.place.item() in points.indexes["place"]
        ):
            table[style.reference_label(name)] = points.observed.sel(place=own.place.item()).to_series()
    table = table.dropna(axis=1, how="all")
    return table, dict(zip(table, [style.OBSERVED, style.MODEL, *style.OTHERS], strict=False))
