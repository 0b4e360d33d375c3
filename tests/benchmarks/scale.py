"""How reconstruction scales with nodes and with workers, and what the scheduler and the network carry.

The default model on synthetic weather. Each case has a new cluster, whose start is not timed.
"""

import shutil
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import psutil
from common import quick_model
from distributed import get_task_stream
from scipy.spatial import KDTree

import glst
from glst.cluster import connect
from glst.mesh.build import GREAT_LAKES_FILE
from glst.mesh.sampling import lake_nodes
from glst.sources.cf.cells import on_sphere
from glst.sources.synthetic import synthetic_weather

PERIOD = "2017/2020"


def refined(model, mesh):
    """The model on another mesh: each node takes the nearest one's fits. Speed does not depend on them."""
    lakes = {}
    for (lake, old), new in zip(lake_nodes(model.mesh).items(), lake_nodes(mesh).values(), strict=True):
        known, wanted = (
            on_sphere(each.lon.values[nodes], each.lat.values[nodes])
            for each, nodes in [(model.mesh, old), (mesh, new)]
        )
        lakes[lake] = model.lakes[lake].isel(node=KDTree(known).query(wanted)[1])
    return replace(model, mesh=mesh, lakes=lakes)


def measure(model, weather, folder, workers, warm_up):
    with connect(workers=workers) as client:
        glst.write(glst.reconstruct(warm_up, weather, "2017-01", same_product=True), folder / "warm.zarr")
        processes, peak, stop = (
            list(map(psutil.Process, client.run(lambda: psutil.Process().pid).values())),
            [0],
            threading.Event(),
        )

        def watch():
            while not stop.wait(0.1):
                peak[0] = max(peak[0], *(process.memory_info().rss for process in processes))

        threading.Thread(target=watch, daemon=True).start()
        before = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        start, cpu = time.perf_counter(), time.process_time()
        with get_task_stream(client) as stream:
            cube = glst.reconstruct(model, weather, same_product=True)
            checked = time.perf_counter()
            glst.write(cube, folder / "lst.zarr")
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        stop.set()
        moved = sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()) - sum(
            before.values()
        )
    spans = [
        (str(task["key"]), each["stop"] - each["start"])
        for task in stream.data
        for each in task["startstops"]
        if each["action"] == "compute"
    ]
    regions = [span for key, span in spans if key.startswith("reconstruct")]
    print(
        f"{cube.lst.shape}, {workers} workers: {seconds:.1f} s ({checked - start:.1f} checking); "
        f"a worker's peak {peak[0] / 1e9:.2f} GB; "
        f"{len(spans)} tasks taking {sum(span for _, span in spans):.1f} s, "
        f"{len(regions)} regions {sum(regions):.1f} s; driver and scheduler {cpu:.1f} CPU s; "
        f"{moved / 1e6:.0f} MB between workers",
        flush=True,
    )
    for store in folder.glob("*.zarr"):
        shutil.rmtree(store)
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with connect(workers=2):
            model = quick_model({"name": "hybrid", "steps": 10})
        weather = {}
        for period in (PERIOD, "2005/2020"):
            weather[period] = folder / f"{period[:4]}.nc"
            synthetic_weather(period).to_netcdf(weather[period])
        fine = refined(model, glst.mesh_from_outlines(GREAT_LAKES_FILE, coast_km=0.92, offshore_km=0.92))
        small, large = (measure(each, weather[PERIOD], folder, 2, model) for each in (model, fine))
        print(
            f"{fine.mesh.sizes['node'] / model.mesh.sizes['node']:.1f}x the nodes take "
            f"{large / small:.1f}x the time"
        )
        one, two = (measure(model, weather["2005/2020"], folder, workers, model) for workers in (1, 2))
        print(f"two workers are {one / two:.2f}x one")
