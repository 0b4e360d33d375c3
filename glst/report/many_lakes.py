"""Tables for a cube that has too many lakes to give each a row."""

import pandas as pd

from glst.report.page import Table

MOST_LISTED = 24
_QUANTILES = {
    0.05: "5% of lakes are below",
    0.25: "25% are below",
    0.5: "median",
    0.75: "25% are above",
    0.95: "5% are above",
}


def spread(by_lake: pd.DataFrame, caption: str) -> Table:
    """How each column of numbers is spread over the lakes, which are the rows."""
    quantiles = by_lake.quantile(list(_QUANTILES)).rename(index=_QUANTILES)
    return Table(quantiles.rename_axis(f"of {len(by_lake):,} lakes").reset_index(), caption)
