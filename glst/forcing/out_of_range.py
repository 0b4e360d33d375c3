"""Where forcing lies well outside what training saw. A model's errors there are unknown."""

import numpy as np
import pandas as pd
import xarray as xr

from glst.period import Period, describe_days
from glst.sources.cf.quantities import physical_limits
from glst.statistics.seasons import evaluate_cycles, projection

WINDOWS = (1, 90)  # days; a warmer climate shows in seasons long before it does in single days
_KNOTS = 8
_FEW_YEARS = 9  # the range of so few is often passed by chance, so the limits lie twice as far out


def training_ranges(mean_forcing: pd.DataFrame, years: set[int]) -> xr.Dataset:
    """Each month's lowest and highest anomaly in the years that were fitted, and a limit well beyond each."""
    fitted = pd.DatetimeIndex(mean_forcing.index).year.isin(years)
    normals, ranges = [], []
    for window in WINDOWS:
        values = mean_forcing.rolling(window).mean()[fitted].dropna()
        days = pd.DatetimeIndex(values.index)
        normals.append(values.to_numpy().T @ projection(days, _KNOTS, np.ones(len(days))))
        months = (values - evaluate_cycles(normals[-1], days).T).groupby(days.month)
        low, high, spread = (
            each.reindex(range(1, 13)) for each in (months.min(), months.max(), months.std())
        )
        # A month's spread is too uncertain to be trusted below the year's.
        slack = (
            spread.clip(spread.mean(), axis=1) * (1 + _FEW_YEARS / len(years)) + 1e-3 * values.abs().mean()
        )
        ranges.append([low, high, low - slack, high + slack])
    # A month that training never reached rules nothing out.
    widest = np.finfo(np.float32).max * np.array([-1, 1, -1, 1])[:, None, None]
    return xr.Dataset(
        {
            "forcing_normal": (("window", "variable", "normal_knot"), normals),
            "forcing_range": (
                ("window", "limit", "month", "variable"),
                np.where(np.isnan(ranges), widest, ranges),
            ),
        }
    )


def out_of_range(
    parameters: xr.Dataset, variables: dict[str, str], mean_forcing: pd.DataFrame, period: Period
) -> tuple[np.ndarray, list[str]]:
    """The period's days on which a lake's weather is beyond those limits, and a sentence for each kind.

    `variables` has the units of those that the model uses.
    """
    flags, sentences, days = np.zeros(len(period.days), bool), [], period.days
    for window, normal, limits in zip(
        WINDOWS, parameters.forcing_normal.values, parameters.forcing_range.values, strict=True
    ):
        values = mean_forcing.rolling(window).mean().loc[days].to_numpy()
        low, high, lowest, highest = limits[:, days.month - 1] + evaluate_cycles(normal, days).T
        outside = ((values < lowest) | (values > highest)) & mean_forcing.columns.isin(list(variables))
        flags |= outside.any(axis=1)
        excess = np.where(outside, np.maximum(low - values, values - high), 0)
        for name, units in variables.items():
            column = list(mean_forcing).index(name)
            if count := outside[:, column].sum():
                worst = excess[:, column].argmax(), column
                least, most = np.clip([low[worst], high[worst]], *physical_limits(name, units))
                what = f"{name} over {window} days" if window > 1 else name
                when = "1 day" if count == 1 else f"{count} days"
                sentences.append(
                    f"{what} on {when} ({describe_days(days, outside[:, column], most=2)}), "
                    f"at worst {_figure(values[worst])} {units} on {days[worst[0]]:%Y-%m-%d}, "
                    f"where training saw {_figure(least)} to {_figure(most)}"
                )
    return flags, sentences


def _figure(value: float) -> str:
    return np.format_float_positional(value, 4, fractional=False, trim="-")
