"""The `[bulletin]` and `[public]` tables."""

from pathlib import Path

from pydantic import BaseModel, Field, field_validator

LOGO_MEDIA_TYPES = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".svg": "image/svg+xml"}


class BulletinSettings(BaseModel, extra="forbid", frozen=True):
    """When the bulletin is due, in hours after `bulletin_hour`, and whether guidance is published in its absence."""

    deadline_hours: int = Field(default=2, ge=0, le=12)
    automatic: bool = False


class PublicSettings(BaseModel, extra="forbid", frozen=True):
    """The public site. It is served only with a `port`, and written as static files only with a `directory`."""

    agency: str = Field(default="", max_length=120)
    logo: Path | None = None
    host: str = "127.0.0.1"
    port: int | None = Field(default=None, ge=1, le=65535)
    directory: Path | None = None

    @field_validator("logo")
    @classmethod
    def _check_logo_format(cls, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in LOGO_MEDIA_TYPES:
            raise ValueError(f"name a file that ends in {', '.join(LOGO_MEDIA_TYPES)}")
        return path
