import numpy as np
import pytest

import glst
from glst.errors import GlstError

CLEAN = (
    "lake,lat,lon,depth (m),max_depth (m),area (km2)\nAlder,45.5,-84.25,3.048,9.144,1.5\nBirch,46,10,,12,\n"
)


def read(tmp_path, text, **options):
    (tmp_path / "lakes.csv").write_text(text)
    return glst.mesh_from_table(tmp_path / "lakes.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        "Our lakes\n\nName,Longitude,Latitude,Mean depth (ft),Max depth (ft),Area (ha),notes\n"
        "Alder,275.75,45.5,10,30,150,clear\nBirch,10,46,NA,39.37008,,\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    mesh = read(tmp_path, text)
    assert mesh.lake.values.tolist() == ["Alder", "Birch"]
    expected = [[45.5, 46], [-84.25, 10], [3.048, 5], [1.5, np.nan]]
    np.testing.assert_allclose([mesh.lat, mesh.lon, mesh.depth, mesh.lake_area], expected, rtol=1e-5)
    assert read(tmp_path, text, lakes=["birch"]).max_depth.values == pytest.approx([12])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("depth (m),max", "depth,max", "has no units"),
        ("area (km2)", "area (m)", "Give it in km2"),
        ("3.048", "-999", "No lake has the mean depth -999"),
        ("Birch", "ALDER", "named|same name"),
        ("45.5,-84.25", "-104.25,45.5", "not in degrees"),
        (
            "depth (m),max_depth (m),area (km2)\nAlder,45.5,-84.25,3.048,9.144,1.5\nBirch,46,10,,",
            "max_depth (m),depth (m),area (km2)\nAlder,45.5,-84.25,3,9,1.5\nBirch,46,10,5,",
            "two headings",
        ),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, old, new, words):
    with pytest.raises(GlstError, match=words):
        read(tmp_path, CLEAN.replace(old, new))
