"""The European Environment Agency's download service: one Parquet file for each sampling point and data set."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from copy import replace
from functools import cached_property, partial
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq

from ....models.core.region import Station
from ....models.errors import InputError, SmogcastError
from ....models.hours import iso
from ....state.readings import Readings
from ...readers.files import read_bytes
from ...readers.formats.rows import parse_coordinates, parse_valid_rows
from ...readers.options import ReadOptions
from ..errors import FatalFeedError
from ..provider import Network, Sensor, Task
from ..readings import merge_readings, read_accepted_rows, select_hours

API_URL = "https://eeadmz1-downloads-api-appservice.azurewebsites.net"
CATALOGUE_URL = "https://discomap.eea.europa.eu"
MAX_CATALOGUE_BYTES = 1000 * 2**20
MAX_SALVAGED_CELLS = 5_000_000
"""The size of the largest file that is searched for its malformed rows. Ten hourly years have a million cells."""
REVISION_HOURS = 62 * 24
"""How far back a poll takes revisions. Some countries deliver a whole month again during the next."""
LIVE_DATASET_ID = 1
VERIFIED_DATASET_ID = 2
POLLUTANT_CODES = {"so2": 1, "pm10": 5, "o3": 7, "no2": 8, "nox": 9, "co": 10, "no": 38, "pm25": 6001}
POLLUTANT_BY_NOTATION = {name.upper(): name for name in POLLUTANT_CODES} | {"NOX as NO2": "nox", "PM2.5": "pm25"}


class _CatalogueRow(NamedTuple):
    """One period of a sampling point. `start_year` is 0 if unknown."""

    sensor: Sensor
    is_open: bool
    start_year: int


class Eea(Network):
    credit = "Air quality: European Environment Agency and its member countries (CC BY 4.0)"
    setting_keys = *Network.setting_keys, "clock", "archive_clock"
    delay_hours = 3
    lookback_hours = 7 * 24

    def catalogue(self) -> Iterator[Sensor]:
        params = {"fqn": "Airquality_Dissem.b2g.measurements", "f": "csv"}
        response = self.http.fetch(f"{self.server(CATALOGUE_URL)}/App/AQViewer/download", params, is_slow=True)
        with zipfile.ZipFile(io.BytesIO(response.body)) as archive:
            member = archive.infolist()[0]
            if member.file_size > MAX_CATALOGUE_BYTES:
                raise InputError(f"the list of stations unpacks to over {MAX_CATALOGUE_BYTES >> 20} MB")
            all_rows = csv.DictReader(io.TextIOWrapper(archive.open(member), "utf-8-sig", "replace", newline=""))
            used_rows = (row for row in all_rows if row["Air Pollutant"] in POLLUTANT_BY_NOTATION and row["Latitude"])
            rows = parse_valid_rows(used_rows, _parse_catalogue_row, self.warnings)

        # A station's rows can disagree. Its newest open row describes it.
        rows.sort(key=lambda row: (row.is_open, row.start_year))
        newest_rows = {row.sensor.station.id: row for row in rows}
        for row in rows:
            newest_row = newest_rows[row.sensor.station.id]
            # The closed points of an open station hold its history. A closed station must be listed in the settings.
            if newest_row.is_open or self.feed.stations:
                yield replace(row.sensor, station=newest_row.sensor.station)

    def recent(self, since: int) -> Iterator[Task]:
        sensors_by_series = self.group_sensors_by_series()
        if not self._live_urls:
            self.warnings.append("The EEA lists no live files for this country.")
        for name, sensors in sensors_by_series.items():
            live_sensors = [sensor for sensor in sensors if sensor.id in self._live_urls]
            if live_sensors:
                # Merging several sensors needs all their files, so only a single one is fetched conditionally.
                fetch_sensor = partial(self._fetch_live, if_changed=len(live_sensors) == 1)
                yield Task(name, partial(self.fetch_merged_series, live_sensors, fetch_sensor))

    def history(self, start: int, stop: int) -> Iterator[Task]:
        for name, sensors in self.group_sensors_by_series().items():
            fetch = partial(self.fetch_merged_series, sensors, partial(self._fetch_history, start, stop))
            yield Task(f"{name} {iso(start)} to {iso(stop)}", fetch)

    def _fetch_live(self, sensor: Sensor, *, if_changed: bool) -> Readings | None:
        readings = self._fetch_file(self._live_urls[sensor.id], self.feed.clock, if_changed=if_changed)
        if readings is None:
            return None
        # Each file holds a point's whole series. The hours before the first poll may have verified values by now.
        first_polled_hour = self.checkpoints.get("first poll", self.current_hour) - self.lookback_hours
        revision_start_hour = max(self.current_hour - REVISION_HOURS, first_polled_hour)
        start_hour = min(self.compute_series_start_hour(sensor.station.id, sensor.variable), revision_start_hour)
        return select_hours(readings, start_hour, self.current_hour)

    def _fetch_history(self, start_hour: int, stop_hour: int, sensor: Sensor) -> Readings:
        """Merge the sensor's two data sets. Verified values take precedence over live ones."""
        datasets = (self._verified_urls, self.feed.archive_clock), (self._live_urls, self.feed.clock)
        if not all(urls for urls, _ in datasets):
            self.incomplete_reason = "the EEA lists no files in one of its two data sets"
        parts = (self._fetch_file(urls[sensor.id], timezone) for urls, timezone in datasets if sensor.id in urls)
        return merge_readings([select_hours(part, start_hour, stop_hour) for part in parts if part is not None])

    def _fetch_file(self, url: str, timezone: str | None, *, if_changed: bool = False) -> Readings | None:
        """Download and read a Parquet file, which must be on the EEA's storage or on the server of `url`."""
        url_parts = urlsplit(url)
        if self.feed.url:
            is_trusted = url_parts[:2] == urlsplit(self.feed.url)[:2]
        else:
            is_trusted = url_parts.scheme == "https" and (url_parts.hostname or "").endswith(".blob.core.windows.net")
        if not is_trusted:
            raise InputError(f"the list of files points to another server, {url_parts.hostname}")
        response = self.http.fetch(url, if_changed=if_changed)
        if response.status_code == 304:
            return None
        return self._read_parquet(response.body, ReadOptions(clock=timezone))

    def _read_parquet(self, data: bytes, options: ReadOptions) -> Readings:
        """Read a sampling point's file without its malformed rows, such as a local hour that does not exist."""
        try:
            return read_bytes(data, "reply.parquet", options)
        except InputError:
            table = _load_salvageable_table(data)
            if table is None:
                raise
        if not len(table):
            return Readings()

        def read_rows(rows: slice) -> Readings:
            buffer = io.BytesIO()
            pq.write_table(table[rows], buffer)
            return read_bytes(buffer.getvalue(), "reply.parquet", options)

        return read_accepted_rows(len(table), read_rows, self.warnings)

    @cached_property
    def _live_urls(self) -> dict[str, str]:
        return self._fetch_file_urls(LIVE_DATASET_ID)

    @cached_property
    def _verified_urls(self) -> dict[str, str]:
        return self._fetch_file_urls(VERIFIED_DATASET_ID)

    def _fetch_file_urls(self, dataset_id: int) -> dict[str, str]:
        query = {
            "countries": sorted({sensor.station.id[:2] for sensor in self.select_sensors()}),
            "cities": [],
            "pollutants": [
                f"http://dd.eionet.europa.eu/vocabulary/aq/pollutant/{POLLUTANT_CODES[name]}"
                for name in self.pollutants
            ],
            "dataset": dataset_id,
            "source": "API",
        }
        try:
            response = self.http.fetch(f"{self.server(API_URL)}/ParquetFile/urls", json_body=query, is_slow=True)
        except SmogcastError as error:
            raise FatalFeedError(f"no list of files: {error}") from None
        return parse_file_urls(response.body)


def parse_file_urls(response_body: bytes) -> dict[str, str]:
    """Return the URL of each sampling point's file, by its normalised id."""
    urls = filter(None, map(str.strip, response_body.decode("utf-8-sig").splitlines()[1:]))
    return {_normalise_point_id(unquote(url).removesuffix(".parquet")): url for url in urls}


def _normalise_point_id(point_id: str) -> str:
    """Remove the prefix and punctuation in which a sampling point's catalogue id and file name differ."""
    return re.sub(r"[^A-Z0-9]", "", point_id.rpartition("/")[2].upper())


def _load_salvageable_table(data: bytes) -> pa.Table | None:
    """Return the rows of a Parquet file, or None if it is damaged or has more than `MAX_SALVAGED_CELLS`."""
    try:
        metadata = pq.read_metadata(io.BytesIO(data))
        if metadata.num_rows * metadata.num_columns > MAX_SALVAGED_CELLS:
            return None
        # As dictionaries, repeated texts cannot expand beyond their stored size.
        text_columns = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
        stored_bytes = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
        if stored_bytes > 16 * MAX_SALVAGED_CELLS:
            return None
        return pq.ParquetFile(io.BytesIO(data), read_dictionary=text_columns).read()
    except pa.ArrowException, OSError, ValueError:
        return None


def _parse_catalogue_row(raw_row: dict[str, str]) -> _CatalogueRow:
    # Some countries' values contain literal quotation marks.
    row = {heading: text.strip('" ') for heading, text in raw_row.items() if isinstance(text, str)}
    station_type = row["Air Quality Station Type"].lower()
    if station_type == "background" and row["Air Quality Station Area"].lower().startswith("rural"):
        station_type = "rural"
    station = Station(
        row["Air Quality Station EoI Code"],
        row["Air Quality Station Name"],
        *parse_coordinates(row["Latitude"], row["Longitude"]),
        station_type if station_type in ("background", "traffic", "industrial", "rural") else "",
    )
    sensor = Sensor(_normalise_point_id(row["Sampling Point Id"]), POLLUTANT_BY_NOTATION[row["Air Pollutant"]], station)
    start_year = re.search(r"\d{4}", row.get("Operational Activity Begin", ""))
    return _CatalogueRow(sensor, not row.get("Operational Activity End"), int(start_year[0]) if start_year else 0)
