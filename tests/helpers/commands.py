"""Running glst as a user does."""

import subprocess
import sys

import pytest


def command(*arguments):
    return [sys.executable, "-m", "glst", *map(str, arguments)]


def fails_cleanly(*arguments, within=()):
    done = subprocess.run([*within, *command(*arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr


def in_own_mounts(script, *arguments):
    """A prefix that runs a command within a shell script, where mounts are private and need no privilege."""
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", "/mnt"], check=False).returncode:
        pytest.skip("this system gives no user namespaces")
    return ["unshare", "-rm", "sh", "-c", script.format(*arguments), "sh"]
