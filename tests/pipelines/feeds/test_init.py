"""`smogcast init`, and the first forecast from the settings that it writes."""

import json
from datetime import timedelta

import pytest
from support.provider_server import NOW, FakeProviderServer
from support.service_harness import run_cli

from smogcast.models.hours import to_hour
from smogcast.pipelines import settings
from smogcast.state import forecasts
from smogcast.state.store import Store

UTRECHT = 52.1, 5.1
WARSAW = 52.23, 21.0
LOS_ANGELES = 34.05, -118.25
RIO = -22.9, -43.2


def run_init(server, directory, *arguments, **options):
    near = ",".join(map(str, server.centre))
    return run_cli(
        "init", "--near", near, "--url", server.url, "--now", NOW.isoformat(), *arguments, cwd=directory, **options
    )


def set_history_days(directory, days):
    path = directory / "smogcast.toml"
    path.write_text(path.read_text("utf-8").replace("\n[[feeds]]", f"\n[[feeds]]\nhistory_days = {days}"), "utf-8")


def test_init_without_options_writes_defaults_and_never_overwrites(tmp_path):
    assert "smogcast import" in run_cli("init", cwd=tmp_path).out
    written_settings = settings.load(tmp_path / "smogcast.toml")
    assert written_settings.model_dump() == settings.Settings(folder=tmp_path).model_dump()
    assert "already exists" in run_cli("init", cwd=tmp_path, check=False).err

    path = tmp_path / "smogcast.toml"
    head, separator, example = path.read_text("utf-8").partition("# [[feeds]]")
    path.write_text(
        head.replace('# timezone = "UTC"', 'timezone = "Asia/Tokyo"') + (separator + example).replace("\n#", "\n")[1:],
        "utf-8",
    )
    edited_settings = settings.load(path)
    assert (edited_settings.day_offset, [feed.provider for feed in edited_settings.feeds]) == (9, ["eea", "open-meteo"])


@pytest.mark.parametrize(
    ("coordinates", "timezone", "country", "offset", "rules", "provider", "expected_text"),
    [
        (UTRECHT, "Europe/Amsterdam", "NL", 1, ("eu",), "eea", "Straße 1"),
        (WARSAW, "Europe/Warsaw", "PL", 1, ("eu", "poland"), "gios", "Łąka 1"),
        (LOS_ANGELES, "America/Los_Angeles", "US", -8, ("who",), "airnow", "preliminary"),
        (RIO, "America/Sao_Paulo", "BR", -3, ("who",), "openaq", "OPENAQ_API_KEY"),
    ],
)
def test_coordinates_determine_timezone_rules_and_stations(
    tmp_path, coordinates, timezone, country, offset, rules, provider, expected_text
):
    with FakeProviderServer(NOW, coordinates) as server:
        output = run_init(server, tmp_path).out
    written_settings = settings.load(tmp_path / "smogcast.toml")
    assert (written_settings.timezone, written_settings.country, written_settings.day_offset) == (
        timezone,
        country,
        offset,
    )
    assert written_settings.alerts.rule_sets == rules
    assert [feed.provider for feed in written_settings.feeds] == [provider, "open-meteo", "cams"]
    assert expected_text in output and "non-commercial" in output and output.count("no2 pm10") == 2
    assert "the-tests" not in (tmp_path / "smogcast.toml").read_text("utf-8")


def test_italy_gets_eea_timezone_override(tmp_path):
    with FakeProviderServer(NOW, (41.9, 12.6)) as server:
        run_init(server, tmp_path)
    assert settings.load(tmp_path / "smogcast.toml").feeds[0].clock == "Europe/Rome"


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["--near", "152,5"], "not a latitude and a longitude"),
        (["--near", "nan,5"], "not a latitude and a longitude"),
        (["--near", "Utrecht"], "not a latitude and a longitude"),
        (["--radius", "0.1"], "larger radius"),
        (["--radius", "-1"], "radius_km"),
        (["--provider", "eeea"], "no provider 'eeea'"),
        (["--provider", "met-norway"], "no stations to find"),
        (["--provider", "openaq"], "OPENAQ_API_KEY"),
        (["--provider", "gios"], "answered 500"),
    ],
)
def test_init_error_is_one_line_and_writes_nothing(server, tmp_path, monkeypatch, arguments, expected_text):
    monkeypatch.delenv("OPENAQ_API_KEY")
    server.inject_fault("pjp-api", 500)
    result = run_init(server, tmp_path, *arguments, check=False)
    assert (
        result.code == 1
        and expected_text in result.err
        and result.err.count("\n") == 1
        and not list(tmp_path.iterdir())
    )


def run_tick(server, directory):
    """Run one tick, and return the archive and the latest forecast."""
    run_cli("run", "--once", "--now", server.now.isoformat(), cwd=directory)
    with Store(directory / "smogcast.db") as store:
        return store.db.execute("SELECT * FROM arrivals").fetchall(), forecasts.load_latest_forecasts(store)[0]


@pytest.mark.parametrize(("coordinates", "days"), [(UTRECHT, 21), (WARSAW, 4), (LOS_ANGELES, 1), (RIO, 6)])
def test_init_then_run_forecasts_despite_transient_errors(tmp_path, coordinates, days):
    with FakeProviderServer(NOW + timedelta(minutes=10), coordinates, days) as server:
        run_init(server, tmp_path)
        set_history_days(tmp_path, days)
        for pattern in "/hours|/blob|getData|HourlyData", "/v1/forecast":
            server.inject_fault(pattern, 429, times=1)
            server.inject_fault(pattern, 500, times=1)
        server.inject_fault("air-quality", "cut", times=1)
        archive, issue = run_tick(server, tmp_path)
        assert issue.issue_hour == to_hour(NOW) and issue.nwp_coverage_hours == 72 and len(issue.region.stations) == 2
        assert (issue.cutoff_hour is not None) == (days == 21)
        assert run_tick(server, tmp_path)[0] == archive

    now = "--now", server.now.isoformat()
    output = run_cli("forecast", *now, cwd=tmp_path).out
    assert "PM10" in output and all(credit in output for credit in ("Air quality: ", "Open-Meteo.com", "CAMS"))
    checks = json.loads(run_cli("status", "--format", "json", *now, cwd=tmp_path).out)
    assert [": ok," in check["detail"] for check in checks if check["check"] == "feed"] == [True] * 3


def test_forecast_is_issued_when_weather_hangs_and_station_feed_is_unauthorised(tmp_path):
    with FakeProviderServer(NOW + timedelta(minutes=10), WARSAW, 4) as server:
        run_init(server, tmp_path)
        set_history_days(tmp_path, 0)
        path = tmp_path / "smogcast.toml"
        path.write_text(path.read_text("utf-8").replace('"open-meteo"', '"open-meteo"\ntimeout = 0.05'), "utf-8")
        server.inject_fault("/data/ecmwf|/v1/forecast|/v1/archive", "hang")
        server.inject_fault("air-quality", {"hourly": {}})
        assert run_tick(server, tmp_path)[1].nwp_coverage_hours == 0
        server.now += timedelta(hours=1)
        server.inject_fault("getData", 401)
        assert run_tick(server, tmp_path)[1].issue_hour == to_hour(server.now)
    status = run_cli("status", "--now", server.now.isoformat(), cwd=tmp_path, check=False).out
    assert "gios: failing" in status and "open-meteo: failing" in status
