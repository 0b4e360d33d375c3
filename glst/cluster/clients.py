"""Choose, start and stop the Dask client."""

import atexit
import json
import logging
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dask
from dask.utils import key_split
from distributed import Client, Future, KilledWorker, get_client
from distributed.utils import format_dashboard_link

from glst.cluster.local import local_workers, threads_in_this_process
from glst.cluster.own_workers import OwnWorkerSetup, import_libraries
from glst.cluster.spec import ClusterLike, ClusterSpec
from glst.cluster.tls import ClearingSecurity
from glst.cluster.worker_files import arrays_as_files
from glst.errors import GlstError

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 60
_started_by_default: "weakref.WeakSet[Client]" = weakref.WeakSet()
_prepared: "weakref.WeakSet[Client]" = weakref.WeakSet()


class OwningClient(Client):
    """A client that, when it is closed, also stops the scheduler, workers and jobs started for it."""

    started: ExitStack | None = None

    @property
    def dashboard_link(self) -> str:
        """Dask's link shows the scheduler's network address, even if the dashboard listens only locally."""
        if self.cluster and self.cluster.scheduler.http_server.address == "127.0.0.1":
            return format_dashboard_link("127.0.0.1", self.cluster.scheduler.http_server.port)
        return super().dashboard_link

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


def open_cluster(cluster: ClusterLike = None, **keys: Any) -> Client:
    """Start or join a Dask cluster. glst uses it until it is closed or Python exits.

    Parameters
    ----------
    cluster : str, path or dict, optional
        "local" (the default), "slurm", "pbs", "allocation", a scheduler's address, a scheduler file, or
        the whole `cluster` section of a run file.
    **keys
        Keys of that section, such as `workers=20`, `gpus=1`, `queue="compute"` or `memory="24GB"`.
        docs/clusters.md lists them.

    Returns
    -------
    distributed.Client
        A client with at least one worker. Close it, or use it in a `with` block, to stop the workers and
        cancel the jobs that glst started.
    """
    spec = ClusterSpec.parse(cluster, **keys)
    with ExitStack() as started:
        client: Any = started.enter_context(_start(spec))
        if not spec.scheduler:
            client.register_plugin(OwnWorkerSetup())
            _prepared.add(client)
        client.started = started.pop_all()
    atexit.register(client.close)
    return client


def _start(spec: ClusterSpec) -> AbstractContextManager[Client]:
    if spec.scheduler:
        return _existing_workers(spec, OwningClient)
    if spec.kind == "local":
        return local_workers(spec, OwningClient)
    if not find_spec("dask_jobqueue"):
        raise GlstError(f'A {spec.kind} cluster needs an extra: in a clone, pip install ".[cluster]".')
    from glst.cluster.batch import batch_workers

    return batch_workers(spec, OwningClient)


def current_client() -> Client:
    """The user's client, or else a local cluster that lasts as long as this process."""
    if not (client := _open_client()):
        _started_by_default.add(client := open_cluster())
    if client not in _prepared:
        client.run(import_libraries)
        _prepared.add(client)
    return client


@contextmanager
def connect(
    scheduler: str | None = None,
    workers: int | None = None,
    cluster: ClusterSpec | None = None,
    is_small: bool = False,
) -> Iterator[Client]:
    """Yield a client. The command line's options come first, then an open client, then `cluster`.

    With none of these, a job that `is_small` runs on threads of this process, and any other on local workers.
    """
    on_threads = is_small and not (scheduler or workers or cluster or _open_client())
    try:
        with threads_in_this_process() if on_threads else _chosen(scheduler, workers, cluster) as client:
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
    if cluster and _open_client() in (None, *_started_by_default):
        return open_cluster(cluster)
    if cluster:
        log.warning("Using the Dask client that is open, and not the file's `cluster`.")
    return nullcontext(current_client())


def compute(work: list[Any]) -> list[Future]:
    """Start Dask collections on the current cluster. Keep the collections until the futures are done."""
    with arrays_as_files():
        return current_client().compute(work)


def _open_client() -> Client | None:
    try:
        return get_client()
    except ValueError:
        return None


@contextmanager
def _existing_workers(spec: ClusterSpec, client_class: type[Client]) -> Iterator[Client]:
    scheduler = str(spec.scheduler)
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise GlstError(
            f"'{scheduler}' is neither a scheduler file nor an address such as tcp://host:8786, "
            "nor one of local, slurm, pbs and allocation."
        )
    # Dask calls a site's own loader of keys only if it is given no `security`.
    security = None if dask.config.get("distributed.client.security-loader") else ClearingSecurity()
    try:
        address = json.loads(Path(scheduler).read_bytes())["address"] if is_file else scheduler
        client = client_class(address, security=security)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise GlstError(
            f"Cannot reach the scheduler {scheduler}: {error}. Check the name, and that it runs."
        ) from None
    with client:
        log.info("Waiting for workers of %s. Dashboard: %s", scheduler, client.dashboard_link)
        _wait_for_workers(client, spec.workers or 1)
        yield client


def _wait_for_workers(client: Client, workers: int) -> None:
    while True:
        try:
            return client.wait_for_workers(workers, _SECONDS_BETWEEN_LINES)
        except TimeoutError:
            log.warning("Still waiting: %d of %d workers have joined.", len(client.nthreads()), workers)
