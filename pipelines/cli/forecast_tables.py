"""The terminal's text for the places, the what-if and the explanation of `smogcast forecast`."""

from collections.abc import Sequence

from ...models.alerts.legal_statistics import STATISTIC_LABELS
from ...models.core.variables import describe_variable
from ...state.store import Store
from ..explanation.overview import describe_parts, explain_region, format_weather
from ..explanation.similar_days import list_similar_days
from ..explanation.what_if import WhatIfRow, format_sunday_change
from ..outlook import Outlook
from ..reports.forecast_text import describe_regional_shares
from ..spatial.outlook import SpatialOutlook
from ..spatial.rows import PlaceRow
from ..text import format_concentration, format_probability


def format_place_table(spatial: SpatialOutlook, rows: Sequence[PlaceRow]) -> list[dict[str, str]]:
    table = []
    for row in rows:
        chances = []
        for rule in spatial.pollutants[row["pollutant"]].rules:
            if (probability := row[f"chance_{rule.id}"]) is not None:
                run = f" for {rule.days} days" * (rule.days > 1) + f" for {rule.hours} h" * (rule.hours > 1)
                chances.append(f"{rule.kind} {rule.threshold:g}{run}: {format_probability(probability)}")
        outlook = f"above {row['worst_threshold']:g} ({row['worst']})" if row["worst"] else row["outcome"] or ""
        table.append(
            {
                "Place": row["name"] + " (zone)" * (row["kind"] == "zone"),
                "Pollutant": describe_variable(row["pollutant"]).label,
                "µg/m³": format_concentration(row["value"]).rjust(4),
                "80% range": _format_range(row["value_q10"], row["value_q90"]),
                "Statistic": STATISTIC_LABELS[row["statistic"]],
                "Chance of each level": ", ".join(chances),
                "Outlook": "stale" if row["stale"] else outlook,
                "Nearest station": "" if row["station_km"] is None else f"{row['station_km']:.0f} km",
            }
        )
    return table


def format_what_if_table(rows: Sequence[WhatIfRow]) -> list[dict[str, str]]:
    return [
        {
            "Station": row["name"],
            "Pollutant": describe_variable(row["pollutant"]).label,
            "Daily mean": format_concentration(row["mean"]),
            "With Sunday's traffic": format_concentration(row["sunday_mean"]),
            "80% range": _format_range(row["sunday_q10"], row["sunday_q90"]),
            "Change (95% interval)": format_sunday_change(row),
            "Kerbside increment": format_concentration(row["kerbside_increment"]) if row["type"] == "traffic" else "",
        }
        for row in rows
    ]


def _format_range(low: float | None, high: float | None) -> str:
    return "" if low is None else f"{format_concentration(low)}-{format_concentration(high)}"


def list_explanation_lines(store: Store, outlook: Outlook, day: int) -> list[str]:
    """Return each region's reason, weather, parts and similar days for `day`, where 0 is today."""
    lines = []
    for summary, day_index in outlook.find_covering_issues(day):
        name = summary.region.name
        if explanation := explain_region(outlook, summary, day):
            lines.append(f"{name}, {explanation.dates[0]:%A}: daily means, averaged over the stations.")
            weather = [
                f"{label.lower()} {text}" for label, text in format_weather(explanation.weather[0]).items() if text
            ]
            lines.append(f"Weather: {', '.join(weather) or 'no forecast'}.")
            for item in explanation.pollutants:
                lines += filter(None, [item.sentence, describe_parts(item.pollutant, item.days[0])])
            if not explanation.is_fitted:
                lines.append("These parts rest on typical effects, until a model is trained here.")
        dates = ", ".join(str(item.day) for item in list_similar_days(store, summary, day_index))
        day_name = ("today", "tomorrow", "the day after")[day]
        lines.append(f"Past days most like {day_name} in {name}: {dates or 'none, for lack of history or weather'}.")
        lines += describe_regional_shares(summary)
    return lines
