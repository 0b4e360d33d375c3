"""What all figures share: colours, panels and labels."""

import math
from collections.abc import Iterable, Sequence
from importlib.metadata import distribution
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from glst.period import runs
from glst.report.fonts import choose_fonts

# Okabe and Ito's colours, which colour-blind readers can tell apart.
MODEL, OBSERVED, BASELINE = "#0072b2", "#d55e00", "#8a8a8a"
OTHERS = ("#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BAND: dict[str, Any] = {"color": MODEL, "alpha": 0.22, "linewidth": 0}
TEMPERATURE = "Temperature (°C)"
WIDTH = 10.5  # inches
MOST_PANELS = 24
MONTHS = list("JFMAMJJASOND")
_MONTH_STARTS = np.append(pd.date_range("2001", periods=12, freq="MS").day_of_year, 366)


def colour_map(name: str, share: float = 1.0) -> ListedColormap:
    """One of cmocean's colour maps.

    It is read from cmocean's table of colours. Importing cmocean itself would call `ListedColormap(N=...)`,
    which matplotlib 3.13 removes.

    Parameters
    ----------
    name : str
        cmocean's name for it, such as "thermal" or "balance".
    share : float
        How much of the map to keep, from its low end.

    Returns
    -------
    matplotlib.colors.ListedColormap
    """
    colours = np.loadtxt(str(distribution("cmocean").locate_file(f"cmocean/rgb/{name}-rgb.txt")))
    return ListedColormap(colours[: round(share * len(colours))], name)


def plain(name: Any) -> str:
    """Escape a label. Matplotlib would read mathematics between dollars, and hide a leading underscore."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def titled(name: Any) -> str:
    """Escape a name, and give it capitals if it has none."""
    return plain(capitalised(name))


def capitalised(name: Any) -> str:
    """A name with capitals, if it has none."""
    return str(name).title() if str(name).islower() else str(name)


def spoken_units(units: str) -> str:
    """Units as a figure shows them."""
    return {"day": "days"}.get(units, units.replace("degC", "°C").replace("decade-1", "per decade"))


def spoken(reference: str) -> str:
    """A reference's name as it is written in a sentence."""
    return f"the {reference}" if reference.endswith("target") else reference


def reference_label(reference: str) -> str:
    """A reference's name, made different from the labels that figures give to the cube and to the bias."""
    return f"{reference} (observed)" if reference in ("glst", "Bias") else reference


def panels(
    names: Sequence[Any],
    x_label: str = "",
    y_label: str = "",
    columns: int = 3,
    height: float = 2.5,
    most: int = MOST_PANELS,
    **shared: Any,
) -> tuple[Figure, list[Axes]]:
    """A lettered panel for each of the first `most` names, on shared axes."""
    names = names[:most]
    columns = min(columns, len(names)) if len(names) != 4 or columns == 1 else 2
    rows = math.ceil(len(names) / columns)
    size = (WIDTH if columns > 1 or height < 2 else 6.5), height * rows + 0.9
    options = {"sharex": True, "sharey": True, **shared}
    figure, grid = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False, **options)
    for index, ax in enumerate(grid.flat):
        if index >= len(names):
            ax.remove()
            continue
        letter = f"({chr(ord('a') + index)}) " if 1 < len(names) <= 26 else ""
        ax.set_title(letter + titled(names[index]), loc="left", fontsize=10)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(axis="y", color="#e6e6e6", linewidth=0.6)
        ax.set_axisbelow(True)
        if index + columns >= len(names):
            ax.tick_params(which="both", labelbottom=True)
            ax.set_xlabel(x_label)
    figure.supylabel(y_label, fontsize=10)
    choose_fonts(figure)
    return figure, list(grid.flat[: len(names)])


def legend(figure: Figure) -> None:
    """Draw one legend above all the panels."""
    entries = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(), entries, loc="outside upper center", ncols=min(5, len(entries) or 1), frameon=False
    )
    choose_fonts(figure)


def mark_months(ax: Axes) -> None:
    """Label an axis of days of the year with the months."""
    ax.set_xticks(_MONTH_STARTS, [])
    ax.set_xticks(_MONTH_STARTS[:-1] + 15, MONTHS, minor=True)
    ax.tick_params(axis="x", which="minor", length=0)


def describe_years(years: Iterable[int]) -> str:
    """Write years as ranges, such as "1979-1994, 2021"."""
    chosen = np.unique(list(years))
    spans = runs(np.isin(np.arange(chosen[0], chosen[-1] + 1), chosen))
    return ", ".join("\N{EN DASH}".join(str(chosen[0] + end) for end in sorted({*span})) for span in spans)
