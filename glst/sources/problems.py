"""One message with every problem of a source, and the lines that would cure them.

A reader stops at its first problem, and suggests a cure. Here the source is read again as if that cure had
been applied, until nothing more is wrong or no cure is known. Only the message comes of that. No guess
ever gives a value.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import xarray as xr
import yaml

from glst.errors import GlstError, RowError, SourceKeyError
from glst.sources.cf.quantities import Role
from glst.sources.cf.zones import UNKNOWN_ZONE
from glst.sources.formats.tables.cells import NoDataError
from glst.sources.hints import Hints

_MOST_PROBLEMS, _MOST_ROWS = 25, 5
_PATIENCE = 30  # seconds, after which a large file is not read again


def read_or_explain(
    read: Callable[[Hints], xr.Dataset], hints: Hints, role: Role, paths: list[str] | None = None
) -> xr.Dataset:
    """Return `read(hints)`, or raise an error that lists all that is wrong. `paths` are the user's own."""
    try:
        return read(hints)
    except (SourceKeyError, RowError) as error:
        with _no_log():
            problems, keys = _all_problems(error, read, hints)
    keyed = [each for each in problems if isinstance(each, SourceKeyError)]
    text = str(problems[0])
    if len(problems) > 1:
        numbered = (f"{number}. {each}" for number, each in enumerate(problems, 1))
        text = "\n".join([f"The source has {len(problems)} problems.", *numbered])
    if not keyed:
        raise GlstError(text)
    is_cured = any(each.value is not None for each in keyed)
    whole = type(keyed[0])(
        text + (_lines(keys, role, paths) if is_cured else ""), keyed[0].key, keyed[0].value
    )
    whole.problem = text
    raise whole


def _all_problems(
    error: GlstError, read: Callable[[Hints], xr.Dataset], hints: Hints
) -> tuple[list[GlstError], dict[str, Any]]:
    """Return the problems, and the source's keys with every cure added."""
    problems, rows, start = [error], list[tuple[str, int]](), time.monotonic()
    keys = {key: value for key, value in hints.model_dump().items() if key in hints.stated}
    while len(problems) < _MOST_PROBLEMS:
        if isinstance(error, RowError) and len(rows) < _MOST_ROWS:
            rows.append(error.row)
        elif isinstance(error, SourceKeyError) and error.value is not None:
            keys = _with_cure(keys, error.key, error.value)
        else:
            break
        if time.monotonic() > start + _PATIENCE:
            break
        try:
            read(_trial(keys).skipping(rows))
        except GlstError as further:
            if str(further) in map(str, problems) or isinstance(further, NoDataError):
                break
            problems.append(error := further)
        else:
            break
    return problems, keys


def _with_cure(keys: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        value = keys.get(key, {}) | value
    elif isinstance(value, list):
        value = [*keys.get(key, []), *value]
    return keys | {key: value}


def _trial(keys: dict[str, Any]) -> Hints:
    """Where the user must fill in the zone, any zone serves to find the other problems."""
    return Hints.parse(keys | ({"time_zone": "UTC"} if keys.get("time_zone") == UNKNOWN_ZONE else {}))


def _lines(keys: dict[str, Any], role: Role, paths: list[str] | None) -> str:
    if paths:
        keys = {"path": paths[0] if len(paths) == 1 else paths} | keys
    lines = [f"{'source' if role == 'any' else role}:"]
    for key, value in keys.items():
        in_brackets = yaml.safe_dump(
            [value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**6
        )
        lines.append(f"  {key}: {in_brackets.strip()[1:-1]}")
    where = "Write this in the run file" if paths else "Give these keys as keywords"
    return f"\n{where}. Its values are glst's guesses, so check each one:\n\n" + "\n".join(lines)


@contextmanager
def _no_log() -> Iterator[None]:
    """What the trial readings would log is true only of their guesses."""
    logger = logging.getLogger("glst.sources")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
