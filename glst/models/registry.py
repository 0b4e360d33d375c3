"""Methods by name."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from glst.errors import GlstError, explain_invalid
from glst.models.air2water import Air2water
from glst.models.climatology import Climatology
from glst.models.hybrid import Hybrid
from glst.models.kayastha2023 import Kayastha2023
from glst.models.method import Method

METHODS: dict[str, type[Method]] = {
    method.name: method for method in (Hybrid, Kayastha2023, Air2water, Climatology)
}
DEFAULT = Hybrid.name


def choose_method(given: Method | str | Mapping[str, Any] | None) -> Method:
    """A method from its name, or from a mapping of `name` and settings. None gives the default."""
    if isinstance(given, Method):
        return given
    settings = dict(given) if isinstance(given, Mapping) else {"name": given}
    name = str(settings.pop("name", None) or DEFAULT).strip().lower()
    if name not in METHODS:
        raise GlstError(f"There is no model '{name}'. Choose one of: {', '.join(METHODS)}.")
    try:
        return METHODS[name].model_validate(settings)
    except ValidationError as error:
        raise GlstError(f"Model {name}: {explain_invalid(error, METHODS[name])}") from None
