"""The configured rules as table rows."""

from dataclasses import asdict
from datetime import date

from ...models.alerts.rules import Rule
from ..settings import Settings


def list_rule_rows(settings: Settings) -> list[dict[str, object]]:
    """Return a row for each selected rule, with its label and one column for each field of `Rule`."""
    return [_to_row(rule) for rule in settings.alerts.build_policy().rules]


def _to_row(rule: Rule) -> dict[str, object]:
    row: dict[str, object] = {"id": rule.id, "label": rule.threshold_record.label}
    for name, value in asdict(rule).items():
        is_unbounded_date = value in (date.min, date.max)
        row[name] = None if is_unbounded_date else value
    row["notify"] = rule.sends_alerts
    if rule.station_types:
        row["station_types"] = "; ".join(rule.station_types)
    return row
