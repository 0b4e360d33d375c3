"""ECMWF's accumulated variables: whether a source holds ERA5's hourly totals or ERA5-Land's running ones."""

import re
from collections import defaultdict
from collections.abc import Callable
from math import ceil, prod
from typing import Any

import numpy as np

from glst.errors import GlstError, SourceKeyError
from glst.sources.cf.accumulation import LEAST_PER_DAY, Kind, kind_of_totals
from glst.sources.cf.daily import samples_per_day
from glst.sources.cf.times import PAST_HOUR_STATED, SINCE_MIDNIGHT, TOTAL
from glst.sources.cf.units import label_of, normalise
from glst.sources.cf.variables import Match
from glst.sources.formats.blocks import FilePart, loaded
from glst.sources.formats.grib import LONGEST_SPAN
from glst.sources.formats.grids import by_grid
from glst.sources.hints import Hints

_RECORDS_AT_ONCE = 96
_CELLS_A_SIDE = 16


def with_totals_settled(
    matches: list[Match], read: Callable[[Match], FilePart], hints: Hints
) -> list[tuple[Match, FilePart]]:
    """Each variable with the piece that `read` makes of it. Of running totals, only whole days' are kept."""
    totals = [match for match in matches if TOTAL in match.field.attrs]
    pairs = [(match, read(match)) for match in matches if TOTAL not in match.field.attrs]
    if hints.totals or _spans_days(totals):
        marked = _of_past_hour if hints.totals == "hourly" else _since_midnight
        pairs += [(match, read(match)) for match in map(marked, totals)]
    else:
        pieces = [read(match) for match in totals]
        for group in by_grid(pieces):
            if _has_running_totals([pieces[at] for at in group]):
                pairs += [(match, read(match)) for match in (_since_midnight(totals[at]) for at in group)]
            else:
                pairs += [(totals[at], pieces[at]) for at in group]
    held = [(match, piece) for match, piece in pairs if piece.times.records.size]
    if lost := {match.name for match in totals} - {match.name for match, _ in held}:
        raise GlstError(
            f"{matches[0].origin}: {min(lost)} has no record at 00 UTC, when ERA5-Land gives the total of "
            "the day before. Download that hour too."
        )
    return sorted(held, key=lambda pair: pair[0].name)


def _spans_days(totals: list[Match]) -> bool:
    """GRIB states the hours that each total spans. ERA5's span one, and ERA5-Land's up to 24."""
    longest = [match.field.attrs.get(LONGEST_SPAN, 0) for match in totals]
    return max(longest, default=0) == 24 and min(longest) > 1


def _of_past_hour(match: Match) -> Match:
    return match._replace(field=match.field.assign_attrs({PAST_HOUR_STATED: True}))


def _since_midnight(match: Match) -> Match:
    """The variable, marked as a running total."""
    if re.search(r"\b(s|h|hr|hour|d|day)-1|/ ?(s|h|d)|^W", normalise(match.units)):
        raise SourceKeyError(
            f"{label_of(match)} is a total since 00 UTC, as those of ERA5-Land are, so it is no rate in "
            f"{match.units}. Give it as it was downloaded, in m or J m-2, and state no other `units`.",
            key="units",
        )
    return match._replace(field=match.field.assign_attrs({SINCE_MIDNIGHT: True}))


def _has_running_totals(totals: list[FilePart]) -> bool:
    """Whether the totals on one grid run from 00 UTC. It reads a few days of a few cells."""
    labels: dict[Kind | None, str] = {}
    for pieces in _series(totals):
        kind = _kind_of(pieces)
        labels.setdefault(kind, pieces[0].convert.label)
        if kind == "hourly":
            break  # every block is checked again as it is read, so the other files need no reading now
    if "running" in labels and "hourly" in labels:
        raise GlstError(
            f"{labels['running']} grows through each day, as the totals of ERA5-Land do, but "
            f"{labels['hourly']} does not. Give ERA5 or ERA5-Land, and not both."
        )
    if labels.keys() - {None} == {"unclear"}:
        raise SourceKeyError(
            f"{labels['unclear']} may hold totals of single hours, as ERA5 does, or totals since 00 UTC, as "
            "ERA5-Land does. Write `totals: hourly` or `totals: running`.",
            key="totals",
        )
    return "running" in labels


def _series(totals: list[FilePart]) -> list[list[FilePart]]:
    """Each file's variable by itself. Files that hold only a few hours of each day are taken together."""
    series: dict[Any, list[FilePart]] = defaultdict(list)
    for position, piece in enumerate(totals):
        if (piece.times.seconds == 3600).all():
            per_day = samples_per_day(piece.times.stamps)
            has_whole_days = LEAST_PER_DAY <= per_day <= len(piece.times.stamps)
            series[position if has_whole_days else piece.convert.name_in_file].append(piece)
    # Variables that never change sign are the easiest to tell, so they come first.
    return sorted(series.values(), key=lambda pieces: -pieces[0].convert.quantity.low)


def _kind_of(pieces: list[FilePart]) -> Kind | None:
    """Read a few days at a time, until they leave no doubt."""
    stamps = np.concatenate([piece.times.stamps for piece in pieces])
    records = np.concatenate([piece.times.records for piece in pieces])
    owners = np.repeat(np.arange(len(pieces)), [len(piece.times.records) for piece in pieces])
    found, in_order, per_day = None, np.argsort(stamps), samples_per_day(stamps)
    for start in range(0, len(in_order), _RECORDS_AT_ONCE):
        chosen = in_order[start : start + _RECORDS_AT_ONCE]
        runs = np.split(chosen, np.flatnonzero(np.diff(owners[chosen])) + 1)
        values = np.concatenate([_sample(pieces[owners[run[0]]], records[run]) for run in runs])
        days = stamps[chosen].astype("datetime64[D]").astype(int)
        found = kind_of_totals(values, days, per_day, pieces[0].convert.quantity) or found
        if found in ("hourly", "running"):
            break
    return found


def _sample(piece: FilePart, records: np.ndarray) -> np.ndarray:
    """Some records' values (record, cell), at evenly spread cells."""
    cells = {
        piece.space.dims[dim]: slice(order.min(), order.max() + 1, ceil(len(order) / _CELLS_A_SIDE))
        for dim, order in piece.space.orders.items()
    }
    dims = piece.times.dims
    per_row = prod(piece.stored.sizes[dim] for dim in dims[1:])  # the steps of each forecast
    first, last = records.min() // per_row, records.max() // per_row
    part = piece.stored.isel({dims[0]: slice(first, last + 1), **cells})
    axes = part.get_axis_num([*dims, *(dim for dim in part.dims if dim not in dims)])
    stored = loaded(part, piece.origin).transpose(axes).reshape((last + 1 - first) * per_row, -1)
    return piece.convert.unchecked(stored[records - first * per_row])
