"""Download a few replies at a time, and try again until each can be decoded.

The loop of retries is ours, because urllib3's ends when the headers arrive. The archives also fail after
that, with a cut-off body or an HTML page under status 200, and docs/archives.md promises to retry those.
urllib3 reads `Retry-After`.
"""

import copy
import logging
import os
import random
import re
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from glst.errors import GlstError
from glst.version import __version__

log = logging.getLogger(__name__)

FIRST_WAIT = 2.0  # seconds; it doubles with each failure
TIMEOUTS = (5.0, 900.0)  # to connect, and for the first byte: THREDDS builds its whole reply before that
_MOST_TIMEOUTS = 3  # each waits twice as long as the last, so the third waits for an hour
_ATTEMPTS = 6
_LONGEST_WAIT = 900
_LARGEST_REPLY = 256 * 2**20
_BUSY = {408, 429, 502, 503, 504}
_DOUBTFUL = {404, 500}  # servers say these of a file that they lack, and now and then of one that they have
_answered: set[str] = set()
_last_success: dict[str, Callable[[], Any]] = {}  # for each host, a call that repeats that request
_decoding = threading.Lock()  # one reply is in memory at a time


class DownloadError(GlstError):
    """The archive did not give what was asked for."""

    def reworded(self, message: str) -> Self:
        """The same kind of error, with another message."""
        error = copy.copy(self)
        error.args = (message,)
        return error


class OutageError(DownloadError):
    """The host is down or busy. `wait` is the time in seconds for which it asked to be left alone."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


class RefusedError(DownloadError):
    """The host works, but does not give this one thing."""


class TooLargeError(RefusedError):
    """Less must be asked for at once."""


class _DoubtfulError(Exception):
    """The reply may mean a missing file, or a fault of the host."""


def connections() -> int:
    given = os.environ.get("GLST_CONNECTIONS") or "4"
    if not given.isdecimal() or not 1 <= int(given) <= 16:
        raise GlstError(f"GLST_CONNECTIONS must be a whole number from 1 to 16, not {given!r}.")
    return int(given)


def get[T](url: str, decode: Callable[[Path], T], name: str = "reply.nc") -> T:
    """Download and decode one reply, trying again for about a minute if that fails.

    Parameters
    ----------
    url : str
    decode : callable
        Reads the saved reply. If it raises `GlstError`, the reply is asked for again.
    name : str
        The name under which the reply is saved.

    Returns
    -------
    What `decode` returns.

    Raises
    ------
    OutageError, RefusedError
        These say whether the fault lies with the host or with this address.
    """
    host, timeouts = urlsplit(url).netloc, 0
    failure: OutageError | _DoubtfulError
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            decoded = _try(url, decode, name, TIMEOUTS[1] * 2**timeouts)
        except (OutageError, _DoubtfulError) as error:
            failure = error
        except requests.RequestException as error:
            failure = OutageError(f"the reply did not arrive whole: {type(error).__name__}")
            timeouts += isinstance(error, requests.ReadTimeout)
            # A compute node with no network should not sit through every attempt.
            if isinstance(error, requests.ConnectionError) and host not in _answered and attempt > 1:
                raise DownloadError(
                    f"{host} cannot be reached ({type(error).__name__}). Run `glst fetch RUN.yaml` on a "
                    "machine with a network that shares this cache, such as a login node."
                ) from None
        else:
            _last_success[host] = partial(_try, url, decode, name, TIMEOUTS[1])
            return decoded
        asked = failure.wait if isinstance(failure, OutageError) else 0
        if attempt == _ATTEMPTS or timeouts == _MOST_TIMEOUTS or asked > _LONGEST_WAIT:
            break
        wait = max(asked, FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.75, 1.25))
        log.info("%s: %s. Trying again in %.0f s.", host, failure, wait)
        time.sleep(wait)
    if isinstance(failure, OutageError) or _has_stopped_working(host):
        later = f"in {asked / 60:.0f} minutes" if asked > _LONGEST_WAIT else "later"
        raise OutageError(f"{url} failed ({failure}). Run `glst fetch` again {later}.", asked)
    raise RefusedError(f"{url} failed ({failure}). The archive may lack it: check `variables` and `period`.")


def _has_stopped_working(host: str) -> bool:
    """Whether a request that once worked now fails. This tells a broken host from a missing file."""
    try:
        if host in _last_success:
            _last_success[host]()
    except (DownloadError, _DoubtfulError, requests.RequestException):
        return True
    return False


def get_once[T](url: str, decode: Callable[[Path], T], name: str = "reply.nc") -> T:
    """`get` for what many pieces need, such as a list of files: it is remembered for up to an hour."""
    return _remembered(url, decode, name, time.time() // 3600)


@lru_cache(maxsize=32)
def _remembered(url: str, decode: Callable[[Path], Any], name: str, hour: float) -> Any:
    return get(url, decode, name)


@cache
def _slots(number: int) -> threading.Semaphore:
    return threading.Semaphore(number)


def _try[T](url: str, decode: Callable[[Path], T], name: str, timeout: float) -> T:
    with tempfile.TemporaryDirectory(prefix="glst-", ignore_cleanup_errors=True) as folder:
        path = Path(folder) / name
        with _slots(connections()):
            _save(url, path, timeout)
        try:
            with _decoding:
                return decode(path)
        except GlstError as error:
            raise _DoubtfulError(str(error).replace(str(path), "the reply").rstrip(".")) from None


def _save(url: str, path: Path, timeout: float) -> None:
    headers = {"User-Agent": f"glst/{__version__}"}
    with (
        requests.get(url, headers=headers, timeout=(TIMEOUTS[0], timeout), stream=True) as reply,
        path.open("wb") as file,
    ):
        _answered.add(urlsplit(url).netloc)
        _require_success(url, reply)
        for block in reply.iter_content(2**20):
            file.write(block)
            if file.tell() > _LARGEST_REPLY:
                raise DownloadError(f"{url} sends far more than was asked for. Check the host.")


def _require_success(url: str, reply: requests.Response) -> None:
    if reply.status_code == 200:
        return
    body = next(reply.iter_content(2000), b"").decode(errors="replace")
    words = re.sub(r"<[^>]*>|[^ -~]", " ", body).split()
    reason = " ".join([f"status {reply.status_code}", *words])[:200]
    if reply.status_code in _DOUBTFUL:
        raise _DoubtfulError(reason)
    if reply.status_code in _BUSY:
        wait = 0.0
        with suppress(InvalidHeader):
            wait = Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
        raise OutageError(reason, wait)
    # THREDDS gives status 403 or 400, with "Request Too Large", "Request too big" or "response too large".
    too_large = reply.status_code == 413 or re.search("too (large|big)", body, re.IGNORECASE)
    kind = TooLargeError if too_large else RefusedError
    raise kind(f"{url} was refused ({reason}). Check the host, or point a site catalog at a local copy.")
