"""One `[[feeds]]` table of smogcast.toml."""

from operator import not_
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field, ValidationInfo, field_validator, model_validator

from ..readers.options import ReadOptions
from .outside_forecasts import ForecastName

Coordinates = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]]
COMMON_SETTING_KEYS = "provider", "name", "near", "rename", "history_days", "delay_hours", "timeout", "credit"
CORRECTION_SETTING_KEYS = "unit", "scale"


class FeedSettings(BaseModel, extra="forbid", frozen=True, coerce_numbers_to_str=True):
    """A source of live data. docs/feeds.md says which provider takes which key.

    Attributes:
        provider: A key of `feeds.providers.PROVIDERS`. It is validated where the feed is used.
        name: Distinguishes two feeds of one provider; see `label`.
        url: Replaces every base URL of the provider, or is the URL of a table.
        stations: The provider's ids of the requested stations; by default, all within `radius_km` of `near`.
        rename: Maps the provider's station ids to the ids in the store.
        unit: Entries `VARIABLE=UNIT`, which replace the unit that the provider states.
        scale: Entries `VARIABLE=FACTOR`, by which the provider's values are multiplied.
        delay_hours: The usual publication delay, from the end of an hour or the start of a run.
        timeout: The idle timeout of a request, in seconds.
        clock: The time zone of the EEA's live timestamps, if it is not UTC+1.
        archive_clock: The same for its verified data.
        forecast: The name under which the feed's tables are stored as another forecast.
    """

    provider: str
    name: str = Field(default="", pattern=r"^[\w.-]{0,40}$")
    url: str | None = Field(default=None, pattern=r"^https?://[^\s/]\S*$")
    near: Coordinates | None = None
    radius_km: float = Field(default=25, gt=0, le=500)
    stations: tuple[str, ...] = ()
    rename: dict[str, str] = {}
    # Checkpoint keys include the settings, so these are serialised only if set.
    unit: list[str] = Field(default=[], exclude_if=not_)
    scale: list[str] = Field(default=[], exclude_if=not_)
    history_days: int | None = Field(default=None, ge=0, le=3660)
    delay_hours: int | None = Field(default=None, ge=0, le=240)
    timeout: float = Field(default=20, gt=0, le=120)
    clock: str | None = None
    archive_clock: str | None = None
    model: str = Field(default="ecmwf_ifs", pattern=r"^\w+$")
    contact: str = Field(default="", pattern=r"^[ -~]*$")
    folder: Path | None = None
    read: ReadOptions = ReadOptions()
    credit: str = ""
    # Left out while empty, because the stored checkpoints of a feed are keyed by a digest of its settings.
    forecast: ForecastName | None = Field(default=None, exclude_if=lambda name: name is None)

    @property
    def label(self) -> str:
        """The feed's name in the store and in messages."""
        return self.name or self.provider

    @field_validator("clock", "archive_clock")
    @classmethod
    def _validate_timezone(cls, timezone: str | None) -> str | None:
        return ReadOptions(clock=timezone).clock

    @field_validator("unit", "scale", mode="before")
    @classmethod
    def _validate_corrections(cls, value: object, info: ValidationInfo) -> list[str]:
        field_name = str(info.field_name)
        assignments = getattr(ReadOptions.model_validate({field_name: value}), field_name)
        if any("=" not in assignment for assignment in assignments):
            raise ValueError('name the variable, as in "no2=ug/m3"')
        return assignments

    @model_validator(mode="after")
    def _check_single_source(self) -> Self:
        if self.url and self.folder:
            raise ValueError("give a feed either `url` or `folder`")
        return self


def _check_unique_labels(feeds: tuple[FeedSettings, ...]) -> tuple[FeedSettings, ...]:
    labels = [feed.label for feed in feeds]
    for label in labels:
        if labels.count(label) > 1:
            raise ValueError(f"two feeds are called {label}; give one of them a `name`")
    return feeds


FeedSettingsList = Annotated[tuple[FeedSettings, ...], AfterValidator(_check_unique_labels)]
