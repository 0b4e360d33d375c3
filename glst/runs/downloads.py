"""Download what training and reconstruction will read of remote archives, before any model code runs."""

from collections.abc import Iterable

import xarray as xr

from glst.archives import fetch
from glst.assimilation.scanning import overlap_days
from glst.cube.reconstruction import days_needed
from glst.forcing.adjustment import overlap_with_training
from glst.forcing.preparation import days_read, station_base
from glst.models.method import Method
from glst.period import DAY, Period
from glst.sources.ice import is_ice
from glst.sources.provenance import provenance_of
from glst.training.loading import weather_days

type Need = tuple[xr.Dataset, Period]  # a source, and some of its days


def needs_of_training(
    forcing: xr.Dataset, target: xr.Dataset | None, method: Method, period: Period | None
) -> tuple[list[Need], list[Need]]:
    """The days of the forcing, and of the target, that training reads."""
    if target is None or period is None:
        return [], []
    read = days_read(forcing, weather_days(forcing, period, method.serves_any_lake), history=0)
    return [(forcing, read)], [(target, period)]


def needs_of_ice(
    forcing: xr.Dataset, ice: list[xr.Dataset], period: Period | None
) -> tuple[list[Need], list[Need]]:
    """The days of the forcing, and of the charts, from which ice is learned."""
    if not ice or period is None:
        return [], []
    return [(forcing, weather_days(forcing, period, needs_a_year=True))], [(each, period) for each in ice]


def needs_of_reconstruction(
    forcing: xr.Dataset,
    method: Method,
    training: Period | None,
    period: Period,
    same_product: bool | None,
    with_ice: bool,
) -> list[Need]:
    """The days of forcing that reconstructing `period` reads. Adjusting it reads more."""
    read = [days_read(forcing, *days_needed(method, forcing, period, with_ice))]
    if "station" in forcing.dims:
        read.append(station_base(forcing, training or period) or read[0])
    if training and not same_product and (overlap := overlap_with_training(training, forcing)):
        read.append(overlap)
    return [(forcing, each) for each in read]


def needs_of_assimilation(
    sources: Iterable[xr.Dataset], target: xr.Dataset | None, training: Period | None, period: Period
) -> list[Need]:
    """The days of each source that a cube of `period` reads, and those that compare it with the target."""
    needs = []
    for source in sources:
        needs.append((source, period))
        if target and not is_ice(source) and len(overlap := overlap_days(source, target, training)):
            needs += [(each, Period.spanning(overlap)) for each in (source, target)]
    return needs


def download(forcing: list[Need], observations: list[Need], longest_gap: int) -> int:
    """Download what the cache lacks, in this process.

    Parameters
    ----------
    forcing, observations : list of (xarray.Dataset, Period)
        Sources, and the days that will be read of each. Those that are not remote are passed over.
    longest_gap : int
        Where the forcing has a gap at the end of its days, this many more are read to measure the gap.

    Returns
    -------
    int
        The number of pieces that were downloaded.
    """
    count = fetch(
        [source.sel(time=slice(days.first, days.last)) for source, days in (*forcing, *observations)]
    )
    reach = (longest_gap + 1) * DAY
    beside_gaps = [
        source.sel(time=slice(end - reach, end + reach))
        for source, period in forcing
        for end in (period.first, period.last)
        if _has_gap_on(source.sel(time=slice(end, end)))
    ]
    return count + fetch(beside_gaps)


def _has_gap_on(day: xr.Dataset) -> bool:
    return provenance_of(day).is_remote and bool(
        day.to_dataarray().isnull().any().compute(scheduler="synchronous")
    )
