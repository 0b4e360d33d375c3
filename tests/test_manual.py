"""The manual: its tutorials run, and its reference is that of the code."""

import re
import runpy
from pathlib import Path

import frozen
import lake_series
import matplotlib.pyplot as plt
import numpy as np
import ponds
import pytest
import yaml

import glst
from glst.mesh.weights import node_weights
from glst.period import Period
from glst.runs.settings import RunFile
from glst.sources import open_ice

ROOT = Path(__file__).parents[1]
TUTORIALS = sorted((ROOT / "docs/tutorials").glob("*.md"))


def one_lake():
    air = lake_series.weather()
    return {
        "mesh": glst.named_lakes_mesh(["pond"]),
        "weather": lake_series.as_source(air, "air_temperature"),
        "observed": lake_series.as_source(lake_series.water(air), "lst"),
        "training": "2000/2007",
        "testing": "2008/2011",
        "record": "2000/2011",
        "settings": ponds.BRIEF_HYBRID,
    }


def on_a_mesh(**others):
    settings = {"name": "climatology"}
    return {
        "mesh": ponds.mesh(),
        "weather": frozen.weather(),
        "observed": ponds.target(),
        "settings": settings,
    } | others


def from_a_file():
    lake_series.weather(mean=6).rename("air_temperature (degC)").to_csv("air.csv")
    return {"weather": "air.csv", "record": "2000/2011"}


# For each: synthetic stand-ins for what its first block names, and the figure that it must leave.
CASES = {
    "is-this-lake-warming": (one_lake, "warming.png"),
    "a-warmer-climate": (one_lake, "warmer.png"),
    "a-lake-with-no-data": (from_a_file, "ice.png"),
    "fill-the-clouds": (lambda: on_a_mesh(training="2001/2004", year="2005"), "correction.png"),
    "a-wrf-winter-case": (
        lambda: on_a_mesh(ice=frozen.cover(), training="2001-09/2004-08", case="2005-01-18/2005-01-22"),
        "ice.png",
    ),
}


def blocks_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_runs_to_its_figure(page, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (first, *others), (stand_ins, figure), names = blocks_of(page), CASES[page.stem], {}
    exec(first, names)
    names |= {name: value for name, value in stand_ins().items() if name in names}
    for block in others:
        exec(block, names)
    plt.close("all")
    assert plt.imread(figure).std() > 0.03


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorials_own_sources_cover_its_lake_and_its_years(page, server):
    names = {}
    exec(blocks_of(page)[0], names)
    mesh = names.get("mesh", glst.lake_means_mesh(["erie"]))
    periods = {
        "weather": ("training", "record", "case", "year"),
        "observed": ("training", "testing", "year"),
        "ice": ("training",),
    }
    for name, opener in {"weather": glst.open_forcing, "observed": glst.open_target, "ice": open_ice}.items():
        if name in names:
            source = opener(names[name], around=mesh)
            assert np.diff(node_weights(source, mesh).starts).all()
            for period in (Period.parse(names[each]) for each in periods[name] if each in names):
                assert Period.spanning(source.indexes["time"]).holds(period.days).all()


def test_the_reference_is_that_of_the_code():
    assert all(field.description for field in RunFile.model_fields.values())
    for name, page in runpy.run_path(str(ROOT / "scripts/write_reference.py"))["PAGES"].items():
        assert (ROOT / "docs/reference" / name).read_text(encoding="utf-8") == page(), "Run `make docs`."


def test_the_citation_is_of_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == glst.__version__
