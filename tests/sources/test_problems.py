"""One message lists every problem of a source, and `glst inspect` shows what is made of one that opens."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from table_files import table
from typer.testing import CliRunner

import glst
from glst import cli
from glst.errors import GlstError
from glst.sources import open_forcing, open_target


def refusal(opener, source):
    with pytest.raises(GlstError) as caught:
        opener(source)
    return str(caught.value)


def test_every_problem_is_listed_and_the_lines_cure_them(tmp_path, caplog):
    rows = ["06/01/2021;59,5", "06/02/2021;M", "06/03/2021;-999", "06/04/2021;68,0"]
    message = refusal(open_target, table(tmp_path, "Sampled;Water T", *rows))
    problems, lines = message.split("\n\n")
    assert problems.startswith("The source has 6 problems.") and not caplog.text
    source = yaml.safe_load(lines)["target"]
    assert source["missing"] == ["M", -999] and source["dates"] == "month-first"
    water = open_target(source).lst.to_series().dropna()
    assert water.tolist() == pytest.approx([15.2778, 20], 1e-5) and water.index.day.tolist() == [1, 4]


def test_bad_rows_and_the_units_of_each_column_are_listed_together(tmp_path):
    rows = ["2021-06-02,283,3", "2021-06-31,283,3", "2021-07-02,283", "2021-07-03,284,4"]
    message = refusal(open_forcing, table(tmp_path, "date,AirTemp,WindSpeed", *rows))
    assert "line 4: 2 cells" in message and "line 3: '2021-06-31'" in message
    assert message.endswith("units: {AirTemp: K, WindSpeed: m s-1}")


def test_what_cannot_be_guessed_is_left_for_the_user(tmp_path):
    path = table(tmp_path, "time (local),lst", "2021-06-02 09:00,2000")
    source = yaml.safe_load(refusal(open_target, path).split("\n\n")[1])["target"]
    assert (source["time_zone"], source["units"]) == ("YOUR_TIME_ZONE", {"lst": "TRUE_UNITS"})
    with pytest.raises(GlstError, match="TRUE_UNITS"):
        open_target(source | {"time_zone": "UTC"})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.nc", b"<!DOCTYPE html><html>Sign in", "a web page"),
        ("a.csv", b"<html>Not found", "a web page"),
        ("a.nc", b"", "is empty"),
        ("a.nc", b"Error 503: try later", "holds text that begins 'Error 503"),
        ("a.nc", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("a.json", b'{"latitude": 44}', "is JSON"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\0", "Excel's old format"),
        ("a.rds", b"\x1f\x8b\x08\0", "format of R"),
        ("a.bin", b"\x01\x02\x03", "binary format that glst does not know"),
    ],
)
def test_a_file_of_another_kind_is_named_for_what_it_is(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    assert message in refusal(open_target, tmp_path / name)


def test_inspect(tmp_path):
    rows = ["01/06/2021,erie,50,30,10,7", "02/06/2021,erie,,30,10,7", "06/06/2021,huron,68,30,10,7"]
    path = table(tmp_path, "date,lake,lst (degF),tmax (C),tmin (C),pH", *rows)
    result = CliRunner().invoke(cli.app, ["inspect", str(path), "--key", "dates: day-first"])
    for expected in [
        "Dates:    2021-06-01 to 2021-06-06",
        "Places:   2 lakes: erie, huron",
        "Left out: pH",
        "lst (degC)\n  read from lst (degF)\n  from 10 to 20, with a mean of 15",
        "2 days from 2021-06-01 to 2021-06-06; 4 missing, in gaps of up to 4 days",
        "the mean of tmin and tmax",
    ]:
        assert " ".join(expected.split()) in " ".join(result.output.split())
    assert glst.inspect(path, "target", dates="day-first").variables.index.tolist() == ["lst"]


def test_inspect_does_not_read_a_grid_whose_one_day_is_too_large(monkeypatch):
    monkeypatch.setattr("glst.sources.inspection._MOST_VALUES", 5)
    coords = {"time": pd.date_range("2021-06-02", periods=3), "lat": [44.0, 45], "lon": [8.0, 9]}
    grid = xr.DataArray(np.ones((3, 2, 2)), coords, name="lst", attrs={"units": "degC"})
    assert glst.inspect(grid).variables.loc["lst", "days"] == 1
    monkeypatch.setattr("glst.sources.inspection._MOST_VALUES", 3)
    assert "its values were not read" in repr(glst.inspect(grid + 99))


def test_a_mistyped_number_is_not_offered_as_a_code_for_no_value(tmp_path):
    path = table(
        tmp_path,
        "date,lst (degC)",
        "2021-06-02,3.5-",
        "2021-06-03,n.d.",
        "2021-06-04,#DIV/0!",
        "2021-06-05,4",
    )
    message = refusal(open_target, path)
    assert "line 2: '3.5-'" in message
    assert message.endswith("missing: [n.d., '#DIV/0!']")
