"""Lakes keep the names that they are given, match in any spelling, and never merge silently."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import glst
from glst.errors import GlstError
from glst.mesh.outlines import read_outlines, select_lakes
from glst.mesh.spec import MeshSpec
from glst.sources import Source, open_forcing, open_target
from glst.sources.lakes import find_lakes, lake_name

WOODS = "Lake of the Woods"


def table(path, lakes, variable="lst (degC)"):
    """A day for each name, one after another."""
    days = pd.date_range("2021-06-02", periods=len(lakes))
    pd.DataFrame({"date": days, "lake": lakes, variable: 10 + np.arange(len(lakes))}).to_csv(
        path, index=False
    )
    return path


def by_lake(lakes, name="lst"):
    values = np.tile(10.0 + np.arange(len(lakes)), (2, 1))
    coords = {"time": pd.date_range("2021-06-02", periods=2), "lake": lakes}
    return xr.Dataset({name: (("time", "lake"), values, {"units": "degC"})}, coords)


def outlines(path, names, apart=0.02):
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": shapely.box(index * apart, 45, index * apart + 0.01, 45.01).__geo_interface__,
        }
        for index, name in enumerate(names)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_every_reader_keeps_names_as_given_but_for_the_great_lakes(tmp_path):
    given, shown = ["Lake  Erie", "McKay", WOODS], ["erie", "McKay", WOODS]
    wide = by_lake(given).lst.to_pandas().add_suffix(" (degC)")
    assert open_target(table(tmp_path / "a.csv", given)).lake.values.tolist() == shown
    assert open_target(by_lake(given)).lake.values.tolist() == shown
    assert open_target(wide, wide="lst").lake.values.tolist() == shown
    assert list(read_outlines(outlines(tmp_path / "a.json", given))) == shown
    assert glst.named_lakes_mesh(given).lake.values.tolist() == shown


@settings(derandomize=True)
@given(st.text("abÅßİé .'-", min_size=1).filter(str.strip), st.sampled_from(["", "Lake ", "LAKE  "]))
def test_a_name_matches_itself_in_lower_case_and_with_or_without_lake(name, prefix):
    known = ["other", lake_name(prefix + name)]
    assert find_lakes([name, name.lower(), f"lake {name}", "absent!"], known).tolist() == [1, 1, 1, -1]


def test_lakes_are_chosen_in_any_spelling_and_shown_in_the_datas(tmp_path):
    assert select_lakes([WOODS, "Mendota"], ["lake mendota", "OF THE WOODS"]) == [WOODS, "Mendota"]
    source = Source(path=str(table(tmp_path / "a.csv", [WOODS, "Mendota"])))
    mesh = MeshSpec(path="lake-means").build(["of the woods"], source, source)
    assert mesh.lake.values.tolist() == [WOODS]


def test_the_files_of_one_source_may_spell_a_lake_differently(tmp_path, caplog):
    table(tmp_path / "a.csv", ["Lake Tahoe", "Mendota"], "air_temperature (degC)")
    table(tmp_path / "b.csv", ["tahoe", "MENDOTA"], "dew_point_temperature (degC)")
    by_lake(["Lake Tahoe", "Mendota"], "air_temperature").to_netcdf(tmp_path / "a.nc")
    by_lake(["tahoe", "MENDOTA"], "dew_point_temperature").to_netcdf(tmp_path / "b.nc")
    for pattern in ("*.csv", "*.nc"):
        opened = open_forcing(tmp_path / pattern)
        assert opened.lake.values.tolist() == ["Mendota", "Lake Tahoe"]
        np.testing.assert_array_equal(opened.air_temperature, opened.dew_point_temperature)
    assert "'tahoe' is taken for the lake that another file calls 'Lake Tahoe'" in caplog.text


def test_names_that_differ_only_by_lake_are_not_merged(tmp_path):
    names = ["Lake George", "George"]
    for read in (
        lambda: open_target(table(tmp_path / "a.csv", names)),
        lambda: open_target(by_lake(names)),
        lambda: open_target(by_lake(names).lst.to_pandas().add_suffix(" (degC)"), wide="lst"),
        lambda: read_outlines(outlines(tmp_path / "a.json", names)),
        lambda: glst.named_lakes_mesh(names),
    ):
        with pytest.raises(GlstError, match="both 'Lake George' and 'George'"):
            read()
    assert open_target(tmp_path / "a.csv", where={"lake": "George"}).lst.values.tolist() == [[11]]


def test_distant_outlines_of_one_name_are_not_merged(tmp_path):
    assert list(read_outlines(outlines(tmp_path / "a.json", ["Mud Lake", "MUD LAKE"]))) == ["Mud Lake"]
    with pytest.raises(GlstError, match="may be different lakes"):
        read_outlines(outlines(tmp_path / "a.json", ["Mud Lake"] * 2, apart=0.5))
