"""The public site as a set of files. The templates receive only `PublicBulletin`, its map and approved warnings."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec
from markupsafe import Markup

from ...models.alerts.records import AlertRecord, format_timestamp
from ...models.alerts.rules import Rule
from ...models.bulletins.records import Bulletin
from ...models.core.variables import describe_variable
from ...models.errors import ConfigurationError, UnavailableError
from ...models.hours import to_date, to_hour
from ...state import bulletins
from ...state.files import write_atomically
from ...state.store import Store
from ..alerts.open_alerts import list_public_warnings
from ..alerts.rendering import render_alert_text
from ..bulletins.release import PublicBulletin, create_public_bulletin
from ..html_templates import create_html_environment
from ..local_time import resolve_timezone
from ..reports.maps import html as map_html
from ..reports.maps.layers import ForecastMap
from ..reports.redaction import redact_record
from ..settings import Settings
from ..settings.publication import LOGO_MEDIA_TYPES
from ..translation import load_translator
from .bulletin_map import find_bulletin_map

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
STYLE_SHEET_PATH = Path(__file__).with_name("static") / "site.css"
MAX_LOGO_BYTES = 1_000_000
MEDIA_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".json": "application/json",
    ".atom": "application/atom+xml",
    **LOGO_MEDIA_TYPES,
}

_templates = create_html_environment(TEMPLATE_DIRECTORY)
_templates.filters["label"] = lambda name: describe_variable(name).label


class PublicWarning(msgspec.Struct, frozen=True):
    """An approved warning. `text` holds `event`, `headline`, `description` and `instruction` by language."""

    id: str
    issued: str
    zone: str
    pollutant: str
    level: str
    exercise: bool
    text: dict[str, dict[str, str]]


@dataclass(frozen=True)
class Release:
    """All that the site shows. `bulletin` is None unless one is current."""

    bulletin: PublicBulletin | None
    warnings: list[PublicWarning]
    today: date
    map: ForecastMap | None


class ReleaseKey(NamedTuple):
    """Identifies a `Release`, and is cheap to read."""

    today: date
    bulletin_id: str | None
    warnings: list[AlertRecord]


def read_release_key(store: Store, settings: Settings, now: datetime) -> ReleaseKey:
    """Return what is released at `now`. A drill's warnings stay off the site of a real service."""
    header = bulletins.find_current_header(store, now.timestamp())
    shows_exercises = header.is_exercise if header else settings.alerts.exercise
    warnings = [
        record
        for record in list_public_warnings(store, now)
        if record.message.stop_hour > to_hour(now) and (shows_exercises or not record.exercise)
    ]
    return ReleaseKey(to_date(to_hour(now), settings.day_offset), header.id if header else None, warnings)


def load_release(store: Store, settings: Settings, key: ReleaseKey) -> Release:
    bulletin = bulletins.load_bulletin(store, key.bulletin_id) if key.bulletin_id else None
    map_source = find_bulletin_map(store, settings, bulletin) if bulletin else None
    forecast_map = map_source.load_map() if map_source else None
    return create_release(bulletin, key.warnings, forecast_map, settings, key.today)


def create_release(
    bulletin: Bulletin | None,
    warnings: Sequence[AlertRecord],
    forecast_map: ForecastMap | None,
    settings: Settings,
    today: date,
) -> Release:
    most_severe_first = sorted(warnings, key=lambda record: record.message.threshold.severity_rank, reverse=True)
    rules = settings.alerts.build_policy().rules
    return Release(
        create_public_bulletin(bulletin, today) if bulletin else None,
        [_create_public_warning(redact_record(record), settings, rules) for record in most_severe_first],
        today,
        forecast_map,
    )


def _create_public_warning(record: AlertRecord, settings: Settings, rules: tuple[Rule, ...]) -> PublicWarning:
    message = record.message
    texts = render_alert_text(record, settings, rules=rules)
    return PublicWarning(
        id=message.id,
        issued=format_timestamp(record.decided_at or record.issued_at),
        zone=message.zone,
        pollutant=message.threshold.pollutant,
        level=message.threshold.kind,
        exercise=bool(record.exercise),
        text={language: text._asdict() for language, text in texts.items()},
    )


def render_template(name: str, release: Release, settings: Settings, language: str, map_fragment: Markup) -> str:
    """Render one of the site's templates. `content.html.j2` is the part that the console previews."""
    translator = load_translator(language)
    timezone = ZoneInfo(settings.timezone)
    issue_times = [item.issued for item in (release.bulletin, *release.warnings) if item]
    return _templates.get_template(name).render(
        _=translator.translate,
        translator=translator,
        format_time=lambda text: translator.format_time(datetime.fromisoformat(text).astimezone(timezone)),
        language=language,
        languages={tag: load_translator(tag) for tag in settings.alerts.languages},
        bulletin=release.bulletin,
        warnings=release.warnings,
        map_html=map_fragment,
        updated=max(issue_times, default=format_timestamp(datetime(1970, 1, 1, tzinfo=UTC).timestamp())),
        agency=settings.public.agency,
        logo=_get_logo_name(settings),
        feed_id=f"urn:smogcast:{settings.alerts.sender}",
    )


def render_site(release: Release, settings: Settings) -> dict[str, bytes]:
    """Return the site's files by name. All links between them are relative."""
    files = {}
    for language in settings.alerts.languages:
        map_fragment = Markup()
        if release.map:
            document = map_html.MapDocument(release.map, load_translator(language), release.today)
            map_fragment = document.render_linked()
            files |= {name: document.render_file(name).encode() for name in document.file_names}
        for template_name, file_name in (
            ("page.html.j2", f"{language}.html"),
            ("feed.atom.j2", f"feed-{language}.atom"),
            ("badge.svg.j2", f"badge-{language}.svg"),
        ):
            files[file_name] = render_template(template_name, release, settings, language, map_fragment).encode()
    files["index.html"] = files[f"{settings.alerts.languages[0]}.html"]
    files["bulletin.json"] = msgspec.json.encode({"bulletin": release.bulletin, "warnings": release.warnings})
    for path in (STYLE_SHEET_PATH, map_html.STYLE_SHEET_PATH, map_html.SCRIPT_PATH):
        files[path.name] = path.read_bytes()
    if logo_name := _get_logo_name(settings):
        files[logo_name] = read_logo(settings)
    return files


def _get_logo_name(settings: Settings) -> str | None:
    return f"logo{settings.public.logo.suffix.lower()}" if settings.public.logo else None


def read_logo(settings: Settings) -> bytes:
    """Return the file `public.logo`, or nothing if that is not set. Raises `ConfigurationError`."""
    if settings.public.logo is None:
        return b""
    path = settings.folder / settings.public.logo
    if not path.is_file() or path.stat().st_size > MAX_LOGO_BYTES:
        raise ConfigurationError(f"`public.logo` names {path}, which is not a file of at most 1 MB.")
    return path.read_bytes()


def export_site(store: Store, settings: Settings, now: datetime) -> None:
    """Write the files that have changed to `public.directory`, if that is set, and delete those of earlier maps.

    Raises:
        UnavailableError: The directory cannot be written.
    """
    if settings.public.directory is None:
        return
    from filelock import FileLock

    settings = resolve_timezone(store, settings)
    directory = settings.folder / str(settings.public.directory)
    # The release is read under the lock, so that a slower writer cannot replace newer files with older ones.
    with FileLock(f"{settings.store}.site.lock"):
        release = load_release(store, settings, read_release_key(store, settings, now))
        files = render_site(release, settings)
        try:
            for name, content in files.items():
                path = directory / name
                if not path.is_file() or path.read_bytes() != content:
                    write_atomically(path, content)
            for path in directory.glob("map-*"):
                if map_html.FILE_NAME_PATTERN.fullmatch(path.name) and path.name not in files:
                    path.unlink()
        except OSError as error:
            raise UnavailableError(f"Cannot write the public site to {directory}: {error.strerror}.") from None
