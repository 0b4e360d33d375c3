"""Hashes of content. Unlike Dask's tokens, they depend only on values, not on file names or dates."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr


def fingerprint(*parts: Any) -> str:
    """Hash arrays, datasets (without attributes), containers, and values that their repr describes fully."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, xr.Dataset):
            part = {name: (variable.dims, variable.values) for name, variable in part.variables.items()}
        if isinstance(part, Mapping):
            part = sorted(part.items())
        if isinstance(part, list | tuple):
            digest.update(f"({fingerprint(*part)})".encode())
        elif isinstance(part, np.ndarray) and part.dtype.kind in "OUT":
            digest.update(repr(part.tolist()).encode())
        elif isinstance(part, np.ndarray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            digest.update(f"{part!r},".encode())
    return digest.hexdigest()[:32]
