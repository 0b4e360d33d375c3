"""A progress bar on a terminal or in a notebook, and plain log lines in a batch job."""

import logging
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

from distributed import Future, as_completed
from tqdm import tqdm

from glst.cluster.clients import compute

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 15


class Progress:
    """Counts work done, as a share of `total`."""

    def __init__(self, title: str, total: float) -> None:
        self._title, self._total, self._done = title, total, 0.0
        self._last_line = time.monotonic()
        interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = tqdm(
            desc=title, total=1, bar_format="{l_bar}{bar}| {elapsed}<{remaining}", disable=not interactive
        )

    def advance(self, amount: float = 1) -> None:
        self._done += amount
        share = min(self._done / self._total, 1)
        if not self._bar.disable:
            self._bar.update(share - self._bar.n)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            log.info("%s: %.0f%%", self._title, 100 * share)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()


def gather(futures: Sequence[Future], title: str) -> list[Any]:
    """The futures' results, in order. The first failure, or an interrupt, cancels the rest."""
    done = {}
    try:
        with Progress(title, len(futures)) as progress:
            for future in as_completed(futures):
                done[future.key] = future.result()
                progress.advance()
    finally:
        release(futures)
    return [done[future.key] for future in futures]


def run_in_turn(work: Sequence[Any], at_once: int, title: str) -> None:
    """Compute Dask collections, starting one as another ends. Given all, Dask would read too far ahead."""
    started = compute(list(work[:at_once]))
    running = as_completed(started)
    try:
        with Progress(title, len(work)) as progress:
            for future in running:
                future.result()
                progress.advance()
                if len(started) < len(work):
                    started += compute([work[len(started)]])
                    running.add(started[-1])
    finally:
        release(started)


def release(futures: Iterable[Future]) -> None:
    """Give up futures. Their unfinished tasks are dropped, and code that waits for one gets an error."""
    # Not `Client.cancel`: it fails an assertion in the scheduler (distributed 2026.11) when a task has a
    # dependant that no future holds, which cuts the client off.
    for future in futures:
        future.release()


def results(futures: Sequence[Future]) -> list[Any]:
    """Wait for the futures, and return their results in order."""
    return [future.result() for future in futures]
