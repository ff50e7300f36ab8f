"""Points, places, maps, the explanation and the what-if on the demo, through each interface."""

import json
import re
import shutil
from copy import replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from lxml import etree
from support.service_harness import DEMO_NOW, run_cli

import smogcast
from smogcast.models.explanation.regressors import CAUSES
from smogcast.pipelines import settings
from smogcast.pipelines.alerts.cap import render_cap_document
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.demo.scenario import DEMO_MAP_TOML
from smogcast.pipelines.explanation.similar_days import list_similar_days
from smogcast.pipelines.outlook import Outlook
from smogcast.pipelines.public.site import load_release, read_release_key, render_site
from smogcast.pipelines.reports.maps.html import MapDocument
from smogcast.pipelines.reports.maps.layers import build_forecast_map
from smogcast.pipelines.service.tick import Service
from smogcast.pipelines.spatial.frame import MapFrame
from smogcast.pipelines.spatial.outlook import SpatialOutlook
from smogcast.pipelines.spatial.rows import build_place_rows, create_point
from smogcast.pipelines.translation import load_translator
from smogcast.state import alerts, forecasts
from smogcast.state.store import Store

NOW = datetime.fromisoformat(DEMO_NOW)
RING_ROAD = "50.048,19.962"


@pytest.fixture
def directory(demo, tmp_path):
    return shutil.copytree(demo, tmp_path / "demo", ignore=shutil.ignore_patterns("done"))


@pytest.fixture(scope="module")
def spatial(demo):
    demo_settings = settings.load(demo / "smogcast.toml")
    with Store.existing(demo_settings.store) as store:
        return SpatialOutlook.load(store, demo_settings, Outlook.newest(store, NOW))


def read_rows(directory, *arguments, now=DEMO_NOW):
    return json.loads(run_cli("forecast", *arguments, "--format", "json", "--now", now, cwd=directory).out)


def test_command_http_and_python_give_one_answer(console):
    console.write_settings(tables=DEMO_MAP_TOML)
    client = console.start().create_client()
    directory = console.directory
    forecast = smogcast.load_forecast(directory / "smogcast.toml", now=DEMO_NOW)
    for arguments, path, table, column in (
        (["--at", RING_ROAD], f"/places.json?at={RING_ROAD}", forecast.at(50.048, 19.962), "value"),
        (["--places"], "/places.json", forecast.places, "chance"),
        (["--what-if"], "/what-if.json", forecast.what_if, "sunday_mean"),
    ):
        rows = read_rows(directory, *arguments)
        assert rows == client.get(path).json()
        assert [row[column] for row in rows] == table.loc[table["date"] == "2024-02-11", column].tolist()
    assert len(client.get("/explanation.json").json()) == 8
    assert client.get("/map.nc").content.startswith(b"CDF")
    assert [client.get(f"/places.json?at={text}").status_code for text in ("95,0", "nan,0", "Nowhere")] == [
        422,
        422,
        404,
    ]


def test_kerbside_station_does_not_colour_its_position(demo):
    station_means = {row["station"]: row["mean"] for row in read_rows(demo) if row["pollutant"] == "no2"}
    (row,) = (row for row in read_rows(demo, "--at", RING_ROAD) if row["pollutant"] == "no2")
    assert row["air"] == "background"
    assert station_means["park"] < row["mean"] < 1.1 * station_means["market"] < station_means["ring"]


def test_distant_point_and_stale_forecast_give_no_all_clear(demo):
    assert {(row["value"], row["outcome"]) for row in read_rows(demo, "--at", "-33.9,151.2")} == {(None, "unknown")}
    fresh, stale = (read_rows(demo, "--at", "school", now=now)[1] for now in (DEMO_NOW, "2024-02-10T20:00Z"))
    assert (fresh["outcome"], stale["outcome"], stale["stale"]) == ("not expected", "unknown", True)


def test_too_few_stations_give_an_unknown_point_and_a_map_of_the_stations(spatial):
    summary = replace(spatial.newest_summary, station_fields=(), explanation=None)
    sparse = replace(spatial, outlook=Outlook([summary], NOW))
    assert {row["outcome"] for row in build_place_rows(sparse, [create_point(50.06, 19.94)], [1])} == {"unknown"}
    assert "needs 3 background stations" in " ".join(sparse.list_notes())
    layer = build_forecast_map(sparse).views[0].layers[0]
    assert (layer.bands, [reading.value is not None for reading in layer.readings]) == ([], [False] * 6 + [True] * 4)


def test_zone_has_the_issued_chance(demo, spatial):
    row = next(row for row in read_rows(demo, "--places") if row["kind"] == "zone")
    outlook = spatial.newest_summary.alert_outlook
    index = [threshold.id for threshold in outlook.thresholds].index("eu-pm10-information")
    assert row["chance_eu-pm10-information"] == pytest.approx(outlook.probability[index, 1, -1], abs=1e-3)


def test_exports_hold_the_forecast_of_each_cells_centre(spatial, demo, tmp_path):
    for name in ("map.nc", "map.geojson"):
        run_cli("map", "--out", tmp_path / name, "--now", DEMO_NOW, cwd=demo)
    dataset = xr.load_dataset(tmp_path / "map.nc", engine="netcdf4")
    cell = dataset.sel(time="2024-02-11").sel(lat=50.04, lon=19.92, method="nearest").squeeze()
    row = build_place_rows(spatial, [create_point(float(cell["lat"]), float(cell["lon"]))], [1])[0]
    assert dataset["pm10"][0].size >= 10_000
    assert dataset["pm10"].attrs["standard_name"] == "mass_concentration_of_pm10_ambient_aerosol_particles_in_air"
    assert (
        cell["time_bounds"].values.tolist() == pd.to_datetime(["2024-02-11", "2024-02-12"]).as_unit("ns").asi8.tolist()
    )
    assert float(cell["pm10"]) == pytest.approx(row["value"], abs=0.06)
    assert float(cell["chance_eu_pm10_information"]) == pytest.approx(row["chance_eu-pm10-information"], abs=0.006)

    features = json.loads((tmp_path / "map.geojson").read_bytes())["features"]
    assert {item["properties"]["kind"] for item in features} == {"cell", "district", "zone", "place", "station"}
    cells = [item for item in features if item["properties"]["kind"] == "cell"]
    polygons = shapely.polygons([item["geometry"]["coordinates"][0] for item in cells])
    (index,) = np.flatnonzero(shapely.contains_xy(polygons, 19.92, 50.04))
    assert cells[index]["properties"]["pm10"] == pytest.approx(row["value"], abs=0.11)


def test_map_colours_a_point_as_the_legend_says(spatial):
    from matplotlib.path import Path

    forecast_map = build_forecast_map(spatial)
    view = forecast_map.views[0]
    for latitude, longitude in ((50.021, 19.871), (50.083, 20.021)):
        value = build_place_rows(spatial, [create_point(latitude, longitude)], [1])[0]["value"]
        position = forecast_map.scene.locate(latitude, longitude)
        colours = []
        for colour, path in view.layers[1].bands:
            rings = [np.array(re.findall(r"-?[\d.]+", ring), float).reshape(-1, 2) for ring in path.split("z")[:-1]]
            colours += [colour] * (sum(Path(ring.cumsum(axis=0)).contains_point(position) for ring in rings) % 2)
        assert colours[-1] == view.get_colour(value)
    assert forecast_map.scene.locate(50.083, 20.021)[1] < forecast_map.scene.locate(50.021, 19.871)[1], "north is up"


def test_names_stay_text_on_the_map(spatial):
    name = '"><script>alert(1)</script>'
    named = replace(spatial, settings=settings.Settings(places={name: {"latitude": 50.06, "longitude": 19.9}}))
    fragment = MapDocument(build_forecast_map(named), load_translator("en"), NOW.date()).render_embedded()
    assert "<script" not in fragment
    assert name in etree.HTML(str(fragment)).xpath("//template/option/@value")


def test_frame_spans_the_180th_meridian():
    frame = MapFrame.from_points(np.array([[-17, 179.9], [-17, -179.9]]))
    assert frame.width_km < 30
    assert abs(frame.longitude) == pytest.approx(180)


def test_cap_message_carries_its_zones_polygon(spatial):
    with Store.existing(spatial.settings.store) as store:
        document = render_cap_document(store, alerts.list_published_records(store)[0], spatial.settings)
    area = etree.fromstring(document).find(".//{*}area")
    assert [etree.QName(child).localname for child in area] == ["areaDesc", "polygon", "geocode"]
    pairs = [tuple(map(float, pair.split(","))) for pair in area[1].text.split()]
    assert pairs[0] == pairs[-1]
    assert shapely.contains_xy(shapely.Polygon(pairs), 50.061, 19.937)


def test_tick_applies_an_area_rule_and_survives_a_bad_boundary_file(directory):
    with (directory / "smogcast.toml").open("a") as file:
        file.write("[alerts.rules.eu-pm10-information]\nmin_area_km2 = 30\n")
    service = Service(settings.load(directory / "smogcast.toml"), LocalEngine())

    def run_tick(hours):
        service.run_tick(NOW + timedelta(hours=hours))
        with Store(service.settings.store) as store:
            return forecasts.load_latest_forecasts(store)[0].alert_outlook.area_assessments

    assert run_tick(1) == (("eu-pm10-information", "Smogville"),)
    assert "over enough area" in run_cli("forecast", "--now", "2024-02-10T10:30Z", cwd=directory).out
    (directory / "districts.geojson").write_text("{")
    assert run_tick(2) == ()
    assert "valid JSON" in run_cli("status", "--now", "2024-02-10T11:30Z", cwd=directory, check=False).out
    assert "valid JSON" in run_cli("forecast", "--places", cwd=directory, check=False).err


def test_chemistry_models_cells_in_the_archive_shape_the_map(directory):
    before = read_rows(directory, "--at", "50.0,19.96")[0]["value"]
    cells = {"a": (50.06, 19.94, 50), "b": (50.08, 20.02, 50), "c": (50.02, 19.87, 50), "plume": (50.0, 19.96, 200)}
    rows = [
        f"2024-02-10T00:00Z,2024-02-10T06:00Z,{time:%Y-%m-%dT%H:%MZ},{name},{latitude},{longitude},{value}"
        for name, (latitude, longitude, value) in cells.items()
        for time in pd.date_range("2024-02-10", periods=72, freq="h")
    ]
    (directory / "model.csv").write_text("\n".join(["run,available,time,site,latitude,longitude,pm10", *rows]))
    run_cli("import", "model.csv", cwd=directory)
    demo_settings = settings.load(directory / "smogcast.toml")
    with Store(demo_settings.store) as store:
        spatial = SpatialOutlook.load(store, demo_settings, Outlook.newest(store, NOW + timedelta(hours=1)))
        assert spatial.chemistry_fields == {}, "it arrived after the issue"
        later = replace(spatial.newest_summary, issue_hour=spatial.newest_summary.issue_hour + 1)
        spatial = SpatialOutlook.load(store, demo_settings, Outlook([later], NOW))
    assert build_place_rows(spatial, [create_point(50.0, 19.96)], [1])[0]["value"] > 1.3 * before


def test_parts_add_up_to_the_issued_mean_and_name_the_demos_stagnation(demo):
    forecast = smogcast.load_forecast(demo / "smogcast.toml", now=DEMO_NOW)
    table = forecast.explanation.merge(forecast.daily, on=["date", "station", "pollutant"], suffixes=("", "_issued"))
    assert len(table) == 24
    assert table[["usual", *CAUSES]].sum(axis=1).tolist() == pytest.approx(table["mean_issued"].tolist(), abs=1e-6)
    assert set(table.loc[table["date"] == "2024-02-11", list(CAUSES)].idxmax(axis=1)) == {"ventilation"}


@pytest.mark.parametrize(("day", "weekday"), [(0, "Saturday"), (2, "Monday")])
def test_explanation_is_of_the_requested_day(demo, day, weekday):
    output = run_cli("forecast", "--day", day, "--explain", "--now", DEMO_NOW, cwd=demo).out
    means = [row["mean"] for row in read_rows(demo, "--day", day) if row["pollutant"] == "pm10"]
    total, terms = re.search(r"PM10 (\d+) µg/m³ = (.*)", output).groups()
    assert f"Smogville, {weekday}:" in output
    assert int(total) == round(np.mean(means)) == sum(map(int, re.findall(r"[-+]?\d+", terms)))


def test_similar_days_follow_the_day_and_have_readings(spatial):
    summary = spatial.newest_summary
    summary = replace(summary, similar_day_hours=(summary.issue_hour - 24 * 900, summary.issue_hour - 24 * 20))
    with Store.existing(spatial.settings.store) as store:
        dates = [[str(item.day) for item in list_similar_days(store, summary, day)] for day in (0, 1)]
    assert dates == [["2024-01-21"], ["2024-01-22"]]


def test_what_if_finds_the_simulated_traffic(demo):
    rows = {(row["station"], row["pollutant"]): row for row in read_rows(demo, "--what-if", "--day", 2)}
    ring_road = rows["ring", "no2"]
    assert ring_road["sunday_change_low"] < ring_road["sunday_change"] < ring_road["sunday_change_high"] < 0
    assert ring_road["sunday_change"] < min(rows["park", "no2"]["sunday_change"], rows["ring", "pm10"]["sunday_change"])
    assert ring_road["kerbside_increment"] > 0.3 * ring_road["mean"]
    assert rows["park", "no2"]["kerbside_increment"] is None
    output = run_cli("forecast", "--what-if", "--now", DEMO_NOW, cwd=demo).out
    assert "no emission model" in output
    assert "none: Sunday or holiday" in output


def test_public_map_and_reason_follow_the_signed_guidance(console):
    def render_page():
        with console.open_store() as store:
            release = load_release(store, console.settings, read_release_key(store, console.settings, console.now))
        return release, b"".join(render_site(release, console.settings).values()).decode()

    def list_layer_days(release, pollutant):
        return {layer.day.day for view in release.map.views if view.pollutant == pollutant for layer in view.layers}

    assert console.build_draft().generated_texts["en"].startswith("More PM10 than usual: calm")
    console.sign_bulletin()
    release, page = render_page()
    assert list_layer_days(release, "pm10") == {10, 11, 12}
    console.issue_no2_alert_guidance()
    assert render_page()[1] == page, "newer guidance must not reach the public"

    console.set_forecast(value=300)
    console.sign_bulletin()
    release, page = render_page()
    assert 11 not in list_layer_days(release, "pm10")
    assert "More PM10 than usual" not in page
