import base64
import io
from html.parser import HTMLParser
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import ponds
import pytest
import shapely
import xarray as xr
from matplotlib.collections import TriMesh

import glst
from glst.report.page import Section, Table, Text, write_page
from glst.runs.settings import read_run_file
from glst.runs.stages import open_job

pytestmark = pytest.mark.usefixtures("client")
NAME = "<script>$\\bad{$</script>"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.headings = [], "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data
        self.headings += [data] * bool(self.tags and self.tags[-1][0] == "h2" and data.strip())


@pytest.fixture(scope="module")
def results(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    ponds.weather("1993/2006").to_netcdf(folder / "long.nc")
    buoy = ponds.target().interp(lat=[45.1], lon=[-84.1]).stack(station=["lat", "lon"], create_index=False)
    (buoy.sel(time=buoy.time.dt.month.isin(range(5, 11))) + 1).to_netcdf(folder / "buoy.nc")
    settings = {"forcing": "long.nc", "reconstruct": "1993/2006", "model": "air2water", "grid": "2km"}
    return glst.run(ponds.write_run(folder, validate={NAME: "buoy.nc"}, **settings))


def test_the_page_is_offline_gives_the_verdict_first_and_keeps_names_as_text(results):
    page = Page(results.output / "report.html")
    sections = (
        "Verdict, Screening, Mesh, Lake means, Seasonal bias, Buoys, Scores, Seasons, "
        "Change between periods, Trends, Heatwaves and the dates of 4 °C"
    )
    assert page.headings == [*sections.split(", "), "Provenance", "Left out"]
    test = (
        results.scores.query("reference == 'synthetic target' and period == 'test'")
        .groupby("model")
        .rmse.mean()
    )
    assert (
        f"(2005\N{EN DASH}2006), the RMSE against the synthetic target is {test['air2water']:.2f} °C"
        in page.text
    )
    assert f"alone has {test['climatology']:.2f} °C" in page.text
    for words in (
        "SYNTHETIC",
        NAME,
        "1998\N{EN DASH}2006 less 1993\N{EN DASH}1997",
        "Loss curves need a model",
    ):
        assert words in page.text
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}
    images = [
        attributes["src"].removeprefix("data:image/png;base64,")
        for tag, attributes in page.tags
        if tag == "img"
    ]
    assert len(images) > 12
    assert all(plt.imread(io.BytesIO(base64.b64decode(image))).std() > 0.03 for image in images[:3])
    assert not plt.get_fignums()


def test_the_run_also_writes_the_grid(results):
    grid = xr.open_zarr(results.output / "lst_grid.zarr")
    assert grid.complete
    assert float(grid.lst[-200].mean()) == pytest.approx(
        float(glst.lake_means(results.cube).lst[-200].mean()), abs=0.5
    )


def test_figures_draw_the_numbers_that_they_name(results):
    [ax] = glst.plot_climatology(results.validation, NAME, ["test"]).axes
    observed, modelled, gridded = (line.get_ydata() for line in ax.lines)
    bias = results.scores.query("reference == @NAME and period == 'test'").bias.iloc[0]
    assert np.nanmean(modelled - observed) == pytest.approx(bias, abs=1e-3)
    assert np.nanmean(observed - gridded) == pytest.approx(1, abs=0.15)

    figure = glst.plot_seasonal_bias(results.validation, results.cube, "synthetic target", ["test"])
    maps = {
        ax.get_title("left"): each
        for ax in figure.axes
        for each in ax.collections
        if isinstance(each, TriMesh)
    }
    summers = glst.seasonal_climatology(results.cube, "2005/2006").sel(season="JJA")
    np.testing.assert_allclose(maps["glst, JJA"].get_array(), summers, atol=1e-3)
    assert len({each.get_clim() for title, each in maps.items() if not title.startswith("Bias")}) == 1
    assert sum(maps["Bias, JJA"].get_clim()) == 0
    assert maps["Bias, JJA"].axes.get_aspect() == pytest.approx(1 / np.cos(np.radians(44.6)), abs=0.01)
    plt.close("all")


def test_a_cube_alone_gives_a_page_that_claims_no_accuracy(seasonal_model, tmp_path):
    cube = glst.reconstruct(seasonal_model, ponds.weather(), "2005-06/2005-07")
    page = Page(glst.write_report(cube, tmp_path / "a.html"))
    assert "accuracy is not known" in page.text
    assert page.headings == ["Verdict", "Screening", "Mesh", "Seasons", "Provenance", "Left out"]


def test_every_part_of_a_page_is_escaped(tmp_path):
    table = Table(xr.DataArray([NAME], name=NAME).to_dataframe(), NAME, folded=NAME)
    write_page(
        tmp_path / "a.html", NAME, [Section(NAME, [Text(NAME), table]), Section(NAME, [], f"`{NAME}` {NAME}")]
    )
    assert "<script" not in (tmp_path / "a.html").read_text(encoding="utf-8")
    assert Page(tmp_path / "a.html").text.count(NAME) == 12


def test_a_projection_that_no_reference_observes_has_a_report_and_is_not_mistaken_for_another(tmp_path):
    ponds.weather("2050/2051").to_netcdf(tmp_path / "future.nc")
    settings = {"mesh": {"path": "ponds.geojson", "means": True}, "reconstruct": 2050}
    glst.run(ponds.write_run(tmp_path, reconstruct_from="future.nc", **settings))
    assert "Interval coverage" in Page(tmp_path / "out/report.html").headings
    with (
        open_job(read_run_file(ponds.write_run(tmp_path, **settings))) as job,
        pytest.raises(glst.GlstError, match="another forcing"),
    ):
        job.report()


def test_a_narrow_lakes_labels_do_not_collide_and_a_map_takes_only_its_own_nodes():
    mesh = glst.mesh_from_outlines({"lough": shapely.box(-9.586, 53.925, -9.566, 53.964)}, coast_km=0.2)
    figure = glst.plot_mesh(mesh)
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
    assert not any(one.overlaps(other) for one, other in pairwise(boxes))
    for sizes in ({"lake": 1}, {"node": mesh.sizes["node"] + 1}):
        means = xr.DataArray([1.0], {"season": ["JJA"]}).expand_dims(sizes)
        with pytest.raises(glst.GlstError, match="this mesh's nodes"):
            glst.plot_seasons(means, mesh)
    plt.close("all")


def test_a_trend_of_yearly_values_is_mapped_in_its_own_units(mesh):
    days = np.add.outer(np.arange(12.0), np.arange(mesh.sizes["node"])) % 5
    yearly = xr.DataArray(days, {"year": range(2000, 2012)}, ["year", "node"], attrs={"units": "day"})
    assert glst.plot_trend(glst.trend(yearly), mesh).axes[-1].get_ylabel() == "Trend (day per decade)"
