"""Weather sites, whose ids are derived from their coordinates."""

from ...models.core.region import Station


def format_site_id(latitude: float, longitude: float) -> str:
    """Return an id such as `52.09N5.12E` for coordinates in degrees."""
    north_south = "S" if latitude < 0 else "N"
    east_west = "W" if longitude < 0 else "E"
    return f"{abs(latitude):.2f}{north_south}{abs(longitude):.2f}{east_west}"


def create_weather_site(latitude: float, longitude: float) -> Station:
    """Return the site at the coordinates, rounded to 0.01°."""
    return Station(format_site_id(latitude, longitude), latitude=round(latitude, 2), longitude=round(longitude, 2))
