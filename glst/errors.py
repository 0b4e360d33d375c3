"""The one exception that a user can act on."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError


class GlstError(ValueError):
    """Bad input. The message names the cause and the cure; the command line prints it with no traceback."""


def explain_invalid(error: "ValidationError", schema: "type[BaseModel]") -> str:
    """pydantic's complaints, as sentences for whoever wrote the settings."""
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
        verdict = "is not a known key" if len(unknown) == 1 else "are not known keys"
        sentences.append(f"{', '.join(unknown)} {verdict} (known: {known or 'none'}).")
    return " ".join(sentences)
