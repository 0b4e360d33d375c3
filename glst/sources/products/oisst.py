"""NOAA's OISST. Its `ice` is a fraction from 0 to 1, although its units say %."""

from typing import Any

from glst.sources.products.product import Product, StoredField


def _true_attributes(field: StoredField) -> dict[str, Any] | None:
    if field.name == "ice" and field.attrs.get("units") == "%" and "oisst" in field.file_text("title", "id"):
        return {"standard_name": "sea_ice_area_fraction", "units": "1"}
    return None


PRODUCT = Product(true_attributes=_true_attributes)
