"""Parsing of what the fake server received: alert messages and InfluxDB points."""

import json
import re
from xml.etree import ElementTree

from .comparison import to_name_set
from .harness import ALERT_CHANNELS

CAP_ELEMENTS = ("identifier", "sender", "status", "msgType", "scope", "incidents", "references")
LINE_PATTERN = re.compile(r"((?:\\.|[^\\ ])+) (.+) (\d+)")
TAG_PATTERN = re.compile(r"(?:\\.|[^\\,])+")
FIELD_PATTERN = re.compile(r'((?:\\.|[^\\,=])+)=("(?:\\.|[^\\"])*"|[^,]+)')


def parse_alert_messages(requests):
    """Return the messages of each channel in order of delivery, without reminders."""
    messages = {channel: [] for channel in ALERT_CHANNELS}
    for request in requests:
        if request.endpoint == "cap":
            messages["cap"].append(parse_cap_document(request.body))
        elif request.endpoint in messages:
            payload = parse_webhook_request(request)
            if payload["type"] != "reminder":
                messages[request.endpoint].append(payload)
    return messages


def parse_webhook_request(request):
    """Return the payload and the signature's header names. Of the shipped English text, only the keys are kept."""
    payload = json.loads(request.body)
    payload["text"]["en"] = to_name_set(payload["text"]["en"])
    payload["headers"] = to_name_set(name for name in request.headers if name.startswith("webhook-"))
    payload["headers"]["webhook-id"] = request.headers["webhook-id"]
    return payload


def parse_cap_document(text):
    root = ElementTree.fromstring(text)
    elements = {name: root.findtext(f"{{*}}{name}") for name in CAP_ELEMENTS}
    return elements | {"id": elements["identifier"]}


def parse_points(requests):
    """Yield `(measurement, tags, fields, unix_time)` for each line of InfluxDB line protocol."""
    lines = [line for request in requests if request.endpoint == "write" for line in request.body.splitlines()]
    for line in lines:
        series, field_text, timestamp = LINE_PATTERN.fullmatch(line).groups()
        measurement, *tag_pairs = TAG_PATTERN.findall(series)
        tags = dict(pair.split("=", 1) for pair in tag_pairs)
        fields = {name: parse_field_value(text) for name, text in FIELD_PATTERN.findall(field_text)}
        yield measurement, tags, fields, int(timestamp)


def parse_field_value(text):
    if text.startswith('"'):
        return text[1:-1]
    if text.endswith("i"):
        return int(text[:-1])
    return float(text)


def describe_influx_schema(requests):
    """Return the tag keys and the field types of each measurement."""
    schema = {}
    for measurement, tags, fields, _ in parse_points(requests):
        entry = schema.setdefault(measurement, {"tags": {}, "fields": {}})
        entry["tags"] |= to_name_set(tags)
        entry["fields"] |= {name: type(value).__name__ for name, value in fields.items()}
    return schema
