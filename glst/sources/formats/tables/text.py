"""A table's file as text, within a limit on its size."""

import gzip
import zlib
from pathlib import Path

from glst.errors import GlstError
from glst.io.text import decode

MAX_BYTES = 2**30
_MAX_RATIO = 100  # tables shrink 3 to 30 times
_ALWAYS_ALLOWED = 2**25


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            packed = file.peek(2).startswith(b"\x1f\x8b")
            if packed:
                data = gzip.GzipFile(fileobj=file).read(_most_bytes(path) + 1)
            refuse_size(path, len(data) if packed else path.stat().st_size)
            text = decode(data if packed else file.read(), path)
    except (OSError, EOFError, zlib.error) as error:
        raise GlstError(
            f"{path} cannot be read ({error}). Check the path; if it is cut off, copy it again."
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise GlstError(
            f"{path}, line {line}: a NUL character, as in a damaged file. Save it as CSV in UTF-8."
        )
    return text


def refuse_size(path: Path, unpacked: int) -> None:
    if unpacked > (most := _most_bytes(path)):
        cure = (
            "Split it, or use netCDF" if most == MAX_BYTES else "If it is sound, unpack it or save it as CSV"
        )
        raise GlstError(f"{path} comes to more than {most >> 20} MiB, the limit for this table. {cure}.")


def _most_bytes(path: Path) -> int:
    return min(max(_MAX_RATIO * path.stat().st_size, _ALWAYS_ALLOWED), MAX_BYTES)
