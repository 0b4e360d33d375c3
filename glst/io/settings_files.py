"""Files of settings, such as run files and study files: read, checked, and with their paths resolved."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Protocol, runtime_checkable

from pydantic import BaseModel, PlainValidator, ValidationError

from glst.errors import GlstError, explain_invalid
from glst.io.yaml_files import read_yaml
from glst.period import Period

type SettingsLike = str | PathLike[str] | Mapping[str, Any]
PeriodSetting = Annotated[Period, PlainValidator(Period.parse)]


@runtime_checkable
class _HoldsPaths(Protocol):
    def relative_to(self, folder: Path) -> Any: ...


def read_settings[T: BaseModel](
    schema: type[T],
    given: SettingsLike,
    defaults: Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> T:
    """Read settings and check them.

    Parameters
    ----------
    schema : type
        The pydantic model of the settings.
    given : path or mapping
        A YAML file, whose paths are relative to its folder. The paths in a mapping are relative to the
        working folder.
    defaults, overrides : mapping, optional
        Values for keys that `given` leaves out, and values that replace its own. Their paths are not changed.

    Returns
    -------
    pydantic.BaseModel
        An instance of `schema`.
    """
    if isinstance(given, Mapping):
        stated, folder, label = dict(given), Path.cwd(), ""
    else:
        path = Path(given).expanduser()
        stated, folder, label = read_yaml(path), path.absolute().parent, f"{path}: "
    supplied = {key: value for key, value in (defaults or {}).items() if stated.get(key) is None}
    supplied |= overrides or {}
    try:
        settings = schema.model_validate(stated | supplied)
    except ValidationError as error:
        raise GlstError(label + explain_invalid(error, schema)) from None
    keys = settings.model_fields_set - supplied.keys()
    return settings.model_copy(update={key: _resolved(getattr(settings, key), folder) for key in keys})


def _resolved(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_resolved(each, folder) for each in value]
    if isinstance(value, dict):
        return {key: _resolved(each, folder) for key, each in value.items()}
    if isinstance(value, Path):
        return folder / value.expanduser()
    return value.relative_to(folder) if isinstance(value, _HoldsPaths) else value
