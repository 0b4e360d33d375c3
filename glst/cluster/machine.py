"""The cores, memory and GPUs that this process may use. Not every batch system enforces its limits."""

import os
import shutil
import subprocess

from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT


def granted_cores() -> int | None:
    """The batch job's cores on this node; None outside a job."""
    pbs = "PBS_JOBID" in os.environ and (os.environ.get("NCPUS") or os.environ.get("PBS_NUM_PPN"))
    granted = os.environ.get("SLURM_CPUS_ON_NODE") or pbs
    return int(granted) if granted else None


SMALL_JOB_VALUES = 20_000_000  # read or written; so many take about as long as starting workers


def cores() -> int:
    """The number of cores that this process may use."""
    return min(CPU_COUNT, granted_cores() or CPU_COUNT)


def memory() -> int:
    """The memory that this process may use, in bytes."""
    per_node, per_core = (int(os.environ.get(f"SLURM_MEM_PER_{each}") or 0) for each in ("NODE", "CPU"))
    granted = 2**20 * (per_node or per_core * (granted_cores() or 0))
    return min(MEMORY_LIMIT, granted or MEMORY_LIMIT)


def gpus() -> list[str]:
    """The GPUs, as CUDA_VISIBLE_DEVICES names them."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in visible.split(",") if gpu not in ("", "-1", "NoDevFiles")]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    return [] if listed.returncode else listed.stdout.split()
