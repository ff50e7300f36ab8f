"""Files that other programs write into a directory: finding them, and reading only what is completely written.

The inbox and the feeds with a `folder` both use this.
"""

import os
import re
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, Literal, NamedTuple

from ..models.errors import InputError, SmogcastError
from ..state.readings import Readings

IGNORED_PREFIXES = (".", "~")
IGNORED_SUFFIXES = (".part", ".partial", ".tmp", ".crdownload", ".filepart", "lost+found")
SAMPLING_SECONDS = 0.2
"""A file that changes within this interval is being written, even if its writer closes it between writes."""
CLOSED_IDLE_SECONDS = 5 * 60
"""Idle time after which a closed file's unterminated last line counts as complete."""
UNKNOWN_IDLE_SECONDS = 30 * 60
"""Idle time after which a file counts as complete if the system cannot tell whether it is open."""
BLOCK_BYTES = 2**20
SELF_DELIMITING = re.compile(
    rb"PK[\x03\x05]|\x1f\x8b|BZh|PAR1|\xd0\xcf\x11\xe0|GRIB|CDF[\x01\x02\x05]|\x89HDF"
    rb"|(\xef\xbb\xbf)?\s*(\{|\[\s*[\[\]{])"
)
"""The start of zip, gzip, bzip2, Parquet, Excel, GRIB, NetCDF and JSON, whose readers detect truncation."""
REMOTE_FILE_SYSTEMS = ("nfs", "cifs", "smb", "9p", "virtiofs", "fuse", "ceph")

WriterState = Literal["open", "closed", "unknown"]


class FileVersion(NamedTuple):
    mtime_ns: int
    size: int


@dataclass(frozen=True)
class DroppedFile:
    """One version of a file.

    Attributes:
        readable_size: The number of leading bytes that hold no truncated value.
        is_complete: Whether its writer has finished, so that the file may be moved or rejected.
        changed_at: The Unix time at which it was last written or moved.
    """

    path: Path
    version: FileVersion
    readable_size: int
    is_complete: bool
    changed_at: float

    def get_measurement_cutoff(self, now: datetime) -> datetime:
        """Return the time by which a period must have ended for this file to hold its measurement.

        A file that waits, as during downtime, does not turn its placeholders into measurements. The added hour
        admits samples of the hour in which it was written, and a file server whose clock is behind.
        """
        if now > datetime.now(UTC):  # a simulated time cannot be compared with `changed_at`
            return now
        return min(now, datetime.fromtimestamp(self.changed_at, UTC) + timedelta(hours=1))

    def is_unchanged(self) -> bool:
        return _get_version(self.path) == self.version

    def read(self, read_path: Callable[[Path], Readings]) -> Readings:
        """Apply `read_path` to the first `readable_size` bytes. Raises `SmogcastError` if they cannot be read."""
        if self.is_complete:
            readings = read_path(self.path)
            if not self.is_unchanged():
                raise InputError(f"{self.path}: changed while it was being read. It will be read again.")
            return readings
        if not self.readable_size:
            raise InputError(f"{self.path}: is not completely written. It will be read again.")
        with TemporaryDirectory() as directory:
            # Readers may take the station from the file's name.
            snapshot = Path(directory, self.path.name)
            self._copy_readable_bytes(snapshot)
            try:
                return read_path(snapshot)
            except SmogcastError as error:
                raise InputError(str(error).replace(str(snapshot), str(self.path))) from error

    def _copy_readable_bytes(self, target_path: Path) -> None:
        with self.path.open("rb") as source, target_path.open("wb") as target:
            for offset in range(0, self.readable_size, BLOCK_BYTES):
                target.write(source.read(min(BLOCK_BYTES, self.readable_size - offset)))
        if self.is_unchanged():
            return
        # Appending leaves the copy valid. A file that was rewritten meanwhile may have been cut elsewhere.
        with target_path.open("rb") as target:
            if _find_last_line_end(target, self.readable_size) != self.readable_size:
                raise InputError(f"{self.path}: changed while it was being read. It will be read again.")


def list_files(
    directory: Path, on_error: Callable[[OSError], None], excluded_directories: Collection[Path] = ()
) -> list[DroppedFile]:
    """Return the files in `directory` and its subdirectories, oldest first. `on_error` gets each failure to list."""
    paths = _walk_files(directory, on_error, {path.resolve() for path in excluded_directories})
    first_versions = {path: version for path in paths if (version := _get_version(path))}
    newest_mtime = max((version.mtime_ns / 1e9 for version in first_versions.values()), default=0)
    time.sleep(min(max(newest_mtime + SAMPLING_SECONDS - time.time(), 0), SAMPLING_SECONDS))

    remote_devices = _find_remote_devices()
    files = []
    for path, first_version in first_versions.items():
        try:
            files.append(_inspect_file(path, first_version, remote_devices))
        except FileNotFoundError:
            continue
        except OSError:  # the reader fails on it too, and reports the cause
            files.append(DroppedFile(path, first_version, first_version.size, is_complete=True, changed_at=time.time()))
    return sorted(files, key=lambda file: (file.version.mtime_ns, file.path))


def _walk_files(directory: Path, on_error: Callable[[OSError], None], excluded: set[Path]) -> Iterator[Path]:
    for parent, directory_names, file_names in directory.walk(on_error=on_error):
        directory_names[:] = [
            name for name in directory_names if not _is_ignored(name) and (parent / name).resolve() not in excluded
        ]
        yield from (parent / name for name in file_names if not _is_ignored(name) and (parent / name).is_file())


def _is_ignored(name: str) -> bool:
    return name.startswith(IGNORED_PREFIXES) or name.lower().endswith(IGNORED_SUFFIXES)


def _get_version(path: Path) -> FileVersion | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return FileVersion(status.st_mtime_ns, status.st_size)


def _inspect_file(path: Path, first_version: FileVersion, remote_devices: set[int]) -> DroppedFile:
    with path.open("rb") as stream:
        status = os.fstat(stream.fileno())
        version = FileVersion(status.st_mtime_ns, status.st_size)
        changed_at = max(status.st_mtime, status.st_ctime)
        writer_state: WriterState = "unknown"
        if version != first_version:
            writer_state = "open"
        elif status.st_dev not in remote_devices:
            writer_state = _get_writer_state(stream)

        # st_ctime bounds an st_mtime that was copied from a machine whose clock is ahead.
        idle_seconds = time.time() - min(status.st_mtime, status.st_ctime)
        required_idle_seconds = CLOSED_IDLE_SECONDS if writer_state == "closed" else UNKNOWN_IDLE_SECONDS
        if writer_state != "open" and idle_seconds >= required_idle_seconds:
            return DroppedFile(path, version, version.size, is_complete=True, changed_at=changed_at)

        if SELF_DELIMITING.match(stream.read(4096)):
            readable_size = 0 if writer_state == "open" else version.size
        else:
            readable_size = _find_last_line_end(stream, version.size)
    is_complete = writer_state == "closed" and 0 < readable_size == version.size
    return DroppedFile(path, version, readable_size, is_complete, changed_at)


def _find_last_line_end(stream: BinaryIO, size: int) -> int:
    """Return the offset after the last line terminator in the first `size` bytes, or 0 if there is none."""
    offset = stream.seek(max(size - BLOCK_BYTES, 0))
    tail = stream.read(size - offset)
    end = max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1
    if not end:
        return 0
    if (offset + end) % 2 and tail[end : end + 1] == b"\0":  # the second byte of a UTF-16LE terminator
        end += 1
    return offset + end


def _get_writer_state(stream: BinaryIO) -> WriterState:
    """Linux refuses a read lease with EAGAIN while any process has the file open for writing; see fcntl(2)."""
    if sys.platform != "linux":
        return "unknown"
    import fcntl

    try:
        # A writer that opens the file during the lease signals this process. The default, SIGIO, would end it.
        fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return "open"
    except OSError:  # another user's file, or a file system without leases
        return "unknown"
    return "closed"


def _find_remote_devices() -> set[int]:
    """Return the device numbers of the mounts on which a lease says nothing about writers."""
    mount_table = Path("/proc/self/mountinfo")
    if not mount_table.exists():
        return set()
    devices = set()
    for line in mount_table.read_text(encoding="utf-8", errors="replace").splitlines():
        mount_fields, _, file_system_fields = line.partition(" - ")
        if file_system_fields.startswith(REMOTE_FILE_SYSTEMS):
            major, minor = mount_fields.split()[2].split(":")
            devices.add(os.makedev(int(major), int(minor)))
    return devices
