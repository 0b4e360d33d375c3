"""Tables of ice dates, and the dates of a daily cover."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import glst
from glst.sources import open_ice
from glst.sources.ice import open_observed

CLEAN = """lake,winter,ice_on,ice_off
Pond,1997,1997-12-15,1998-03-20
Pond,1998,no ice,
Pond,1999,2000-01-13,2000-02-21
"""


def opened(tmp_path, text, opener=open_ice, **keys):
    (tmp_path / "dates.csv").write_text(text)
    return opener(tmp_path / "dates.csv", **keys).compute()


def test_a_table_of_dates_gives_its_dates_back_and_an_open_winter_has_zero_days(tmp_path):
    cover = opened(tmp_path, CLEAN).reindex(time=pd.date_range("1997", "2001-12-31"))
    winters = glst.ice_dates(cover).isel(lake=0).sel(year=[1998, 1999, 2000, 2001]).to_dataframe()
    assert winters.freeze_up.dt.strftime("%F").fillna("").tolist() == ["1997-12-15", "", "2000-01-13", ""]
    assert winters.break_up.dt.strftime("%F").fillna("").tolist() == ["1998-03-20", "", "2000-02-21", ""]
    np.testing.assert_array_equal(winters.duration, [95, 0, 39, np.nan])
    np.testing.assert_array_equal(winters.greatest_cover, [100, 0, 100, np.nan])


@pytest.mark.parametrize(
    "text",
    [
        "Lake;Season;Freeze-up;Break-up\nPond;1997-98;15.12.1997;20.03.1998\nPond;1998-99;did not freeze;\n"
        "Pond;1999-00;13.01.2000;21.02.2000\n",
        "lake,year,ice in,ice out,duration (days)\nPond,2000,1/13/2000,2/21/2000,39\nPond,1999,,,0\n"
        "Pond,1998,12/15/1997,3/20/1998,95\nPond,1997,NA,NA,NA\n",
        "lake,season,froze,iceon_year,iceon_month,iceon_day,iceoff_year,iceoff_month,iceoff_day\n"
        "Pond,1997-98,Y,1997,12,15,1998,3,20\nPond,1998-99,N,-999,-999,-999,-999,-999,-999\n"
        "Pond,1999-00,Y,2000,1,13,2000,2,21\n",
    ],
)
def test_other_spellings_give_the_same_winters(text, tmp_path):
    days = pd.date_range("1997-11", "2000-04")
    found, clean = (opened(tmp_path, each, open_observed).ice_concentration for each in (text, CLEAN))
    np.testing.assert_array_equal(found.reindex(time=days), clean.reindex(time=days))


def test_a_lone_date_says_nothing_of_the_winters_other_end(tmp_path):
    cover = opened(tmp_path, "ice_out\n1998-04-20\n1999-04-10\n").reindex(time=pd.date_range("1997", "2000"))
    winters = glst.ice_dates(cover, southern=False).sel(year=[1998, 1999])
    assert winters.break_up_day.values.tolist() == [110, 100]
    assert winters.freeze_up_day.isnull().all() and winters.duration.isnull().all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1998-03-20", "1997-03-20", "line 2: the ice-off comes before"),
        ("2000-02-21", "2001-02-21", "line 4: the ice-off is over a year"),
        ("1998-03-20", "79", "line 2: '79' is no date"),
        ("lake,winter", "lake,number", "line 3: the lake did not freeze, but"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(old, new, message, tmp_path):
    with pytest.raises(glst.GlstError, match=message):
        opened(tmp_path, CLEAN.replace(old, new))


@given(st.integers(30, 200), st.integers(1, 120), st.booleans())
def test_dates_in_either_hemisphere(first, length, southern):
    start = pd.Timestamp("2001-03-01" if southern else "2000-09-01")
    cover = pd.Series(3.0, pd.date_range("2000", "2002-12-31"))
    on, off = start + pd.Timedelta(days=first), start + pd.Timedelta(days=first + length)
    cover[on : off - pd.Timedelta(days=1)] = 60
    array = xr.DataArray(cover.rename_axis("time")).assign_coords(lat=-45 if southern else 45)
    winter = glst.ice_dates(array).sel(year=2001).compute(scheduler="synchronous")
    assert (winter.freeze_up, winter.break_up, winter.duration, winter.greatest_cover) == (
        on,
        off,
        length,
        60,
    )


def test_winters_that_the_record_cuts_are_missing_and_the_trend_takes_all_dates():
    days = pd.date_range("2001", "2020-12-31")
    is_frozen = (days.day_of_year < 100 - 2 * (days.year - 2001)) | (days.month == 12)
    winters = glst.ice_dates(pd.Series(100.0 * is_frozen, days))
    assert winters.duration.sel(year=2001).isnull() and winters.freeze_up.sel(year=2001).isnull()
    slopes = glst.trend(winters).slope.compute(scheduler="synchronous").to_series()
    assert slopes[["freeze_up_day", "break_up_day", "duration"]].tolist() == pytest.approx(
        [0, -20, -20], abs=1e-3
    )


def test_temperatures_and_fractions_are_refused():
    water = xr.DataArray(np.ones(400), {"time": pd.date_range("2001", periods=400)}, attrs={"units": "degC"})
    for data, message in [
        (water, "cover in %"),
        (water.to_dataset(name="lst"), "no `ice_concentration`"),
        (water.drop_attrs(), "a fraction"),
    ]:
        with pytest.raises(glst.GlstError, match=message):
            glst.ice_dates(data).compute(scheduler="synchronous")
