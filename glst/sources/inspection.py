"""What glst makes of a source, for a person who wants to check it before a run."""

import logging
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, Unpack

import dask
import numpy as np
import pandas as pd
import xarray as xr

from glst.errors import GlstError
from glst.period import runs
from glst.sources.canonical import NOT_READ, READ_FROM
from glst.sources.opening import Keywords, SourceLike, open_source
from glst.sources.provenance import provenance_of

_MOST_VALUES = 200_000_000  # of each variable; of a larger grid only the first days are read
_ROLES = ("forcing", "target", "depth", "ice")
_NAMES_SHOWN = 12


@dataclass(frozen=True, repr=False, eq=False)
class Inspection:
    """What glst makes of a source. Print it to read it.

    Attributes
    ----------
    dataset : xarray.Dataset
        The lazy daily values.
    variables : pandas.DataFrame
        A row for each variable: its `units`, what it is `read_from`, its `first` and `last` dates, the `days`
        that have a value, the `missing_days` between those dates, the `longest_gap` in days, and its `least`,
        `mean` and `greatest` values in those units. A day counts if any place has a value.
    left_out : list of str
        The source's variables or columns that are not used.
    notes : list of str
        What glst assumed, chose or dropped while it read the source.
    """

    dataset: xr.Dataset
    variables: pd.DataFrame
    left_out: list[str]
    notes: list[str]

    def __repr__(self) -> str:
        provenance = provenance_of(self.dataset)
        facts = {"Source": provenance.label, "Product": provenance.product, "Dates": _dates(self.dataset)}
        facts |= {"Places": _places(self.dataset), "Left out": ", ".join(self.left_out)}
        lines = [_wrapped(f"{name + ':':10}", text) for name, text in facts.items() if text]
        for name, row in self.variables.iterrows():
            lines += ["", f"{name} ({row.units})", *(f"  {line}" for line in _described(row))]
        if self.notes:
            lines += ["", "Notes:", *(_wrapped("  - ", note) for note in self.notes)]
        return "\n".join(lines)


def inspect(
    source: SourceLike,
    role: Literal["forcing", "target", "depth", "ice"] | None = None,
    **hints: Unpack[Keywords],
) -> Inspection:
    """Read a source, and describe its variables, units, dates, places and gaps, and what is left out.

    Parameters
    ----------
    source : path, list of paths, str, mapping, xarray object or pandas object
        As for `open_forcing`.
    role : {"forcing", "target", "depth", "ice"}, optional
        What the source is to serve as. By default, every variable that is recognised is read.
    **hints
        The keys of a source in a run file, as for `open_forcing`.

    Returns
    -------
    Inspection
        Print it, or use its table of `variables` and its lists `left_out` and `notes`.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"date": ["2024-07-02", "2024-07-09"], "lst (degF)": [50, 68], "pH": [7, 8]})
    >>> found = inspect(table)
    >>> print(found.variables.loc["lst", "mean"], found.variables.loc["lst", "longest_gap"], found.left_out)
    15.0 6 ['pH']
    """
    if role not in (None, *_ROLES):
        raise GlstError(f"A source cannot serve as {role!r}. Choose from {', '.join(_ROLES)}.")
    with _notes() as notes:
        dataset = open_source(source, role or "any", hints)
        rows = _summaries(dataset, notes)
    for name, row in rows.items():
        row["read_from"] = " and ".join(dataset.encoding.get(READ_FROM, {}).get(name, []))
    left_out = dataset.encoding.get(NOT_READ, [])
    return Inspection(dataset, pd.DataFrame.from_dict(rows, "index"), left_out, list(dict.fromkeys(notes)))


def _summaries(dataset: xr.Dataset, notes: list[str]) -> dict[str, dict]:
    """Summarise each variable, or as much of it as can be read quickly. `notes` says what is not read."""
    if (most := max(field.size for field in dataset.values())) > _MOST_VALUES:
        days = dataset.sizes.get("time", 1) * _MOST_VALUES // most
        if not days:
            notes.append("The grid is large, so its values were not read. A run reads only round its lakes.")
            return {str(name): {"units": field.attrs["units"]} for name, field in dataset.items()}
        notes.append(f"The source is large, so only its first {days} days were read.")
        dataset = dataset.isel(time=slice(days))
    return {str(name): _summary(field) for name, field in dataset.items()}


def _summary(field: xr.DataArray) -> dict:
    places = [dim for dim in field.dims if dim != "time"]
    lazy = (
        field.fillna(np.inf).min(),
        field.astype(float).sum(),
        field.fillna(-np.inf).max(),
        field.count(places),
    )
    least, total, greatest, counts = (each.values for each in dask.compute(*lazy, scheduler="threads"))
    row = {"units": field.attrs["units"], "days": 0}
    if counts.any():
        row |= {
            "least": float(least),
            "mean": round(float(total / counts.sum()), 5),
            "greatest": float(greatest),
        }
    if counts.any() and "time" in field.dims:
        days = field.indexes["time"][counts > 0]
        absent = ~pd.date_range(days[0], days[-1]).isin(days)
        longest = max((last - first + 1 for first, last in runs(absent)), default=0)
        row |= {"first": days[0], "last": days[-1], "days": len(days)}
        row |= {"missing_days": int(absent.sum()), "longest_gap": int(longest)}
    return row


def _described(row: pd.Series) -> Iterator[str]:
    if row["read_from"]:
        yield f"read from {row['read_from']}"
    if "days" not in row:
        return
    if pd.isna(row.get("mean")):
        yield "has no values"
        return
    yield f"from {row['least']:.5g} to {row['greatest']:.5g}, with a mean of {row['mean']:.5g}"
    if row["days"]:
        gaps = f"{row['missing_days']:,.0f} missing, in gaps of up to {_number_of(row['longest_gap'], 'day')}"
        span = f"{row['first']:%Y-%m-%d} to {row['last']:%Y-%m-%d}"
        yield f"{_number_of(row['days'], 'day')} from {span}; {gaps if row['missing_days'] else 'no gaps'}"


def _dates(dataset: xr.Dataset) -> str:
    if "time" not in dataset.dims:
        return ""
    days = dataset.indexes["time"]
    return f"{days[0]:%Y-%m-%d} to {days[-1]:%Y-%m-%d}"


def _places(dataset: xr.Dataset) -> str:
    if "lake" in dataset.dims:
        return _counted([str(name) for name in dataset["lake"].values], "lake")
    if "lat" not in dataset.coords:
        return "one series"
    lat, lon = dataset["lat"].values, dataset["lon"].values
    if "station" in dataset.dims:
        positions = ["no position" if np.isnan(y) else f"{y:g}, {x:g}" for y, x in zip(lat, lon, strict=True)]
        return _counted(
            [f"{name} ({at})" for name, at in zip(dataset["station"].values, positions, strict=True)],
            "station",
        )
    rows, columns = next(iter(dataset.values())).shape[-2:]
    return (
        f"a grid of {rows} by {columns} cells, at latitudes {lat.min():g} to {lat.max():g} "
        f"and longitudes {lon.min():g} to {lon.max():g}"
    )


def _counted(names: list[str], kind: str) -> str:
    more = " and more" if len(names) > _NAMES_SHOWN else ""
    return f"{_number_of(len(names), kind)}: {', '.join(names[:_NAMES_SHOWN])}{more}"


def _number_of(count: float, thing: str) -> str:
    return f"{count:,.0f} {thing}" if count == 1 else f"{count:,.0f} {thing}s"


def _wrapped(start: str, text: str) -> str:
    return textwrap.fill(
        text,
        110,
        initial_indent=start,
        subsequent_indent=" " * len(start),
        break_long_words=False,
        break_on_hyphens=False,
    )


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.notes: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "lists_left_out", False):
            self.notes.append(record.getMessage())


@contextmanager
def _notes() -> Iterator[list[str]]:
    """Collect what the readers log, in place of showing it."""
    logger, collector = logging.getLogger("glst.sources"), _Collector()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(collector)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield collector.notes
    finally:
        logger.removeHandler(collector)
        logger.setLevel(level)
        logger.propagate = propagate
