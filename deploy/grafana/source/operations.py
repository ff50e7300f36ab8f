"""The Operations dashboard: the health of the service and its inputs."""

import builders
from builders import (
    CRITICAL_COLOUR,
    GROUP_BY_INTERVAL,
    LATEST_ROW_CLAUSE,
    NOT_STALE_CONDITION,
    OK_COLOUR,
    WARNING_COLOUR,
    InfluxQuery,
    make_overrides,
)
from grafana_foundation_sdk.builders import dashboard

from smogcast.models.core.quality_control import MAX_FEED_LAG_HOURS, QualityFlag

HOURS_UNIT = "suffix: h"


def build_dashboard() -> dashboard.Dashboard:
    content = [
        builders.make_freshness_panel(),
        *_make_summary_panels(),
        "Input",
        *_make_input_panels(),
        "Service",
        *_make_service_panels(),
    ]
    return builders.make_dashboard(
        "Operations", "Whether the service and its inputs are well.", "now-7d", "now", [], content
    )


def _make_history_panel(title: str, description: str, value: str, measurement: str, tag: str) -> object:
    query = f"SELECT {value} FROM {measurement} WHERE $timeFilter {GROUP_BY_INTERVAL}, {tag} fill(null)"
    return builders.make_time_series_panel(title, description, InfluxQuery(query, f"$tag_{tag}"), width=8).decimals(0)


def _make_summary_panels() -> list:
    from_clause = f"FROM service WHERE {NOT_STALE_CONDITION}"
    description = "`smogcast status` has the details."
    health_mappings = builders.make_value_mappings({0: ("FAILING", CRITICAL_COLOUR), 1: ("Passing", OK_COLOUR)})
    return [
        builders.make_stat_panel(
            "Newest issue", "The hour that it was issued for.", "SELECT last(issued) * 1000 FROM issue"
        ).unit("dateTimeFromNow"),
        builders.make_stat_panel("Health checks", description, f"SELECT last(healthy) {from_clause}").mappings(
            health_mappings
        ),
        builders.make_stat_panel("Warnings", description, f"SELECT last(warnings) {from_clause}").thresholds(
            builders.make_thresholds("text", (1, WARNING_COLOUR))
        ),
    ]


def _make_input_panels() -> list:
    station_query = f"""SELECT age AS "Age", missing AS "Missing", flagged AS "Flagged" FROM quality
        WHERE {NOT_STALE_CONDITION} GROUP BY station, pollutant {LATEST_ROW_CLAUSE}"""
    flagged_query = """SELECT station, pollutant, "value" AS "Value", flag AS "Flag" FROM observation
        WHERE flag > 0 AND $timeFilter ORDER BY time DESC LIMIT 500"""
    flag_labels = {flag: (flag.name.lower().replace("_", " "), WARNING_COLOUR) for flag in QualityFlag}
    age_thresholds = builders.make_thresholds("text", (MAX_FEED_LAG_HOURS + 1, WARNING_COLOUR)).build()
    description = "Hours since the newest usable reading; hours missing and flagged of the last 24."
    return [
        _make_history_panel("Feed age", "Hours since each feed's newest data.", "max(age)", "feed", "feed")
        .unit(HOURS_UNIT)
        .no_value("No feeds"),
        _make_history_panel(
            "Age of readings", "At the station furthest behind.", "max(age)", "quality", "pollutant"
        ).unit(HOURS_UNIT),
        _make_history_panel(
            "Flagged in 24 hours", "At the station with the most.", "max(flagged)", "quality", "pollutant"
        ),
        builders.make_table_panel("Stations", description, station_query, 12, sort_column="Age").override_by_name(
            "Age", make_overrides(unit=HOURS_UNIT, thresholds=age_thresholds, custom_cellOptions={"type": "color-text"})
        ),
        builders.make_table_panel(
            "Flagged readings", "The newest 500. No forecast uses them.", flagged_query, 12, time_column="Hour"
        )
        .no_value("None")
        .override_by_name("Flag", builders.make_code_overrides(flag_labels)),
    ]


def _make_service_panels() -> list:
    tick_query = f'SELECT max(tick_seconds) AS "Tick" FROM service WHERE $timeFilter {GROUP_BY_INTERVAL} fill(null)'
    return [
        builders.make_time_series_panel(
            "Tick time", "From the inbox to the committed forecast.", tick_query, width=8
        ).unit("s"),
        _make_history_panel(
            "Outbox: waiting", "Entries that are still to be sent.", "max(waiting)", "outbox", "channel"
        ),
        _make_history_panel(
            "Outbox: refused", "Entries that a channel will never take.", "max(refused)", "outbox", "channel"
        ),
        _make_history_panel(
            "Model age", "Since the end of its training data.", "max(model_age)", "issue", "region"
        ).unit("h"),
        _make_history_panel("Weather run age", "Of the newest run used.", "max(nwp_age)", "issue", "region").unit(
            HOURS_UNIT
        ),
        _make_history_panel("Hours with weather", "Of the 72 forecast.", "min(nwp_hours)", "issue", "region").unit(
            HOURS_UNIT
        ),
    ]
