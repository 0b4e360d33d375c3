"""Find or start the Dask cluster."""

import atexit
import ctypes
import json
import logging
import platform
import signal
import sys
import threading
import types
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

from dask.system import CPU_COUNT
from distributed import Client, Future, get_client, get_worker
from distributed.system import MEMORY_LIMIT

from glst.errors import GlstError

log = logging.getLogger(__name__)
_WORKER_BYTES = 1.5e9  # a worker that has imported TensorFlow and holds its chunks


def current_client() -> Client:
    """The user's client, or else a local cluster that lasts as long as this process."""
    try:
        return get_client()
    except ValueError:
        client = _start_local(None)
        atexit.register(client.close)
        return client


@contextmanager
def connect(scheduler: str | None = None, workers: int | None = None) -> Iterator[Client]:
    """A client of `scheduler` (an address or a scheduler file), or of `workers` local workers."""
    if scheduler is None and workers is None:
        yield current_client()
        return
    with _start_local(workers) if scheduler is None else _attach(scheduler, workers) as client:
        yield client


def _start_local(workers: int | None) -> Client:
    workers = workers or max(1, min(CPU_COUNT, int(MEMORY_LIMIT // _WORKER_BYTES)))
    # Spawned workers would run the user's script again, so it is hidden while they start.
    with mock.patch.dict(sys.modules["__main__"].__dict__, __spec__=types.SimpleNamespace(name="__main__")):  # noqa: SIM117
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Port .* is already in use")
            client = Client(
                n_workers=workers,
                threads_per_worker=1,
                # Dask's default would show the dashboard to the whole network.
                dashboard_address="127.0.0.1:8787",
                silence_logs=logging.CRITICAL,  # a task's error reaches the caller; once is enough
            )
    client.run(_leave_interrupts_to_the_driver)
    log.info("Local workers: %d. Dashboard: %s", workers, client.dashboard_link)
    return client


def _leave_interrupts_to_the_driver() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _attach(scheduler: str, workers: int | None) -> Client:
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise GlstError(f"'{scheduler}' is neither a scheduler file nor an address such as tcp://host:8786.")
    try:
        client = Client(json.loads(Path(scheduler).read_bytes())["address"] if is_file else scheduler)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise GlstError(
            f"Cannot reach the scheduler {scheduler}: {error}. Check the name, and that it runs."
        ) from None
    log.info("Waiting for workers of %s. Dashboard: %s", scheduler, client.dashboard_link)
    client.wait_for_workers(workers or 1)
    return client


def compute(work: Any) -> Any:
    """Futures for Dask collections, on the current cluster."""
    return current_client().compute(work)


class Tasks:
    """Submits for several threads of the driver, and can stop them all."""

    def __init__(self, client: Client) -> None:
        self._client, self._lock, self._abandoned = client, threading.Lock(), False
        self.gpu = gpu_request(client)
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()

    def submit(
        self, function: Callable[..., Any], *arguments: Any, resources: dict[str, float] | None = None
    ) -> Future:
        with self._lock:
            if self._abandoned:
                raise InterruptedError("The work was abandoned.")
            future = self._client.submit(function, *arguments, pure=False, resources=resources)
            self._futures.add(future)
        return future

    def abandon(self) -> None:
        """Threads that wait for a result, or submit again, get an exception."""
        with self._lock:
            self._abandoned = True
            self._client.cancel(list(self._futures))


@cache
def reuse_freed_memory() -> None:
    """Dask tells glibc to hand back each freed array, and faulting the pages in again halves our speed."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 128 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 * 2**20)


def gpu_request(client: Client) -> dict[str, float] | None:
    """The resources that send a task to a GPU worker, if there is one. Its threads share the card."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return {"GPU": 2**-10} if any(worker["resources"].get("GPU") for worker in workers) else None


def worker_has_gpu() -> bool:
    """Whether this code runs on a worker started with the resource `GPU`."""
    try:
        return bool(get_worker().state.total_resources.get("GPU"))
    except ValueError:
        return False
