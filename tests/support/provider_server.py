"""A loopback server that fakes every provider, with their documented paging, time zones and errors.

It serves one simulated network. `get_true_value` returns the value that each feed must store.
"""

import gzip
import hashlib
import io
import json
import math
import re
import sys
import threading
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import monotonic
from urllib.parse import parse_qsl, urlsplit
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq

from smogcast.models.hours import iso, to_hour, to_time

API_KEY = "k3y/of+the-tests"
# In summer, when civil time and UTC+1 differ.
NOW = datetime(2026, 7, 15, 8, 5, tzinfo=UTC)
CET = timezone(timedelta(hours=1))
WARSAW = ZoneInfo("Europe/Warsaw")
VARIABLES = "pm10", "no2"
OPENAQ_RESET_SECONDS = 41
UNITS = {
    "temperature_2m": "°C",
    "relative_humidity_2m": "%",
    "pressure_msl": "hPa",
    "wind_speed_10m": "m/s",
    "wind_direction_10m": "°",
    "precipitation": "mm",
    "shortwave_radiation": "W/m²",
    "boundary_layer_height": "m",
    "wind_speed_100m": "m/s",
    "cloud_cover": "%",
    "temperature_925hPa": "°C",
    "temperature_850hPa": "°C",
    "pm10": "μg/m³",
    "nitrogen_dioxide": "μg/m³",
}
OPEN_METEO_DOMAINS = "ecmwf_ifs", "ecmwf_ifs025", "dwd_icon", "dwd_icon_eu", "ncep_gfs013", "cams_europe", "cams_global"
"""Some of the names that have a `meta.json`. `icon_eu`, `gfs_global` and `best_match` have none."""


def get_true_value(station, variable, hour):
    noise = (hour * 7919 + station * 31 + len(variable)) % 17
    return round(22 + 3 * station + 8 * math.sin(hour / 37) + 5 * math.sin(hour * math.tau / 24) + noise / 3, 1)


def get_weather_value(name, hour, run=0):
    baselines = {
        "pressure_msl": 1010,
        "relative_humidity_2m": 70,
        "wind_direction_10m": 200,
        "boundary_layer_height": 600,
    }
    return round(baselines.get(name, 5) + 3 * math.cos(hour / 37) + run % 5 / 10, 2)


@dataclass
class Fault:
    """Replaces the response to the next `remaining_count` requests whose path matches `pattern`.

    `response` is a status code, a JSON document, bytes, `(status, body[, headers])`, or one of "hang" (no response),
    "drip" (headers that trickle without end) and "cut" (a truncated body).
    """

    pattern: str
    response: object
    remaining_count: float = math.inf


class FakeProviderServer(ThreadingHTTPServer):
    """Serves the `days` before `now`, for stations around `centre`."""

    daemon_threads = True

    def __init__(self, now, centre=(52.1, 5.1), days=20):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.now = now
        self.centre = centre
        self.first_hour = to_hour(now) - 24 * days
        self.requests = []
        self.faults = []
        self.value_overrides = {}
        self.null_weather_variables = set()
        self.page_limit = 1000
        self.live_timezone = CET
        self.extra_gios_sensors = []
        self.gios_archive_window_seconds = 0
        self.gios_archive_call_times = []
        self.has_professional_plan = True
        self.offset_by_model = {}
        self.openaq_provider = "Simulated"
        self.openaq_gas_unit = "µg/m³"
        self.openaq_gas_name = "no2"
        self.openaq_remaining_calls = math.inf
        self.extra_eea_catalogue_lines = []
        self.edit_eea_table = lambda table: table
        self.verified_until_hour = to_hour(now) - 240
        self.shutdown_event = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown_event.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def inject_fault(self, pattern, response, times=math.inf):
        self.faults.append(Fault(pattern, response, times))

    def list_requests(self, pattern):
        return [path for path, _ in self.requests if re.search(pattern, path)]

    def get_position(self, station):
        """Stations 0 and 1 are a few kilometres from `centre`, and 2 is far away."""
        return round(self.centre[0] + (0.01, 0.05, 3)[station], 4), self.centre[1]

    def list_values(self, station, variable, start=0, stop=math.inf):
        hours = range(max(start, self.first_hour), min(stop, to_hour(self.now)))
        values_by_hour = {
            hour: self.value_overrides.get((station, variable, hour), get_true_value(station, variable, hour))
            for hour in hours
        }
        return [(hour, value) for hour, value in values_by_hour.items() if value is not None]

    # OpenAQ. Location n has the sensors n0 and n1.

    def paginate_openaq(self, rows, query, headers):
        if headers.get("X-API-Key") != API_KEY:
            return 401, {"detail": "Invalid credentials"}
        limit = min(int(query.get("limit", 100)), self.page_limit)
        page = int(query.get("page", 1))
        rows = rows[(page - 1) * limit : page * limit]
        declared_count = f">{limit}" if len(rows) == limit else len(rows)
        document = {"meta": {"page": page, "limit": limit, "found": declared_count}, "results": rows}
        return self.apply_openaq_rate_limit(document)

    def get_openaq_unit(self, variable):
        """Return the label alone. The values do not depend on it."""
        return self.openaq_gas_unit if variable == self.openaq_gas_name else "µg/m³"

    @property
    def openaq_variables(self):
        return "pm10", self.openaq_gas_name

    def apply_openaq_rate_limit(self, document):
        """Return `document` or a 429, with the headers of OpenAQ's limiter. Their reset is in seconds from now."""
        if self.openaq_remaining_calls == math.inf:
            return document
        is_throttled = self.openaq_remaining_calls == 0
        self.openaq_remaining_calls = max(self.openaq_remaining_calls - 1, 0)
        headers = {"x-ratelimit-remaining": self.openaq_remaining_calls, "x-ratelimit-reset": OPENAQ_RESET_SECONDS}
        return (429, {"detail": "Too many requests"}, headers) if is_throttled else (200, document, headers)

    def handle_openaq_locations(self, query, headers, location_id):
        rows = [
            {
                "id": 100 + n,
                "name": f"Station {n} ",
                "isMobile": False,
                "provider": {"name": self.openaq_provider},
                "coordinates": dict(zip(("latitude", "longitude"), self.get_position(n), strict=True)),
                "sensors": [
                    {"id": (100 + n) * 10 + i, "parameter": {"name": v}} for i, v in enumerate(self.openaq_variables)
                ],
                "licenses": [{"attribution": {"name": "Simulated Agency"}}] if n else None,
                "datetimeLast": {"utc": iso(to_hour(self.now))},
            }
            for n in range(3)
        ]
        if location_id:
            return self.paginate_openaq([row for row in rows if str(row["id"]) == location_id], query, headers)
        _, south, _, north = map(float, query["bbox"].split(","))
        return self.paginate_openaq(
            [row for row in rows if south < row["coordinates"]["latitude"] < north], query, headers
        )

    def handle_openaq_hours(self, query, headers, sensor):
        station = int(sensor) // 10 - 100
        variable = self.openaq_variables[int(sensor) % 10]
        after, until = (to_hour(datetime.fromisoformat(query[f"datetime_{side}"])) for side in ("from", "to"))
        rows = [
            {
                "value": value,
                "parameter": {"name": variable, "units": self.get_openaq_unit(variable)},
                "period": {"datetimeFrom": {"utc": iso(hour)}, "datetimeTo": {"utc": iso(hour + 1)}},
            }
            for hour, value in self.list_values(station, variable)
            if after < hour + 1 <= until
        ]
        return self.paginate_openaq(rows, query, headers)

    def handle_openaq_archive(self, query, headers, location, day):
        zone = timezone(timedelta(hours=-7))
        station = int(location) - 100
        start = to_hour(datetime.strptime(day, "%Y%m%d").replace(tzinfo=zone))
        lines = [
            f"{location},{location}{i},S,{to_time(hour + 1).astimezone(zone).isoformat()},1,2,"
            f"{name},{self.get_openaq_unit(name)},{value}"
            for i, name in enumerate(self.openaq_variables)
            for hour, value in self.list_values(station, name, start, start + 24)
        ]
        if not lines or start + 24 + 72 > to_hour(self.now):
            return 404
        header = "location_id,sensors_id,location,datetime,lat,lon,parameter,units,value"
        return gzip.compress("\n".join([header, *lines]).encode(), mtime=0)

    # The EEA. Verified data end ten days ago. Sampling point 3 has files, and by default no catalogue row.

    def handle_eea_catalogue(self, query, headers):
        lines = [
            "Air Quality Station EoI Code,Air Quality Station Name,Sampling Point Id,Air Pollutant,Longitude,Latitude,"
            "Air Quality Station Area,Air Quality Station Type,Operational Activity End,Operational Activity Begin"
        ]
        for n in range(3):
            latitude, longitude = self.get_position(n)
            kind = "Traffic" if n else "Background"
            # As in a real export, a sampling point has a row for each of its instruments.
            lines += [
                f"NL0000{n},Straße {n},SPO.{n}_{v}:1,{v.upper()},{longitude},{latitude},urban,{kind},,{start}"
                for v in VARIABLES
                for start in ("01/09/2001 00:00:00", "19/10/2012 00:00:00")
            ]
        body = io.BytesIO()
        with zipfile.ZipFile(body, "w") as archive:
            archive.writestr("DataExtract.csv", "\n".join(lines + self.extra_eea_catalogue_lines))
        return body.getvalue()

    def handle_eea_urls(self, query, headers):
        assert query["countries"] == ["NL"]
        urls = [f"{self.url}/blob/{query['dataset']}/NL/SPO.{n}_{v}_1.parquet" for n in range(4) for v in VARIABLES]
        return "\r\n".join(["\ufeffParquetFileUrl", *urls, ""]).encode()

    def handle_eea_file(self, query, headers, dataset, station, variable):
        split_hour = self.verified_until_hour
        is_live = dataset == "1"
        hour_range = (split_hour - 48, math.inf) if is_live else (0, split_hour)
        rows = self.list_values(int(station), variable, *hour_range)
        zone = self.live_timezone if is_live else CET
        timestamps = [to_time(hour).astimezone(zone).replace(tzinfo=None) for hour, _ in rows]
        # Where the two data sets overlap, the live values are wrong by 1.
        values = [Decimal(str(value)) + (1 if is_live and hour < split_hour else 0) for hour, value in rows]
        constant_columns = {
            "Samplingpoint": f"NL/SPO.{station}_{variable}:1",
            "Pollutant": {"pm10": 5, "no2": 8}[variable],
        }
        constant_columns |= {"Unit": "ug.m-3", "AggType": "hour", "Validity": 1, "Verification": 3}
        table = {"Start": timestamps, "End": [timestamp + timedelta(hours=1) for timestamp in timestamps]}
        table |= {
            "Value": pa.array(values, pa.decimal128(38, 18)),
            **{k: [v] * len(rows) for k, v in constant_columns.items()},
        }
        body = io.BytesIO()
        pq.write_table(self.edit_eea_table(pa.table(table)), body)
        return body.getvalue()

    # GIOŚ. Station n has the sensors n0 and n1; any other sensor is manual.

    def paginate_gios(self, key, rows, query):
        size = min(int(query.get("size", 20)), 500, self.page_limit)
        page = int(query.get("page", 0))
        return {
            "@context": {key: {}},
            key: rows[page * size : (page + 1) * size],
            "totalPages": math.ceil(len(rows) / size),
        }

    def handle_gios_stations(self, query, headers):
        keys = "Identyfikator stacji", "Kod stacji", "Nazwa stacji", "WGS84 φ N", "WGS84 λ E"
        rows = [(100 + n, f"MzWar{n}", f"Łąka {n}", *map(str, self.get_position(n))) for n in range(3)]
        return self.paginate_gios(
            "Lista stacji pomiarowych", [dict(zip(keys, row, strict=True)) for row in rows], query
        )

    def handle_gios_sensors(self, query, headers, station):
        sensors = [
            *self.extra_gios_sensors,
            *((int(station) * 10 + i, name.upper()) for i, name in enumerate(VARIABLES)),
        ]
        rows = [{"Identyfikator stanowiska": id, "Wskaźnik - kod": code} for id, code in sensors]
        return self.paginate_gios("Lista stanowisk pomiarowych dla podanej stacji", rows, query)

    def is_gios_archive_throttled(self):
        """Count a call to the archive, which allows two in its window."""
        self.gios_archive_call_times.append(monotonic())
        last_calls = self.gios_archive_call_times[-3:]
        return len(last_calls) == 3 and last_calls[-1] - last_calls[0] < self.gios_archive_window_seconds

    def handle_gios_data(self, query, headers, route, sensor):
        station = int(sensor) // 10 - 100
        index = int(sensor) % 10
        if station not in range(3):
            return 400, {"error_code": "API-ERR-100003", "error_reason": "Dla stanowiska typu manualnego"}
        is_live = route == "data/getData"
        if not is_live and self.is_gios_archive_throttled():
            return 429
        variable = VARIABLES[index % 2]
        rows = [
            {
                "Kod stanowiska": f"MzWar{station}-{variable.upper()}-1g",
                "Data": f"{to_time(hour + 1).astimezone(WARSAW if is_live else CET):%Y-%m-%d %H:%M:%S}",
                "Wartość": value + 100 if index > 1 else value,
            }
            for hour, value in reversed(self.list_values(station, variable, to_hour(self.now) - 60 if is_live else 0))
        ]
        if is_live:
            return self.paginate_gios("Lista danych pomiarowych", rows, query)
        rows = [row for row in rows if query["dateFrom"] <= row["Data"][:16] <= query["dateTo"]]
        return self.paginate_gios("Lista archiwalnych wyników pomiarów", rows, query)

    # AirNow.

    def handle_airnow_sites(self, query, headers):
        rows = [
            (f"06037000{n}", v.upper(), f"Site {n}", "Active", *self.get_position(n))
            for n in range(3)
            for v in VARIABLES
        ]
        return "\r\n".join(
            ["AQSID|Parameter|SiteName|Status|Latitude|Longitude", *("|".join(map(str, r)) for r in rows)]
        ).encode()

    def handle_airnow_hour(self, query, headers, timestamp):
        time = datetime.strptime(timestamp, "%Y%m%d%H").replace(tzinfo=UTC)
        lines = [
            f"{time:%m/%d/%y|%H:%M}|06037000{n}|Cañon|-8|{name.upper()}|{unit}|{value / scale}|Agency\r\n"
            for n in range(3)
            for name, unit, scale in (("pm10", "UG/M3", 1), ("no2", "PPB", 1.9125))
            for _, value in self.list_values(n, name, to_hour(time), to_hour(time) + 1)
        ]
        return "".join(lines).encode("cp1252") or 404

    # Open-Meteo. A run begins every six hours and is published six hours later.

    @property
    def latest_run_hour(self):
        return (to_hour(self.now) - 7) // 6 * 6

    def handle_open_meteo_metadata(self, query, headers, domain="ecmwf_ifs"):
        if domain not in OPEN_METEO_DOMAINS:
            return 404
        run = self.latest_run_hour * 3600
        return {"last_run_initialisation_time": run, "last_run_availability_time": run + 6 * 3600}

    def handle_open_meteo(self, query, headers, path):
        if "apikey" in query and not self.has_professional_plan and (path == "archive" or "run" in query):
            return 403, {"error": True, "reason": "This API endpoint requires the API Professional or Enterprise plan"}
        if path == "archive" and "hPa" in query["hourly"]:
            return 400, {"error": True, "reason": "Cannot initialize the variable from an invalid String value"}
        if "run" in query:
            run = to_hour(datetime.fromisoformat(query["run"] + "Z"))
            if not self.first_hour <= run <= self.latest_run_hour:
                return 400, {"error": True, "reason": "The requested model run is not available"}
            hours = range(run, run + 24 * int(query.get("forecast_days", 7)))
        else:
            run = 0 if path == "archive" else self.latest_run_hour
            first, last = (to_hour(datetime.fromisoformat(query[f"{s}_date"] + "T00Z")) for s in ("start", "end"))
            hours = range(first, last + 24)
        names = query["hourly"].split(",")
        model = query.get("models")
        offset = self.offset_by_model.get(model, 0)
        null_names = {*self.null_weather_variables, *(name for name in names if model == "ecmwf_ifs" and "hPa" in name)}
        hourly = {
            name: [None if name in null_names else get_weather_value(name, h, run) + offset for h in hours]
            for name in names
        }
        units = {name: "undefined" if name in null_names else UNITS[name] for name in names}
        cell = {"latitude": 52.0, "longitude": 5.0, "utc_offset_seconds": 0, "timezone": "GMT"}
        cell |= {"hourly_units": {"time": "iso8601", **units}}
        cell |= {"hourly": {"time": [iso(hour)[:16] for hour in hours], **hourly}}
        return cell

    def handle_met_norway(self, query, headers):
        if "@" not in headers["User-Agent"] or any(len(query[k].partition(".")[2]) > 4 for k in ("lat", "lon")):
            return 403
        run = self.latest_run_hour
        series = []
        for lead in [*range(7, 60), *range(60, 121, 6)]:
            span = 1 if lead < 60 else 6
            data = {"instant": {"details": {"air_temperature": lead / 10, "wind_speed": 3, "wind_from_direction": 90}}}
            data[f"next_{span}_hours"] = {"details": {"precipitation_amount": 0.5 * span}}
            series.append({"time": iso(run + lead), "data": data})
        units = {
            "air_temperature": "celsius",
            "wind_speed": "m/s",
            "wind_from_direction": "degrees",
            "precipitation_amount": "mm",
        }
        document = {"geometry": {"coordinates": [float(query["lon"]), float(query["lat"]), 0]}}
        document["properties"] = {"meta": {"updated_at": iso(run), "units": units}, "timeseries": series}
        modified = format_datetime(to_time(run), usegmt=True)
        caching = {"Last-Modified": modified, "Expires": format_datetime(self.now + timedelta(minutes=30), usegmt=True)}
        return (304, b"", caching) if headers.get("If-Modified-Since") == modified else (200, document, caching)

    def handle_table(self, query, headers):
        rows = [
            f"{iso(h)},T{n},{v},{value},ug/m3"
            for n in range(2)
            for v in VARIABLES
            for h, value in self.list_values(n, v)
        ]
        return "\n".join(["start,station,variable,value,unit", *rows, ""]).encode()


HANDLER_BY_ROUTE = {
    r"/v3/locations/?(\d*)": FakeProviderServer.handle_openaq_locations,
    r"/v3/sensors/(\d+)/hours": FakeProviderServer.handle_openaq_hours,
    r"/records/csv.gz/locationid=\d+/year=\d{4}/month=\d\d/location-(\d+)-(\d{8}).csv.gz": (
        FakeProviderServer.handle_openaq_archive
    ),
    r"/App/AQViewer/download": FakeProviderServer.handle_eea_catalogue,
    r"/ParquetFile/urls": FakeProviderServer.handle_eea_urls,
    r"/blob/(\d)/NL/SPO.(\d)_(\w+)_1.parquet": FakeProviderServer.handle_eea_file,
    r"/pjp-api/v1/rest/station/findAll": FakeProviderServer.handle_gios_stations,
    r"/pjp-api/v1/rest/station/sensors/(\d+)": FakeProviderServer.handle_gios_sensors,
    r"/pjp-api/v1/rest/(data/getData|archivalData/getDataBySensor)/(\d+)": FakeProviderServer.handle_gios_data,
    r"/airnow/today/Monitoring_Site_Locations_V2.dat": FakeProviderServer.handle_airnow_sites,
    r"/airnow/\d{4}/\d{8}/HourlyData_(\d{10}).dat": FakeProviderServer.handle_airnow_hour,
    r"/data/(\w+)/static/meta.json": FakeProviderServer.handle_open_meteo_metadata,
    r"/v1/(forecast|archive|air-quality)": FakeProviderServer.handle_open_meteo,
    r"/weatherapi/locationforecast/2.0/compact": FakeProviderServer.handle_met_norway,
    r"/table.csv": FakeProviderServer.handle_table,
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.headers))
        response = self.pop_fault_response()
        if response is None:
            response = self.route_request(request_body)
        match response:
            case str():
                self.simulate_connection_fault(response)
            case int():
                self.write_response(response, b"")
            case tuple():
                self.write_response(*response)
            case _:
                self.write_response(200, response)

    do_POST = do_GET

    def pop_fault_response(self):
        for fault in self.server.faults:
            if fault.remaining_count > 0 and re.search(fault.pattern, self.path):
                fault.remaining_count -= 1
                return fault.response
        return None

    def route_request(self, request_body):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query)) | json.loads(request_body or "{}")
        for pattern, handler in HANDLER_BY_ROUTE.items():
            if match := re.fullmatch(pattern, url.path):
                return handler(self.server, query, self.headers, *match.groups())
        return 404

    def write_response(self, status, body, headers=None):
        headers = headers or {}
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
        etag = f'"{hashlib.sha1(body).hexdigest()}"'
        if status == 200 and self.headers.get("If-None-Match") == etag:
            status = 304
            body = b""
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "ETag": etag, **headers}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = "Content-Length" in headers

    def simulate_connection_fault(self, fault_name):
        self.close_connection = True
        if fault_name == "cut":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n" + b'{"results": [')
        elif fault_name == "drip":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not self.server.shutdown_event.wait(0.01):
                self.wfile.write(b"x")
        else:
            self.server.shutdown_event.wait()
