"""Steps in the forcing. A change in a reanalysis's model or data leaves one, and it passes for a trend."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from glst.statistics.regression import first_coefficient

LEAST_YEARS = 10
CFSR_CHANGE = 2011
_YEARS_PER_BEND = 30  # the trend may change its curvature this often, as that of a scenario does
_LEAST_SIDE_YEARS = 3
_FALSE_ALARMS = 0.05  # the chance of any, over all lakes, variables and years


def find_steps(lake_means: Mapping[str, pd.DataFrame], product: str = "") -> dict[int, list[str]]:
    """Find the years at whose start the forcing steps.

    Each series of annual means is fitted with a smooth curve and its likeliest step. A straight line would
    not do, since warming that speeds up would pass for a step.

    Parameters
    ----------
    lake_means
        For each lake, its mean forcing: a row for each day and a column for each variable.
    product
        The forcing's attribute `product`. CFSR's change in 2011 is known, so for "cfsr" it is always listed.
        For any other product, 2011 is tested less strictly than other years.

    Returns
    -------
    dict
        For each year with a step, which variables step, by how much, and in which lakes.
    """
    daily = pd.concat(lake_means, axis=1)
    steps: dict[int, list[str]] = {}
    if product == "cfsr" and daily.index[0].year < CFSR_CHANGE <= daily.index[-1].year:
        steps[CFSR_CHANGE] = ["CFSv2 takes over from CFSR"]
    by_year = daily.groupby(daily.index.year)
    annual = by_year.mean()[by_year.size() >= 365]
    if len(annual) < LEAST_YEARS:
        return steps
    years, values = annual.index.to_numpy(), annual.to_numpy().T
    candidates = years[_LEAST_SIDE_YEARS : 1 - _LEAST_SIDE_YEARS]
    curve = _smooth_curves(years)
    fits = [
        first_coefficient(values, np.column_stack([years >= year, curve]), LEAST_YEARS) for year in candidates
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


def _smooth_curves(years: np.ndarray) -> np.ndarray:
    """Legendre polynomials (year, term) without the constant: a line, and one more for every 30 years."""
    scaled = np.interp(years, years[[0, -1]], [-1, 1])
    return np.polynomial.legendre.legvander(scaled, 1 + round(len(years) / _YEARS_PER_BEND))[:, 1:]
