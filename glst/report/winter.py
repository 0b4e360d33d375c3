"""The report's section on ice."""

from collections.abc import Iterator

import pandas as pd
import xarray as xr

from glst.climate.means import lake_means
from glst.climate.summary import Climate
from glst.cube.variables import ICE_VARIABLES
from glst.mesh.sampling import lake_nodes
from glst.mesh.subsets import within_lakes
from glst.period import YEAR_DAYS
from glst.report import style
from glst.report.climate import table_by_lake
from glst.report.histories import plot_years
from glst.report.many_lakes import MOST_LISTED, spread
from glst.report.page import Part, Section, Table, Text, picture
from glst.validation.ice import IceValidation

_LAST_WINTERS = 5
_MOST_PANELS = 6
_WORDS = {"freeze_up_day": "freeze-up", "break_up_day": "break-up", "ice_days": "duration"}
_YEARLY = [*_WORDS, "greatest_ice_cover"]
_SCORES = {
    "rmse": "RMSE (points)",
    "brier": "Brier score",
    "in_90": "share in the 90% interval",
    "freeze_up_mae": "error of freeze-up (days)",
    "break_up_mae": "error of break-up (days)",
}
_NOTES = {
    "ice_from_size_alone": "These lakes have no chart, so their ice rests on weather, depth and area: {}.",
    "ice_pattern_assumed": "These lakes have no ice maps, so shallow and nearshore water is assumed to "
    "freeze first: {}.",
    "ice_observations": "The ice holds observations ({}). The scores are those of the model alone, and a "
    "trend may come from a change in the charts.",
}


def winter(climate: Climate, validation: IceValidation | None) -> Section:
    """The ice's scores, its last winters, and its dates."""
    cube = climate.cube
    if "ice_concentration" not in cube:
        return Section("Winter", [], "Give the run `ice`, with two charted winters or more in `train`.")
    parts: list[Part] = [
        Text(words.format(cube.attrs[key])) for key, words in _NOTES.items() if cube.attrs.get(key)
    ]
    if validation is not None and len(validation.scores):
        parts.append(_scores(validation.scores))
    if validation is not None and not cube.attrs.get("scenario"):
        shown = validation.series.isel(lake=slice(_MOST_PANELS))
        shown = shown.sel(time=slice(None, shown.time[shown.observed.notnull().any("lake")][-1]))
    elif "greatest_ice_cover" in climate.events and not climate.events.greatest_ice_cover.max():
        return Section("Winter", [*parts, Text("No winter has ice.")])
    else:
        some = within_lakes(cube, list(lake_nodes(cube))[:_MOST_PANELS])
        means = lake_means(some.isel(time=slice(-_LAST_WINTERS * YEAR_DAYS, None)))
        shown = means[[name for name in ICE_VARIABLES if name in means]].compute()
    return Section("Winter", [*parts, _last_winters(shown), *_dates(climate)])


def _scores(scores: pd.DataFrame) -> Table:
    caption = (
        "The lake-wide cover against the charts, on days whose normal cover is 1% or more. The Brier score "
        "is that of a cover of 15% or more, and 0 is best. Dates are scored by their mean absolute error."
    )
    if (count := scores.lake.nunique()) > _MOST_PANELS:
        scores = scores.groupby(["period", "model"], sort=False)[list(_SCORES)].mean().reset_index()
        scores.insert(0, "lake", f"mean of up to {count:,}")
    return Table(scores[["lake", "period", "model", *_SCORES]].rename(columns=_SCORES), caption, labels=3)


def _last_winters(series: xr.Dataset) -> Part:
    last = series.isel(time=slice(-_LAST_WINTERS * YEAR_DAYS, None))
    figure, axes = style.panels(last.lake.values, y_label="Ice cover (%)", columns=1, height=1.3)
    for index, ax in enumerate(axes):
        own = last.isel(lake=index)
        ax.plot(own.time, own.ice_concentration, color=style.MODEL, linewidth=1, label="glst")
        if "ice_upper" in own:
            ax.fill_between(own.time, own.ice_lower, own.ice_upper, **style.BAND, label="90% interval")
        if "observed" in own:
            ax.plot(own.time, own.observed, ".", color=style.OBSERVED, markersize=1.5, label="Charts")
        ax.set_ylim(-3, 103)
    style.legend(figure)
    return picture(figure, f"The lake-wide ice cover in {style.describe_years(last.time.dt.year.values)}.")


def _dates(climate: Climate) -> Iterator[Part]:
    if "ice_days" not in climate.events:
        return
    winters = (
        climate.events.reset_coords(drop=True)
        .to_dataframe()
        .reindex(columns=_YEARLY)
        .groupby("lake", sort=False)
    )
    table = pd.DataFrame(
        {
            "winters with ice (%)": winters.ice_days.agg(lambda own: 100 * (own.dropna() > 0).mean()),
            "mean duration (days)": winters.ice_days.mean(),
            "mean greatest cover (%)": winters.greatest_ice_cover.mean(),
        }
    )
    if len(table) > MOST_LISTED:
        yield spread(table, "The winters of all lakes.")
    else:
        for words, name in {"median break-up": "break_up_day", "median freeze-up": "freeze_up_day"}.items():
            dates = pd.Timestamp("2000-12-31") + pd.to_timedelta(winters[name].median(), "D")
            table.insert(0, words, dates.dt.strftime("%d %b"))
        yield Table(table.reset_index(), "The dates are of the winters that had ice.")
    trends, some = climate.event_trends, {"lake": slice(_MOST_PANELS)}
    of_days = None if trends is None else trends.sel(quantity="ice_days").isel(some)
    caption = "The days with 15% of ice or more, by the year in which the winter's middle falls."
    yield picture(plot_years(climate.events.ice_days.isel(some), of_days), caption)
    if trends is not None:
        shown = trends.sel(quantity=[name for name in _YEARLY[:3] if name in trends.quantity])
        labels = [_WORDS[name] for name in shown.quantity.values]
        yield table_by_lake(
            shown.assign_coords(quantity=labels).rename(quantity="season"),
            "slope",
            "Trends, in days per decade.",
        )
