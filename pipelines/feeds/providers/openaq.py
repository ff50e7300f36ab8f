"""OpenAQ: its v3 API for the last days, and its archive of daily files for the rest."""

import csv
import io
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property, partial
from math import cos, radians
from typing import Any
from urllib.parse import quote

from ....models.core.region import Station
from ....models.errors import InputError
from ....models.hours import iso, to_hour, to_time
from ....state.readings import Readings
from ...readers import archives, limits
from ...readers.files import read_bytes
from ...readers.formats import openaq
from ...readers.formats.rows import MALFORMED_DATA_ERRORS, parse_json, parse_valid_rows
from ...readers.options import ReadOptions
from ...readers.units import normalise_unit
from ..errors import FatalFeedError
from ..provider import MAX_PAGES, Network, Sensor, Task
from ..readings import (
    assign_location,
    merge_readings,
    read_accepted_rows,
    select_hours,
    select_variables,
    split_hour_range,
)

API_URL = "https://api.openaq.org"
ARCHIVE_URL = "https://openaq-data-archive.s3.amazonaws.com"
PAGE_SIZE = 1000
MAX_ARCHIVE_FILE_BYTES = 16 * 2**20
"""A file holds one day of one location."""
CLOSED_AFTER_HOURS = 90 * 24
KM_PER_DEGREE = 111
CPCB_UNITS = {"no2": "µg/m³", "no": "µg/m³", "o3": "µg/m³", "so2": "µg/m³", "co": "mg/m³", "nox": "ppm"}
"""The units of the gases from India's CPCB after OpenAQ's importer, which converts only NOx, whatever their label."""
CPCB_LOCATIONS_KEY = "cpcb locations"


class OpenAQ(Network):
    credit = "Air quality: OpenAQ (openaq.org) and the agencies that report to it, each under its own licence"
    terms_of_use = (
        "OpenAQ needs a free key in OPENAQ_API_KEY. Each source has its own licence; some bar commercial use."
    )
    api_key_variable = "OPENAQ_API_KEY"
    rate_limits = (60, 60), (2000, 3600)
    delay_hours = 2
    # A day reaches the archive 72 hours after it ends.
    lookback_hours = 120

    @property
    def catalogue_keys(self) -> list[str]:
        return [self.catalogue_key, CPCB_LOCATIONS_KEY]

    def catalogue(self) -> Iterator[Sensor]:
        for sensors in parse_valid_rows(self._fetch_locations(), self._parse_location, self.warnings):
            yield from sensors

    def _parse_location(self, location: dict[str, Any]) -> list[Sensor]:
        """Return the sensors of a row of `/locations`, or none if the feed does not use it."""
        station = openaq.parse_station(location)
        if not self.is_station_requested(station):
            return []
        if not self.feed.stations and (self._is_closed(location) or location["isMobile"]):
            return []
        self._record_sources(location)
        if (location.get("provider") or {}).get("name") == "CPCB":
            self.checkpoints[CPCB_LOCATIONS_KEY] = sorted({*self.checkpoints.get(CPCB_LOCATIONS_KEY, []), station.id})

        def parse_sensor(row: dict[str, Any]) -> Sensor:
            return Sensor(str(int(row["id"])), row["parameter"]["name"].strip(), station)

        return parse_valid_rows(location["sensors"], parse_sensor, self.warnings)

    def recent(self, since: int) -> Iterator[Task]:
        for name, sensors in self.group_sensors_by_series().items():
            yield Task(name, partial(self.fetch_merged_series, sensors, self._fetch_hours))

    def history(self, start: int, stop: int) -> Iterator[Task]:
        stations = dict.fromkeys(sensor.station for sensor in self.select_sensors())
        for chunk_start, chunk_stop in split_hour_range(start, stop, 30 * 24):
            for station in stations:
                fetch = partial(self._fetch_archive, station, chunk_start, chunk_stop)
                yield Task(f"{station.id} {iso(chunk_start)} to {iso(chunk_stop)}", fetch)

    def _is_closed(self, location: dict[str, Any]) -> bool:
        last_timestamp = (location.get("datetimeLast") or {}).get("utc")
        if not last_timestamp:
            return True
        return to_hour(datetime.fromisoformat(last_timestamp)) < self.current_hour - CLOSED_AFTER_HOURS

    def _record_sources(self, location: dict[str, Any]) -> None:
        """Add the agencies that the licences of `location` name to the feed's credit."""
        names = [(licence.get("attribution") or {}).get("name") for licence in location.get("licenses") or ()]
        if names:
            self.checkpoints["sources"] = sorted({*self.checkpoints.get("sources", []), *filter(None, names)})

    def _fetch_locations(self) -> list[dict[str, Any]]:
        if self.feed.stations or not self.feed.near:
            paths = [f"locations/{quote(station_id, safe='')}" for station_id in self.feed.stations]
            return [location for path in paths for location in self._fetch_results(path, {})]
        # A bounding box, because the API's own radius is limited to 25 km.
        latitude, longitude = self.feed.near
        latitude_margin = self.feed.radius_km / KM_PER_DEGREE
        longitude_margin = latitude_margin / max(cos(radians(latitude)), 0.01)
        bounds = (
            max(longitude - longitude_margin, -180),
            max(latitude - latitude_margin, -90),
            min(longitude + longitude_margin, 180),
            min(latitude + latitude_margin, 90),
        )
        params = {"bbox": ",".join(f"{bound:.4f}" for bound in bounds), "monitor": "true"}
        return self._fetch_results("locations", params)

    def _fetch_hours(self, sensor: Sensor) -> Readings:
        params = {
            "datetime_from": iso(self.compute_series_start_hour(sensor.station.id, sensor.variable)),
            "datetime_to": iso(self.current_hour),
        }
        rows = self._fetch_results(f"sensors/{sensor.id}/hours", params)
        return openaq.parse_hourly_rows(rows, sensor.station.id, partial(self._resolve_unit, sensor.station))

    def _resolve_unit(self, station: Station, variable: str, labelled_unit: str) -> str:
        """Return the unit in which OpenAQ holds the values of `variable`. The feed's `unit` setting overrides it."""
        is_cpcb_gas = variable in CPCB_UNITS and station.id in self._cpcb_location_ids
        if not is_cpcb_gas or normalise_unit(labelled_unit) != "ppb":
            return labelled_unit
        warning = (
            f"{variable} from the CPCB is labelled ppb and was read as {CPCB_UNITS[variable]}, as OpenAQ imports it. "
            f'`unit = ["{variable}=ppb"]` under [[feeds]] follows the label.'
        )
        if warning not in self.warnings:
            self.warnings.append(warning)
        return CPCB_UNITS[variable]

    @cached_property
    def _cpcb_location_ids(self) -> set[str]:
        return set(self.checkpoints.get(CPCB_LOCATIONS_KEY, []))

    def _fetch_results(self, path: str, params: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the JSON objects under `results`, from all pages of the endpoint `path`."""
        if not self.api_key:
            raise FatalFeedError(
                f"OpenAQ needs a key: get one at explore.openaq.org and put it in {self.api_key_variable}"
            )
        url = f"{self.server(API_URL)}/v3/{path}"
        results = []
        for page in range(1, MAX_PAGES + 1):
            page_params = params | {"limit": PAGE_SIZE, "page": page}
            response = self.http.fetch(url, page_params, headers={"X-API-Key": self.api_key}, accepted_statuses=[404])
            if response.status_code == 404:  # past the last page, or a deleted id
                return results
            document = parse_json(response.body)
            results += document["results"]
            # `meta.found` is a total, this page's count or text such as ">100", so only a short page marks the end.
            if len(document["results"]) < min(PAGE_SIZE, document["meta"]["limit"]):
                declared_count = document["meta"]["found"]
                if isinstance(declared_count, int) and declared_count > len(results):
                    self.warnings.append(f"{path}: OpenAQ declared {declared_count} rows and sent {len(results)}.")
                return results
        raise InputError(f"the response has more than {MAX_PAGES} pages")

    def _fetch_archive(self, station: Station, start_hour: int, stop_hour: int) -> Readings:
        parts = []
        # Each file holds a local day, which is offset from the UTC day by up to 14 hours.
        for day in map(to_time, range((start_hour - 14) // 24 * 24, stop_hour + 14, 24)):
            file_name = f"location-{station.id}-{day:%Y%m%d}.csv.gz"
            directory = f"records/csv.gz/locationid={station.id}/year={day:%Y}/month={day:%m}"
            url = f"{self.server(ARCHIVE_URL)}/{directory}/{file_name}"
            response = self.http.fetch(url, accepted_statuses=[404], call_count=0)
            if response.status_code == 404:
                continue
            try:
                parts.append(self._read_archive_file(station, file_name, response.body))
            except (InputError, csv.Error, *MALFORMED_DATA_ERRORS) as error:
                self.incomplete_reason = self.format_error(error)
        readings = select_variables(merge_readings(parts), self.pollutants)
        return assign_location(select_hours(readings, start_hour, stop_hour), station)

    def _read_archive_file(self, station: Station, file_name: str, data: bytes) -> Readings:
        """Read a gzipped CSV file of the archive, with each row's true unit and without its malformed rows."""
        text = _decompress_file(file_name, data).decode("utf-8-sig", "replace")
        reader = csv.DictReader(io.StringIO(text, newline=""), restval="")
        rows = list(reader)
        if not rows:
            return Readings()
        headings = reader.fieldnames or []
        unit_heading = "units" if "units" in headings else "unit"
        for row in rows:
            row[unit_heading] = self._resolve_unit(station, row["parameter"], row[unit_heading])

        def read_rows(row_slice: slice) -> Readings:
            table = io.StringIO()
            writer = csv.DictWriter(table, headings, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows[row_slice])
            return read_bytes(table.getvalue().encode(), file_name, ReadOptions())

        return read_accepted_rows(len(rows), read_rows, self.warnings)


def _decompress_file(file_name: str, data: bytes) -> bytes:
    if not data.startswith(archives.GZIP_SIGNATURE):  # The client has already undone a `Content-Encoding`.
        return data
    for _, stream in archives.decompress_gzip(file_name, io.BytesIO(data)):
        limits.enforce_limit(file_name, stream.seek(0, io.SEEK_END), MAX_ARCHIVE_FILE_BYTES, "bytes")
        stream.seek(0)
        data = stream.read()
    return data
