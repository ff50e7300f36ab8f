"""Import files of historical readings into the store."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path

from ..models.errors import InputError, SmogcastError
from ..state import intake, locations
from ..state.readings import Readings
from ..state.store import Store
from .local_time import resolve_timezone
from .outside_forecasts import label_forecast
from .pending_series import describe_pending_series
from .readers.files import ReadResult, SkippedMember, read_file_members, require_content
from .readers.option_matching import ObservedNames, require_option_matches
from .readers.options import ReadOptions
from .readers.questions import OpenQuestionsError
from .readers.tidy import summarise_readings
from .readers.wording import format_truncated_list
from .regions import describe_unknown_names
from .settings import Settings


@dataclass(frozen=True)
class ImportedFile:
    """A file or archive member that was stored.

    Attributes:
        has_values: False if the file has no hourly or daily values, as a list of stations has none.
        new_count, revised_count, unchanged_count: Numbers of hourly and daily values.
        new_location_ids: The stations and weather sites that the store did not have before.
        notes: Sentences on what was read, converted and skipped.
    """

    name: str
    has_values: bool
    new_count: int
    revised_count: int
    unchanged_count: int
    new_location_ids: list[str]
    notes: list[str]


@dataclass(frozen=True)
class RejectedFile:
    """A file or archive member of which nothing was stored. `message` starts with `name` and gives the cause."""

    name: str
    message: str


type FileResult = ImportedFile | RejectedFile
type QuestionHandler = Callable[[Path, ReadOptions, OpenQuestionsError], ReadOptions | None]
"""Returns the options with which to read a path again, or None to reject it."""


@dataclass(frozen=True)
class ImportResult:
    """The result for each file or archive member, in order, and messages on series that are too short to use yet."""

    files: list[FileResult]
    pending_series_messages: list[str]

    @property
    def rejected_files(self) -> list[RejectedFile]:
        return [file for file in self.files if isinstance(file, RejectedFile)]


def import_files(
    paths: Sequence[Path],
    settings: Settings,
    now: datetime,
    *,
    options: ReadOptions | None = None,
    delay_hours: int = 0,
    forecast_name: str | None = None,
    report_progress: Callable[[str, int, int], None] | None = None,
    on_file_result: Callable[[FileResult], None] | None = None,
    on_open_questions: QuestionHandler | None = None,
) -> ImportResult:
    """Store the readings of `paths` as history, in one transaction per file. A rejected file does not stop the rest.

    Args:
        paths: Tables, saved provider responses, or archives of them, in any order.
        settings: Gives the store and the default read options.
        now: The time of the import. Values for later hours are skipped.
        options: Overrides of `settings.files`.
        delay_hours: How long after the end of its hour a reading of this source usually arrives.
        forecast_name: If given, the files hold the outside forecast of that name, and no readings.
        report_progress: Called before each path with the task name, the completed count and the total count.
        on_file_result: Called with each result as soon as it is available.
        on_open_questions: Called for a file that is ambiguous under its options.

    Raises:
        InputError: An assignment in `options` matches nothing in any of `paths`. Nothing is stored.
    """
    overrides = options or ReadOptions()
    options = settings.resolve_read_options(overrides)
    results: list[FileResult] = []
    with Store(settings.store) as store:
        options = options.with_timezone(resolve_timezone(store, settings).timezone)
        cached_results = _check_option_matches(paths, options, overrides)
        for path_index, path in enumerate(paths):
            if report_progress:
                report_progress("Importing", path_index, len(paths))
            for name, content in _read_path(path, options, cached_results.pop(path, None), on_open_questions):
                if isinstance(content, SmogcastError):
                    result = _reject_file(name, content)
                else:
                    result = _store_readings(store, name, content, now, delay_hours, settings.day_offset, forecast_name)
                results.append(result)
                if on_file_result:
                    on_file_result(result)
        unmatched_messages = describe_unknown_names(store, settings) if forecast_name else []
        return ImportResult(results, [*describe_pending_series(store, settings), *unmatched_messages])


def _check_option_matches(
    paths: Sequence[Path], options: ReadOptions, overrides: ReadOptions
) -> dict[Path, list[ReadResult]]:
    """Read `paths` until every assignment in `overrides` has matched, because an import cannot be undone.

    Returns:
        The results of the last path that was read, and those of pipes, which cannot be read again.
    """
    cached_results: dict[Path, list[ReadResult]] = {}
    if not ObservedNames().describe_unmatched_options(overrides):
        return cached_results
    first_error = None
    with require_option_matches(overrides) as observed:
        for path in paths:
            cached_results = {other: results for other, results in cached_results.items() if not other.is_file()}
            cached_results[path] = list(read_file_members(path, options))
            if not observed.describe_unmatched_options(overrides):
                return cached_results
            errors = (result for _, result in cached_results[path] if isinstance(result, SmogcastError))
            first_error = first_error or next(errors, None)
        if first_error:  # The names may be in the file that could not be read.
            raise first_error
    return cached_results


def _read_path(
    path: Path, options: ReadOptions, cached_results: list[ReadResult] | None, on_open_questions: QuestionHandler | None
) -> Iterator[ReadResult]:
    """Yield the result of each member of `path`. After questions are answered, continue with the new options."""
    results = iter(cached_results or read_file_members(path, options))
    yielded_count = 0
    while result := next(results, None):
        _, content = result
        new_options = None
        if on_open_questions and isinstance(content, OpenQuestionsError) and path.is_file():
            new_options = on_open_questions(path, options, content)
        if new_options:
            options = new_options
            results = islice(read_file_members(path, options), yielded_count, None)
            continue
        yielded_count += 1
        yield result


def _store_readings(
    store: Store,
    name: str,
    readings: Readings,
    now: datetime,
    delay_hours: int,
    day_offset: int,
    forecast_name: str | None,
) -> FileResult:
    if isinstance(readings, SkippedMember):
        return ImportedFile(name, False, 0, 0, 0, [], readings.notes)
    existing_ids = locations.get_location_numbers(store)
    summary = summarise_readings(readings)
    try:
        require_content(name, readings)
        if forecast_name is not None:
            readings = label_forecast(readings, forecast_name)
        ingested = intake.ingest_readings(
            store, readings, Path(name).name, now, is_history=True, delay_hours=delay_hours, day_offset=day_offset
        )
    except InputError as error:
        return _reject_file(name, error)
    new_ids = [location_id for location_id in locations.get_location_numbers(store) if location_id not in existing_ids]
    notes = summary + readings.notes + ingested.notes
    if new_ids:
        notes.append(f"New to the store: {format_truncated_list(new_ids)}.")
    return ImportedFile(
        name=name,
        has_values=len(readings.rows) > 0 or len(readings.daily) > 0,
        new_count=ingested.new_count,
        revised_count=ingested.revised_count,
        unchanged_count=ingested.unchanged_count,
        new_location_ids=new_ids,
        notes=notes,
    )


def _reject_file(name: str, error: SmogcastError) -> RejectedFile:
    message = str(error)
    return RejectedFile(name, message if message.startswith(name) else f"{name}: {message}")
