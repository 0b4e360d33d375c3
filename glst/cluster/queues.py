"""The commands of each batch system."""

import getpass
import re
import subprocess
from pathlib import Path
from typing import Protocol

from glst.errors import GlstError


class Queue(Protocol):
    commands: tuple[str, ...]

    def submit(self, script: str, log: Path) -> str:
        """The new job's id."""

    def states(self) -> dict[str, str]:
        """In words, by id, for this user's jobs that have not ended."""

    def cancel(self, jobs: list[str]) -> None: ...


class Slurm:
    commands: tuple[str, ...] = ("sbatch", "squeue", "scancel")

    def submit(self, script: str, log: Path) -> str:
        return _number(_call("sbatch", "--parsable", f"--output={_literal(log)}", script=script))

    def states(self) -> dict[str, str]:
        lines = _call("squeue", "--all", "--noheader", f"--user={getpass.getuser()}", "--format=%i %T (%r)")
        return dict(line.removesuffix(" (None)").split(maxsplit=1) for line in lines.splitlines())

    def cancel(self, jobs: list[str]) -> None:
        _call("scancel", *jobs)


class Pbs:
    commands: tuple[str, ...] = ("qsub", "qselect", "qdel")

    def submit(self, script: str, log: Path) -> str:
        return _number(_call("qsub", "-V", "-j", "oe", "-o", str(log), script=script))

    def states(self) -> dict[str, str]:
        return {_number(job): "submitted" for job in _call("qselect", "-u", getpass.getuser()).split()}

    def cancel(self, jobs: list[str]) -> None:
        _call("qdel", *jobs)


class Steps:
    """Tasks within the Slurm job that this process is part of."""

    commands: tuple[str, ...] = ("srun",)

    def __init__(self, tasks: int, cores: int) -> None:
        self._options = [f"--ntasks={tasks}", f"--cpus-per-task={cores}", "--overlap", "--export=ALL"]
        self._options += ["--kill-on-bad-exit=0", "--wait=0"]  # the others outlive a task that fails
        self._steps: dict[str, subprocess.Popen[bytes]] = {}

    def submit(self, script: str, log: Path) -> str:
        with log.open("wb") as output:
            step = subprocess.Popen(
                ["srun", *self._options, "bash", "-c", script],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._steps[name := f"srun-{step.pid}"] = step
        return name

    def states(self) -> dict[str, str]:
        return {name: "starting" for name, step in self._steps.items() if step.poll() is None}

    def cancel(self, jobs: list[str]) -> None:
        for name in jobs:
            self._steps[name].terminate()
            self._steps[name].wait()


def _call(*command: str, script: str = "") -> str:
    # In its own session, so that Ctrl-C cannot lose the id of a job that is being submitted.
    done = subprocess.run(
        command, input=script, capture_output=True, text=True, check=False, start_new_session=True
    )
    if done.returncode:
        raise GlstError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def _number(reply: str) -> str:
    if not (found := re.search(r"^\d+", reply, re.MULTILINE)):
        raise GlstError(f"The batch system gave no job id, but: {reply.strip()}")
    return found[0]


def _literal(path: Path) -> str:
    """sbatch expands % in a file's name."""
    return str(path).replace("%", "%%")
