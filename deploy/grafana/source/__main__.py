"""Write the dashboards and provisioning files: `python deploy/grafana/source [DIRECTORY]`."""

import json
import sys
from pathlib import Path
from typing import Any

import model_diagnostics
import operations
import skill
import tomorrow
import yaml
from builders import DATA_SOURCE_REF, FRESHNESS_QUERY, MONITORED_DAYS, STALE_MINUTES, InfluxQuery
from grafana_foundation_sdk.builders import alerting, expr
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.alerting import RelativeTimeRange

GRAFANA_FOLDER = "smogcast"
OMITTED_KEYS = ("auto", "auto_count", "auto_min", "footer", "folderUID", "orgID", "ruleGroup")
"""SDK defaults that the published schema lacks, and rule fields that a provisioning file takes from the group."""
DATA_SOURCE = {
    "name": "smogcast",
    "uid": DATA_SOURCE_REF.uid,
    "type": DATA_SOURCE_REF.type_val,
    "access": "proxy",
    "url": "$INFLUX_URL",
    "user": "$INFLUX_READ_USER",
    "jsonData": {"dbName": "$INFLUX_DATABASE", "version": "InfluxQL", "httpMode": "GET", "timeInterval": "1h"},
    "secureJsonData": {"password": "$INFLUX_READ_PASSWORD"},
}
PROVIDER = {
    "name": "smogcast",
    "folder": GRAFANA_FOLDER,
    "type": "file",
    "options": {"path": "/etc/grafana/dashboards"},
}


def to_json_value(sdk_object: object) -> Any:
    """Convert to dictionaries and lists, without `OMITTED_KEYS`."""
    text = json.dumps(sdk_object, cls=JSONEncoder)
    return json.loads(text, object_hook=lambda values: {key: values[key] for key in values if key not in OMITTED_KEYS})


def build_stale_forecast_rule() -> dict[str, Any]:
    """Return the alert rule for stale forecasts. It also fires without any forecast, and if InfluxDB is down."""
    evaluator = expr.ExprTypeThresholdConditionsEvaluator().type("lt").params([0.01])
    steps = {
        "A": InfluxQuery(FRESHNESS_QUERY, refId="A"),
        "B": expr.TypeReduce().ref_id("B").expression("A").reducer("last"),
        "C": expr.TypeThreshold()
        .ref_id("C")
        .expression("B")
        .conditions([expr.ExprTypeThresholdConditions().evaluator(evaluator)]),
    }
    rule = alerting.Rule("Forecasts have stopped arriving").uid("smogcast-stopped").condition("C").for_val("1m")
    for name, step in steps.items():
        query = alerting.Query(name).datasource_uid(DATA_SOURCE_REF.uid if name == "A" else "__expr__").model(step)
        rule.with_query(query.relative_time_range(RelativeTimeRange(MONITORED_DAYS * 86400, 0)))
    summary = f"The newest forecast in InfluxDB is over {STALE_MINUTES} minutes old. Run `smogcast status`."
    rule.no_data_state("Alerting").exec_err_state("Alerting").annotations({"summary": summary})
    return to_json_value(rule.build())


def render_files() -> dict[str, str]:
    """Return the text of each generated file, by relative path."""
    group = {
        "orgId": 1,
        "name": "smogcast",
        "folder": GRAFANA_FOLDER,
        "interval": "1m",
        "rules": [build_stale_forecast_rule()],
    }
    provisioning = {
        "datasources": {"datasources": [DATA_SOURCE]},
        "dashboards": {"providers": [PROVIDER]},
        "alerting": {"groups": [group]},
    }
    texts = {}
    for module in (tomorrow, skill, model_diagnostics, operations):
        dashboard = to_json_value(module.build_dashboard().build())
        text = json.dumps(dashboard, indent=1, ensure_ascii=False)
        texts[f"dashboards/{dashboard['title'].lower()}.json"] = f"{text}\n"
    for kind, content in provisioning.items():
        text = yaml.safe_dump({"apiVersion": 1, **content}, sort_keys=False, width=120)
        texts[f"provisioning/{kind}/smogcast.yaml"] = f"# Generated from ../../source.\n{text}"
    return texts


if __name__ == "__main__":
    output_directory = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]
    for name, text in render_files().items():
        (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (output_directory / name).write_text(text, encoding="utf-8", newline="\n")
