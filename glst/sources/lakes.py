"""Lakes' names: how they are shown, and how one source's names are matched with another's."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from glst.errors import GlstError

GREAT_LAKES = ("superior", "michigan", "huron", "erie", "ontario", "st. clair")  # in GLERL's order
BATCH_LAKES = 256  # where lakes are many, so many are read, fitted and saved together
_HEADINGS = {"sup": "superior", "mich": "michigan", "ont": "ontario", "stclr": "st. clair"}
_HEADINGS |= {re.sub(r"\W", "", lake): lake for lake in GREAT_LAKES}


def lake_name(name: Any) -> str:
    """The name as outputs show it: as it was given, but for spare blanks. 'Lake Erie' is always 'erie'."""
    key = lake_key(name)
    return key if key in GREAT_LAKES else _tidy(name)


def lake_key(name: Any) -> str:
    """The form in which names are compared: without regard to letter case or a leading 'Lake'."""
    return re.sub("^(lake )+", "", _tidy(name).casefold())


def great_lake(heading: str) -> str | None:
    """The Great Lake that a column's heading names, in full or as GLERL shortens it."""
    return _HEADINGS.get(re.sub(r"[\W_]", "", heading).lower().removeprefix("lake"))


def find_lakes(wanted: Iterable[Any], known: Iterable[Any]) -> np.ndarray:
    """The position in `known` of each lake of `wanted`, or -1 where it is not there."""
    keys = pd.Index([lake_key(name) for name in known], dtype=object)
    return keys.get_indexer(pd.Index([lake_key(name) for name in wanted], dtype=object))


def lake_names(names: Iterable[Any], origin: Any) -> list[str]:
    """The names that one file or list gives. Those that differ only in case take the first one's spelling.

    Raises
    ------
    GlstError
        If two differ by a leading 'Lake'. They may be two lakes, and matching could not tell them apart.
    """
    shown = [lake_name(name) for name in names]
    first: dict[str, str] = {}
    for name in dict.fromkeys(shown):
        other = first.setdefault(lake_key(name), name)
        if other.casefold() != name.casefold():
            raise GlstError(
                f"{origin} names both {other!r} and {name!r}. If they are one lake, spell them alike. "
                f"If they are two, make the names differ by more than 'Lake', as in '{name} (north)'."
            )
    spelling = {name: first[lake_key(name)] for name in set(shown)}
    return [spelling[name] for name in shown]


def _tidy(name: Any) -> str:
    text = name.decode() if isinstance(name, bytes) else str(name)
    return " ".join(unicodedata.normalize("NFKC", text).split())
