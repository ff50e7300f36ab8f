from datetime import date

import numpy as np
import pytest

from smogcast.models.explanation.course import find_course
from smogcast.models.explanation.regressors import CAUSES
from smogcast.models.explanation.weather import DailyWeather, summarise_weather
from smogcast.pipelines.explanation.sentence import Reason, describe_reason
from smogcast.pipelines.translation import load_translator

DATES = [date(2024, 1, day) for day in (15, 16, 17)]
"""Monday to Wednesday."""
FROST = ({"ventilation": 30, "temperature": 15, "rain": 1}, DailyWeather(1, None, -12.2, 0, 200))
GALE = ({"ventilation": -12}, DailyWeather(8, 270, 2, 0, 900))
RAIN = ({"rain": -40, "ventilation": 30, "temperature": 15}, DailyWeather(1, None, 2, 12, 200))
EASTERLY = ({"wind_direction": 20}, DailyWeather(3, 80, 2, 0, 500))
SMOKE = ({"recent_pollution": 90}, DailyWeather(None, None, None, None, None))
UNEXPLAINED = ({"other": 90}, SMOKE[1])
USUAL = ({}, DailyWeather(3, 270, 2, 0, 500))


def describe(days, language="en", clear_dates=DATES):
    parts = np.array([[effects.get(cause, 0) for cause in CAUSES] for effects, _ in days], float)
    reason = Reason("pm10", find_course(30, parts), DATES, [weather for _, weather in days])
    return describe_reason(reason, load_translator(language), clear_dates)


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        (
            (FROST, FROST, GALE),
            "More PM10 than usual: calm and a mean of -12 °C until Tuesday; wind clears the air on Wednesday.",
        ),
        (
            (USUAL, FROST, RAIN),
            "More PM10 than usual: calm and a mean of -12 °C on Tuesday; rain or snow clears the air on Wednesday.",
        ),
        ((USUAL, EASTERLY, EASTERLY), "More PM10 than usual: easterly wind from Tuesday."),
        ((SMOKE, SMOKE, SMOKE), "More PM10 than usual: lingering pollution until Wednesday at least."),
        ((UNEXPLAINED, USUAL, USUAL), "More PM10 than usual on Monday; levels fall on Tuesday."),
        ((GALE, GALE, USUAL), "Less PM10 than usual: wind until Tuesday."),
        ((USUAL, USUAL, USUAL), "PM10 stays near its usual level until Wednesday at least."),
    ],
)
def test_sentence_names_the_causes_and_their_days(days, expected):
    assert describe(days) == expected


def test_air_is_not_said_to_clear_without_an_all_clear():
    assert describe((FROST, FROST, GALE), clear_dates=()).endswith("; levels fall on Wednesday.")


def test_weekdays_are_inflected():
    assert describe((FROST, FROST, GALE), "pl") == (
        "Więcej PM10 niż zwykle: bezwietrznie i średnio -12 °C do wtorku; wiatr oczyści powietrze w środę."
    )


def test_weather_summary_averages_directions_across_north_and_needs_half_a_day():
    hours = np.tile([2.0, 350, -3, 0.5, 400], (24, 1))
    hours[::2, 1] = 30
    hours[8:, 4] = np.nan
    assert summarise_weather(hours) == (2, 10, -3, 12, None)
