"""The report's sections on the cube alone: seasons, the change between two periods, and trends."""

from collections.abc import Collection

import pandas as pd
import xarray as xr

from glst.climate.climatology import ANNUAL
from glst.climate.model_error import ModelError
from glst.climate.series import step_years
from glst.climate.summary import Climate
from glst.climate.trends import change_of_means, trend_of_means
from glst.forcing.steps import LEAST_YEARS
from glst.period import Period
from glst.report.comparisons import shared_seasons
from glst.report.histories import plot_years
from glst.report.many_lakes import MOST_LISTED, spread
from glst.report.maps import plot_change, plot_seasons, plot_trend
from glst.report.page import Part, Section, Table, Text, picture, with_interval
from glst.report.style import describe_years, reference_label, spoken
from glst.validation.error_sums import PERIODS
from glst.validation.trend_checks import doubted_trends
from glst.validation.validate import Validation

REGIME_SHIFT = 1998  # the first year after the Great Lakes' sudden warming
_LEAST_SIDE_YEARS = 3
_MOST_LAKES_DRAWN = 6
_MARKS = (
    "Dots mark where it is not significant, "
    "with autocorrelation allowed for and false discoveries held to 5%. "
    "Crosses mark where a step in the forcing could explain it."
)
_TABLE_MARKS = (
    "Brackets are 95% intervals. * Significant, with false discoveries among the lakes held to 5%; so an "
    "interval that leaves out 0 may have no star. † A step in the forcing could explain it."
)


def climatology(seasons: Climate) -> Section:
    """The section on each season's mean temperature."""
    parts: list[Part] = []
    if len(seasons.years):
        years = describe_years(seasons.years)
        if seasons.is_mapped:
            maps = seasons.nodes.drop_sel(season=ANNUAL, errors="ignore").mean("year")
            parts.append(picture(plot_seasons(maps, seasons.cube), f"Mean of each whole season, {years}."))
        table = pd.DataFrame(seasons.lakes.mean("year").transpose("lake", ...).to_pandas())
        caption = f"Lake-wide means (°C){_of_scenario(seasons)}, {years}."
        parts.append(
            spread(table, caption) if len(table) > MOST_LISTED else Table(table.reset_index(), caption)
        )
    return Section("Seasons", parts, "The cube has no whole season. Reconstruct a longer period.")


def change(seasons: Climate, validation: Validation, split: int | None) -> Section:
    """The section on the change between the years before `split` and the years from `split` on."""
    years = seasons.years
    if split is None and len(years):
        has_shift = min((years < REGIME_SHIFT).sum(), (years >= REGIME_SHIFT).sum()) >= _LEAST_SIDE_YEARS
        split = REGIME_SHIFT if has_shift else int(years[len(years) // 2])
    steps = step_years(seasons.cube)
    parts: list[Part] = []
    found = _change(seasons.lakes, split or 0, steps, seasons.error_of_lakes)
    if found:
        parts.append(
            table_by_lake(
                found[1], "change", f"Change in the lake-wide mean (°C){_of_scenario(seasons)}, {found[0]}."
            )
        )
    if (
        found
        and split
        and seasons.is_mapped
        and (own := _change(seasons.nodes, split, steps, ModelError.of(seasons.cube)))
    ):
        maps: list[Part] = [
            picture(plot_change(own[1], seasons.cube), f"Change in the cube, {own[0]}. {_MARKS}")
        ]
        for name in validation.seasons:
            shared = shared_seasons(validation, name, PERIODS)
            if (model := _change(shared.model, split, steps)) and (
                observed := _change(shared.observed, split, [])
            ):
                figure = plot_change({"glst": model[1], reference_label(name): observed[1]}, seasons.cube)
                maps.append(
                    picture(figure, f"The cube and {spoken(name)} on the days that they share, {model[0]}.")
                )
        parts = [*maps, *parts]
    return Section(
        "Change between periods", parts, f"It needs {_LEAST_SIDE_YEARS} years or more in each of two periods."
    )


def trends(seasons: Climate, checks: pd.DataFrame) -> Section:
    """The section on trends. `checks` is a validation's `trend_checks`."""
    if (lakes := seasons.seasonal_trends) is None:
        return Section(
            "Trends", [], f"They need {LEAST_YEARS} whole seasons or more. Reconstruct a longer period."
        )
    steps, years = step_years(seasons.cube), describe_years(seasons.years)
    found = (
        f"The check found {seasons.cube.attrs['forcing_steps']}."
        if steps
        else "The check found none, but it cannot detect small ones."
    )
    error = (
        "Its interval includes the model's own error."
        if seasons.error_of_lakes
        else "This model has no interval, so its own error is not included."
    )
    caption = "Lake-wide means, with 95% bands. A solid line is a significant trend that no step explains"
    caption += "; dotted lines are steps in the forcing." if steps else "."
    some = {"lake": slice(_MOST_LAKES_DRAWN)}
    parts: list[Part] = [
        Text(
            "A trend here is the model's response to the trend in its forcing, which was checked for "
            f"steps. {found} {error}"
        ),
        picture(plot_years(seasons.lakes.sel(season=lakes.season).isel(some), lakes.isel(some)), caption),
        table_by_lake(
            lakes,
            "slope",
            f"Trend in the lake-wide mean (°C per decade){_of_scenario(seasons)}, {years}.",
            doubted_trends(checks),
        ),
    ]
    if seasons.is_mapped:
        nodes = trend_of_means(
            seasons.nodes.sel(season=lakes.season), steps, error=ModelError.of(seasons.cube)
        )
        parts.append(picture(plot_trend(nodes, seasons.cube), f"Trend, {years}. {_MARKS}"))
    return Section("Trends", parts)


def _of_scenario(seasons: Climate) -> str:
    return " in the scenario" if seasons.cube.attrs.get("scenario") else ""


def _change(
    means: xr.DataArray, split: int, steps: list[int], error: ModelError | None = None
) -> tuple[str, xr.Dataset] | None:
    """The two periods in words, and the result; None if either has too few years."""
    years = means.year.values[means.notnull().any([dim for dim in means.dims if dim != "year"]).values]
    sides = years[years < split], years[years >= split]
    if min(map(len, sides)) < _LEAST_SIDE_YEARS:
        return None
    before, after = (Period.parse(f"{side[0]}/{side[-1]}") for side in sides)
    result = change_of_means(means, before, after, steps, error=error)
    return (
        (f"{describe_years(sides[1])} less {describe_years(sides[0])}", result)
        if result.change.count()
        else None
    )


def _marks(significant: bool, step_could_explain: bool) -> str:
    if not significant:
        return ""
    return "*†" if step_could_explain else "*"


def table_by_lake(
    result: xr.Dataset, name: str, caption: str, doubted: Collection[tuple[str, str]] = ()
) -> Table:
    """A result on (lake, season), with its intervals and marks. A reference disagrees with the `doubted`."""
    if result.sizes["lake"] > MOST_LISTED:
        return spread(pd.DataFrame(result[name].transpose("lake", "season").to_pandas()), caption)
    rows = result.to_dataframe(["lake", "season"])
    cells = [
        with_interval(value, value - margin, value + margin) + _marks(significant, stepped)
        for value, margin, significant, stepped in rows[
            [name, "margin", "significant", "step_could_explain"]
        ].itertuples(index=False)
    ]
    cells = [text + "‡" * (place in doubted) for text, place in zip(cells, rows.index, strict=True)]
    caption += f" {_TABLE_MARKS}" + " ‡ Observations disagree: see the next section." * bool(doubted)
    return Table(pd.Series(cells, rows.index).unstack(sort=False).reset_index(), caption)
