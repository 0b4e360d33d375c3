import pandas as pd
import pytest

from glst.errors import GlstError
from glst.exports.points import read_points

POINTS = [["North buoy", -77.4, 43.62], ["Intake", -78.25, 43.5], ["Pier", -79.1, 43.45]]
TABLE = pd.DataFrame(POINTS, columns=["name", "lon", "lat"])


@pytest.mark.parametrize(
    "text",
    [
        "name;lon;lat\nNorth buoy;-77.4;43.62\nIntake;-78.25;43.5\nPier;-79.1;43.45\n",
        "\ufeff" + TABLE.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
        "Sampling sites\n\n" + TABLE.to_csv(index=False, sep="\t", header=["Site", "Longitude", "Lat (°N)"]),
        TABLE.assign(lon=-TABLE.lon).to_csv(index=False, header=["Station_ID", "Long (°W)", "Lat"]),
        TABLE.assign(station=[1, 2, 3], lake="Ontario", notes="a, b").to_csv(),
    ],
)
def test_points_as_people_save_them(tmp_path, text):
    (tmp_path / "points.csv").write_bytes(text.encode())
    assert read_points(tmp_path / "points.csv").values.tolist() == POINTS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_points_in_excels_encodings(tmp_path, encoding):
    (tmp_path / "points.txt").write_text("name\tlon (°)\tlat (°)\nBouée\t-77.4\t43.62\n", encoding)
    assert read_points(tmp_path / "points.txt").values.tolist() == [["Bouée", -77.4, 43.62]]


def test_the_first_point_is_taken_for_neither_units_nor_headings(tmp_path):
    for text in ("name,lon,lat\na,8.5,7.5\nb,8.6,7.6", "name,lon,lat,type\na,10,45,Lake\nb,11,45,Lake"):
        (tmp_path / "points.csv").write_text(text)
        assert read_points(tmp_path / "points.csv").name.tolist() == ["a", "b"]


def test_points_in_a_workbook_and_in_pandas(tmp_path):
    TABLE.to_excel(tmp_path / "points.xlsx", index=False)
    for points in (tmp_path / "points.xlsx", TABLE, TABLE.set_index("name")):
        assert read_points(points).values.tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,lon,lat\na,-77.4,43.6\nb,,43.5\n", "'b' lacks its longitude"),
        ("name,lon,lat\na,-77.4,43.6\nb,77 W,43.5\n", "line 3: '77 W'"),
        ("name,lon,lat\na,-77.4,43.6\na,-77.5,43.5\n", "Two are named 'a'"),
        ("name,x,y\na,-77.4,43.6\n", "no positions"),
        ("lon,lat\n-77.4,43.6\n", "No column is headed name"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(GlstError, match=message):
        read_points(tmp_path / "points.csv")
