"""Sub-daily measurements in netCDF files or xarray objects: those of stations, and satellites' passes."""

import dask.array as da
import numpy as np

from glst.errors import GlstError
from glst.sources.cf.daily import Days, samples_per_day
from glst.sources.cf.readings import daily_values
from glst.sources.cf.times import CLOSING, PAST_HOUR, RUNNING, SNAPSHOT
from glst.sources.formats.blocks import FilePart, daily_array


def are_readings(parts: list[FilePart]) -> bool:
    """Whether these are measurements at a few places, several times a day. A model's records miss no step."""
    if len(parts[0].space.dims) > 1:
        return False
    if any(part.stored.attrs.keys() & {CLOSING, PAST_HOUR, RUNNING, SNAPSHOT} for part in parts):
        return False
    stamps = np.concatenate([part.times.stamps for part in parts])
    # Several files of daily values that share a day are no readings of it.
    in_each = [samples_per_day(part.times.stamps) > 1 for part in parts if len(part.times.stamps) > 1]
    return all(in_each) and samples_per_day(stamps) > 1


def are_passes(parts: list[FilePart]) -> bool:
    """Whether a satellite's maps come more than once on some day. Each has the gaps of its own clouds."""
    days = np.concatenate([part.times.stamps for part in parts]).astype("datetime64[D]")
    return all(part.is_of_satellite for part in parts) and len(np.unique(days)) < len(days)


def daily_passes(name: str, parts: list[FilePart]) -> tuple[np.ndarray, da.Array]:
    """Return the dates, and for each cell the mean of the passes of that day which saw it."""
    stamps, passes = _in_order(name, parts)
    dates, starts = np.unique(stamps.astype("datetime64[D]"), return_index=True)
    ends = np.append(starts[1:], len(stamps))
    # Each chunk is stretched to the end of the day in which it ends.
    last_days = np.unique(np.searchsorted(ends, np.cumsum(passes.chunks[0])))
    passes = passes.rechunk({0: tuple(np.diff(ends[last_days], prepend=0).tolist())})
    days = stamps.astype("datetime64[D]").reshape(-1, *[1] * (passes.ndim - 1))
    chunks = (tuple(np.diff(last_days, prepend=-1).tolist()), *passes.chunks[1:])
    by_chunk = da.from_array(days, (passes.chunks[0], *days.shape[1:]))
    means = da.map_blocks(_mean_of_seen, passes, by_chunk, chunks=chunks, meta=passes)
    return dates.astype("datetime64[ns]"), means


def _mean_of_seen(block: np.ndarray, days: np.ndarray) -> np.ndarray:
    starts, seen = np.unique(days.ravel(), return_index=True)[1], np.isfinite(block)
    with np.errstate(invalid="ignore"):
        return np.add.reduceat(np.where(seen, block, 0), starts) / np.add.reduceat(seen, starts, dtype="f4")


def _in_order(name: str, parts: list[FilePart]) -> tuple[np.ndarray, da.Array]:
    """Return the times in order, and the lazy values of each in canonical units."""
    stamps = np.concatenate([part.times.stamps for part in parts])
    order = np.argsort(stamps, kind="stable")
    stamps = stamps[order]
    if len(repeats := stamps[1:][stamps[1:] == stamps[:-1]]):
        where = " and ".join(part.origin for part in parts if repeats[0] in part.times.stamps)
        raise GlstError(
            f"{name} has {repeats[0].astype('datetime64[m]')} twice, in {where}. Keep one of the two."
        )
    # With each reading as a day of its own, `daily_array` only converts them.
    each = Days(
        stamps, order, np.arange(len(stamps)), np.ones(len(stamps)), [samples_per_day(stamps)] * len(parts)
    )
    return stamps, daily_array(name, parts, each)


def daily_readings(name: str, parts: list[FilePart]) -> tuple[np.ndarray, da.Array]:
    """Return the dates, and the lazy daily values."""
    stamps, readings = _in_order(name, parts)
    readings = readings.rechunk((-1, *["auto"] * (readings.ndim - 1)))
    dates = np.unique(stamps.astype("datetime64[D]")).astype("datetime64[ns]")
    chunks = ((len(dates),), *readings.chunks[1:])
    label = parts[0].convert.label
    return dates, readings.map_blocks(
        _daily,
        da.from_array(stamps, -1).reshape(-1, *[1] * (readings.ndim - 1)),
        name,
        label,
        chunks=chunks,
        meta=readings,
    )


def _daily(block: np.ndarray, stamps: np.ndarray, name: str, label: str) -> np.ndarray:
    places = block.reshape(len(block), -1).T
    days = np.column_stack([daily_values(stamps.ravel(), values, name, label) for values in places])
    return days.reshape(-1, *block.shape[1:]).astype(np.float32)
