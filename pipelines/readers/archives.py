"""Decompress zip and gzip files within the size limits, whatever sizes their headers declare."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

from ...models.errors import InputError
from . import limits

ZIP_SIGNATURES = (b"PK\3\4", b"PK\5\6")
GZIP_SIGNATURE = b"\x1f\x8b"
_IGNORED_PREFIXES = (".", "readme", "licen")
_IGNORED_SUFFIXES = (".pdf", ".md", ".html", ".htm", ".xml", ".doc", ".docx", ".png", ".jpg")
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_SPOOL_BYTES = 32 * limits.MEGABYTE
_ENCRYPTED_FLAG = 1


def is_workbook(name: str, stream: IO[bytes]) -> bool:
    """Return whether the zip file is an Excel or OpenDocument workbook."""
    with _open_zip(name, stream) as archive:
        return not _WORKBOOK_PARTS.isdisjoint(archive.namelist())


def extract_zip_members(name: str, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and content of each member, except directories, hidden files and documentation."""
    with _open_zip(name, stream) as archive:
        for member in archive.infolist():
            base_name = member.filename.rpartition("/")[2].lower()
            if not base_name or base_name.startswith(_IGNORED_PREFIXES) or base_name.endswith(_IGNORED_SUFFIXES):
                continue
            with archive.open(member) as source, SpooledTemporaryFile(_SPOOL_BYTES) as content:
                while block := source.read(limits.MEGABYTE):
                    content.write(block)
                yield f"{name}/{member.filename}", content


def decompress_gzip(name: str, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and content of a gzip file, as its only member."""
    with _translate_errors(name), gzip.open(stream) as source, SpooledTemporaryFile(_SPOOL_BYTES) as content:
        while block := source.read(limits.MEGABYTE):
            content.write(block)
            _check_decompressed_size(name, stream.tell(), content.tell())
        yield name, content


def extract_workbook_parts(name: str, stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each member of a zipped workbook."""
    with _open_zip(name, stream) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.enforce_limit(name, size, limits.MAX_IN_MEMORY_BYTES, "unpacked bytes for a workbook")
        for member in archive.infolist():
            with archive.open(member) as source:
                yield member.filename, source.read(member.file_size + 1)


@contextmanager
def _open_zip(name: str, stream: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    """Open a zip file whose declared sizes are within the limits.

    That check suffices, because `zipfile` truncates a member at its declared size and then fails its checksum.
    """
    size = stream.seek(0, io.SEEK_END)
    with _translate_errors(name), zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        limits.enforce_limit(name, len(members), limits.MAX_ARCHIVE_MEMBERS, "files in an archive")
        _check_decompressed_size(name, size, sum(member.file_size for member in members))
        if not all(map(_is_supported, members)):
            raise InputError(f"{name}: is encrypted or packed in an unusual way. Unpack it first.")
        yield archive


def _is_supported(member: zipfile.ZipInfo) -> bool:
    # The other compression methods decompress without regard to the declared size.
    is_bounded = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    return is_bounded and not member.flag_bits & _ENCRYPTED_FLAG


def _check_decompressed_size(name: str, compressed_bytes: int, decompressed_bytes: int) -> None:
    limits.enforce_limit(name, decompressed_bytes, limits.MAX_FILE_BYTES, "unpacked bytes")
    if decompressed_bytes > max(limits.MAX_COMPRESSION_RATIO * compressed_bytes, limits.COMPRESSION_CHECK_MIN_BYTES):
        raise InputError(
            f"{name}: unpacks to more than the limit of {limits.MAX_COMPRESSION_RATIO} times its size. "
            "If you trust it, unpack it first."
        )


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    """Convert the exceptions of `zipfile` and `gzip` to `InputError`."""
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"{name}: the archive is damaged, cut off or larger than it claims ({error}). Fetch it again."
        ) from None
