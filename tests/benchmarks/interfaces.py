"""Every command, and the functions behind it, on a small and a large synthetic job.

A command's time is the whole process, with its own cluster. A function's is the call, on a warm cluster.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import shapely
import xarray as xr
import yaml
from common import CORES

import glst
from glst.cluster import connect
from glst.demo import synthetic_target
from glst.sources.synthetic import synthetic_weather

JOBS = {
    "small": {"mesh": "pond.geojson", "train": "2016/2018", "test": 2019, "reconstruct": "2016/2020"},
    "large": {"lakes": ["michigan"], "train": "2011/2018", "test": 2019, "reconstruct": "1991/2020"},
}
EXPORTS = {"means.csv": {}, "mesh.nc": {"period": "2020"}, "grid.zarr": {"period": "2020", "grid": "1km"}}


def prepare(folder, job):
    (folder / "pond.geojson").write_text(shapely.to_geojson(shapely.Point(-85.2, 44.3).buffer(0.05)))
    mesh = (
        glst.great_lakes_mesh(job["lakes"])
        if "lakes" in job
        else glst.mesh_from_outlines(folder / job["mesh"])
    )
    near = {axis: slice(mesh[axis].min() - 1, mesh[axis].max() + 1) for axis in ("lon", "lat")}
    synthetic_weather(job["reconstruct"]).sel(near).to_netcdf(folder / "weather.nc")
    synthetic_target(mesh, "2011/2020", 0.05).to_netcdf(folder / "lst.nc")
    series = xr.merge(
        [
            each.mean(["lon", "lat"])
            for each in map(xr.load_dataset, (folder / "weather.nc", folder / "lst.nc"))
        ],
        join="inner",
    )
    series[["air_temperature", "lst"]].to_dataframe().add_suffix(" (degC)").to_csv(folder / "lake.csv")
    run = {"output": "out", "forcing": "weather.nc", "target": "lst.nc", "model": "air2water", **job}
    (folder / "run.yaml").write_text(yaml.safe_dump(run))
    return mesh


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def commands(folder):
    lines = {"--help": ["--help"]} | {
        stage: [stage, "run.yaml"] for stage in ("fetch", "train", "reconstruct", "report")
    }
    lines["run, with nothing new"] = ["run", "run.yaml"]
    for name, options in EXPORTS.items():
        lines[f"export {name}"] = [
            "export",
            "out/lst.zarr",
            name,
            *(f"--{key}={each}" for key, each in options.items()),
        ]
    lines["air2water"] = ["air2water", "lake.csv"]
    for name, line in lines.items():
        yield (
            name,
            seconds(
                subprocess.run,
                [sys.executable, "-m", "glst", *line],
                cwd=folder,
                check=True,
                capture_output=True,
            )[0],
        )


def functions(folder, job, mesh):
    weather, target, own = folder / "weather.nc", folder / "lst.nc", folder / "api"
    shutil.rmtree(own, ignore_errors=True)
    spent, model = seconds(
        glst.train, weather, target, mesh, job["train"], model="air2water", folder=own / "model"
    )
    yield "train", spent
    writing, cube = seconds(
        lambda: glst.write(glst.reconstruct(model, weather, job["reconstruct"]), own / "lst.zarr")
    )
    scoring, validation = seconds(glst.validate, cube, {"target": target}, test=job["test"])
    yield "reconstruct", writing + scoring
    yield (
        "report",
        scoring
        + seconds(glst.write_report, cube, own / "report.html", model=model, validation=validation)[0],
    )
    yield "run, with nothing new", seconds(glst.run, folder / "run.yaml")[0]
    for name, options in EXPORTS.items():
        yield f"export {name}", seconds(glst.export, cube, own / name, **options)[0]
    yield "air2water", seconds(glst.calibrate_air2water, folder / "lake.csv")[0]


if __name__ == "__main__":
    table = {}
    with tempfile.TemporaryDirectory() as scratch:
        folders = {size: Path(scratch) / size for size in JOBS}
        meshes = {}
        for size, folder in folders.items():
            folder.mkdir()
            meshes[size] = prepare(folder, JOBS[size])
            table[size, "command"] = dict(commands(folder))
        with connect(workers=CORES):
            for size in ("small", *JOBS):  # the first warms the cluster
                table[size, "function"] = dict(functions(folders[size], JOBS[size], meshes[size]))
    print({size: mesh.sizes["node"] for size, mesh in meshes.items()})
    print(pd.DataFrame(table).sort_index(axis=1, ascending=[False, True]).round(1).to_string())
