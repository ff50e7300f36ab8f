"""Parts of a forecast in plain language, shared by the terminal and the morning page."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from ...models.alerts.legal_statistics import STATISTIC_LABELS
from ...models.core.quality_control import LOOKBACK_HOURS
from ...models.core.variables import describe_variable
from ...models.hours import to_time
from ...models.summary import ForecastSummary
from ..forecast_rows import DailyRow
from ..text import format_probability


def describe_regional_shares(summary: ForecastSummary) -> list[str]:
    """Return a sentence on the regional share of each pollutant's recent anomaly."""
    return [
        f"Of the last 24 hours' departure from normal {describe_variable(pollutant).label}, {share:.0%} was regional."
        for pollutant, share in zip(summary.region.pollutants, summary.regional_share, strict=True)
        if np.isfinite(share)
    ]


def format_local_time(hour: int, timezone: str) -> str:
    return f"{to_time(hour).astimezone(ZoneInfo(timezone)):%a %d %b %Y, %H:%M %Z}"


def format_data_age(age_hours: int) -> str:
    return "over a week" if age_hours >= LOOKBACK_HOURS else f"{age_hours} h"


def format_risk(row: DailyRow) -> str:
    """Return the most severe threshold exceeded, as in `above 50 (limit)`, or else the row's outcome."""
    if row["worst"]:
        return f"above {row['worst_threshold']:g} ({row['worst']})"
    return row["outcome"] or ""


def describe_statistic(period: str, peak_time: datetime | None, timezone: str) -> str:
    """Name the legal statistic, with the local time of its peak, as in `highest hour, at 15:00`."""
    if peak_time is None:
        return STATISTIC_LABELS[period]
    if period == "8h":
        return f"{STATISTIC_LABELS[period]}, to {(peak_time + timedelta(hours=1)).astimezone(ZoneInfo(timezone)):%H:%M}"
    return f"{STATISTIC_LABELS[period]}, at {peak_time.astimezone(ZoneInfo(timezone)):%H:%M}"


def describe_row_statistic(row: DailyRow, timezone: str) -> str:
    peak_time = datetime.fromisoformat(row["peak_time"]) if row["peak_time"] else None
    return describe_statistic(row["statistic"], peak_time, timezone)


def format_level_probabilities(row: DailyRow) -> str:
    """Return each level's probability, as in `limit 50: 95%; alert 150: 4%*`. With `*`, the station does not count."""
    return "; ".join(
        f"{level['label']}: {format_probability(level['chance'])}{'' if level['counts'] else '*'}"
        for level in row["levels"]
    )
