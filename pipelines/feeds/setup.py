"""Deriving the first settings from coordinates: the time zone, country, rule sets, feeds and stations."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypedDict

import tomli_w
from pydantic import TypeAdapter, ValidationError

from ...models.core.region import compute_distance_km
from ...models.errors import ConfigurationError, InputError, UnavailableError
from ...state.feeds import FeedCheckpoints
from ...state.store import Store
from ...state.timezones import to_utc_offset
from ..geolocation import find_country_code, find_timezone_at
from ..options import format_option
from ..settings import Settings
from ..settings.errors import format_validation_error
from ..settings.feeds import Coordinates, FeedSettings
from .poll_state import PollState
from .provider import Network
from .registry import check_provider_name, load_provider_class

EEA_COUNTRIES = (
    *("AD", "AL", "AT", "AX", "BA", "BE", "BG", "CH", "CY", "CZ", "DE", "DK", "EE", "ES", "FI", "FR", "GI", "GR", "HR"),
    *("HU", "IE", "IS", "IT", "LI", "LT", "LU", "LV", "ME", "MK", "MT", "NL", "NO", "PL", "PT", "RO", "RS", "SE", "SI"),
    "SK",
)
PROVIDER_BY_COUNTRY = dict.fromkeys(EEA_COUNTRIES, "eea") | {"PL": "gios", "US": "airnow", "CA": "airnow"}
RULE_SET_BY_COUNTRY = {"PL": "poland", "FR": "france"}
# The countries whose EEA timestamps are reported to deviate from UTC+1.
EEA_TIMEZONE_OVERRIDES = {"IT": {"clock": "Europe/Rome"}, "IE": {"archive_clock": "UTC"}}


@dataclass(frozen=True)
class SetupPlan:
    """The settings that `smogcast init` writes. The first of `feeds` is the station feed."""

    timezone: str = "UTC"
    country: str = ""
    feeds: tuple[FeedSettings, ...] = ()

    @property
    def day_offset(self) -> float:
        return to_utc_offset(Settings(timezone=self.timezone).day_offset, self.timezone)

    @property
    def rule_sets(self) -> list[str]:
        if self.feeds and self.country not in [*EEA_COUNTRIES, "GB"]:
            return ["who"]
        if self.country in RULE_SET_BY_COUNTRY:
            return ["eu", RULE_SET_BY_COUNTRY[self.country]]
        return ["eu"]


class StationRow(TypedDict):
    """A station as `smogcast init` lists it. `km` is its distance, and `measures` its pollutants."""

    station: str
    name: str
    km: float
    type: str
    measures: str


def build_setup_plan(near: str, radius_km: float, provider: str | None, urls: list[str]) -> SetupPlan:
    """Choose the time zone, country and feeds for a location.

    Args:
        near: The coordinates, as `LAT,LON`.
        provider: The provider of station data, or None for the country's default.
        urls: Overrides of base URLs: `PROVIDER=URL`, or a bare URL for all providers.
    """
    coordinates = _parse_coordinates(near)
    timezone = find_timezone_at(*coordinates)
    country = find_country_code(timezone)
    provider = provider or PROVIDER_BY_COUNTRY.get(country, "openaq")
    station_table: dict[str, Any] = {"provider": provider, "near": coordinates, "radius_km": radius_km}
    if provider == "eea":
        station_table |= EEA_TIMEZONE_OVERRIDES.get(country, {})
    tables = [station_table, {"provider": "open-meteo"}, {"provider": "cams"}]

    default_url, urls_by_provider = _parse_url_overrides(urls)
    unused_names = urls_by_provider.keys() - {table["provider"] for table in tables}
    if unused_names:
        raise InputError(
            f"{format_option('url')} names {min(unused_names)}, "
            f"but the providers here are {provider}, open-meteo and cams."
        )
    check_provider_name(provider)
    try:
        feeds = [FeedSettings(**table, url=urls_by_provider.get(table["provider"]) or default_url) for table in tables]
    except ValidationError as error:
        raise InputError(format_validation_error(error, FeedSettings)) from None
    return SetupPlan(timezone, country, tuple(feeds))


def _parse_coordinates(text: str) -> Coordinates:
    try:
        return TypeAdapter(Coordinates).validate_python(text.split(","))
    except ValidationError:
        raise InputError(
            f"{format_option('near', text)} is not a latitude and a longitude such as 52.09,5.12."
        ) from None


def _parse_url_overrides(overrides: list[str]) -> tuple[str | None, dict[str, str]]:
    """Return the URL for all providers, if any, and the URLs by provider name."""
    default_url = None
    urls_by_provider = {}
    for override in overrides:
        if re.match(r"[\w-]+=", override):
            name, _, url = override.partition("=")
            urls_by_provider[name] = url
        else:
            default_url = override
    if "open-meteo" in urls_by_provider:  # Open-Meteo also serves CAMS
        urls_by_provider.setdefault("cams", urls_by_provider["open-meteo"])
    return default_url, urls_by_provider


def discover_stations(plan: SetupPlan, now: datetime) -> list[StationRow]:
    """Download the catalogue of the plan's station feed, and return the stations that it selects, nearest first."""
    feed = plan.feeds[0]
    assert feed.near
    provider_class = load_provider_class(feed.provider)
    pollutants = Settings().pollutants
    variables_by_station = defaultdict(set)
    with (
        Store() as store,
        provider_class(feed, pollutants, now, FeedCheckpoints(store, ""), (), PollState()) as provider,
    ):
        if not isinstance(provider, Network):
            raise ConfigurationError(f"{feed.provider} has no stations to find; choose eea, gios, airnow or openaq.")
        try:
            for sensor in provider.select_sensors():
                variables_by_station[sensor.station].add(sensor.variable)
        except Exception as error:
            raise UnavailableError(f"{feed.provider}: {provider.format_error(error)}. Nothing was written.") from None
    rows = [
        StationRow(
            station=station.id,
            name=station.name,
            km=round(float(compute_distance_km(*feed.near, station.latitude, station.longitude)), 1),
            type=station.type,
            measures=" ".join(sorted(variables)),
        )
        for station, variables in variables_by_station.items()
    ]
    return sorted(rows, key=lambda row: row["km"])


def list_terms_of_use(plan: SetupPlan) -> list[str]:
    """Return the distinct terms of use of the plan's providers."""
    terms = [load_provider_class(feed.provider).terms_of_use for feed in plan.feeds]
    return list(dict.fromkeys(filter(None, terms)))


def render_settings_toml(plan: SetupPlan) -> str:
    """Return the commented text of `smogcast.toml`. Without feeds, the time zone is left to the user."""
    feed_tables = "".join(map(_render_feed_table, plan.feeds)) or _EXAMPLE_TABLES
    comment_prefix = "" if plan.feeds else "# "
    return f"""\
# smogcast's settings. Keys and passwords go in environment variables, never here.

# Civil time and the country's two-letter code, for traffic, public holidays and display.
# Without a time zone, the one in which the readings are written applies.
{comment_prefix}timezone = "{plan.timezone}"
country = "{plan.country}"
# Daily means run from midnight at UTC plus this many hours, all year. Make it match your official figures.
{comment_prefix}day_offset = {plan.day_offset:g}
# The hour of the guidance from which the day's bulletin starts, on that clock.
bulletin_hour = 9
pollutants = ["pm10", "no2"]

[alerts]
# The thresholds to forecast and alert on. Check them against your own law.
# Keep "eu" beside "poland" or "france", which hold only the national alert levels.
rule_sets = [{", ".join(f'"{name}"' for name in plan.rule_sets)}]
{feed_tables}"""


def _render_feed_table(feed: FeedSettings) -> str:
    provider_class = load_provider_class(feed.provider)
    comments = "".join(f"# {line}\n" for line in (provider_class.credit, provider_class.terms_of_use) if line)
    values = feed.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    # tomli_w would spread the coordinates over several lines.
    lines = (f"near = {value}\n" if key == "near" else tomli_w.dumps({key: value}) for key, value in values.items())
    return f"\n{comments}[[feeds]]\n{''.join(lines)}"


_EXAMPLE_TABLES = """
# How to read files, imported or in the inbox, that do not say so themselves.
# [files]
# clock = "UTC+1"  # of times without an offset; or a zone with summer time, such as "Europe/Rome"
# stamp = "start"  # or "end", if 09:00 means the hour from 08:00 to 09:00
# unit = "ug/m3"

# Live data. `smogcast init` fills these in when it is given your coordinates.
# [[feeds]]
# provider = "eea"  # or gios, airnow, openaq, tables
# near = [52.09, 5.12]
#
# [[feeds]]
# provider = "open-meteo"  # free for non-commercial use only; or met-norway, grids
"""
