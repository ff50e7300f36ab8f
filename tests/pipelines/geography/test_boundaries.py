import json

import numpy as np
import pytest
import shapely
from support.spatial_fields import encode_features, make_box_feature

from smogcast.models.errors import InputError
from smogcast.pipelines.geography import geojson
from smogcast.pipelines.geography.loading import load_boundaries
from smogcast.pipelines.settings import Settings

TOWN = make_box_feature(19, 50, 20, 51, name="Łódź", population=1000)
TOWN_TEXT = encode_features(TOWN)


@pytest.fixture
def load(tmp_path):
    def load_content(content, **options):
        (tmp_path / "areas.geojson").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_boundaries(Settings(folder=tmp_path, map={"boundaries": "areas.geojson", **options}))

    return load_content


def replace_geometry(geometry_type, coordinates):
    return encode_features(TOWN | {"geometry": {"type": geometry_type, "coordinates": coordinates}})


VARIANTS = {
    "byte order mark": TOWN_TEXT.encode("utf-8-sig"),
    "UTF-16": TOWN_TEXT.encode("utf-16"),
    "indented with CRLF": json.dumps(json.loads(TOWN_TEXT), indent=2).replace("\n", "\r\n"),
    "one feature": json.dumps(TOWN),
    "QGIS's crs": encode_features(TOWN, crs={"type": "name", "properties": {"name": "urn:ogc:def:crs:OGC:1.3:CRS84"}}),
    "upper case and text": encode_features(make_box_feature(19, 50, 20, 51, NAME=" Łódź ", POPULATION="1000")),
    "open, clockwise, with heights": replace_geometry(
        "Polygon", [[[19, 50, 1], [19, 51, 1], [20, 51, 1], [20, 50, 1]]]
    ),
    "two features of one name": encode_features(
        make_box_feature(19, 50, 19.5, 51, name="Łódź", population=400),
        make_box_feature(19.5, 50, 20, 51, name="Łódź", population=600),
    ),
    "other geometries": encode_features(
        {"type": "Feature", "properties": None, "geometry": None},
        {"type": "Feature", "properties": {"name": "x"}, "geometry": {"type": "Point", "coordinates": [1, 2]}},
        TOWN | {"geometry": {"type": "GeometryCollection", "geometries": [TOWN["geometry"]]}},
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_file_as_tools_save_it_gives_the_same_area(load, variant):
    boundaries = load(VARIANTS[variant])
    cells = boundaries.get_cells("Łódź", 100)
    spherical_area_km2 = 6371**2 * np.radians(1) * (np.sin(np.radians(51)) - np.sin(np.radians(50)))
    assert list(boundaries.areas) == ["Łódź"]
    assert (cells.area_km2, cells.population) == (pytest.approx(spherical_area_km2, rel=1e-3), 1000)
    assert cells.points.mean(axis=0) == pytest.approx([50.5, 19.5])


BAD_FILES = {
    "not complete, valid JSON": TOWN_TEXT[:-20],
    "not in UTF-8": TOWN_TEXT.encode("cp1250"),
    "not GeoJSON": "[1, 2]",
    "'Topology', not 'FeatureCollection'": '{"type": "Topology"}',
    "a ZIP archive": b"PK\3\4",
    "nested too deeply": '{"features": [{"properties": {"a": ' + "[" * 200_000,
    "EPSG::2180": encode_features(TOWN, crs={"properties": {"name": "urn:ogc:def:crs:EPSG::2180"}}),
    r"feature 1 \(a\) has the position 530000, 430000": encode_features(
        make_box_feature(530000, 430000, 540000, 440000, name="a")
    ),
    "not those of a Polygon": replace_geometry("Polygon", [[19, 50], [20, 50], [20, 51]]),
    "ring without three positions": replace_geometry("Polygon", [[[19, 50], [20, 50]]]),
    "encloses no area": replace_geometry("Polygon", [[[19, 50], [20, 50], [21, 50], [19, 50]]]),
    "no Polygon": replace_geometry("Point", [19, 50]),
    "name_property.*statnaam": encode_features(make_box_feature(19, 50, 20, 51, statnaam="a")),
    "population = '12,000'": encode_features(make_box_feature(19, 50, 20, 51, name="a", population="12,000")),
    "limit of 20 MB": b" " * (geojson.MAX_FILE_BYTES + 1),
    "50,001 features": encode_features(*[{}] * (geojson.MAX_FEATURE_COUNT + 1)),
    "1,001 areas": encode_features(*(make_box_feature(19, 50, 20, 51, name=number) for number in range(1001))),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_file_is_refused_with_its_cause(load, cause):
    with pytest.raises(InputError, match=f"areas.geojson.*{cause}"):
        load(BAD_FILES[cause])


def test_missing_file_is_refused_and_a_changed_one_is_read_again(load, tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_boundaries(Settings(folder=tmp_path, map={"boundaries": "areas.geojson"}))
    assert list(load(TOWN_TEXT).areas) == ["Łódź"]
    assert list(load(encode_features(make_box_feature(19, 50, 20, 51, name="Other"))).areas) == ["Other"]


def test_zone_takes_its_inhabitants_and_annual_means_from_the_smallest_polygons(load):
    boundaries = load(
        encode_features(
            make_box_feature(19, 50, 21, 51, nom="zone", annual_no2=10),
            make_box_feature(19, 50, 20, 51, nom="west", pop=9000, annual_no2=30),
            make_box_feature(20, 50, 21, 51, nom="east", pop=1000, annual_no2=-99999),
        ),
        name_property="nom",
        population_property="pop",
    )
    cells = boundaries.get_cells("zone", 400)
    assert cells.population == pytest.approx(10_000, rel=0.05)
    assert cells.population_shares[cells.points[:, 1] < 20.001].sum() == pytest.approx(0.9, abs=0.02)
    means = boundaries.find_annual_means(np.array([[50.5, 19.5], [50.5, 20.5], [0, 0]]))
    np.testing.assert_equal(means, {"no2": [30, 10, np.nan]})


def test_outline_is_short_and_encloses_the_area(load):
    angles = np.linspace(0, 2 * np.pi, 3000, endpoint=False)
    radii = 0.3 + 0.05 * np.sin(7 * angles) + np.random.default_rng(0).uniform(0, 0.01, len(angles))
    ring = np.column_stack([19 + radii * np.cos(angles), 50 + radii * np.sin(angles)])
    (outline,) = load(replace_geometry("Polygon", [ring.tolist()])).list_outlines("Łódź")
    polygon = shapely.Polygon(outline[:, ::-1])
    assert len(outline) <= 100
    assert polygon.contains(shapely.Polygon(ring))
    assert polygon.area < 1.25 * shapely.Polygon(ring).area
