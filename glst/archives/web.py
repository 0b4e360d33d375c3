"""Requests that are few at a time, patient, and believed only once their reply has been decoded."""

import logging
import os
import random
import re
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from glst.errors import GlstError
from glst.version import __version__

log = logging.getLogger(__name__)
T = TypeVar("T")

FIRST_WAIT = 2.0  # seconds; it doubles with each failure
TIMEOUTS = (5.0, 300.0)  # to connect, and between bytes: a server may take minutes to cut a subset
_ATTEMPTS = 6
_LONGEST_WAIT = 900
_LARGEST_REPLY = 256 * 2**20
_PASSING = {404, 408, 429, 500, 502, 503, 504}
_answered: set[str] = set()
_decoding = threading.Lock()  # one reply is in memory at a time


class DownloadError(GlstError):
    """The archive did not give what was asked for."""


class TooLargeError(DownloadError):
    """Less must be asked for at once."""


class _PassingError(Exception):
    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


def connections() -> int:
    given = os.environ.get("GLST_CONNECTIONS") or "4"
    if not given.isdecimal() or not 1 <= int(given) <= 16:
        raise GlstError(f"GLST_CONNECTIONS must be a whole number from 1 to 16, not {given!r}.")
    return int(given)


def get(url: str, decode: Callable[[Path], T], name: str = "reply.nc") -> T:
    """What `decode` makes of the reply, saved as `name`. If it raises GlstError, the reply is asked again."""
    host = urlsplit(url).netloc
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            return _try(url, decode, name)
        except _PassingError as error:
            reason, asked = str(error), error.wait
        except requests.RequestException as error:
            reason, asked = f"the reply did not arrive whole: {type(error).__name__}", 0
            # A compute node with no network should not sit through every attempt.
            if isinstance(error, requests.ConnectionError) and host not in _answered and attempt > 1:
                raise DownloadError(
                    f"{host} cannot be reached ({type(error).__name__}). Run `glst fetch RUN.yaml` on a "
                    "machine with a network that shares this cache, such as a login node."
                ) from None
        if attempt == _ATTEMPTS or asked > _LONGEST_WAIT:
            break
        wait = max(asked, FIRST_WAIT * 2 ** (attempt - 1) * random.uniform(0.75, 1.25))
        log.info("%s: %s. Trying again in %.0f s.", host, reason, wait)
        time.sleep(wait)
    later = f"in {asked / 60:.0f} minutes" if asked > _LONGEST_WAIT else "later"
    raise DownloadError(f"{url} failed ({reason}). Run `glst fetch` again {later}: what has come is kept.")


def get_once(url: str, decode: Callable[[Path], T], name: str = "reply.nc") -> T:
    """`get` for what many pieces need, such as a list of files: it is remembered for up to an hour."""
    return _remembered(url, decode, name, time.time() // 3600)


@lru_cache(maxsize=32)
def _remembered(url: str, decode: Callable[[Path], Any], name: str, hour: float) -> Any:
    return get(url, decode, name)


@cache
def _slots(number: int) -> threading.Semaphore:
    return threading.Semaphore(number)


def _try(url: str, decode: Callable[[Path], T], name: str) -> T:
    with tempfile.TemporaryDirectory(prefix="glst-", ignore_cleanup_errors=True) as folder:
        path = Path(folder) / name
        with _slots(connections()):
            _save(url, path)
        try:
            with _decoding:
                return decode(path)
        except GlstError as error:
            raise _PassingError(str(error).replace(str(path), "the reply").rstrip(".")) from None


def _save(url: str, path: Path) -> None:
    headers = {"User-Agent": f"glst/{__version__}"}
    with requests.get(url, headers=headers, timeout=TIMEOUTS, stream=True) as reply, path.open("wb") as file:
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
    if reply.status_code in _PASSING:
        wait = 0.0
        with suppress(InvalidHeader):
            wait = Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
        raise _PassingError(reason, wait)
    kind = TooLargeError if reply.status_code == 413 else DownloadError
    raise kind(f"{url} was refused ({reason}). Check the host, or point a site catalog at a local copy.")
