"""Workers on this machine."""

import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, LocalCluster, Worker, WorkerPlugin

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
_NO_CARD = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}


@contextmanager
def local_workers(spec: ClusterSpec, client_of: type[Client]) -> Iterator[Client]:
    refuse_unknown(spec.options, _KEYS, "a local cluster")
    workers = plan_workers(spec)
    defaults = {"dashboard_address": DASHBOARD, "memory_limit": machine.memory() // len(workers)}
    with ExitStack() as started:
        with any_free_port():
            cluster = LocalCluster(
                n_workers=0,
                threads_per_worker=1,
                worker_class=ScriptHidingNanny,
                security=spec.tls,
                preload=[*dask.config.get("distributed.worker.preload"), tls.__name__],
                silence_logs=logging.CRITICAL,  # a task's error reaches the caller; once is enough
                **defaults | spec.options,
            )
        _start(started.enter_context(cluster), workers)
        client = started.enter_context(client_of(cluster))
        client.wait_for_workers(len(workers))
        client.register_plugin(_LeaveInterruptsToTheDriver())
        with_cards = f", {spec.gpus} with a GPU" if spec.gpus else ""
        log.info("Local workers: %d%s. Dashboard: %s", len(workers), with_cards, client.dashboard_link)
        yield client


def plan_workers(spec: ClusterSpec) -> list[dict[str, Any]]:
    """Each worker's own options."""
    cards = machine.cards()[: spec.gpus] if spec.gpus else []
    if len(cards) < spec.gpus:
        raise GlstError(
            f"The cluster has `gpus: {spec.gpus}`, and this process sees {len(cards)}. Lower it, or check "
            "nvidia-smi, CUDA_VISIBLE_DEVICES and the job's request for GPUs."
        )
    with_cards = [
        {"nthreads": GPU_THREADS, "resources": {"GPU": 1}, "env": {"CUDA_VISIBLE_DEVICES": card}}
        for card in cards
    ]
    return with_cards + [{"env": dict(_NO_CARD)} if cards else {} for _ in range(_cpu_workers(spec))]


def _cpu_workers(spec: ClusterSpec) -> int:
    if spec.workers is None:
        fit = min(machine.cores(), int(machine.memory() // LEAST_WORKER_BYTES))
        return max(fit - GPU_THREADS * spec.gpus, 0 if spec.gpus else 1)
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
    """Ctrl-C reaches every process of a terminal. A plugin also reaches the workers that replace others."""

    name = "glst-interrupts"

    def setup(self, worker: Worker) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
