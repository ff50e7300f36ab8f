"""Rendering a message's text from a Jinja template for each language."""

import logging
from copy import replace
from datetime import datetime
from functools import lru_cache
from math import floor
from pathlib import Path
from typing import NamedTuple, get_args
from zoneinfo import ZoneInfo

from jinja2 import Environment, FileSystemLoader, StrictUndefined, TemplateNotFound

from ...models.alerts.messages import AlertMessage, DayOutlook, MessageAction, ThresholdDay
from ...models.alerts.records import AlertRecord
from ...models.alerts.rules import Rule, Threshold
from ...models.core.region import Station
from ...models.core.variables import describe_variable
from ...models.errors import ConfigurationError
from ...models.hours import to_date
from ..settings import Settings
from ..text import format_whole_percentage, sanitise_line
from ..translation import has_catalogue, load_translator
from .advice import select_advice

BUILTIN_TEMPLATES_DIRECTORY = Path(__file__).with_name("templates")

log = logging.getLogger(__name__)


class AlertText(NamedTuple):
    event: str
    headline: str
    description: str
    instruction: str


def render_alert_text(
    record: AlertRecord,
    settings: Settings,
    *,
    include_approval_hint: bool = False,
    is_reminder: bool = False,
    is_internal: bool = False,
    rules: tuple[Rule, ...] | None = None,
) -> dict[str, AlertText]:
    """Return the text in each configured language. If a template fails, the built-in English one replaces it.

    Args:
        include_approval_hint: Whether to add the command that publishes the message.
        is_reminder: Whether the text is a reminder of a pending message.
        is_internal: Whether the text is for the operator, and so names the suspect stations.
        rules: Those of `settings`, which a caller with many messages builds once.
    """
    variables = _build_variables(record.message, settings, rules) | {
        "exercise": record.exercise,
        "approve": include_approval_hint,
        "reminder": is_reminder,
    }
    if not is_internal:
        variables["suspect"] = []
    texts = {}
    for language in settings.alerts.languages:
        try:
            texts[language] = _render_with_fallback(_get_template_directory(settings), language, variables)
        except ConfigurationError as error:
            log.warning("%s The message is in English instead.", error)
            texts.setdefault("en", _render_template(None, "en", variables))
    return texts


def _render_with_fallback(directory: Path | None, language: str, variables: dict[str, object]) -> AlertText:
    """Render a template. If it ignores `advice` or `suspect` where they matter, use the shipped English instruction."""
    text = _render_template(directory, language, variables)
    if directory is None:
        return text
    if variables["action"] == "clear" and variables["advice"] != "normal":
        clean_air_text = _render_template(directory, language, variables | {"advice": "normal", "elevated": []})
        if text.instruction == clean_air_text.instruction:
            return text._replace(instruction=_render_template(None, "en", variables).instruction)
    if variables["suspect"] and text == _render_template(directory, language, variables | {"suspect": []}):
        return text._replace(instruction=_render_template(None, "en", variables).instruction)
    return text


def check_templates(settings: Settings) -> None:
    """Render every kind of message in every language, and raise `ConfigurationError` if a template fails."""
    directory = _get_template_directory(settings)
    if directory and not directory.is_dir():
        raise ConfigurationError(f"`alerts.templates` names {directory}, which is not a directory.")
    for message in _create_sample_messages():
        variables = _build_variables(message, settings) | {"exercise": True, "approve": True, "reminder": True}
        for language in settings.alerts.languages:
            _render_template(directory, language, variables)


def _create_sample_messages() -> list[AlertMessage]:
    """Return messages that cover every action, with and without the optional fields."""
    threshold = Threshold("test", "pm10", "alert", 90.0, "day", days=2)
    day = DayOutlook(0, "expected", 0.5, 100.0)
    stations = (Station("a"),)
    threshold_days = (ThresholdDay(threshold, day),)
    sample = AlertMessage(
        id="test",
        episode_id="test",
        action="open",
        is_open=True,
        zone="zone",
        threshold=threshold,
        start_hour=0,
        stop_hour=24,
        is_observed=True,
        probability=0.5,
        peak=100.0,
        days=(day,),
        stations=stations,
        silent_stations=stations,
        suspect_stations=stations,
        lower_severity_days=threshold_days,
        revised_days=threshold_days,
        note="note",
    )
    return [
        *(replace(sample, action=action) for action in get_args(MessageAction)),
        *(replace(sample, action=action, is_open=False) for action in ("clear", "correct", "withdraw")),
        *(sample.create_closing_message(action) for action in ("clear", "withdraw", "cancel")),
    ]


def _get_template_directory(settings: Settings) -> Path | None:
    return settings.folder / settings.alerts.templates if settings.alerts.templates else None


def _build_variables(
    message: AlertMessage, settings: Settings, rules: tuple[Rule, ...] | None = None
) -> dict[str, object]:
    """Return the template variables, whose names are documented in docs/alerts.md."""

    def to_day_variables(day: DayOutlook) -> dict[str, object]:
        return {**day.to_stored_fields(), "date": to_date(day.start, message.day_offset)}

    def to_threshold_day_variables(entries: tuple[ThresholdDay, ...]) -> list[dict[str, object]]:
        return [to_day_variables(entry.day) | {"threshold": entry.threshold} for entry in entries]

    def to_local_time(hour: int) -> datetime:
        return datetime.fromtimestamp(hour * 3600 + message.hour_shift_seconds, ZoneInfo(settings.timezone))

    advice = select_advice(message, rules or settings.alerts.build_policy().rules)
    return message.to_stored_fields() | {
        "advice": advice.level,
        "elevated": to_threshold_day_variables(advice.elevated_days),
        "suspect": _list_station_names(message.suspect_stations),
        "zone": sanitise_line(message.zone),
        "note": sanitise_line(message.note),
        "author": sanitise_line(message.author),
        "stations": _list_station_names(message.stations),
        "silent": _list_station_names(message.silent_stations),
        "pollutant": describe_variable(message.threshold.pollutant).label,
        "start": to_local_time(message.start_hour),
        "end": to_local_time(message.stop_hour),
        "first_day": to_date(message.start_hour, message.day_offset),
        "last_day": to_date(message.stop_hour - 1, message.day_offset),
        "days": [to_day_variables(day) for day in message.days],
        "milder": to_threshold_day_variables(message.lower_severity_days),
        "revised": to_threshold_day_variables(message.revised_days),
    }


def _list_station_names(stations: tuple[Station, ...]) -> list[str]:
    return [sanitise_line(station.name or station.id) for station in stations]


def _render_template(directory: Path | None, language: str, variables: dict[str, object]) -> AlertText:
    """Render the language's template from `directory`, or else the built-in one with the language's catalogue."""
    name = f"{language}.j2"
    if has_catalogue(language) and not (directory and (directory / name).exists()):
        directory = None
        name = "en.j2"
    translator = load_translator(language)
    variables = variables | {"_": translator.translate, "translator": translator}
    try:
        module = _get_environment(directory).get_template(name).make_module(variables)
        event, headline, description, instruction = (str(getattr(module, part)).strip() for part in AlertText._fields)
    except TemplateNotFound:
        raise ConfigurationError(
            f"There is no template {name}. Put it in the directory that `alerts.templates` names."
        ) from None
    except Exception as error:  # a template is the user's code, and can fail in any way
        raise ConfigurationError(
            f"The template {name} failed: {error}. Compare it with {BUILTIN_TEMPLATES_DIRECTORY / 'en.j2'}."
        ) from None
    return AlertText(
        sanitise_line(event), sanitise_line(headline), _sanitise_lines(description), _sanitise_lines(instruction)
    )


def _sanitise_lines(text: str) -> str:
    return "\n".join(map(sanitise_line, text.splitlines()))


@lru_cache(maxsize=4)
def _get_environment(directory: Path | None) -> Environment:
    search_path = [directory, BUILTIN_TEMPLATES_DIRECTORY] if directory else [BUILTIN_TEMPLATES_DIRECTORY]
    loader = FileSystemLoader(search_path, encoding="utf-8-sig")
    environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["whole"] = lambda value: floor(value + 0.5)
    environment.filters["percent"] = format_whole_percentage
    return environment
