"""The batch scripts and the clusters of jobs, on a real Slurm whose GPUs are only names."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import ponds
import pytest
import slurm
from distributed import Client, Security

import glst
from glst.cluster import gpu_request
from glst.io.folders import cache_folder

pytestmark = pytest.mark.skipif(bool(slurm.MISSING), reason=f"Slurm is not installed: no {slurm.MISSING}")
DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture(scope="module", autouse=True)
def one_node():
    with pytest.MonkeyPatch.context() as patch, slurm.running(patch):
        patch.setattr("glst.cluster.watcher._LONGEST_PAUSE", 0.5)
        yield


@pytest.fixture(autouse=True)
def nothing_is_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    slurm.wait_until(lambda: not slurm.jobs(), 20)


def test_each_batch_script_gives_the_values_of_a_local_run(client, tmp_path, no_report):
    periods = {"train": "2001/2003", "test": None, "reconstruct": "2003"}
    run_file = ponds.write_run(
        tmp_path,
        mesh={"path": "ponds.geojson", "means": True},
        lakes=["north"],
        cluster={"kind": "slurm", "workers": 50, "walltime": "00:10:00"},
        **periods,
    )
    commands = {
        "allocation": ["--ntasks=2", DEPLOY / "allocation.sbatch"],
        "driver": [DEPLOY / "driver.sbatch", "--workers=1"],
        "gpu": [DEPLOY / "gpu.sbatch"],
    }
    for name, command in commands.items():
        slurm.output_of("sbatch", f"--output={name}.out", *command, run_file, f"--output={name}")
    expected = glst.run(run_file).cube.lst.values  # on the open client, whatever the file's `cluster`
    slurm.wait_until(lambda: not slurm.jobs(), 300)
    for name in commands:
        log = (tmp_path / f"{name}.out").read_text()
        assert "Report:" in log and "Traceback" not in log, log
        np.testing.assert_array_equal(glst.open_cube(tmp_path / name / "lst.zarr").lst, expected)
    workers = "".join(path.read_text() for path in tmp_path.glob("glst-logs/*.log"))
    assert workers.count("Start worker at:") == workers.count("Registered to:      tls://127.0.0.1") == 4
    assert workers.count("Threads:                          4") == 1
    assert not list(cache_folder().glob(".dask-jobqueue*"))


def test_a_mixed_cluster_keeps_strangers_out_and_replaces_jobs_while_they_work(tmp_path):
    def gpu():
        return os.environ.get("CUDA_VISIBLE_DEVICES")

    for_gpus = {"job_script_prologue": f"test -e {tmp_path}/broken && echo no such module && exit 1"}
    for_gpus["job_name"] = "with-gpu"
    with (
        pytest.raises(glst.GlstError, match=r"(?s)ended before its workers joined.*no such module"),
        glst.open_cluster("slurm", workers=1, gpus=1, gpu_jobs=for_gpus) as client,
    ):
        client.wait_for_workers(2)
        workers = client.scheduler_info()["workers"]
        found = {
            workers[at]["nthreads"]: (workers[at]["resources"], own) for at, own in client.run(gpu).items()
        }
        assert found == {1: ({}, None), 4: ({"GPU": 1}, "0")}
        assert client.dashboard_link.startswith("http://127.0.0.1:")
        with pytest.raises(OSError):
            Client(client.scheduler.address, security=Security.temporary(), timeout=1, set_as_default=False)
        on_gpu = gpu_request(client)
        (tmp_path / "broken").touch()
        slurm.output_of("scancel", *slurm.jobs("--name=with-gpu"))
        slurm.wait_until(lambda: len(client.nthreads()) == 1)
        client.submit(gpu, resources=on_gpu).result(timeout=60)


def test_a_job_of_several_processes_is_replaced_and_a_refusal_is_retried_but_not_for_ever(caplog):
    def refusals():
        return caplog.text.count("sbatch failed")

    def end_the_job_and_refuse_new_ones():
        slurm.output_of("scontrol", "update", "PartitionName=main", "State=DRAIN")
        slurm.output_of("scancel", *slurm.jobs())

    def accept_jobs():
        slurm.output_of("scontrol", "update", "PartitionName=main", "State=UP")

    try:
        with (
            pytest.raises(glst.GlstError, match="sbatch failed"),
            glst.open_cluster("slurm", workers=2) as client,
        ):
            caplog.set_level("WARNING")  # Dask has just silenced its log's handlers, and pytest's is one
            client.wait_for_workers(2)
            first = set(client.nthreads())
            end_the_job_and_refuse_new_ones()
            slurm.wait_until(refusals)
            accept_jobs()
            slurm.wait_until(lambda: len(set(client.nthreads()) - first) == 2)
            assert client.submit(abs, -2).result() == 2
            caplog.clear()
            end_the_job_and_refuse_new_ones()
            client.submit(abs, -3, resources={"absent": 1}).result(timeout=60)
    finally:
        accept_jobs()
    assert refusals() == 9  # the tenth is the error


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"queue": "absent"}, "sbatch failed.*invalid partition"),
        ({"python": "/absent/python"}, r"(?s)ended before its workers joined.*/absent/python: No such file"),
    ],
)
def test_jobs_that_cannot_start_stop_the_run(keys, message):
    with pytest.raises(glst.GlstError, match=message):
        glst.open_cluster("slurm", **keys)


def test_ctrl_c_and_sigterm_cancel_the_jobs():
    script = "import glst; glst.open_cluster('slurm', workers=2, cores=1, job_extra_directives=['--hold'])"
    drivers = {
        number: subprocess.Popen(
            [sys.executable, "-c", script],
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        slurm.wait_until(lambda: len(slurm.jobs()) == 4, 60)
    finally:
        for number, driver in drivers.items():
            driver.send_signal(number)
    assert [driver.wait(30) for driver in drivers.values()] == [-signal.SIGINT, 143]
    assert not slurm.jobs()
