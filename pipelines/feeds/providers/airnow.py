"""AirNow, which publishes one file per hour for all of North America."""

import csv
from collections.abc import Iterator
from copy import replace
from functools import partial

from ....models.core.region import Station
from ....models.hours import iso, to_time
from ....state.readings import Readings
from ...readers.files import read_bytes
from ...readers.formats.rows import parse_coordinates, parse_valid_rows
from ...readers.names import parse_variable_name
from ...readers.options import ReadOptions
from ..provider import Network, Sensor, Task
from ..readings import read_accepted_rows

FILES_URL = "https://files.airnowtech.org"
HOURLY_COLUMN_COUNT = 9
STATION_COLUMN = 2
PARAMETER_COLUMN = 5


class AirNow(Network):
    credit = "Air quality: US EPA AirNow and its partner agencies (preliminary data)"
    terms_of_use = "AirNow's data are preliminary, and not for regulatory decisions."
    # Each hour of history is a download of the whole continent.
    history_days = 60

    def catalogue(self) -> Iterator[Sensor]:
        response = self.http.fetch(f"{self.server(FILES_URL)}/airnow/today/Monitoring_Site_Locations_V2.dat")
        lines = response.body.decode("utf-8-sig", errors="replace").splitlines()
        rows = csv.DictReader(lines, delimiter="|", quoting=csv.QUOTE_NONE)
        sensor_rows = (row for row in rows if row["Status"] == "Active" and row["Latitude"])
        return iter(parse_valid_rows(sensor_rows, _parse_sensor, self.warnings))

    def recent(self, since: int) -> Iterator[Task]:
        return self.history(since, self.current_hour)

    def history(self, start: int, stop: int) -> Iterator[Task]:
        stations_by_id = {sensor.station.id: sensor.station for sensor in self.select_sensors()}
        for hour in reversed(range(start, stop)):
            is_final = hour < self.current_hour - self.lookback_hours
            yield Task(
                iso(hour),
                partial(self._fetch_hour, hour, stations_by_id, if_changed=not is_final),
                is_one_time=is_final,
                scope=tuple(stations_by_id),
                may_be_unpublished=hour == self.current_hour - 1,
            )

    def _fetch_hour(self, hour: int, stations_by_id: dict[str, Station], *, if_changed: bool) -> Readings | None:
        time = to_time(hour)
        file_name = f"HourlyData_{time:%Y%m%d%H}.dat"
        url = f"{self.server(FILES_URL)}/airnow/{time:%Y/%Y%m%d}/{file_name}"
        response = self.http.fetch(url, accepted_statuses=[404], if_changed=if_changed)
        if response.status_code == 304:
            return None
        selected_lines = []
        # Site names have mixed encodings, so they are taken from the catalogue instead.
        for line in response.body.decode("ascii", errors="ignore").splitlines():
            cells = line.split("|")
            if (
                len(cells) == HOURLY_COLUMN_COUNT
                and cells[STATION_COLUMN] in stations_by_id
                and parse_variable_name(cells[PARAMETER_COLUMN]) in self.pollutants
            ):
                selected_lines.append(line)
        if not selected_lines:
            return Readings()

        def read_lines(rows: slice) -> Readings:
            return read_bytes("\n".join(selected_lines[rows]).encode(), file_name, ReadOptions())

        readings = read_accepted_rows(len(selected_lines), read_lines, self.warnings)
        return replace(readings, stations=list(stations_by_id.values()))


def _parse_sensor(row: dict[str, str]) -> Sensor:
    station = Station(row["AQSID"], row["SiteName"].strip(), *parse_coordinates(row["Latitude"], row["Longitude"]))
    return Sensor(station.id, parse_variable_name(row["Parameter"]) or "", station)
