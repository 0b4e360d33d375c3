"""The cluster that glst starts by itself, as a user's script meets it."""

import socket
import ssl
import subprocess
import sys
import textwrap
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress

import ponds
import pytest
from distributed import Client, Security, get_worker

import glst
from glst.cluster import Tasks

LOCAL = {"workers": 1, "dashboard_address": "127.0.0.1:0"}


def printed_by(script, folder):
    """The lines that a script with no `__main__` guard prints."""
    (folder / "script.py").write_text(textwrap.dedent(script))
    done = subprocess.run(
        [sys.executable, folder / "script.py"], capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_only_the_holder_of_the_key_can_use_a_local_cluster():
    with glst.open_cluster(**LOCAL) as client:
        address = client.scheduler.address
        [(worker, about)] = client.scheduler_info()["workers"].items()
        assert all(each.startswith("tls://127.0.0.1:") for each in (address, worker, about["nanny"]))
        assert client.submit(abs, -2).result() == 2
        with pytest.raises(OSError):
            Client(address.replace("tls", "tcp"), timeout=2, set_as_default=False)
        with pytest.raises((OSError, ssl.SSLError)):
            Client(address, security=Security.temporary(), timeout=2, set_as_default=False)


def test_a_connection_that_breaks_leaves_the_others_in_its_thread_alone():
    def read_after_another_connection_breaks(keys):
        def connected():
            with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as other_side:
                near, far = socket.create_connection(listener.getsockname()), listener.accept()[0]
                accepted = other_side.submit(server.wrap_socket, far, server_side=True)
                return caller.wrap_socket(near), accepted.result()

        server = keys.get_listen_args("worker")["ssl_context"]
        caller = keys.get_connection_args("client")["ssl_context"]
        (broken, peer), (quiet_peer, healthy) = connected(), connected()
        with broken, healthy, quiet_peer:
            peer.close()
            socket.socket.shutdown(broken, socket.SHUT_WR)  # so that OpenSSL's alert cannot be sent
            with suppress(OSError):
                broken.recv(1)
            healthy.setblocking(False)
            try:
                healthy.recv(1)
            except OSError as error:
                return type(error)

    with glst.open_cluster(**LOCAL) as client:
        on_worker = client.submit(
            lambda: read_after_another_connection_breaks(get_worker().security)
        ).result()
        assert on_worker is read_after_another_connection_breaks(client.security) is ssl.SSLWantReadError
        assert ssl.SSLContext.sslsocket_class is ssl.SSLSocket  # the user's other connections are as before


@pytest.mark.parametrize("off", [False, "no"])
def test_tls_can_be_turned_off(off):
    with glst.open_cluster(security=off, **LOCAL) as client:
        assert client.scheduler.address.startswith("tcp://")


def test_a_script_runs_once_on_tls_though_all_its_workers_die(tmp_path):
    script = """
        import os, signal
        from glst.cluster import current_client
        from glst.cluster.worker_files import to_worker_file

        class Own:
            answer = 42

        print("started")
        client = current_client()
        first = set(client.run(os.getpid).values())
        for pid in first:
            os.kill(pid, signal.SIGKILL)
        defined_meanwhile = True
        print(client.submit(os.getpid).result() in first, client.scheduler.address[:4])
        client.wait_for_workers(len(first))
        print(client.compute(to_worker_file(Own(), "own").answer).result(), defined_meanwhile)
        print(set(client.run(lambda: signal.getsignal(signal.SIGINT) == signal.SIG_IGN).values()))
    """
    assert printed_by(script, tmp_path) == ["started", "False tls:", "42 True", "{True}"]


def test_a_guarded_script_can_still_start_processes_of_its_own(tmp_path):
    script = f"""
        import multiprocessing
        import glst

        def double(number):
            return 2 * number

        if __name__ == "__main__":
            with glst.open_cluster(**{LOCAL}), multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(double, [4]))
    """
    assert printed_by(script, tmp_path) == ["8"]


@pytest.mark.parametrize(("backend", "cure"), [("tensorflow", r"\.\[gpu\]"), ("jax", r"jax\[cuda")])
def test_a_gpu_worker_that_cannot_use_a_gpu_says_so(backend, cure, mesh, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")  # no machine has this GPU
    monkeypatch.setenv("KERAS_BACKEND", backend)
    settings = {"name": "kayastha2023", "max_steps": 10}
    with (
        glst.open_cluster(**LOCAL | {"workers": 0, "gpus": 1}),
        pytest.raises(glst.GlstError, match=f"{backend} finds none.*{cure}"),
    ):
        glst.train(ponds.weather(), ponds.target(), mesh, "2001/2004", model=settings)


def test_cancelling_a_task_whose_dependant_has_no_future_leaves_the_client_working():
    """Training is in this state when SIGTERM or Ctrl-C stops it."""
    with glst.open_cluster(**LOCAL) as client:
        tasks = Tasks(client)
        first = tasks.submit(abs, -1)
        last = tasks.submit(abs, tasks.submit(abs, first))
        last.result()
        never_run = tasks.submit(abs, last, resources={"absent": 1})
        tasks.abandon()
        with pytest.raises(CancelledError):
            never_run.result()
        assert client.submit(abs, -2).result(timeout=30) == 2
        assert never_run.key not in client.cluster.scheduler.tasks
