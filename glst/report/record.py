"""The report's section on the daily record of a single lake."""

import xarray as xr

from glst.climate.means import lake_means
from glst.mesh.sampling import lake_nodes
from glst.period import YEAR_DAYS
from glst.report import style
from glst.report.page import Section, picture

_LAST_YEARS = 3


def sections(cube: xr.Dataset) -> list[Section]:
    """None for a cube of several lakes."""
    if len(lake_nodes(cube)) > 1:
        return []
    return [_days(lake_means(cube.isel(time=slice(-_LAST_YEARS * YEAR_DAYS, None))).compute())]


def _days(lake: xr.Dataset) -> Section:
    last = lake.isel(lake=0)
    figure, [ax] = style.panels(lake.lake.values, y_label=style.TEMPERATURE, height=1.99)
    ax.plot(last.time, last.lst, color=style.MODEL, linewidth=1)
    if "lst_upper" in last:
        ax.fill_between(last.time, last.lst_lower, last.lst_upper, **style.BAND)
    interval = ", with its 90% interval" if "lst_upper" in last else ""
    years = style.describe_years(last.time.dt.year.values)
    return Section("Record", [picture(figure, f"The lake's daily surface temperature in {years}{interval}.")])
