"""YAML as people type it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from glst.errors import GlstError


def read_yaml(path: Path) -> dict[str, Any]:
    """The file's settings, with the top keys in lower case."""
    try:
        # Text pasted from a page often has no-break spaces, which YAML takes for letters.
        text = path.read_text(encoding="utf-8-sig").replace("\N{NO-BREAK SPACE}", " ")
        settings = yaml.load(text, _Loader)
    except OSError as error:
        raise GlstError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError as error:
        raise GlstError(f"{path} cannot be read ({error}). Save it in UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise GlstError(
            f"{path} is not valid YAML near line {mark.line + 1 if mark else 1}: {error.problem}. "
            "Write `key: value`, indent with spaces and not tabs, and close brackets and quotes."
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        raise GlstError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(settings, dict):
        raise GlstError(f"{path} must hold lines of the form `key: value`, such as `train: 1995/2016`.")
    return {str(key).lower(): value for key, value in settings.items()}


class _Loader(yaml.SafeLoader):
    """PyYAML would silently keep the last of two `train:` lines, and read 010 as 8 and `no` as false."""

    def construct_document(self, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            _refuse_repeats(node, str.lower)
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _refuse_repeats(node, str)
        return super().construct_mapping(node, deep)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        if kind is yaml.ScalarNode and re.fullmatch(r"[-+]?0\d+|\d+(:\d+)+|yes|no|on|off", value, re.I):
            return self.DEFAULT_SCALAR_TAG  # pydantic makes it a number or a truth value where one is due
        return super().resolve(kind, value, implicit)


def _refuse_repeats(node: yaml.MappingNode, spell: Callable[[str], str]) -> None:
    seen = set()
    for key, _ in node.value:
        if (name := spell(str(key.value))) in seen:
            raise yaml.YAMLError(f"`{key.value}` is given again on line {key.start_mark.line + 1}.")
        seen.add(name)
