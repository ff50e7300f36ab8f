"""The contents of a real InfluxDB, compared with the store and the command line."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.influx_fixtures import (
    NOW,
    SPECIAL_CHARACTER_NAMES,
    copy_and_resend_demo,
    dump_points,
    make_influx_toml,
    run_query_at,
    truncate_history,
)
from support.servers import query_influx
from support.service_harness import HOUR, ServiceHarness, run_cli

from smogcast.models.alerts.assessment import Outcome
from smogcast.models.core.quality_control import QualityFlag
from smogcast.models.hours import to_time
from smogcast.pipelines.outlook import Outlook
from smogcast.state import alerts, forecasts, metadata, outbox
from smogcast.state.influx.lines import sanitise_tag
from smogcast.state.influx.schema import WITHDRAWN_SENTINEL
from smogcast.state.influx.writer import InfluxConnection, drain_outbox
from smogcast.state.store import Store

MANUAL = (Path(__file__).parents[3] / "docs/influxdb.md").read_text(encoding="utf-8")
START = pd.Timestamp("2024-02-09T07:00Z")


@pytest.fixture(scope="module")
def exported_demo(demo, influxd, tmp_path_factory):
    settings = influxd.make_settings()
    with Store(copy_and_resend_demo(demo, tmp_path_factory.mktemp("filled"), settings) / "smogcast.db") as store:
        yield settings, store


def query_issue_fields(settings, measurement, summary, fields):
    """Return `[field, lead, station, pollutant]` from the rows of one issue."""
    region = summary.region
    issue_time = summary.issue_hour * 3600
    values = np.full((len(fields), *summary.hourly.mean.shape), np.nan, np.float32)
    for row in query_influx(
        settings, f"SELECT * FROM {measurement} WHERE time >= {issue_time}s AND time < {issue_time}s + 72h"
    ):
        days_ahead = str((row["time"] // 3600 - summary.day_start_hours[0]) // 24)
        if row.get("days_ahead", days_ahead) == days_ahead:
            assert row.get("issued", issue_time) == issue_time
            station = list(map(sanitise_tag, region.station_ids)).index(row["station"])
            cell = (row["time"] - issue_time) // 3600, station, region.pollutants.index(row["pollutant"])
            values[:, *cell] = np.array([row.get(field) for field in fields], float)
    return values


def assert_matches_summary(settings, measurement, summary):
    expected = [summary.hourly.mean, *summary.hourly.deciles[[0, 4, 8]]]
    np.testing.assert_array_equal(
        query_issue_fields(settings, measurement, summary, ["mean", "q10", "q50", "q90"]), expected
    )


def test_the_newest_forecast_and_every_bulletin_equal_the_store(exported_demo):
    settings, store = exported_demo
    assert_matches_summary(settings, "forecast", forecasts.load_latest_forecasts(store)[0])
    bulletins = store.db.execute("SELECT region, hour FROM forecasts WHERE bulletin").fetchall()
    assert len(bulletins) > 3
    for summary in (forecasts.load_forecast(store, *key) for key in bulletins):
        assert_matches_summary(settings, "bulletin", summary)
        means = [member.mean for member in summary.members.values()]
        np.testing.assert_array_equal(query_issue_fields(settings, "member", summary, list(summary.members)), means)


def test_daily_rows_match_the_command_line(exported_demo):
    settings, store = exported_demo
    rows = {
        (row["time"], row["station"], row["pollutant"]): row
        for row in query_influx(settings, "SELECT * FROM daily WHERE day = 'tomorrow'")
    }
    kinds = set()
    for region, hour in store.db.execute("SELECT region, hour FROM forecasts WHERE bulletin").fetchall():
        for expected in Outlook([forecasts.load_forecast(store, region, hour)], to_time(hour)).daily_rows(1):
            row = rows[hour * 3600, expected["station"], expected["pollutant"]]
            for key in ("mean", "q10", "q90", "threshold", "chance", "value", "value_q90", "information_chance"):
                assert row[key] == pytest.approx(expected[key], abs=6e-3)
            assert (row["not_counted"] or "") == expected["not_counted"]
            assert row["peak_time"] == (expected["peak_time"] and pd.Timestamp(expected["peak_time"]).timestamp())
            assert (row["name"], row["age"], Outcome(row["outcome"]).label) == (
                expected["name"],
                expected["data_age"],
                expected["outcome"],
            )
            assert (None, "guideline", "limit", "information", "alert")[row["worst"]] == expected["worst"]
            assert pd.Timestamp(row["start"], unit="s") == pd.Timestamp(expected["date"])
            kinds.add(expected["worst"])
    assert len(kinds) > 1


def test_readings_equal_their_source_files(exported_demo):
    settings, store = exported_demo
    files = sorted(store.path.parent.glob("inbox/done/*/readings-*.csv"))
    expected = pd.concat(map(pd.read_csv, files)).melt(["time", "station"], ["pm10", "no2"], "pollutant").dropna()
    expected["time"] = pd.to_datetime(expected["time"]).dt.as_unit("s").astype("int64")
    actual = pd.DataFrame(
        query_influx(settings, "SELECT * FROM observation WHERE pollutant = 'pm10' OR pollutant = 'no2'")
    )
    keys = ["time", "station", "pollutant"]
    assert actual.set_index(keys)["value"].to_dict() == expected.set_index(keys)["value"].to_dict()


def test_alerts_are_annotated(exported_demo):
    settings, store = exported_demo
    annotated_ids = {row["id"] for row in query_influx(settings, "SELECT id FROM alert")}
    assert annotated_ids
    assert annotated_ids == set(alerts.list_annotation_ids(store))


def test_correction_replaces_the_published_points_until_they_expire(console, influxd):
    settings = influxd.make_settings()
    console.write_settings(tables=make_influx_toml(settings))
    with console.open_store() as store:
        metadata.INFLUX_TARGET.set(store, f"{settings.url} {settings.database}")  # skips the export of the history
    query = """SELECT * FROM published WHERE pollutant = 'pm10' AND "day" = 'tomorrow' AND time > now()"""
    for override, expected in (({"value": 160}, (1, 160, 4)), ({"level": "clear"}, (2, WITHDRAWN_SENTINEL, 0))):
        console.set_forecast(reason="Private reason", **override)
        bulletin = console.sign_bulletin()
        with console.open_store() as store:
            list(drain_outbox(store, InfluxConnection(settings), NOW.timestamp()))
        (row,) = run_query_at(settings, query)
        assert (row["version"], row["value"], row["level"]) == expected
        assert (row["source"], row["date"], row["time"]) == ("forecaster", "2024-02-11", bulletin.expires_at)
        assert not re.search("Private|first.user", str(row))
    assert run_query_at(settings, query, pd.Timestamp(bulletin.expires_at, unit="s")) == []


def test_the_manual_lists_every_measurement_and_its_queries_return_rows(exported_demo):
    settings, _ = exported_demo
    for row in query_influx(settings, "SHOW MEASUREMENTS"):
        assert f"| `{row['name']}` |" in MANUAL
    examples = re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL)
    assert len(examples) >= 3
    for text in examples:
        assert run_query_at(settings, text), text


def test_the_number_of_series_does_not_grow_with_time(exported_demo):
    settings, _ = exported_demo

    def count_series(until):
        where = f"time <= {until.value}"
        counts = {}
        for name in ("forecast", "daily", "bulletin", "member", "observation", "chance", "baseline", "km"):
            counts[name] = len(query_influx(settings, f"SELECT * FROM {name} WHERE {where} GROUP BY * LIMIT 1"))
        return counts

    assert count_series(NOW - 24 * HOUR) == count_series(NOW + 72 * HOUR)
    assert len(query_influx(settings, "SHOW SERIES WHERE station = 'ring'")) <= 120


def test_the_schema_meets_the_rules_of_version_3(exported_demo):
    """A table's columns have one type each, and no tag shares its name with a field."""
    settings, _ = exported_demo
    for name in (row["name"] for row in query_influx(settings, "SHOW MEASUREMENTS")):
        columns = [row["fieldKey"] for row in query_influx(settings, f'SHOW FIELD KEYS FROM "{name}"')]
        columns += [row["tagKey"] for row in query_influx(settings, f'SHOW TAG KEYS FROM "{name}"')] + ["time"]
        assert len(columns) == len(set(columns))


def test_incremental_export_equals_full_export_with_revisions_and_special_names(influxd, town, tmp_path):
    live_settings = influxd.make_settings()
    rebuilt_settings = influxd.make_settings()
    name = SPECIAL_CHARACTER_NAMES["market"]
    service = ServiceHarness(
        tmp_path, truncate_history(town, names=SPECIAL_CHARACTER_NAMES), make_influx_toml(live_settings)
    )

    def write_revisions(values):
        rows = [
            (START - age_hours * HOUR, name, value or 5, "valid" if value else "invalid")
            for age_hours, value in values.items()
        ]
        revisions = pd.DataFrame(rows, columns=["time", "station", "pm10", "flag"])
        revisions.to_csv(service.settings.inbox / "fix.csv", index=False)

    def query_observation(hours):
        where = f"time = {(START - hours * HOUR).value} AND pollutant = 'pm10'"
        (row,) = (
            row
            for row in query_influx(live_settings, f"SELECT * FROM observation WHERE {where}")
            if row["station"] == sanitise_tag(name)
        )
        return row["value"], row["flag"]

    assert_matches_summary(live_settings, "forecast", service.run_tick(START))
    write_revisions({2: 77.7, 3: None, 80: 12.3} | dict.fromkeys(range(10, 17), 44.4))
    assert_matches_summary(live_settings, "forecast", service.run_tick(START + HOUR))
    assert [query_observation(2), query_observation(3), query_observation(80), query_observation(10)] == [
        (77.7, 0),
        (WITHDRAWN_SENTINEL, QualityFlag.MISSING_CODE),
        (12.3, 0),
        (44.4, 0),
    ]
    write_revisions({17: 44.4})  # the eighth equal value makes the seven after it stuck
    bulletin = service.run_tick(START + 2 * HOUR)
    assert query_observation(10) == (44.4, QualityFlag.STUCK)
    write_revisions({16: 50.0, 3: 20.0})
    assert_matches_summary(live_settings, "forecast", service.run_tick(START + 5 * HOUR))
    assert query_observation(10) == query_observation(17) == (44.4, 0)
    assert query_observation(3) == (20, 0)
    assert_matches_summary(live_settings, "bulletin", bulletin)

    service.write_settings(make_influx_toml(rebuilt_settings))
    run_cli("resend", cwd=tmp_path)
    assert dump_points(live_settings) == dump_points(rebuilt_settings)
    with service.open_store() as store:
        assert not outbox.list_backlogs(store)
