"""A region's or a station's explanation for the forecast days, as the terminal and the pages show it."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from ...models.core.variables import describe_variable
from ...models.explanation.weather import DailyWeather, summarise_weather
from ...models.hours import to_date
from ...models.summary import ForecastSummary
from ..outlook import Outlook
from ..text import format_zone_names
from ..translation import SOURCE_LANGUAGE, load_translator
from .rows import CAUSE_LABELS
from .sentence import describe_reason, find_reason

COMPASS_POINTS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
MAX_EXPLAINED_REGIONS = 6
"""On one page."""


class DayParts(NamedTuple):
    """Whole µg/m³. `usual` and the `parts`, by their label, add up to `mean`."""

    day: date
    usual: int
    parts: dict[str, int]
    mean: int


class PollutantExplanation(NamedTuple):
    """`sentence` is empty where the readings have stopped."""

    pollutant: str
    sentence: str
    days: list[DayParts]


class RegionExplanation(NamedTuple):
    """`weather` has an entry for each of `dates`. Without `is_fitted`, the parts rest on typical coefficients."""

    name: str
    dates: list[date]
    weather: list[DailyWeather]
    pollutants: list[PollutantExplanation]
    is_fitted: bool


def explain_region(
    outlook: Outlook, summary: ForecastSummary, first_day: int = 0, station_id: str | None = None
) -> RegionExplanation | None:
    """Explain the mean of the region's stations, or `station_id` alone, from `first_day` on; None if that is over."""
    first_index = outlook.get_day_index(summary, first_day)
    if (explanation := summary.explanation) is None or first_index is None:
        return None
    region = summary.region
    dates = [to_date(hour, region.day_offset) for hour in summary.day_start_hours[first_index:]]
    clear_dates = [day for number, day in enumerate(dates, first_day) if number in outlook.clear_days]
    pollutants = []
    for index, pollutant in enumerate(region.pollutants):
        is_used = np.isfinite(summary.daily.mean[first_index, :, index])
        is_used &= [station_id in (None, candidate_id) for candidate_id in region.station_ids]
        if not is_used.any():
            continue
        usual = float(explanation.usual[is_used, index].mean())
        parts = explanation.parts[first_index:, is_used, index].mean(axis=1)
        reason = None if outlook.is_stale(summary) or station_id else find_reason(summary, pollutant, first_index)
        sentence = describe_reason(reason, load_translator(SOURCE_LANGUAGE), clear_dates) if reason else ""
        days = [_round_parts(day, usual, day_parts) for day, day_parts in zip(dates, parts, strict=True)]
        pollutants.append(PollutantExplanation(pollutant, sentence, days))
    weather = [summarise_weather(hours) for hours in explanation.weather[first_index:]]
    name = format_zone_names(set(summary.alert_outlook.zones))
    return RegionExplanation(name, dates, weather, pollutants, explanation.fitted_day_count > 0)


def _round_parts(day: date, usual: float, parts: np.ndarray) -> DayParts:
    """Round by the largest remainders, so that the whole numbers add up too."""
    mean = int(np.floor(usual + parts.sum() + 0.5))
    rounded_usual = int(np.floor(usual + 0.5))
    rounded = np.rint(parts).astype(int)
    deficit = mean - rounded_usual - int(rounded.sum())
    sign = np.sign(deficit)
    rounded[np.argsort(sign * (rounded - parts), kind="stable")[: abs(deficit)]] += sign
    return DayParts(day, rounded_usual, dict(zip(CAUSE_LABELS.values(), rounded.tolist(), strict=True)), mean)


def describe_parts(pollutant: str, day: DayParts) -> str:
    """Return the sum, as in `PM10 62 µg/m³ = usual day 30, ventilation +25, temperature +7.`"""
    parts = sorted(day.parts.items(), key=lambda item: -abs(item[1]))
    terms = [f"usual day {day.usual}", *(f"{label} {value:+}" for label, value in parts if value)]
    return f"{describe_variable(pollutant).label} {day.mean} µg/m³ = {', '.join(terms)}."


def format_weather(weather: DailyWeather) -> dict[str, str]:
    """Return the text of each of the day's four quantities, by label; empty where it is unknown."""
    wind = _format_quantity(weather.wind_speed, ".1f", "m/s")
    if weather.wind_direction is not None:
        wind = f"{wind} from {COMPASS_POINTS[round(weather.wind_direction / 45) % 8]}".strip()
    return {
        "Wind": wind,
        "Temperature": _format_quantity(weather.temperature, "z.0f", "°C"),
        "Rain": _format_quantity(weather.rain, ".1f", "mm"),
        "Mixing height": _format_quantity(weather.mixing_height, ".0f", "m"),
    }


def tabulate_weather(days: Sequence[DailyWeather]) -> dict[str, list[str]]:
    """Return each day's text by label, for the quantities that any day has."""
    texts = [format_weather(day) for day in days]
    return {label: [day[label] for day in texts] for label in texts[0] if any(day[label] for day in texts)}


def _format_quantity(value: float | None, number_format: str, unit: str) -> str:
    return "" if value is None else f"{value:{number_format}} {unit}"
