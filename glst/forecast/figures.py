"""The study's figures."""

from itertools import cycle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from glst.errors import GlstError
from glst.forecast.architectures import NETWORKS
from glst.forecast.results import METRICS, StudyResults
from glst.forecast.table import LST
from glst.report import style
from glst.report.style import colour_map

_SHOWN = pd.Timedelta(days=92)
_COLOURS = (style.MODEL, style.OBSERVED, *style.OTHERS, "#000000")
_MARKERS = "os^Dvp*"
_SPELLING = {name: name.upper() for name in ("mlp", "rnn", "lstm", "gru", "gtn", "knn", "trmf")}
_SPELLING["attention-gru"] = "Attention-GRU"


def spelt(name: str) -> str:
    """A model's or a filling's name in print."""
    first, blank, rest = name.partition(" ")
    return _SPELLING.get(first, first.capitalize()) + blank + rest


def short(variable: str) -> str:
    for word in ("surface_", "_flux_in_air", "_flux", "lwe_", "_rate"):
        variable = variable.replace(word, "")
    return "lake temperature" if variable == LST else variable.replace("_", " ")


def plot_fillings(results: StudyResults) -> Figure:
    """Plot the values that each filling method puts in the gaps.

    It shows the three months of the test period that have the most gaps.

    Parameters
    ----------
    results : StudyResults
        The result of `run_study`.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each filling method, in degC.
    """
    observed = results.season[LST][results.study.test.first :]
    gap_starts = observed.isna() & observed.shift().notna()
    last = gap_starts.rolling(_SHOWN).sum()[observed.notna()][::-1].idxmax()
    observed = observed[last - _SHOWN : last].asfreq("D")
    figure, axes = style.panels(
        [*map(spelt, results.fills)], y_label=style.TEMPERATURE, columns=2, height=1.9
    )
    for ax, fill in zip(axes, results.fills, strict=True):
        filled = results.grid.latest[fill].reindex(observed.index)
        ax.plot(filled, color=style.BASELINE, linewidth=0.7)
        ax.plot(observed, ".", color=style.OBSERVED, label="observed")
        ax.plot(filled[observed.isna()], ".", color=style.MODEL, label="filled")
        _mark_dates(ax)
    style.legend(figure)
    return figure


def plot_models(results: StudyResults) -> Figure:
    """Plot each model's test scores, averaged over the seeds, with a marker for each filling method.

    Parameters
    ----------
    results : StudyResults
        The result of `run_study`.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each of MAPE, RMSE (degC) and NSE.
    """
    return _plot_means(results, by_model=True)


def plot_filling_scores(results: StudyResults) -> Figure:
    """Plot each filling method's test scores, averaged over the seeds, with a marker for each network.

    If the study has no network, there is a marker for each model.

    Parameters
    ----------
    results : StudyResults
        The result of `run_study`.

    Returns
    -------
    matplotlib.figure.Figure
        A panel for each of MAPE, RMSE (degC) and NSE.
    """
    return _plot_means(results, by_model=False)


def _plot_means(results: StudyResults, by_model: bool) -> Figure:
    metrics = [name for name in METRICS if results.scores[name].notna().any()]
    models = results.study.models if by_model else _networks(results) or results.study.models
    tables = [results.summary(name).loc[models] for name in metrics]
    tables = tables if by_model else [table.T for table in tables]
    height = max(1.4, 0.33 * len(tables[0]))
    figure, axes = style.panels([METRICS[name] for name in metrics], height=height, sharex=False)
    for ax, table in zip(axes, tables, strict=True):
        count = len(results.study.fills) if by_model else len(models)
        looks = cycle(list(zip(_COLOURS, _MARKERS, strict=True))[:count])
        for name, (colour, marker) in zip(table, looks, strict=False):
            face = "none" if name.endswith(")") else colour
            ax.plot(table[name], range(len(table)), marker, color=colour, mfc=face, ms=5, label=spelt(name))
        ax.set_yticks(range(len(table)), map(spelt, table.index))
        ax.set_ylim(len(table) - 0.5, -0.5)
        ax.xaxis.set_major_locator(MaxNLocator(4))
    style.legend(figure)
    return figure


def plot_seeds(results: StudyResults, metric: str = "rmse") -> Figure:
    """Plot how each network's test score varies with the random seed.

    Parameters
    ----------
    results : StudyResults
        The result of `run_study`.
    metric : str
        The score: "rmse" (degC), "mape" or "nse".

    Returns
    -------
    matplotlib.figure.Figure
        A panel of box plots for each filling method.
    """
    if not (networks := _networks(results)):
        raise GlstError("Only networks have seeds. Add one to `models`.")
    scores = results.scores.set_index(["fill", "model"])[metric].sort_index()
    height = max(1.2, 0.28 * len(networks))
    names = [*map(spelt, results.fills)]
    figure, axes = style.panels(names, METRICS.get(metric, metric), height=height, sharex=False)
    for ax, fill in zip(axes, results.fills, strict=True):
        values = [scores.loc[[(fill, name)]].to_numpy() for name in networks]
        ax.boxplot(values, orientation="horizontal", whis=(0, 100), widths=0.6, manage_ticks=False)
        for place, own in enumerate(values, 1):
            ax.plot(own, np.full(len(own), place), ".", color=style.MODEL)
        ax.set_yticks(range(1, len(networks) + 1), map(spelt, networks))
        ax.set_ylim(len(networks) + 0.5, 0.5)
        ax.xaxis.set_major_locator(MaxNLocator(4))
    return figure


def plot_forecasts(results: StudyResults) -> Figure:
    """Plot the best model's forecasts and their errors on the test days.

    Parameters
    ----------
    results : StudyResults
        The result of `run_study`.

    Returns
    -------
    matplotlib.figure.Figure
        A panel of temperatures and a panel of errors, both in degC.
    """
    about, observed = results.best.about, results.observed().asfreq("D")
    forecast = results.forecasts[about.method.name, about.fill, about.method.seed].asfreq("D")
    names = [style.TEMPERATURE, "Forecast less observed (°C)"]
    figure, (upper, lower) = style.panels(names, columns=1, height=1.9, sharey=False)
    upper.plot(observed, ".", color=style.OBSERVED, ms=3, label="observed")
    upper.plot(forecast, color=style.MODEL, linewidth=1, label=spelt(about.method.name))
    lower.plot(forecast - observed, ".", color=style.MODEL, ms=3)
    _mark_dates(lower)
    style.legend(figure)
    return figure


def plot_partial_correlations(results: StudyResults) -> Figure:
    """Plot the partial correlation between each pair of variables.

    Parameters
    ----------
    results : StudyResults
        The result of `run_study`.

    Returns
    -------
    matplotlib.figure.Figure
        A matrix of values from -1 to 1. A star marks p < 0.05.
    """
    pairs = results.partial_correlations
    columns, rows = list(pairs.variable.unique()), list(pairs.other.unique())
    figure, ax = plt.subplots(figsize=(8, 6), layout="constrained")
    matrix = pairs.pivot(index="other", columns="variable", values="pcorr").loc[rows, columns]
    image = ax.imshow(matrix, cmap=colour_map("balance"), vmin=-1, vmax=1)
    for pair in pairs.dropna().itertuples():
        place = columns.index(pair.variable), rows.index(pair.other)
        star = "*" if pair.p < 0.05 else ""
        colour = "white" if abs(pair.pcorr) > 0.5 else "black"
        ax.text(*place, f"{pair.pcorr:z.2f}{star}", ha="center", va="center", color=colour, fontsize=9)
    ax.set_xticks(
        range(len(columns)), [style.plain(short(name)) for name in columns], rotation=35, ha="right"
    )
    ax.set_yticks(range(len(rows)), [style.plain(short(name)) for name in rows])
    ax.spines[:].set_visible(False)
    figure.colorbar(image, label="Partial correlation", shrink=0.7)
    return figure


def plot_partial_autocorrelation(results: StudyResults) -> Figure:
    """Plot the partial autocorrelation of the observed lake temperature.

    Parameters
    ----------
    results : StudyResults
        The result of `run_study`.

    Returns
    -------
    matplotlib.figure.Figure
        A bar for each lag in days, over a band that shows the level of noise.
    """
    table = results.partial_autocorrelation
    figure, [ax] = style.panels([""], "Lag (days)", "Partial autocorrelation")
    ax.fill_between(table.lag, -table.noise, table.noise, color=style.BASELINE, alpha=0.3, linewidth=0)
    ax.bar(table.lag, table.pacf, 0.4, color=style.MODEL)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _networks(results: StudyResults) -> list[str]:
    return [name for name in results.study.models if name in NETWORKS]


def _mark_dates(ax: Axes) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=7)
    ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
