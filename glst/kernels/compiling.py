"""The decorator for kernels whose compiled code is kept on disk."""

import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

from glst.io.attributes import temporary_attribute
from glst.io.folders import cache_folder

_numba_config: Any = numba.config  # mypy cannot see its settings, which are made at run time


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like `numba.njit(nogil=True, cache=True, **options)`, but it also works in a read-only install."""

    def decorate(function: Callable[..., Any]) -> Any:
        # numba reads this setting only now, so the user's own numba functions are not affected.
        with temporary_attribute(_numba_config, "CACHE_DIR", _compiled_code_folder()):
            return numba.njit(nogil=True, cache=True, **options)(function)

    return decorate


@cache
def _compiled_code_folder() -> str:
    """In a read-only install numba would try only the home folder, and raise an error if that fails too."""
    chosen = _numba_config.CACHE_DIR  # by the user; if empty, numba writes beside the source
    if chosen or os.access(Path(__file__).parent, os.W_OK):
        return chosen
    folder = cache_folder() / "numba"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return tempfile.mkdtemp(prefix="glst-numba-")
    return str(folder)
