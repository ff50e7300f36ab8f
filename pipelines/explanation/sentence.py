"""The reason for a forecast in one sentence, in any of the public site's languages."""

from collections.abc import Collection, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from ...models.core.quality_control import MAX_FEED_LAG_HOURS
from ...models.core.variables import describe_variable
from ...models.explanation.course import Course, find_course
from ...models.explanation.regressors import Cause
from ...models.explanation.weather import DailyWeather, summarise_weather
from ...models.hours import to_date
from ...models.summary import ForecastSummary
from ..translation import Translator

CALM_WIND_SPEED = 2.0
"""In m/s; the upper end of light air on the Beaufort scale, rounded."""
LIGHT_WIND_SPEED = 4.0
MIN_RAIN_MM = 1.0


class Reason(NamedTuple):
    """One pollutant's course at a group of stations, with the `dates` and the `weather` of its days."""

    pollutant: str
    course: Course
    dates: list[date]
    weather: list[DailyWeather]


def find_reason(
    summary: ForecastSummary, pollutant: str, first_day_index: int = 0, zone: str | None = None
) -> Reason | None:
    """Return the reason at the reporting stations of `zone`, by default of the region; None without any."""
    explanation = summary.explanation
    region = summary.region
    if explanation is None or pollutant not in region.pollutants:
        return None
    pollutant_index = region.pollutants.index(pollutant)
    is_used = summary.age_hours[:, pollutant_index] <= MAX_FEED_LAG_HOURS
    is_used &= [zone in (None, station.zone or region.name) for station in region.stations]
    if not is_used.any():
        return None
    usual = float(explanation.usual[is_used, pollutant_index].mean())
    parts = explanation.parts[first_day_index:, is_used, pollutant_index].mean(axis=1)
    dates = [to_date(hour, region.day_offset) for hour in summary.day_start_hours[first_day_index:]]
    weather = [summarise_weather(hours) for hours in explanation.weather[first_day_index:]]
    return Reason(pollutant, find_course(usual, parts), dates, weather)


def describe_reason(reason: Reason, translator: Translator, clear_dates: Collection[date]) -> str:
    """Return a sentence: `More PM10 than usual: calm until Tuesday; wind clears the air on Wednesday.`

    Args:
        clear_dates: The days with an all-clear. On any other day, levels only fall.
    """
    _ = translator.translate
    course = reason.course
    pollutant = describe_variable(reason.pollutant).label
    period = _describe_period(reason.dates, course.days, translator)
    if course.sign == 0:
        return _("{pollutant} stays near its usual level {period}.", pollutant=pollutant, period=period)

    weather = reason.weather[course.days.start : course.days.stop]
    phrases = [_describe_cause(cause, course.sign, weather, translator) for cause in course.causes]
    text = _("More {pollutant} than usual", pollutant=pollutant)
    if course.sign < 0:
        text = _("Less {pollutant} than usual", pollutant=pollutant)
    if conditions := translator.format_names([phrase for phrase in phrases if phrase], len(phrases)):
        text = _("{change}: {conditions} {period}", change=text, conditions=conditions, period=period)
    else:
        text = f"{text} {period}"
    if course.sign > 0 and course.days.stop < len(reason.dates):
        ending = _describe_ending(reason, reason.dates[course.days.stop] in clear_dates, translator)
        text = _("{episode}; {ending}", episode=text, ending=ending)
    return f"{text}."


def _describe_period(dates: Sequence[date], days: range, translator: Translator) -> str:
    _ = translator.translate
    start = _list_day_phrases(dates[days.start], translator)
    end = _list_day_phrases(dates[days.stop - 1], translator)
    if days.stop == len(dates):
        return start.since if days.start else _("{period} at least", period=end.until)
    if len(days) == 1:
        return start.on
    return f"{start.since} {end.until}" if days.start else end.until


class _DayPhrases(NamedTuple):
    on: str
    since: str
    until: str


def _list_day_phrases(day: date, translator: Translator) -> _DayPhrases:
    """Each phrase is a message of its own, because prepositions inflect the weekday in some languages."""
    _ = translator.translate
    phrases = (
        (_("on Monday"), _("from Monday"), _("until Monday")),
        (_("on Tuesday"), _("from Tuesday"), _("until Tuesday")),
        (_("on Wednesday"), _("from Wednesday"), _("until Wednesday")),
        (_("on Thursday"), _("from Thursday"), _("until Thursday")),
        (_("on Friday"), _("from Friday"), _("until Friday")),
        (_("on Saturday"), _("from Saturday"), _("until Saturday")),
        (_("on Sunday"), _("from Sunday"), _("until Sunday")),
    )
    return _DayPhrases(*phrases[day.weekday()])


def _describe_cause(cause: Cause, sign: int, weather: Sequence[DailyWeather], translator: Translator) -> str:
    """Return the conditions behind `cause`, which raises (`sign` 1) or lowers the level; empty if they are unknown."""
    _ = translator.translate
    if cause == "recent_pollution":
        return _("lingering pollution") if sign > 0 else _("clean air to start with")
    if cause == "weekday":
        return _("weekday traffic") if sign > 0 else _("lighter traffic")
    if cause == "ventilation":
        return _describe_ventilation(sign, _average([day.wind_speed for day in weather]), translator)
    if cause == "rain" and (rain := _average([day.rain for day in weather])) is not None:
        # The part can also stem from the day before, and would then name the wrong weather.
        if sign > 0:
            return _("dry weather") if rain < MIN_RAIN_MM else ""
        return _("rain or snow") if rain >= MIN_RAIN_MM else ""
    if cause == "temperature" and (temperature := _average([day.temperature for day in weather])) is not None:
        return _("a mean of {temperature} °C", temperature=translator.format_number(round(temperature)))
    directions = np.radians([day.wind_direction for day in weather if day.wind_direction is not None])
    if cause == "wind_direction" and len(directions):
        return _describe_wind_direction(float(np.degrees(np.angle(np.exp(1j * directions).sum()))), translator)
    return ""


def _describe_ventilation(sign: int, wind_speed: float | None, translator: Translator) -> str:
    _ = translator.translate
    if sign < 0:
        return _("wind") if (wind_speed or 0) > LIGHT_WIND_SPEED else _("well-mixed air")
    if wind_speed is None or wind_speed > LIGHT_WIND_SPEED:
        return _("poorly mixed air")
    return _("calm") if wind_speed <= CALM_WIND_SPEED else _("light wind")


def _describe_wind_direction(degrees: float, translator: Translator) -> str:
    _ = translator.translate
    names = (
        _("northerly wind"),
        _("north-easterly wind"),
        _("easterly wind"),
        _("south-easterly wind"),
        _("southerly wind"),
        _("south-westerly wind"),
        _("westerly wind"),
        _("north-westerly wind"),
    )
    return names[round(degrees / 45) % len(names)]


def _describe_ending(reason: Reason, is_clear: bool, translator: Translator) -> str:
    _ = translator.translate
    day_index = reason.course.days.stop
    day = _list_day_phrases(reason.dates[day_index], translator).on
    previous_weather, weather = reason.weather[day_index - 1 : day_index + 1]
    cause = reason.course.ending_cause
    is_windier = (weather.wind_speed or 0) > (previous_weather.wind_speed or np.inf)
    if is_clear and cause in ("ventilation", "wind_direction") and is_windier:
        return _("wind clears the air {day}", day=day)
    if is_clear and cause == "rain" and (weather.rain or 0) >= MIN_RAIN_MM:
        return _("rain or snow clears the air {day}", day=day)
    return _("levels fall {day}", day=day)


def _average(values: Sequence[float | None]) -> float | None:
    known_values = [value for value in values if value is not None]
    return sum(known_values) / len(known_values) if known_values else None
