import re
from datetime import date
from pathlib import Path

import pytest
from babel.messages.extract import extract

from smogcast.pipelines import translation
from smogcast.pipelines.alerts.rendering import check_templates
from smogcast.pipelines.settings import Settings

SOURCE_DIRECTORY = Path(translation.__file__).parents[1]
LANGUAGES = ("pl", "fr", "de", "es", "nl")


@pytest.fixture(scope="module")
def source_messages():
    messages = set()
    for package in ("alerts", "bulletins", "explanation", "public", "reports/maps", "translation"):
        for path in (SOURCE_DIRECTORY / package).rglob("*"):
            if method := {".py": "python", ".j2": "jinja2.ext:babel_extract"}.get(path.suffix):
                with path.open("rb") as file:
                    found = (message for _, message, _, _ in extract(method, file, {"_": (1,)}))
                    messages.update(found)
    return messages


@pytest.mark.parametrize("language", LANGUAGES)
def test_catalogue_has_every_message_with_the_same_fields(source_messages, language):
    messages = translation.load_translator(language).messages
    assert messages.keys() == source_messages
    for source, translated in messages.items():
        assert sorted(re.findall(r"{\w*}", source)) == sorted(re.findall(r"{\w*}", translated)), source
    assert "Model-made" in (translation.CATALOGUE_DIRECTORY / f"{language}.po").read_text(encoding="utf-8")
    check_templates(Settings(alerts={"languages": [language]}))


@pytest.mark.parametrize(
    ("language", "day", "number"),
    [
        ("en", "Sunday 11 February", "2.5"),
        ("en-US", "Sunday, February 11", "2.5"),
        ("pl", "Niedziela, 11 lutego", "2,5"),
        ("fr", "Dimanche 11 février", "2,5"),
        ("de-AT", "Sonntag, 11. Februar", "2,5"),
        ("es", "Domingo, 11 de febrero", "2,5"),
        ("nl", "Zondag 11 februari", "2,5"),
        ("xx", "Sunday 11 February", "2.5"),
    ],
)
def test_dates_and_numbers_are_local(language, day, number):
    translator = translation.load_translator(language)
    assert (translator.format_day(date(2024, 2, 11)), translator.format_number(2.5)) == (day, number)


@pytest.mark.parametrize(("probability", "expected"), [(0.42, "42\xa0%"), (0.003, "<1\xa0%"), (1, ">99\xa0%")])
def test_probability_keeps_its_bound(probability, expected):
    assert translation.load_translator("de").format_probability(probability) == expected
