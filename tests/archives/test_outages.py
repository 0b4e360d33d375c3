"""Long fetches from hosts that fail. The pauses between rounds are counted, and not waited out."""

import logging
import re

import pytest
import requests
from archive_requests import BOX, LATENT, assert_known, glsea, kept, read

import glst
from glst.archives import fetch, web
from glst.archives.fetching import pieces_of
from glst.errors import GlstError

HOUR = 3600


def cfsr(period, variables=("air_temperature", LATENT)):
    return glst.catalog().cfsr(box=BOX, period=period, variables=list(variables)).to_dask()


def months_asked(server):
    return {month for request in server.requests for month in re.findall(r"\.(\d{6})\.grb2", request)}


@pytest.mark.parametrize("fault", [503, 500, 404, "html", "dropped"])
def test_an_outage_of_an_hour_is_ridden_out(server, fault):
    def trouble(address):
        return fault if len(server.requests) > 6 and sum(server.pauses) < HOUR else None

    server.trouble, lazy = trouble, glsea("2011/2012")
    assert fetch(lazy) == 24
    assert HOUR <= sum(server.pauses) <= HOUR + 600
    server.stop()
    assert_known(lazy.lst.compute(scheduler="threads"), 6)


def test_a_host_that_is_down_is_not_asked_for_every_piece_and_is_given_up_at_last(server, tmp_path):
    server.trouble = lambda address: 503
    with pytest.raises(GlstError, match=r"status 503.*again later.*240 of 240 pieces did not come"):
        fetch(cfsr("1991/2000"))
    assert 5 * HOUR < sum(server.pauses) <= 6 * HOUR
    assert len(server.requests) <= 6 * 12 * (len(server.pauses) + 1)
    assert not kept(tmp_path)


def test_other_pieces_go_on_while_one_fails(server, tmp_path):
    def trouble(address):
        return 503 if "2011-03-01" in address and len(kept(tmp_path)) < 11 else None

    server.trouble = trouble
    assert fetch(glsea(2011)) == 12
    assert len(server.pauses) <= 1


def test_a_month_that_the_archive_lacks_stops_nothing_else(server, tmp_path):
    server.trouble = lambda address: 404 if "2011-03-01" in address else None
    with pytest.raises(GlstError, match=r"lacks glsea lst for 2011-03.*1 of 12 pieces did not come"):
        fetch(glsea(2011))
    assert len(kept(tmp_path)) == 11
    assert sum(server.pauses) < 300


@pytest.mark.parametrize(
    ("lacking", "status"),
    [("lhtfl.cdas1", 404), ("lhtfl.cdas1", 400), ("soilt1.cdas1", 404), ("lhtfl.gdas.2011", 500)],
)
def test_a_variable_that_the_later_years_lack_is_found_first(server, lacking, status):
    server.trouble = lambda address: status if lacking in address else None
    with pytest.raises(GlstError, match=f"lacks cfsr {LATENT} for 20.*status {status}"):
        fetch(cfsr("1979/2020"))
    masks = {"198007", "201107"}
    assert months_asked(server) - masks == {"197901", "201101", "201104", "202012"}
    assert sum(server.pauses) < 300


def test_a_false_404_at_the_start_is_not_taken_for_a_missing_variable(server):
    server.faults["tmp2m.gdas.200001"] = [404] * 8
    assert fetch(cfsr("2000-01/2000-03", ["air_temperature"])) == 3


def test_a_slow_server_gets_longer_after_each_time_out(server, monkeypatch):
    def never_answers(url, timeout, **_):
        waited.append(timeout[1])
        raise requests.ReadTimeout

    waited = []
    monkeypatch.setattr(web.requests, "get", never_answers)
    with pytest.raises(web.OutageError):
        web.get(server.url, print)
    assert waited == [900, 1800, 3600]


def test_thredds_says_too_large_with_status_403(server):
    wanted = {"box": [-86, 43, -82, 45], "period": "2011-01", "variables": "air_temperature"}
    server.most_values = 744 * 600
    assert_known(read("cfsr", **wanted).air_temperature, 5)
    assert len(server.requests) > 2


def test_the_reference_time_in_replies_gives_no_warning(server, caplog):
    with caplog.at_level(logging.WARNING):
        read("cfsr", box=BOX, period="2011-01")
    assert not [record for record in caplog.records if record.name.startswith("glst")]


@pytest.mark.parametrize("month", ["2010-12", "2011-01"])
def test_the_announced_size_is_that_of_the_reply_on_either_grid(server, month, monkeypatch):
    def measured(url, path, timeout):
        save(url, path, timeout)
        sizes.append(path.stat().st_size)

    save, sizes = web._save, []
    monkeypatch.setattr(web, "_save", measured)
    lazy = glst.catalog().cfsr(period=month, variables="air_temperature").to_dask()
    fetch(lazy)
    [piece] = pieces_of(lazy)
    assert piece.archive.bytes_to_download(piece) == pytest.approx(sum(sizes), rel=0.1)
