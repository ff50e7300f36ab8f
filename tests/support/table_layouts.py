"""Write one simulated table in a random layout, for the property test and the fuzzer of the table reader."""

import csv
import gzip
import io
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

from .reader_helpers import make_legacy_workbook, make_workbook

STATIONS = ("Park", "Kraków Nord")
HEADINGS = {
    "pm10": ("pm10", "PM10", "PM 10", "PM10 hourly mean"),
    "no2": ("no2", "NO2", "Nitrogen dioxide", "NO₂"),
    "co": ("co", "CO", "Carbon monoxide"),
}
UNIT_FACTORS = {
    "pm10": {"µg/m³": 1, "ug/m3": 1, "0.1 ug/m3": 10},
    "no2": {"ug.m-3": 1, "ppb": 1 / 1.9125, "pphm": 1 / 19.125},
    "co": {"µg/m³": 1, "mg/m3": 0.001},
}
TIME_FORMATS = ("%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M", "%Y%m%d%H", "%d-%b-%y %H:%M")


@dataclass
class WrittenTable:
    """A file, the options that answer all its questions, and its values by the keys of `get_hourly_values`."""

    content: bytes
    options: dict
    expected: dict


def write_random_table(generator):
    """Return six hours of three pollutants at two stations, in a layout drawn from the `random.Random`."""
    start = generator.choice([datetime(2024, 2, 3, 20), datetime(2024, 3, 30, 22), datetime(2024, 7, 15, 7)])
    times = [start.replace(tzinfo=UTC) + timedelta(hours=hour) for hour in range(6)]
    values = {
        (time, station, variable): round(generator.uniform(200, 1500) / (1 if variable == "co" else 10), 1)
        for time, station, variable in product(times, STATIONS, HEADINGS)
    }
    for key in generator.sample(list(values), 3):
        del values[key]
    options = {"unit": [], "column": [], "rename": []}
    time_headings, time_cells = _format_times(generator, times, options)
    decimal_mark = generator.choice(".,")
    options["decimal"] = "point" if decimal_mark == "." else "comma"
    units = {variable: generator.choice(list(factors)) for variable, factors in UNIT_FACTORS.items()}
    gap_text = generator.choice(["", "NA", "-", "No data"])

    def format_value(time, station, variable):
        if (time, station, variable) not in values:
            return gap_text
        value = values[time, station, variable] * UNIT_FACTORS[variable][units[variable]]
        return f"{value:.6g}".replace(".", decimal_mark)

    build_rows = generator.choice([_build_long_rows, _build_wide_rows, _build_station_columns])
    header_rows, rows = build_rows(generator, times, units, format_value, options)
    if generator.random() < 0.3:
        rows.reverse()
    blank_cells = [""] * len(time_headings)
    table = [[*(blank_cells if index else time_headings), *row] for index, row in enumerate(header_rows)]
    table += [[*time_cells[time], *row] for time, *row in rows]
    if generator.random() < 0.3:
        table = [["Air quality report"], [], *table, [], ["Source: simulated"]]
    expected = {
        f"{time:%Y-%m-%dT%H} {station} {variable}": value for (time, station, variable), value in values.items()
    }
    return WrittenTable(_encode_table(generator, table), options, expected)


def _format_times(generator, times, options):
    """Return the headings of the time columns, and their cells by time."""
    timezone = generator.choice(["UTC", "Europe/Rome", "Asia/Shanghai"])
    options["clock"] = timezone
    options["stamp"] = generator.choice(["start", "end"])
    shift = timedelta(hours=1 if options["stamp"] == "end" else 0)
    local_times = {time: (time + shift).astimezone(ZoneInfo(timezone)) for time in times}
    style = generator.choice(["one column", "one column", "parts", "offset", "Unix"])
    if style == "parts":
        parts = {time: [str(part) for part in local.timetuple()[:4]] for time, local in local_times.items()}
        return ["Year", "Month", "Day", "Hour"], parts
    if style == "offset":
        return ["Timestamp"], {time: [local.isoformat()] for time, local in local_times.items()}
    if style == "Unix":
        return ["Timestamp"], {time: [f"{local.timestamp():.0f}000"] for time, local in local_times.items()}
    time_format = generator.choice(TIME_FORMATS)
    options["date_order"] = "mdy" if time_format.startswith("%m") else "dmy"
    return [generator.choice(["Date", "Datum", "When"])], {
        time: [local.strftime(time_format)] for time, local in local_times.items()
    }


def _choose_station_heading(generator, options):
    heading = generator.choice(["station", "Site", "Plek"])
    options["column"] += ["Plek=station"] if heading == "Plek" else []
    return heading


def _build_long_rows(generator, times, units, format_value, options):
    names = {variable: generator.choice(headings) for variable, headings in HEADINGS.items()}
    header = [_choose_station_heading(generator, options), generator.choice(["Parameter", "Kind"]), "Lat WGS", "Value"]
    if generator.random() < 0.3:
        names = dict(zip(HEADINGS, ("10", "8", "6"), strict=True))
        header[1] = "Parameter"
        options["rename"] += [f"{code}={variable}" for variable, code in names.items()]
    if generator.random() < 0.3:
        header[3] = "Ergebnis"
        options["column"].append("Ergebnis=value")
    rows = [
        [time, station, names[variable], "50.1234", format_value(time, station, variable), units[variable]]
        for time, station, variable in product(times, STATIONS, HEADINGS)
    ]
    return [[*header, generator.choice(["Unit", "Maat"])]], rows


def _build_wide_rows(generator, times, units, format_value, options):
    headings = {variable: generator.choice(headings) for variable, headings in HEADINGS.items()}
    if generator.random() < 0.3:
        headings["pm10"] = "pm10_atm"
    unit_position = generator.choice(["heading", "row", "option"])
    if unit_position == "heading":
        headings = {variable: f"{heading} [{units[variable]}]" for variable, heading in headings.items()}
    if unit_position == "option":
        # Nothing in such a file could show that PM10 is in tenths, so it is not.
        options["unit"] += [f"{variable}={unit}" for variable, unit in units.items() if variable != "pm10"]
        units["pm10"] = "ug/m3"
    if headings["pm10"].startswith("pm10_atm"):
        options["column"].append(f"{headings['pm10']}=pm10")
    header_rows = [[_choose_station_heading(generator, options), *headings.values()]]
    if unit_position == "row":
        header_rows.append(["", *units.values()])
    rows = [
        [time, station, *(format_value(time, station, variable) for variable in HEADINGS)]
        for time, station in product(times, STATIONS)
    ]
    return header_rows, rows


def _build_station_columns(generator, times, units, format_value, options):
    series = list(product(STATIONS, HEADINGS))
    names = [f"{generator.choice(HEADINGS[variable][:2])} ({units[variable]})" for _, variable in series]
    if generator.random() < 0.5:
        header_rows = [[f"{station} {name}" for (station, _), name in zip(series, names, strict=True)]]
    else:
        header_rows = [[station if variable == "pm10" else "" for station, variable in series], names]
    return header_rows, [[time, *(format_value(time, *key) for key in series)] for time in times]


def _encode_table(generator, table):
    container = generator.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "gzip", "xlsx", "xls"])
    if container in ("xlsx", "xls"):
        return make_workbook(table) if container == "xlsx" else make_legacy_workbook(table)
    text = io.StringIO()
    dialect = {"delimiter": generator.choice(",;\t|"), "lineterminator": generator.choice(["\n", "\r\n"])}
    csv.writer(text, quoting=generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), **dialect).writerows(table)
    return gzip.compress(text.getvalue().encode()) if container == "gzip" else text.getvalue().encode(container)
