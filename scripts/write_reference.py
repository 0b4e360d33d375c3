"""Write the manual's reference pages from the code: the run file's keys, and the list of public functions."""

from itertools import groupby
from pathlib import Path

import glst
from glst.runs.settings import RunFile

FOLDER = Path(__file__).parents[1] / "docs/reference"
_NOTE = "<!-- scripts/write_reference.py writes this page. Edit the code, and run `make docs`. -->"
_TITLES = {
    "runs": "Running",
    "sources": "Opening data",
    "archives": "Archives",
    "mesh": "Meshes",
    "models": "Models",
    "cube": "Cubes",
    "validation": "Validation",
    "climate": "Climate",
    "report": "Figures and the report",
    "exports": "Exports",
    "cluster": "Clusters",
    "air2water": "Air2water",
    "forecast": "One day ahead",
    "errors": "Errors",
}


def run_file_page() -> str:
    rows = [
        f"| `{field.alias or name}` | {' '.join(field.description.split())} |"
        for name, field in RunFile.model_fields.items()
    ]
    opening = (
        "Only `forcing` is required. "
        "[Running](../running.md#the-run-file) says how paths and periods are written."
    )
    return "\n".join(
        [_NOTE, "# The run file's keys", "", opening, "", "| Key | Meaning |", "|---|---|", *rows, ""]
    )


def functions_page() -> str:
    public = [each for name in sorted(glst.__all__) if callable(each := getattr(glst, name))]
    public.sort(key=lambda each: list(_TITLES).index(each.__module__.split(".")[1]))
    lines = [
        _NOTE,
        "# Functions",
        "",
        "Call each as `glst.NAME`. In Python, `help(glst.NAME)` shows the same text.",
    ]
    for package, own in groupby(public, lambda each: each.__module__.split(".")[1]):
        lines += ["", f"## {_TITLES[package]}"]
        lines += [f"\n::: {each.__module__}.{each.__name__}" for each in own]
    return "\n".join([*lines, ""])


PAGES = {"run-file.md": run_file_page, "functions.md": functions_page}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file_name, page in PAGES.items():
        (FOLDER / file_name).write_text(page(), encoding="utf-8")
