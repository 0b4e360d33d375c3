"""The report's sections on the cube alone: seasons, the change between two periods, and trends."""

from typing import NamedTuple

import dask
import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.climatology import ANNUAL, SEASONS, seasonal_means
from glst.climate.means import area_means
from glst.climate.series import step_years
from glst.climate.trends import ALL_SEASONS, change_of_means, trend_of_means
from glst.cluster import compute
from glst.cluster.progress import gather
from glst.forcing.steps import LEAST_YEARS
from glst.period import Period
from glst.report.comparisons import shared_seasons
from glst.report.histories import plot_years
from glst.report.many_lakes import MOST_LISTED, spread
from glst.report.maps import plot_change, plot_seasons, plot_trend
from glst.report.page import Part, Section, Table, Text, picture, with_interval
from glst.report.style import describe_years, reference_label, spoken
from glst.validation.error_sums import PERIODS
from glst.validation.validate import Validation

REGIME_SHIFT = 1998  # the first year after the Great Lakes' sudden warming
_LEAST_SIDE_YEARS = 3
_MARKS = (
    "Dots mark where it is not significant, "
    "with autocorrelation allowed for and false discoveries held to 5%. "
    "Crosses mark where a step in the forcing could explain it."
)
_TABLE_MARKS = "Brackets are 95% intervals. * significant; † a step in the forcing could explain it."


class Seasons(NamedTuple):
    """A cube's seasonal means. The sections share them, so that the cube is read only once."""

    cube: xr.Dataset
    nodes: xr.DataArray  # means (year, season, node), of the seasons that are ever whole
    lakes: xr.DataArray

    @classmethod
    def of(cls, cube: xr.Dataset) -> "Seasons":
        lazy = seasonal_means(cube, seasons=ALL_SEASONS)
        [nodes] = gather(compute([lazy.data]), "Averaging seasons")
        means = lazy.copy(data=nodes)
        means = means.isel(season=means.notnull().any(["year", "node"]).values)
        return cls(cube, means, area_means(means, cube))

    @property
    def years(self) -> np.ndarray:
        return self.nodes.year.values[self.nodes.notnull().any(["season", "node"]).values]

    @property
    def is_mapped(self) -> bool:
        return "face_nodes" in self.cube.variables


def climatology(seasons: Seasons) -> Section:
    """The section on each season's mean temperature."""
    parts: list[Part] = []
    if len(seasons.years):
        years = describe_years(seasons.years)
        if seasons.is_mapped:
            maps = seasons.nodes.drop_sel(season=ANNUAL, errors="ignore").mean("year")
            parts.append(picture(plot_seasons(maps, seasons.cube), f"Mean of each whole season, {years}."))
        table = pd.DataFrame(seasons.lakes.mean("year").transpose("lake", ...).to_pandas())
        caption = f"Lake-wide means (°C), {years}."
        parts.append(
            spread(table, caption) if len(table) > MOST_LISTED else Table(table.reset_index(), caption)
        )
    return Section("Seasons", parts, "The cube has no whole season. Reconstruct a longer period.")


def change(seasons: Seasons, validation: Validation, split: int | None) -> Section:
    """The section on the change between the years before `split` and the years from `split` on."""
    years = seasons.years
    if split is None and len(years):
        has_shift = min((years < REGIME_SHIFT).sum(), (years >= REGIME_SHIFT).sum()) >= _LEAST_SIDE_YEARS
        split = REGIME_SHIFT if has_shift else int(years[len(years) // 2])
    steps = step_years(seasons.cube)
    parts: list[Part] = []
    found = _change(seasons.lakes, split or 0, steps)
    if found:
        parts.append(_by_lake(found[1], "change", f"Change in the lake-wide mean (°C), {found[0]}."))
    if found and split and seasons.is_mapped and (own := _change(seasons.nodes, split, steps)):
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


def trends(seasons: Seasons) -> Section:
    """The section on trends."""
    enough = (seasons.lakes.count("year") >= LEAST_YEARS).any("lake").values
    if not enough.any():
        return Section(
            "Trends", [], f"They need {LEAST_YEARS} whole seasons or more. Reconstruct a longer period."
        )
    steps, years = step_years(seasons.cube), describe_years(seasons.years)
    lakes = _compute_locally(trend_of_means(seasons.lakes.isel(season=enough), steps))
    season = next(each for each in (ANNUAL, "JJA", *SEASONS) if each in lakes.season)
    found = (
        f"The check found {seasons.cube.attrs['forcing_steps']}."
        if steps
        else "The check found none, but it cannot detect small ones."
    )
    caption = f"Lake-wide {season} means. A solid line is a significant trend that no step explains"
    caption += "; dotted lines are steps in the forcing." if steps else "."
    parts: list[Part] = [
        Text(
            "A trend here is the model's response to the trend in its forcing, "
            f"which was checked for steps. {found}"
        ),
        picture(plot_years(seasons.lakes.sel(season=season), lakes.sel(season=season)), caption),
        _by_lake(lakes, "slope", f"Trend in the lake-wide mean (°C per decade), {years}."),
    ]
    if seasons.is_mapped:
        nodes = _compute_locally(trend_of_means(seasons.nodes.isel(season=enough), steps))
        parts.append(picture(plot_trend(nodes, seasons.cube), f"Trend, {years}. {_MARKS}"))
    return Section("Trends", parts)


def _compute_locally(small: xr.Dataset) -> xr.Dataset:
    with dask.config.set(scheduler="synchronous"):
        return small.compute()


def _change(means: xr.DataArray, split: int, steps: list[int]) -> tuple[str, xr.Dataset] | None:
    """The two periods in words, and the result; None if either has too few years."""
    years = means.year.values[means.notnull().any([dim for dim in means.dims if dim != "year"]).values]
    sides = years[years < split], years[years >= split]
    if min(map(len, sides)) < _LEAST_SIDE_YEARS:
        return None
    before, after = (Period.parse(f"{side[0]}/{side[-1]}") for side in sides)
    result = _compute_locally(change_of_means(means, before, after, steps))
    return (
        (f"{describe_years(sides[1])} less {describe_years(sides[0])}", result)
        if result.change.count()
        else None
    )


def _marks(significant: bool, step_could_explain: bool) -> str:
    if not significant:
        return ""
    return "*†" if step_could_explain else "*"


def _by_lake(result: xr.Dataset, name: str, caption: str) -> Table:
    if result.sizes["lake"] > MOST_LISTED:
        return spread(pd.DataFrame(result[name].transpose("lake", "season").to_pandas()), caption)
    rows = result.to_dataframe(["lake", "season"])
    cells = [
        with_interval(value, value - margin, value + margin) + _marks(significant, stepped)
        for value, margin, significant, stepped in rows[
            [name, "margin", "significant", "step_could_explain"]
        ].itertuples(index=False)
    ]
    return Table(pd.Series(cells, rows.index).unstack(sort=False).reset_index(), f"{caption} {_TABLE_MARKS}")
