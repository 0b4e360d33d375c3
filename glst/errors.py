"""The one exception that a user can act on."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError


class GlstError(ValueError):
    """Bad input. The message names the cause and the cure; the command line prints it with no traceback."""


def explain_invalid(error: "ValidationError", schema: "type[BaseModel]") -> str:
    """pydantic's complaints, as sentences for whoever wrote the settings."""
    sentences = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "missing":
            sentences.append(f"`{key}` is missing.")
        elif problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            known = ", ".join(field.alias or name for name, field in schema.model_fields.items())
            sentences.append(f"`{key}` is not a known key (known: {known or 'none'}).")
        else:
            reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
            sentences.append(f"`{key}`: {reason}." if key else f"{reason}.")
    return " ".join(sentences)
