"""`glst demo`: the whole job on the real mesh, with synthetic inputs."""

import logging
from pathlib import Path

import numpy as np
import xarray as xr
import yaml
from scipy.spatial import KDTree

from glst.cluster import connect
from glst.errors import GlstError
from glst.io.folders import claim
from glst.mesh import great_lakes_mesh
from glst.mesh.sampling import lake_nodes
from glst.models.saving import load_model
from glst.runs.stages import Results, run
from glst.sources.cf.cells import on_sphere
from glst.sources.synthetic import synthetic_lst, synthetic_weather

log = logging.getLogger(__name__)
_RUN = {
    "output": "..",
    "mesh": "great-lakes",
    "forcing": "synthetic-weather.nc",
    "target": "synthetic-lst.nc",
    "model": {"name": "hybrid", "folds": 2, "steps": 150},
    "train": "2014/2018",
    "test": "2019/2020",
    "reconstruct": "2011/2020",
}
_MAP_DAY = "2020-07-15"
_TARGET_STEP = 0.08
_MARKER = ".glst-demo"


def run_demo(output: Path, workers: int | None = None, lakes: list[str] | None = None) -> Results:
    """Write synthetic inputs and a run file under `output`, run it, and draw a map."""
    log.info("Demo on SYNTHETIC weather and lake temperatures.")
    mesh = great_lakes_mesh(lakes)
    _refuse_real_run(output)
    run_file = _write_inputs(claim(output / "inputs", _MARKER), mesh)
    with connect(workers=workers):
        results = run(run_file, output)
        _draw(results)
    return results


def _refuse_real_run(output: Path) -> None:
    if (output / "models" / "model.json").exists() and "synthetic" not in load_model(
        output / "models"
    ).provenance:
        raise GlstError(f"{output} holds a run on real data. Give the demo another output.")


def synthetic_target(mesh: xr.Dataset, period: str, step: float = _TARGET_STEP) -> xr.Dataset:
    """The synthetic response on a grid whose water is where the mesh is."""
    lon, lat = (
        np.arange(axis.min() - step, axis.max() + 2 * step, step)
        for axis in (mesh.lon.values, mesh.lat.values)
    )
    nodes = KDTree(on_sphere(mesh.lon.values, mesh.lat.values))
    distance_km, nearest = nodes.query(on_sphere(*np.meshgrid(lon, lat)))
    return synthetic_lst(
        period, lat, lon, np.where(distance_km < 4, mesh.shore_distance.values[nearest], np.nan)
    )


def _write_inputs(folder: Path, mesh: xr.Dataset) -> Path:
    inputs = {
        "forcing": synthetic_weather("2011/2020"),
        "target": synthetic_target(mesh, "2014/2020"),
    }
    for key, dataset in inputs.items():
        packed = {"dtype": "int16", "scale_factor": 0.02, "_FillValue": -32768}
        dataset.to_netcdf(folder / str(_RUN[key]), encoding=dict.fromkeys(dataset, packed))
    settings = _RUN | {"lakes": list(lake_nodes(mesh))}
    (folder / "run.yaml").write_text("# SYNTHETIC inputs.\n" + yaml.safe_dump(settings, sort_keys=False))
    return folder / "run.yaml"


def _draw(results: Results) -> None:
    from matplotlib.figure import Figure

    from glst.report.maps import plot_map

    figure = Figure(figsize=(9, 4.8), layout="constrained")
    ax = figure.add_subplot(title=f"SYNTHETIC demo: reconstruction for {_MAP_DAY}")
    plot_map(results.cube.lst.sel(time=_MAP_DAY), results.cube, ax)
    figure.savefig(results.output / "synthetic-map.png", dpi=130)
