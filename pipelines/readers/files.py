"""Read a file, a response body or a DataFrame. The format is detected from the content, never from the file name."""

import codecs
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import webencodings

from ...models.errors import InputError, NotFoundError, SmogcastError
from ...state.readings import Readings, list_names
from . import agencies, archives, frames, limits, open_meteo, typed
from .collect import ReadingsCollector
from .delimited import make_encoding_question, read_delimited
from .formats import gios, grids, met_norway, openaq
from .formats.rows import MALFORMED_DATA_ERRORS, parse_json
from .option_matching import record_variables
from .options import ReadOptions
from .questions import OpenQuestionsError, collect_questions
from .sheet import NoTableError, Sheet
from .table import read_table
from .units import use_corrections

ReadResult = tuple[str, Readings | SmogcastError]
"""The name of a file or archive member, with its readings or the error that prevented reading it."""


class SkippedMember(Readings):
    """The result for an archive member that accompanies the data, such as a list of instruments. It has only a note."""


_PREFIX_BYTES = 4096
_MAX_POOLED_FILE_BYTES = 8 * limits.MEGABYTE
"""After a smaller file Arrow keeps its buffers, so that the next file does not fault their pages in again."""
_PREFIXED_JSON_PATTERN = re.compile(r'(```|//|/\*|#).*\n\s*(\[\s*)?\{\s*"')
_METADATA_NAME_PATTERN = re.compile(r"(?i)meta_?da[dt]|^meta\b|legend|codebook|beschreibung|description")
_JSON_READERS = (openaq.read_openaq_json, gios.read_gios_json, met_norway.read_met_norway_json)


def read_file(path: Path, options: ReadOptions) -> Readings:
    """Read a file, or all the members of an archive.

    Raises:
        NotFoundError: `path` does not exist.
        InputError: The content is invalid, exceeds a limit, or is ambiguous under `options`.
    """
    return _merge_results(str(path), read_file_members(path, options))


def read_bytes(data: bytes, name: str, options: ReadOptions) -> Readings:
    """Read `data` as `read_file` reads a file. `name` identifies it in messages."""
    return _merge_results(name, _read_members(name, io.BytesIO(data), options))


def read_frame(frame: pd.DataFrame, name: str, options: ReadOptions) -> Readings:
    """Read a long or wide DataFrame as the same table saved as Parquet is read. `frame` is not modified.

    A DatetimeIndex, a MultiIndex or a named index counts as columns. mlforecast's `unique_id`, `ds` and `y` mean the
    station, the time and the value. MultiIndex columns must be (pollutant, station), in either order.

    Args:
        frame: The table.
        name: Identifies the frame in messages, and is the station id if the frame and `options` name none.
        options: What the frame does not state itself, such as the timezone of naive timestamps.

    Raises:
        InputError: The table is invalid, exceeds a limit, or is ambiguous under `options`.
    """
    return read_bytes(frames.encode_frame_as_parquet(frame, name), name, options)


def read_file_members(path: Path, options: ReadOptions) -> Iterator[ReadResult]:
    """Yield the result for a file, or for each member of an archive. Errors are yielded, not raised."""
    try:
        with path.open("rb") as file:
            # A pipe is not seekable, so it is buffered.
            stream = file if file.seekable() else io.BytesIO(file.read(limits.MAX_FILE_BYTES + 1))
            yield from _read_members(str(path), stream, options)
    except OSError as error:
        error_class = NotFoundError if isinstance(error, FileNotFoundError) else InputError
        yield str(path), error_class(f"{path}: cannot be opened ({error.strerror}). Check the path.")


def has_content(readings: Readings) -> bool:
    """Return whether `readings` hold any value, sample or station."""
    return not (readings.rows.empty and readings.daily.empty) or bool(readings.stations or readings.samples)


def require_content(name: str, readings: Readings) -> None:
    """Raise `InputError`, with the reader's notes as the cause, if the source `name` gave nothing to store."""
    if not has_content(readings):
        raise InputError(" ".join([f"{name}: holds no readings.", *readings.notes]))


def _read_members(
    name: str, stream: IO[bytes], options: ReadOptions, is_archive_member: bool = False
) -> Iterator[ReadResult]:
    try:
        size = stream.seek(0, io.SEEK_END)
        limits.enforce_limit(name, size, limits.MAX_FILE_BYTES, "bytes")
        prefix = _peek_prefix(stream)
        is_zip = prefix.startswith(archives.ZIP_SIGNATURES)
        if prefix.startswith(archives.GZIP_SIGNATURE) or (is_zip and not archives.is_workbook(name, stream)):
            if is_archive_member:
                raise InputError(f"{name}: is an archive inside an archive. Unpack the outer one first.")
            extract_members = archives.extract_zip_members if is_zip else archives.decompress_gzip
            yield from _skip_auxiliary_members(
                result
                for member_name, member_stream in extract_members(name, stream)
                for result in _read_members(member_name, member_stream, options, is_archive_member=True)
            )
        else:
            with collect_questions(name), use_corrections(units={}, factors=options.scale_factors):
                readings = _read_stream(name, stream, size, is_zip, options)
            record_variables(list_names(readings.rows["variable"]))
            if size > _MAX_POOLED_FILE_BYTES:
                pa.default_memory_pool().release_unused()
            yield name, readings
    except SmogcastError as error:
        yield name, error


def _skip_auxiliary_members(results: Iterable[ReadResult]) -> Iterator[ReadResult]:
    """Yield the results of an archive, with a `SkippedMember` for each member that only accompanies the data.

    Such a member is empty, holds no table, or is named as metadata and cannot be read. It comes last, and keeps its
    result if the archive has no other member.
    """
    auxiliary_results = []
    has_data_member = False
    for name, result in results:
        if isinstance(result, Readings):
            is_auxiliary = not has_content(result)
        else:
            is_named_metadata = _METADATA_NAME_PATTERN.search(PurePosixPath(name).name)
            is_auxiliary = isinstance(result, NoTableError) or bool(is_named_metadata)
        if is_auxiliary:
            auxiliary_results.append((name, result))
        else:
            has_data_member = True
            yield name, result
    for name, result in auxiliary_results:
        if not has_data_member:
            yield name, result
            continue
        reason = (
            " ".join(result.notes) if isinstance(result, Readings) else str(result).removeprefix(name).lstrip(":, ")
        )
        yield name, SkippedMember(notes=[f"Skipped {PurePosixPath(name).name!r}, which gives no readings: {reason}"])


def _peek_prefix(stream: IO[bytes]) -> bytes:
    """Return the first bytes of `stream`, and rewind it."""
    stream.seek(0)
    prefix = stream.read(_PREFIX_BYTES)
    stream.seek(0)
    return prefix


def _read_stream(name: str, stream: IO[bytes], size: int, is_zip: bool, options: ReadOptions) -> Readings:
    """Detect the format of a stream that is not an archive, and read it."""
    prefix = _peek_prefix(stream)
    # A byte-order mark overrides the option.
    text, detected = webencodings.decode(
        prefix, webencodings.Encoding(options.encoding, codecs.lookup(options.encoding)), "ignore"
    )
    encoding = detected.codec_info.name
    text = text.lstrip("\ufeff \t\r\n")
    is_grid = prefix.startswith(grids.GRID_SIGNATURES)
    is_json = text.startswith("{") or (text.startswith("[") and text[1:].lstrip().startswith(("{", "]", "[")))
    is_workbook = is_zip or prefix.startswith(typed.XLS_SIGNATURE)
    if is_grid or is_json or is_workbook:
        limits.enforce_limit(name, size, limits.MAX_IN_MEMORY_BYTES, "bytes for this kind of file")
    if is_grid:
        with _prefix_errors(name):
            return grids.read_grid(stream.read(), options)

    stem = PurePosixPath(name.replace("\\", "/").removesuffix(".gz")).stem
    collector = ReadingsCollector(name, options.hour_shift)
    if is_workbook:
        _read_sheets(typed.read_workbook(name, stem, stream, is_zip), options, collector)
    elif prefix.startswith(typed.PARQUET_SIGNATURE):
        read_table(agencies.detect_table_format(typed.read_parquet(name, stem, stream), options), collector)
    elif is_json:
        return _read_json(name, _decode_json(name, stream.read(), encoding), options)
    elif not text and size <= len(prefix):
        raise NoTableError(f"{name}: is empty. Export or fetch it again.")
    elif _PREFIXED_JSON_PATTERN.match(text):
        raise InputError(f"{name}: is JSON below a comment or a code fence. Remove the lines around the JSON.")
    elif text.lower().startswith(("<!doctype", "<html", "<?xml")):
        raise InputError(f"{name}: is a web page or XML, not a table. Download the data as CSV.")
    else:
        # AirNow's site names are in each reporting agency's own encoding. All its other fields are ASCII.
        errors = "replace" if agencies.AIRNOW_ROW_PATTERN.match(prefix) else "surrogateescape"
        _read_sheets([read_delimited(name, stem, stream, encoding, errors)], options, collector)
    return collector.build_readings()


def _read_sheets(sheets: Iterable[Sheet], options: ReadOptions, collector: ReadingsCollector) -> None:
    """Read every sheet that contains a table. Raise `InputError` if none does."""
    errors: list[NoTableError] = []
    table_count = 0
    for sheet in sheets:
        try:
            if not open_meteo.read_open_meteo_sheet(sheet, options, collector):
                read_table(agencies.detect_table_format(sheet, options), collector)
            table_count += 1
        except NoTableError as error:
            errors.append(error)
            collector.notes.append(f"Skipped the sheet {sheet.stem!r}: it holds no table of readings or stations.")
    if table_count:
        return
    if errors:
        raise errors[0]
    raise InputError(f"{collector.source_name}: has no visible sheet. Unhide one.")


def _read_json(name: str, document: Any, options: ReadOptions) -> Readings:
    collector = ReadingsCollector(name, options.hour_shift)
    try:
        if sheet := agencies.parse_aqs_response(name, document):
            read_table(agencies.detect_table_format(sheet, options), collector)
            return collector.build_readings()
        if open_meteo.read_open_meteo_json(name, document, options, collector):
            return collector.build_readings()
        for read_document in _JSON_READERS:
            with _prefix_errors(name):
                readings = read_document(document, options)
            if readings is not None:
                return readings
    except (*MALFORMED_DATA_ERRORS, StopIteration) as error:
        cause = f"{type(error).__name__}: {str(error)[:80]}"
        raise InputError(f"{name}: does not have its provider's usual shape ({cause}). Fetch it again.") from None
    raise InputError(f"{name}: is JSON, but no provider's reply that smogcast knows. Save the data as a table.")


def _decode_json(name: str, data: bytes, encoding: str) -> Any:
    try:
        return parse_json(data.decode(encoding).removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        location = f"{name}, line {error.lineno}, column {error.colno}"
        raise InputError(f"{location}: is not valid JSON ({error.msg}). Fetch it again.") from None
    except UnicodeError:
        raise OpenQuestionsError(name, [make_encoding_question(name, encoding)]) from None
    except RecursionError, ValueError:
        raise InputError(f"{name}: is nested too deeply or has an endless number. Fetch it again.") from None


@contextmanager
def _prefix_errors(name: str) -> Iterator[None]:
    """Prefix `name` to the message of a `SmogcastError`. The parsers in `formats` do not know the file name."""
    try:
        yield
    except SmogcastError as error:
        raise type(error)(f"{name}: {error}") from None


def _merge_results(name: str, results: Iterable[ReadResult]) -> Readings:
    """Concatenate the readings of all `results`. Raise the first error, or else the open questions of all of them."""
    parts: list[Readings] = []
    open_errors: list[OpenQuestionsError] = []
    for _, result in results:
        if isinstance(result, OpenQuestionsError):
            open_errors.append(result)
        elif isinstance(result, SmogcastError):
            raise result
        else:
            parts.append(result)
    if len(open_errors) == 1:
        raise open_errors[0]
    if open_errors:
        questions = [question for error in open_errors for question in error.questions]
        raise OpenQuestionsError(name, questions, open_errors[0].header, open_errors[0].first_rows)
    if not parts:
        return Readings(notes=["The archive holds no data files."])
    if len(parts) == 1:
        return parts[0]
    return Readings(
        rows=_concatenate_tables([part.rows for part in parts]),
        daily=_concatenate_tables([part.daily for part in parts]),
        stations=[station for part in parts for station in part.stations],
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        timezone=next((part.timezone for part in parts if part.timezone), ""),
        samples=[series for part in parts for series in part.samples],
    )


def _concatenate_tables(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables` without the empty ones, whose dtypes would affect the result."""
    non_empty_tables = [table for table in tables if len(table)]
    return pd.concat(non_empty_tables or tables[:1], ignore_index=True)
