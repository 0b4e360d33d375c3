"""The report's sections on the record of a single lake: its days, and its heatwaves."""

import numpy as np
import pandas as pd
import xarray as xr

from glst.climate.events import LEAST_BASELINE_YEARS, heatwaves
from glst.climate.means import lake_means
from glst.mesh.sampling import lake_nodes
from glst.period import YEAR_DAYS
from glst.report import style
from glst.report.page import Part, Section, Table, picture

_LAST_YEARS = 3
_WORST_YEARS = 5


def sections(cube: xr.Dataset) -> list[Section]:
    """None for a cube of several lakes."""
    if len(lake_nodes(cube)) > 1:
        return []
    lake = lake_means(cube).compute()
    return [_days(lake), _heatwaves(lake)]


def _days(lake: xr.Dataset) -> Section:
    last = lake.isel(lake=0, time=slice(-_LAST_YEARS * YEAR_DAYS, None))
    figure, [ax] = style.panels(lake.lake.values, y_label=style.TEMPERATURE, height=1.99)
    ax.plot(last.time, last.lst, color=style.MODEL, linewidth=1)
    if "lst_upper" in last:
        ax.fill_between(last.time, last.lst_lower, last.lst_upper, color=style.MODEL, alpha=0.25, linewidth=0)
    interval = ", with its 90% interval" if "lst_upper" in last else ""
    years = style.describe_years(last.time.dt.year.values)
    return Section("Record", [picture(figure, f"The lake's daily surface temperature in {years}{interval}.")])


def _heatwaves(lake: xr.Dataset) -> Section:
    parts: list[Part] = []
    if lake.sizes["time"] >= LEAST_BASELINE_YEARS * YEAR_DAYS:
        found = heatwaves(lake).isel(lake=0)
        names = {
            "days": "days",
            "events": "heatwaves",
            "max_intensity": "greatest excess over the normal (°C)",
        }
        yearly = pd.DataFrame({words: found[name].to_series() for name, words in names.items()}).dropna(
            subset="days"
        )
        if len(yearly):
            figure, [ax] = style.panels(lake.lake.values, y_label="Days in a heatwave", height=1.99)
            ax.bar(yearly.index, yearly.days, color=style.OBSERVED)
            caption = (
                "A heatwave is five days or more above the season's 90th percentile over the whole record."
            )
            worst = yearly.nlargest(_WORST_YEARS, "days").astype({"days": np.int64, "heatwaves": np.int64})
            table = worst.rename(index=str).reset_index()
            parts = [picture(figure, caption), Table(table, "The years with most days in a heatwave.")]
    return Section(
        "Heatwaves", parts, f"They need {LEAST_BASELINE_YEARS} whole years. Reconstruct a longer period."
    )
