"""Choosing a backtest's period, and replaying it into the scores."""

from collections.abc import Callable, Sequence
from datetime import date, timedelta

import numpy as np
import pandas as pd

from ...models.core.arrivals import Arrivals
from ...models.core.history import History
from ...models.core.region import Region
from ...models.errors import InputError
from ...models.forecast.synthetic_nwp import add_synthetic_nwp
from ...models.hours import to_date
from ...models.verification.accumulator import ScoreAccumulator
from ...models.verification.interpolation import InterpolationScorer
from ...models.verification.scorecard import Issue
from ...models.verification.triggers import ContingencyTable
from ..options import format_option
from ..settings import Settings
from .comparison import compare_backtest_forecasts
from .interpolation_scores import tabulate_interpolation
from .replay import replay
from .scores import BacktestScores, compute_tables

ONE_DAY = timedelta(days=1)
MIN_TRAINING_PERIOD = timedelta(days=14)
"""The least history before a default period."""
MAX_DEFAULT_PERIOD = timedelta(days=364)
"""The longest default period, from its first day to its last."""
EPOCH = date(1970, 1, 1)


def choose_backtest_period(
    histories: Sequence[History], first_date: date | None, last_date: date | None
) -> tuple[date, date]:
    """Return the first and last day of issue: by default the last year, leaving a third of the data for training.

    Raises:
        InputError: The readings do not cover such a period.
    """
    if first_date and last_date and first_date > last_date:
        start_option = format_option("start", str(first_date))
        end_option = format_option("end", str(last_date))
        raise InputError(f"{start_option} is after {end_option}. Swap them.")
    first_reading_date, last_reading_date = _find_reading_dates(histories)
    last_date = min(last_date or last_reading_date, last_reading_date - ONE_DAY)
    if first_date:
        chosen_first_date = max(first_date, first_reading_date + ONE_DAY)
    else:
        available_period = last_date - first_reading_date
        one_third = ONE_DAY * (available_period.days // 3)
        training_period = max(MIN_TRAINING_PERIOD, one_third, available_period - MAX_DEFAULT_PERIOD)
        chosen_first_date = first_reading_date + training_period

    if chosen_first_date > last_date:
        opening = "A"
        if first_date:
            opening = f"{format_option('start')} and {format_option('end')} must lie in that period, and a"
        raise InputError(
            f"The readings run from {first_reading_date} to {last_reading_date}. {opening} backtest needs "
            f"{MIN_TRAINING_PERIOD.days} days to learn from before its first forecast "
            "and a day to check after its last."
        )
    return chosen_first_date, last_date


def _find_reading_dates(histories: Sequence[History]) -> tuple[date, date]:
    """Return the first and last legal day with a usable reading of a forecast pollutant."""
    dates = []
    for history in histories:
        readings = history.readings[..., : len(history.region.pollutants)]
        rows = np.flatnonzero(np.isfinite(readings).any(axis=(1, 2)))
        dates += [to_date(history.start_hour + row, history.region.day_offset) for row in (*rows[:1], *rows[-1:])]
    if not dates:
        raise InputError("There is no usable reading; a series that never changes counts as a stuck instrument.")
    return min(dates), max(dates)


def backtest_network(
    network: Sequence[tuple[Region, Arrivals]],
    settings: Settings,
    first_date: date | None,
    last_date: date | None,
    every_hour: bool,
    report_progress: Callable[[str, int, int], None] = lambda *_: None,
    on_issue: Callable[[Issue, History], None] = lambda *_: None,
) -> BacktestScores:
    """Replay each region, and score it against the newest revision of its readings.

    Args:
        every_hour: Whether to replay 24 issues a day instead of the two learning issues.
        report_progress: Receives a label, the hours done and their total.
        on_issue: Receives each issue with its region's readings.

    Raises:
        InputError: The period has no readings to score against.
    """
    histories = [
        History.from_arrivals(region, arrivals, int(arrivals.readings["seen"].max(initial=0)))
        for region, arrivals in network
    ]
    first_date, last_date = choose_backtest_period(histories, first_date, last_date)
    accumulator = ScoreAccumulator(histories, (first_date - EPOCH).days, (last_date - first_date).days + 1)
    policy = settings.alerts.build_policy()
    hour_count = 24 * accumulator.day_count
    total_hours = len(network) * hour_count
    alert_rows = []
    interpolation_scorer = InterpolationScorer()
    for region_index, ((region, arrivals), history) in enumerate(zip(network, histories, strict=True)):
        first_hour = 24 * accumulator.first_day - region.day_offset
        contingency_table = ContingencyTable(region, policy)
        report_progress("Replaying", region_index * hour_count, total_hours)
        completed_arrivals, synthetic_until_hour = add_synthetic_nwp(region, arrivals)
        if synthetic_until_hour > first_hour:
            arrivals = completed_arrivals
        for issue in replay(region, arrivals, settings, first_hour, first_hour + hour_count - 1, every_hour):
            accumulator.add_issue(issue, has_synthetic_nwp=issue.hour < synthetic_until_hour)
            contingency_table.add_issue(issue)
            interpolation_scorer.add_issue(issue, history)
            on_issue(issue, history)
            report_progress("Replaying", region_index * hour_count + issue.hour - first_hour, total_hours)
        alert_rows += [{"region": region.name, **row} for row in contingency_table.compute_score_rows(history)]

    if not any(sums.any() for sums in accumulator.sums_by_station_day.values()):
        raise InputError(
            f"Nothing was measured on the days forecast from {first_date} to {last_date}. Choose another period."
        )
    tables, daily_coverage = compute_tables(accumulator, alert_rows, policy.trigger_probability)
    comparisons = compare_backtest_forecasts(network, accumulator)
    if comparisons:
        tables["comparison"] = pd.DataFrame(comparisons)
    tables |= tabulate_interpolation(interpolation_scorer.list_cases())
    return BacktestScores(
        first_date,
        last_date,
        every_hour,
        policy.trigger_probability,
        settings.alerts.miss_cost,
        tables,
        daily_coverage,
        accumulator,
        comparisons,
    )
