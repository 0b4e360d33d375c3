"""Peak memory of a fetch, for a record and for one ten times as long. The replies are synthetic."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "helpers"))
from archive_server import ArchiveServer

CASES = {
    "cfsr()": ("2010-01/2010-01", "2010-01/2010-10"),
    "glsea(box=[-92.2, 46.4, -84.3, 49.0])": ("2010-01/2010-04", "2010-01/2013-04"),
}
FETCH = """
import glst, re, pathlib
pieces = glst.fetch(glst.catalog().{entry}(period={period!r}, host={host!r}).to_dask())
peak = int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
print(f"{entry} {period}: {{pieces}} pieces, peak {{peak / 1024:.0f}} MiB")
"""


def main():
    server = ArchiveServer()
    for entry, periods in CASES.items():
        for period in periods:
            with tempfile.TemporaryDirectory() as cache:
                script = FETCH.format(entry=entry, period=period, host=server.url)
                settings = os.environ | {"GLST_CACHE": cache, "GLST_CATALOG": ""}
                subprocess.run([sys.executable, "-c", script], env=settings, check=True)
    server.stop()


if __name__ == "__main__":
    main()
