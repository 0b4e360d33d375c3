"""Find or start the Dask cluster, and send work to it."""

from glst.cluster.clients import compute, connect, current_client, open_cluster
from glst.cluster.own_workers import reuse_freed_memory
from glst.cluster.tasks import Tasks, gpu_request, worker_has_gpu

__all__ = [
    "Tasks",
    "compute",
    "connect",
    "current_client",
    "gpu_request",
    "open_cluster",
    "reuse_freed_memory",
    "worker_has_gpu",
]
