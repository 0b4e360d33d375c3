"""Submit tasks, and send them to a GPU worker if there is one."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

from distributed import Client, Future, get_worker

from glst.cluster.progress import release


class Tasks:
    """Submits tasks for several threads of the driver, and can stop them all."""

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
