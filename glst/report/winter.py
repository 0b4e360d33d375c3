"""The report's section on ice."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import xarray as xr

from glst.climate.ice import ice_dates
from glst.climate.means import lake_means
from glst.climate.trends import trend
from glst.forcing.steps import LEAST_YEARS
from glst.mesh.sampling import lake_nodes
from glst.period import YEAR_DAYS
from glst.report import style
from glst.report.many_lakes import MOST_LISTED, spread
from glst.report.page import Part, Section, Table, Text, picture, with_interval
from glst.validation.ice import IceValidation

_LAST_WINTERS = 5
_MOST_PANELS = 6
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


def winter(cube: xr.Dataset, validation: IceValidation | None) -> Section:
    """The ice's scores, its last winters, and its dates."""
    if "ice_concentration" not in cube:
        return Section("Winter", [], "Give the run `ice`, with two charted winters or more in `train`.")
    parts: list[Part] = [
        Text(words.format(cube.attrs[key])) for key, words in _NOTES.items() if cube.attrs.get(key)
    ]
    means = lake_means(cube)
    cover = means.ice_concentration
    shown = means.drop_vars(name for name in means if "ice" not in str(name)).isel(lake=slice(_MOST_PANELS))
    if len(lake_nodes(cube)) <= MOST_LISTED:
        shown = shown.compute()
        cover = shown.ice_concentration if means.sizes["lake"] <= _MOST_PANELS else cover
    dates = ice_dates(cover.assign_attrs(units="%")).compute()
    if validation is not None and len(validation.scores):
        parts.append(_scores(validation.scores))
        shown = validation.series.isel(lake=slice(_MOST_PANELS))
        shown = shown.sel(time=slice(None, shown.time[shown.observed.notnull().any("lake")][-1]))
    if dates.duration.count() and not dates.greatest_cover.max() and validation is None:
        return Section("Winter", [*parts, Text("No winter has ice.")])
    return Section("Winter", [*parts, _last_winters(shown.compute()), *_dates(dates)])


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
            band: dict[str, Any] = {
                "color": style.MODEL,
                "alpha": 0.25,
                "linewidth": 0,
                "label": "90% interval",
            }
            ax.fill_between(own.time, own.ice_lower, own.ice_upper, **band)
        if "observed" in own:
            ax.plot(own.time, own.observed, ".", color=style.OBSERVED, markersize=1.5, label="Charts")
        ax.set_ylim(-3, 103)
    style.legend(figure)
    return picture(figure, f"The lake-wide ice cover in {style.describe_years(last.time.dt.year.values)}.")


def _dates(dates: xr.Dataset) -> Iterator[Part]:
    if not dates.duration.count():
        return
    some = dates.isel(lake=slice(_MOST_PANELS))
    figure, axes = style.panels(some.lake.values, y_label="Days with 15% of ice or more")
    for index, ax in enumerate(axes):
        ax.bar(some.year, some.duration.isel(lake=index), color=style.MODEL)
        ax.xaxis.get_major_locator().set_params(integer=True, nbins=5)  # type: ignore[call-arg]
    yield picture(figure, "The duration of ice in each winter, by the year in which its middle falls.")
    usual = dates[["freeze_up_day", "break_up_day", "duration", "greatest_cover"]].to_dataframe()
    usual = usual.groupby("lake", sort=False)
    table = pd.DataFrame(
        {
            "winters with ice (%)": usual.duration.agg(lambda own: 100 * (own.dropna() > 0).mean()),
            "mean duration (days)": usual.duration.mean(),
            "mean greatest cover (%)": usual.greatest_cover.mean(),
        }
    )
    found = (
        trend(dates.duration).compute(scheduler="synchronous") if dates.sizes["year"] >= LEAST_YEARS else None
    )
    heading = "trend of the duration (days per decade)"
    if len(table) > MOST_LISTED:
        yield spread(
            table if found is None else table.assign(**{heading: found.slope.values}),
            "The winters of all lakes.",
        )
        return
    for words, name in {"median break-up": "break_up_day", "median freeze-up": "freeze_up_day"}.items():
        table.insert(
            0,
            words,
            (pd.Timestamp("2000-12-31") + pd.to_timedelta(usual[name].median(), "D")).dt.strftime("%d %b"),
        )
    if found is not None:
        ends = zip(found.slope.values, found.margin.values, strict=True)
        table[heading] = [with_interval(slope, slope - margin, slope + margin, 1) for slope, margin in ends]
    yield Table(
        table.reset_index(), "The dates are of the winters that had ice. A trend has its 95% interval."
    )
