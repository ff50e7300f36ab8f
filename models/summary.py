"""The summary of an issue: the record that is stored, and from which every output is rendered."""

from copy import replace

import numpy as np
from msgspec import field

from .alerts.assessment import FORECAST_DAYS, AssessmentInputs, Outcome
from .alerts.detection import AlertOutlook, AssessedIssue
from .alerts.indices import INDEX_SCALES
from .alerts.legal_statistics import LegalStatistics, compute_legal_statistics
from .alerts.rules import THRESHOLD_KINDS, ThresholdKind
from .alerts.station_fields import build_station_fields
from .core.horizon import DECILE_LEVELS, HORIZON_HOURS
from .core.issue import IssueMode
from .core.metric_table import MetricTable
from .core.quality_control import NWP_LOOKBACK_HOURS
from .core.region import Region
from .core.stored import StoredRecord
from .core.weather_input.faults import WeatherFault
from .explanation.attribution import Explanation, explain_daily_means
from .hours import get_day_start_hour
from .prediction import Prediction
from .spatial.field import StationField


class ForecastSummary(StoredRecord, frozen=True):
    """One issued forecast. Concentrations are µg/m³ to two decimals, and NaN where a station lacks the pollutant.

    Attributes:
        hourly: The blend, as `[HORIZON_HOURS, station, pollutant]`.
        daily: The blend's means over the legal `FORECAST_DAYS`, as `[day, station, pollutant]`. Today's mean includes
            the hours that are already measured.
        members: Each member's hourly forecast; for bulletins only.
        age_hours: `[station, pollutant]` hours since the latest usable reading ended, capped at `LOOKBACK_HOURS`.
        nwp_run_hour: The latest NWP run that was used, if any.
        nwp_coverage_hours: The number of forecast hours that an NWP run covered.
        cutoff_hour: The end of the model's training data, or None if no trained model was used.
        similar_day_hours: The issue hours of the closest analogues, best first.
        drivers: By pollutant, the forest's main predictors with their shares. Only issues of store format 1 have any.
        is_outlier: `[station, pollutant]` whether the station is inconsistent with its neighbours.
        regional_share: `[pollutant]` the fraction of the last day's anomaly that was common to the whole region.
        surge_strength: See `Ensemble`; None in issues of store format 1.
        weather_faults: The weather inputs that screening rejected.
        stored_legal_statistics: None in issues of store format 1. Use `legal_statistics`.
        station_fields: The input of the interpolation; empty in issues of store format 1.
        explanation: None in issues of store format 1.
    """

    region: Region = field(name="region")
    issue_hour: int = field(name="hour")
    mode: IssueMode = field(name="mode")
    hourly: Prediction = field(name="hourly")
    daily: Prediction = field(name="daily")
    members: dict[str, Prediction] = field(name="members")
    age_hours: np.ndarray = field(name="age")
    nwp_run_hour: int | None = field(name="nwp_run")
    nwp_coverage_hours: int = field(name="nwp_hours")
    cutoff_hour: int | None = field(name="cutoff")
    similar_day_hours: tuple[int, ...] = field(name="similar_days")
    drivers: dict[str, tuple[tuple[str, float], ...]] = field(name="drivers")
    is_outlier: np.ndarray = field(name="disagrees")
    regional_share: np.ndarray = field(name="regional_share")
    alert_outlook: AlertOutlook = field(name="episodes")
    metric_tables: tuple[MetricTable, ...] = field(name="gauges")
    surge_strength: np.ndarray | None = field(name="surge_strength", default=None)
    weather_faults: tuple[WeatherFault, ...] = field(name="weather_faults", default=())
    stored_legal_statistics: LegalStatistics | None = field(name="legal", default=None)
    station_fields: tuple[StationField, ...] = field(name="fields", default=())
    explanation: Explanation | None = field(name="explanation", default=None)

    @property
    def legal_statistics(self) -> LegalStatistics:
        """The legal statistics. An issue of store format 1 has only daily means, and no index for each pollutant."""
        if self.stored_legal_statistics:
            return self.stored_legal_statistics
        shape = self.daily.mean.shape
        return LegalStatistics(
            periods=("day",) * len(self.region.pollutants),
            mean=self.daily.mean,
            q10=self.daily.deciles[0],
            q90=self.daily.deciles[-1],
            peak_hours=np.zeros(shape, np.int8),
            index_concentrations=np.full((len(INDEX_SCALES), *shape), np.nan),
        )

    @property
    def day_start_hours(self) -> np.ndarray:
        """The first hour of each of the `FORECAST_DAYS`."""
        return get_day_start_hour(self.issue_hour, self.region.day_offset) + 24 * np.arange(len(FORECAST_DAYS))

    @property
    def series_indices(self) -> list[tuple[int, int]]:
        """The indices of station and pollutant for which there is a forecast."""
        return [(station, pollutant) for station, pollutant in np.argwhere(~np.isnan(self.hourly.mean[0])).tolist()]

    def find_threshold_indices_by_kind(self) -> dict[ThresholdKind, np.ndarray]:
        """Return, for each kind, each station's lowest threshold of it, whether or not the station counts for it.

        The values are `[day, station, pollutant]` indices into `alert_outlook.thresholds`; -1 where there is none.
        """
        outlook = self.alert_outlook
        is_assessed = ~np.isnan(outlook.probability[..., : len(self.region.stations)])
        indices: dict[ThresholdKind, np.ndarray] = {
            kind: np.full(self.daily.mean.shape, -1) for kind in THRESHOLD_KINDS
        }
        for index, threshold in sorted(enumerate(outlook.thresholds), key=lambda item: item[1].severity_rank)[::-1]:
            indices[threshold.kind][is_assessed[index], self.region.pollutants.index(threshold.pollutant)] = index
        return indices

    def find_threshold_indices(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each station's lowest applicable threshold, and its most severe exceeded or expected threshold.

        Both are `[day, station, pollutant]` indices into `alert_outlook.thresholds`, and -1 where there is none.
        """
        outlook = self.alert_outlook
        thresholds = outlook.thresholds
        stations = slice(len(self.region.stations))
        is_applicable = ~np.isnan(outlook.probability[..., stations]) & outlook.counts_for_zone[:, None]
        is_exceeded = is_applicable & (outlook.outcome[..., stations] >= Outcome.EXPECTED)
        pollutant_indices = [self.region.pollutants.index(threshold.pollutant) for threshold in thresholds]
        indices = range(len(thresholds))

        # In both loops, a later threshold overwrites an earlier one.
        lowest = np.full(self.daily.mean.shape, -1)
        for index in sorted(indices, key=lambda i: (thresholds[i].value, thresholds[i].severity_rank), reverse=True):
            lowest[is_applicable[index], pollutant_indices[index]] = index
        most_severe = np.full(self.daily.mean.shape, -1)
        for index in sorted(indices, key=lambda i: thresholds[i].severity_rank):
            most_severe[is_exceeded[index], pollutant_indices[index]] = index
        return lowest, most_severe


def summarise_issue(issue: AssessedIssue, metric_tables: tuple[MetricTable, ...]) -> ForecastSummary:
    """Return the record of `issue` that is stored, with its diagnostic `metric_tables`."""
    region = issue.region
    inputs = issue.inputs
    ensemble = issue.ensemble
    pollutants = slice(len(region.pollutants))
    has_measurements = issue.baselines.has_measurements[:, pollutants]

    def mask_and_round(values: np.ndarray) -> np.ndarray:
        return np.where(has_measurements, values, np.nan).round(2).astype(np.float32)

    def create_prediction(mean: np.ndarray, deciles: np.ndarray) -> Prediction:
        return Prediction(mask_and_round(mean), mask_and_round(deciles))

    assessment_inputs = AssessmentInputs(issue)
    daily_means = compute_daily_means(assessment_inputs)
    daily = create_prediction(daily_means.mean(axis=0), np.quantile(daily_means, DECILE_LEVELS, axis=0))
    outlook = issue.alert_outlook
    members = issue.members.predictions if region.is_bulletin_hour(issue.hour) else {}
    run_hours = inputs.nwp_run_hours[NWP_LOOKBACK_HOURS : NWP_LOOKBACK_HOURS + HORIZON_HOURS]
    return ForecastSummary(
        region=replace(region, sources=(), exclusions=()),
        issue_hour=issue.hour,
        mode=issue.mode,
        hourly=create_prediction(ensemble.mean, ensemble.deciles),
        daily=daily,
        members={name: create_prediction(member.mean, member.deciles) for name, member in members.items()},
        age_hours=inputs.age_hours[:, pollutants].astype(np.int16),
        nwp_run_hour=int(run_hours.max()) or None,
        nwp_coverage_hours=int(np.count_nonzero(run_hours)),
        weather_faults=inputs.weather_report.faults,
        cutoff_hour=issue.members.cutoff_hour,
        similar_day_hours=issue.members.similar_day_hours,
        drivers={},
        is_outlier=issue.modes.is_outlier[:, pollutants],
        regional_share=issue.modes.regional_share[pollutants],
        alert_outlook=issue.alert_outlook,
        surge_strength=ensemble.surge_strength.astype(np.float32),
        metric_tables=metric_tables,
        stored_legal_statistics=compute_legal_statistics(assessment_inputs, issue.alert_outlook.thresholds),
        station_fields=build_station_fields(assessment_inputs, outlook.thresholds, outlook.day_start_hours),
        explanation=explain_daily_means(issue, issue.members.explanation_fit, daily.mean),
    )


def compute_daily_means(inputs: AssessmentInputs) -> np.ndarray:
    """Return `[trajectory, day, station, pollutant]` means over the `FORECAST_DAYS`, in µg/m³.

    They use the same hourly values as the exceedance probabilities, so the two are consistent.
    """
    region = inputs.issue.region
    pollutant_means = []
    for pollutant in region.pollutants:
        from_yesterday = inputs.get_series(pollutant, region.day_offset).get_period_means("day").joined
        pollutant_means.append(from_yesterday[1:, 0])
    return np.maximum(np.stack(pollutant_means, axis=-1).swapaxes(0, 1), 0)
