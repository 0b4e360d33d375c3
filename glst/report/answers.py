"""The report's sections on trends against observations, on events, on a scenario and on the weather."""

from collections.abc import Iterator

import pandas as pd

from glst.climate.summary import Climate
from glst.errors import listed
from glst.report import style
from glst.report.climate import table_by_lake
from glst.report.histories import plot_years
from glst.report.many_lakes import MOST_LISTED, spread
from glst.report.maps import plot_response
from glst.report.page import Part, Section, Table, Text, cell, picture, with_interval

_MOST_PANELS = 6
_EVENTS = {
    "heatwave_days": "days in a heatwave",
    "spring_day": "spring day of 4 °C",
    "autumn_day": "autumn day of 4 °C",
    "warm_days": "days above 4 °C",
}


def disagreements(checks: pd.DataFrame) -> Iterator[Part]:
    """For the opening summary: the references whose trends the cube does not follow."""
    for reference, rows in checks[checks.drifts | checks.steps].groupby("reference", sort=False):
        worst = rows.loc[rows.drift.abs().idxmax()]
        where = [f"{place} ({', '.join(own.season)})" for place, own in rows.groupby("place", sort=False)]
        words = (
            f"The cube's trends disagree with those of {style.spoken(str(reference))} in {listed(where, 6)}. "
            f"At worst, in {worst.place} in {worst.season} of {worst.first_year}-{worst.last_year}, the "
            f"cube has {worst.cube_slope:+.2f} °C per decade and the observations "
            f"{worst.observed_slope:+.2f}."
        )
        if rows.steps.any():
            year = rows.step_year[rows.steps].mode()[0]
            size = rows.step[rows.steps & (rows.step_year == year)].mean()
            words += f" The cube's error steps by {size:+.2f} °C in {year}."
        yield Text(f"{words} Either the forcing or the observations may be at fault.", "warning")


def trend_checks(checks: pd.DataFrame) -> Section:
    """Each long reference's trend, beside the cube's on the same days."""
    title = "Trends against observations"
    if checks.empty:
        return Section(title, [], "No reference covers ten years, so the trends are not checked.")

    def bounded(value: str, margin: str) -> list[str]:
        return [
            with_interval(mid, mid - half, mid + half)
            for mid, half in zip(rows[value], rows[margin], strict=True)
        ]

    rows = checks.sort_values(["reference", "place"], kind="stable")
    if rows.place.nunique() > MOST_LISTED:
        rows = rows[rows.drifts | rows.steps]
    columns = {
        "reference": rows.reference,
        "place": rows.place,
        "season": rows.season,
        "years": rows.first_year.astype(str) + "\N{EN DASH}" + rows.last_year.astype(str),
        "observed": bounded("observed_slope", "observed_margin"),
        "cube": bounded("cube_slope", "cube_margin"),
        "drift": [
            text + "*" * marked
            for text, marked in zip(bounded("drift", "drift_margin"), rows.drifts, strict=True)
        ],
        "step": [f"{cell(row.step)} in {row.step_year}" if row.steps else "" for row in rows.itertuples()],
    }
    caption = (
        "Trends in °C per decade on the days that both have, with 95% intervals. Drift is the trend of "
        "the cube less the observations. A drift has a star, and a step is listed, if it is significant "
        "with false discoveries held to 5%. Of many lakes, only those are listed. trend_checks.csv has all. "
        "In a run with a scenario, these are the trends of the unchanged weather."
    )
    return Section(title, [Table(pd.DataFrame(columns), caption, labels=4)])


def events(climate: Climate) -> Section:
    """Heatwaves, and the dates on which the water crosses 4 degC."""
    title, names = "Heatwaves and the dates of 4 °C", [name for name in _EVENTS if name in climate.events]
    if not names:
        return Section(
            title, [], "They need whole years, and heatwaves need ten. Reconstruct a longer period."
        )
    means = climate.events[names].mean("year").reset_coords(drop=True).to_dataframe().rename(columns=_EVENTS)
    caption = (
        "Means over the years. Days are counted from 1 January. A heatwave is five days or more above the "
        "season's 90th percentile over the whole record. climate.csv has each year."
    )
    parts: list[Part] = [
        spread(means, caption) if len(means) > MOST_LISTED else Table(means.reset_index(), caption)
    ]
    trends, some = climate.event_trends, {"lake": slice(_MOST_PANELS)}
    if trends is None:
        return Section(title, parts)
    shown = trends.sel(quantity=names).assign_coords(quantity=[_EVENTS[name] for name in names])
    parts.append(table_by_lake(shown.rename(quantity="season"), "slope", "Trends, in days per decade."))
    for name in (each for each in ("heatwave_days", "warm_days") if each in names):
        figure = plot_years(climate.events[name].isel(some), trends.sel(quantity=name).isel(some))
        parts.append(picture(figure, f"The {_EVENTS[name]} in each year, with the trend and its 95% band."))
    return Section(title, parts)


def response(scenario: Climate, control: Climate) -> Section:
    """What a scenario changes, by season."""
    change = (scenario.lakes - control.lakes).mean("year")
    table = pd.DataFrame(change.transpose("lake", ...).to_pandas())
    for name, words in {"warm_days": "days above 4 °C", "ice_days": "days of ice"}.items():
        if name in scenario.events and name in control.events:
            table[words] = (scenario.events[name] - control.events[name]).mean("year").to_series()
    cube = scenario.cube
    if "extrapolation_margin" in cube.coords:
        table["± (°C)"] = cube.extrapolation_margin.mean("time").to_series()
    caption = (
        f"The scenario ({cube.scenario}) less the same model on the unchanged weather, in °C unless it is "
        "in days. Any ± is what the model's extrapolation adds to the 90% interval."
    )
    parts: list[Part] = [
        spread(table, caption) if len(table) > MOST_LISTED else Table(table.reset_index(), caption)
    ]
    maps = (scenario.nodes - control.nodes).drop_sel(season="annual", errors="ignore").mean("year")
    if scenario.is_mapped and maps.count():
        parts.append(picture(plot_response(maps, cube), "The mean response in each season."))
    return Section(
        "Response to the scenario", parts, "The cube has no whole season. Reconstruct a longer period."
    )


def importance(table: pd.DataFrame | None) -> Section:
    """How much worse the model does without each variable."""
    if table is None or table.empty:
        return Section(
            "Which weather matters", [], "It needs a `test` period, and forcing of several variables."
        )
    wide = table.pivot_table("increase", ["lake", "season", "rmse"], "variable", sort=False).reset_index()
    caption = (
        "The RMSE on the test years in °C, and how much it rises when one variable is replaced by its "
        "normal. Variables that move together can stand in for each other, so a small rise does not show "
        "that the lake is indifferent to that variable."
    )
    return Section("Which weather matters", [Table(wide.rename(columns={"rmse": "RMSE"}), caption, labels=2)])
