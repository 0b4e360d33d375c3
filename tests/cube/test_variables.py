"""A model can add a variable with one row of the table, and no change to the store, exports or validation."""

import re
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import ponds
import pytest
import xarray as xr

import glst
from glst.cube.variables import VARIABLES, CubeVariable
from glst.models.climatology import Climatology

pytestmark = pytest.mark.usefixtures("client")
WARMTH = CubeVariable("share of the way from 5 to 15 C", "1", step=0.0005, least=0, most=1)


class WithWarmth(Climatology):
    name = "with_warmth"
    outputs = ("lst", "warmth")

    def predictor(self, parameters, engine):
        cycle = super().predictor(parameters, engine)

        def predict(tile):
            lst = cycle(tile)["lst"]
            return {"lst": lst, "warmth": (lst - 5) / 10}

        return predict


@pytest.fixture(scope="module")
def model(client, mesh):
    return glst.train(ponds.weather(), ponds.target(), mesh, "2001/2004", model=WithWarmth())


def test_a_new_variable_is_stored_extended_exported_and_does_not_disturb_the_scores(
    model, seasonal_model, tmp_path, monkeypatch
):
    monkeypatch.setitem(VARIABLES, "warmth", WARMTH)
    path = tmp_path / "lst.zarr"
    for period in ("2005-01/2005-03", "2005"):
        cube = glst.write(glst.reconstruct(model, ponds.weather(), period), path)
    plain = glst.reconstruct(seasonal_model, ponds.weather(), 2005).compute()
    expected = ((plain.lst - 5) / 10).clip(0, 1)
    for opened in (cube, xr.open_zarr(path), xr.open_dataset(glst.export(path, tmp_path / "mesh.nc"))):
        np.testing.assert_allclose(opened.warmth, expected, atol=0.00026)
        assert opened.warmth.units == "1"

    on_grid = glst.to_grid(expected, "2km", mesh=plain)
    for name in ("grid.nc", "grid.zarr"):
        with xr.open_dataset(glst.export(path, tmp_path / name, grid="2km")) as gridded:
            np.testing.assert_allclose(gridded.warmth, on_grid, atol=0.0006)
    table = pd.read_csv(glst.export(path, tmp_path / "means.csv")).query("lake == 'north'")
    north = plain.lake.values == "north"
    np.testing.assert_allclose(
        table["warmth [1]"], np.average(expected[:, north], 1, plain.area[north]), atol=3e-4
    )

    scores = [
        glst.validate(each, {"t": ponds.target()}, baseline=plain).scores.rmse[0] for each in (cube, plain)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.002)


def test_an_output_that_is_not_in_the_table_is_refused(model):
    with pytest.raises(glst.GlstError, match=r"gives warmth, which is not in glst\.cube\.variables"):
        glst.reconstruct(model, ponds.weather(), 2005)


def test_the_examples_in_the_developers_page_run(mesh, tmp_path):
    page = (Path(__file__).parents[2] / "docs/development.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", page[page.index("## Adding a model") :], re.DOTALL)
    defined = {"__name__": "__main__"}
    with mock.patch.dict(VARIABLES):
        exec("\n".join(examples), defined)
        model = glst.train(ponds.weather(), ponds.target(), mesh, "2001/2004", model=defined["WithMixing"]())
        cube = glst.write(glst.reconstruct(model, ponds.weather(), "2005-07"), tmp_path / "lst.zarr")
    assert 14 < cube.lst.mean() < 24
    np.testing.assert_allclose(cube.mixed_layer_depth, 30 - cube.lst, atol=0.06)
