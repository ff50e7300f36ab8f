"""What a user can observe of an installation. The fixture's generator and the tests run these same functions."""

import csv
import io
import json
import re
from datetime import timedelta

from .comparison import to_name_set
from .harness import ALERT_CHANNELS, LAST_RELEASE_TICK, NEXT_BULLETIN_TICK, NEXT_HOUR_TICK, UPGRADE_TIME, run_command
from .messages import describe_influx_schema, parse_alert_messages, parse_points
from .records import dump_table

# These print stored values, which must not change.
STORED_VALUE_COMMANDS = (
    "forecast --day 0",
    "forecast",
    "forecast --day 2",
    "forecast --bulletin",
    "forecast --hourly",
    "alerts",
    "alerts --all",
)
# These compute their rows, so only the columns are frozen.
COMPUTED_VALUE_COMMANDS = ("status", "alerts budget")
HTTP_PATHS = (
    "/",
    "/forecast.json",
    "/forecast.csv",
    "/forecast.json?day=2&bulletin=true",
    "/hourly.json",
    "/hourly.csv",
    "/hourly.json?station=south&bulletin=true",
    "/alerts.json",
    "/alerts.csv",
    "/alerts.json?all=true",
    "/alerts.atom",
    "/health",
    "/metrics",
    "/openapi.json",
)
PRIVATE_ALERT_COLUMNS = {"author", "decided_by", "reason"}


def parse_rows(text, output_format):
    return json.loads(text) if output_format == "json" else list(csv.DictReader(io.StringIO(text)))


def list_columns(rows):
    return to_name_set({column for row in rows for column in row})


def observe_command_outputs(installation):
    """Return the JSON and CSV output of the commands that read the store, before any further tick."""
    outputs = {}
    for output_format in ("json", "csv"):
        for command in (*STORED_VALUE_COMMANDS, *COMPUTED_VALUE_COMMANDS):
            arguments = [*command.split(), "--format", output_format]
            # `status` exits with 1 while a check is failing.
            result = installation.run(*arguments, now=UPGRADE_TIME, check=command != "status")
            rows = parse_rows(result.stdout, output_format)
            outputs[" ".join(arguments)] = rows if command in STORED_VALUE_COMMANDS else list_columns(rows)
    return outputs


def observe_other_columns(installation):
    """Return the columns of the commands that do not depend on the store's contents."""
    columns = {}
    for output_format in ("json", "csv"):
        rules = installation.run("alerts", "rules", "--format", output_format).stdout
        columns[f"alerts rules --format {output_format}"] = list_columns(parse_rows(rules, output_format))
        results = installation.run("alerts", "test", "--format", output_format).stdout
        columns[f"alerts test --format {output_format}"] = list_columns(parse_rows(results, output_format))
    readings_path = installation.directory / "readings.csv"
    readings_path.write_text("time,station,pm10\n2024-01-31T13:00:00Z,park,31.5\n")
    columns["read"] = list_columns(parse_rows(installation.run("read", readings_path).stdout, "csv"))
    return columns


def observe_template_output(installation):
    """Return the line that the user template `xx.j2` renders for each stored message."""
    lines = {}
    for alert in installation.list_alerts("--all", now=UPGRADE_TIME):
        text = installation.run("alerts", "show", alert["id"]).stdout
        lines[alert["id"]] = re.findall(r"^xx .*", text, re.MULTILINE)
    return lines


def observe_resent_points(installation):
    """Return the points of `smogcast resend` at the last two bulletins' hours: forecasts, readings and scores."""
    installation.run("resend")
    last_hour = LAST_RELEASE_TICK.replace(minute=0)
    timestamps = {last_hour.timestamp(), (last_hour - timedelta(days=1)).timestamp()}
    points = {}
    for measurement, tags, fields, timestamp in parse_points(installation.server.pop_requests()):
        if timestamp in timestamps:
            series = ",".join(f"{key}={value}" for key, value in sorted(tags.items()))
            points.setdefault(f"{measurement},{series} {timestamp}", {}).update(fields)
    return points


def observe_further_ticks(installation, input_root, decode_blob):
    """Tick in the next hour. Then tick at the next bulletin with the alert channels down, and approve its messages."""
    server = installation.server
    installation.run_tick(input_root, NEXT_HOUR_TICK)
    requests = server.pop_requests()
    next_hour = {
        "alerts": installation.list_alerts("--all", now=NEXT_HOUR_TICK),
        "deliveries": parse_alert_messages(requests),
        "influx_times": list_point_times(requests),
        "tables": {
            table: dump_table(installation.store_path, table, decode_blob)
            for table in ("feed_marks", "forecasts", "outbox", "snapshots")
        },
    }

    # InfluxDB gets the `outbox` measurement only while a channel has a backlog.
    server.unavailable_endpoints = set(ALERT_CHANNELS)
    installation.run_tick(input_root, NEXT_BULLETIN_TICK)
    server.unavailable_endpoints = set()
    approval_time = NEXT_BULLETIN_TICK + timedelta(minutes=20)
    for alert in installation.list_alerts(now=approval_time):
        if alert["approval"] == "pending":
            installation.run("alerts", "approve", alert["id"], "--by", "Ada", now=approval_time)
    requests = server.pop_requests()
    # Each command's clock starts at its `now` and runs on, so a decision is dated slightly after `approval_time`.
    listing_time = approval_time + timedelta(minutes=1)
    next_bulletin = {
        "alerts": installation.list_alerts("--all", now=listing_time),
        "open_alerts": installation.list_alerts(now=listing_time),
        "deliveries": parse_alert_messages(requests),
        "influx_schema": describe_influx_schema(requests),
    }
    return {"next_hour": next_hour, "next_bulletin": next_bulletin}


def list_point_times(requests):
    """Return the timestamps at which issues, scores, alerts and readings were written to InfluxDB."""
    times = {measurement: {} for measurement in ("issue", "skill", "alert", "observation")}
    for measurement, _, _, timestamp in parse_points(requests):
        if measurement in times:
            times[measurement][str(timestamp)] = True
    return times


def observe_http_interface(installation):
    """Return the media type and the structure of the response at each documented path, without authentication."""
    approved_ids = [row["id"] for row in installation.list_alerts(now=UPGRADE_TIME) if row["approval"] == "approved"]
    paths = [*HTTP_PATHS, *(f"/cap/{alert_id}.xml" for alert_id in approved_ids)]
    with installation.start_service(UPGRADE_TIME) as client:
        return {path: describe_response(path, client.get(path)) for path in paths}


def describe_response(path, response):
    media_type = response.headers["content-type"].partition(";")[0]
    is_health_failure = path == "/health" and response.status_code == 503
    description = {"media_type": media_type, "is_served": response.is_success or is_health_failure}
    if not description["is_served"]:
        return description
    if path == "/health":
        description["keys"] = to_name_set(response.json())
        description["columns"] = list_columns(response.json()["checks"])
    elif path == "/openapi.json":
        description["keys"] = to_name_set(response.json())
    elif path == "/metrics":
        description["metrics"] = to_name_set(re.findall(r"^# TYPE (\w+)", response.text, re.MULTILINE))
    elif media_type.endswith("+xml"):
        description["elements"] = to_name_set(re.findall(r"<(\w+)", response.text))
    elif media_type in ("application/json", "text/csv"):
        rows = parse_rows(response.text, media_type.partition("/")[2])
        description["columns"] = to_name_set(list_columns(rows).keys() - PRIVATE_ALERT_COLUMNS)
        if path.startswith("/alerts"):
            description["ids"] = to_name_set(row["id"] for row in rows if row["approval"] in ("approved", "pending"))
        else:
            description["row_count"] = len(rows)
            description["first_mean"] = float(rows[0]["mean"])
    return description


def observe_commands(*command):
    """Return the options, their choices and the subcommands in the help of `command`, recursively."""
    help_text = run_command(*command, "--help").stdout
    option_text, _, command_text = help_text.partition("\nCommands:\n")
    options = re.findall(r"^  (?:-\w, )?(--[a-z-]+)(?: [<\[]?(\w+(?:\|\w+)+))?", option_text, re.MULTILINE)
    subcommands = re.findall(r"^  ([a-z][a-z-]*)", command_text, re.MULTILINE)
    return {
        "options": {name: to_name_set(re.findall(r"\w+", choices)) for name, choices in options},
        "commands": {name: observe_commands(*command, name) for name in subcommands},
    }
