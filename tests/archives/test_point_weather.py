"""The weather at a point, from a server on 127.0.0.1, and `glst lake`."""

import subprocess
from collections import defaultdict, deque

import numpy as np
import pandas as pd
import pytest
from archive_server import point_weather
from commands import command

import glst
from glst.archives import points
from glst.errors import GlstError


@pytest.mark.parametrize("entry", ["open_meteo", "nasa_power"])
def test_each_lake_gets_the_weather_at_its_position_once(server, entry):
    mesh = glst.mesh_from_table(pd.DataFrame({"lake": ["a", "b"], "lat": [45, -30.5], "lon": [-84, 200]}))
    weather = glst.open_forcing({"entry": entry, "period": "2010/2011"}, around=mesh)
    assert (glst.fetch(weather), glst.fetch(weather)) == (4, 0)
    for lake, lat in {"a": 45, "b": -30.5}.items():
        found = weather.sel(lake=lake).compute(scheduler="synchronous").to_dataarray()
        np.testing.assert_allclose(found.T, point_weather(weather.indexes["time"], lat), atol=0.06)


def test_a_point_is_needed(server):
    with pytest.raises(GlstError, match=r"at: \[LAT, LON\]"):
        glst.open_forcing("open_meteo")
    assert glst.open_forcing({"entry": "open_meteo", "at": [45, -84]}).air_temperature.dims == ("time",)


def test_no_minute_has_more_calls_than_open_meteo_allows(monkeypatch):
    clock, times = [0.0], []
    monkeypatch.setattr(points, "_spent", defaultdict(deque))
    monkeypatch.setattr(points, "monotonic", lambda: clock[0])
    monkeypatch.setattr(points, "sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds))
    with pytest.raises(GlstError, match="limit on calls"):
        while True:
            points._wait_for_allowance("host", 8, points.OpenMeteo.limits)
            times.append(clock[0])
    assert len(times) == 5000 // 8
    assert times[74] == 0 and (np.subtract(times[75:], times[:-75]) >= 60).all()


def test_one_command_gives_a_lakes_record_and_then_needs_no_network(server, tmp_path):
    line = command(
        "lake", "--at", "45,-84", "--depth", "6", "--period", "2001/2011", "--output", tmp_path / "out"
    )
    assert "non-commercial" in subprocess.run(line, capture_output=True, text=True, check=True).stderr
    alone = pd.read_csv(tmp_path / "out/lst.csv", index_col="date", parse_dates=True)
    assert len(alone) == 4017 and 19 < alone["lst [degC]"]["2005-07"].mean() < 28
    page = (tmp_path / "out/report.html").read_text()
    assert all(words in page for words in ["daily surface temperature", "Trend in the", "days in a heatwave"])

    server.stop()
    visits = alone["lst [degC]"]["2005-06":"2005-08":10] - 2
    visits.to_csv(tmp_path / "visits.csv")
    subprocess.run([*line, "--observations", tmp_path / "visits.csv"], capture_output=True, check=True)
    best = pd.read_csv(tmp_path / "out/lst.csv", index_col="date", parse_dates=True)["lst [degC]"]
    assert abs(best - visits).mean() < 0.3
    assert -2.3 < (best - alone["lst [degC]"])["2009-07"].mean() < -1
