"""The backtest report's section on other forecasts."""

from ...backtest.scores import BacktestScores
from ..page import ReportPage
from .tables import format_table_for_display

HEADINGS = {
    "mae": "Error of smogcast",
    "other_mae": "Error of the other",
    "issued_later_hours": "Issued later by (h)",
}


def add_comparison_section(page: ReportPage, scores: BacktestScores) -> None:
    """Add a finding for each named outside forecast and pollutant, and the table of all comparisons."""
    if not scores.comparisons:
        return
    for comparison in scores.comparisons:
        if comparison.quantity != "hourly":
            page.add_finding(comparison.description)
    page.add_heading("Beside other forecasts")
    page.add_paragraph(
        "Each bulletin is compared with the other forecast that was issued nearest to it in time, at the same stations "
        "and hours. Errors are mean absolute errors in µg/m³. The difference is negative where smogcast is better, and "
        "low and high bound its 95% interval."
    )
    table = scores.tables["comparison"]
    display_table = format_table_for_display(table.round(1).rename(columns=HEADINGS))
    page.add_table("comparison", "Tomorrow, beside other forecasts.", table, display_table=display_table)
