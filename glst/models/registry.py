"""Methods by name."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from glst.errors import GlstError, explain_invalid
from glst.models.air2water import Air2water
from glst.models.climatology import Climatology
from glst.models.general.method import General
from glst.models.hybrid.method import Hybrid
from glst.models.kayastha2023 import Kayastha2023
from glst.models.method import Method

METHODS: dict[str, type[Method]] = {
    method.name: method for method in (Hybrid, General, Kayastha2023, Air2water, Climatology)
}
DEFAULT = Hybrid.name


def own_class(method: Method) -> str | None:
    """The name of a user's own class of model, or None for one of glst's."""
    return None if type(method) in METHODS.values() else type(method).__qualname__


def saved_method(settings: Mapping[str, Any], class_name: str | None) -> Method:
    """The method of a saved model. A file never makes glst import code, so a user's class must be defined."""
    if class_name is None:
        return choose_method(settings)
    defined = [each for each in _subclasses(Method) if each.__qualname__ == class_name]
    if not defined:
        raise GlstError(
            f"This model is of your own class {class_name}. Import or define it, then load again."
        )
    return _with_settings(defined[-1], {key: value for key, value in settings.items() if key != "name"})


def _subclasses(parent: Any) -> list[type[Method]]:
    return [each for child in parent.__subclasses__() for each in (child, *_subclasses(child))]


def choose_method(given: Method | str | Mapping[str, Any] | None) -> Method:
    """A method from its name, or from a mapping of `name` and settings. None gives the default."""
    if isinstance(given, Method):
        return given
    settings = dict(given) if isinstance(given, Mapping) else {"name": given}
    name = str(settings.pop("name", None) or DEFAULT).strip().lower()
    if name not in METHODS:
        raise GlstError(f"There is no model '{name}'. Choose one of: {', '.join(METHODS)}.")
    return _with_settings(METHODS[name], settings)


def _with_settings(method: type[Method], settings: Mapping[str, Any]) -> Method:
    try:
        return method.model_validate(settings)
    except ValidationError as error:
        raise GlstError(f"Model {method.name}: {explain_invalid(error, method)}") from None
