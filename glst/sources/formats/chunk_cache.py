"""netCDF's chunk cache, a setting of the whole process, kept small only while glst reads."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import netCDF4

_SMALL_BYTES = 2**16
_LOCK = threading.Lock()
_settings: list[tuple[int, int, float]] = []  # one for each read in progress; the first is the user's own


@contextmanager
def small_chunk_cache() -> Iterator[None]:
    """glst reads each chunk once, and HDF5 would keep 64 MiB of them for each variable of each open file."""
    with _LOCK:
        _settings.append(netCDF4.get_chunk_cache())
        netCDF4.set_chunk_cache(_SMALL_BYTES)
    try:
        yield
    finally:
        with _LOCK:
            netCDF4.set_chunk_cache(*_settings.pop())
