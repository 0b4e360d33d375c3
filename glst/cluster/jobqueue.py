"""dask-jobqueue's clusters, and its jobs with two additions: a known log file and a known state.

dask-jobqueue has neither. We need them to say why a job is waiting, or why it failed.
"""

import asyncio
import getpass
import re
import shlex
import signal
import subprocess
import uuid
from pathlib import Path
from typing import Any

from distributed import Status

from glst.errors import GlstError
from glst.io.attributes import temporary_attribute

# This import calls `signal.signal`. That would make Ctrl-C exit with success, and it fails in a thread.
with temporary_attribute(signal, "signal", lambda *_: None):
    from dask_jobqueue import PBSCluster, SLURMCluster
    from dask_jobqueue.core import Job
    from dask_jobqueue.pbs import PBSJob, pbs_format_bytes_ceil
    from dask_jobqueue.slurm import SLURMJob

__all__ = ["CLUSTER_CLASSES", "JOB_CLASSES", "Job", "WatchedJob", "pbs_format_bytes_ceil"]


class WatchedJob(Job):
    """One batch job. Its workers' names start with its `label`, which no other job has."""

    job_id_regexp = r"(?m)^(?P<job_id>\d+)"  # a site may print other lines first
    commands: tuple[str, ...]  # those that must be on the PATH
    submit_command: Any

    def __init__(self, scheduler: str, name: str, logs: Path, calls: asyncio.Semaphore, **keys: Any) -> None:
        self.label = f"worker-{uuid.uuid4().hex[:8]}"
        super().__init__(scheduler, name=f"{self.label}-${{SLURM_PROCID:-0}}", **keys)
        self.log, self.calls = logs / f"{self.label}.log", calls
        self.has_joined = False
        self.refusal: str | None = None  # why the batch system did not accept the job

    async def start(self) -> None:
        self.submit_command = shlex.join(self.submit_arguments())
        try:
            async with self.calls:
                await super().start()
        except (RuntimeError, ValueError) as error:
            self.refusal = f"{self.commands[0]} failed: {str(error).rpartition('stderr:')[2].strip()}"
            self.status = Status.running  # Dask would otherwise submit it again at once

    async def close(self) -> None:
        async with self.calls:
            await super().close()
        self.status = Status.closed  # Dask checks this when the cluster closes, and `Job` does not set it

    def submit_arguments(self) -> list[str]:
        """The command that submits a script, and sends its output to `log`."""
        raise NotImplementedError

    def states(self) -> dict[str, str]:
        """The state of each of this user's jobs that has not ended, by job id."""
        raise NotImplementedError


class WatchedSlurmJob(WatchedJob, SLURMJob):
    """A job that is submitted with `sbatch`."""

    commands: tuple[str, ...] = ("sbatch", "squeue", "scancel")

    def submit_arguments(self) -> list[str]:
        return ["sbatch", "--parsable", "--output", str(self.log).replace("%", "%%")]

    def states(self) -> dict[str, str]:
        lines = _output_of(
            "squeue", "--all", "--noheader", "--user", getpass.getuser(), "--format=%i %T (%r)"
        )
        return dict(line.removesuffix(" (None)").split(maxsplit=1) for line in lines.splitlines())


class WatchedPbsJob(WatchedJob, PBSJob):
    """A job that is submitted with `qsub`."""

    commands = ("qsub", "qselect", "qdel")

    def submit_arguments(self) -> list[str]:
        return ["qsub", "-V", "-j", "oe", "-o", str(self.log)]

    def states(self) -> dict[str, str]:
        job_ids = re.findall(self.job_id_regexp, _output_of("qselect", "-u", getpass.getuser()))
        return dict.fromkeys(job_ids, "submitted")


class SlurmStep(WatchedJob, SLURMJob):
    """Workers on all nodes of the Slurm job that this process is part of.

    `SLURMRunner` cannot do this. It needs the user's program to be started on every task, and it keeps two
    tasks for the scheduler and the client. We promise a worker on each task, even in a job of one task.
    """

    commands = ("srun",)

    def __init__(self, *arguments: Any, tasks: int, **keys: Any) -> None:
        super().__init__(*arguments, **keys)
        self.tasks = tasks

    async def start(self) -> None:
        command = ["srun", f"--ntasks={self.tasks}", f"--cpus-per-task={self.worker_cores}", "--overlap"]
        command += ["--export=ALL", "--kill-on-bad-exit=0", "--wait=0"]  # if one task fails, the rest go on
        command += ["bash", "-c", self.job_script()]
        with self.log.open("wb") as log:
            self.srun = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        self.job_id, self.status = f"srun-{self.srun.pid}", Status.running

    async def close(self) -> None:
        self.srun.terminate()
        await asyncio.to_thread(self.srun.wait)
        self.status = Status.closed

    def states(self) -> dict[str, str]:
        return {self.job_id: "starting"} if self.srun.poll() is None else {}


CLUSTER_CLASSES: dict[str, Any] = {"slurm": SLURMCluster, "pbs": PBSCluster, "allocation": SLURMCluster}
JOB_CLASSES: dict[str, type[WatchedJob]] = {
    "slurm": WatchedSlurmJob,
    "pbs": WatchedPbsJob,
    "allocation": SlurmStep,
}


def _output_of(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise GlstError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout
