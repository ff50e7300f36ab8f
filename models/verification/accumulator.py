"""The running totals of a backtest. They grow with its days and stations, and keep only the next-day forecasts."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ..core.history import History
from ..core.horizon import DECILE_LEVELS, HORIZON_HOURS, LEAD_BANDS
from ..core.quality_control import NWP_LOOKBACK_HOURS
from ..forecast.blend import BlendedIssue
from .daily import FAIRMODE_THRESHOLDS, DailyForecasts, compute_daily_statistic
from .sums import ScoreTerm, compute_score_terms, stack_forecasts

TOMORROW_WINDOW = "tomorrow"
# The unit keeps a spreadsheet from reading "1-6" as a date.
SCORING_WINDOWS = (TOMORROW_WINDOW, *(f"{band} h" for band in LEAD_BANDS))
"""The scored leads: the next legal day of each bulletin, and the lead bands of all learning issues."""
HIGH_THRESHOLD_QUANTILE = 0.9
"""The quantile of the observed daily statistic that serves as a second threshold."""


class ScoreAccumulator:
    """Scores a network's issues against its final readings. Days count from `first_day`, a legal day since 1970.

    Attributes:
        sums_by_day: By pollutant and member, `[day of issue, window, ScoreTerm]`.
        sums_by_lead: By pollutant and member, `[HORIZON_HOURS, ScoreTerm]`.
        sums_by_station: By pollutant, member and region, `[station, window, ScoreTerm]`.
        sums_by_station_day: By pollutant and region, the blend's `[station, day of issue, ScoreTerm]` for tomorrow.
        rank_histograms: By pollutant, `[window, 10]` the number of readings between each pair of the blend's deciles.
        daily_forecasts: By pollutant and region, the forecasts of tomorrow's daily statistic.
        weather_source_counts: The number of bulletins by the source of tomorrow's weather: `forecast`, `stand-in`
            (synthetic NWP), `hindsight` (NWP that equals the measurements) or `none`.
    """

    def __init__(self, histories: Sequence[History], first_day: int, day_count: int) -> None:
        self.histories = {history.region.name: history for history in histories}
        self.first_day = first_day
        self.day_count = day_count
        self.sums_by_day = defaultdict[tuple[str, str], np.ndarray](
            lambda: np.zeros((day_count, len(SCORING_WINDOWS), len(ScoreTerm)))
        )
        self.sums_by_lead = defaultdict[tuple[str, str], np.ndarray](lambda: np.zeros((HORIZON_HOURS, len(ScoreTerm))))
        self.sums_by_station: dict[tuple[str, str, str], np.ndarray] = {}
        self.sums_by_station_day: dict[tuple[str, str], np.ndarray] = {}
        self.rank_histograms = defaultdict[str, np.ndarray](
            lambda: np.zeros((len(SCORING_WINDOWS), len(DECILE_LEVELS) + 1))
        )
        self.daily_forecasts: dict[str, dict[str, DailyForecasts]] = {}
        self.weather_source_counts = Counter[str]()
        for pollutant in dict.fromkeys(name for history in histories for name in history.region.pollutants):
            pollutant_histories = [history for history in histories if pollutant in history.region.pollutants]
            self._initialise_pollutant(pollutant, pollutant_histories)

    def add_issue(self, issue: BlendedIssue, *, has_synthetic_nwp: bool = False) -> None:
        """Add an issue's scores. `has_synthetic_nwp` means that its NWP was simulated from measured weather.

        Only learning issues count, so the scores do not depend on whether the other issues are replayed.
        """
        region = issue.region
        if not region.is_learning_hour(issue.hour):
            return
        history = self.histories[region.name]
        is_bulletin = region.is_bulletin_hour(issue.hour)
        day, hour_of_day = divmod(issue.hour + region.day_offset - 24 * self.first_day, 24)
        tomorrow_leads = slice(24 - hour_of_day, 48 - hour_of_day) if is_bulletin else slice(0)
        window_weights = np.zeros((len(SCORING_WINDOWS), HORIZON_HOURS), np.float32)
        for weights, leads in zip(window_weights, (tomorrow_leads, *LEAD_BANDS.values()), strict=True):
            weights[leads] = 1

        readings = _select_padded_rows(history.readings, issue.hour - history.start_hour, HORIZON_HOURS)
        observed = readings[..., : len(region.pollutants)]
        member_names, forecasts = stack_forecasts(issue.ensemble, issue.members.predictions)
        # `[pollutant, member, ScoreTerm, lead, station]`; the blend is member 0.
        terms = np.ascontiguousarray(compute_score_terms(forecasts, observed).transpose(4, 1, 0, 2, 3))
        lead_sums = terms @ np.ones(len(region.stations), np.float32)
        station_sums = window_weights @ terms
        ranks = np.where(np.isnan(observed), -1, (forecasts[1:, 0] < observed).sum(axis=0))
        for pollutant_index, pollutant in enumerate(region.pollutants):
            for member_index, member in enumerate(member_names):
                member_lead_sums = lead_sums[pollutant_index, member_index].T
                self.sums_by_lead[pollutant, member] += member_lead_sums
                self.sums_by_day[pollutant, member][day] += window_weights @ member_lead_sums
                key = pollutant, member, region.name
                previous_sums = self.sums_by_station.get(key, np.zeros(1))
                self.sums_by_station[key] = previous_sums + station_sums[pollutant_index, member_index].T
            blend_tomorrow_sums = station_sums[pollutant_index, 0, :, 0].T
            self.sums_by_station_day[pollutant, region.name][:, day] += blend_tomorrow_sums
            rank_counts = (ranks[..., pollutant_index, None] == np.arange(len(DECILE_LEVELS) + 1)).sum(axis=1)
            self.rank_histograms[pollutant] += window_weights @ rank_counts
        if is_bulletin:
            self._add_daily_forecasts(issue, day, tomorrow_leads)
            self.weather_source_counts[self._classify_weather_source(issue, tomorrow_leads, has_synthetic_nwp)] += 1

    def _initialise_pollutant(self, pollutant: str, histories: list[History]) -> None:
        observed_by_region = []
        for history in histories:
            readings = history.readings[..., history.region.measured_variables.index(pollutant)]
            # Persistence for the first forecast day needs the day before the first issue.
            start_hour = 24 * (self.first_day - 1) - history.region.day_offset
            hour_count = 24 * (self.day_count + 2)
            observed_by_region.append(_select_padded_rows(readings, start_hour - history.start_hour, hour_count))
        thresholds = _choose_thresholds(pollutant, observed_by_region)

        self.daily_forecasts[pollutant] = {}
        for history, observed in zip(histories, observed_by_region, strict=True):
            region = history.region
            self.daily_forecasts[pollutant][region.name] = DailyForecasts(
                pollutant, region.station_ids, observed, thresholds
            )
            shape = len(region.stations), self.day_count, len(ScoreTerm)
            self.sums_by_station_day[pollutant, region.name] = np.zeros(shape)

    def _add_daily_forecasts(self, issue: BlendedIssue, day: int, tomorrow_leads: slice) -> None:
        ensemble = issue.ensemble
        for pollutant_index, pollutant in enumerate(issue.region.pollutants):
            trajectories = ensemble.trajectories[..., pollutant_index].swapaxes(0, 1)
            # Today is included because tomorrow's first 8-hour means start in it.
            today_and_tomorrow = _select_padded_rows(trajectories, tomorrow_leads.start - 24, 48)
            daily_values = compute_daily_statistic(pollutant, today_and_tomorrow)[1]
            hourly_mean = ensemble.mean[tomorrow_leads, :, pollutant_index]
            self.daily_forecasts[pollutant][issue.region.name].add_day(day, hourly_mean, daily_values)

    def _classify_weather_source(self, issue: BlendedIssue, tomorrow_leads: slice, has_synthetic_nwp: bool) -> str:
        """Return the bulletin's key in `weather_source_counts`."""
        nwp = issue.inputs.nwp[0, NWP_LOOKBACK_HOURS:][tomorrow_leads]
        if np.isnan(nwp).all():
            return "none"
        if has_synthetic_nwp:
            return "stand-in"
        history = self.histories[issue.region.name]
        measured = _select_padded_rows(history.weather, issue.hour + tomorrow_leads.start - history.start_hour, 24)
        # Zeros are excluded, because a real forecast also matches them exactly, such as radiation at night.
        errors = np.abs(nwp - measured)[nwp != 0]
        equals_measurements = np.sum(errors < 1e-3) > 0.95 * np.isfinite(errors).sum()
        return "hindsight" if equals_measurements else "forecast"


def _choose_thresholds(pollutant: str, observed_by_region: list[np.ndarray]) -> list[float]:
    """Return FAIRMODE's threshold, if there is one, and the `HIGH_THRESHOLD_QUANTILE` of the forecast days."""
    thresholds = [FAIRMODE_THRESHOLDS[pollutant]] if pollutant in FAIRMODE_THRESHOLDS else []
    daily_values = np.concatenate(
        [compute_daily_statistic(pollutant, hourly)[2:].ravel() for hourly in observed_by_region]
    )
    daily_values = daily_values[np.isfinite(daily_values)]
    if len(daily_values):
        high_threshold = round(float(np.quantile(daily_values, HIGH_THRESHOLD_QUANTILE)))
        if high_threshold not in thresholds:
            thresholds.append(high_threshold)
    return thresholds


def _select_padded_rows(grid: np.ndarray, start: int, row_count: int) -> np.ndarray:
    """Return `row_count` rows of `grid` from row `start`, which may be negative. Rows outside `grid` are NaN."""
    rows = np.full((row_count, *grid.shape[1:]), np.nan, grid.dtype)
    available_rows = grid[max(start, 0) : max(start + row_count, 0)]
    rows[max(-start, 0) :][: len(available_rows)] = available_rows
    return rows
