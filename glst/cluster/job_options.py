"""Turn a run file's `cluster` section into the options of dask-jobqueue."""

import inspect
import math
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
from dask.utils import parse_bytes

from glst.cluster import machine, tls
from glst.cluster.jobqueue import CLUSTER_CLASSES, Job, pbs_format_bytes_ceil
from glst.cluster.spec import DASHBOARD, GPU_THREADS, LEAST_WORKER_BYTES, ClusterSpec, refuse_unknown
from glst.errors import GlstError
from glst.io.folders import cache_folder, disk_errors

_BYTES_PER_CORE = 3 * 2**30
_MOST_CORES_PER_JOB = 16
_SCHEDULER_KEYS = {"scheduler_options", "security", "shared_temp_directory", "silence_logs", "protocol"}
_OWN_KEYS = {"kind", "workers", "gpus", "gpu_jobs", "log_directory"}
_NOT_KEYS = {"self", "scheduler", "name", "config_name", "base_class_kwargs"}
_SIZE_KEYS = {"cores", "processes", "memory", "job_cpu", "job_mem", "resource_spec"}


class JobPlan:
    """The jobs of a cluster. `gpu_jobs` and `cpu_jobs` hold each job's options under a name."""

    def __init__(self, spec: ClusterSpec) -> None:
        self.kind, self._spec = spec.kind, spec
        job_class = CLUSTER_CLASSES[spec.kind].job_cls
        self._system = job_class.config_name
        job_keys = {key for each in (Job, job_class) for key in inspect.signature(each).parameters}
        job_keys -= _NOT_KEYS | _SCHEDULER_KEYS | _OWN_KEYS
        refuse_unknown(spec.options, job_keys | _SCHEDULER_KEYS | _OWN_KEYS, f"a {spec.kind} cluster")
        for_gpus = spec.options.get("gpu_jobs", {})
        if not isinstance(for_gpus, Mapping) or (for_gpus and not spec.gpus):
            raise GlstError("`gpu_jobs` needs `gpus`, as in `gpus: 1, gpu_jobs: {queue: gpu}`.")
        refuse_unknown(for_gpus, job_keys, "`gpu_jobs`")
        shared = {key: value for key, value in spec.options.items() if key in job_keys}
        workers = spec.workers or (0 if spec.gpus else 1)
        # If there are CPU jobs, the keys for a job's size describe those and not the GPU jobs.
        inherited = {key: value for key, value in shared.items() if not workers or key not in _SIZE_KEYS}
        with settings_errors():
            self.gpu_jobs = {f"gpu-{n}": self._gpu_job(inherited | dict(for_gpus)) for n in range(spec.gpus)}
            if spec.kind == "allocation":
                self.cpu_jobs = {"step": self._step(shared, spec.workers)}
            else:
                self.cpu_jobs = self._cpu_jobs(shared, workers) if workers else {}

    def cluster_options(self) -> dict[str, Any]:
        """The arguments of `SLURMCluster` or `PBSCluster`."""
        options = {key: value for key, value in self._spec.options.items() if key in _SCHEDULER_KEYS}
        if not self._setting(options, "shared_temp_directory"):  # for the TLS keys
            with disk_errors(cache_folder()):
                cache_folder().mkdir(parents=True, exist_ok=True)
            options["shared_temp_directory"] = str(cache_folder())
        for_scheduler = self._setting(options, "scheduler_options") or {}
        options["scheduler_options"] = {"dashboard_address": DASHBOARD} | for_scheduler
        options["security"] = tls.cluster_security(self._spec.security)
        job = next(iter((self.cpu_jobs or self.gpu_jobs).values()))
        return {"silence_logs": "critical"} | {key: job[key] for key in job if key != "tasks"} | options

    def _cpu_jobs(self, options: dict[str, Any], workers: int) -> dict[str, dict[str, Any]]:
        even_share = math.ceil(workers / math.ceil(workers / _MOST_CORES_PER_JOB))
        cores = self._setting(options, "cores") or options.get("processes") or even_share
        job = self._sized(options, cores, options.get("processes", cores))
        return {f"cpu-{n}": job for n in range(math.ceil(workers / job["processes"]))}

    def _gpu_job(self, options: dict[str, Any]) -> dict[str, Any]:
        """Each job asks for one GPU, so that the batch system shows each worker only its own."""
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
        """One `srun` step that fills the current Slurm job, or has `workers` workers if that is fewer."""
        if "SLURM_NTASKS" not in os.environ:
            raise GlstError("The cluster `allocation` works in a Slurm job that was given --ntasks.")
        gpus = os.environ.get("SLURM_GPUS_PER_TASK", "").split(":")[-1]
        if gpus != "1" and (gpus or os.environ.get("SLURM_JOB_GPUS")):
            raise GlstError("Each worker needs one GPU of its own. Ask for GPUs with --gpus-per-task=1.")
        cores = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
        tasks = int(os.environ["SLURM_NTASKS"])
        if workers and gpus:
            tasks = min(tasks, workers)
        elif workers:
            cores = min(cores, workers)
            tasks = min(tasks, workers // cores)
        share = {"memory": machine.memory() * cores // (machine.granted_cores() or cores)}
        options = share | options | {"cores": cores}
        job = self._gpu_job(options) if gpus else self._sized(options, cores, cores)
        return job | {"tasks": tasks}

    def _sized(self, options: dict[str, Any], cores: int, processes: int) -> dict[str, Any]:
        """The options of a job of this size, with glst's defaults."""
        if not (isinstance(cores, int) and isinstance(processes, int) and 0 < processes <= cores):
            raise GlstError(
                "`cores` and `processes` must be whole numbers, with at least one core per process."
            )
        memory = self._setting(options, "memory") or cores * _BYTES_PER_CORE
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
        """A key's value in the run file, or else in the user's or the site's jobqueue.yaml."""
        return options.get(key, dask.config.get(f"jobqueue.{self._system}.{key}", None))

    def _lines(self, options: dict[str, Any], key: str) -> list[str]:
        lines = self._setting(options, key) or []
        return [lines] if isinstance(lines, str) else list(lines)


@contextmanager
def settings_errors() -> Iterator[None]:
    """Report dask-jobqueue's complaints about its options as the user's mistake."""
    try:
        yield
    except GlstError:
        raise
    except (ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise GlstError(f"The cluster's settings do not work: {error}") from None
