"""A backtest's bulletins against the named outside forecasts."""

from collections.abc import Sequence

from ...models.core.arrivals import Arrivals
from ...models.core.region import Region
from ...models.verification.accumulator import ScoreAccumulator
from ...models.verification.comparison import ComparisonAccumulator, ForecastComparison


def compare_backtest_forecasts(
    network: Sequence[tuple[Region, Arrivals]], scores: ScoreAccumulator
) -> list[ForecastComparison]:
    """Return the comparisons for the days that the bulletins in `scores` forecast."""
    accumulator = ComparisonAccumulator(scores.first_day + 1, scores.day_count)
    for region, arrivals in network:
        for pollutant in region.pollutants:
            daily = scores.daily_forecasts[pollutant][region.name]
            accumulator.add_region(region, arrivals.outside, pollutant, daily.hourly_forecast, daily.hourly_observed)
    return accumulator.list_comparisons()
