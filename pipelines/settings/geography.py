"""The `[places.NAME]` and `[map]` tables."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, field_validator

from ...models.core.variables import POLLUTANTS

MAX_NAME_LENGTH = 100
MAX_ANNUAL_MEAN = 10_000

PlaceName = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]


class PlaceSettings(BaseModel, extra="forbid", frozen=True):
    """A named point without a station. `annual_mean` is its long-term background, by pollutant, in µg/m³."""

    latitude: float = Field(ge=-90, le=90)
    longitude: float = Field(ge=-180, le=180)
    annual_mean: dict[str, Annotated[float, Field(gt=0, le=MAX_ANNUAL_MEAN)]] = {}

    @field_validator("annual_mean")
    @classmethod
    def _check_pollutants(cls, means: dict[str, float]) -> dict[str, float]:
        if unknown_names := means.keys() - POLLUTANTS.keys():
            raise ValueError(f"{min(unknown_names)!r} is not one of {', '.join(POLLUTANTS)}")
        return means


class MapSettings(BaseModel, extra="forbid", frozen=True):
    """The GeoJSON file of districts and zones, and the names of its features' properties."""

    boundaries: Path | None = None
    name_property: str = "name"
    population_property: str = "population"
