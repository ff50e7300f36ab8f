"""The entry point of the period report, for the command line, the console and the Python interface."""

from collections.abc import Sequence
from datetime import datetime

from ...models.errors import NotFoundError
from ...state.store import Store
from ..local_time import resolve_timezone
from ..options import format_option
from ..reports.page import ReportPage
from ..settings import Settings
from .dates import parse_period
from .limits import add_limit_sections
from .ozone import add_ozone_section
from .patterns import add_pattern_sections
from .record import add_alert_section, add_forecast_section
from .series import MAX_PLOTTED_STATIONS, select_plotted_series
from .station_tables import concatenate_tables, tabulate_statistics
from .stations import list_station_groups


def build_report(
    store: Store, settings: Settings, period_text: str, now: datetime, station_ids: Sequence[str] = ()
) -> ReportPage:
    """Report on the days of a year or month that had ended by `now`. Nothing is written.

    Args:
        period_text: `YYYY` or `YYYY-MM`.
        station_ids: The stations of the tables and figures; by default all. Forecasts and alerts always cover all.

    Raises:
        InputError: `period_text` is invalid, or lies in the future.
        NotFoundError: A station is unknown, or the period has no readings.
    """
    settings = resolve_timezone(store, settings)
    period = parse_period(period_text, now, settings.day_offset)
    station_ids = list(dict.fromkeys(filter(None, map(str.strip, station_ids))))
    groups = list_station_groups(store, settings, period, station_ids)
    statistics = concatenate_tables([tabulate_statistics(group, period) for group in groups])
    if statistics.empty or not statistics["mean"].notna().any():
        scope = f" at {', '.join(station_ids)}" if station_ids else ""
        raise NotFoundError(f"There is no usable reading{scope} in {period.label}. Give another period.")

    subtitle = f"{period.first_day} to {period.last_day}, in days of UTC{period.day_offset:+}."
    if not period.is_complete:
        subtitle += " The period has not ended."
    page = ReportPage(f"Air quality in {period.label}", subtitle, has_workbook=True)
    rules = settings.alerts.build_policy().rules
    add_limit_sections(page, groups, statistics, period, rules)
    add_ozone_section(page, store, groups, period, rules)
    add_forecast_section(page, store, settings, period, now)
    add_alert_section(page, store, period, now)
    if plotted_series := select_plotted_series(groups, statistics, station_ids, rules):
        page.add_heading("Calendar")
        page.add_paragraph(
            "For each pollutant, the figures show the station with the highest mean, or the first "
            f"{MAX_PLOTTED_STATIONS} that {format_option('stations')} selects."
        )
        page.figure_footnote = f"Report for {period.label}."
        add_pattern_sections(page, store, plotted_series, period, settings.timezone)
    return page
