"""Translated text, dates and numbers for the public. Each language has a gettext catalogue in `catalogues/`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

from babel import Locale, UnknownLocaleError
from babel.dates import format_date, format_time
from babel.lists import format_list
from babel.messages.pofile import read_po
from babel.numbers import format_decimal, format_percent

from ..text import format_whole_percentage

CATALOGUE_DIRECTORY = Path(__file__).with_name("catalogues")
SOURCE_LANGUAGE = "en"


@dataclass(frozen=True)
class Translator:
    """The text and formats of one language. `language` is English if the requested one has no catalogue."""

    language: str
    locale: Locale
    messages: dict[str, str]

    @property
    def is_source_language(self) -> bool:
        return self.locale.language == SOURCE_LANGUAGE

    def translate(self, message: str, /, **values: object) -> str:
        """Return the translation of `message`, with `values` in its `{name}` fields."""
        return self.messages.get(message, message).format(**values)

    def get_threshold_name(self, kind: str) -> str:
        _ = self.translate
        names = {
            "alert": _("alert threshold"),
            "information": _("information threshold"),
            "limit": _("limit value"),
            "guideline": _("guideline level"),
        }
        return names[kind]

    def format_day(self, day: date) -> str:
        """Format the weekday, day and month, as in `Sunday 11 February`."""
        skeletons = self.locale.datetime_skeletons
        # Not every locale has a pattern with the weekday's full name.
        pattern = skeletons.get("MMMMEEEEd") or re.sub("E+", "EEEE", skeletons["MMMMEd"].pattern)
        text = format_date(day, str(pattern), self.locale)
        return text[0].upper() + text[1:]

    def format_date(self, day: date) -> str:
        """Format a full date. English alerts have ISO 8601, which is unambiguous in every English-speaking country."""
        return day.isoformat() if self.is_source_language else format_date(day, "long", self.locale)

    def format_time(self, time: datetime) -> str:
        """Format an aware `time` with its date, in its own time zone."""
        clock_time = format_time(time, "short", time.tzinfo, self.locale)
        return f"{format_date(time.date(), 'long', self.locale)}, {clock_time}"

    def format_number(self, value: float) -> str:
        return _localise_number(value, self.locale)

    def format_probability(self, probability: float) -> str:
        return _localise_percentage(format_whole_percentage(probability), self.locale)

    def format_names(self, names: Sequence[str], max_count: int) -> str:
        """Join `names` as a list. Those beyond `max_count` are only counted."""
        _ = self.translate
        if len(names) <= max_count:
            return format_list(names, locale=self.locale)
        return _("{names} and {count} more", names=", ".join(names[:max_count]), count=len(names) - max_count)


@lru_cache(maxsize=1024)
def _localise_number(value: float, locale: Locale) -> str:
    return format_decimal(value, locale=locale, group_separator=False)


@lru_cache(maxsize=1024)
def _localise_percentage(text: str, locale: Locale) -> str:
    """Return `text`, such as `<1%`, in the format of `locale`. It is cached, since a map has thousands."""
    digits = text.strip("<>%")
    return text.replace(f"{digits}%", format_percent(Decimal(digits) / 100, locale=locale, decimal_quantization=False))


def has_catalogue(language: str) -> bool:
    """Return whether there is text for the tag `language`, such as `pl` or `de-AT`."""
    base_language = _get_base_language(language)
    return base_language == SOURCE_LANGUAGE or (CATALOGUE_DIRECTORY / f"{base_language}.po").exists()


@lru_cache(maxsize=64)
def load_translator(language: str) -> Translator:
    if not has_catalogue(language):
        return load_translator(SOURCE_LANGUAGE)
    base_language = _get_base_language(language)
    try:
        locale = Locale.parse("en-GB" if language == SOURCE_LANGUAGE else language, sep="-")
    except UnknownLocaleError, ValueError:
        locale = Locale(base_language)
    messages = {}
    if base_language != SOURCE_LANGUAGE:
        with (CATALOGUE_DIRECTORY / f"{base_language}.po").open("rb") as file:
            messages = {str(item.id): str(item.string) for item in read_po(file) if item.id and item.string}
    return Translator(language, locale, messages)


def _get_base_language(language: str) -> str:
    return language.partition("-")[0].lower()
