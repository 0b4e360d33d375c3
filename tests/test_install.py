import ast
import configparser
import os
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import xarray as xr
from commands import in_own_mounts
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import glst
from glst.report.style import colour_map

ROOT = Path(__file__).parent.parent


def requirements():
    """Those of setup.cfg, with every extra's."""
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    lines = "\n".join([setup["options"]["install_requires"], *setup["options.extras_require"].values()])
    return [Requirement(line) for line in lines.splitlines() if line]


def imported_packages():
    names = set()
    for path in ROOT.glob("glst/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {each.name for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                names.add(node.module)
    return {name.partition(".")[0] for name in names} - {"glst", *sys.stdlib_module_names}


def test_every_imported_library_is_declared():
    declared = {canonicalize_name(each.name) for each in requirements()} | {"distributed"}  # dask's extra
    providers = packages_distributions()
    assert [
        name for name in imported_packages() if not declared & {*map(canonicalize_name, providers[name])}
    ] == []


def test_every_requirement_has_a_tested_version_that_meets_it():
    tested = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines())
    for each in requirements():
        assert tested[canonicalize_name(each.name)] in each.specifier, each


def test_colour_maps_come_without_importing_cmocean():
    """Its import passes `N` to `ListedColormap`, which matplotlib 3.13 removes."""
    assert "cmocean" not in imported_packages()
    cold, warm = colour_map("balance")([0.25, 0.75])
    assert cold[2] > cold[0] and warm[0] > warm[2]
    np.testing.assert_array_equal(colour_map("deep", 0.75).colors, colour_map("deep").colors[:192])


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
    installed = {path.relative_to(tmp_path / "site") for path in (tmp_path / "site/glst").rglob("*")}
    assert {path.relative_to(ROOT) for path in ROOT.glob("glst/**/*.py")} <= installed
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
