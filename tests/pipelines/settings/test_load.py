import pytest
from support.service_harness import run_cli

from smogcast.pipelines import settings


@pytest.mark.parametrize(
    ("toml", "expected_text"),
    [
        ('timzone = "UTC"', "Did you mean timezone?"),
        ('timezone = "Europe/Utrecht"', "such as Europe/Amsterdam"),
        ('pollutants = ["pm1"]', "is not one of pm10"),
        ("bulletin_hour = 24", "`bulletin_hour`"),
        ("[stations.a]\nlatitud = 5", "Did you mean latitude?"),
        ('[influx]\nurl = "http://127.0.0.1:1"\ntoken = "hunter2"', "`influx.token` is not a setting"),
        ("timezone = ", "not valid TOML"),
        ("[alerts]\n[http]\n[alerts]", "Write each [table] once"),
        ("[http]\nport = 1\nport = 2", "each key once"),
        ('timezone = "Europe/Warsow"', "Did you mean Europe/Warsaw?"),
        ("[alerts]\nday_offset = 1", "Move `day_offset` to the top"),
        ('country = "Poland"', "two-letter code"),
        ('[exclude]\nstation = "a"', "[[exclude]]"),
        ('[[exclude]]\nstation = "a"\nfrom = "04/03/2024"', "`exclude.from` in entry 1: Write it as in 2024-03-04"),
        ('[files]\nunit = "ugm"', "`files.unit`: 'ugm'"),
    ],
)
def test_invalid_setting_gives_one_line_with_remedy(toml, expected_text, tmp_path):
    (tmp_path / "smogcast.toml").write_text(toml)
    result = run_cli("status", cwd=tmp_path, check=False)
    assert (
        result.code == 1 and expected_text in result.err and result.err.count("\n") == 1 and "hunter2" not in result.err
    )


def test_pollutants_and_country_are_normalised():
    loaded = settings.Settings(pollutants=("PM2.5", "NO2", "no2"), country="pl")
    assert (loaded.pollutants, loaded.country) == (("pm25", "no2"), "PL")


@pytest.mark.parametrize(("zone", "offset"), [("Europe/Amsterdam", 1), ("Australia/Sydney", 10), ("Europe/Dublin", 0)])
def test_day_offset_is_standard_time_and_paths_are_relative_to_file(zone, offset, tmp_path):
    (tmp_path / "mine.toml").write_text(f'timezone = "{zone}"', encoding="utf-8-sig")
    loaded = settings.load(tmp_path / "mine.toml")
    assert (loaded.day_offset, loaded.store, loaded.http.host) == (offset, tmp_path / "smogcast.db", "127.0.0.1")
