"""Parse responses of MET Norway's Locationforecast API."""

from copy import replace
from datetime import datetime
from itertools import chain
from typing import Any

from ....models.hours import to_hour
from ....state.readings import Readings
from ..options import ReadOptions
from ..sites import create_weather_site
from .fields import require_unit_conversion
from .rows import parse_coordinates, parse_valid_rows, validate_unix_time
from .steps import ModelStep, resample_steps_to_hourly

INSTANTANEOUS_VARIABLES = {
    "air_temperature": "temperature",
    "relative_humidity": "humidity",
    "air_pressure_at_sea_level": "pressure",
    "wind_speed": "wind_speed",
    "wind_from_direction": "wind_direction",
    "cloud_area_fraction": "cloud_cover",
}


def read_met_norway_json(document: Any, options: ReadOptions) -> Readings | None:
    """Return the forecast in `document`, or None if it is not a Locationforecast response."""
    match document:
        case {"properties": {"timeseries": list()}}:
            return parse_forecast(document)
        case {"data": {"properties": {"timeseries": list()}}}:  # The cache format of MET Norway's Python client.
            return parse_forecast(document["data"])
    return None


def parse_forecast(document: dict[str, Any]) -> Readings:
    """Return the hourly forecast in a response. The run time is the response's `updated_at`."""
    longitude, latitude, *_ = document["geometry"]["coordinates"]
    site = create_weather_site(*parse_coordinates(latitude, longitude))
    metadata = document["properties"]["meta"]
    run_hour = _parse_hour(metadata["updated_at"])

    def create_step(field_name: str, variable: str, start_hour: int, stop_hour: int, value: float) -> ModelStep:
        zero, scale = require_unit_conversion(variable, metadata["units"][field_name])
        return ModelStep(run_hour, site.id, variable, start_hour, stop_hour, (float(value) - zero) * scale)

    def parse_entry(entry: dict[str, Any]) -> list[ModelStep]:
        hour = _parse_hour(entry["time"])
        data = entry["data"]
        steps = [
            create_step(field_name, INSTANTANEOUS_VARIABLES[field_name], hour, hour, value)
            for field_name, value in data["instant"]["details"].items()
            if field_name in INSTANTANEOUS_VARIABLES and value is not None
        ]
        # Precipitation covers the hours after its timestamp. The six-hour sum is the fallback for the hourly one.
        period_hours = 1 if "next_1_hours" in data else 6
        precipitation = data.get(f"next_{period_hours}_hours", {}).get("details", {}).get("precipitation_amount")
        if precipitation is not None:
            steps.append(create_step("precipitation_amount", "precipitation", hour, hour + period_hours, precipitation))
        return steps

    notes: list[str] = []
    steps_by_entry = parse_valid_rows(document["properties"]["timeseries"], parse_entry, notes)
    return replace(resample_steps_to_hourly(chain.from_iterable(steps_by_entry), [site]), notes=notes)


def _parse_hour(timestamp: str) -> int:
    time = datetime.fromisoformat(timestamp)
    validate_unix_time(time.timestamp())
    return to_hour(time)
