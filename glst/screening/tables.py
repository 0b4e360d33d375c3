"""Screen one lake's table of water and weather, as Air2water and the forecast study use it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from glst.screening.listing import FORCING, TARGET, Rejected, combined
from glst.screening.observations import screen_water
from glst.screening.weather import screen_weather


def screen_table(
    table: pd.DataFrame, water_columns: Sequence[str], freezing_point: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Take the faulty values out of a table.

    Parameters
    ----------
    table : pandas.DataFrame
        A row for every day, and a column for each variable, in canonical names and units.
    water_columns : sequence of str
        The columns of water temperature. The others are weather.
    freezing_point : float
        In degC. Colder water that is kept is the top of the ice, and counts as this.

    Returns
    -------
    kept : pandas.DataFrame
        The table, with NaN for each rejected value.
    rejected : pandas.DataFrame
        Those values, as in screened.csv.
    """
    days, kept, lists = pd.DatetimeIndex(table.index), table.copy(), []
    for name in map(str, table):
        values = table[name].to_numpy(np.float32)[None]
        if name in water_columns:
            found = {name: Rejected.among(values, screen_water(values, days, freezing_point).reasons)}
            kept[name] = kept[name].clip(lower=freezing_point)
        else:
            found = screen_weather(values[..., None], [name])
        for rejected in found.values():
            kept.loc[days[rejected.days], name] = np.nan
            lists.append(rejected.listed(TARGET if name in water_columns else FORCING, [""], days, name))
    return kept, combined(lists)
