"""The inbox directory. A file leaves it only after its contents are committed, or with the reason for rejecting it."""

import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import Context
from datetime import datetime
from functools import partial
from pathlib import Path

from ...models.errors import InputError, SmogcastError
from ...models.hours import to_time
from ...state import intake, metadata
from ...state.metadata import InboxFileProgress
from ...state.store import Store
from ..drop_directory import CLOSED_IDLE_SECONDS, DroppedFile, list_files
from ..options import format_option, use_option_formatter
from ..readers.files import read_file, require_content
from ..readers.options import ReadOptions
from ..settings import Settings
from ..text import sanitise_line

log = logging.getLogger(__name__)

MAX_FILE_NAME_BYTES = 200
"""The limit for the name of a moved file. It leaves room for a unique prefix and the suffix `.why`."""
OPTIONS_HINT = "For the inbox, such options go under [files] in the settings, or in the profile of a subfolder."


def ingest_files(store: Store, settings: Settings, now: datetime) -> list[str]:
    """Archive what is completely written, oldest file first, so that a later correction wins.

    Returns:
        A message on the first error that a file's content did not cause, if any. The affected files stay in the inbox.

    Raises:
        sqlite3.Error: The store is full, busy or damaged. The remaining files stay in the inbox.
    """
    errors: list[Exception] = []
    files: list[DroppedFile] = []
    feed_directories = [settings.folder / feed.folder for feed in settings.feeds if feed.folder]
    try:
        settings.inbox.mkdir(parents=True, exist_ok=True)
        excluded_directories = [settings.inbox / "done", settings.inbox / "rejected", *feed_directories]
        files = list_files(settings.inbox, errors.append, excluded_directories)
    except OSError as error:
        errors.append(error)

    previous_progress: dict[str, InboxFileProgress] = metadata.UNFINISHED_INBOX_FILES.get(store)
    current_progress: dict[str, InboxFileProgress] = {}
    for file in files:
        name = sanitise_line(str(file.path.relative_to(settings.inbox)))
        try:
            if progress := _ingest_file(store, settings, file, name, previous_progress.get(name), now):
                current_progress[name] = progress
        except sqlite3.Error:
            raise
        except Exception as error:  # the other files are read, and the forecast goes out
            errors.append(error)
    if current_progress != previous_progress:
        metadata.UNFINISHED_INBOX_FILES.set(store, current_progress)
    return [sanitise_line(f"The inbox cannot be emptied: {str(error).removesuffix('.')}.") for error in errors[:1]]


def _ingest_file(
    store: Store, settings: Settings, file: DroppedFile, name: str, previous: InboxFileProgress | None, now: datetime
) -> InboxFileProgress | None:
    """Store the readable part of `file`, and move the file if it is complete. Returns None if it was moved."""
    readable_version = [file.version.mtime_ns, file.readable_size]
    # Storing the same bytes again would undo the corrections that other files have brought since.
    is_stored = previous is not None and previous["read"] == readable_version
    with _record_formatted_options() as formatted_options:
        input_error = None if is_stored else _store_file(store, settings, file, name, now)

    if file.is_complete and file.is_unchanged():
        if input_error:
            _reject_file(settings.inbox, file.path, input_error, formatted_options, now)
        else:
            _move_file(file.path, settings.inbox / "done", now)
        return None

    idle_seconds = time.time() - file.version.mtime_ns / 1e9
    warning = ""
    if input_error and file.readable_size:
        warning = f"{name} may still be being written, and cannot be read so far: {sanitise_line(str(input_error))}"
    elif file.readable_size < file.version.size and idle_seconds > CLOSED_IDLE_SECONDS:
        unread_size = file.version.size - file.readable_size
        warning = f"{name} seems unfinished, so its last {unread_size:,} bytes are not read. Check its writer."
    return InboxFileProgress(read=[] if input_error else readable_version, warning=warning)


@contextmanager
def _record_formatted_options() -> Iterator[list[str]]:
    """Make readers name options in the syntax of the settings file, and yield the list of those that they name."""
    formatted_options: list[str] = []

    def format_and_record(name: str, value: str | None) -> str:
        # An empty context has the default formatter, whichever interface called the service.
        text = Context().run(format_option, name, value)
        formatted_options.append(text)
        return text

    with use_option_formatter(format_and_record):
        yield formatted_options


def _store_file(store: Store, settings: Settings, file: DroppedFile, name: str, now: datetime) -> Exception | None:
    """Ingest `file`. Return the error that its content caused, if any, and raise every other error."""
    try:
        readings = file.read(partial(read_file, options=_select_read_options(settings, file.path)))
        require_content(name, readings)
    except Exception as error:  # whatever is wrong with one file, the forecast goes out
        return error
    try:
        intake.ingest_readings(
            store, readings, name, now, day_offset=settings.day_offset, cutoff=file.get_measurement_cutoff(now)
        )
    except InputError as error:
        return InputError(f"{name}: {error}")
    return None


def _select_read_options(settings: Settings, path: Path) -> ReadOptions:
    """Return the options for `path`: those of the profile after which its subdirectory is named, if any."""
    directory_names = path.relative_to(settings.inbox).parts[:-1]
    if directory_names and directory_names[0] in settings.profiles:
        return settings.resolve_read_options(ReadOptions(profile=directory_names[0]))
    return settings.files


def delete_ingested_files(settings: Settings, before_hour: int) -> None:
    """Delete the files that were ingested before the UTC day of `before_hour`. Their contents are in the store."""
    for directory in settings.inbox.glob("done/????-??-??"):
        if directory.name < f"{to_time(before_hour):%Y-%m-%d}":
            shutil.rmtree(directory)


def _reject_file(inbox: Path, path: Path, error: Exception, formatted_options: Sequence[str], now: datetime) -> None:
    """Move `path` to `rejected/`, and write the reason to a `.why` file beside it."""
    message = str(error) if isinstance(error, SmogcastError) else f"{path.name}: {error!r}"
    reason = sanitise_line(message).replace(sanitise_line(str(path)), sanitise_line(str(path.relative_to(inbox))))
    # An option may also have been formatted for a note, or for an error that the reader handled.
    if any(option in message for option in formatted_options):
        reason += f" {OPTIONS_HINT}"
    rejected_path = _move_file(path, inbox / "rejected", now)
    log.warning("Set aside %s", reason)
    rejected_path.with_name(f"{rejected_path.name}.why").write_text(reason + "\n", encoding="utf-8")


def _move_file(path: Path, output_directory: Path, now: datetime) -> Path:
    """Move `path` to the day's subdirectory of `output_directory`, without overwriting a file. Return the new path."""
    name = os.fsdecode(os.fsencode(path.name)[-MAX_FILE_NAME_BYTES:])
    target_path = output_directory / f"{now:%Y-%m-%d}" / name
    target_path.parent.mkdir(parents=True, exist_ok=True)
    while target_path.exists():
        target_path = target_path.parent / f"{time.time_ns()}-{name}"
    return path.rename(target_path)
