"""The dashboards and the alert rule, as far as they can be checked without a Grafana server."""

import copy
import json
import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support.influx_fixtures import (
    NOW,
    SPECIAL_CHARACTER_NAMES,
    copy_and_resend_demo,
    make_influx_toml,
    run_query_at,
    truncate_history,
)
from support.servers import require_program
from support.service_harness import HOUR, ServiceHarness

from smogcast.models.core.metric_table import MetricTable
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.service.tick import Service
from smogcast.pipelines.settings import load
from smogcast.state import feeds
from smogcast.state.influx.lines import sanitise_tag
from smogcast.state.influx.writer import InfluxConnection
from smogcast.state.store import Store

GRAFANA_DIRECTORY = Path(__file__).parents[2] / "deploy/grafana"
DASHBOARDS = {
    path.stem: json.loads(path.read_text(encoding="utf-8")) for path in sorted(GRAFANA_DIRECTORY.glob("dashboards/*"))
}
PROVISIONING = {
    path.parent.name: yaml.safe_load(path.read_text()) for path in GRAFANA_DIRECTORY.glob("provisioning/*/*")
}
(ALERT_RULE,) = PROVISIONING["alerting"]["groups"][0]["rules"]
PACKAGES = ("@grafana/schema@13.2.3", "typescript@7.1.2")
PLUGINS = {name.lower(): name for name in ("BarGauge", "Geomap", "Stat", "Table", "TimeSeries")}
PLUGIN_TYPES = "@grafana/schema/dist/esm/raw/composable/{}/panelcfg/x/{}PanelCfg_types.gen"
TICK_TIME = NOW + HOUR
NULL_COLUMNS = {"pm10": {"Guideline", "Peak"}, "no2": {"Guideline"}}
"""In the stations' table and charts: the demo's rules have no guideline, and a daily mean has no peak time."""


@pytest.fixture(scope="module")
def database(demo, influxd, tmp_path_factory):
    """The demo's week, and one more tick with a feed and a flagged reading."""
    settings = influxd.make_settings()
    directory = copy_and_resend_demo(demo, tmp_path_factory.mktemp("grafana"), settings)
    (directory / "inbox/more.csv").write_text(f"time,station,pm10\n{NOW:%Y-%m-%dT%H}:00Z,ring,-999\n")
    service = Service(load(directory / "smogcast.toml"), LocalEngine())
    service.run_tick(TICK_TIME)
    with Store(service.settings.store) as store:
        feeds.record_poll(store, "logger", TICK_TIME, "data", latest_data_hour=int(NOW.timestamp() // 3600))
    service.export_to_influx(TICK_TIME)
    return settings


def list_panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def run_dashboard_query(settings, dashboard, text, values, now=TICK_TIME):
    """Fill in a query as Grafana's `singlequote` format and its InfluxDB data source do, and run it."""
    start, end = (dashboard["time"][key].replace("now", "now()") for key in ("from", "to"))
    text = text.replace("$timeFilter", f"time >= {start} and time <= {end}").replace("$__interval", "1h")
    assert "$" not in re.sub(r"\$\{\w+:singlequote}", "", text), "a variable is not quoted"
    text = re.sub(r"\$\{(\w+):singlequote}", lambda match: "'" + values[match[1]].replace("'", "\\'") + "'", text)
    return run_query_at(settings, text, now)


def resolve_variables(settings, dashboard, now=TICK_TIME):
    """Return each variable's default value, and its options by their text."""
    values = {}
    options = {}
    for variable in dashboard["templating"].get("list", []):
        if variable["type"] == "custom":
            entries = variable["query"].split(",")
        else:
            entries = [
                row.get("value") or row["last"]
                for row in run_dashboard_query(settings, dashboard, variable["query"], values, now)
            ]
        pattern = variable.get("regex", "/(?<text>(?<value>.*))/")[1:-1].replace("(?<", "(?P<")
        name = variable["name"]
        matches = [re.match(pattern, entry) for entry in entries]
        options[name] = {match["text"]: match["value"] for match in matches}
        assert options[name]
        current = variable.get("current", {}).get("value")
        values[name] = current if current in options[name].values() else next(iter(options[name].values()))
    return values, options


def find_panel(dashboard, title):
    return next(panel for panel in DASHBOARDS[dashboard]["panels"] if panel["title"].startswith(title))


def test_committed_files_equal_the_generated_ones(tmp_path):
    subprocess.run([sys.executable, "-B", GRAFANA_DIRECTORY / "source", tmp_path], check=True)

    def read_generated_files(directory):
        paths = [*directory.glob("dashboards/*"), *directory.glob("provisioning/*/*")]
        return {path.relative_to(directory): path.read_text(encoding="utf-8") for path in paths}

    assert read_generated_files(tmp_path) == read_generated_files(GRAFANA_DIRECTORY), (
        "run `python deploy/grafana/source`"
    )
    assert set(DASHBOARDS) == {"tomorrow", "skill", "models", "operations"}


@pytest.mark.parametrize("pollutant", ["pm10", "no2"])
@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_query_returns_rows_with_the_columns_that_its_panel_names(database, name, pollutant):
    dashboard = DASHBOARDS[name]
    empty_queries = []
    values = resolve_variables(database, dashboard)[0] | {"pollutant": pollutant}
    for panel in list_panels(dashboard):
        columns = {"Time"}
        for target in panel["targets"]:
            rows = run_dashboard_query(database, dashboard, target["query"], values)
            non_null_columns = {key for row in rows for key, value in row.items() if value is not None}
            if rows and " FROM daily " in target["query"]:
                non_null_columns |= NULL_COLUMNS[pollutant] & set(rows[0])
            if not rows or non_null_columns != set(rows[0]):
                empty_queries.append((panel["title"], target["query"]))
            assert set(re.findall(r"\$tag_(\w+)", target["alias"])) <= non_null_columns or not rows
            columns |= non_null_columns | {
                row[key] for row in rows for key in re.findall(r"\$tag_(\w+)", target["alias"])
            }
        matchers = [override["matcher"] for override in panel["fieldConfig"]["overrides"]]
        referenced_columns = {matcher["options"] for matcher in matchers if matcher["id"] == "byName"}
        referenced_columns |= set(
            re.findall(r'"(?:field|displayName|latitude|longitude)": "(.*?)"', json.dumps(panel["options"]))
        )
        assert referenced_columns <= columns, panel["title"]
    assert not empty_queries


def test_annotations_return_the_alerts(database):
    for name in ("tomorrow", "skill"):
        (annotation,) = DASHBOARDS[name]["annotations"]["list"]
        week_dashboard = DASHBOARDS[name] | {"time": {"from": "now-7d", "to": "now"}}
        target = annotation["target"]
        rows = run_dashboard_query(database, week_dashboard, target["query"], {"pollutant": "pm10"})
        assert {row[target["tagsColumn"]] for row in rows} == {"Smogville"}
        assert all("PM10" in row[target["textColumn"]] for row in rows)


def test_fan_chart_and_threshold_cover_the_forecast_horizon(database):
    dashboard = DASHBOARDS["tomorrow"]
    quantiles, threshold, measured = (
        run_dashboard_query(database, dashboard, target["query"], resolve_variables(database, dashboard)[0])
        for target in find_panel("tomorrow", "$station")["targets"]
    )
    assert sum(row["time"] > TICK_TIME.timestamp() for row in quantiles) == 71
    assert all(row["10%"] <= row["90%"] for row in quantiles)
    assert (threshold[-1]["Limit"], threshold[-1]["Information"]) == (50, 90)
    assert threshold[-1]["time"] >= quantiles[-1]["time"]
    assert all(row["Measured"] is None or row["Measured"] >= 0 for row in measured)


def test_pooled_scores_equal_scores_computed_from_hourly_values(database):
    dashboard = DASHBOARDS["skill"]
    values = {"pollutant": "pm10", "lead": "7-24"}
    keys = ["time", "station"]
    forecasts = pd.DataFrame(run_query_at(database, "SELECT * FROM bulletin WHERE pollutant = 'pm10'"))
    observations = pd.DataFrame(
        run_query_at(database, "SELECT * FROM observation WHERE pollutant = 'pm10' AND flag = 0")
    )
    pairs = forecasts[((forecasts["time"] - forecasts["issued"]) // 3600).between(6, 23)].merge(observations, on=keys)
    rows = run_dashboard_query(database, dashboard, find_panel("skill", "Stations")["targets"][0]["query"], values)
    assert len(rows) == 4
    for row in rows:
        hours = pairs[pairs["station"] == row["station"]]
        error = hours["mean"] - hours["value"]
        assert (row["Bias"], row["RMSE"]) == pytest.approx((error.mean(), (error**2).mean() ** 0.5), abs=0.05)
        assert row["Coverage"] == pytest.approx(hours["value"].between(hours["q10"], hours["q90"]).mean(), abs=0.02)


def test_bulletin_table_shows_the_last_signed_bulletin_until_it_expires(database):
    dashboard = DASHBOARDS["tomorrow"]
    query = find_panel("tomorrow", "The current bulletin")["targets"][0]["query"]
    rows = run_dashboard_query(database, dashboard, query, {"pollutant": "pm10"})
    assert sorted(row["Date"] for row in rows) == ["2024-02-09", "2024-02-10", "2024-02-11"]
    assert not run_dashboard_query(database, dashboard, query, {"pollutant": "pm10"}, TICK_TIME + 2 * HOUR)


def test_stale_forecast_shows_no_outlook(database):
    dashboard = DASHBOARDS["tomorrow"]
    stale_time = TICK_TIME.floor("h") + pd.Timedelta(minutes=101)
    values = resolve_variables(database, dashboard)[0]
    for title in ("Threshold", "Highest chance", "Map", "Stations by risk", "Zones", "Places"):
        assert not run_dashboard_query(
            database, dashboard, find_panel("tomorrow", title)["targets"][0]["query"], values, stale_time
        )


@pytest.mark.parametrize(
    ("minutes", "expected_stale_regions"),
    [(10, set()), (99, set()), (101, {"north"}), (161, {"north", "south"}), (5000, {"north", "south"})],
)
def test_alert_and_banner_fire_when_any_region_is_stale(influxd, database, minutes, expected_stale_regions):
    alert = ALERT_RULE["data"][0]["model"]["query"]
    banner = find_panel("tomorrow", "Forecast")["targets"][0]["query"]
    (limit,) = ALERT_RULE["data"][-1]["model"]["conditions"][0]["evaluator"]["params"]
    assert run_query_at(database, alert, TICK_TIME)[-1]["arriving"] > limit

    settings = influxd.make_settings()
    hour = int(NOW.timestamp() // 3600)
    hours = hour + np.array([0, 0, 1])
    with InfluxConnection(settings) as influx:
        influx.write_tables(
            [MetricTable("issue", {"region": ("north", "south", "south")}, {"issued": hours * 3600}, hours)]
        )
    now = NOW.floor("h") + pd.Timedelta(minutes=minutes)
    last_values = {row["region"]: row["arriving"] for row in run_query_at(settings, alert, now)}
    assert {region for region, value in last_values.items() if value < limit} == expected_stale_regions
    assert (run_query_at(settings, banner, now)[-1]["min"] == 0) == bool(expected_stale_regions)
    assert ALERT_RULE["noDataState"] == ALERT_RULE["execErrState"] == "Alerting"


def test_station_with_special_characters_selects_only_its_own_rows(influxd, town, tmp_path):
    settings = influxd.make_settings()
    dashboard = DASHBOARDS["tomorrow"]
    now = pd.Timestamp("2024-02-09T12:00Z")
    summary = ServiceHarness(
        tmp_path, truncate_history(town, names=SPECIAL_CHARACTER_NAMES), make_influx_toml(settings)
    ).run_tick(now)
    values, options = resolve_variables(settings, dashboard, now)
    assert options["station"] == {f"{name} [east]": sanitise_tag(name) for name in SPECIAL_CHARACTER_NAMES.values()}
    for index, name in enumerate(summary.region.station_ids):
        text = find_panel("tomorrow", "$station")["targets"][0]["query"]
        rows = run_dashboard_query(settings, dashboard, text, values | {"station": sanitise_tag(name)}, now)
        assert [row["Forecast"] for row in rows] == pytest.approx(summary.hourly.mean[:, index, 0])


def test_table_with_several_tags_has_a_fixed_column_order():
    tables = [
        panel for dashboard in DASHBOARDS.values() for panel in list_panels(dashboard) if panel["type"] == "table"
    ]
    tag_orders = []
    for panel in tables:
        if tags := re.search(r"GROUP BY (\w+), (\w+)", panel["targets"][0]["query"]):
            assert panel["transformations"][0]["options"]["indexByName"] == {tags[1]: 0, tags[2]: 1}
            tag_orders.append(tags.groups())
    assert sorted(tag_orders) == [("station", "pollutant"), ("zone", "rule")]


def test_every_query_uses_the_provisioned_data_source():
    (source,) = PROVISIONING["datasources"]["datasources"]
    for dashboard in DASHBOARDS.values():
        query_items = [variable for variable in dashboard["templating"].get("list", []) if variable["type"] == "query"]
        query_items += [
            *dashboard["annotations"].get("list", []),
            *(item for panel in list_panels(dashboard) for item in (panel, *panel["targets"])),
        ]
        assert all(item["datasource"] == {"type": source["type"], "uid": source["uid"]} for item in query_items)
    assert [step["datasourceUid"] for step in ALERT_RULE["data"]] == [source["uid"], "__expr__", "__expr__"]


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_fill_the_grid_without_overlap(name):
    cells = []
    for panel in DASHBOARDS[name]["panels"]:
        box = panel["gridPos"]
        cells += product(range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"]))
    assert sorted(cells) == [(x, y) for x in range(24) for y in range(len(cells) // 24)]


def test_dashboards_pass_the_published_grafana_schema(tmp_path):
    install = [require_program("npm"), "install", "--prefix", tmp_path, "--no-audit", "--no-fund", "--ignore-scripts"]
    subprocess.run([*install, "--prefer-offline", "--silent", *PACKAGES], check=True)
    source = [
        'import type { Dashboard } from "@grafana/schema";',
        "// JSON holds an enum's string, and Grafana fills in the options that are left out.",
        "type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;",
        "type Some<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]?: Some<T[K]> } : T;",
        'import type { GraphFieldConfig, TableFieldOptions, FieldConfig } from "@grafana/schema";',
        *(f'import type * as {kind} from "{PLUGIN_TYPES.format(kind, name)}";' for kind, name in PLUGINS.items()),
    ]
    dashboards = copy.deepcopy(list(DASHBOARDS.values()))
    for annotation in (item for dashboard in dashboards for item in dashboard["annotations"].get("list", [])):
        annotation["target"] = {"refId": annotation["target"]["refId"]}  # the rest is the data source's own
    checks = [("Json<Dashboard>", dashboard) for dashboard in dashboards]
    for panel in (panel for dashboard in DASHBOARDS.values() for panel in list_panels(dashboard)):
        custom = {"timeseries": "GraphFieldConfig", "table": "TableFieldOptions"}.get(panel["type"], "{}")
        checks.append((f"Some<{panel['type']}.Options>", panel["options"]))
        configs = [panel["fieldConfig"]["defaults"]]
        for override in panel["fieldConfig"]["overrides"]:
            for field_property in override["properties"]:
                config = field_property["value"]
                for key in reversed(field_property["id"].split(".")):
                    config = {key: config}
                configs.append(config)
        checks += [(f'Some<Omit<FieldConfig, "custom"> & {{ custom: {custom} }}>', config) for config in configs]
    source += [f"const c{index}: {kind} = {json.dumps(value)};" for index, (kind, value) in enumerate(checks)]
    source += [
        "// @ts-expect-error: proves that the check can fail",
        'const bad: Some<stat.Options> = { colorMode: "x" };',
    ]
    (tmp_path / "check.ts").write_text("\n".join(source))
    options = ["--strict", "--noEmit", "--skipLibCheck", "--module", "esnext", "--moduleResolution", "bundler"]
    result = subprocess.run(
        [tmp_path / "node_modules/.bin/tsc", *options, "check.ts"], cwd=tmp_path, capture_output=True
    )
    assert not result.returncode, result.stdout.decode()[:5000]
