"""A trial request to each configured feed. Nothing is written to the store."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from time import monotonic

import pandas as pd

from ...models.core.region import Station
from ...models.core.variables import describe_variable
from ...models.errors import ConfigurationError
from ...models.hours import iso, to_hour
from ...state.feeds import FeedCheckpoints
from ...state.readings import Readings
from ...state.store import Store
from ..outside_forecasts import label_forecast
from ..readers.sites import create_weather_site
from ..settings import Settings
from ..settings.feeds import FeedSettings
from .errors import FatalFeedError
from .poll_state import PollState
from .poller import POLL_TIMEOUT_SECONDS
from .provider import Network, Provider
from .registry import check_feed_providers, load_provider_class
from .sites import find_site_points

MAX_DOWNLOADS = 3
"""A further download is tried if one fails or is empty, as for a broken sensor or an hour that is not published."""


@dataclass(frozen=True)
class NewestValue:
    """The newest measurement of one variable or, if `run` is set, the newest run's value nearest to the present."""

    place: str
    variable: str
    time: str
    value: float
    unit: str
    run: str | None


@dataclass(frozen=True)
class FeedCheck:
    """The outcome for one feed. `error` is empty if it sent fresh values, and `notes` say how they were read."""

    feed: str
    values: list[NewestValue] = field(default_factory=list)
    error: str = ""
    notes: list[str] = field(default_factory=list)


def check_feeds(settings: Settings, now: datetime) -> list[FeedCheck]:
    """Make one download from each feed, after its list of stations unless the store has that.

    Raises:
        ConfigurationError: The settings have no feed, or name an unknown provider.
    """
    if not settings.feeds:
        raise ConfigurationError("The settings have no [[feeds]].")
    check_feed_providers(settings)
    with Store.existing(settings.store) if settings.store.exists() else Store() as store:
        sites = [create_weather_site(*point) for point in find_site_points(store, settings)]
        checks = {}
        # Station feeds come first, because a weather feed may need the position of one of their stations.
        for feed in sorted(settings.feeds, key=lambda feed: load_provider_class(feed.provider).uses_weather_sites):
            checks[feed.label], stations = _check_feed(store, settings, feed, now, sites[:1])
            sites += [
                create_weather_site(station.latitude, station.longitude)
                for station in stations
                if station.latitude is not None and station.longitude is not None
            ]
    return [checks[feed.label] for feed in settings.feeds]


def _check_feed(
    store: Store, settings: Settings, feed: FeedSettings, now: datetime, sites: Sequence[Station]
) -> tuple[FeedCheck, list[Station]]:
    """Return the feed's outcome, and the stations that it described."""
    feed = feed.model_copy(update={"folder": settings.folder / feed.folder if feed.folder else None})
    poll_state = PollState(deadline=monotonic() + POLL_TIMEOUT_SECONDS)
    provider_class = load_provider_class(feed.provider)
    # Without the stored checkpoints, no download counts as done or unchanged.
    with (
        Store() as empty_store,
        provider_class(feed, settings.pollutants, now, FeedCheckpoints(empty_store, ""), sites, poll_state) as provider,
    ):
        if isinstance(provider, Network):
            stored_checkpoints = FeedCheckpoints(store, feed.label)
            for key in provider.catalogue_keys:
                provider.checkpoints[key] = stored_checkpoints.get(key)
        try:
            readings = _download_sample(provider)
            if feed.forecast:
                label_forecast(readings, feed.forecast)
            values, error = _find_newest_values(readings, provider)
        except Exception as failure:
            readings = Readings()
            values = []
            error = provider.format_error(failure)
        notes = dict.fromkeys(map(provider.http.redact_secrets, [*provider.warnings, *readings.notes]))
        return FeedCheck(feed.label, values, error, list(notes)), readings.stations


def _download_sample(provider: Provider) -> Readings:
    """Return the first download that holds a value. Without one, raise the first error, if there is any."""
    if provider.uses_weather_sites and not provider.sites:
        raise FatalFeedError("no station has coordinates yet; give the feed `near = [LAT, LON]`")
    tasks = provider.recent(provider.current_hour - provider.lookback_hours)
    if provider.feed.folder:
        tasks = reversed(list(tasks))  # newest file first
    errors = []
    readings = Readings()
    for task in islice(tasks, MAX_DOWNLOADS):
        try:
            readings = provider.fetch_task(task) or readings
        except FatalFeedError:
            raise
        except Exception as error:
            errors.append(error)
            provider.warnings.append(f"{task.name}: {provider.format_error(error)}")
        if readings.rows["value"].notna().any() or readings.daily["value"].notna().any():
            return readings
    if errors:
        raise errors[0]
    return readings


def _find_newest_values(readings: Readings, provider: Provider) -> tuple[list[NewestValue], str]:
    """Return one value for each variable, and why they do not count as fresh, or ""."""
    tables = [table for table in (readings.rows, readings.daily.rename(columns={"day": "time"})) if len(table)]
    tables = [table.assign(time=pd.to_datetime(table["time"], utc=True)) for table in tables]
    rows = pd.concat(tables, ignore_index=True).dropna(subset="value") if tables else readings.rows
    if rows.empty:
        return [], "the responses held no values"
    runs = pd.to_datetime(rows["run"], utc=True) if "run" in rows else pd.Series(pd.NaT, rows.index, rows["time"].dtype)
    rows = rows.assign(run=runs, issued=runs.fillna(rows["time"]), distance=(rows["time"] - provider.now).abs())
    newest_rows = rows.sort_values(["issued", "distance"], ascending=[False, True]).drop_duplicates("variable")
    values = [
        NewestValue(
            place=provider.feed.rename.get(row["station"]) or row["station"],
            variable=row["variable"],
            time=iso(to_hour(row["time"])),
            value=round(row["value"], 2),
            unit=describe_variable(row["variable"]).unit,
            run=None if pd.isna(row["run"]) else iso(to_hour(row["run"])),
        )
        for row in newest_rows.sort_index().to_dict("records")
    ]
    age_hours = provider.current_hour - to_hour(rows["issued"].max())
    if age_hours < 0:
        return values, f"its newest value is {-age_hours} h in the future; check the clocks"
    if age_hours > provider.stale_after_hours + provider.delay_hours:
        return values, f"its newest value is {age_hours} h old"
    return values, ""
