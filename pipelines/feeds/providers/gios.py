"""GIOŚ, Poland's Chief Inspectorate of Environmental Protection: version 1 of its API."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ....models.core.region import Station
from ....models.errors import InputError, SmogcastError
from ....models.hours import iso, to_time
from ....state.readings import Readings
from ...readers.formats import gios
from ...readers.formats.rows import MALFORMED_DATA_ERRORS, parse_coordinates, parse_json, parse_valid_rows
from ...readers.names import parse_variable_name
from ..errors import FatalFeedError
from ..provider import MAX_PAGES, Network, Sensor, Task
from ..readings import select_hours, split_hour_range

API_URL = "https://api.gios.gov.pl"
PAGE_SIZE = 500
ARCHIVE_RATE_LIMIT = 2, 60
"""The calls that the archive allows, and their window in seconds."""
MIN_OUTAGE_HOURS = 36
"""The length of an outage beyond which a poll also queries the archive."""


class Gios(Network):
    credit = "Air quality: Źródło danych: GIOŚ - EKOINFONET (dane przetworzone / processed data)"
    terms_of_use = "GIOŚ allows only two archive requests a minute, so its history can take hours to load."
    # Live data reach back to the start of the day before yesterday.
    lookback_hours = 48
    history_days = 400

    def catalogue(self) -> Iterator[Sensor]:
        station_rows = self._fetch_rows("station/findAll", "Lista stacji pomiarowych")
        for station_number, station in parse_valid_rows(station_rows, _parse_station, self.warnings):
            if not self.is_station_requested(station):
                continue
            try:
                sensor_rows = self._fetch_rows(f"station/sensors/{station_number}", gios.SENSOR_LIST_KEY)
                yield from parse_valid_rows(sensor_rows, partial(_parse_sensor, station), self.warnings)
            except FatalFeedError:
                raise
            except (SmogcastError, *MALFORMED_DATA_ERRORS) as error:
                self.catalogue_errors.append(f"{station.id}: {self.format_error(error)}")

    def recent(self, since: int) -> Iterator[Task]:
        sensors_by_series = self._group_automatic_sensors()
        for name, sensors in sensors_by_series.items():
            yield Task(name, partial(self.fetch_merged_series, sensors, self._fetch_live))
        # After an outage only the archive reaches back far enough. It is slow, so it comes last.
        if since + self.lookback_hours < self.current_hour - MIN_OUTAGE_HOURS:
            yesterday_start_hour = self.current_hour // 24 * 24 - 24
            yield from self._create_archive_tasks(sensors_by_series, since, yesterday_start_hour)

    def history(self, start: int, stop: int) -> Iterator[Task]:
        sensors_by_series = self._group_automatic_sensors()
        for chunk_start, chunk_stop in split_hour_range(start, stop, 4 * PAGE_SIZE):
            yield from self._create_archive_tasks(sensors_by_series, chunk_start, chunk_stop)

    def _create_archive_tasks(
        self, sensors_by_series: dict[str, list[Sensor]], start_hour: int, stop_hour: int
    ) -> Iterator[Task]:
        for name, sensors in sensors_by_series.items():
            fetch = partial(self.fetch_merged_series, sensors, partial(self._fetch_archive, start_hour, stop_hour))
            yield Task(f"{name} {iso(start_hour)} to {iso(stop_hour)}", fetch, is_one_time=True)

    def _group_automatic_sensors(self) -> dict[str, list[Sensor]]:
        """Return `group_sensors_by_series` without the sensors that are known to be manual."""
        sensors_by_series = {}
        for name, sensors in self.group_sensors_by_series().items():
            automatic_sensors = [sensor for sensor in sensors if not self.checkpoints.get(f"manual {sensor.id}")]
            if automatic_sensors:
                sensors_by_series[name] = automatic_sensors
        return sensors_by_series

    def _fetch_live(self, sensor: Sensor) -> Readings:
        try:
            rows = self._fetch_rows(f"data/getData/{sensor.id}", gios.LIVE_DATA_KEY)
            return gios.parse_hourly_rows(rows, gios.LIVE_DATA_KEY)
        except gios.ManualSensorError as error:
            self.checkpoints[f"manual {sensor.id}"] = True
            return Readings(notes=[f"Sensor {sensor.id}: {error}"])

    def _fetch_archive(self, start_hour: int, stop_hour: int, sensor: Sensor) -> Readings:
        # The archive's timestamps are hour ends in UTC+1, and both bounds are inclusive.
        params = {
            "dateFrom": f"{to_time(start_hour + 2):%Y-%m-%d %H:%M}",
            "dateTo": f"{to_time(stop_hour + 1):%Y-%m-%d %H:%M}",
        }
        rows = self._fetch_rows(f"archivalData/getDataBySensor/{sensor.id}", gios.ARCHIVE_DATA_KEY, params)
        return select_hours(gios.parse_hourly_rows(rows, gios.ARCHIVE_DATA_KEY), start_hour, stop_hour)

    def _fetch_rows(self, path: str, rows_key: str, params: dict[str, str] | None = None) -> list[dict[str, Any]]:
        """Return the JSON objects under `rows_key`, from all pages of the endpoint `path`."""
        url = f"{self.server(API_URL)}/pjp-api/v1/rest/{path}"
        rows = []
        for page in range(MAX_PAGES):
            if rows_key == gios.ARCHIVE_DATA_KEY:
                self.http.wait_for_endpoint("archive", *ARCHIVE_RATE_LIMIT)
            page_params = {**(params or {}), "page": page, "size": PAGE_SIZE}
            document = parse_json(self.http.fetch(url, page_params, accepted_statuses=[400]).body)
            gios.raise_for_api_error(document)
            rows += document[rows_key]
            if page + 1 >= document.get("totalPages", 1):
                return rows
            if not document[rows_key]:
                self.warnings.append(f"{path}: GIOŚ declared {document['totalPages']} pages and sent {page}.")
                return rows
        raise InputError(f"the response has more than {MAX_PAGES} pages")


def _parse_station(row: dict[str, Any]) -> tuple[int, Station]:
    """Return the number by which the API addresses the station, and the station."""
    coordinates = parse_coordinates(row["WGS84 φ N"], row["WGS84 λ E"])
    station = Station(row["Kod stacji"].strip(), row["Nazwa stacji"].strip(), *coordinates)
    return int(row["Identyfikator stacji"]), station


def _parse_sensor(station: Station, row: dict[str, Any]) -> Sensor:
    return Sensor(str(int(row["Identyfikator stanowiska"])), parse_variable_name(row["Wskaźnik - kod"]) or "", station)
