"""Workers in batch jobs. dask-jobqueue submits the jobs, and cancels them at the end."""

import asyncio
import logging
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from distributed import Client

from glst.cluster.job_options import JobPlan, settings_errors
from glst.cluster.jobqueue import CLUSTER_CLASSES, JOB_CLASSES
from glst.cluster.spec import ClusterSpec, any_free_port
from glst.cluster.watcher import JobWatcher
from glst.errors import GlstError
from glst.io.folders import disk_errors

log = logging.getLogger(__name__)
_CALLS_AT_ONCE = 8  # Dask would otherwise run one `sbatch` for every job at the same time


@contextmanager
def batch_workers(spec: ClusterSpec, client_class: type[Client]) -> Iterator[Client]:
    """Submit the jobs, and yield a client when the first worker has joined.

    With GPUs this waits for the first GPU worker, because work is placed at the time when it is submitted.
    """
    plan = JobPlan(spec)
    for command in JOB_CLASSES[spec.kind].commands:
        if not shutil.which(command):
            raise GlstError(
                f"A {spec.kind} cluster needs `{command}`, which is not on the PATH. Run this on a node "
                "that can submit jobs, or use this machine's cores with `--scheduler local`."
            )
    logs = Path(spec.options.get("log_directory") or "glst-logs").expanduser().absolute()
    with disk_errors(logs):
        logs.mkdir(parents=True, exist_ok=True)
    with _exit_cleanly_on_sigterm(), planned_cluster(plan, logs) as cluster, client_class(cluster) as client:
        log.info("Starting workers, with logs in %s. Dashboard: %s", logs, client.dashboard_link)
        essential = set(plan.gpu_jobs or plan.cpu_jobs)
        watcher = cluster.adapt(Adaptive=JobWatcher, interval="200ms", client=client, essential=essential)
        watcher.ready.wait()
        if watcher.failure:
            raise watcher.failure
        try:
            yield client
        except Exception as error:
            if watcher.failure:  # it is the cause of the error
                raise watcher.failure from error
            raise


@contextmanager
def planned_cluster(plan: JobPlan, logs: Path) -> Iterator[Any]:
    """A dask-jobqueue cluster whose `worker_spec` lists the jobs. None has been submitted yet."""
    jobs, job_class = plan.gpu_jobs | plan.cpu_jobs, JOB_CLASSES[plan.kind]
    with ExitStack() as started:
        with settings_errors(), any_free_port():
            cluster = started.enter_context(CLUSTER_CLASSES[plan.kind](**plan.cluster_options()))
            shared = {key: cluster.new_spec["options"][key] for key in ("interface", "protocol", "security")}
            shared |= {"logs": logs, "calls": asyncio.Semaphore(_CALLS_AT_ONCE)}
            for name, options in jobs.items():
                job_class(cluster.scheduler_address, name, **shared | options)  # checks the options now
            cluster.worker_spec |= {name: {"cls": job_class, "options": shared | jobs[name]} for name in jobs}
        yield cluster


@contextmanager
def _exit_cleanly_on_sigterm() -> Iterator[None]:
    """By default Python ends at once on SIGTERM, which would leave the jobs running."""
    with ExitStack() as restore:
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            restore.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield
