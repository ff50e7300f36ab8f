"""The schema of `smogcast.toml`, and loading it. Each table's schema is in a module of this package."""

import re
import tomllib
from math import isfinite
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ...models.core.variables import POLLUTANTS
from ...models.errors import ConfigurationError
from ...state.influx.settings import InfluxSettings
from ...state.timezones import get_standard_offset, to_day_offset
from ..options import format_option
from ..readers.names import parse_variable_name
from ..readers.options import ReadOptions, suggest_timezone
from ..text import ensure_full_stop
from .alerts import AlertSettings
from .cluster import ClusterSettings
from .errors import format_validation_error
from .feeds import FeedSettingsList
from .geography import MapSettings, PlaceName, PlaceSettings
from .members import MemberDefinitions
from .outside_forecasts import ForecastName
from .profiles import ProfileDefinitions, apply_profile
from .publication import BulletinSettings, PublicSettings
from .service import HttpSettings, RetentionSettings
from .stations import ExclusionSettings, StationSettings

SETTINGS_FILE_NAME = "smogcast.toml"


def _parse_pollutant(text: str) -> str:
    name = parse_variable_name(text) or ""
    if name not in POLLUTANTS:
        raise ValueError(f"{text!r} is not one of {', '.join(POLLUTANTS)}")
    return name


def _parse_country_code(code: str) -> str:
    if code and not re.fullmatch("[A-Za-z]{2}", code):
        raise ValueError("write the two-letter code, such as NL")
    return code.upper()


class Settings(BaseModel, extra="forbid", frozen=True):
    """The contents of `smogcast.toml`. docs/settings.md describes each key."""

    timezone: str = "UTC"
    country: Annotated[str, AfterValidator(_parse_country_code)] = ""
    day_offset: int = Field(default=0, ge=-12, le=14)
    """In hour indices: a legal day at UTC+5:30 has 6. See `state.timezones`."""
    bulletin_hour: int = Field(default=9, ge=0, le=23)
    pollutants: tuple[Annotated[str, AfterValidator(_parse_pollutant)], ...] = Field(
        default=("pm10", "no2"), min_length=1
    )
    index: Literal["eaqi", "daqi", "us_aqi"] = "eaqi"
    store: Path = Path("smogcast.db")
    inbox: Path = Path("inbox")
    profiles: ProfileDefinitions = {}
    files: ReadOptions = Field(default=ReadOptions(), validate_default=True)
    stations: dict[str, StationSettings] = {}
    exclude: tuple[ExclusionSettings, ...] = ()
    places: dict[PlaceName, PlaceSettings] = {}
    map: MapSettings = MapSettings()
    feeds: FeedSettingsList = ()
    members: MemberDefinitions = {}
    blend_forecasts: tuple[ForecastName, ...] = ()
    alerts: AlertSettings = AlertSettings()
    bulletin: BulletinSettings = BulletinSettings()
    public: PublicSettings = PublicSettings()
    influx: InfluxSettings | None = None
    http: HttpSettings = HttpSettings()
    retention: RetentionSettings = RetentionSettings()
    cluster: ClusterSettings = ClusterSettings()
    folder: Path = Field(default=Path(), exclude=True)
    """The directory of the settings file, against which its relative paths are resolved."""
    _source_path: Path | None = PrivateAttr(default=None)

    @property
    def source_path(self) -> Path | None:
        """The path that `load` read, for error messages; None for settings that were built in code."""
        return self._source_path

    @property
    def cache_directory(self) -> Path:
        """The directory beside the store for files that can be regenerated."""
        return self.store.with_name(f"{self.store.name}-cache")

    @model_validator(mode="before")
    @classmethod
    def _resolve_paths_and_day_offset(cls, values: dict[str, Any]) -> dict[str, Any]:
        directory = Path(values.get("folder", ""))
        paths = {key: directory / str(values.get(key, cls.model_fields[key].default)) for key in ("store", "inbox")}
        values = {**values, **paths}
        if "timezone" in values or "day_offset" in values:
            zone = _load_timezone(values.get("timezone", "UTC"))
            utc_offset = values.get("day_offset", get_standard_offset(zone))
            if isinstance(utc_offset, int | float) and isfinite(utc_offset):  # the field rejects anything else
                values["day_offset"] = to_day_offset(utc_offset, zone.key)
        return values

    def with_timezone(self, timezone: str) -> Self:
        """Return a copy in `timezone`. The legal day is its standard time, unless `day_offset` was set."""
        has_day_offset = "day_offset" in self.model_fields_set
        utc_offset = self.day_offset if has_day_offset else get_standard_offset(ZoneInfo(timezone))
        changes = {
            "timezone": timezone,
            "day_offset": to_day_offset(utc_offset, timezone),
            "files": self.files.with_timezone(timezone),
            "feeds": _localize_feeds(self.feeds, timezone),
        }
        return self.model_copy(update=changes)

    def resolve_read_options(self, overrides: ReadOptions) -> ReadOptions:
        """Return `files`, overridden by the profile that `overrides` names and then by `overrides`.

        Raises:
            ConfigurationError: There is no such profile.
        """
        try:
            return self.files.with_overrides(apply_profile(overrides, self.profiles))
        except ValueError as error:
            raise ConfigurationError(f"{format_option('profile')}: {ensure_full_stop(str(error))}") from None

    @field_validator("files")
    @classmethod
    def _apply_profile_and_timezone_to_files(cls, options: ReadOptions, info: ValidationInfo) -> ReadOptions:
        options = apply_profile(options, info.data.get("profiles", {}))
        return options.with_timezone(info.data.get("timezone", "UTC"))

    @field_validator("feeds")
    @classmethod
    def _apply_profiles_and_timezone_to_feeds(cls, feeds: FeedSettingsList, info: ValidationInfo) -> FeedSettingsList:
        profiles = info.data.get("profiles", {})
        feeds = tuple(
            feed.model_copy(update={"read": apply_profile(feed.read, profiles)}) if feed.read.profile else feed
            for feed in feeds
        )
        return _localize_feeds(feeds, info.data.get("timezone", "UTC"))

    @field_validator("blend_forecasts")
    @classmethod
    def _check_forecasts_against_members(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        for name in names:
            if name in info.data.get("members", {}):
                raise ValueError(f"{name!r} is also the name of one of [members]; rename that member")
        return names

    @field_validator("pollutants")
    @classmethod
    def _remove_duplicate_pollutants(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names))


def _localize_feeds(feeds: FeedSettingsList, timezone: str) -> FeedSettingsList:
    """Return `feeds`, with `timezone` applied to those that read tables. Any other provider warns about `read`."""
    return tuple(
        feed.model_copy(update={"read": feed.read.with_timezone(timezone)}) if feed.provider == "tables" else feed
        for feed in feeds
    )


def _load_timezone(timezone: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(timezone))
    except KeyError, ValueError, OSError:
        hint = suggest_timezone(str(timezone))
        raise ValueError(f"timezone {timezone!r} is unknown; use a name such as Europe/Amsterdam.{hint}") from None


def load(path: Path | None = None, *, required: bool = True) -> Settings:
    """Read and validate a settings file.

    Args:
        path: The file, by default `smogcast.toml` in the working directory.
        required: If false, return the default settings when `path` is None and that file does not exist.

    Raises:
        ConfigurationError: The file is missing or invalid. Provider names are checked by `feeds.registry`.
    """
    if path is None and not required and not Path(SETTINGS_FILE_NAME).exists():
        return Settings()
    path = path or Path(SETTINGS_FILE_NAME)
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        settings = Settings.model_validate({**values, "folder": path.resolve().parent})
    except FileNotFoundError:
        raise ConfigurationError(
            f"There is no {path}. Write one with `smogcast init`, or name one with {format_option('config')}."
        ) from None
    except ValidationError as error:
        raise ConfigurationError(f"{path}: {format_validation_error(error, Settings)}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        is_duplicate = str(error).startswith(("Cannot declare", "Cannot overwrite"))
        remedy = "Write each [table] once, and each key once in it." if is_duplicate else 'Text needs "quotes".'
        raise ConfigurationError(f"{path} is not valid TOML in UTF-8: {error}. {remedy}") from None
    settings._source_path = path  # pyright: ignore[reportAttributeAccessIssue]
    return settings
