"""One table in different dialects and containers gives the same rows, or an error that names the cause."""

import csv
import gzip
import io
import random
import zipfile
from contextlib import suppress
from itertools import product

import pandas as pd
import pytest
from support.reader_helpers import get_hourly_values, get_read_error, join_notes, make_workbook, read_content

from smogcast.models.errors import SmogcastError
from smogcast.pipelines.readers import delimited

OPTIONS = {"clock": "UTC", "stamp": "start"}
TIMES = pd.date_range("2024-01-11 22:00", periods=30, freq="h")
PM10 = [1234.5, -0.4, *(round(n * 1.37, 2) for n in range(28))]
EXPECTED = {f"{time:%Y-%m-%dT%H} Kraków pm10": value for time, value in zip(TIMES, PM10, strict=True)}
HEADER = ["Date", "Station", "PM10 (µg/m³)"]
DATE_FORMATS = (
    *("%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%y %H.%M", "%d-%b-%Y %H:%M", "%Y%m%d%H"),
    *("%a, %B %d, %Y %H:%M", "%Y/%m/%d %Hh", "%Y%m%d %H%M", "%Y-%m-%dT%H:%M:%S.000"),
)


def format_csv(date_format=DATE_FORMATS[0], separator=",", decimal_mark=".", **dialect):
    text = io.StringIO()
    rows = [
        [f"{t:{date_format}}", "Kraków", str(value).replace(".", decimal_mark)]
        for t, value in zip(TIMES, PM10, strict=True)
    ]
    csv.writer(text, delimiter=separator, **{"lineterminator": "\n"} | dialect).writerows([HEADER, *rows])
    return text.getvalue()


def make_zip(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return file.getvalue()


PLAIN_CSV = format_csv()
LINES = PLAIN_CSV.splitlines(keepends=True)
FRAME = pd.DataFrame(dict(zip(HEADER, (TIMES, "Kraków", PM10), strict=True)))
VARIANTS = {
    "byte-order mark": "\ufeff" + PLAIN_CSV,
    "Excel's Unicode text": format_csv(separator="\t", lineterminator="\r\n").encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + PLAIN_CSV).encode("utf-16-be"),
    "Windows line ends": format_csv(lineterminator="\r\n"),
    "old Mac line ends": format_csv(lineterminator="\r"),
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "separator line": "sep=;\n" + format_csv(separator=";"),
    "titles": "Air quality, hourly\nExported 2024-02-01 10:00\n\n" + PLAIN_CSV,
    "footer": PLAIN_CSV + "\nMean,Kraków,57.2\nSource: the agency\n",
    "empty rows": PLAIN_CSV.replace("\n", "\n,,\n\n"),
    "padding": PLAIN_CSV.replace(",", " , "),
    "trailing separators": PLAIN_CSV.replace("\n", ",,\n"),
    "upper-case header": PLAIN_CSV.replace(LINES[0], "DATE,STATION,PM10 IN UG/M3\n"),
    "repeated header": "".join([*LINES[:9], LINES[0], *LINES[9:]]),
    "repeated rows": PLAIN_CSV + "".join(LINES[1:]),
    "newest first": "".join([LINES[0], *LINES[:0:-1]]),
    "index column": FRAME.to_csv(),
    "thousands": PLAIN_CSV.replace("1234.5", '"1,234.5"'),
    "grouping space": format_csv(separator=";", decimal_mark=",").replace("1234", "1\u202f234"),
    "minus sign": PLAIN_CSV.replace("-0.4", "−0.4"),
    "decomposed accent": PLAIN_CSV.replace("ó", "o\u0301"),
    "bare midnights": PLAIN_CSV.replace(" 00:00:00", ""),
    "serial dates": FRAME.assign(Date=(TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)).to_csv(index=False),
    "workbook": make_workbook([["Title"], [], HEADER, *FRAME.to_numpy().tolist()]),
    "Parquet": FRAME.astype({HEADER[2]: "float32"}).to_parquet(),
    "gzip": gzip.compress(PLAIN_CSV.encode()),
    "zip": make_zip(a="".join(LINES[:9]), b="".join([LINES[0], *LINES[9:]]), README="Read me"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_all_variants_give_the_same_values(variant):
    assert get_hourly_values(read_content(VARIANTS[variant], **OPTIONS)) == EXPECTED


@pytest.mark.parametrize("date_format", DATE_FORMATS)
def test_all_locales_give_the_same_values(date_format):
    for separator, decimal_mark in product(",;\t|", ".,"):
        assert get_hourly_values(read_content(format_csv(date_format, separator, decimal_mark), **OPTIONS)) == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_another_encoding_requires_the_option(encoding):
    assert 'encoding="cp1252"' in get_read_error(PLAIN_CSV.encode(encoding), **OPTIONS)
    assert get_hourly_values(read_content(PLAIN_CSV.encode(encoding), encoding=encoding, **OPTIONS)) == EXPECTED


def test_the_block_size_does_not_affect_the_result(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 400)
    assert get_hourly_values(read_content(VARIANTS["footer"], **OPTIONS)) == EXPECTED
    assert "line 31," in get_read_error(PLAIN_CSV.replace("36.99", "x"), **OPTIONS)


@pytest.mark.parametrize(
    ("row", "remedy", "option", "key", "value"),
    [
        ("01/02/2024 10:00;A;5", 'date_order="dmy"', {"date_order": "dmy"}, "2024-02-01T10", 5),
        ("01/02/2024 10:00;A;5", 'date_order="dmy"', {"date_order": "mdy"}, "2024-01-02T10", 5),
        ("2024-01-31 10:00;A;1.234", 'decimal="point"', {"decimal": "point"}, "2024-01-31T10", 1.234),
        ("2024-01-31 10:00;A;1.234", 'decimal="point"', {"decimal": "comma"}, "2024-01-31T10", 1234),
        ("2024-01-31 10:00;A;5\n2024-01-31 11:00;A;Calib", 'missing="Calib"', {"missing": "calib"}, "2024-01-31T10", 5),
    ],
)
def test_an_ambiguity_error_names_the_option(row, remedy, option, key, value):
    text = f"Date;Station;PM10\n{row}\n"
    assert remedy in get_read_error(text, **OPTIONS)
    assert get_hourly_values(read_content(text, **OPTIONS, **option)) == {f"{key} A pm10": value}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLAIN_CSV.replace("1.37", "<2"), "file.csv, line 5, column 'PM10 (μg/m3)': '<2' is not a number"),
        (PLAIN_CSV.replace("1.37", "12¹"), "'12¹' is not a number"),
        (PLAIN_CSV.replace("1.37", "inf"), "'inf' is not a number"),
        (PLAIN_CSV.replace("01-12 05", "02-30 05"), "line 9, column 'Date': '2024-02-30 05:00:00' is not a date"),
        (PLAIN_CSV.replace("1.37", "1,37"), "line 5: has more cells than the header"),
        (PLAIN_CSV.replace("Kraków,1.37", '"Kraków,1.37'), "a quote opens"),
        (PLAIN_CSV.replace("Kraków,1.37", ",1.37"), "line 5, column 'Station': '' names no station"),
        (PLAIN_CSV[:-9], "line 31: the file stops in mid-row"),
        (
            PLAIN_CSV + "".join(LINES[1:]).replace("Kraków,", "Kraków,1").replace("1-0.4", "7"),
            "has several values of pm10",
        ),
        (PLAIN_CSV + "soon,Kraków,5\n", "line 32, column 'Date': 'soon' is not a date"),
        ("", "is empty"),
        ("<!DOCTYPE html><title>Log in</title>", "is a web page"),
        ('```json\n{"hourly": {}}\n```', "is JSON below a comment"),
        ('{"hourly": ', "is not valid JSON"),
        (VARIANTS["Parquet"][:-20], "damaged or cut-off Parquet"),
        (VARIANTS["workbook"][:-50], "damaged"),
        (VARIANTS["gzip"][:-9], "damaged"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_the_error_names_the_cause(text, cause):
    assert cause in get_read_error(text, **OPTIONS)


def test_footers_are_reported():
    assert "such as footers: line 33, 34." in join_notes(read_content(VARIANTS["footer"], **OPTIONS))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "variant", ["titles", "footer", "grouping space", "serial dates", "Parquet", "workbook", "zip"]
)
def test_corrupt_input_gives_rows_or_a_user_error(variant):
    generator = random.Random(variant)
    content = VARIANTS[variant] if isinstance(VARIANTS[variant], bytes) else VARIANTS[variant].encode()
    for _ in range(25):
        start = generator.randrange(len(content))
        noise = bytes(generator.choices(b'09,;."\n-: e\0', k=generator.randrange(4)))
        with suppress(SmogcastError):
            rows = read_content(content[:start] + noise + content[start + generator.randrange(4) :], **OPTIONS).rows
            assert rows["time"].notna().all()
            assert len(rows) <= len(EXPECTED) + 1
