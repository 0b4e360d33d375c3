"""One lake's daily air and water temperature, from a file or from memory, checked and made whole."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import xarray as xr

from glst.errors import GlstError, SourceKeyError
from glst.kernels.interpolation import fill_gaps
from glst.period import YEAR_DAYS, describe_days
from glst.screening.freezing import FRESH, infer_freezing_point
from glst.screening.listing import describe_rejected
from glst.screening.tables import screen_table
from glst.sources.cf.extremes import is_extreme
from glst.sources.lakes import lake_key
from glst.sources.opening import open_forcing, open_target
from glst.sources.products.air2water import COLUMNS, MISSING, read_five_columns

log = logging.getLogger(__name__)

type RecordLike = str | os.PathLike | pd.DataFrame | pd.Series | xr.Dataset | xr.DataArray
AIR, LST = COLUMNS
_LONGEST_GAP = 3
_FEWEST_OBSERVATIONS = 30
# A reader may advise a key of a run file. Air2water has no run file, so this advice is added.
_NO_HINTS = (
    "For Air2water, change the data itself: put air and water in one table, "
    "name the columns `air_temperature` and `lst`, "
    "keep one sheet with one row a `date` (year first) and no thousands marks, "
    f"give their true units, and write {MISSING:g} or nothing for no value. "
    "In Python, you may instead merge what `glst.open_forcing` and `glst.open_target` give."
)


@dataclass(frozen=True)
class Record:
    air: pd.Series  # every day, none missing
    observed: pd.Series  # the same days, NaN where missing
    filled: pd.DatetimeIndex
    freezing_point: float = FRESH


def read_record(
    data: RecordLike, lake: str | None, label: str, freezing_point: float | None = None, screen: bool = True
) -> Record:
    """Read air and water temperature. Messages call data that has no path by `label`."""
    origin = _origin(data, label)
    table = _table(data, COLUMNS, lake, origin).asfreq("D")
    if freezing_point is None:
        freezing_point = infer_freezing_point(table[LST].to_numpy()[None])
    table = _screened(table, freezing_point, origin, screen)
    air, filled = _complete(table[AIR], origin)
    observed = table[LST].reindex(air.index)
    if unused := table[LST].count() - observed.count():
        log.warning("%s: %d observations lie outside the air temperature's days: not used.", origin, unused)
    if observed.count() < _FEWEST_OBSERVATIONS:
        raise GlstError(
            f"{origin} has water temperature on {observed.count()} of the air temperature's days. "
            f"Give {_FEWEST_OBSERVATIONS} or more, spread over the seasons."
        )
    if observed.nunique() == 1:
        raise GlstError(f"{origin}: the water is always at {observed.max():g} C. Check its column.")
    return Record(air, observed, filled, freezing_point)


def read_air(data: RecordLike, lake: str | None, screen: bool = True) -> pd.Series:
    origin = _origin(data, "The data")
    table = _table(data, [AIR], lake, origin)[[AIR]].asfreq("D")
    return _complete(_screened(table, FRESH, origin, screen)[AIR], origin)[0]


def _screened(table: pd.DataFrame, freezing_point: float, origin: str, screen: bool) -> pd.DataFrame:
    if not screen:
        # Water colder than the freezing point is the top of the ice, whether or not it is screened.
        return table.assign(lst=table[LST].clip(lower=freezing_point)) if LST in table else table
    kept, rejected = screen_table(table, [LST], freezing_point)
    if len(rejected):
        log.warning("%s: screening rejected %s.", origin, describe_rejected(rejected))
    return kept


def _origin(data: RecordLike, label: str) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else label


def _table(data: RecordLike, names: list[str], lake: str | None, origin: str) -> pd.DataFrame:
    source: Path | xr.Dataset
    if isinstance(data, str | os.PathLike):
        source = Path(data).expanduser()
        if (table := read_five_columns(source)) is not None:
            return table
    else:
        source = _dataset(data, origin)
    try:
        fields = {AIR: open_forcing(source, variables={AIR: AIR}, missing=[MISSING])[AIR]}
        if LST in names:
            fields[LST] = open_target(source, missing=[MISSING])[LST]
    except SourceKeyError as error:
        raise GlstError(f"{error.problem} {_NO_HINTS}") from None
    return pd.DataFrame({name: _series(field, lake, origin) for name, field in fields.items()})


def _dataset(data: pd.DataFrame | pd.Series | xr.Dataset | xr.DataArray, origin: str) -> xr.Dataset:
    """A lone series can only be the air temperature. pandas has no units, so its numbers are Celsius."""
    if isinstance(data, xr.Dataset):
        return data
    if isinstance(data, xr.DataArray):
        if is_extreme(data):
            raise GlstError(f"{origin}: {data.name} is a maximum or minimum. Give the daily mean.")
        return data.to_dataset(name=AIR)
    table = data.to_frame(AIR) if isinstance(data, pd.Series) else data
    if not isinstance(table, pd.DataFrame) or not isinstance(table.index, pd.DatetimeIndex):
        raise GlstError(f"{origin} must be a path, an xarray object, or a pandas one indexed by date.")
    numbers = table.select_dtypes("number").astype(float)
    variables = {name: ("time", column.to_numpy(), {"units": "degC"}) for name, column in numbers.items()}
    return xr.Dataset(variables, {"time": table.index.tz_localize(None).to_numpy()})


def _series(field: xr.DataArray, lake: str | None, origin: str) -> pd.Series:
    if "lake" in field.dims:
        lakes = field["lake"].values.tolist()
        chosen = lakes if lake is None else [each for each in lakes if lake_key(each) == lake_key(lake)]
        if len(chosen) != 1:
            raise GlstError(f"{origin} holds {', '.join(lakes)}. Choose one with --lake (`lake=` in Python).")
        field = field.sel(lake=chosen[0])
    if field.sizes.get("station") == 1:
        field = field.squeeze("station", drop=True)
    if field.dims != ("time",):
        raise GlstError(f"{origin}: {field.name} is a map, not one series. Select a point or take a mean.")
    return field.compute(scheduler="synchronous").to_series().astype(float)


def _complete(air: pd.Series, origin: str) -> tuple[pd.Series, pd.DatetimeIndex]:
    """Every day from the first value to the last, and the days that had to be filled."""
    air = air.dropna().asfreq("D").rename_axis("date")
    days, values = pd.DatetimeIndex(air.index), air.to_numpy(float, copy=True)
    if len(days) < YEAR_DAYS:
        raise GlstError(
            f"{origin} has {len(days)} days of air temperature. Give 365 or more, for the warm-up year."
        )
    gaps = fill_gaps(values[None, :, None])[:, 0]
    if gaps.max() > _LONGEST_GAP:
        raise GlstError(
            f"{origin} has no air temperature on {describe_days(days, gaps > _LONGEST_GAP)}. Only gaps of up "
            f"to {_LONGEST_GAP} days are filled: fill these from another station, or shorten the record."
        )
    if gaps.any():
        log.warning("%s: air temperature is interpolated on %s.", origin, describe_days(days, gaps > 0))
    return pd.Series(values, days), days[gaps > 0]
