import dataclasses
import re

import numpy as np
import ponds
import pytest
import xarray as xr

import glst

pytestmark = pytest.mark.usefixtures("client")


def another_product(period="2000/2006"):
    """Biased by month and by place, and with too much spread."""
    weather = ponds.weather(period)
    bias = 2 * np.cos(weather.time.dt.month) + 3 * (weather.lat - 44)
    with xr.set_options(keep_attrs=True):
        return weather.assign(
            air_temperature=1.2 * weather.air_temperature + bias, eastward_wind=weather.eastward_wind / 2
        )


def with_own_errors(weather):
    """A real product differs from another on each day too."""
    errors = xr.DataArray(np.random.default_rng(0).normal(0, 0.4, weather.sizes["time"]), dims="time")
    return weather.assign(air_temperature=(weather.air_temperature + errors).assign_attrs(units="degC"))


@pytest.fixture(scope="module")
def truth(paper_model):
    return glst.reconstruct(paper_model, ponds.weather(), 2006).compute()


@pytest.mark.parametrize(("period", "overlap"), [("2000/2006", "2001-01-01"), ("2003/2006", "2003-01-01")])
def test_another_product_is_adjusted_over_the_overlap(paper_model, truth, period, overlap):
    cube = glst.reconstruct(paper_model, another_product(period), 2006, same_product=False)
    assert cube.forcing_adjustment.endswith(f"over {overlap}/2004-12-31")
    np.testing.assert_allclose(cube.lst, truth.lst, atol=0.1)
    assert not cube.forcing_unfamiliar.any()


def test_the_training_product_is_known_by_its_values_and_a_statement_is_obeyed(paper_model, truth):
    assert "equal to the training forcing" in truth.forcing_adjustment
    cube = glst.reconstruct(paper_model, another_product(), 2006, same_product=True)
    assert "stated" in cube.forcing_adjustment
    assert abs(cube.lst - truth.lst).mean() > 0.5


def test_change_after_the_overlap_is_kept(paper_model, truth):
    warmed = another_product()
    warmed.air_temperature.loc["2006":] += 1.2 * 2
    expected = ponds.weather()
    expected.air_temperature.loc["2006":] += 2
    cube, wanted = (
        glst.reconstruct(paper_model, each, 2006, same_product=same).lst.values
        for each, same in [(warmed, False), (expected, None)]
    )
    np.testing.assert_allclose(cube, wanted, atol=0.1)
    assert (cube - truth.lst).mean() > 0.3


@pytest.mark.parametrize("period", ["2004/2006", "2005/2006"])
def test_too_little_overlap_is_refused(paper_model, period):
    with pytest.raises(glst.GlstError, match=r"two years or more of 2001-01-01/2004-12-31.*same_product"):
        glst.reconstruct(paper_model, with_own_errors(another_product(period)), 2006)


def test_a_changed_training_source_needs_a_statement(mesh):
    named = {"glst_source": "my reanalysis"}
    model = glst.train(
        ponds.weather().assign_attrs(named), ponds.target(), mesh, "2001/2002", model="air2water"
    )
    later = glst.reconstruct(model, ponds.weather("2005/2006").assign_attrs(named))
    assert "the same source" in later.forcing_adjustment
    with pytest.raises(glst.GlstError, match="on purpose"):
        glst.reconstruct(model, another_product().assign_attrs(named))


def test_a_changed_source_is_noticed_though_the_model_reads_no_training_day(paper_model):
    model = dataclasses.replace(paper_model, provenance=paper_model.provenance | {"training_forcing": "mine"})
    with pytest.raises(glst.GlstError, match="on purpose"):
        glst.reconstruct(model, another_product().assign_attrs(glst_source="mine"), 2006)


@pytest.mark.parametrize("by_month", [0, 0.2])
def test_a_scenario_is_never_adjusted_away(water_model, by_month):
    warmer = ponds.weather()
    warmer.air_temperature.values += (3 + by_month * warmer.time.dt.month.values)[:, None, None]
    with pytest.raises(glst.GlstError, match=r"own weather.*scenario.*same_product: true"):
        glst.reconstruct(water_model, warmer, 2006)


def test_an_adjustment_says_how_much_it_removed(water_model, caplog, tmp_path):
    biased = with_own_errors(ponds.weather())
    biased.air_temperature.values += 3
    cube = glst.reconstruct(water_model, biased, "2001/2004")
    removed = re.match(r"air_temperature by (\S+) degC", cube.forcing_adjusted_by)
    assert float(removed[1]) == pytest.approx(-3, abs=0.03)
    assert "eastward_wind by +0.00 m s-1" in caplog.text
    assert removed[0] in glst.write_report(cube, tmp_path / "r.html").read_text("utf-8")


def test_a_few_years_of_a_climate_model_are_too_few_to_adjust_by(water_model):
    free_running = ponds.weather("1980/1986").assign_coords(time=ponds.weather().time)
    with pytest.raises(glst.GlstError, match=r"does not follow the real weather.*ten years"):
        glst.reconstruct(water_model, free_running, 2006)


def test_a_source_attribute_does_not_make_two_datasets_one_product(mesh):
    named = {"source": "model output"}
    model = glst.train(
        ponds.weather().assign_attrs(named), ponds.target(), mesh, "2001/2002", model="air2water"
    )
    with pytest.raises(glst.GlstError, match="not known to be the product"):
        glst.reconstruct(model, ponds.weather("2051/2052").assign_attrs(named))


def test_a_projections_own_warming_is_not_scaled_with_its_spread():
    air = ponds.weather("2000/2060").air_temperature.sel(lat=45, lon=-84, drop=True)
    water = ponds.target().lst.mean(["lat", "lon"], keep_attrs=True)
    model = glst.train(air, water, glst.named_lakes_mesh(["pond"]), "2001/2006", model="air2water")
    warming = 4 * (air.time.dt.year >= 2035)
    truth, projection = (air + warming).assign_attrs(air.attrs), (0.6 * air + warming).assign_attrs(air.attrs)
    adjusted, right = (
        glst.reconstruct(model, each.rename(air.name), "2050/2060", same_product=same).lst.mean().compute()
        for each, same in [(projection, False), (truth, True)]
    )
    assert abs(adjusted - right) < 0.2  # 2 C, were the warming scaled
