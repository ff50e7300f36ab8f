"""The `[influx]` table of the settings."""

from pydantic import BaseModel, Field, HttpUrl, field_validator

TOKEN_ENVIRONMENT_VARIABLE = "SMOGCAST_INFLUX_TOKEN"


class InfluxSettings(BaseModel, extra="forbid", frozen=True):
    """The database to write to. The token, or `user:password` for version 1, comes from the environment."""

    url: HttpUrl = HttpUrl("http://127.0.0.1:8086")
    database: str = Field("smogcast", pattern=r"^[^\x00-\x1f]+$")

    @field_validator("url")
    @classmethod
    def _reject_credentials(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password or url.query:
            raise ValueError(f"leave credentials out of the address, and put them in {TOKEN_ENVIRONMENT_VARIABLE}")
        return url
