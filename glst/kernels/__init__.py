"""numba on plain arrays."""

import os
import tempfile
from pathlib import Path

import numba

from glst.io.folders import cache_folder


def _cache_elsewhere() -> str:
    """Beside a read-only install numba would try only the home folder, and failing that refuse to import."""
    folder = cache_folder() / "numba"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return tempfile.mkdtemp(prefix="glst-numba-")
    return str(folder)


if "NUMBA_CACHE_DIR" not in os.environ and not os.access(Path(__file__).parent, os.W_OK):
    os.environ["NUMBA_CACHE_DIR"] = _cache_elsewhere()  # workers inherit it
    numba.core.config.reload_config()
