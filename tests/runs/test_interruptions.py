"""Real processes are killed and real disks fill. Each run must end with the values of an unbroken one."""

import json
import os
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pandas as pd
import ponds
import pytest
import tarn
import xarray as xr
from commands import command, fails_cleanly, in_own_mounts
from distributed import Client, LocalCluster
from filelock import FileLock

import glst

pytestmark = pytest.mark.usefixtures("client")
PAPER = {"name": "kayastha2023", "max_steps": 400}


def wait_for(folder, pattern, running):
    while not any(folder.glob(pattern)):
        assert running()
        time.sleep(0.005)


def test_workers_that_join_late_or_are_killed_change_no_value(hybrid_model, mesh, tmp_path):
    """The unbroken run had two workers of two threads, and other chunks."""
    unbroken = glst.write(glst.reconstruct(hybrid_model, ponds.weather()), tmp_path / "unbroken.zarr").load()
    options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster), ThreadPoolExecutor() as driver:

        def with_a_kill(work, sign_of_progress):
            running = driver.submit(work)
            wait_for(tmp_path, sign_of_progress, lambda: not running.done())
            os.kill(next(iter(cluster.workers.values())).pid, signal.SIGKILL)
            assert running.running()
            return running.result()

        threading.Timer(1, cluster.scale, [1]).start()
        inputs = ponds.weather(), ponds.target(), mesh, "2001/2004"
        model = with_a_kill(
            lambda: glst.train(*inputs, model=ponds.BRIEF_HYBRID, folder=tmp_path / "model"),
            "model/.checkpoints/*/network-1-1.npz",
        )
        cube = glst.reconstruct(model, ponds.weather(), chunk_nodes=8)
        stored = with_a_kill(
            lambda: glst.write(cube, tmp_path / "c.zarr"), "c.zarr/glst_progress/*/zarr.json"
        ).load()
    assert not (tmp_path / "model/.checkpoints").exists()
    xr.testing.assert_equal(stored, unbroken)


def test_a_driver_stopped_in_training_and_killed_in_writing_resumes(paper_model, client, tmp_path):
    run_file = ponds.write_run(
        tmp_path, model=PAPER, mesh={"path": "ponds.geojson", "coast_km": 3, "offshore_km": 4}
    )
    out, logs = tmp_path / "out", []
    for sign_of_progress, stop in {
        "models/.checkpoints/*/rounds.npz": signal.SIGTERM,
        "lst.zarr": signal.SIGKILL,
    }.items():
        process = subprocess.Popen(
            command("run", run_file, "--scheduler", client.scheduler.address),
            stderr=subprocess.PIPE,
            text=True,
        )
        wait_for(out, sign_of_progress, lambda process=process: process.poll() is None)
        process.send_signal(stop)
        logs.append((process.communicate(timeout=60)[1], process.returncode))
    assert [code for _, code in logs] == [143, -9]
    assert "Repeat the command" in logs[0][0]
    assert "resumes at step" in logs[1][0]
    assert "Traceback" not in logs[0][0]
    assert "lst" not in xr.open_zarr(out / "lst.zarr", consolidated=False)
    subprocess.run(command("reconstruct", run_file, "--scheduler", client.scheduler.address), check=True)
    pd.testing.assert_frame_equal(glst.load_model(out / "models").loss_curves, paper_model.loss_curves)
    unbroken = glst.write(glst.reconstruct(paper_model, ponds.weather()), tmp_path / "unbroken.zarr")
    np.testing.assert_array_equal(glst.open_cube(out / "lst.zarr").lst, unbroken.lst)


def test_a_killed_study_resumes(client, tmp_path):
    """The workers keep the compiled network, so the two runs after the first are quick."""
    study = tarn.PERIODS | {"data": "tarn.csv", "models": ["mlp"], "fills": ["linear"], "seeds": 20}
    tarn.write(tarn.table(0.2), tmp_path / "tarn.csv")
    study_file, out = tmp_path / "study.yaml", tmp_path / "out"
    study_file.write_text(json.dumps(study | {"recipe": {"units": 4, "epochs": 30, "batch": 32}}))
    process = subprocess.Popen(
        command("forecast", study_file, "--output", out, "--scheduler", client.scheduler.address)
    )
    try:
        wait_for(out, "fits/mlp-*.nc", lambda: process.poll() is None)
    finally:
        process.kill()
    assert process.wait() == -9
    assert not (out / "scores.csv").exists()
    kept = len(list(out.glob("fits/mlp-*.nc")))
    with mock.patch("glst.forecast.study.write_study_report"):
        resumed, unbroken = (glst.run_study(study_file, each) for each in (out, tmp_path / "unbroken"))
    assert 0 < resumed.grid.trained == 20 - kept
    pd.testing.assert_frame_equal(resumed.forecasts, unbroken.forecasts, check_exact=True)


def test_ctrl_c_ends_training_promptly(tmp_path):
    run_file = ponds.write_run(tmp_path, model={"name": "kayastha2023", "epochs": 500})
    process = subprocess.Popen(
        command("run", run_file, "--workers", 1),
        start_new_session=True,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        text=True,
    )
    try:
        while not (tmp_path / "out/models").exists():
            assert process.poll() is None
            time.sleep(0.05)
        time.sleep(2)
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == 130
    finally:
        process.kill()


@pytest.fixture(scope="module")
def finished(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    glst.run(ponds.write_run(folder, reconstruct="2005/2006"))
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def contents(folder):
    """But for glst's locks and work in progress."""
    files = (
        path for path in folder.rglob("*") if path.is_file() and "glst-" not in str(path.relative_to(folder))
    )
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_a_full_disk_loses_nothing(folder):
    script = (
        "mount -t tmpfs none {1} && cp -a {0}/. "
        "{1} && mount -o remount,size=$(($(du -sk {1} | cut -f1) + 300))k {1}"
    )
    script += ' && "$@"; status=$?; rm -r {0}; cp -a {1} {0}; exit $status'
    (folder / "disk").mkdir()
    before, run_file = contents(folder / "out"), ponds.write_run(folder)
    within = in_own_mounts(script, folder / "out", folder / "disk")
    message = fails_cleanly(
        "reconstruct", run_file, "--output", folder / "disk", "--workers", 1, within=within
    )
    assert "No space left on device. Free some space" in message
    assert contents(folder / "out") == before
    model = glst.load_model(folder / "out/models")
    cube = glst.reconstruct(model, ponds.weather())
    np.testing.assert_allclose(glst.write(cube, folder / "out/lst.zarr").lst, cube.lst, atol=0.00501)


def test_a_read_only_folder_and_a_second_run_are_refused(folder):
    before = contents(folder / "out")
    within = in_own_mounts('mount --bind -o ro {0} {0} && "$@"', folder / "out")
    assert "Read-only file system. Choose a folder" in fails_cleanly(
        "run", folder / "run.yaml", within=within
    )
    with FileLock(folder / "out/.glst-lock"), pytest.raises(glst.GlstError, match="Another run is writing"):
        glst.run(folder / "run.yaml")
    assert contents(folder / "out") == before


def test_a_damaged_model_is_named_and_trained_again(folder):
    [damaged] = (folder / "out/models").glob("north-*.nc")
    original = glst.load_model(folder / "out/models").lakes["north"]
    damaged.write_bytes(damaged.read_bytes()[:9000])
    with pytest.raises(glst.GlstError, match=f"{damaged.name}.*train again"):
        glst.load_model(folder / "out/models")
    model = glst.train(
        folder / "weather.nc",
        folder / "lst.nc",
        glst.mesh_from_outlines(folder / "ponds.geojson"),
        "2001/2004",
        model="climatology",
        folder=folder / "out/models",
    )
    xr.testing.assert_identical(model.lakes["north"], original)
