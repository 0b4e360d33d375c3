"""Where forcing lies well outside what training saw. A model's errors there are unknown."""

import numpy as np
import pandas as pd
import xarray as xr

from glst.period import Period, describe_days

WINDOWS = (1, 90)  # days; a warmer climate shows in seasons long before it does in single days
_FEW_YEARS = 9  # the range of so few is often passed by chance, so the limits lie twice as far out


def training_ranges(mean_forcing: np.ndarray, days: pd.DatetimeIndex) -> xr.Dataset:
    """The lake's lowest and highest value in each month, and a limit well beyond each."""
    ranges = []
    for window in WINDOWS:
        months = pd.DataFrame(mean_forcing, days).rolling(window).mean().groupby(days.month)
        # A month that training never reached rules nothing out.
        low, high, spread = (
            each.reindex(range(1, 13)) for each in (months.min(), months.max(), months.std())
        )
        slack = spread * (1 + _FEW_YEARS * 365 / len(days)) + 1e-3 * (low.abs() + high.abs())
        ranges.append([low, high, low - slack, high + slack])
    widest = np.finfo(np.float32).max * np.array([-1, 1, -1, 1])[:, None, None]
    values = np.where(np.isnan(ranges), widest, ranges)
    return xr.Dataset({"forcing_range": (("window", "limit", "month", "variable"), values)})


def unfamiliar(
    parameters: xr.Dataset, variables: dict[str, str], mean_forcing: pd.DataFrame, period: Period
) -> tuple[np.ndarray, list[str]]:
    """The period's days on which a lake's weather is beyond those limits, and a sentence for each kind."""
    flags, sentences, days = np.zeros(len(period.days), bool), [], period.days
    for window, limits in zip(WINDOWS, parameters.forcing_range.values, strict=True):
        values = mean_forcing.rolling(window).mean().loc[days].to_numpy()
        low, high, lowest, highest = limits[:, days.month - 1]
        outside = (values < lowest) | (values > highest)
        flags |= outside.any(axis=1)
        excess = np.where(outside, np.maximum(low - values, values - high), 0)
        for column, (name, units) in enumerate(variables.items()):
            if count := outside[:, column].sum():
                worst = excess[:, column].argmax(), column
                sentences.append(
                    f"{name}{f' over {window} days' * (window > 1)} on {count} day{'s' * int(count > 1)} "
                    f"({describe_days(days, outside[:, column], most=2)}), "
                    f"at worst {values[worst]:.4g} {units} on {days[worst[0]]:%Y-%m-%d}, "
                    f"where training saw {low[worst]:.4g} to {high[worst]:.4g}"
                )
    return flags, sentences
