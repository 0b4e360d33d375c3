"""The examples in the docstrings of the readers run, and print what they show."""

import doctest
from importlib import import_module

import pytest


@pytest.mark.parametrize(
    "name", ["sources.opening", "sources.catalog", "sources.inspection", "air2water.fit", "forecast.table"]
)
def test_examples(name):
    failed, attempted = doctest.testmod(import_module(f"glst.{name}"))
    assert attempted and not failed
