"""Running glst as a user does."""

import subprocess
import sys


def command(*arguments):
    return [sys.executable, "-m", "glst", *map(str, arguments)]


def fails_cleanly(*arguments, within=()):
    done = subprocess.run([*within, *command(*arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr
