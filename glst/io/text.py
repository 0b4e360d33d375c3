"""Bytes as text, in the encodings that spreadsheets and editors save."""

from pathlib import Path

from charset_normalizer import from_bytes

from glst.errors import GlstError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def decode(content: bytes, path: Path) -> str:
    """Return the text of a file, without its byte-order mark."""
    # A table has too few words to judge an encoding by how natural its text looks: "°C" passes for Chinese.
    # These settings switch that judgement off, so the first encoding that fits is taken.
    found = from_bytes(
        content, steps=1, chunk_size=1, threshold=10, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if found is None:
        raise GlstError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it in UTF-8.")
    return str(found)
