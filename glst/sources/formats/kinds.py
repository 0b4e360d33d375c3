"""What kind of file this is, when its suffix does not tell; and what to do about kinds that are not read."""

import re
from pathlib import Path

from glst.errors import GlstError

_START_BYTES = 512
_GRID_SUFFIXES = (".nc", ".nc4", ".cdf", ".grb", ".grb2", ".grib", ".grib2", ".hdf", ".h5", ".asc", ".zip")
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_AS_CSV = "Export it as CSV."
# By the first bytes of a file: what it is, and what to do.
_OTHER_FORMATS = {
    rb"\s{0,100}\Z": ("empty, so it has no data", "Copy or download it again."),
    rb"(?i)\s*<(!doctype html|html|head|body)": (
        "a web page, which is what a failed download leaves",
        "Open it in a browser to see what the server said, and download the data again.",
    ),
    rb"version https://git-lfs": (
        "only Git LFS's pointer to the data",
        "Fetch the data with `git lfs pull`.",
    ),
    rb"\s*<\?xml": ("XML", "If it is a server's error, download the data again. If not, export it as CSV."),
    rb'\s*(\[\s*)?\{\s*"': ("JSON", "Download the data as CSV. Most services take `format=csv`."),
    rb"\xd0\xcf\x11\xe0": ("a workbook in Excel's old format", "Save it as .xlsx or as CSV."),
    rb"PK\x03\x04.{26}mimetypeapplication/vnd.oasis": ("an OpenDocument file", "Save it as .xlsx or as CSV."),
    rb"II[*+]\x00|MM\x00[*+]": ("a TIFF file", "Only `depth` and `with_depth` take one, named *.tif."),
    rb"PAR1": ("Parquet", "Read it with pandas and pass the DataFrame, or export it as CSV."),
    rb"MATLAB \d": ("a MATLAB file", _AS_CSV),
    rb"%PDF": ("a PDF document", "Give the data as a table, such as CSV."),
}
_BY_SUFFIX = {
    ".rds": "R",
    ".rda": "R",
    ".rdata": "R",
    ".pkl": "pickle",
    ".feather": "Feather",
    ".hobo": "HOBOware",
}
FORMATS = "glst reads netCDF, Zarr, GRIB, MODIS tiles, tables of text, and .xlsx."


def is_other_text(path: Path) -> bool:
    """Whether a file holds plain text, although its suffix is neither that of a table nor that of a grid."""
    if not path.is_file() or path.suffix.lower() in _GRID_SUFFIXES:
        return False
    start = _start(path)
    is_binary = re.search(rb"[\x00-\x08\x0e-\x1f]", start) and not start.startswith(_UTF16_MARKS)
    return not is_binary and not start.lower().startswith((b"grib", b"ncols"))


def refuse_other_formats(path: Path, origin: str) -> None:
    """Refuse a file of a kind that glst knows and does not read."""
    if not path.is_file():
        return
    start = _start(path)
    if path.suffix.lower() in _BY_SUFFIX:
        raise GlstError(f"{origin} is in the format of {_BY_SUFFIX[path.suffix.lower()]}. {_AS_CSV}")
    for pattern, (kind, cure) in _OTHER_FORMATS.items():
        if re.match(pattern, start, re.DOTALL):
            raise GlstError(f"{origin} is {kind}. {cure}")


def unknown_format(path: Path, origin: str) -> GlstError:
    """The error for a file that no reader takes."""
    start, suffix = _start(path), path.suffix.lower()
    if suffix not in _GRID_SUFFIXES:
        return GlstError(f"{origin} is in a binary format that glst does not know. {FORMATS} Convert it.")
    text = start[:60].decode("latin-1").partition("\n")[0].strip()
    holds = f"text that begins {text!r}" if text.isprintable() else "something else"
    return GlstError(
        f"{origin} is named as a {suffix} file, but holds {holds}. If it is a failed download, download it "
        "again. If it is a table, name it *.csv."
    )


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)
