"""Training speed: glst beside Keras and PyTorch on all cores, and one lake on one core and on two.

Each peer is a process on each core, with its batches ready. Nothing is timed until it has been compiled.
"""

import os
import select
import subprocess
import sys
import time
from pathlib import Path

from common import CORES

import glst
from glst.cluster import connect
from glst.demo import synthetic_target
from glst.models import fitting
from glst.models.kayastha2023 import BATCH, Kayastha2023
from glst.period import Period
from glst.sources.synthetic import synthetic_weather
from glst.training.loading import load_training_data

PERIOD, STEPS = "2011/2020", 4000  # the default budget, with early stopping off
COMPILE_SECONDS = 60  # a peer that takes longer is left out: a whole run of `hybrid` is over by then
PEERS = [
    *("tensorflow", "tensorflow unrolled", "tensorflow xla", "tensorflow xla unrolled"),
    *("jax", "jax unrolled", "pytorch"),
]
USABLE = sorted(os.sched_getaffinity(0))[:CORES]


def ready_rate(network, framework):
    """Steps a second, summed over the cores; None if it does not compile in time."""
    script = Path(__file__).with_name("training_peers.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    processes = [
        subprocess.Popen([sys.executable, script, str(core), network, *framework.split()], **pipes)
        for core in USABLE
    ]
    try:
        for process in processes:
            if not select.select([process.stdout], [], [], COMPILE_SECONDS)[0]:
                return None
            assert process.stdout.readline() == "compiled\n", f"{framework} failed"
        for process in processes:
            print(file=process.stdin, flush=True)
        return sum(float(process.stdout.readline()) for process in processes)
    finally:
        for process in processes:
            process.kill()


def rate_from_dask(lakes, cores):
    """Steps a second of the paper's model, with its scaler, its batches from Dask and its validation."""
    os.sched_setaffinity(0, USABLE[:cores])  # the scheduler and the workers inherit it
    mesh = glst.great_lakes_mesh(lakes)
    sources = glst.open_forcing(synthetic_weather(PERIOD)), glst.open_target(synthetic_target(mesh, PERIOD))
    with connect(workers=cores), load_training_data(*sources, mesh, Period.parse(PERIOD)) as data:
        fitting.fit(data, Kayastha2023(max_steps=400), 0, None)
        start = time.perf_counter()
        model = fitting.fit(data, Kayastha2023(max_steps=STEPS, patience=STEPS), 0, None)
        rate = model.loss_curves.groupby("lake").step.max().sum() / (time.perf_counter() - start)
    os.sched_setaffinity(0, USABLE)
    return rate


def compare(network, ours):
    ours["glst, with its batches ready"] = ready_rate(network, "glst")
    peers = {peer: ready_rate(network, peer) for peer in PEERS}
    fastest = max(filter(None, peers.values()))
    print(f"{network}, steps a second on {CORES} cores:")
    for name, rate in (ours | peers).items():
        print(
            f"  {name}: " + (f"{rate:.0f} ({rate / fastest:.2f}x)" if rate else "too slow to compile"),
            flush=True,
        )


if __name__ == "__main__":
    one, two = (rate_from_dask(["erie"], cores) for cores in (1, 2))
    print(
        f"One lake: {one:.0f} steps of {BATCH} a second on one core, and {two:.0f} on two ({two / one:.2f}x)"
    )
    compare("paper", {"glst, five lakes, batches from Dask": rate_from_dask(None, CORES)})
    compare("hybrid", {})
