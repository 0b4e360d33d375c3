"""A cluster's settings, as dask-jobqueue's options for its scheduler and for each job."""

import inspect
import math
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import dask
from dask.utils import parse_bytes

from glst.cluster import machine, tls
from glst.cluster.spec import (
    DASHBOARD,
    GPU_THREADS,
    LEAST_WORKER_BYTES,
    ClusterSpec,
    any_free_port,
    refuse_unknown,
)
from glst.errors import GlstError
from glst.io.folders import cache_folder, disk_errors

with mock.patch("signal.signal"):  # or importing it would make Ctrl-C exit with success
    from dask_jobqueue import PBSCluster, SLURMCluster
    from dask_jobqueue.core import Job, JobQueueCluster
    from dask_jobqueue.pbs import pbs_format_bytes_ceil

_BYTES_A_CORE = 3 * 2**30
_MOST_CORES_A_JOB = 16
_SCHEDULER_KEYS = {"scheduler_options", "security", "shared_temp_directory", "silence_logs", "protocol"}
_OWN_KEYS = {"kind", "workers", "gpus", "gpu_jobs", "log_directory"}
_NOT_KEYS = {"self", "scheduler", "name", "config_name", "base_class_kwargs"}
_SIZE_KEYS = {"cores", "processes", "memory", "job_cpu", "job_mem", "resource_spec"}


class Plan:
    """`jobs` has the options of each job to submit. In an allocation, the one job runs as `tasks` tasks."""

    def __init__(self, spec: ClusterSpec) -> None:
        self._class: Any = PBSCluster if spec.kind == "pbs" else SLURMCluster
        self._system = self._class.job_cls.config_name
        self._given, self._tls = spec.options, spec.tls
        of_jobs = {key for each in (Job, self._class.job_cls) for key in inspect.signature(each).parameters}
        of_jobs -= _NOT_KEYS | _SCHEDULER_KEYS | _OWN_KEYS
        refuse_unknown(self._given, of_jobs | _SCHEDULER_KEYS | _OWN_KEYS, f"a {spec.kind} cluster")
        for_cards = self._given.get("gpu_jobs", {})
        if not isinstance(for_cards, Mapping) or (for_cards and not spec.gpus):
            raise GlstError("`gpu_jobs` goes with `gpus`, as in `gpus: 1, gpu_jobs: {queue: gpu}`.")
        refuse_unknown(for_cards, of_jobs, "`gpu_jobs`")
        shared = {key: value for key, value in self._given.items() if key in of_jobs}
        self.tasks = 1
        with _blamed_on_settings():
            if spec.kind == "allocation":
                self.jobs = [self._step(shared, spec.workers)]
                return
            workers = spec.workers or (0 if spec.gpus else 1)
            unsized = {key: value for key, value in shared.items() if not workers or key not in _SIZE_KEYS}
            self.jobs = [self._gpu_job(unsized | dict(for_cards)) for _ in range(spec.gpus)]
            self.jobs += self._cpu_jobs(shared, workers) if workers else []

    def start_scheduler(self) -> JobQueueCluster:
        options = {key: self._given[key] for key in _SCHEDULER_KEYS & self._given.keys()}
        options["security"] = self._tls
        if not self._setting(options, "shared_temp_directory"):
            with disk_errors(cache_folder()):
                cache_folder().mkdir(parents=True, exist_ok=True)
            options["shared_temp_directory"] = str(cache_folder())
        with _blamed_on_settings(), any_free_port():
            own = self._setting(options, "scheduler_options") or {}
            options["scheduler_options"] = {"dashboard_address": DASHBOARD} | own
            return self._class(**{"silence_logs": "critical"} | self.jobs[-1] | options)

    def script(self, cluster: Any, job: dict[str, Any], name: str) -> str:
        link = {key: cluster.new_spec["options"][key] for key in ("interface", "protocol", "security")}
        address = cluster.scheduler.contact_address or cluster.scheduler.address
        with _blamed_on_settings():
            return cluster.job_cls(address, name=f"{name}-${{SLURM_PROCID:-0}}", **link | job).job_script()

    def _cpu_jobs(self, options: dict[str, Any], workers: int) -> list[dict[str, Any]]:
        even_share = math.ceil(workers / math.ceil(workers / _MOST_CORES_A_JOB))
        cores = self._setting(options, "cores") or options.get("processes") or even_share
        job = self._sized(options, cores, options.get("processes", cores))
        return [job] * math.ceil(workers / job["processes"])

    def _gpu_job(self, options: dict[str, Any]) -> dict[str, Any]:
        """One card a job, so the batch system shows each worker its own."""
        if options.get("processes", 1) != 1:
            raise GlstError("A GPU job has one process. Remove `processes`, and raise `gpus` for more jobs.")
        job = self._sized(options, options.get("cores", GPU_THREADS), 1)
        job["worker_extra_args"] += ["--resources", "GPU=1"]
        directives = self._lines(job, "job_extra_directives")
        if self._system == "pbs":
            memory = pbs_format_bytes_ceil(parse_bytes(job["memory"]))
            job.setdefault("resource_spec", f"select=1:ncpus={job['cores']}:mem={memory}:ngpus=1")
        elif not any(line.startswith(("--gres=gpu", "--gres gpu", "--gpus", "-G")) for line in directives):
            job["job_extra_directives"] = [*directives, "--gres=gpu:1"]
        return job

    def _step(self, options: dict[str, Any], workers: int | None) -> dict[str, Any]:
        if "SLURM_NTASKS" not in os.environ:
            raise GlstError("The cluster `allocation` works in a Slurm job that was given --ntasks.")
        cards = os.environ.get("SLURM_GPUS_PER_TASK", "").split(":")[-1]
        if cards != "1" and (cards or os.environ.get("SLURM_JOB_GPUS")):
            raise GlstError("Each worker needs one card of its own. Ask for GPUs with --gpus-per-task=1.")
        cores = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
        self.tasks = int(os.environ["SLURM_NTASKS"])
        if workers and cards:
            self.tasks = min(self.tasks, workers)
        elif workers:
            cores = min(cores, workers)
            self.tasks = min(self.tasks, workers // cores)
        share = {"memory": machine.memory() * cores // (machine.granted_cores() or cores)}
        options = share | options | {"cores": cores}
        return self._gpu_job(options) if cards else self._sized(options, cores, cores)

    def _sized(self, options: dict[str, Any], cores: int, processes: int) -> dict[str, Any]:
        if not (isinstance(cores, int) and isinstance(processes, int) and 0 < processes <= cores):
            raise GlstError("`cores` and `processes` are whole numbers, with at least one core a process.")
        memory = self._setting(options, "memory") or cores * _BYTES_A_CORE
        if (each := parse_bytes(memory) / processes) < LEAST_WORKER_BYTES:
            raise GlstError(
                f"Each worker would have {each / 1e9:.2g} GB, and needs {LEAST_WORKER_BYTES / 1e9:g} GB. "
                "Ask for more memory: `memory` is for a whole job, as in `cores: 8, memory: 24GB`."
            )
        prologue = [*self._lines(options, "job_script_prologue"), f"cd {shlex.quote(str(Path.cwd()))}"]
        arguments = [*self._lines(options, "worker_extra_args"), "--dashboard-address", "127.0.0.1:0"]
        arguments += ["--preload", tls.__name__, "--preload-nanny", tls.__name__]
        return (
            {"job_name": "glst-worker", "python": self._setting({}, "python") or shlex.quote(sys.executable)}
            | options
            | {"cores": cores, "processes": processes, "memory": memory}
            | {"job_script_prologue": prologue, "worker_extra_args": [*arguments, "--no-dashboard"]}
        )

    def _setting(self, options: dict[str, Any], key: str) -> Any:
        """The run file's, or else that of the user's or the site's jobqueue.yaml."""
        return options.get(key, dask.config.get(f"jobqueue.{self._system}.{key}", None))

    def _lines(self, options: dict[str, Any], key: str) -> list[str]:
        lines = self._setting(options, key) or []
        return [lines] if isinstance(lines, str) else list(lines)


@contextmanager
def _blamed_on_settings() -> Iterator[None]:
    try:
        yield
    except GlstError:
        raise
    except (ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise GlstError(f"The cluster's settings do not work: {error}") from None
