"""Settings that make workers faster. They last, so only workers that glst started get them."""

import ctypes
import gc
import importlib
import platform

from distributed import Worker, WorkerPlugin, get_worker

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def import_libraries() -> None:
    """Import what tasks need. A worker can die if two of its threads import dask.array at the same time."""
    for module in ("dask.array", "xarray", "glst.models.fitting"):
        importlib.import_module(module)


class OwnWorkerSetup(WorkerPlugin):
    """Prepares a worker that glst started, and marks it as such."""

    name = "glst-own-worker"

    def setup(self, worker: Worker) -> None:
        gc.disable()  # modules are never garbage, and searching them slows both the start and the exit
        try:
            import_libraries()
        finally:
            gc.freeze()
            gc.enable()


def in_own_worker() -> bool:
    """Whether this code runs in a worker that glst started."""
    try:
        return OwnWorkerSetup.name in get_worker().plugins
    except ValueError:
        return False


def reuse_freed_memory() -> None:
    """Let glibc keep freed memory for the next array, if glst started this worker.

    Dask tells glibc to return each freed array to the system. Getting the memory back again doubles the
    time of inference.
    """
    if in_own_worker() and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
