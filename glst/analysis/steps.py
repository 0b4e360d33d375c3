"""Steps in the forcing. A change in a reanalysis's model or data leaves one, and it passes for a trend."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from glst.analysis.regression import first_coefficient

LEAST_YEARS = 10
CFSR_CHANGE = 2011
_CFSR_NAME = re.compile("cfs[_-]?(r|v2)", re.I)  # a bare `cfs` is also the name of file systems
_LEAST_SIDE_YEARS = 3
_FALSE_ALARMS = 0.05  # the chance of any, over all lakes, variables and years


def find_steps(lake_means: Mapping[str, pd.DataFrame], source: str = "") -> dict[int, list[str]]:
    """What steps at the start of which years, in daily tables of each lake's mean forcing.

    Each series of annual means is given a trend and its likeliest step. CFSR's change is known, so for a
    `source` of that name it is always listed. For any other, 2011 is tested less strictly than other years.
    """
    daily = pd.concat(lake_means, axis=1)
    steps: dict[int, list[str]] = {}
    if _CFSR_NAME.search(source) and daily.index[0].year < CFSR_CHANGE <= daily.index[-1].year:
        steps[CFSR_CHANGE] = ["CFSv2 takes over from CFSR"]
    by_year = daily.groupby(daily.index.year)
    annual = by_year.mean()[by_year.size() >= 365]
    if len(annual) < LEAST_YEARS:
        return steps
    years, values = annual.index.to_numpy(), annual.to_numpy().T
    candidates = years[_LEAST_SIDE_YEARS : 1 - _LEAST_SIDE_YEARS]
    fits = [
        first_coefficient(values, np.column_stack([years >= year, years]), LEAST_YEARS) for year in candidates
    ]
    chances = np.array([fit.p_value for fit in fits]) * len(values)
    chances *= np.where(candidates == CFSR_CHANGE, 2, 2 * len(candidates))[:, None]
    sizes = np.array([fit.value for fit in fits])
    for column, (lake, variable) in enumerate(annual.columns):
        best = chances[:, column].argmin()
        if chances[best, column] < _FALSE_ALARMS:
            steps.setdefault(int(candidates[best]), []).append(
                f"{variable} {sizes[best, column]:+.3g} in {lake}"
            )
    return dict(sorted(steps.items()))
