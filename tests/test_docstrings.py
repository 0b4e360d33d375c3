"""Every public function and class has a complete numpydoc docstring, and its examples run."""

import doctest

import pytest
from numpydoc.validate import validate

import glst

PUBLIC = {name: each for name in glst.__all__ if callable(each := getattr(glst, name))}
EXAMPLES = [
    found
    for name, each in PUBLIC.items()
    for found in doctest.DocTestFinder().find(each, f"glst.{name}")
    if found.examples
]
NOT_REQUIRED = {
    "ES01",  # a longer description after the summary
    "EX01",  # an example in every docstring
    "GL01",  # the summary on a line after the opening quotes
    "SA01",  # a section "See Also"
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_describes_each_parameter_and_the_result(name):
    errors = dict(validate(f"glst.{name}")["errors"])
    assert {code: text for code, text in errors.items() if code not in NOT_REQUIRED} == {}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_the_example_prints_what_it_shows(example, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = []
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example, out=report.append)
    assert not result.failed, "".join(report)


def test_the_main_functions_have_examples():
    assert len(EXAMPLES) >= 15
