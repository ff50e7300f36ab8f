"""The table of causes. Its keys are the columns of the CSV and JSON output."""

from collections.abc import Iterator
from typing import TypedDict, cast

from ...models.explanation.regressors import CAUSES
from ...models.explanation.weather import summarise_weather
from ...models.hours import iso, to_date
from ...models.summary import ForecastSummary
from ..outlook import Outlook

CAUSE_LABELS = dict(
    zip(
        CAUSES,
        ("today's pollution", "ventilation", "wind direction", "temperature", "rain", "day of the week", "other"),
        strict=True,
    )
)


class ExplanationRow(TypedDict):
    """One daily mean, in µg/m³: `usual` and the seven parts add up to `mean`. The last keys are the day's weather."""

    issued: str
    date: str
    zone: str
    station: str
    name: str
    pollutant: str
    mean: float
    usual: float
    recent_pollution: float
    ventilation: float
    wind_direction: float
    temperature: float
    rain: float
    weekday: float
    other: float
    weather_wind_speed: float | None
    weather_wind_direction: float | None
    weather_temperature: float | None
    weather_rain: float | None
    weather_mixing_height: float | None
    stale: bool


def list_explanation_rows(outlook: Outlook, day: int) -> list[ExplanationRow]:
    """Return a row for each station and pollutant on `day`, where 0 is today."""
    return [
        row
        for summary, day_index in outlook.find_covering_issues(day)
        for row in iter_explanation_rows(summary, day_index, is_stale=outlook.is_stale(summary))
    ]


def iter_explanation_rows(summary: ForecastSummary, day_index: int, *, is_stale: bool) -> Iterator[ExplanationRow]:
    if (explanation := summary.explanation) is None:
        return
    region = summary.region
    weather = summarise_weather(explanation.weather[day_index])
    for station_index, pollutant_index in summary.series_indices:
        station = region.stations[station_index]
        cell = (day_index, station_index, pollutant_index)
        mean = round(float(summary.daily.mean[cell]), 2)
        usual = round(float(explanation.usual[cell[1:]]), 2)
        parts = [round(part, 2) + 0 for part in explanation.parts[cell].tolist()[:-1]]
        parts.append(round(mean - usual - sum(parts), 2) + 0)  # `other` takes the rounding; adding 0 removes a -0.0
        row = {
            "issued": iso(summary.issue_hour),
            "date": to_date(summary.day_start_hours[day_index], region.day_offset).isoformat(),
            "zone": station.zone or region.name,
            "station": station.id,
            "name": station.name or station.id,
            "pollutant": region.pollutants[pollutant_index],
            "mean": mean,
            "usual": usual,
            **dict(zip(CAUSES, parts, strict=True)),
            **{f"weather_{name}": value for name, value in weather._asdict().items()},
            "stale": is_stale,
        }
        yield cast(ExplanationRow, row)
