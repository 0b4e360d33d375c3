"""A region of a stored cube: a run of nodes on all days, which one task computes, writes and records."""

import shutil
import zlib
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from glst.cube.inference import BlockInputs, Inference, joined_states
from glst.cube.storage import MARKER, UNFINISHED, pack, recorded
from glst.io.fingerprint import fingerprint
from glst.models.method import State


@dataclass(frozen=True)
class StoredRegion:
    path: Path
    names: list[str]
    index: int

    @property
    def record(self) -> dict[str, Any]:
        """Empty until the region is written."""
        return recorded(self._progress)

    def files(self) -> list[Path]:
        folders = [self.path / (prefix + name) for name in self.names for prefix in ("", UNFINISHED)]
        return [chunk for folder in folders for chunk in sorted(folder.glob(f"c/*/{self.index}"))]

    def size(self) -> int:
        return sum(chunk.stat().st_size for chunk in self.files())

    def is_whole(self) -> bool:
        """Whether its files are as they were written."""
        return self.record.get("checksum") == self._checksum()

    def write(
        self,
        first_node: int,
        made_from: str,
        inference: Inference,
        resumable: bool,
        *chunks: list[np.ndarray],
    ) -> None:
        """Only the new days are computed, if the stored ones come from the same inputs and have a state."""
        blocks = [BlockInputs.gathered(*each) for each in chunks]
        done, state = self._start(inference, blocks)
        edges = np.cumsum([0, *(len(block.nodes) for block in blocks)])
        states = [{name: each[start:stop] for name, each in state.items()} for start, stop in pairwise(edges)]
        pieces = [inference.run(block, done, own) for block, own in zip(blocks, states, strict=True)]
        shutil.rmtree(self._progress, ignore_errors=True)
        for output, name in enumerate(self.names):
            packed = np.concatenate([pack(piece[:, output].T) for piece in pieces], axis=1)
            zarr.open_array(self.path / (UNFINISHED + name), mode="r+")[
                done:, first_node : first_node + edges[-1]
            ] = packed
        days, group = len(inference.period.days), zarr.create_group(self._progress)
        record: dict[str, Any] = {
            "fingerprint": made_from,
            "bytes": self.size(),
            "checksum": self._checksum(),
            "computed_from": done,
        }
        if resumable:
            state = joined_states(states)
            for name, array in state.items():
                group.create_array(name, data=array, chunks=array.shape, compressors=None)
            record |= {"days": days, "basis": _basis(inference, blocks, days), "state": fingerprint(state)}
        group.attrs.put(record)

    @property
    def _progress(self) -> Path:
        return self.path / MARKER / str(self.index)

    def _checksum(self) -> int:
        checksum = 0
        for chunk in self.files():
            checksum = zlib.crc32(chunk.read_bytes(), checksum)
        return checksum

    def _start(self, inference: Inference, blocks: list[BlockInputs]) -> tuple[int, State]:
        """How many days are stored and still right, and the state at their end."""
        record = self.record
        days = record.get("days", np.inf)
        if (
            days >= len(inference.period.days)
            or record["basis"] != _basis(inference, blocks, days)
            or not self.is_whole()
        ):
            return 0, {}
        try:
            state = {
                name: np.asarray(array) for name, array in zarr.open_group(self._progress, mode="r").arrays()
            }
        except ValueError:
            return 0, {}
        return (days, state) if fingerprint(state) == record["state"] else (0, {})


def _basis(inference: Inference, blocks: list[BlockInputs], days: int) -> str:
    return fingerprint([inference.basis(block, days) for block in blocks])
