"""The client that a piece of work uses."""

import atexit
import gc
import importlib
import json
import logging
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from dask.utils import key_split
from distributed import Client, Future, KilledWorker, Worker, WorkerPlugin, get_client

from glst.cluster.batch import batch_workers
from glst.cluster.local import local_workers
from glst.cluster.spec import ClusterLike, ClusterSpec
from glst.cluster.tls import isolate_tls_errors
from glst.cluster.worker_files import lending
from glst.errors import GlstError

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 60
_unasked: "weakref.WeakSet[Client]" = weakref.WeakSet()
_prepared: "weakref.WeakSet[Client]" = weakref.WeakSet()


class OwningClient(Client):
    """Closing it also stops the scheduler, the workers and the jobs that were started for it."""

    started: ExitStack | None = None

    def close(self, *arguments: Any, **options: Any) -> Any:
        return self.__exit__(None, None, None) if self.started else super().close(*arguments, **options)

    def __enter__(self) -> "OwningClient":
        if self.started:
            self.started.enter_context(self.as_current())
        return self

    def __exit__(self, *error: Any) -> None:
        started, self.started = self.started, None
        if started:
            atexit.unregister(self.close)
            started.__exit__(*error)
        else:
            self.close()


class _ImportFirst(WorkerPlugin):
    """A new worker can die if two of its threads enter dask.array's circular imports at once."""

    name, idempotent = "glst-imports", True

    def setup(self, worker: Worker) -> None:
        gc.disable()  # modules are never garbage, and searching them slows both the start and the exit
        try:
            for module in ("dask.array", "xarray", "glst.models.fitting"):
                importlib.import_module(module)
        finally:
            gc.freeze()
            gc.enable()


def open_cluster(cluster: ClusterLike = None, **keys: Any) -> Client:
    """Start or join a cluster, and make it the current one until it is closed or Python exits.

    `cluster` and `keys` are as under `cluster` in a run file: `open_cluster("slurm", workers=20)`.
    """
    spec = ClusterSpec.parse(cluster, **keys)
    isolate_tls_errors()
    start = _attached if spec.scheduler else local_workers if spec.kind == "local" else batch_workers
    started = ExitStack()
    client: Any = started.enter_context(start(spec, OwningClient))
    client.started = started
    atexit.register(client.close)
    return client


def current_client() -> Client:
    """The user's client, or else a local cluster that lasts as long as this process."""
    if not (client := _open_client()):
        _unasked.add(client := open_cluster())
    if client not in _prepared:
        client.register_plugin(_ImportFirst())
        _prepared.add(client)
    return client


@contextmanager
def connect(
    scheduler: str | None = None, workers: int | None = None, cluster: ClusterSpec | None = None
) -> Iterator[Client]:
    """The first that there is of: the command line's options, the user's client, the run file's cluster."""
    try:
        with _chosen(scheduler, workers, cluster) as client:
            yield client
    except KilledWorker as error:
        raise GlstError(
            f"Workers died again and again in the task {key_split(error.task)}, most likely for lack of "
            "memory. Give each more, with fewer `--workers` or the cluster's `memory`. Finished work is kept."
        ) from None


def _chosen(
    scheduler: str | None, workers: int | None, cluster: ClusterSpec | None
) -> AbstractContextManager[Client]:
    if scheduler or workers:
        return open_cluster((cluster or ClusterSpec()).overridden(scheduler, workers))
    if cluster and _open_client() in (None, *_unasked):
        return open_cluster(cluster)
    if cluster:
        log.warning("Using the Dask client that is open, and not the file's `cluster`.")
    return nullcontext(current_client())


def compute(work: list[Any]) -> list[Future]:
    """Start Dask collections on the current cluster. Keep them until the futures are done with."""
    with lending():
        return current_client().compute(work)


def _open_client() -> Client | None:
    try:
        return get_client()
    except ValueError:
        return None


@contextmanager
def _attached(spec: ClusterSpec, client_of: type[Client]) -> Iterator[Client]:
    scheduler = str(spec.scheduler)
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise GlstError(
            f"'{scheduler}' is neither a scheduler file nor an address such as tcp://host:8786, "
            "nor one of local, slurm, pbs and allocation."
        )
    try:
        client = client_of(json.loads(Path(scheduler).read_bytes())["address"] if is_file else scheduler)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise GlstError(
            f"Cannot reach the scheduler {scheduler}: {error}. Check the name, and that it runs."
        ) from None
    with client:
        log.info("Waiting for workers of %s. Dashboard: %s", scheduler, client.dashboard_link)
        _wait_aloud(client, spec.workers or 1)
        yield client


def _wait_aloud(client: Client, workers: int) -> None:
    while True:
        try:
            return client.wait_for_workers(workers, _SECONDS_BETWEEN_LINES)
        except TimeoutError:
            log.warning("Still waiting: %d of %d workers have joined.", len(client.nthreads()), workers)
