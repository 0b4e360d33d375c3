import shutil
import subprocess
import sys

import pandas as pd
import ponds
import pytest
import xarray as xr
from commands import command, fails_cleanly

import glst
from glst.forcing import preparation
from glst.period import Period
from glst.runs.inputs import RunInputs
from glst.runs.settings import read_run_file
from glst.runs.stages import open_job

pytestmark = pytest.mark.usefixtures("client", "no_report")


def lake_files(output):
    return {path.name for path in (output / "models").glob("*th-*.nc")}


def test_scores_match_a_calculation_by_hand(tmp_path):
    model = {"name": "kayastha2023", "max_steps": 5}
    results = glst.run(ponds.write_run(tmp_path, model=model, test=2005, reconstruct="2003/2006"))
    scores = pd.read_csv(tmp_path / "out/scores.csv").set_index(["lake", "period", "model"])
    south = results.cube.isel(node=results.cube.lake.values == "south")
    error = south.lst - ponds.target().lst.interp(lon=south.lon, lat=south.lat)
    for period, year in {"validation": "2004", "test": "2005", "other": "2006"}.items():
        row, mine = scores.loc["south", period, "kayastha2023"], error.sel(time=year)
        assert row.n == mine.size
        assert row.bias == pytest.approx(mine.weighted(south.area).mean().values, abs=2e-4)
        assert row.rmse == pytest.approx((mine**2).weighted(south.area).mean().values ** 0.5, abs=2e-4)
    assert scores.n["south", "train", "kayastha2023"] == 3 * 365 * south.sizes["node"]
    pd.testing.assert_series_equal(scores.n[:, :, "climatology"], scores.n[:, :, "kayastha2023"])


def test_added_days_keep_the_model_and_changed_days_do_not(tmp_path):
    run_file = ponds.write_run(tmp_path)
    glst.run(run_file)
    first = lake_files(tmp_path / "out")
    ponds.weather("1999/2008").to_netcdf(tmp_path / "longer.nc")
    assert (
        glst.run(ponds.write_run(tmp_path, forcing="longer.nc", reconstruct="1999/2008")).cube.sizes["time"]
        == 3653
    )
    assert lake_files(tmp_path / "out") == first

    target = ponds.target()
    target.lst.loc["2002-07-01", :44.5] += 1
    target.to_netcdf(tmp_path / "revised.nc")
    glst.run(ponds.write_run(tmp_path, target="revised.nc"))
    assert [name[:5] for name in lake_files(tmp_path / "out") ^ first] == ["south", "south"]


def test_forcing_with_a_long_gap_is_refused_before_training(tmp_path, client):
    ponds.weather().drop_sel(time=pd.date_range("2000-03-01", "2000-03-09")).to_netcdf(tmp_path / "gappy.nc")
    message = fails_cleanly(
        "run", ponds.write_run(tmp_path, forcing="gappy.nc"), "--scheduler", client.scheduler.address
    )
    assert "air_temperature: 2000-03-01 to 2000-03-09" in message
    assert not (tmp_path / "out/models").exists()


def test_an_impossible_value_met_on_a_worker_gives_no_traceback(tmp_path):
    weather = ponds.weather()
    weather.air_temperature[900] = -999
    weather.to_netcdf(tmp_path / "coded.nc")
    assert "-999" in fails_cleanly("run", ponds.write_run(tmp_path, forcing="coded.nc"), "--workers", 1)


def test_the_stages_run_apart_and_never_use_a_stale_model(tmp_path, client):
    run_file, cluster = ponds.write_run(tmp_path), ("--scheduler", client.scheduler.address)
    assert "Train one first" in fails_cleanly("reconstruct", run_file, *cluster)
    for stage in ("train", "reconstruct"):
        subprocess.run(command(stage, run_file, *cluster), check=True)
    assert glst.open_cube(tmp_path / "out/lst.zarr").sizes["time"] == 2557
    ponds.write_run(tmp_path, validate={"again": "lst.nc"})
    subprocess.run(command("report", run_file, *cluster), check=True)
    assert "again" in set(pd.read_csv(tmp_path / "out/scores.csv").reference)
    assert "against again" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "other inputs or settings" in fails_cleanly(
        "reconstruct", ponds.write_run(tmp_path, train="2001/2003"), *cluster
    )


@pytest.mark.parametrize("name", ["scores.csv", "models/mine.h5", "lst.zarr/zarr.json", ".daily/mine/notes"])
def test_the_users_own_files_in_the_output_are_safe(tmp_path, name):
    mine = tmp_path / "out" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(glst.GlstError, match="glst did not make it"):
        glst.run(ponds.write_run(tmp_path))
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian: 2001/2002", "`trian` is not a known key"),
        ("train: 2001/2002", "`train` is given again on line 4"),
        ("test: 2004/2006", "overlaps"),
        ("test: 2009/2007", "ends before it starts"),
        ("reconstruct: 01/02/2003", "write first/last"),
        ("model: {name: kayastha2023, max_steps: 0}", "max_steps"),
        ("lakes: [erie", "not valid YAML"),
    ],
)
def test_a_bad_run_file_names_its_fault(tmp_path, line, message):
    (tmp_path / "run.yaml").write_text(f"forcing: w.nc\ntarget: t.nc\ntrain: 2001/2004\n{line}\n")
    with pytest.raises(glst.GlstError, match=message):
        read_run_file(tmp_path / "run.yaml")


@pytest.mark.parametrize(
    ("given", "days"), [(2004, 366), ("2001 / 2002", 730), ("2001-02/2001-03", 59), ("2001-12-31/2002", 366)]
)
def test_periods_include_both_ends(given, days):
    assert len(Period.parse(given).days) == days


def test_a_lakes_name_stays_text_in_scores(tmp_path):
    run_file = ponds.write_run(tmp_path)
    outlines = tmp_path / "ponds.geojson"
    outlines.write_text(outlines.read_text().replace("north", "=1+1/../x"))
    assert glst.run(run_file).cube.lake.values[0] == "=1+1/../x"
    assert set(pd.read_csv(tmp_path / "out/scores.csv").lake) == {"'=1+1/../x", "south"}


def test_import_and_help_load_nothing_heavy():
    code = "import sys, glst.cli; print({'tensorflow', 'matplotlib', 'xarray', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_damaged_input_file_is_named(tmp_path):
    ponds.write_run(tmp_path)
    ponds.target().to_netcdf(tmp_path / "lst.nc", encoding={"lst": {"zlib": True}})
    with (tmp_path / "lst.nc").open("r+b") as file:
        file.seek(200_000)
        file.write(bytes(5000))
    with pytest.raises(glst.GlstError, match=r"lst\.nc cannot be read"):
        glst.run(tmp_path / "run.yaml")


def test_hourly_files_are_decoded_once_and_another_product_is_scored_apart(tmp_path):
    warmer = ponds.weather() + 3
    hourly = xr.concat([warmer - 1, warmer.assign_coords(time=warmer.time + pd.Timedelta("12h")) + 1], "time")
    hourly.to_netcdf(tmp_path / "other.nc")
    run_file = ponds.write_run(
        tmp_path, model="air2water", reconstruct_from="other.nc", reconstruct="2001/2006", same_product=False
    )
    results = glst.run(run_file)
    assert "matched" in results.cube.forcing_adjustment
    rmse = results.scores.query("period == 'test'").groupby("model").rmse.mean()
    assert rmse["air2water on other forcing"] == pytest.approx(rmse["air2water"], abs=0.03)
    [copy] = (tmp_path / "out/.daily").iterdir()
    assert str(RunInputs.of(read_run_file(run_file)).reconstruction_forcing.air_temperature.data.name) == str(
        glst.open_forcing(copy).air_temperature.data.name
    )
    hourly.isel(time=slice(None, None, 2)).to_netcdf(tmp_path / "other.nc")
    assert glst.run(run_file).cube.forcing.endswith("other.nc")
    assert not copy.exists()


def report(run_file):
    with open_job(read_run_file(run_file)) as job:
        return job.report()


def test_a_report_never_scores_a_model_on_inputs_that_have_changed(tmp_path):
    glst.run(ponds.write_run(tmp_path, reconstruct="2001/2004"))
    shutil.copy(tmp_path / "lst.nc", tmp_path / "other.nc")
    for changed, what in [({"lakes": ["north"]}, "mesh"), ({"target": "other.nc"}, "target")]:
        with pytest.raises(glst.GlstError, match=f"another {what}"):
            report(ponds.write_run(tmp_path, reconstruct="2001/2004", **changed))
    (ponds.weather() + 5).to_netcdf(tmp_path / "warmer.nc")
    (tmp_path / "warmer.nc").replace(tmp_path / "weather.nc")
    with pytest.raises(glst.GlstError, match="other inputs"):  # which would drive the test years
        report(ponds.write_run(tmp_path, reconstruct="2001/2004"))


def test_a_daily_copy_that_has_lost_a_chunk_is_made_again(tmp_path):
    target = ponds.target("2001/2002")
    later = target.assign_coords(time=target.time + pd.Timedelta("12h"))
    xr.concat([target, later], "time").to_netcdf(tmp_path / "hourly.nc")
    settings = read_run_file(ponds.write_run(tmp_path, target="hourly.nc"))
    whole = RunInputs.of(settings).with_daily_copies().target.load()
    next((tmp_path / "out/.daily").glob("*/lst/c/1/0/0")).unlink()
    (tmp_path / "out/.daily/.DS_Store").touch()
    xr.testing.assert_identical(RunInputs.of(settings).with_daily_copies().target, whole)


def test_a_run_scans_the_forcing_once_for_its_cube_and_once_for_training(tmp_path, monkeypatch):
    scan, scanned = preparation._scan, []

    def counted(forcing, used, blocks, shares, days, *screening):
        scanned.extend([str(Period.spanning(days))] if "air_temperature" in forcing else [])
        return scan(forcing, used, blocks, shares, days, *screening)

    monkeypatch.setattr(preparation, "_scan", counted)
    glst.run(ponds.write_run(tmp_path, model="air2water"))
    assert scanned == ["2000-01-01/2006-12-31", "2001-01-01/2004-12-31"]
