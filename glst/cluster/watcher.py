"""Notice batch jobs that have ended, so that Dask submits them again."""

import asyncio
import logging
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Any

from distributed import Adaptive, Client

from glst.errors import GlstError

log = logging.getLogger(__name__)
_LONGEST_PAUSE = 30  # seconds between questions to the batch system, which many users share
_SECONDS_BETWEEN_LINES = 300
_MOST_REFUSALS = 10


class JobWatcher(Adaptive):
    """Keeps the planned jobs running. Give it to `cluster.adapt`.

    Dask submits each job that is in `cluster.worker_spec` and not in `cluster.workers`. But it never asks
    the batch system. Alone, it would wait for ever for a job that fails before its workers join, and it
    would not replace a job of several processes (seen with dask-jobqueue 0.9 on Slurm).
    """

    cluster: Any  # one of dask-jobqueue's

    def __init__(self, cluster: Any, client: Client, essential: set[str], **options: Any) -> None:
        self.client = client
        self.essential = essential  # the names of the jobs of which the run needs at least one
        self.ready = threading.Event()  # set once an essential job has joined, or on a failure
        self.failure: Exception | None = None
        self._refusals: dict[str, int] = {}  # in a row, for each job that has joined at some time
        self._pause, self._last_question, self._last_line = 1, time.monotonic(), -float("inf")
        super().__init__(cluster, **options)

    async def target(self) -> int:
        return len(self.plan)

    async def adapt(self) -> None:
        if self.failure:
            # Wake all code that waits for a result, since none will come. Dask has no public call for this.
            for future_state in list(self.client.futures.values()):
                future_state.cancel(msg=str(self.failure))
            return
        try:
            await self._check_jobs()
            await super().adapt()
        except Exception as error:
            self.failure = error
            self.ready.set()
            self.cluster.scale(0)

    async def _check_jobs(self) -> None:
        absent = {}
        for name, job in self.cluster.workers.items():
            if any(str(worker).startswith(job.label) for worker in self.observed):
                job.has_joined, self._refusals[name] = True, 0
            else:
                absent[name] = job
        if self.essential & self._refusals.keys():
            self.ready.set()
        if absent and time.monotonic() - self._last_question > self._pause:
            self._pause, self._last_question = min(2 * self._pause, _LONGEST_PAUSE), time.monotonic()
            await self._ask_about(absent)

    async def _ask_about(self, jobs: dict[str, Any]) -> None:
        try:
            states = await asyncio.to_thread(next(iter(jobs.values())).states)
        except GlstError as error:  # a busy batch system is no reason to stop
            log.warning("%s", error)
            return
        for name, job in jobs.items():
            if job.job_id not in states and self.cluster.workers.pop(name, None):
                await job.close()
                self._handle_end(name, job)
        waiting = Counter(states[job.job_id] for job in jobs.values() if job.job_id in states)
        if waiting and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            log.info("Waiting for jobs: %s.", ", ".join(f"{n} {state}" for state, n in waiting.items()))

    def _handle_end(self, name: str, job: Any) -> None:
        if job.has_joined:
            log.info("Job %s has ended. Submitting another.", job.job_id)
        elif job.refusal:
            if name not in self._refusals or self._refusals[name] + 1 >= _MOST_REFUSALS:
                raise GlstError(job.refusal)
            self._refusals[name] += 1
            log.warning("%s", job.refusal)
        else:  # another job would fail in the same way, so it is taken out of the plan
            self.cluster.worker_spec.pop(name, None)
            last_lines = "(nothing)"
            with suppress(OSError):
                last_lines = "\n".join(job.log.read_text(errors="replace").splitlines()[-8:])
            message = f"Job {job.job_id} ended before its workers joined. {job.log} ends with:\n{last_lines}"
            if not self.essential & self.plan:
                raise GlstError(message)
            log.warning("%s", message)
