"""The Models dashboard: baselines, coefficients, blend weights, lags and EOF modes."""

import builders
from builders import GROUP_BY_INTERVAL, LATEST_ROW_CLAUSE, InfluxQuery, make_overrides, match_variables
from grafana_foundation_sdk.builders import common, dashboard
from grafana_foundation_sdk.models.common import StackingMode

from smogcast.models.core.horizon import LEAD_BANDS
from smogcast.models.eof.tracking import REPORTED_MODE_COUNT

STATION_FILTER = f"WHERE {match_variables('station', 'pollutant')} AND $timeFilter"
REGION_FILTER = f"WHERE {match_variables('region', 'pollutant')} AND $timeFilter"
POLLUTANT_FILTER = f"WHERE {match_variables('pollutant')} AND $timeFilter"


def build_dashboard() -> dashboard.Dashboard:
    region_variable = builders.make_query_variable("region", 'SHOW TAG VALUES FROM issue WITH KEY = "region"')
    return builders.make_dashboard(
        "Models",
        "Baselines, Kramers-Moyal coefficients, blend weights, chosen lags and EOF modes.",
        "now-14d",
        "now",
        [builders.make_pollutant_variable(), builders.make_station_variable(), region_variable],
        [
            _make_baseline_panel(),
            "Drift and diffusion",
            *_make_kramers_moyal_panels(),
            "Blend and lags",
            *_make_blend_panels(),
            "Regional modes",
            *_make_eof_panels(),
        ],
    )


def _make_baseline_panel() -> object:
    query = f'SELECT mean(seasonal) AS "Seasonal", mean(daily) AS "With the daily cycle" FROM baseline {STATION_FILTER}'
    description = "What is normal for the season and the hour. The members forecast the departure from it."
    return builders.make_observation_panel(
        "$station: baselines", description, f"{query} {GROUP_BY_INTERVAL} fill(none)", width=24
    )


def _make_kramers_moyal_panels() -> list:
    def make_history_panel(title: str, description: str, field: str) -> object:
        query = f'SELECT mean({field}) AS "{title}" FROM km {STATION_FILTER} {GROUP_BY_INTERVAL} fill(none)'
        return builders.make_time_series_panel(f"$station: {title.lower()}", description, query).decimals(3)

    station_query = f"""SELECT 1 / decay_rate AS "Memory, h", drift_slope AS "Drift slope", diffusion AS "Diffusion",
        diffusion_slope AS "Its slope", diffusion_curvature AS "Its curvature" FROM km {POLLUTANT_FILTER}"""
    pair_query = f"""SELECT partner AS "Partner", drift_11 AS "Own drift", drift_12 AS "From partner",
        diffusion_12 AS "Shared diffusion", angle AS "Angle, rad" FROM km_pair {POLLUTANT_FILTER}"""
    latest_by_station = f" GROUP BY station {LATEST_ROW_CLAUSE}"
    return [
        make_history_panel("Decay rate", "How fast a departure from normal fades, per hour.", "decay_rate"),
        make_history_panel(
            "Diffusion", "Half the variance that an hour adds to the log anomaly, at normal levels.", "diffusion"
        ),
        builders.make_table_panel(
            "Stations", "The newest coefficients of the log anomaly.", station_query + latest_by_station, 12
        ).decimals(3),
        builders.make_table_panel(
            "Pairs", "Each station with the partner it is coupled to.", pair_query + latest_by_station, 12
        ).decimals(3),
    ]


def _make_blend_panels() -> list:
    def make_weight_panel(band: str) -> object:
        query = f"SELECT mean(weight) FROM weight {REGION_FILTER} AND lead = '{band}'"
        query += f" {GROUP_BY_INTERVAL}, member fill(none)"
        description = "Each member's share of the blend, learned from past errors."
        builder = builders.make_time_series_panel(
            f"Weights, {band} h", description, InfluxQuery(query, "$tag_member"), width=6
        ).fill_opacity(70)
        return builder.unit("percentunit").line_width(0).stacking(common.StackingConfig().mode(StackingMode.NORMAL))

    lag_query = InfluxQuery(f"SELECT last(hours) FROM lag {REGION_FILTER} GROUP BY predictor", "$tag_predictor")
    description = "How many hours the forest delays each predictor, as the newest training chose."
    return [
        *map(make_weight_panel, LEAD_BANDS),
        builders.make_bar_panel("Chosen lags", description, lag_query, 24).height(9).unit("suffix: h").decimals(0),
    ]


def _make_eof_panels() -> list:
    variance_query = InfluxQuery(
        f"SELECT mean(explained) FROM eof_mode {REGION_FILTER} {GROUP_BY_INTERVAL}, mode fill(none)", "Mode $tag_mode"
    )
    share_query = (
        f'SELECT mean(regional_share) AS "Regional" FROM eof_region {REGION_FILTER} {GROUP_BY_INTERVAL} fill(none)'
    )
    gauge_overrides = make_overrides(
        custom_cellOptions={"type": "gauge", "mode": "basic"}, color=builders.make_fixed_colour(builders.PRIMARY_COLOUR)
    )

    def make_pattern_panel(mode: int) -> object:
        query = f"""SELECT loading AS "Loading" FROM eof_pattern {POLLUTANT_FILTER} AND mode = '{mode}'
            GROUP BY station {LATEST_ROW_CLAUSE}"""
        description = "Stations of one region whose loadings have the same sign move together in this mode."
        builder = builders.make_table_panel(
            f"Pattern of mode {mode}", description, query, 24 // REPORTED_MODE_COUNT, sort_column="Loading"
        )
        return builder.decimals(2).override_by_name("Loading", gauge_overrides)

    return [
        builders.make_time_series_panel("Variance explained", "By each of the leading EOFs.", variance_query).unit(
            "percentunit"
        ),
        builders.make_time_series_panel(
            "Regional share", "Of the last day's anomaly; the rest is local.", share_query
        ).unit("percentunit"),
        *map(make_pattern_panel, range(1, REPORTED_MODE_COUNT + 1)),
    ]
