"""The `[http]` and `[retention]` tables."""

from typing import Annotated

from pydantic import BaseModel, Field


class HttpSettings(BaseModel, extra="forbid", frozen=True):
    """The address on which the service listens. `names` lists the further host names to which it responds."""

    host: str = "127.0.0.1"
    port: int = Field(default=8750, ge=1, le=65535)
    names: tuple[Annotated[str, Field(pattern=r"^[\w.-]+$")], ...] = ()


class RetentionSettings(BaseModel, extra="forbid", frozen=True):
    """Retention periods: `hourly_days` for hourly forecasts, and `archive_years` for all else (None is unlimited)."""

    hourly_days: int = Field(default=90, ge=7)
    archive_years: int | None = Field(default=None, ge=2)
