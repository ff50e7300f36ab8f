"""The Skill dashboard: bulletins verified against measurements."""

import builders
from builders import (
    CONCENTRATION_UNIT,
    CRITICAL_COLOUR,
    OK_COLOUR,
    WARNING_COLOUR,
    InfluxQuery,
    make_overrides,
    match_variables,
)
from grafana_foundation_sdk.builders import dashboard

from smogcast.models.core.horizon import LEAD_BANDS
from smogcast.models.verification.sums import BASELINE_NAMES, BLEND_NAME

SCORE_EXPRESSIONS = {
    "CRPS": "sum(loss) / sum(n)",
    "RMSE": "sqrt(sum(squares) / sum(n))",
    "Bias": "sum(excess) / sum(n)",
    "Coverage": "sum(covered) / sum(n)",
    **{f"Against {name}": f"1 - sum(loss) / sum({name})" for name in BASELINE_NAMES},
}
"""Scores pooled over bulletins, each weighted by its count of scored hours."""
SUM_COLUMNS = ", ".join(
    [
        "hours AS n, crps * hours AS loss, rmse * rmse * hours AS squares, bias * hours AS excess",
        "cover80 * hours AS covered",
        *(f"crps * hours / (1 - skill_{name}) AS {name}" for name in BASELINE_NAMES),
    ]
)
COVERAGE_THRESHOLDS = builders.make_thresholds(WARNING_COLOUR, (0.7, OK_COLOUR), (0.9, WARNING_COLOUR))
CRPS_DESCRIPTION = "The continuous ranked probability score: the mean error of the whole distribution. Lower is better."
COVERAGE_DESCRIPTION = "The share of hours inside the 80% range. It should be near 80%."


def make_pooled_score_query(names: list[str], where: str, group_by: str = "", measurement: str = "skill") -> str:
    scores = ", ".join(f'{SCORE_EXPRESSIONS[name]} AS "{name}"' for name in names)
    conditions = f"{match_variables('pollutant')} AND {where} AND hours > 0 AND $timeFilter"
    sums_query = f"SELECT {SUM_COLUMNS} FROM {measurement} WHERE {conditions}"
    query = f"SELECT {scores} FROM ({sums_query} GROUP BY *) WHERE $timeFilter"
    return f"{query} GROUP BY {group_by}" if group_by else query


def build_dashboard() -> dashboard.Dashboard:
    return builders.make_dashboard(
        "Skill",
        "What the bulletins said against what happened.",
        "now-14d",
        "now",
        [
            builders.make_pollutant_variable(),
            builders.make_choice_variable("lead", list(LEAD_BANDS), "25-48").label("Hours ahead"),
            builders.make_station_variable(),
        ],
        [
            *_make_summary_panels(),
            *_make_comparison_panels(),
            "By member and lead",
            *_make_lead_band_panels(),
            "By bulletin and station",
            *_make_detail_panels(),
        ],
    ).annotation(builders.make_alert_annotation())


def _make_summary_panels() -> list:
    def make_blend_panel(title: str, description: str, score: str) -> object:
        return builders.make_stat_panel(
            f"{title}, $lead h",
            description,
            make_pooled_score_query([score], f"{match_variables('lead')} AND member = '{BLEND_NAME}'"),
        )

    return [
        *(
            make_blend_panel(
                f"Better than {name}", f"The share of the CRPS of {name} that the forecast saves.", f"Against {name}"
            )
            .unit("percentunit")
            .decimals(0)
            .thresholds(builders.make_thresholds(CRITICAL_COLOUR, (0, OK_COLOUR)))
            for name in BASELINE_NAMES
        ),
        make_blend_panel("Inside the 80% range", COVERAGE_DESCRIPTION, "Coverage")
        .unit("percentunit")
        .decimals(0)
        .thresholds(COVERAGE_THRESHOLDS),
        make_blend_panel("Bias", "Forecast minus measured.", "Bias").unit(CONCENTRATION_UNIT).decimals(1),
    ]


def _make_comparison_panels() -> list:
    where = f"WHERE {match_variables('station', 'pollutant')} AND days_ahead = '1' AND $timeFilter"
    description = "Each day as the bulletin of the day before forecast it."
    return [
        builders.make_fan_panel("$station: the bulletin against measurements", description, f"bulletin {where}"),
        builders.make_observation_panel(
            "$station: each member", description, f"SELECT *::field FROM member {where}"
        ).line_width(1),
    ]


def _make_lead_band_panels() -> list:
    def make_member_panel(title: str, description: str, score: str, band: str) -> object:
        query = InfluxQuery(make_pooled_score_query([score], f"lead = '{band}'", "member"), "$tag_member")
        return builders.make_bar_panel(f"{title}, {band} h", description, query)

    return [
        *(
            make_member_panel("CRPS", CRPS_DESCRIPTION, "CRPS", band).unit(CONCENTRATION_UNIT).decimals(1)
            for band in LEAD_BANDS
        ),
        *(
            make_member_panel("Coverage", COVERAGE_DESCRIPTION, "Coverage", band)
            .unit("percentunit")
            .decimals(0)
            .max(1)
            .thresholds(COVERAGE_THRESHOLDS)
            for band in LEAD_BANDS
        ),
    ]


def _make_detail_panels() -> list:
    daily_query = InfluxQuery(
        make_pooled_score_query(["CRPS"], match_variables("lead"), "time(1d), member"), "$tag_member"
    )
    station_query = make_pooled_score_query(
        list(SCORE_EXPRESSIONS), match_variables("lead"), "station", "station_skill"
    )
    return [
        builders.make_time_series_panel("CRPS of each bulletin, $lead h", CRPS_DESCRIPTION, daily_query)
        .height(11)
        .unit(CONCENTRATION_UNIT)
        .line_width(1)
        .override_by_name(BLEND_NAME, make_overrides(custom_lineWidth=4)),
        builders.make_table_panel(
            "Stations, $lead h", "The blend's scores; errors are in µg/m³.", station_query, 12, sort_column="CRPS"
        )
        .decimals(1)
        .override_by_regexp("/^(Coverage|Against .*)$/", make_overrides(unit="percentunit", decimals=0)),
    ]
