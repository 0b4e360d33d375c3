"""Rows of numbers parted by blanks, as agencies' programs write them."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from glst.errors import GlstError


def read_rows(lines: dict[int, str], names: list[str], path: Path, optional: int = 0) -> pd.DataFrame:
    """Numbers by line number, NaN for `MM`. Rows may lack the last `optional` columns."""
    if not lines:
        raise GlstError(f"{path} has headings but no data.")
    for number, line in lines.items():
        if not len(names) - optional <= (count := len(line.split())) <= len(names):
            raise GlstError(
                f"{path}, line {number}: {count} values where {len(names)} are due. "
                "If the file is cut off or was edited, download it again."
            )
    text = io.StringIO("\n".join(lines.values()))
    cells = pd.read_csv(text, sep=r"\s+", names=names, na_values="MM", quoting=3, low_memory=False)
    cells.index = pd.Index(lines)
    numbers = cells.apply(pd.to_numeric, errors="coerce").astype(float)
    if (bad := (numbers.isna() & cells.notna()).any(axis=1)).any():
        raise GlstError(f"{path}, line {bad.idxmax()}: {lines[bad.idxmax()]!r} is not all numbers.")
    return numbers


def dates_from_parts(parts: pd.DataFrame, path: Path) -> np.ndarray:
    """Stamps from `year` with `month` and `day` or with `day_of_year`, and `hour` and `minute` if given."""
    unset = {"year": 1970, "month": 1, "day": 1, "day_of_year": 1, "hour": 0, "minute": 0}
    full = parts.assign(**{name: value for name, value in unset.items() if name not in parts})
    limits = {"year": (1700, 2260), "month": (1, 12), "day": (1, 31), "day_of_year": (1, 366)}
    limits |= {"hour": (0, 24), "minute": (0, 59)}
    sound = np.all([full[name].isin(range(low, high + 1)) for name, (low, high) in limits.items()], axis=0)
    year, month, day, ordinal, hour, minute = (
        full[list(limits)].where(pd.Series(sound, full.index), 1).T.to_numpy(int)
    )
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1 + ordinal - 1).astype("timedelta64[D]")
    span = "datetime64[Y]" if "day_of_year" in parts else "datetime64[M]"
    if (bad := ~sound | (days.astype(span) != months.astype(span))).any():
        row = parts.iloc[bad.argmax()]
        written = ", ".join(f"{name} {value:g}" for name, value in row.items())
        raise GlstError(f"{path}, line {row.name}: {written} is no date. Correct it, with the year in full.")
    return (days + (60 * hour + minute).astype("timedelta64[m]")).astype("datetime64[ns]")
