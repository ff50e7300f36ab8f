"""What the dashboards share: the data source, InfluxQL fragments, and a builder for each type of panel."""

import re
from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, dashboard, stat, table, timeseries
from grafana_foundation_sdk.models import common as common_models
from grafana_foundation_sdk.models import dashboard as dashboard_models

from smogcast.pipelines.health.checks import GRACE_PERIOD, TICK_MINUTE

DATA_SOURCE_REF = common_models.DataSourceRef("influxdb", "smogcast")
CONCENTRATION_UNIT = "conμgm3"
OK_COLOUR = "green"
UNKNOWN_COLOUR = "purple"
WARNING_COLOUR = "orange"
CRITICAL_COLOUR = "red"
PRIMARY_COLOUR = "blue"
HIDDEN_OVERRIDES = [dashboard_models.DynamicConfigValue("custom.hideFrom.viz", True)]

STALE_MINUTES = 60 + TICK_MINUTE + int(GRACE_PERIOD.total_seconds()) // 60
"""The time from an issue hour until the health check reports that issue as stale."""
NOT_STALE_CONDITION = f"time > now() - {STALE_MINUTES}m"
"""Leaves a panel empty if the forecast is stale, so that it cannot be mistaken for an all-clear."""
LATEST_ROW_CLAUSE = "ORDER BY time DESC LIMIT 1"
GROUP_BY_INTERVAL = "GROUP BY time($__interval)"
MONITORED_DAYS = 7
"""How long a region without new issues triggers the alert. After that, it counts as retired."""
FRESHNESS_QUERY = (
    f"SELECT moving_average(count(issued), {STALE_MINUTES // 10}) AS arriving FROM issue"
    f" WHERE time > now() - {MONITORED_DAYS}d AND time <= now() GROUP BY time(10m), region fill(0)"
)
"""By region, a series that is zero while the forecast is stale. InfluxQL cannot subtract a field from the time."""


def match_variables(*variables: str) -> str:
    """Return a condition that each tag equals the dashboard variable of the same name.

    The `singlequote` format escapes quotes, and tag values contain no backslash.
    """
    return " AND ".join(f'"{name}" = ${{{name}:singlequote}}' for name in variables)


class InfluxQuery:
    """A builder for an InfluxQL query, which the SDK lacks."""

    def __init__(self, text: str, alias: str = "$col", **options: object) -> None:
        text = " ".join(text.split())
        self.target = {"query": text, "rawQuery": True, "resultFormat": "time_series", "alias": alias, **options}

    def build(self) -> Any:
        return {"datasource": DATA_SOURCE_REF, **self.target}


def make_dashboard(
    name: str, description: str, start: str, end: str, variables: list, content: list
) -> dashboard.Dashboard:
    """Lay out `content`: panels fill lines of 24 columns, and a string starts a row with that title."""
    dashboard_links = dashboard.DashboardLink("").type(dashboard_models.DashboardLinkType.DASHBOARDS).tags(["smogcast"])
    builder = (
        dashboard.Dashboard(name).uid(f"smogcast-{name.lower()}").description(description).tags(["smogcast"]).readonly()
    )
    builder.time(start, end).refresh("5m").tooltip(dashboard_models.DashboardCursorSync.CROSSHAIR).link(
        dashboard_links
    ).variables(variables)
    for panel_id, item in enumerate(content, 1):
        if isinstance(item, str):
            builder.with_row(dashboard.Row(item).id(panel_id))
        else:
            builder.with_panel(item.id(panel_id))
    return builder


def make_query_variable(name: str, query: str) -> dashboard.QueryVariable:
    builder = dashboard.QueryVariable(name).label(name.capitalize()).datasource(DATA_SOURCE_REF).query(query)
    builder.refresh(dashboard_models.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(
        dashboard_models.VariableSort.ALPHABETICAL_ASC
    )
    return builder.allow_custom_value(False)


def make_choice_variable(name: str, values: list[str], default: str) -> dashboard.CustomVariable:
    options = [dashboard_models.VariableOption(value == default, value, value) for value in values]
    builder = dashboard.CustomVariable(name).label(name.capitalize()).values(",".join(values)).options(options)
    return builder.current(options[values.index(default)]).allow_custom_value(False)


def make_pollutant_variable() -> dashboard.QueryVariable:
    builder = make_query_variable("pollutant", 'SHOW TAG VALUES FROM forecast WITH KEY = "pollutant"')
    return builder.current(dashboard_models.VariableOption(True, "pm10", "pm10"))


def make_station_variable() -> dashboard.QueryVariable:
    """Return a variable that displays a station's name, and whose value is its id."""
    query = f"SELECT last(label) FROM station WHERE {match_variables('pollutant')} AND $timeFilter GROUP BY station"
    return make_query_variable("station", query).regex(r"/^(?<text>.*) \\ (?<value>[^\\]*)$/")


def make_alert_annotation() -> dashboard.AnnotationQuery:
    text = f"SELECT text, zone FROM alert WHERE {match_variables('pollutant')} AND $timeFilter"
    query = InfluxQuery(text, "", refId="A", fromAnnotations=True, textColumn="text", tagsColumn="zone")
    return (
        dashboard.AnnotationQuery()
        .name("Alerts")
        .datasource(DATA_SOURCE_REF)
        .enable(True)
        .icon_color(CRITICAL_COLOUR)
        .target(query)
    )


def make_thresholds(base_colour: str, *later_steps: tuple[float, str]) -> dashboard.ThresholdsConfig:
    """Return thresholds that start at `base_colour`. Each of `later_steps` is a lower bound and its colour."""
    thresholds = [
        dashboard_models.Threshold(None, base_colour),
        *(dashboard_models.Threshold(*step) for step in later_steps),
    ]
    return dashboard.ThresholdsConfig().mode(dashboard_models.ThresholdsMode.ABSOLUTE).steps(thresholds)


def make_value_mappings(labels_by_code: dict[int, tuple[str, str]]) -> list:
    """Map each code to a label and a colour."""
    return [
        dashboard_models.ValueMap(
            {
                str(int(code)): dashboard_models.ValueMappingResult(*label_and_colour)
                for code, label_and_colour in labels_by_code.items()
            }
        )
    ]


def make_overrides(**properties: object) -> list[dashboard_models.DynamicConfigValue]:
    """Return field overrides. The keyword `custom_x` sets the property `custom.x`."""
    return [dashboard_models.DynamicConfigValue(key.replace("_", "."), value) for key, value in properties.items()]


def make_fixed_colour(colour: str) -> dict[str, str]:
    return {"mode": "fixed", "fixedColor": colour}


def make_code_overrides(labels_by_code: dict[int, tuple[str, str]]) -> list[dashboard_models.DynamicConfigValue]:
    return make_overrides(mappings=make_value_mappings(labels_by_code), custom_cellOptions={"type": "color-text"})


def make_panel(
    panel_module: Any, title: str, description: str, width: int, height: int, *queries: str | InfluxQuery
) -> Any:
    builder = (
        panel_module.Panel()
        .title(title)
        .description(description)
        .span(width)
        .height(height)
        .datasource(DATA_SOURCE_REF)
    )
    for ref_id, query in zip("ABCDEF", queries, strict=False):
        query = InfluxQuery(query) if isinstance(query, str) else query
        query.target["refId"] = ref_id
        builder.with_target(query)
    return builder


def make_stat_panel(title: str, description: str, query: str, width: int = 6) -> stat.Panel:
    """Return a panel that shows one number or label."""
    builder = (
        make_panel(stat, title, description, width, 4, query)
        .graph_mode(common_models.BigValueGraphMode.NONE)
        .no_value("unknown")
    )
    return builder.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"])).thresholds(make_thresholds("text"))


def make_bar_panel(title: str, description: str, query: InfluxQuery, width: int = 6) -> bargauge.Panel:
    builder = make_panel(bargauge, title, description, width, 7, query).orientation(
        common_models.VizOrientation.HORIZONTAL
    )
    builder.display_mode(common_models.BarGaugeDisplayMode.BASIC).thresholds(make_thresholds(PRIMARY_COLOUR)).min(0)
    return builder.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))


def make_time_series_panel(
    title: str, description: str, *queries: str | InfluxQuery, width: int = 12
) -> timeseries.Panel:
    builder = (
        make_panel(timeseries, title, description, width, 9, *queries).interval("1h").line_width(2).axis_soft_min(0)
    )
    legend = common.VizLegendOptions().show_legend(True).display_mode(common_models.LegendDisplayMode.LIST)
    tooltip = (
        common.VizTooltipOptions().mode(common_models.TooltipDisplayMode.MULTI).sort(common_models.SortOrder.DESCENDING)
    )
    return builder.legend(legend.placement(common_models.LegendPlacement.BOTTOM)).tooltip(tooltip)


def make_observation_panel(
    title: str, description: str, *queries: str | InfluxQuery, width: int = 12
) -> timeseries.Panel:
    """Return a time series panel of `queries` and the selected station's usable readings."""
    where = f"{match_variables('station', 'pollutant')} AND flag = 0 AND $timeFilter"
    measured_query = f'SELECT mean("value") AS "Measured" FROM observation WHERE {where} {GROUP_BY_INTERVAL} fill(null)'
    builder = (
        make_time_series_panel(title, description, *queries, measured_query, width=width)
        .unit(CONCENTRATION_UNIT)
        .decimals(0)
    )
    return builder.override_by_name("Measured", make_overrides(color=make_fixed_colour("text")))


def make_fan_panel(title: str, description: str, source: str, *extra_queries: str, width: int = 12) -> timeseries.Panel:
    """Return a fan chart. `source` is the text after FROM: a forecast measurement and its conditions."""
    quantile_query = f'SELECT q90 AS "90%", "mean" AS "Forecast", q10 AS "10%" FROM {source}'
    edge_properties = {"color": make_fixed_colour(PRIMARY_COLOUR), "custom_lineWidth": 0, "custom_showPoints": "never"}
    return (
        make_observation_panel(title, description, quantile_query, *extra_queries, width=width)
        .insert_nulls(3_600_000 * 12)
        .override_by_name("90%", make_overrides(**edge_properties, custom_fillBelowTo="10%", custom_fillOpacity=25))
        .override_by_name("10%", make_overrides(**edge_properties))
        .override_by_name("Forecast", make_overrides(color=make_fixed_colour(PRIMARY_COLOUR)))
    )


def make_table_query(text: str) -> InfluxQuery:
    return InfluxQuery(text, "", resultFormat="table")


def make_table_panel(
    title: str, description: str, query: str, width: int, sort_column: str = "", time_column: str = ""
) -> table.Panel:
    """Return a table in descending order of `sort_column`. The time is shown only if `time_column` names it."""
    builder = (
        make_panel(table, title, description, width, 11, make_table_query(query))
        .filterable(True)
        .min_width(70)
        .thresholds(make_thresholds("text"))
    )
    builder.override_by_name("Time", make_overrides(displayName=time_column) if time_column else HIDDEN_OVERRIDES)
    sort_fields = [common.TableSortByFieldState().display_name(sort_column).desc(True)] if sort_column else []
    if tags := re.search(r"GROUP BY (\w+(?:, \w+)+)", query):
        builder.with_transformation(_make_column_order(tags[1].split(", ")))
    return builder.sort_by(sort_fields)


def _make_column_order(column_names: list[str]) -> dashboard_models.DataTransformerConfig:
    """Put these columns first. Grafana returns the tags of a GROUP BY in another order at each refresh."""
    indices = {name: index for index, name in enumerate(column_names)}
    return dashboard_models.DataTransformerConfig("organize", options={"indexByName": indices})


def make_freshness_panel() -> stat.Panel:
    query = f"SELECT min(latest) FROM (SELECT last(arriving) AS latest FROM ({FRESHNESS_QUERY}) GROUP BY region)"
    fresh_mapping = dashboard_models.RangeMap(
        dashboard_models.DashboardRangeMapOptions(0.01, 9, dashboard_models.ValueMappingResult("Current", OK_COLOUR))
    )
    builder = make_stat_panel(
        "Forecast", f"Stale once any region's newest issue is {STALE_MINUTES} minutes old.", query
    )
    builder.mappings([fresh_mapping, *make_value_mappings({0: ("STALE", CRITICAL_COLOUR)})]).no_value(
        "STALE"
    ).thresholds(make_thresholds(CRITICAL_COLOUR))
    return builder.color_mode(common_models.BigValueColorMode.BACKGROUND)
