"""Fetch many pieces from hosts that fail now and then.

A round tries every piece that is still missing, and those that fail wait for the next round. Each variable's
first and last pieces go first, as probes, so that a variable which the archive lacks is found at the start.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from multiprocessing.pool import ThreadPool
from time import sleep

from glst.archives.pieces import Piece
from glst.archives.web import DownloadError, OutageError, RefusedError, connections

log = logging.getLogger(__name__)
_FIRST_PAUSE, _LONGEST_PAUSE = 60, 600  # seconds between rounds; the pause doubles while no piece comes
_PATIENCE = 6 * 3600  # seconds of pauses with no piece, after which the fetch stops
_MOST_REFUSALS = 3  # rounds in which a working host may refuse a piece
_MOST_FAILURES_IN_A_ROW = 8  # then the host is left alone until the next round


def fetch_in_rounds(pieces: list[Piece], on_arrival: Callable[[Piece], None]) -> None:
    """Put the pieces in the cache, or raise `DownloadError` once all that can be had is there.

    Parameters
    ----------
    pieces : list of Piece
    on_arrival : callable
        Called with each piece that has been fetched.
    """
    fetch = _Fetch(pieces, on_arrival)
    pause, idle = _FIRST_PAUSE, 0.0
    while True:
        if fetch.run_round():
            pause, idle = _FIRST_PAUSE, 0.0
        if not fetch.waiting:
            break
        wait = max(pause, fetch.requested_wait)
        if idle + wait > _PATIENCE:
            break
        log.warning(
            "%d pieces are still to come. Trying again in %.0f min. The last failure: %s",
            *(len(fetch.waiting), wait / 60, list(fetch.errors.values())[-1]),
        )
        sleep(wait)
        pause, idle = min(2 * pause, _LONGEST_PAUSE), idle + wait
    if fetch.errors:
        error = next(iter(fetch.errors.values()))
        lacking = len({*fetch.waiting, *fetch.errors})
        raise error.reworded(f"{error} {lacking} of {len(pieces)} pieces did not come; the others are kept.")


class _Fetch:
    """What is still to be fetched, and how each piece has failed so far."""

    def __init__(self, pieces: list[Piece], on_arrival: Callable[[Piece], None]) -> None:
        self.waiting = dict.fromkeys(pieces)  # a set that keeps its order
        self.errors: dict[Piece, DownloadError] = {}
        self.requested_wait = 0.0  # the longest that a host asked for in the last round
        self._probes, self._on_arrival = _probes(pieces), on_arrival
        self._refusals: Counter[Piece] = Counter()
        self._failures_in_a_row: Counter[str] = Counter()  # for each host
        self._fatal: Exception | None = None

    def run_round(self) -> int:
        """Try the waiting pieces once, and return how many came."""
        self._failures_in_a_row.clear()
        self.requested_wait = 0
        arrived = self._try_all([piece for piece in self.waiting if piece in self._probes])
        # A refused probe is settled first, since the other pieces are of no use without its variable.
        if not any(isinstance(self.errors.get(probe), RefusedError) for probe in self._probes):
            arrived += self._try_all([piece for piece in self.waiting if piece not in self._probes])
        return arrived

    def _try_all(self, pieces: list[Piece]) -> int:
        arrived = 0
        # Unlike an executor's, these threads do not hold up an interrupt.
        with ThreadPool(connections()) as pool:
            for piece, outcome in zip(pieces, pool.imap(self._try, pieces), strict=True):
                if isinstance(outcome, DownloadError):
                    self._note_failure(piece, outcome)
                elif outcome:
                    arrived += 1
                    del self.waiting[piece]
                    self.errors.pop(piece, None)
                    self._on_arrival(piece)
        if self._fatal:
            raise self._fatal
        return arrived

    def _try(self, piece: Piece) -> bool | DownloadError:
        """In a thread: whether the piece came, or the error after which it is worth another try."""
        host = piece.archive.host
        if self._fatal or self._failures_in_a_row[host] >= _MOST_FAILURES_IN_A_ROW:
            return False
        try:
            piece.fetch()
        except (OutageError, RefusedError) as error:
            asked_to_wait = isinstance(error, OutageError) and error.wait
            self._failures_in_a_row[host] += _MOST_FAILURES_IN_A_ROW if asked_to_wait else 1
            return error
        except Exception as error:  # such as a full disk: pieces under way are finished, and no more begun
            self._fatal = self._fatal or error
            return False
        self._failures_in_a_row[host] = 0
        return True

    def _note_failure(self, piece: Piece, error: DownloadError) -> None:
        self.errors[piece] = error
        del self.waiting[piece]
        if isinstance(error, OutageError):
            self.requested_wait = max(self.requested_wait, error.wait)
        else:
            self._refusals[piece] += 1
        if self._refusals[piece] < _MOST_REFUSALS:
            self.waiting[piece] = None  # at the back, so that it does not hold up the others
        elif piece in self._probes:
            self._fatal = self._fatal or error


def _probes(pieces: list[Piece]) -> set[Piece]:
    """Each variable's first and last pieces, and those at which its archive changes its layout."""
    variables = defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: piece.step):
        variables[piece.archive, piece.name].append(piece)
    ends = {own[end] for own in variables.values() for end in (0, -1)}
    return ends | {piece for piece in pieces if piece.step in piece.archive.layout_changes}
