"""Size limits for input. docs/files.md lists the same values."""

from ...models.errors import InputError

MEGABYTE = 10**6
MAX_FILE_BYTES = 2000 * MEGABYTE
"""Applies to a file, and to the total decompressed size of an archive."""
MAX_IN_MEMORY_BYTES = 250 * MEGABYTE
"""Applies to formats that cannot be streamed: JSON, a decompressed workbook, GRIB and NetCDF."""
MAX_COMPRESSION_RATIO = 200
"""Tables compress about 20 times. A higher ratio than this indicates a decompression bomb."""
COMPRESSION_CHECK_MIN_BYTES = 20 * MEGABYTE
"""The decompressed size up to which any compression ratio is accepted."""
MAX_ARCHIVE_MEMBERS = 2_000
MAX_COLUMNS = 5_000
MAX_CELLS = 150_000_000
MAX_WORKBOOK_CELLS = 10_000_000
MAX_RAGGED_ROWS = 200_000
MAX_SERIES = 100_000


def enforce_limit(source_name: str, amount: int, limit: int, description: str) -> None:
    """Raise `InputError` if `amount` exceeds `limit`. `description` names what is counted, such as `columns`."""
    if amount > limit:
        raise InputError(
            f"{source_name}: has more than the limit of {limit:,} {description}. Split it into smaller files."
        )
