"""The Tomorrow dashboard: the current forecast, by station and zone."""

from typing import get_args

import builders
from builders import (
    CONCENTRATION_UNIT,
    CRITICAL_COLOUR,
    GROUP_BY_INTERVAL,
    LATEST_ROW_CLAUSE,
    NOT_STALE_CONDITION,
    OK_COLOUR,
    UNKNOWN_COLOUR,
    WARNING_COLOUR,
    make_code_overrides,
    make_overrides,
    match_variables,
)
from grafana_foundation_sdk.builders import common, dashboard, geomap
from grafana_foundation_sdk.models import common as common_models
from grafana_foundation_sdk.models import dashboard as dashboard_models

from smogcast.models.alerts.assessment import FORECAST_DAYS, Outcome
from smogcast.models.alerts.rules import THRESHOLD_KINDS, ThresholdKind
from smogcast.models.bulletins.records import LEVELS
from smogcast.models.core.quality_control import MAX_FEED_LAG_HOURS
from smogcast.state.influx.schema import WITHDRAWN_SENTINEL

OUTCOME_COLOURS = (OK_COLOUR, OK_COLOUR, UNKNOWN_COLOUR, WARNING_COLOUR, CRITICAL_COLOUR)
SEVERITY_COLOURS = ("text", "yellow", WARNING_COLOUR, CRITICAL_COLOUR, "dark-red")
OUTCOME_LABELS = {outcome: (outcome.label, colour) for outcome, colour in zip(Outcome, OUTCOME_COLOURS, strict=True)}
SEVERITY_LABELS = dict(enumerate(zip(("-", *get_args(ThresholdKind)), SEVERITY_COLOURS, strict=True)))
LEVEL_LABELS = dict(enumerate(zip(LEVELS, (OK_COLOUR, UNKNOWN_COLOUR, *SEVERITY_COLOURS[1:]), strict=True)))
DAY_CONDITION = f"{match_variables('pollutant', 'day')} AND {NOT_STALE_CONDITION}"
NO_FORECAST_TEXT = "No current forecast"
PROBABILITY_OVERRIDES = make_overrides(
    unit="percentunit",
    decimals=0,
    min=0,
    max=1,
    color=builders.make_fixed_colour(WARNING_COLOUR),
    custom_cellOptions={"type": "gauge", "mode": "basic", "valueDisplayMode": "text"},
)


def build_dashboard() -> dashboard.Dashboard:
    station_variable = (
        builders.make_station_variable()
        .multi(True)
        .include_all(True)
        .current(dashboard_models.VariableOption(True, "All", "$__all"))
    )
    return builders.make_dashboard(
        "Tomorrow",
        "Model guidance on whether a threshold will be broken, where, and how sure that is.",
        "now-2d",
        "now+3d",
        [
            builders.make_pollutant_variable(),
            builders.make_choice_variable("day", list(FORECAST_DAYS), "tomorrow"),
            station_variable,
        ],
        [
            builders.make_freshness_panel(),
            *_make_summary_panels(),
            _make_map_panel(),
            _make_station_table(),
            _make_zone_table(),
            _make_probability_panel(),
            _make_place_table(),
            "Published",
            _make_bulletin_table(),
            "Hour by hour",
            _make_station_fan_panel(),
        ],
    ).annotation(builders.make_alert_annotation())


def _make_summary_panels() -> list:
    def make_max_query(field: str) -> str:
        return f'SELECT max(x) FROM (SELECT last("{field}") AS x FROM daily WHERE {DAY_CONDITION} GROUP BY station)'

    outcome_description = (
        "The worst of the stations, each against its lowest threshold. Unknown means that data is missing."
    )
    age_thresholds = builders.make_thresholds("text", (MAX_FEED_LAG_HOURS + 1, UNKNOWN_COLOUR))
    return [
        builders.make_stat_panel("Threshold, $day", outcome_description, make_max_query("outcome")).mappings(
            builders.make_value_mappings(OUTCOME_LABELS)
        ),
        builders.make_stat_panel("Highest chance", "At any one station.", make_max_query("chance"))
        .unit("percentunit")
        .decimals(0),
        builders.make_stat_panel("Oldest readings", "Of the station furthest behind.", make_max_query("age"))
        .unit("suffix: h")
        .thresholds(age_thresholds),
    ]


def _make_map_panel() -> geomap.Panel:
    queries = [
        builders.make_table_query(f"""SELECT "name" AS "Name", outcome AS "Outlook", chance AS "Chance",
            "value" AS "Value", latitude, longitude FROM {measurement} WHERE {DAY_CONDITION}
            GROUP BY {tag} {LATEST_ROW_CLAUSE}""")
        for measurement, tag in (("daily", "station"), ("place", "place"))
    ]
    marker = {
        "symbol": {"mode": "fixed", "fixed": "img/icons/marker/circle.svg"},
        "color": {"field": "Outlook", "fixed": UNKNOWN_COLOUR},
        "size": {"field": "Chance", "fixed": 8, "min": 7, "max": 18},
        "opacity": 0.8,
        "text": {"mode": "field", "field": "Name", "fixed": ""},
        "textConfig": {"fontSize": 12, "offsetY": -22},
    }
    geometry = common.FrameGeometrySource().mode(common_models.FrameGeometrySourceMode.COORDS)
    place_marker = marker | {"symbol": {"mode": "fixed", "fixed": "img/icons/marker/square.svg"}}
    layers = [
        common.MapLayerOptions()
        .type("markers")
        .name(name)
        .config({"style": style, "showLegend": False})
        .filter_data({"id": "byRefId", "options": query_id})
        .location(geometry.latitude("latitude").longitude("longitude"))
        .tooltip(True)
        for name, style, query_id in (("Stations", marker, "A"), ("Places", place_marker, "B"))
    ]
    description = (
        "Green: not expected. Purple: unknown. Orange: expected. Red: exceeded. Size shows the chance."
        " Circles are stations, and squares are places, where background air is interpolated."
    )
    return (
        builders.make_panel(geomap, "Map, $day", description, 9, 11, *queries)
        .thresholds(builders.make_thresholds(UNKNOWN_COLOUR))
        .basemap(common.MapLayerOptions().type("default").name("Background"))
        .layers(layers)
        .view(geomap.MapViewConfig().id("fit").zoom(12).padding(20))
        .controls(geomap.ControlsOptions().show_zoom(True).show_attribution(True))
        .override_by_name("Outlook", make_overrides(mappings=builders.make_value_mappings(OUTCOME_LABELS)))
        .override_by_name("Chance", make_overrides(unit="percentunit", decimals=0, min=0, max=1))
        .override_by_name("Value", make_overrides(unit=CONCENTRATION_UNIT, decimals=0))
    )


def _make_station_table() -> object:
    chance_columns = ", ".join(f'{kind}_chance AS "{kind.capitalize()}"' for kind in THRESHOLD_KINDS)
    query = f"""SELECT "name" AS "Name", "start" * 1000 + 43200000 AS "Date", "value" AS "Value", value_q10 AS "10%",
        value_q90 AS "90%", statistic AS "Statistic", peak_time * 1000 AS "Peak", {chance_columns},
        not_counted AS "Does not count for", outcome AS "Outlook", worst AS "Gravest", age AS "Data age"
        FROM daily WHERE {DAY_CONDITION} GROUP BY station {LATEST_ROW_CLAUSE}"""
    description = (
        "Model guidance: the legal statistic in µg/m³ with its 80% range, and the chance of each kind of threshold."
        " Outlook refers to the station's lowest threshold. Gravest is the gravest kind that is expected to be broken."
    )
    table = (
        builders.make_table_panel("Stations by risk, $day", description, query, 15, sort_column="Value")
        .decimals(0)
        .no_value(NO_FORECAST_TEXT)
        .override_by_field_type("number", make_overrides(noValue="-"))
        .override_by_field_type("string", make_overrides(noValue="-"))
        .override_by_name("station", builders.HIDDEN_OVERRIDES)
        .override_by_name("Name", make_overrides(custom_minWidth=160))
        .override_by_name("Date", make_overrides(unit="time:ddd D MMM", custom_minWidth=100))
        .override_by_name("Peak", make_overrides(unit="time:HH:mm"))
        .override_by_name("Outlook", [*make_code_overrides(OUTCOME_LABELS), *make_overrides(custom_minWidth=110)])
        .override_by_name("Gravest", make_code_overrides(SEVERITY_LABELS))
        .override_by_name("Data age", make_overrides(unit="suffix: h"))
    )
    for kind in THRESHOLD_KINDS:
        table.override_by_name(kind.capitalize(), PROBABILITY_OVERRIDES)
    return table


def _make_zone_table() -> object:
    query = f"""SELECT threshold AS "Threshold", peak AS "Peak", chance AS "Chance", outcome AS "Outlook"
        FROM zone_chance WHERE {DAY_CONDITION} GROUP BY zone, rule {LATEST_ROW_CLAUSE}"""
    description = (
        "Every rule in force. The chance is that of a breach at any station that counts."
        " Peak is the highest mean over the rule's period, in µg/m³."
    )
    return (
        builders.make_table_panel("Zones and rules, $day", description, query, 12, sort_column="Chance")
        .height(9)
        .decimals(0)
        .no_value(NO_FORECAST_TEXT)
        .override_by_field_type("number", make_overrides(noValue="-"))
        .override_by_name("Chance", PROBABILITY_OVERRIDES)
        .override_by_name("Outlook", make_code_overrides(OUTCOME_LABELS))
    )


def _make_place_table() -> object:
    query = f"""SELECT "value" AS "Value", value_q10 AS "10%", value_q90 AS "90%", threshold AS "Threshold",
        chance AS "Chance", outcome AS "Outlook" FROM place WHERE {DAY_CONDITION} GROUP BY place {LATEST_ROW_CLAUSE}"""
    description = (
        "Background air at the places of the settings, interpolated between the stations: the legal statistic in µg/m³"
        " with its 80% range, and the chance of breaking the lowest threshold."
    )
    return (
        builders.make_table_panel("Places, $day", description, query, 24, sort_column="Value")
        .height(7)
        .decimals(0)
        .no_value("No places, or no current forecast")
        .override_by_field_type("number", make_overrides(noValue="-"))
        .override_by_name("Chance", PROBABILITY_OVERRIDES)
        .override_by_name("Outlook", make_code_overrides(OUTCOME_LABELS))
    )


def _make_bulletin_table() -> object:
    query = f"""SELECT "date" AS "Date", "value" AS "Value", statistic AS "Statistic", "level" AS "Level",
        source AS "Source", guidance_value AS "Guidance", guidance_level AS "Guidance level", automatic AS "Issued",
        exercise AS "Exercise" FROM published WHERE {match_variables("pollutant")} AND time > now()
        AND time < now() + 3d GROUP BY zone, "day" {LATEST_ROW_CLAUSE}"""
    description = "What the public was told, in µg/m³, beside the guidance of that time. Other panels show guidance."
    level_overrides = make_code_overrides(LEVEL_LABELS)
    value_overrides = make_code_overrides({int(WITHDRAWN_SENTINEL): ("-", "text")})
    return (
        builders.make_table_panel("The current bulletin", description, query, 24, sort_column="Level")
        .decimals(0)
        .no_value("No current bulletin")
        .override_by_name("day", builders.HIDDEN_OVERRIDES)
        .override_by_name("Value", value_overrides)
        .override_by_name("Guidance", value_overrides)
        .override_by_name("Level", level_overrides)
        .override_by_name("Guidance level", level_overrides)
        .override_by_name("Issued", make_code_overrides({0: ("signed", "text"), 1: ("automatic", WARNING_COLOUR)}))
        .override_by_name("Exercise", make_code_overrides({0: ("no", "text"), 1: ("yes", UNKNOWN_COLOUR)}))
    )


def _make_probability_panel() -> object:
    query = f"""SELECT max(chance) FROM zone_chance
        WHERE {match_variables("pollutant", "day")} AND $timeFilter {GROUP_BY_INTERVAL}, rule"""
    description = "The highest chance in any zone, as each issue saw it. The day meant moves on at midnight."
    builder = builders.make_time_series_panel(
        "How the chance for $day has moved", description, builders.InfluxQuery(query, "$tag_rule")
    )
    return builder.unit("percentunit").min(0).max(1).time_from("2d").hide_time_override(True)


def _make_station_fan_panel() -> object:
    series_condition = match_variables("station", "pollutant")
    threshold_columns = ", ".join(f'last({kind}_threshold) AS "{kind.capitalize()}"' for kind in THRESHOLD_KINDS)
    threshold_query = f"""SELECT {threshold_columns} FROM daily
        WHERE {series_condition} AND "day" = 'tomorrow' AND $timeFilter {GROUP_BY_INTERVAL} fill(previous)"""
    description = "The newest forecast with its 80% range. Dashed lines are the legal levels, some for daily means."
    dashed_overrides = make_overrides(
        custom_lineWidth=1,
        custom_lineStyle={"fill": "dash", "dash": [10, 10]},
    )
    builder = builders.make_fan_panel(
        "$station",
        description,
        f"forecast WHERE {series_condition} AND {NOT_STALE_CONDITION} AND $timeFilter",
        threshold_query,
    )
    for kind, colour in zip(THRESHOLD_KINDS, SEVERITY_COLOURS[1:], strict=True):
        colour_overrides = make_overrides(color=builders.make_fixed_colour(colour))
        builder.override_by_name(kind.capitalize(), [*dashed_overrides, *colour_overrides])
    return builder.span(24).repeat("station").repeat_direction("h").max_per_row(2)
