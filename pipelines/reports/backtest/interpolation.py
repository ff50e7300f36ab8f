"""The backtest's verdict on the map, and its section."""

from collections.abc import Mapping
from typing import Any

from ....models.core.variables import describe_variable
from ....models.spatial.fit import MIN_STATION_COUNT
from ....models.verification.bootstrap import MIN_BOOTSTRAP_DAYS
from ...backtest.scores import BacktestScores
from ..page import ReportPage
from .tables import format_table_for_display

MIN_COVERAGE = 0.7
"""With less in its 80% range, the map claims a certainty that it lacks."""
MAX_NEAREST_RATIO = 1.02
"""Where stations agree closely, the nearest one is as good as the map, and a smaller difference is chance."""
MAX_ERROR_RATIO = 1.5
"""With a larger error relative to a station's own forecast, the stations say too little about the air between them."""
COLUMN_NAMES = {"rmse_nearest": "RMSE of the nearest station", "rmse_own": "RMSE with own readings"}


def list_interpolation_findings(scores: BacktestScores) -> list[str]:
    """Return a verdict for each pollutant, or one sentence if the map cannot be tested."""
    if "interpolation" not in scores.tables:
        return [
            f"The map cannot be tested here: leaving one station out needs {MIN_STATION_COUNT + 1} background "
            "stations with positions."
        ]
    return [format_interpolation_verdict(row) for row in scores.tables["interpolation"].to_dict("records")]


def format_interpolation_verdict(row: Mapping[Any, Any]) -> str:
    """Say whether the map is worth using, from its `row` of the table `interpolation`."""
    verdict = "is worth using here"
    if row["days"] < MIN_BOOTSTRAP_DAYS:
        verdict = (
            f"is not yet proven here, with only {row['days']} of the {MIN_BOOTSTRAP_DAYS} days that a verdict needs"
        )
    elif row["rmse"] > MAX_NEAREST_RATIO * row["rmse_nearest"]:
        verdict = "is not worth using here, since the nearest station's forecast does better"
    elif row["rmse"] > MAX_ERROR_RATIO * row["rmse_own"]:
        verdict = "is not worth using here, since the stations differ too much from one another"
    elif row["cover80"] < MIN_COVERAGE:
        verdict = "is not worth using here, since its range is too narrow"
    return (
        f"The {describe_variable(row['pollutant']).label} map {verdict}. With each of {row['stations']} stations left "
        f"out, its error for tomorrow's mean was {row['rmse']:.1f} µg/m³, against {row['rmse_nearest']:.1f} for the "
        f"nearest station's forecast and {row['rmse_own']:.1f} for the station's own, and its 80% range held "
        f"{row['cover80']:.0%} of the days."
    )


def add_interpolation_section(page: ReportPage, scores: BacktestScores) -> None:
    if "interpolation" not in scores.tables:
        return
    page.add_heading("Between the stations")
    page.add_paragraph(
        "Each background station is left out in turn, and tomorrow's daily mean there is interpolated from the other "
        "stations' forecasts. Those forecasts and the variogram were fitted with every station, which flatters the "
        "map slightly. A station that is out of the others' reach is not scored."
    )
    captions = {"interpolation": "All stations that were left out.", "interpolation_stations": "By station."}
    for name, caption in captions.items():
        table = scores.tables[name]
        display_table = format_table_for_display(table.replace({"station": scores.station_names}))
        headings = {column.replace("_", " ").capitalize(): heading for column, heading in COLUMN_NAMES.items()}
        page.add_table(name, caption, table, display_table=display_table.rename(columns=headings))
