"""Input that exceeds a limit is rejected before it is decompressed or parsed."""

import gzip
import io
import struct
import tracemalloc
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.reader_helpers import get_read_error, make_legacy_workbook, make_workbook

from smogcast.models.errors import SmogcastError
from smogcast.pipelines.readers import limits
from smogcast.pipelines.readers.files import read_file
from smogcast.pipelines.readers.options import ReadOptions

HEADER = b"time,station,pm10\n"
ROW = b"2024-01-31T13:00Z,A,1\n"
LARGE_SIZE_BYTES = 60 * limits.MEGABYTE


def make_zip(members, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def understate_size(archive):
    """Return the zip file with the declared size of its last member set to 100 bytes."""
    data = bytearray(archive)
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 100)
    return bytes(data)


def extract_parts(workbook):
    with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def get_error_and_peak_bytes(data):
    tracemalloc.start()
    try:
        return get_read_error(data), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_zip_bomb_is_rejected_whatever_size_it_declares():
    bomb = make_zip({"a.csv": bytes(LARGE_SIZE_BYTES)})
    for data, cause in (bomb, "200 times its size"), (understate_size(bomb), "larger than it claims"):
        message, peak_bytes = get_error_and_peak_bytes(data)
        assert cause in message
        assert peak_bytes < LARGE_SIZE_BYTES / 10


def test_a_workbook_with_an_understated_part_is_rejected():
    message, peak_bytes = get_error_and_peak_bytes(
        understate_size(make_zip(extract_parts(make_workbook([[1]])) | {"xl/more.xml": bytes(LARGE_SIZE_BYTES)}))
    )
    assert "larger than it claims" in message
    assert peak_bytes < LARGE_SIZE_BYTES / 10


def test_a_gzip_bomb_is_stopped_early():
    message, peak_bytes = get_error_and_peak_bytes(gzip.compress(bytes(LARGE_SIZE_BYTES)))
    assert "200 times its size" in message
    assert peak_bytes < LARGE_SIZE_BYTES / 2


def test_an_xls_cell_in_a_distant_column_is_rejected():
    data = bytearray(make_legacy_workbook([[1.23456789]]))
    number_record = data.rindex(b"\3\2\x0e\0")
    struct.pack_into("<H", data, number_record + 6, 40_000)
    assert "limit of 5,000 columns" in get_read_error(bytes(data))


def test_a_workbook_with_one_distant_cell_is_rejected():
    workbook = extract_parts(make_workbook([["time", "pm10"], [1, 2]]))
    sheet_path = "xl/worksheets/sheet1.xml"
    workbook[sheet_path] = workbook[sheet_path].replace(b'r="B2"', b'r="XFD1048576"')
    assert "cells for a workbook" in get_read_error(make_zip(workbook))


def test_parquet_limits_are_checked_on_the_metadata(monkeypatch):
    file = io.BytesIO()
    pq.write_table(pa.table({"time": pa.nulls(1000, pa.int8()), "pm10": pa.nulls(1000, pa.int8())}), file)
    monkeypatch.setattr(limits, "MAX_CELLS", 1999)
    assert "limit of 1,999 cells" in get_read_error(file.getvalue())


def test_an_oversized_file_is_rejected(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(SmogcastError, match="limit of 2,000,000,000 bytes"):
        read_file(tmp_path / "huge.csv", ReadOptions())


@pytest.mark.parametrize(
    ("make_content", "cause"),
    [
        (lambda: make_zip({f"{n}.csv": b"" for n in range(limits.MAX_ARCHIVE_MEMBERS + 1)}), "files in an archive"),
        (lambda: make_zip({"a.zip": make_zip({"a.csv": HEADER + ROW})}), "an archive inside an archive"),
        (lambda: make_zip({"a.csv": HEADER + ROW}, zipfile.ZIP_BZIP2), "packed in an unusual way"),
        (lambda: make_zip({"content.xml": b""}), "Save it as .xlsx"),
        (lambda: b"a," * limits.MAX_COLUMNS + b"a\n", "5,000 columns"),
        (lambda: b"a" * 17 * limits.MEGABYTE, "characters in a line"),
        (lambda: b"[" * 100_000, "nested too deeply"),
    ],
)
def test_each_limit_is_named_in_the_error(make_content, cause):
    assert cause in get_read_error(make_content())


def test_too_many_series_are_rejected(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SERIES", 1)
    assert "limit of 1 series" in get_read_error(HEADER + ROW + ROW.replace(b"A", b"B"))
