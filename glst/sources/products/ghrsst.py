"""GHRSST's files. `glst.sources.cf.quality` reads their quality levels, which other products share."""

import re
from typing import Any

from glst.sources.products.product import Product, StoredField


def _is_ghrsst(field: StoredField) -> bool:
    return "gds_version_id" in field.file_attrs and "lake" not in field.file_text("title")


def _true_attributes(field: StoredField) -> dict[str, Any] | None:
    """Other retrievals, such as `sea_surface_temperature_4um`, have the main one's standard name."""
    is_second = re.fullmatch(r"sea_surface_temperature_\w+|adjusted_sea_surface_temperature", field.name)
    return {"standard_name": ""} if is_second and _is_ghrsst(field) else None


PRODUCT = Product(true_attributes=_true_attributes, identifies=_is_ghrsst)
