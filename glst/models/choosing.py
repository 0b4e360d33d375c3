"""Which model serves a lake, when the user names none or the lake has too few observations for `hybrid`."""

import logging
from collections.abc import Mapping
from typing import Any

import xarray as xr

from glst.errors import GlstError
from glst.mesh.sampling import MANY_LAKES, is_table_of_lakes
from glst.models.general.method import General
from glst.models.method import Method
from glst.models.registry import choose_method

log = logging.getLogger(__name__)


def method_for(given: Method | str | Mapping[str, Any] | None, mesh: xr.Dataset, has_target: bool) -> Method:
    """The model that was asked for, or else the default for these lakes."""
    if given is None and not has_target:
        return General()
    if given is None and is_table_of_lakes(mesh) and mesh.sizes["node"] > MANY_LAKES:
        log.warning("For over %d lakes the default model is `general`, adapted to each lake.", MANY_LAKES)
        return General()
    method = choose_method(given)
    if not has_target and not method.is_pretrained:
        raise GlstError(
            f"The model {method.name} must be trained. Give a `target`, or choose `model: general`."
        )
    return method
