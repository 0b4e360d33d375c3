import os
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import pandas as pd
import xarray as xr
from commands import in_own_mounts

import glst

ROOT = Path(__file__).parent.parent


def test_a_wheel_runs_the_demo_from_a_read_only_install(tmp_path):
    shutil.copytree(
        ROOT,
        tmp_path / "source",
        ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "*.zarr", "*.nc"),
    )
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, tmp_path / "source"], check=True
    )
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl")], check=True
    )
    outside = {
        "cwd": tmp_path,
        "env": os.environ | {"PYTHONPATH": str(tmp_path / "site"), "GLST_CACHE": str(tmp_path / "cache")},
        "text": True,
    }
    where = "import glst.catalogs as c, glst.mesh as m; print(c.__file__, m.__file__)"
    assert (
        subprocess.check_output([sys.executable, "-c", where], **outside).count(str(tmp_path / "site")) == 2
    )

    read_only = in_own_mounts('mount --bind -o ro {0} {0} && "$@"', tmp_path / "site")
    printed = subprocess.check_output(
        [*read_only, tmp_path / "site/bin/glst", "demo", "--lakes", "ontario", "--workers", "1"],
        stderr=subprocess.STDOUT,
        **outside,
    )
    assert list((tmp_path / "cache/numba").glob("*/lstm.run_carried*.nbc"))
    assert "SYNTHETIC" in printed
    assert "http://127.0.0.1:" in printed
    cube = xr.open_zarr(tmp_path / "glst-demo/lst.zarr")
    assert "synthetic" in cube.attrs
    assert cube.sizes["node"] == glst.great_lakes_mesh(["ontario"]).sizes["node"]
    assert cube.lst[-1].notnull().all()
    scores = pd.read_csv(tmp_path / "glst-demo/scores.csv")
    assert scores.query("period == 'test'").rmse.is_monotonic_increasing  # the model, then the cycle
    assert "SYNTHETIC" in (tmp_path / "glst-demo/report.html").read_text(encoding="utf-8")
    assert matplotlib.image.imread(tmp_path / "glst-demo/synthetic-map.png").std() > 0.1
