"""The one writer of Zarr stores. It writes region by region, so that a killed write resumes.

Until the last region is in, `complete` is false and `lst` is called `unfinished_lst`: code that ignores
attributes cannot take half a store for a whole one. A finished store stays until its successor is whole.
"""

import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import dask.array as da
import xarray as xr
from dask.delayed import Delayed

from glst.cluster import compute, current_client
from glst.cluster.progress import gather, run_in_turn
from glst.cube.regions import Region
from glst.cube.storage import (
    FORMAT,
    MARKER,
    UNFINISHED,
    beside,
    is_published,
    packed_encoding,
    publish,
    quiet_zarr,
    recorded,
    replacement,
    share_regions,
    take_place,
)
from glst.cube.variables import CubeVariable
from glst.io.fingerprint import fingerprint

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StorePlan:
    """What a store is to hold, and how each of its regions is made."""

    dataset: xr.Dataset  # of which only the coordinates, the attributes and the arrays' shapes are read
    variables: dict[str, CubeVariable]  # the arrays that the regions fill
    chunks: tuple[int, ...]
    origin: str  # stores of one origin have the same places and first day, and so may share regions
    regions: dict[Region, str]  # each with a fingerprint of all that its values depend on
    # Gives the task that writes a region. It must `finish` the region with the note `fingerprint`.
    task_for: Callable[[Region, str], Delayed]
    title: str  # of the progress bar
    kind: Literal["regions", "rows", "grid"] = "regions"  # a cube by columns or by rows, or a gridded copy

    @property
    def names(self) -> list[str]:
        return list(self.variables)


def write_resumably(plan: StorePlan, path: Path) -> None:
    """Make `path` the store that `plan` describes, keeping the regions that are already right.

    The caller must hold the lock on `path`.
    """
    layout, successor = _layout(plan), beside(path, "next")
    if successor.exists() and not path.exists():
        successor.rename(path)
    with quiet_zarr():
        # A store that is only damaged is mended in place, and meanwhile does not pass for whole.
        work = path
        if not (_has_frame(path, plan, layout) and _has_same_values(path, plan)):
            work = successor if recorded(path).get("complete") else path
            if not _has_frame(work, plan, layout):
                _start(plan, layout, work, donors=[work, path])
        todo = _unwritten(work, plan)
        if kept := len(plan.regions) - len(todo):
            log.info("%d of %d regions of %s are already written.", kept, len(plan.regions), path.name)
        if todo:
            publish(work, plan.names, plan.dataset.attrs, complete=False)
            tasks = [plan.task_for(*each) for each in todo.items()]
            # A row reads the whole width of another cube, so few are started at once.
            threads = max(1, sum(current_client().nthreads().values()))
            run_in_turn(tasks, threads if plan.kind == "rows" else len(tasks), plan.title)
        edition = fingerprint(layout, list(plan.regions.values()))
        attributes = {**plan.dataset.attrs, "glst_edition": edition}
        if not is_published(work, attributes):
            publish(work, plan.names, attributes, complete=True)
    if work != path:
        take_place(work, path)
    shutil.rmtree(successor, ignore_errors=True)


def write_at_once(dataset: xr.Dataset, path: Path, title: str) -> None:
    """Replace `path` by a lazy dataset, unpacked. Nothing is known of its values, so this cannot resume."""
    with quiet_zarr(), replacement(path) as new:
        gather(compute([dataset.to_zarr(new, compute=False, zarr_format=3)]), title)
        Region.whole_store(new).finish({})


def is_grid_store(path: Path) -> bool:
    """Whether glst wrote this store, on a grid."""
    return path.is_dir() and "grid" in recorded(path / MARKER)


def _layout(plan: StorePlan) -> dict[str, str | int]:
    """The record of a store's frame, which is all of it but the regions' values."""
    details = {name: (variable.dims, variable.attrs) for name, variable in plan.dataset.variables.items()}
    steps = {name: variable.step for name, variable in plan.variables.items()}
    origin = fingerprint(FORMAT, plan.origin, list(steps.items()), plan.chunks)
    frame = fingerprint(origin, plan.dataset.drop_vars(plan.names), details)
    layout: dict[str, str | int] = {"origin": origin, "frame": frame, "days": plan.dataset.sizes["time"]}
    return layout | {plan.kind: len(plan.regions)}


def _has_frame(path: Path, plan: StorePlan, layout: dict[str, str | int]) -> bool:
    if recorded(path / MARKER) != layout:
        return False
    try:
        stored = xr.open_zarr(path, chunks=None, consolidated=False)
        return all(stored[name].variable.equals(each.variable) for name, each in plan.dataset.coords.items())
    except (OSError, RuntimeError, ValueError, KeyError):
        return False


def _has_same_values(path: Path, plan: StorePlan) -> bool:
    """Whether no region of a store was written from other inputs than the plan's."""
    return all(
        replace(region, store=path).record.get("fingerprint", wanted) == wanted
        for region, wanted in plan.regions.items()
    )


def _unwritten(path: Path, plan: StorePlan) -> dict[Region, str]:
    regions = {replace(region, store=path): wanted for region, wanted in plan.regions.items()}
    return {
        region: wanted
        for region, wanted in regions.items()
        if region.record.get("fingerprint") != wanted or not region.is_whole()
    }


def _start(plan: StorePlan, layout: dict[str, str | int], path: Path, donors: list[Path]) -> None:
    """Write the frame, and give it the regions of the first donor that it may build on."""
    frame, encoding = plan.dataset.drop_vars(plan.names).drop_encoding(), {}
    for name in plan.names:
        array = plan.dataset[name]
        frame[UNFINISHED + name] = array.dims, da.empty(array.shape, dtype="f4", chunks=-1), array.attrs
        encoding[UNFINISHED + name] = packed_encoding(plan.chunks, plan.variables[name].step)
    frame.attrs = {"glst_format": FORMAT, "complete": False}
    records = {donor: recorded(donor / MARKER) for donor in donors}
    usable = [
        donor
        for donor, record in records.items()
        if record.get("origin") == layout["origin"] and record["days"] <= layout["days"]
    ]
    with replacement(path, **layout) as new:
        frame.to_zarr(new, encoding=encoding, compute=False, zarr_format=3, safe_chunks=False)
        if usable:
            share_regions(usable[0], new, plan.names)
