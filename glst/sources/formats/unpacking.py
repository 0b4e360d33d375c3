"""ZIP, tar and gzip files, unpacked once into the cache.

The standard library reads them. The members are copied here, and not by `shutil.unpack_archive`, because that
goes by the file's suffix and has no limit on the size of what it writes.
"""

import gzip
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import filelock

from glst.errors import GlstError
from glst.io.fingerprint import fingerprint
from glst.io.folders import cache_folder

FORMAT = 1
MOST_BYTES = 500 * 2**30
MOST_EXPANSION = 300  # times the file's size; a field that is mostly land reaches about 100
MOST_MEMBERS = 100_000
_ALWAYS_ALLOWED_BYTES = 2**27
_NOT_DATA = (".txt", ".md", ".json", ".png", ".pdf", ".xml", ".html", ".idx")


def is_packed(path: Path) -> bool:
    """Whether a file is ZIP, tar or gzip, by its content: ZIP downloads are often saved as `.nc`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(262)
    return start.startswith((b"PK\x03\x04", b"\x1f\x8b\x08")) or start[257:] == b"ustar"


def unpacked(path: Path) -> dict[str, Path]:
    """The data files in it, each under a name that tells its user where it came from."""
    stat = path.stat()
    folder = cache_folder() / f"unpacked-{FORMAT}" / fingerprint(str(path), stat.st_size, stat.st_mtime_ns)
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                _unpack(path, folder)
    return {f"{path} ({member.name.partition(' ')[2]})": member for member in sorted(folder.iterdir())}


def _unpack(path: Path, folder: Path) -> None:
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    allowed = min(MOST_BYTES, max(_ALWAYS_ALLOWED_BYTES, MOST_EXPANSION * path.stat().st_size))
    try:
        left = allowed
        for index, (name, size, source) in enumerate(_members(path)):
            # Only the last part of a member's name is used, so nothing lands outside the folder.
            with (partial / f"{index:06} {name[-150:]}").open("wb") as copy:
                while size <= left and (block := source.read(2**20)):
                    left, size = left - copy.write(block), 0
            if size > left or index >= MOST_MEMBERS:
                raise GlstError(
                    f"{path} unpacks to more than {allowed / 2**20:,.0f} MiB or {MOST_MEMBERS:,} files. "
                    "If it is meant to, unpack it yourself and name the files."
                )
        if left == allowed:
            raise GlstError(
                f"{path} holds no netCDF or GRIB file. If it holds tables, unpack it and name them."
            )
        partial.rename(folder)
    except (
        zipfile.BadZipFile,
        tarfile.TarError,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        RuntimeError,
    ) as error:
        raise GlstError(
            f"{path} cannot be unpacked ({error}). If it is cut off, download it again."
        ) from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _members(path: Path) -> Iterator[tuple[str, int, IO[bytes] | gzip.GzipFile]]:
    """Each one's name, stated size and content."""
    if tarfile.is_tarfile(path):
        with tarfile.open(path) as tar:
            for entry in tar:
                if entry.isfile() and _is_data(entry.name) and (content := tar.extractfile(entry)):
                    yield Path(entry.name).name, entry.size, content
        return
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    if is_zip:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if not member.is_dir() and _is_data(member.filename):
                    yield Path(member.filename).name, member.file_size, archive.open(member)
    else:
        with gzip.open(path) as compressed:
            yield path.stem, 0, compressed


def _is_data(name: str) -> bool:
    return not Path(name).name.startswith(".") and not name.lower().endswith((*_NOT_DATA, ".csv"))
