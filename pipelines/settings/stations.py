"""The `[stations.ID]` and `[[exclude]]` tables."""

from datetime import date
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field


class StationSettings(BaseModel, extra="forbid", frozen=True):
    """Overrides of a station's metadata from files and feeds. `formerly` lists the ids of its earlier history."""

    name: str | None = None
    latitude: float | None = Field(default=None, ge=-90, le=90)
    longitude: float | None = Field(default=None, ge=-180, le=180)
    type: Literal["background", "traffic", "industrial", "rural"] | None = None
    zone: str | None = None
    formerly: tuple[str, ...] = ()
    active: bool = True


class ExclusionSettings(BaseModel, extra="forbid", frozen=True):
    """Readings to exclude. A date means a whole legal day; both bounds are inclusive, and a missing one is open."""

    station: str
    variable: str | None = None
    first: AwareDatetime | date | None = Field(default=None, alias="from")
    last: AwareDatetime | date | None = Field(default=None, alias="to")
