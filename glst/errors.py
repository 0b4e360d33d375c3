"""The errors that a user can act on."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError


class GlstError(ValueError):
    """The error that glst raises for bad input. Its message names the cause and the cure.

    The command line prints the message with no traceback.
    """


class SourceKeyError(GlstError):
    """Bad input whose message is about one key of a source, such as `units`.

    A command that has no place for such keys catches it, and adds advice of its own.

    Attributes
    ----------
    key : str
        The key.
    value : optional
        The likeliest value of the key that would cure the problem. None if glst has no suggestion.
    problem : str
        The message, without any lines to paste into a run file.
    """

    def __init__(self, message: str, key: str = "", value: Any = None) -> None:
        super().__init__(message)
        self.key, self.value, self.problem = key, value, message


class UnrecognisedError(SourceKeyError):
    """A source has no variable that is known to serve the purpose for which it was opened."""


class RowError(GlstError):
    """A row of a table that must be corrected. `row` is the table's path and the number of the line."""

    def __init__(self, message: str, row: tuple[str, int] = ("", 0)) -> None:
        super().__init__(message)
        self.row = row


def explain_invalid(error: "ValidationError", schema: "type[BaseModel]") -> str:
    """Turn pydantic's list of problems into sentences for the person who wrote the settings."""
    sentences, unknown = [], []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "missing":
            sentences.append(f"`{key}` is missing.")
        elif problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            unknown.append(f"`{key}`")
        else:
            reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
            sentences.append(f"`{key}`: {reason}." if key else f"{reason}.")
    if unknown:
        known = ", ".join(field.alias or name for name, field in schema.model_fields.items())
        ending = "is not a known key" if len(unknown) == 1 else "are not known keys"
        sentences.append(f"{', '.join(unknown)} {ending} (known: {known or 'none'}).")
    return " ".join(sentences)


def listed(names: Collection[str], most: int = 12) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(list(names)[:most]) + more
