import os
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import pandas as pd
import xarray as xr

ROOT = Path(__file__).parent.parent


def test_a_wheel_runs_the_demo_outside_the_checkout(tmp_path):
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
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}, "text": True}
    where = "import glst.catalogs as c, glst.mesh as m; print(c.__file__, m.__file__)"
    assert (
        subprocess.check_output([sys.executable, "-c", where], **outside).count(str(tmp_path / "site")) == 2
    )

    printed = subprocess.check_output(
        [tmp_path / "site/bin/glst", "demo"], stderr=subprocess.STDOUT, **outside
    )
    assert "SYNTHETIC" in printed
    assert "http://127.0.0.1:" in printed
    cube = xr.open_zarr(tmp_path / "glst-demo/lst.zarr")
    assert "synthetic" in cube.attrs
    assert 31_000 < cube.sizes["node"] < 35_000
    assert cube.lst[-1].notnull().all()
    scores = pd.read_csv(tmp_path / "glst-demo/scores.csv")
    assert scores.query("period == 'test'").lake.nunique() == 5
    assert matplotlib.image.imread(tmp_path / "glst-demo/synthetic-map.png").std() > 0.1
