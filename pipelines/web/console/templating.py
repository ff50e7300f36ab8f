"""The console's Jinja environment and its filters. Times are shown in the `timezone` of the template's context."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from jinja2 import pass_context
from jinja2.runtime import Context

from ....models.alerts.legal_statistics import STATISTIC_LABELS
from ....models.bulletins.records import ZoneGuidance
from ....models.bulletins.scorecard import compare_levels
from ....models.core.variables import describe_variable
from ....models.hours import to_date, to_time
from ....state.timezones import get_hour_shift
from ...bulletins import wording
from ...bulletins.release import create_air_index
from ...explanation.what_if import format_sunday_change
from ...html_templates import create_html_environment
from ...reports.forecast_text import describe_row_statistic, describe_statistic, format_data_age
from ...text import format_concentration, format_probability

INDEX_NAMES = {"eaqi": "European index", "daqi": "UK index", "us_aqi": "US index"}
DAY_NAMES = ("Today", "Tomorrow", "The day after")


def format_day(day: date | str, style: str = "short") -> str:
    day = date.fromisoformat(day) if isinstance(day, str) else day
    return f"{day:%A} {day.day} {day:%B}" if style == "long" else f"{day:%a} {day.day} {day:%b}"


@pass_context
def format_timestamp(context: Context, timestamp: float | str, style: str = "day") -> str:
    """Format a Unix time or an ISO 8601 time. `style` is `clock`, `day` or `year`."""
    time = datetime.fromisoformat(timestamp) if isinstance(timestamp, str) else datetime.fromtimestamp(timestamp, UTC)
    time = time.astimezone(ZoneInfo(context["timezone"]))
    if style == "clock":
        return f"{time:%H:%M}"
    return f"{format_day(time)}{f' {time.year}' if style == 'year' else ''}, {time:%H:%M}"


@pass_context
def describe_zone_statistic(context: Context, guidance: ZoneGuidance) -> str:
    timezone = context["timezone"]
    peak_time = None
    if guidance.peak_hour is not None:
        peak_time = to_time(guidance.peak_hour) + timedelta(seconds=get_hour_shift(timezone))
    return describe_statistic(guidance.period, peak_time, timezone)


templates = create_html_environment(Path(__file__).with_name("templates"))
templates.filters |= {
    "age": format_data_age,
    "alert_change": wording.describe_alert_change,
    "borderline": wording.describe_borderline,
    "concentration": format_concentration,
    "day": format_day,
    "delivery": wording.describe_delivery,
    "guidance_change": wording.describe_guidance_change,
    "label": lambda name: describe_variable(name).label,
    "legal_day": to_date,
    "message": wording.describe_message,
    "number": lambda value: f"{value:g}",
    "percent": format_probability,
    "row_statistic": describe_row_statistic,
    "state": wording.describe_state,
    "statistic": describe_zone_statistic,
    "sunday_change": format_sunday_change,
    "time": format_timestamp,
}
templates.globals |= {  # pyright: ignore[reportAttributeAccessIssue]
    "ACTION_NAMES": wording.ACTION_NAMES,
    "DAY_NAMES": DAY_NAMES,
    "INDEX_NAMES": INDEX_NAMES,
    "LEVEL_NAMES": wording.LEVEL_NAMES,
    "SOURCE_NAMES": wording.SOURCE_NAMES,
    "STATISTIC_LABELS": STATISTIC_LABELS,
    "describe_level": wording.describe_level,
    "compare_levels": compare_levels,
    "create_air_index": create_air_index,
}
