"""Open-Meteo: a weather model's runs, live and archived; past weather; and the CAMS chemistry model."""

import json
import math
import re
from collections.abc import Iterator
from copy import replace
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property, partial
from typing import Any

import pandas as pd

from ....models.core.region import Station
from ....models.errors import UnavailableError
from ....models.hours import iso, to_hour, to_time
from ....state.readings import Readings
from ...readers.files import read_bytes
from ...readers.formats.rows import parse_json, parse_valid_rows, validate_unix_time
from ...readers.options import ReadOptions
from ..errors import FatalFeedError
from ..provider import RUN_LENGTH_HOURS, Provider, Task
from ..readings import assign_location, select_hours, split_hour_range

SURFACE_FIELDS = (
    "temperature_2m",
    "relative_humidity_2m",
    "pressure_msl",
    "wind_speed_10m",
    "wind_direction_10m",
    "precipitation",
    "shortwave_radiation",
    "boundary_layer_height",
    "wind_speed_100m",
    "cloud_cover",
)
PRESSURE_LEVEL_FIELDS = "temperature_925hPa", "temperature_850hPa"
"""Only for model runs: the archive of past weather has no pressure levels."""
OPTIONAL_FIELDS = "wind_speed_100m", "cloud_cover", *PRESSURE_LEVEL_FIELDS
"""Many models lack some of these, so their absence gives no warning."""
PAST_WEATHER_QUERY = {"hourly": ",".join(SURFACE_FIELDS), "wind_speed_unit": "ms"}
RUN_QUERY = PAST_WEATHER_QUERY | {"hourly": ",".join(SURFACE_FIELDS + PRESSURE_LEVEL_FIELDS)}
DOMAIN_BY_MODEL = {
    "icon_global": "dwd_icon",
    "dwd_icon_global": "dwd_icon",
    "icon_eu": "dwd_icon_eu",
    "icon_d2": "dwd_icon_d2",
    "gfs_global": "ncep_gfs013",
    "ncep_gfs_global": "ncep_gfs013",
    "gfs013": "ncep_gfs013",
    "gfs025": "ncep_gfs025",
    "gfs_hrrr": "ncep_hrrr_conus",
    "gfs_graphcast025": "ncep_gfs_graphcast025",
    "gem_global": "cmc_gem_gdps",
    "gem_regional": "cmc_gem_rdps",
    "gem_hrdps_continental": "cmc_gem_hrdps",
    "gem_hrdps_west": "cmc_gem_hrdps_west",
    "arpege_world": "meteofrance_arpege_world025",
    "meteofrance_arpege_world": "meteofrance_arpege_world025",
    "arpege_europe": "meteofrance_arpege_europe",
    "arome_france": "meteofrance_arome_france0025",
    "meteofrance_arome_france": "meteofrance_arome_france0025",
    "arome_france_hd": "meteofrance_arome_france_hd",
    "metno_nordic": "metno_nordic_pp",
}
"""The name under which a model's run metadata are served, where it differs from the name in `models=`."""
MODEL_EXAMPLES = "ecmwf_ifs, ecmwf_ifs025, icon_global, icon_eu or gfs_global"
API_HOST = "api.open-meteo.com"
ARCHIVE_HOST = "archive-api.open-meteo.com"
AIR_QUALITY_HOST = "air-quality-api.open-meteo.com"
CAMS_VARIABLE_NAMES = {
    "pm10": "pm10",
    "pm25": "pm2_5",
    "no2": "nitrogen_dioxide",
    "no": "nitrogen_monoxide",
    "o3": "ozone",
    "so2": "sulphur_dioxide",
    "co": "carbon_monoxide",
}
FIRST_ARCHIVED_IFS_RUN = datetime(2024, 3, 14, tzinfo=UTC)
FIRST_ARCHIVED_NON_IFS_RUN = datetime(2026, 4, 2, tzinfo=UTC)
RUN_PROPAGATION_DELAY = timedelta(minutes=10)
"""The time until all of Open-Meteo's servers have a new run."""
PAST_WEATHER_DELAY_HOURS = 24
"""More recent past weather is still partly a forecast."""
HOURS_PER_API_CALL = 14 * 24
"""A request counts as one call for each time span of this length."""
FREE_TIER_DAILY_DOWNLOADS = 5000
"""The backfill's share of the free tier's 10,000 calls per day. The 12 variables of a run count as 1.2 calls."""
RECENT_WEATHER_HOURS = 90 * 24
"""How far back the forecast endpoint serves past weather."""
MAX_RECORDED_RUNS = 100
RUN_UNAVAILABLE_MESSAGES = b"model run is not available", b"modelRunUnavailable"


class _OpenMeteo(Provider):
    terms_of_use = (
        "Open-Meteo is free for non-commercial use only. For other use, put a paid key in OPEN_METEO_API_KEY."
    )
    api_key_variable = "OPEN_METEO_API_KEY"
    rate_limits = (500, 60), (4000, 3600)
    uses_weather_sites = True

    def _create_latest_run_tasks(self, host: str, endpoint: str, model: str, params: dict[str, str]) -> Iterator[Task]:
        """Return a task per site for the latest run. A response does not name its run, so the metadata supply it."""

        @cache
        def fetch_metadata() -> bytes:
            url = f"{self.server(f'https://{host}')}/data/{DOMAIN_BY_MODEL.get(model, model)}/static/meta.json"
            response = self.http.fetch(url, accepted_statuses=[404])
            if response.status_code == 404:
                raise FatalFeedError(
                    f"Open-Meteo lists no runs of {model!r}; `model` must be one model, such as {MODEL_EXAMPLES}"
                )
            return response.body

        def fetch_latest_run(site: Station) -> Readings | None:
            metadata = json.loads(fetch_metadata())
            run_hour = int(metadata["last_run_initialisation_time"]) // 3600
            propagated_at = metadata["last_run_availability_time"] + RUN_PROPAGATION_DELAY.total_seconds()
            fetched_run_hours = self._get_fetched_run_hours(site)
            if propagated_at > self.now.timestamp() or run_hour in fetched_run_hours:
                return None
            run_params = params | _make_date_params(run_hour, run_hour + RUN_LENGTH_HOURS)
            readings = self._fetch_readings(host, endpoint, site, run_params, run_hour, self.now)
            if readings.rows["value"].notna().any():
                run_hours = [run_hour, *fetched_run_hours][:MAX_RECORDED_RUNS]
                self.checkpoints[f"runs {self.feed.model} {site.id}"] = run_hours
            return readings

        return (Task(f"{site.id} newest run", partial(fetch_latest_run, site)) for site in self.sites)

    def _get_fetched_run_hours(self, site: Station) -> list[int]:
        """Return the start hours of the recent runs that were fetched live, newest first."""
        return self.checkpoints.get(f"runs {self.feed.model} {site.id}", [])

    def _build_request(
        self, host: str, endpoint: str, site: Station, params: dict[str, str]
    ) -> tuple[str, dict[str, Any]]:
        """Return the URL and the query. With a key, the request goes to the host for customers."""
        query = {"latitude": site.latitude, "longitude": site.longitude, "timezone": "GMT", **params}
        if self.api_key:
            host = f"customer-{host}"
            query["apikey"] = self.api_key
        return f"{self.server(f'https://{host}')}/v1/{endpoint}", query

    def _fetch_readings(
        self,
        host: str,
        endpoint: str,
        site: Station,
        params: dict[str, str],
        run_hour: int | None = None,
        available_at: datetime | None = None,
        call_count: int = 1,
    ) -> Readings:
        """Fetch a run that was published at `available_at` or, if `run_hour` is None, past weather."""
        url, query = self._build_request(host, endpoint, site, params)
        response = self.http.fetch(url, query, accepted_statuses=[400], call_count=call_count)
        if any(message in response.body for message in RUN_UNAVAILABLE_MESSAGES):
            return Readings()
        document = parse_json(response.body)
        if response.status_code == 400:
            raise UnavailableError(f"Open-Meteo rejected the request: {document['reason']:.200}")
        hourly = _select_valid_values(document["hourly"], self.warnings)
        null_variables = [name for name in document["hourly"] if name not in (*hourly, *OPTIONAL_FIELDS)]
        if null_variables:
            self.warnings.append(f"Open-Meteo has no values for {', '.join(null_variables)}, which is left out.")
        if len(hourly) == 1:
            return Readings()

        body = json.dumps(document | {"hourly": hourly}).encode()
        options = ReadOptions(decimal="point", run=None if run_hour is None else to_time(run_hour))
        readings = assign_location(read_bytes(body, "reply.json", options), site)
        if run_hour is None:
            # The reader suggests its `run` option, which a feed does not have.
            return replace(readings, notes=[note for note in readings.notes if not re.search(r"\brun\b", note)])
        # The hours before the run's start come from older runs.
        readings = select_hours(readings, run_hour, run_hour + RUN_LENGTH_HOURS)
        return replace(readings, rows=readings.rows.assign(available=available_at))


class OpenMeteo(_OpenMeteo):
    credit = "Weather: Open-Meteo.com (CC BY 4.0)"
    setting_keys = "url", "model"
    delay_hours = 7
    # ERA5, which alone has a past boundary-layer height, is five days late.
    lookback_hours = 7 * 24

    def recent(self, since: int) -> Iterator[Task]:
        model = self.feed.model
        if model == "best_match" or model.endswith(("_seamless", "_mix")):
            raise FatalFeedError(
                f"{model!r} joins several models and so has no run time; set `model` to one, such as {MODEL_EXAMPLES}"
            )
        yield from self._create_latest_run_tasks(API_HOST, "forecast", model, RUN_QUERY | {"models": model})
        # Runs missed during downtime. Each is requested only once, so it gets 12 hours to reach the archive.
        yield from self._create_archived_run_tasks(since, self.current_hour - 12)
        for site in self.sites:
            start_hour = self.compute_series_start_hour(site.id, "temperature")
            fetch = partial(self._fetch_past_weather, site, start_hour, self.current_hour - PAST_WEATHER_DELAY_HOURS)
            yield Task(f"{site.id} past weather", fetch, delay_hours=PAST_WEATHER_DELAY_HOURS)

    def history(self, start: int, stop: int) -> Iterator[Task]:
        self.max_daily_backfill_downloads = math.inf if self.api_key else FREE_TIER_DAILY_DOWNLOADS
        past_weather_start = start if self._has_archive_access else max(start, self.current_hour - RECENT_WEATHER_HOURS)
        for chunk_start, chunk_stop in split_hour_range(past_weather_start, stop, 6 * HOURS_PER_API_CALL):
            for site in self.sites:
                name = f"{site.id} past weather {iso(chunk_start)} to {iso(chunk_stop)}"
                fetch = partial(self._fetch_past_weather, site, chunk_start, chunk_stop)
                yield Task(name, fetch, delay_hours=PAST_WEATHER_DELAY_HOURS)
        yield from self._create_archived_run_tasks(start, stop)

    def _create_archived_run_tasks(self, start_hour: int, stop_hour: int) -> Iterator[Task]:
        """Yield a task per site for each 00 and 12 UTC run in the range that was not fetched live, newest first."""
        if not self._has_archive_access:
            return
        archive_start = FIRST_ARCHIVED_IFS_RUN if self.feed.model == "ecmwf_ifs" else FIRST_ARCHIVED_NON_IFS_RUN
        start_hour = max(start_hour, to_hour(archive_start))
        first_run_hour = math.ceil(start_hour / 12) * 12
        fetched_run_hours = {site: self._get_fetched_run_hours(site) for site in self.sites}
        for run_hour in reversed(range(first_run_hour, stop_hour, 12)):
            for site in self.sites:
                if run_hour not in fetched_run_hours[site]:
                    fetch = partial(self._fetch_archived_run, site, run_hour)
                    yield Task(f"{site.id} run {iso(run_hour)}", fetch, is_one_time=True)

    def _fetch_archived_run(self, site: Station, run_hour: int) -> Readings:
        params = RUN_QUERY | {"models": self.feed.model, "forecast_days": "6", "run": iso(run_hour)[:16]}
        available_at = min(to_time(run_hour + self.delay_hours), self.now)
        return self._fetch_readings("single-runs-api.open-meteo.com", "forecast", site, params, run_hour, available_at)

    def _fetch_past_weather(self, site: Station, start_hour: int, stop_hour: int) -> Readings:
        params = PAST_WEATHER_QUERY | _make_date_params(start_hour, stop_hour)
        call_count = 1 + (stop_hour - start_hour) // HOURS_PER_API_CALL
        if self._has_archive_access:
            readings = self._fetch_readings(ARCHIVE_HOST, "archive", site, params, call_count=call_count)
        else:
            start_hour = min(max(start_hour, self.current_hour - RECENT_WEATHER_HOURS), stop_hour)
            params |= _make_date_params(start_hour, stop_hour) | {"models": self.feed.model}
            readings = self._fetch_readings(API_HOST, "forecast", site, params, call_count=call_count)
        return select_hours(readings, start_hour, stop_hour)

    @cached_property
    def _has_archive_access(self) -> bool:
        """Whether the archives of runs and past weather are open. Keys below the Professional plan get 403 there."""
        if not self.api_key:
            return True
        week_ago = self.current_hour - 7 * 24
        params = {"hourly": "temperature_2m"} | _make_date_params(week_ago, week_ago)
        try:
            url, query = self._build_request(ARCHIVE_HOST, "archive", self.sites[0], params)
            response = self.http.fetch(url, query, accepted_statuses=[403])
        except UnavailableError:  # The downloads report it.
            return True
        if response.status_code != 403:
            return True
        self.warnings.append(
            "Open-Meteo's archives need its Professional plan, which this key lacks. Past weather is limited to "
            f"{RECENT_WEATHER_HOURS // 24} days, and runs accumulate from the first poll."
        )
        return False


class Cams(_OpenMeteo):
    """The newest run, and past values. Open-Meteo keeps only the first hours of each past run."""

    credit = "Chemistry model: Copernicus Atmosphere Monitoring Service (CAMS), through Open-Meteo.com (CC BY 4.0)"
    delay_hours = 12
    stale_after_hours = 28
    history_days = 60
    is_chemistry_model = True

    def recent(self, since: int) -> Iterator[Task]:
        return self._create_latest_run_tasks(AIR_QUALITY_HOST, "air-quality", self._query["domains"], self._query)

    def history(self, start: int, stop: int) -> Iterator[Task]:
        for chunk_start, chunk_stop in split_hour_range(start, stop, 6 * HOURS_PER_API_CALL):
            for site in self.sites:
                name = f"{site.id} past values {iso(chunk_start)} to {iso(chunk_stop)}"
                yield Task(name, partial(self._fetch_past_values, site, chunk_start, chunk_stop))

    @cached_property
    def _query(self) -> dict[str, str]:
        is_in_europe = all(30 < (site.latitude or 0) < 72 and -25 < (site.longitude or 0) < 45 for site in self.sites)
        return {
            "hourly": ",".join(CAMS_VARIABLE_NAMES[name] for name in self.pollutants if name in CAMS_VARIABLE_NAMES),
            "domains": "cams_europe" if is_in_europe else "cams_global",
        }

    def _fetch_past_values(self, site: Station, start_hour: int, stop_hour: int) -> Readings:
        """Return each past day as a run that arrived after its last hour, so that no issue takes it for a forecast."""
        params = self._query | _make_date_params(start_hour, stop_hour)
        call_count = 1 + (stop_hour - start_hour) // HOURS_PER_API_CALL
        readings = self._fetch_readings(AIR_QUALITY_HOST, "air-quality", site, params, call_count=call_count)
        readings = select_hours(readings, start_hour, stop_hour)
        run_times = pd.to_datetime(readings.rows["time"], utc=True).dt.floor("D")
        return replace(readings, rows=readings.rows.assign(run=run_times, available=run_times + pd.Timedelta(days=1)))


def _select_valid_values(hourly: dict[str, Any], warnings: list[str]) -> dict[str, list[Any]]:
    """Return the `hourly` object of a response with its valid times, and the fields that have a number at any."""

    def check_time(index: int) -> int:
        validate_unix_time(datetime.fromisoformat(hourly["time"][index]).replace(tzinfo=UTC).timestamp())
        return index

    row_count = len(hourly["time"])
    indices = parse_valid_rows(range(row_count), check_time, warnings)
    selected = {"time": [hourly["time"][index] for index in indices]}
    for name, values in hourly.items():
        if name != "time" and isinstance(values, list) and len(values) == row_count:
            numbers = [values[index] if type(values[index]) in (int, float) else None for index in indices]
            if any(number is not None for number in numbers):
                selected[name] = numbers
    return selected


def _make_date_params(start_hour: int, stop_hour: int) -> dict[str, str]:
    """Return the dates that cover the hours, and `stop_hour`, whose timestamp holds the last hour's precipitation."""
    return {"start_date": iso(start_hour)[:10], "end_date": iso(stop_hour)[:10]}
