"""The InfluxDB measurements that describe an issue's stages and a bulletin's scores."""

from copy import replace

import numpy as np

from ...models.alerts import indices
from ...models.alerts.assessment import FORECAST_DAYS
from ...models.alerts.detection import AIR_INDEX_TIMES, AlertOutlook
from ...models.alerts.rules import THRESHOLD_KINDS
from ...models.core.horizon import LEAD_BANDS
from ...models.core.metric_table import MetricTable
from ...models.core.quality_control import LOOKBACK_HOURS, QualityFlag
from ...models.detrend import from_log
from ...models.eof.tracking import REPORTED_MODE_COUNT
from ...models.verification.scorecard import BandScore, Issue
from ...models.verification.sums import compute_scores


def build_issue_tables(issue: Issue) -> tuple[MetricTable, ...]:
    """Return the tables that are stored with the issue's summary."""
    return (
        _build_quality_table(issue),
        *_build_baseline_tables(issue),
        *_build_eof_tables(issue),
        *_build_kramers_moyal_tables(issue),
        *_build_lag_tables(issue),
        *_build_weight_tables(issue),
        *_build_alert_tables(issue),
    )


def build_score_tables(score: BandScore) -> list[MetricTable]:
    """Return the skill tables. Their time is the bulletin's issue hour, so that a later score overwrites them."""
    key = score.key
    axes = {"pollutant": key.pollutants, "lead": (key.lead_band,)}
    member_scores = compute_scores(score.sums.sum(axis=2))
    station_scores = compute_scores(score.sums[:, 0])
    tables = (
        MetricTable.from_grid("skill", {"member": key.member_names, **axes}, **member_scores),
        MetricTable.from_grid("station_skill", {"station": key.station_ids, **axes}, **station_scores),
    )
    return [replace(table, hours=np.full(len(table.tags["lead"]), key.issue_hour)) for table in tables]


def _build_baseline_tables(issue: Issue) -> list[MetricTable]:
    baselines = issue.baselines
    axes = {"station": issue.region.station_ids, "pollutant": issue.region.measured_variables}
    seasonal = np.where(baselines.has_measurements, from_log(baselines.level), np.nan)
    daily = np.where(baselines.has_measurements, from_log(baselines.expected[LOOKBACK_HOURS]), np.nan)
    return [MetricTable.from_grid("baseline", axes, seasonal=seasonal, daily=daily)]


def _build_eof_tables(issue: Issue) -> list[MetricTable]:
    modes = issue.modes
    diagnostics = modes.diagnostics
    pollutant_axis = {"pollutant": issue.region.measured_variables}
    station_axis = {"station": issue.region.station_ids}
    mode_axis = {"mode": tuple(str(mode + 1) for mode in range(REPORTED_MODE_COUNT))}
    station_fields = {
        "disagreement": diagnostics.disagreement,
        "disagrees": np.where(np.isnan(diagnostics.disagreement), np.nan, diagnostics.disagrees),
        "filled_hours": np.where(modes.has_measurements, modes.is_filled[-24:].sum(axis=0), np.nan),
    }
    return [
        MetricTable.from_grid("eof_station", station_axis | pollutant_axis, **station_fields),
        MetricTable.from_grid("eof_pattern", station_axis | mode_axis | pollutant_axis, loading=diagnostics.patterns),
        MetricTable.from_grid("eof_mode", mode_axis | pollutant_axis, explained=diagnostics.explained),
        MetricTable.from_grid("eof_region", pollutant_axis, regional_share=diagnostics.regional_share),
    ]


def _build_lag_tables(issue: Issue) -> list[MetricTable]:
    tables = []
    for pollutant, lag_by_predictor in issue.members.lag_hours.items():
        if lag_by_predictor:
            axes = {"pollutant": (pollutant,), "predictor": tuple(lag_by_predictor)}
            tables.append(MetricTable.from_grid("lag", axes, hours=np.array([*lag_by_predictor.values()])))
    return tables


def _build_weight_tables(issue: Issue) -> list[MetricTable]:
    weights_by_member = issue.ensemble.weights
    axes = {"member": tuple(weights_by_member), "lead": tuple(LEAD_BANDS), "pollutant": issue.region.pollutants}
    band_means = [
        [weights[leads].mean(axis=0) for leads in LEAD_BANDS.values()] for weights in weights_by_member.values()
    ]
    return [MetricTable.from_grid("weight", axes, weight=np.array(band_means))]


def _build_alert_tables(issue: Issue) -> list[MetricTable]:
    outlook = issue.alert_outlook
    station_ids = issue.region.station_ids
    station_count = len(station_ids)
    air_indices = np.where(outlook.air_indices < 0, np.nan, outlook.air_indices)
    index_fields = dict(zip(indices.INDEX_SCALES, air_indices, strict=True))
    return [
        _build_probability_table("chance", outlook, "station", station_ids, slice(station_count)),
        _build_probability_table("zone_chance", outlook, "zone", outlook.zones, slice(station_count, None)),
        _build_episode_table(outlook, issue.region.pollutants),
        MetricTable.from_grid("air_index", {"day": AIR_INDEX_TIMES, "station": station_ids}, **index_fields),
    ]


def _build_probability_table(
    measurement: str, outlook: AlertOutlook, location_tag: str, location_names: tuple[str, ...], locations: slice
) -> MetricTable:
    """Return a row for each threshold, day and location. The outlook's last axis has the stations, then the zones."""
    probability = outlook.probability[..., locations]
    cells = np.nonzero(~np.isnan(probability))
    threshold_indices, day_indices, location_indices = (axis.tolist() for axis in cells)
    thresholds = [outlook.thresholds[index] for index in threshold_indices]
    tags = {
        "rule": tuple(threshold.id for threshold in thresholds),
        "pollutant": tuple(threshold.pollutant for threshold in thresholds),
        "kind": tuple(threshold.kind for threshold in thresholds),
        "day": tuple(FORECAST_DAYS[index] for index in day_indices),
        location_tag: tuple(location_names[index] for index in location_indices),
    }
    fields = {
        "chance": probability[cells],
        "peak": outlook.peak[..., locations][cells],
        "outcome": outlook.outcome[..., locations][cells].astype(np.float32),
        "threshold": np.array([threshold.value for threshold in thresholds], np.float32),
    }
    return MetricTable(measurement, tags, fields)


def _build_episode_table(outlook: AlertOutlook, pollutants: tuple[str, ...]) -> MetricTable:
    """Return each zone's and pollutant's level: 0 without an open episode, or else at least 1."""
    level = np.zeros((len(outlook.zones), len(pollutants)))
    for _, zone, threshold in outlook.open_episodes:
        if zone in outlook.zones and threshold.pollutant in pollutants:
            rank = THRESHOLD_KINDS.index(threshold.kind)
            level[outlook.zones.index(zone), pollutants.index(threshold.pollutant)] = max(rank, 1)
    return MetricTable.from_grid("episode", {"zone": outlook.zones, "pollutant": pollutants}, level=level)


def _build_quality_table(issue: Issue) -> MetricTable:
    inputs = issue.inputs
    axes = {"station": issue.region.station_ids, "pollutant": issue.region.measured_variables}
    counts = {
        "age": inputs.age_hours,
        "flagged": (~np.isin(inputs.flags[-24:], (QualityFlag.NONE, QualityFlag.EXCLUDED))).sum(axis=0),
        "missing": np.isnan(inputs.raw_readings[-24:]).sum(axis=0),
    }
    is_measured = issue.baselines.has_measurements | (counts["flagged"] > 0)
    return MetricTable.from_grid(
        "quality", axes, **{name: np.where(is_measured, count, np.nan) for name, count in counts.items()}
    )


def _build_kramers_moyal_tables(issue: Issue) -> list[MetricTable]:
    station_ids = issue.region.station_ids
    axes = {"station": station_ids, "pollutant": issue.region.pollutants}
    station_coefficients, pair_coefficients = issue.dynamics.estimate_coefficients()
    pairs = MetricTable.from_grid("km_pair", axes, **pair_coefficients)
    partners = tuple(station_ids[index] for index in issue.dynamics.moments.partner_index.ravel())
    return [
        MetricTable.from_grid("km", axes, **station_coefficients),
        MetricTable(pairs.name, pairs.tags | {"partner": partners}, pairs.fields),
    ]
