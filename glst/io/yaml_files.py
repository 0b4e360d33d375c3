"""Read YAML files that people write by hand, and explain their mistakes."""

import re
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from glst.errors import GlstError
from glst.io.text import decode

_MOST_BYTES = 500_000
_MOST_LEVELS = 20
# PyYAML would read these as octal numbers, numbers in base 60 and booleans.
_MISREAD = re.compile(r"[-+]?0\d+|[-+]?[\d_]+(:\d+)+(\.[\d_]*)?|yes|no|on|off", re.IGNORECASE)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a file of settings.

    Parameters
    ----------
    path : pathlib.Path

    Returns
    -------
    dict
        The settings, with the top keys in lower case.

    Raises
    ------
    GlstError
        If the file is not YAML, or is too large or too deeply nested once its aliases are written out.
    """
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise GlstError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > _MOST_BYTES:
        raise GlstError(
            f"{path} is over {_MOST_BYTES // 1000} kB. Check that it is a file of settings; a glob can "
            "replace a long list of files."
        )
    return parse_yaml(decode(content, path), str(path))


def parse_yaml(text: str, origin: str) -> dict[str, Any]:
    """Read settings from text, as `read_yaml` does from a file. Messages call the text `origin`."""
    try:
        # Text pasted from a page often has no-break spaces, which YAML takes for letters.
        settings = yaml.load(text.replace("\N{NO-BREAK SPACE}", " "), _Loader)
    except _LimitError as error:
        raise GlstError(f"{origin} {error}.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise GlstError(
            f"{origin} is not valid YAML near line {mark.line + 1 if mark else 1}: {error.problem}. "
            "Write `key: value`, indent with spaces and not tabs, and close brackets and quotes."
        ) from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # the last two from bad !!tags
        raise GlstError(f"{origin} is not valid YAML: {error}") from None
    if not isinstance(settings, dict):
        raise GlstError(f"{origin} must hold lines of the form `key: value`, such as `train: 1995/2016`.")
    return {str(key).lower(): value for key, value in settings.items()}


class _LimitError(Exception):
    """A file passes a limit. The message is written to follow the file's name."""


class _Extent(NamedTuple):
    """The size of a YAML node once its aliases are written out."""

    characters: int
    levels: int


class _BoundedLoader(yaml.SafeLoader):
    """Measures each node as it is read, since a few lines of aliases can stand for gigabytes."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._extents: dict[yaml.Node, _Extent] = {}
        self._depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()
        line = event.start_mark.line + 1
        self._depth += 1
        _require_shallow(self._depth, line)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if node not in self._extents:
            if isinstance(event, yaml.AliasEvent):
                raise _LimitError(f"has an alias inside its own anchor on line {line}. Remove the alias")
            self._extents[node] = self._measure(node)
        _require_shallow(self._depth + self._extents[node].levels, line)
        if self._extents[node].characters > 2 * _MOST_BYTES:
            raise _LimitError(
                f"is too large by line {line} once its aliases (*name) are written out. Use fewer aliases"
            )
        return node

    def _measure(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            return _Extent(1 + len(node.value), 1)
        children = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        parts = [self._extents[child] for child in children]
        return _Extent(
            1 + sum(part.characters for part in parts), 1 + max((part.levels for part in parts), default=0)
        )


def _require_shallow(levels: int, line: int) -> None:
    if levels > _MOST_LEVELS:
        raise _LimitError(
            f"is nested over {_MOST_LEVELS} levels deep on line {line}. Check its brackets and indents"
        )


class _Loader(_BoundedLoader):
    """Refuses repeated keys, and keeps 010 and `no` as text. PyYAML would read those as 8 and false."""

    def construct_document(self, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            _refuse_repeats(node, str.lower)
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _refuse_repeats(node, str)
        return super().construct_mapping(node, deep)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        if kind is yaml.ScalarNode and _MISREAD.fullmatch(value):
            return self.DEFAULT_SCALAR_TAG  # pydantic converts it where a number or boolean is needed
        return super().resolve(kind, value, implicit)


def _refuse_repeats(node: yaml.MappingNode, normalise: Callable[[str], str]) -> None:
    seen = set()
    for key, _ in node.value:
        if (name := normalise(str(key.value))) in seen:
            raise yaml.YAMLError(f"`{key.value}` is given again on line {key.start_mark.line + 1}.")
        seen.add(name)
