"""Time stamps to UTC days: how much each sample counts in the mean of its day."""

import logging
from typing import NamedTuple

import numpy as np

from glst.errors import GlstError
from glst.sources.cf.times import Times

log = logging.getLogger(__name__)

DAY = np.timedelta64(86_400 * 10**9, "ns")
_MINUTES = 1440


class Share(NamedTuple):
    """What some records add to the means of some days."""

    records: np.ndarray
    days: np.ndarray
    weights: np.ndarray
    per_day: int


class Days(NamedTuple):
    """How to reduce samples, given file after file, to daily means."""

    dates: np.ndarray
    order: np.ndarray  # sorts the samples
    starts: np.ndarray  # each day's first sorted sample
    weights: np.ndarray  # of the sorted samples: they sum to 1 in a whole day, and are NaN in any other
    per_day: list[int]  # of each file

    def by_sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The day and the weight of each sample, in the order given."""
        rank = np.argsort(self.order)
        return np.searchsorted(self.starts, rank, "right") - 1, self.weights[rank]


def plan_days(stamps_by_origin: dict[str, np.ndarray], name: str) -> Days:
    """Weigh the samples of one variable. A day is whole if it has a sample in each of its time steps."""
    stamps = np.concatenate(list(stamps_by_origin.values()))
    origins = np.repeat(list(stamps_by_origin), [each.size for each in stamps_by_origin.values()])
    # Files may differ in step; one with a single stamp has that of the record.
    usual = samples_per_day(stamps)
    per_day = [samples_per_day(each) if each.size > 1 else usual for each in stamps_by_origin.values()]
    order = np.argsort(stamps, kind="stable")
    stamps, origins = stamps[order], origins[order]
    dates, starts, day = np.unique(stamps.astype("datetime64[D]"), return_index=True, return_inverse=True)
    steps = np.repeat(per_day, [each.size for each in stamps_by_origin.values()])[order]
    steps = np.minimum.reduceat(steps, starts)[day]
    _refuse_repeats(stamps, day, steps, origins, name)

    step_of_day = (stamps - dates[day]) // np.timedelta64(1, "m") * steps // _MINUTES
    _, first, shared = np.unique(day * _MINUTES + step_of_day, return_index=True, return_counts=True)
    whole = np.bincount(day[first]) == steps[starts]
    _report_incomplete(dates, whole, f"{origins[0]}: {name}")
    weights = np.where(whole[day], 1 / (steps * np.repeat(shared, shared)), np.nan)
    return Days(dates.astype("datetime64[ns]"), order, starts, weights, per_day)


def refuse_sparse_records(files: list[Times], is_forcing: bool, label: str) -> None:
    stamps, seconds = (
        np.concatenate([getattr(each, name) for each in files]) for name in ("stamps", "seconds")
    )
    if (seconds > 1.5 * 86_400).any() or (
        not is_forcing and np.isnan(seconds).all() and labels_months(stamps)
    ):
        raise GlstError(f"{label} holds means over more than a day, such as months. Give daily values.")
    if not is_forcing:
        return
    refuse_sparse_forcing(np.unique(stamps.astype("datetime64[D]")), label)
    per_day = samples_per_day(stamps)
    # Two instants tell a day's temperature well enough, but two hours do not tell its sunshine.
    short = (per_day * seconds < 0.75 * 86_400) & (per_day < np.where(seconds > 0, 4, 2))
    if short.any():
        held = f"{per_day * least / 3600:g} h" if (least := seconds[short].min()) else "one instant"
        raise GlstError(
            f"{label} holds only {held} of each day, which is not the day's mean. "
            "Give records all through the day, every 6 h or more often."
        )


def labels_months(stamps: np.ndarray) -> bool:
    """Tools stamp a month's mean at the start of its first or last day, and give it no bounds."""
    return stamps.size > 2 and any(
        (each == each.astype("datetime64[M]")).all() for each in (stamps, stamps + DAY)
    )


def refuse_sparse_forcing(dates: np.ndarray, label: str) -> None:
    if dates.size > 1 and (gap := np.diff(dates).min() // DAY) > 1:
        raise GlstError(
            f"{label} has values {gap} days apart or more, as monthly or weekly data does. "
            "Forcing must be daily or finer."
        )


def samples_per_day(stamps: np.ndarray) -> int:
    minutes = np.round(np.diff(np.unique(stamps)) / np.timedelta64(1, "m")).clip(min=1)
    if not minutes.size or np.median(minutes) > 0.75 * _MINUTES:
        return 1
    gaps, counts = np.unique(minutes, return_counts=True)
    return int(np.ceil(_MINUTES / gaps[counts.argmax()]))


def _refuse_repeats(
    stamps: np.ndarray, day: np.ndarray, steps: np.ndarray, origins: np.ndarray, name: str
) -> None:
    repeats = np.flatnonzero((stamps[1:] == stamps[:-1]) | ((day[1:] == day[:-1]) & (steps[1:] == 1)))
    if repeats.size:
        at = repeats[0]
        when = stamps[at].astype("datetime64[D]" if steps[at] == 1 else "datetime64[m]")
        where = " and ".join(dict.fromkeys(origins[at : at + 2]))
        raise GlstError(f"{name} has {when} twice, in {where}. Keep one of the two.")


def _report_incomplete(dates: np.ndarray, whole: np.ndarray, label: str) -> None:
    if not whole.any():
        raise GlstError(
            f"{label} has several samples a day, but no day is evenly covered by them. "
            "Give whole days at a regular step, or daily means."
        )
    if not whole.all():
        log.warning(
            "%s: %d incomplete days are left missing, first %s", label, (~whole).sum(), dates[~whole][0]
        )
