"""A region of a Zarr store: the chunks that one task writes, and the record that shows them to be whole.

Zarr reads a lost chunk as missing values, so without a record a damaged store would give plausible numbers.
"""

import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from glst.cube.storage import MARKER, UNFINISHED, recorded


@dataclass(frozen=True)
class Region:
    """Some chunks of some of a store's arrays."""

    store: Path
    key: str  # the name of its record
    names: tuple[str, ...]  # of the arrays
    patterns: tuple[str, ...]  # that match its chunks' indices, as `*/3` does those of the fourth column

    @classmethod
    def whole_store(cls, store: Path) -> "Region":
        """The one region of a store that was written in one go."""
        return cls(store, "", ("*",), ("**/*",))

    @classmethod
    def of_nodes(cls, store: Path, names: list[str], column: int) -> "Region":
        """A column of a cube's chunks: a run of nodes on all days."""
        return cls(store, str(column), tuple(names), (f"*/{column}",))

    @classmethod
    def of_days(cls, store: Path, names: list[str], row: int) -> "Region":
        """A row of a cube's chunks: all nodes on a run of days."""
        return cls(store, str(row), tuple(names), (f"{row}/*",))

    @property
    def record(self) -> dict[str, Any]:
        """What `finish` noted. It is empty until the region is written."""
        return recorded(self._folder)

    def has_its_size(self) -> bool:
        """Whether no file has been lost or cut short. Unlike `is_whole`, this reads none of them."""
        return self.record.get("bytes") == sum(chunk.stat().st_size for chunk in self._files())

    def is_whole(self) -> bool:
        """Whether its files are exactly as they were written."""
        return self.has_its_size() and self.record.get("checksum") == self._checksum()

    def array(self, name: str) -> zarr.Array:
        """One of the unfinished store's arrays, to write into."""
        return zarr.open_array(self.store / (UNFINISHED + name), mode="r+")

    def forget(self) -> None:
        """Remove the record, before any chunk changes."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def finish(self, notes: dict[str, Any], state: dict[str, np.ndarray] | None = None) -> None:
        """Record the files as they now are, with any notes and arrays of the writer's own."""
        group = zarr.open_group(self._folder, mode="a")
        for name, array in (state or {}).items():
            group.create_array(name, data=array, chunks=array.shape, compressors=None)
        size = sum(chunk.stat().st_size for chunk in self._files())
        group.attrs.put({**notes, "bytes": size, "checksum": self._checksum()})

    def state(self) -> dict[str, np.ndarray]:
        """The arrays that `finish` was given, or none if they are damaged."""
        try:
            return {
                name: np.asarray(array) for name, array in zarr.open_group(self._folder, mode="r").arrays()
            }
        except ValueError:
            return {}

    @property
    def _folder(self) -> Path:
        return self.store / MARKER / self.key

    def _files(self) -> list[Path]:
        arrays = [prefix + name for name in self.names for prefix in ("", UNFINISHED)]
        found = (
            sorted(self.store.glob(f"{array}/c/{pattern}")) for array in arrays for pattern in self.patterns
        )
        return [chunk for chunks in found for chunk in chunks if chunk.is_file()]

    def _checksum(self) -> int:
        checksum = 0
        for chunk in self._files():
            checksum = zlib.crc32(chunk.read_bytes(), checksum)
        return checksum
