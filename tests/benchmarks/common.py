"""What the benchmarks share. All their data is synthetic."""

import os
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from dask.system import CPU_COUNT

import glst
from glst.demo import synthetic_target
from glst.sources.synthetic import synthetic_weather

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
CORES = CPU_COUNT


def best_rate(work, items, repeats=5):
    """Items a second in the quickest of several runs, after one that warms up."""
    work()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return items / min(seconds)


def on_all_cores(work):
    """Run `work` once on each core at the same time."""
    threads = [threading.Thread(target=work) for _ in range(CORES)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def quick_model(settings, mesh=None):
    """A briefly trained model of the real size: speed does not depend on the weights' values."""
    mesh = glst.great_lakes_mesh() if mesh is None else mesh
    target = synthetic_target(mesh, "2015/2020")
    return glst.train(synthetic_weather("2015/2020"), target, mesh, "2015/2020", model=settings)


def full_cube(folder):
    """The path of the default model's 42-year cube on the full mesh, which is written if it is not there."""
    path = Path(folder) / "lst.zarr"
    if not path.exists():
        model = quick_model({"name": "hybrid", "steps": 50, "folds": 2})
        glst.write(glst.reconstruct(model, synthetic_weather("1979/2020")), path)
    return path


def random_weather(parameters, nodes, days):
    noise = np.random.default_rng(0).standard_normal((nodes, days, parameters.sizes["scaled"] - 1))
    return (parameters["mean"].values[:-1] + parameters["spread"].values[:-1] * noise).astype(np.float32)


@contextmanager
def peak_memory():
    """Yields a list whose one item becomes the highest summed RSS of this process and its children."""
    peak, stop = [0], threading.Event()

    def watch():
        me = psutil.Process()
        while not stop.wait(0.2):
            with suppress(psutil.NoSuchProcess):
                family = [me, *me.children(recursive=True)]
                peak[0] = max(peak[0], sum(process.memory_info().rss for process in family))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        stop.set()
        watcher.join()
