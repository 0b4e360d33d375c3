"""One offline HTML file of text, tables and figures. All text is escaped."""

import base64
import io
import warnings
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from glst.io.folders import replacing
from glst.report.fonts import choose_fonts
from glst.version import __version__

_MOST_ROWS = 200
_DPI = 150
_PIXELS_PER_INCH = 96


class Text(NamedTuple):
    """A paragraph."""

    words: str
    style: str = ""  # or "lead", "warning", "absent"


class Table(NamedTuple):
    """A table with a caption."""

    frame: pd.DataFrame
    caption: str = ""
    labels: int = 1  # how many of the first columns hold text
    folded: str = ""  # if given, the table is hidden until the reader clicks on this text


class Picture(NamedTuple):
    """An image as a data URL, with its width in pixels and a caption."""

    image: str
    width: int
    caption: str


Part = Text | Table | Picture


class Section(NamedTuple):
    """A heading, and the parts under it."""

    title: str
    parts: Sequence[Part]
    if_absent: str = ""  # shown if there are no parts; it says how to get them


def picture(figure: Figure, caption: str) -> Picture:
    """Turn a figure into an image, and close the figure."""
    image = io.BytesIO()
    if choose_fonts(figure):
        kind = "png"
        figure.savefig(image, format="png", dpi=_DPI, metadata={"Software": None})
    else:  # no installed font has some letter, so the text is left to the reader's browser
        kind = "svg+xml"
        with (
            plt.rc_context({"svg.fonttype": "none"}),
            warnings.catch_warnings(action="ignore", category=UserWarning),
        ):
            figure.savefig(image, format="svg", dpi=_DPI, metadata={"Date": None, "Creator": None})
    plt.close(figure)
    address = f"data:image/{kind};base64,{base64.b64encode(image.getvalue()).decode()}"
    return Picture(address, int(figure.get_figwidth() * _PIXELS_PER_INCH), caption)


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    """Write the sections as one HTML file."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters["cell"] = cell
    template = environment.from_string((files("glst.report") / "page.html").read_text(encoding="utf-8"))
    sections = [each._replace(parts=[_shortened(part) for part in each.parts]) for each in sections]
    with replacing(path) as partial:
        partial.write_text(
            template.render(title=title, sections=sections, version=__version__), encoding="utf-8"
        )


def _shortened(part: Part) -> Part:
    if not isinstance(part, Table) or len(part.frame) <= _MOST_ROWS:
        return part
    words = f"These are the first {_MOST_ROWS} of {len(part.frame):,} rows."
    return part._replace(frame=part.frame[:_MOST_ROWS], caption=f"{part.caption} {words}".strip())


def cell(value: Any, digits: int = 2) -> str:
    """Format a value for a table. A missing value becomes a dash."""
    if pd.isna(value):
        return "\N{EN DASH}"
    if isinstance(value, float | np.floating):
        return f"{value:z.{digits}f}".replace("-", "\N{MINUS SIGN}")
    return f"{value:,}" if isinstance(value, int | np.integer) else str(value)


def with_interval(value: float, low: float, high: float, digits: int = 2) -> str:
    """Format a value, followed by its interval in brackets if it has one."""
    ends = "" if pd.isna(low) else f" ({cell(low, digits)} to {cell(high, digits)})"
    return cell(value, digits) + ends
