"""Workers on this machine."""

import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed import Client, LocalCluster, Scheduler, SpecCluster, Worker, WorkerPlugin

from glst.cluster import machine, tls
from glst.cluster.nanny import ScriptHidingNanny
from glst.cluster.spec import (
    DASHBOARD,
    GPU_THREADS,
    LEAST_WORKER_BYTES,
    ClusterSpec,
    any_free_port,
    refuse_unknown,
)
from glst.errors import GlstError

log = logging.getLogger(__name__)
_KEYS = ("kind", "workers", "gpus", "dashboard_address", "local_directory", "memory_limit", "security")
_MOST_THREADS = 4  # more would only wait for Python's lock
_WORKER_BYTES = 1.3e9  # a larger worker moves results to disk, so that a login node is not filled
_NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}


@contextmanager
def local_workers(spec: ClusterSpec, client_class: type[Client]) -> Iterator[Client]:
    """Start a scheduler and workers on this machine, and yield their client."""
    refuse_unknown(spec.options, _KEYS, "a local cluster")
    workers = plan_workers(spec)
    limit = machine.memory() // len(workers)
    defaults: dict[str, Any] = {"dashboard_address": DASHBOARD, "memory_limit": limit}
    if "memory_limit" not in spec.options and not spec.gpus:
        defaults["config"] = {
            "distributed.worker.memory.target": min(0.85 * _WORKER_BYTES / limit, 0.6),
            "distributed.worker.memory.spill": min(_WORKER_BYTES / limit, 0.7),
        }
    with ExitStack() as started:
        with any_free_port():
            cluster = LocalCluster(
                n_workers=0,
                threads_per_worker=1,
                worker_class=ScriptHidingNanny,
                security=tls.cluster_security(spec.security),
                silence_logs=logging.CRITICAL,  # the caller gets a task's error, so it need not be logged too
                **defaults | spec.options,
            )
        _start(started.enter_context(cluster), workers)
        client = started.enter_context(client_class(cluster))
        client.wait_for_workers(len(workers))
        client.register_plugin(_LeaveInterruptsToTheDriver())
        with_gpus = f", {spec.gpus} with a GPU" if spec.gpus else ""
        log.info("Local workers: %d%s. Dashboard: %s", len(workers), with_gpus, client.dashboard_link)
        yield client


@contextmanager
def threads_in_this_process() -> Iterator[Client]:
    """Yield a client whose worker is a few threads. A small job ends before processes would start."""
    # Their pages of health and metrics cannot be turned off, so they are kept to this machine.
    shared = {"protocol": "inproc://", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    threads = {"nthreads": min(machine.cores(), _MOST_THREADS), "memory_limit": None}
    scheduler, worker = {"cls": Scheduler, "options": shared}, {"cls": Worker, "options": shared | threads}
    with (
        SpecCluster({0: worker}, scheduler, silence_logs=logging.CRITICAL) as cluster,
        Client(cluster) as client,
    ):
        yield client


def plan_workers(spec: ClusterSpec) -> list[dict[str, Any]]:
    """The options of each worker. GPU workers come first."""
    gpus = machine.gpus()[: spec.gpus] if spec.gpus else []
    if len(gpus) < spec.gpus:
        raise GlstError(
            f"The cluster has `gpus: {spec.gpus}`, and this process sees {len(gpus)}. Lower it, or check "
            "nvidia-smi, CUDA_VISIBLE_DEVICES and the job's request for GPUs."
        )
    with_gpus = [
        {"nthreads": GPU_THREADS, "resources": {"GPU": 1}, "env": {"CUDA_VISIBLE_DEVICES": gpu}}
        for gpu in gpus
    ]
    return with_gpus + [{"env": dict(_NO_GPU)} if gpus else {} for _ in range(_cpu_workers(spec))]


def _cpu_workers(spec: ClusterSpec) -> int:
    if spec.workers is None:
        most = min(machine.cores(), int(machine.memory() // LEAST_WORKER_BYTES))
        return max(most - GPU_THREADS * spec.gpus, 0 if spec.gpus else 1)
    granted = machine.granted_cores()
    if granted and spec.workers > (room := max(granted - spec.gpus, 0)):
        log.warning("This job's cores on this node allow %d workers, not %d.", room, spec.workers)
        return room
    return spec.workers


def _start(cluster: LocalCluster, workers: list[dict[str, Any]]) -> None:
    async def all_running() -> None:
        await cluster

    shared = cluster.new_spec
    for name, own in enumerate(workers):
        cluster.worker_spec[name] = shared | {"options": shared["options"] | own}
    cluster.sync(all_running)


class _LeaveInterruptsToTheDriver(WorkerPlugin):
    """Makes workers ignore Ctrl-C, which reaches every process of a terminal. The driver stops them."""

    name = "glst-interrupts"

    def setup(self, worker: Worker) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
