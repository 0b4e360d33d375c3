"""Workers in batch jobs, which are watched, replaced when their time is up, and cancelled at the end."""

import logging
import shutil
import signal
import sys
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dask
from distributed import Client, Future

from glst.cluster.cancelling import cancel
from glst.cluster.queues import Pbs, Queue, Slurm, Steps
from glst.cluster.spec import ClusterSpec
from glst.errors import GlstError
from glst.io.folders import disk_errors

if TYPE_CHECKING:
    from glst.cluster.scripts import Plan

log = logging.getLogger(__name__)
_TICK = 0.2
_LONGEST_PAUSE = 30  # seconds between questions to the batch system, which many users share
_SECONDS_BETWEEN_LINES = 300
_MOST_REFUSALS = 10


@contextmanager
def batch_workers(spec: ClusterSpec, client_of: type[Client]) -> Iterator[Client]:
    plan, queue = _prepare(spec)
    logs = Path(spec.options.get("log_directory") or "glst-logs").expanduser().absolute()
    with disk_errors(logs):
        logs.mkdir(parents=True, exist_ok=True)
    with ExitStack() as started:
        started.enter_context(_unwinding_on_sigterm())
        cluster = started.enter_context(plan.start_scheduler())
        if (
            cluster.scheduler.http_server.address == "127.0.0.1"
        ):  # Dask's link would name the network's address
            link = dask.config.get("distributed.dashboard.link").replace("{host}", "127.0.0.1")
            started.enter_context(dask.config.set({"distributed.dashboard.link": link}))
        client = started.enter_context(client_of(cluster))
        log.info("Starting workers, with logs in %s. Dashboard: %s", logs, client.dashboard_link)
        with _Keeper(plan, queue, client, logs) as keeper:
            keeper.wait_for_workers()
            yield client


def _prepare(spec: ClusterSpec) -> tuple["Plan", Queue]:
    if not find_spec("dask_jobqueue"):
        raise GlstError(f'A {spec.kind} cluster needs an extra: in a clone, pip install ".[cluster]".')
    from glst.cluster.scripts import Plan

    plan = Plan(spec)
    queues: dict[str, Queue] = {"slurm": Slurm(), "pbs": Pbs()}
    queue = queues.get(spec.kind) or Steps(plan.tasks, plan.jobs[0]["cores"])
    for command in queue.commands:
        if not shutil.which(command):
            raise GlstError(
                f"A {spec.kind} cluster needs `{command}`, which is not on the PATH. Run this on a node "
                "that can submit jobs, or use this machine's cores with `--scheduler local`."
            )
    return plan, queue


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """By default Python would end at once, and leave the jobs behind."""
    with ExitStack() as restore:
        in_main = threading.current_thread() is threading.main_thread()
        if in_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            restore.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield


@dataclass
class _Job:
    options: dict[str, Any]
    name: str
    id: str
    has_joined: bool = False
    refusals: int = 0  # to submit its successor

    @property
    def has_gpu(self) -> bool:
        return "GPU=1" in self.options["worker_extra_args"]


class _Keeper:
    """One thread submits, watches and cancels, so that no signal falls between a job and its record."""

    def __init__(self, plan: "Plan", queue: Queue, client: Client, logs: Path) -> None:
        self._plan, self._queue, self._client, self._logs = plan, queue, client, logs
        self._jobs: list[_Job] = []
        self._failure: Exception | None = None
        self._stop, self._ready = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep, name="glst-jobs", daemon=True)
        self._needs_gpu = False
        self._last_line = -float("inf")

    def __enter__(self) -> "_Keeper":
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        if self._failure and kind and not issubclass(kind, KeyboardInterrupt | SystemExit):
            raise self._failure from None

    def wait_for_workers(self) -> None:
        """For the first, or the first with a GPU, since work is placed as it is submitted."""
        while not self._ready.wait(_TICK):
            if self._failure:
                raise self._failure

    def _keep(self) -> None:
        try:
            for options in self._plan.jobs:
                if not self._stop.is_set():
                    self._submit(options)
            self._needs_gpu = any(job.has_gpu for job in self._jobs)
            self._watch()
        except Exception as error:
            self._failure = error
        finally:
            self._cancel()
        while not self._stop.wait(_TICK):  # whatever waits for a worker would wait for ever
            waiting: list[Future] = [Future(key, self._client) for key in list(self._client.futures)]
            cancel(waiting, str(self._failure))

    def _submit(self, options: dict[str, Any]) -> None:
        name = f"worker-{uuid.uuid4().hex[:8]}"
        script = self._plan.script(self._client.cluster, options, name)
        self._jobs.append(_Job(options, name, self._queue.submit(script, self._logs / f"{name}.log")))

    def _watch(self) -> None:
        pause, asked = 1, time.monotonic()
        while not self._stop.wait(_TICK):
            workers = list(self._client.cluster.scheduler.workers.values())
            present = {"-".join(str(worker.name).split("-")[:2]) for worker in workers}
            for job in self._jobs:
                job.has_joined |= job.name in present
            if any(job.has_joined for job in self._essential()):
                self._ready.set()
            absent = [job for job in self._jobs if job.name not in present]
            if absent and time.monotonic() - asked > pause:
                pause, asked = min(2 * pause, _LONGEST_PAUSE), time.monotonic()
                self._ask_after(absent)

    def _essential(self) -> list[_Job]:
        return [job for job in self._jobs if job.has_gpu or not self._needs_gpu]

    def _ask_after(self, absent: list[_Job]) -> None:
        try:
            states = self._queue.states()
        except GlstError as error:  # a busy controller is no reason to stop
            log.warning("%s", error)
            return
        for job in absent:
            if job.id not in states:
                self._replace(job)
        waiting = Counter(states[job.id] for job in absent if job.id in states)
        if waiting and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            log.info("Waiting for jobs: %s.", ", ".join(f"{n} {state}" for state, n in waiting.items()))

    def _replace(self, job: _Job) -> None:
        """Unless it never worked, since its successor would fail in the same way."""
        if job.has_joined:
            self._succeed(job)
            return
        self._jobs.remove(job)
        path, ending = self._logs / f"{job.name}.log", ["(nothing)"]
        with suppress(OSError):
            ending = path.read_text(errors="replace").splitlines()[-8:]
        message = "\n".join([f"Job {job.id} ended before its workers joined. {path} ends with:", *ending])
        if not self._essential():
            raise GlstError(message)
        log.warning("%s", message)

    def _succeed(self, job: _Job) -> None:
        """If the batch system refuses, the job stays on the list, and so comes here again."""
        log.info("Job %s has ended. Submitting another.", job.id)
        try:
            self._submit(job.options)
        except GlstError as error:
            job.refusals += 1
            if job.refusals >= _MOST_REFUSALS:
                raise
            log.warning("%s", error)
        else:
            self._jobs.remove(job)

    def _cancel(self) -> None:
        try:
            if self._jobs:
                self._queue.cancel([job.id for job in self._jobs])
        except GlstError as error:
            log.warning("%s", error)
