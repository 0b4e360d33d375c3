"""Choosing and sizing a cluster. PBS is tested only as far as its job scripts."""

import gc
import json
import os
from pathlib import Path

import dask
import ponds
import pytest
from distributed import get_client

import glst
from glst.cluster import connect, current_client, gpu_request, machine
from glst.cluster.batch import planned_cluster
from glst.cluster.job_options import JobPlan
from glst.cluster.local import plan_workers
from glst.cluster.own_workers import in_own_worker
from glst.cluster.spec import ClusterSpec
from glst.runs.settings import read_run_file


def scripts(**keys):
    plan = JobPlan(ClusterSpec.parse(interface="lo", scheduler_options={"dashboard": False}, **keys))
    with planned_cluster(plan, Path("logs")) as cluster:
        jobs = cluster.worker_spec.values()
        return [job["cls"](cluster.scheduler_address, "job", **job["options"]).job_script() for job in jobs]


def test_pbs_scripts_ask_for_a_process_a_core_or_a_gpu():
    gpu, *cores = scripts(kind="pbs", workers=20, gpus=1, queue="main", gpu_jobs={"queue": "gpu"})
    assert len(cores) == 2
    for part in ("-q main", "select=1:ncpus=10:mem=30GB\n", "--nthreads 1 ", "--nworkers 10 ", " tls://"):
        assert part in cores[0]
    for part in ("-q gpu", "ncpus=4:mem=12GB:ngpus=1\n", "--nthreads 4 ", "--resources GPU=1", " tls://"):
        assert part in gpu
    assert "GPU" not in cores[0] and "--nworkers" not in gpu


def test_a_site_s_own_request_for_a_gpu_is_kept():
    [script] = scripts(kind="slurm", gpus=1, security=False, job_extra_directives=["--gres=gpu:a100:1"])
    assert script.count("--gres") == 1
    assert " tcp://" in script


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ({"kind": "lsf"}, "'local', 'slurm', 'pbs' or 'allocation'"),
        ({"kind": "slurm", "partition": "main"}, "`partition` is not a known key.*queue"),
        ({"kind": "slurm", "gpus": 1, "gpu_jobs": {"qeue": "gpu"}}, "`qeue` is not a known key"),
        ({"kind": "slurm", "cores": 8, "memory": "4GB"}, "0.5 GB"),
        ({"kind": "slurm", "memory": "lots"}, "settings do not work.*lots"),
        ({"kind": "slurm", "cores": 0.5}, "whole numbers"),
        ({"kind": "slurm"}, "needs `sbatch`"),
        ({"kind": "pbs"}, "needs `qsub`"),
        ({"queue": "main"}, "not a known key of a local cluster"),
        ({"workers": 0}, "only beside `gpus`"),
        ({"gpus": 2}, "sees 1"),
        ({"scheduler": "scheduler.json", "gpus": 1}, "remove `gpus`"),
        ("allocation", "in a Slurm job"),
        ("slrum", "neither a scheduler file"),
    ],
)
def test_bad_clusters_are_refused(cluster, message, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.delenv("SLURM_NTASKS", raising=False)
    with pytest.raises(glst.GlstError, match=message):
        glst.open_cluster(cluster)


def test_options_override_the_run_file():
    spec = ClusterSpec.parse("slurm", workers=20, queue="main")
    assert spec.overridden(None, 4) == spec.overridden("slurm", 4) == ClusterSpec.parse(spec, workers=4)
    assert spec.overridden("local", None) == ClusterSpec(kind="local")
    assert spec.overridden("tcp://127.0.0.1:1", 2) == ClusterSpec(scheduler="tcp://127.0.0.1:1", workers=2)


def test_a_scheduler_file_is_relative_to_the_run_file_and_an_open_client_comes_first(client, tmp_path):
    (tmp_path / "scheduler.json").write_text(json.dumps({"address": client.scheduler.address}))
    cluster = read_run_file(ponds.write_run(tmp_path, cluster="scheduler.json")).cluster
    with connect(cluster=cluster) as chosen:
        assert chosen is client
    with connect(workers=2, cluster=cluster) as chosen:
        assert get_client() is chosen is not client
        assert chosen.nthreads() == client.nthreads()
    assert get_client() is client


def test_local_workers_stay_within_the_job(monkeypatch):
    monkeypatch.setattr(machine, "CPU_COUNT", 128)
    monkeypatch.setattr(machine, "MEMORY_LIMIT", 2**40)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "6")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "64000")
    assert [len(plan_workers(ClusterSpec(workers=asked))) for asked in (None, 2, 64)] == [6, 2, 6]
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "4000")
    assert len(plan_workers(ClusterSpec())) == 2


def test_each_local_gpu_worker_sees_one_gpu_and_the_others_none(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    client = glst.open_cluster(gpus=2, workers=1, dashboard_address="127.0.0.1:0")
    try:
        gpus = client.run(lambda: os.environ["CUDA_VISIBLE_DEVICES"])
        assert {gpu: client.nthreads()[at] for at, gpu in gpus.items()} == {"3": 4, "5": 4, "": 1}
        assert client.submit(os.getenv, "CUDA_VISIBLE_DEVICES", resources=gpu_request(client)).result()
    finally:
        client.close()
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3,5"
    assert not client.cluster.workers


def test_only_workers_that_glst_started_are_changed(client):
    def changes():
        return in_own_worker(), gc.get_freeze_count() > 10_000

    with glst.open_cluster(client.scheduler.address):
        assert current_client().submit(changes, pure=False).result() == (False, False)
    assert current_client().submit(changes, pure=False).result() == (False, False)
    assert not [name for name in client.cluster.scheduler.worker_plugins if "glst" in name]
    with glst.open_cluster(workers=1, dashboard_address="127.0.0.1:0") as own:
        assert own.submit(changes).result() == (True, True)


def test_a_task_that_kills_its_workers_gets_a_cure():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        pytest.raises(glst.GlstError, match=r"task exit.*lack of memory"),
        connect(workers=1) as own,
    ):
        own.submit(os._exit, 1).result()
