"""Submit tasks, and send them to a GPU worker if there is one."""

import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from distributed import Client, Future, get_worker
from distributed.comm import get_address_host

from glst.cluster import machine
from glst.cluster.progress import release


class CoreShare(NamedTuple):
    """The cores that a task may use beyond its own thread, when there are fewer fits than cores."""

    worker_threads: int  # on the host that has fewest
    fits: int  # that run at the same time, and may all be on one host

    def threads(self) -> int:
        """The number of threads for this task. Call it on the worker, which may be bound to fewer cores."""
        return max(1, min(self.worker_threads, machine.cores()) // self.fits)


class Tasks:
    """Submits tasks for several threads of the driver, and can stop them all."""

    def __init__(self, client: Client) -> None:
        self._client, self._lock, self._abandoned = client, threading.Lock(), False
        self.gpu = gpu_request(client)
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()
        self._fits = 0

    def submit(
        self, function: Callable[..., Any], *arguments: Any, resources: dict[str, float] | None = None
    ) -> Future:
        with self._lock:
            if self._abandoned:
                raise InterruptedError("The work was abandoned.")
            future = self._client.submit(function, *arguments, pure=False, resources=resources)
            self._futures.add(future)
        return future

    @contextmanager
    def sharing_cores(self) -> Iterator[None]:
        """Count one more fit among those that share the cluster's cores."""
        with self._lock:
            self._fits += 1
        try:
            yield
        finally:
            with self._lock:
                self._fits -= 1

    def core_share(self) -> CoreShare:
        """What each fit may use now. It grows as other fits end, and as workers join."""
        by_host: Counter[str] = Counter()
        for address, threads in self._client.nthreads().items():
            by_host[get_address_host(address)] += threads
        return CoreShare(min(by_host.values(), default=1), max(self._fits, 1))

    def abandon(self) -> None:
        """Stop all tasks. Threads that wait for a result, or submit again, get an exception."""
        with self._lock:
            self._abandoned = True
            release(list(self._futures))


def gpu_request(client: Client) -> dict[str, float] | None:
    """The resources that send a task to a GPU worker, if there is one. Its threads share the GPU."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return {"GPU": 2**-10} if any(worker["resources"].get("GPU") for worker in workers) else None


def worker_has_gpu() -> bool:
    """Whether this code runs on a worker started with the resource `GPU`."""
    try:
        return bool(get_worker().state.total_resources.get("GPU"))
    except ValueError:
        return False
